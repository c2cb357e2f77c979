//! Every path that is served, and who gets there. A path that is missing here cannot be reached.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    /// Probes, which have no credentials and learn only whether the broker is up.
    Anyone,
    /// Whoever is identified. Rights on groups are checked by [`Caller`](super::Caller).
    Callers,
}

pub fn rpc(path: &str) -> Option<Audience> {
    match path.strip_prefix('/')?.split_once('/')? {
        ("grpc.health.v1.Health", "Check" | "Watch") => Some(Audience::Anyone),
        (
            "grpc.reflection.v1.ServerReflection" | "grpc.reflection.v1alpha.ServerReflection",
            "ServerReflectionInfo",
        )
        | (
            "tenure.v1.Leadership",
            "Session" | "Observe" | "Watch" | "GetLeader" | "ListGroups" | "CheckToken" | "Transfer" | "Evict"
            | "Drain" | "Undrain" | "ListDrains" | "GetCluster" | "SaveCheckpoint" | "GetCheckpoint"
            | "ListCheckpoints" | "DeleteCheckpoint",
        ) => Some(Audience::Callers),
        (
            "tenure.v1.Leadership",
            "GetHistory" | "ListHistory" | "DeleteHistory" | "ListLeaderless" | "DismissLeaderless",
        ) => Some(Audience::Callers),
        _ => None,
    }
}

pub fn page(path: &str) -> Option<Audience> {
    match path {
        "/healthz" | "/readyz" => Some(Audience::Anyone),
        "/" | "/dashboard.css" | "/dashboard.js" | "/icon.svg" | LOGIN => Some(Audience::Callers),
        "/metrics" | "/api/state" | "/api/queue" | "/api/history" => Some(Audience::Callers),
        _ => None,
    }
}

/// Makes a browser ask for a token even where anonymous callers are let in.
pub const LOGIN: &str = "/login";

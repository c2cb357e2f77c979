//! Every path that is served, and who gets there. A path that is missing here cannot be reached.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    /// Probes, which learn only whether the broker is up, and the dashboard's files, which hold its sign-in form and no
    /// data.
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
        "/" | "/login" | "/dashboard.css" | "/icon.svg" | "/dashboard.js" | "/account.js" | "/address.js"
        | "/api.js" | "/dom.js" | "/group.js" | "/groups.js" | "/times.js" => Some(Audience::Anyone),
        "/metrics" | "/api/state" | "/api/queue" | "/api/history" => Some(Audience::Callers),
        _ => None,
    }
}

//! `tenure drain` and `tenure undrain`.

use std::time::Duration;

use serde_json::json;
use tenure::duration;
use tenure_client::{Client, proto};
use tenure_core::names::Host;

use super::exit::{self, Failure, Outcome};
use super::options::Common;
use super::output::{Line, answer};

/// What a call that waits for no leader adds to the client's usual patience.
const NO_WAIT: Duration = Duration::ZERO;

const DRAIN_EXAMPLES: &str = "\
The host web-1 has the candidates whose id is web-1 or starts with web-1: as the default id does. Their leaders are asked
to stop, and are waited for. From then on they lead only what nobody else can take, until `tenure undrain`.

Examples:
  tenure drain web-1 --timeout 5m
  tenure drain";

#[derive(clap::Args)]
#[command(after_help = DRAIN_EXAMPLES)]
pub struct DrainOptions {
    /// The host to take the lead from; without it, list the drained hosts
    #[arg(value_parser = Host::new)]
    host: Option<Host>,
    /// How long to wait for the moves; at most 5m
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration::any)]
    timeout: Duration,
    #[command(flatten)]
    common: Common,
}

pub async fn drain(DrainOptions { host, timeout: limit, common }: DrainOptions) -> Outcome {
    let client = common.client()?;
    let Some(host) = host else { return list(&client, common.json).await };
    let timeout = Some(limit.try_into().map_err(|_| Failure::usage("the timeout is too long"))?);
    let request = proto::DrainRequest { host: host.to_string(), timeout };
    let proto::DrainResponse { kept, kept_groups } =
        client.call(limit, request, |mut stub, it| async move { stub.drain(it).await }).await?;
    let summary = Line {
        text: match kept {
            0 => format!("{host}: drained, and leads nothing"),
            1 => format!("{host}: drained, and still leads 1 group"),
            _ => format!("{host}: drained, and still leads {kept} groups"),
        },
        json: json!({ "host": host.as_str(), "drained": true, "kept": kept, "kept_groups": kept_groups }),
    };
    let details = kept_groups.iter().filter(|_| !common.json).map(|group| Line {
        text: format!("{group}: still led by {host}, since nobody else can take it"),
        json: json!({}),
    });
    answer([summary].into_iter().chain(details).map(|line| line.render(common.json)))?;
    Ok(exit::SUCCESS)
}

async fn list(client: &Client, json: bool) -> Outcome {
    let request = proto::ListDrainsRequest {};
    let listed = client.call(NO_WAIT, request, |mut stub, it| async move { stub.list_drains(it).await }).await?;
    let line = |host: String| Line { json: json!({ "host": host, "drained": true }), text: host };
    answer(listed.hosts.into_iter().map(|host| line(host).render(json)))?;
    Ok(exit::SUCCESS)
}

#[derive(clap::Args)]
#[command(after_help = "No lead moves back, except to a candidate that preempts and to even out a set.\n\n\
                        Example:\n  tenure undrain web-1")]
pub struct UndrainOptions {
    /// The host that may lead again
    #[arg(value_parser = Host::new)]
    host: Host,
    #[command(flatten)]
    common: Common,
}

pub async fn undrain(UndrainOptions { host, common }: UndrainOptions) -> Outcome {
    let (client, request) = (common.client()?, proto::UndrainRequest { host: host.to_string() });
    let proto::UndrainResponse { was_drained } =
        client.call(NO_WAIT, request, |mut stub, it| async move { stub.undrain(it).await }).await?;
    let done = Line {
        text: format!("{host}: {}", if was_drained { "undrained" } else { "was not drained" }),
        json: json!({ "host": host.as_str(), "drained": false, "was_drained": was_drained }),
    };
    answer([done.render(common.json)])?;
    Ok(exit::SUCCESS)
}

//! Finds out the servers' tick.
//!
//! No request asks for it. But servers grant sessions of 2 to 20 ticks, unless an operator has set those bounds.

use std::time::Duration;

use anyhow::Context as _;
use zookeeper_client::Error;

use super::{
    config::Config,
    connect::check_same_session,
    directory::Server,
    timing::{Timing, USUAL_TICK},
};

const ENDLESS_SESSION: Duration = Duration::from_millis(1 << 30);

/// Asks one server for its bounds, over one connection at a time.
pub async fn measure(config: &Config, server: &Server) -> anyhow::Result<Timing> {
    let assumed = Timing::assumed(config);
    let connection = config.dial(server, ENDLESS_SESSION, assumed.patience(), None).await?;
    let (longest, session) = (connection.client.session_timeout(), connection.client.session().clone());
    drop(connection);
    let mut resumed = Some(session);
    // The library allows a handshake less time than the session that it asks for, which may be too little.
    let mut asked = assumed.tick * 2;
    let connection = loop {
        match config.dial(server, asked, asked * 3 / 5, resumed.clone()).await {
            Ok(connection) => break connection,
            // A local session stays with one server, and this address may stand for several.
            Err(Error::SessionExpired) if resumed.is_some() => resumed = None,
            Err(_) if asked < USUAL_TICK * 2 => asked = USUAL_TICK * 2,
            Err(error) => return Err(error).context("cannot ask for the shortest session"),
        }
    };
    resumed.map_or(Ok(()), |session| check_same_session(&connection.client, &session))?;
    let shortest = Some(connection.client.session_timeout()).filter(|granted| *granted > asked);
    Ok(Timing::measured(config, infer_tick(config.tick, shortest.unwrap_or_default(), longest), longest))
}

/// Either bound may have been set by hand, so the higher reading counts. A `stated` tick counts instead, unless both
/// bounds speak against it.
fn infer_tick(stated: Option<Duration>, shortest: Duration, longest: Duration) -> Duration {
    let (by_shortest, by_longest) = (shortest / 2, longest / 20);
    match stated {
        Some(stated) if stated >= by_shortest.min(by_longest) => stated,
        _ => by_shortest.max(by_longest).max(stated.unwrap_or(USUAL_TICK)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// G1
    #[test]
    fn the_tick_is_read_with_caution() {
        let ms = Duration::from_millis;
        for (stated, shortest, longest, tick) in [
            (None, 4000, 40_000, 2000),
            (None, 400, 4000, 2000),
            (None, 12_000, 120_000, 6000),
            (None, 1000, 120_000, 6000),
            (None, 12_000, 40_000, 6000),
            (Some(2000), 12_000, 120_000, 6000),
            (Some(2000), 4000, 120_000, 2000),
            (Some(6000), 4000, 40_000, 6000),
        ] {
            assert_eq!(
                infer_tick(stated.map(ms), ms(shortest), ms(longest)),
                ms(tick),
                "{stated:?} {shortest} {longest}"
            );
        }
    }
}

//! Writes this broker's heartbeats, and reads those of the others.
//!
//! It has a connection of its own and locks only this broker's record, so no other write can hold a heartbeat up.

use std::{convert::Infallible, time::Duration};

use anyhow::{bail, ensure};
use tenure_core::owner::Record;
use tokio::time::sleep;
use tokio_postgres::Row;

use super::{
    config::Config,
    connection::Connection,
    dial::{self, Complaints},
    owner::{Errand, Owner, Registration},
};

const BEAT: &str =
    "UPDATE owners SET stamp = nextval('stamps') WHERE name = $1 AND stamp >= $2 AND NOT fenced RETURNING stamp";
const RING: &str = "
    (SELECT name, horizon_ms, registered, stamp, fenced FROM owners WHERE name > $1 ORDER BY name LIMIT $2) UNION ALL
    (SELECT name, horizon_ms, registered, stamp, fenced FROM owners WHERE name < $1 ORDER BY name LIMIT $2) LIMIT $2";
const PAUSE: Duration = Duration::from_millis(50);

pub async fn run(config: &Config, owner: &Owner) -> ! {
    let mut complaints = Complaints::default();
    loop {
        while owner.errands().is_none() {
            owner.has_errand.notified().await;
        }
        let mut connection = dial::reconnect(config, config.beat_patience()).await;
        let Err(error) = serve(&mut connection, owner).await;
        complaints.make("a heartbeat has failed", &error);
        sleep(PAUSE).await;
    }
}

async fn serve(connection: &mut Connection, owner: &Owner) -> anyhow::Result<Infallible> {
    let lineage = connection.lineage().await?;
    loop {
        let Some((registration, errands)) = owner.errands() else {
            owner.has_errand.notified().await;
            continue;
        };
        if registration.lineage != lineage {
            owner.raise_doubt(registration.name);
            bail!("the server, its timeline or the schema has changed");
        }
        for errand in errands {
            carry_out(errand, &registration, connection, owner).await?;
        }
    }
}

async fn carry_out(
    errand: Errand,
    Registration { name, stamp, .. }: &Registration,
    connection: &mut Connection,
    owner: &Owner,
) -> anyhow::Result<()> {
    match errand {
        Errand::Beat(sent) => {
            let rows = connection.query(BEAT, &[name, stamp]).await?;
            if rows.is_empty() {
                owner.raise_doubt(*name);
            }
            ensure!(!rows.is_empty(), "this broker has been fenced, or the store has lost its record");
            owner.beaten(*name, sent, rows[0].try_get(0)?);
        }
        Errand::Read { all } => {
            let rows = connection.query(RING, &[name, &if all { i64::MAX } else { 1 }]).await?;
            owner.read(*name, rows.iter().map(record).collect::<Result<_, _>>()?);
        }
    }
    Ok(())
}

fn record(row: &Row) -> Result<Record, tokio_postgres::Error> {
    let number = |column| row.try_get(column).map(i64::cast_unsigned);
    let horizon = Duration::from_millis(row.try_get::<_, i32>(1)?.unsigned_abs().into());
    Ok(Record { name: number(0)?, horizon, registered: number(2)?, stamp: number(3)?, is_fenced: row.try_get(4)? })
}

//! Leads `billing` for one term and observes it, with the generated stubs and a clock alone.
//!
//! It follows the deadline rule of the contract on a single stream. Moving to another broker is left out, which is
//! safe: the term then ends with the stream.

use std::{env, error::Error, time::Duration};

use tenure_client::{
    clock,
    proto::{event::Kind, leadership_client::LeadershipClient, *},
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::transport::Channel;

const LEASE: Duration = Duration::from_secs(5);
const GROUP: &str = "billing";
const CANDIDACY: u64 = 1;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let broker = env::var("TENURE_BROKER").unwrap_or_else(|_| "127.0.0.1:7470".into());
    let stub = LeadershipClient::new(Channel::from_shared(format!("http://{broker}"))?.connect().await?);
    tokio::spawn(observe(stub.clone()));
    lead(stub).await
}

async fn observe(mut stub: LeadershipClient<Channel>) -> tonic::Result<()> {
    let mut states = stub.observe(ObserveRequest { group: GROUP.into() }).await?.into_inner();
    while let Some(state) = states.message().await? {
        match &state.leader {
            Some(leader) => println!("observed {} with token {}", leader.id, leader.token),
            None => println!("observed {:?}", state.state()),
        }
    }
    Ok(())
}

async fn lead(mut stub: LeadershipClient<Channel>) -> Result<(), Box<dyn Error>> {
    let (requests, outgoing) = mpsc::unbounded_channel();
    let open = Open { lease: Some(LEASE.try_into()?), ..Default::default() };
    requests.send(SessionRequest { open: Some(open), ..Default::default() })?;
    let mut responses = stub.session(UnboundedReceiverStream::new(outgoing)).await?.into_inner();

    let mut renewals = tokio::time::interval(LEASE / 5);
    let mut interrupt = std::pin::pin!(tokio::signal::ctrl_c());
    let mut deadline: Option<Duration> = None;
    loop {
        let time_left = deadline.map_or(Duration::MAX, |deadline| deadline.saturating_sub(clock::now()));
        let response = tokio::select! {
            response = responses.message() => response?.ok_or("the broker ended the stream")?,
            _ = renewals.tick() => {
                let renew = Renew { stamp: clock::now().as_nanos().try_into()? };
                requests.send(SessionRequest { renew: Some(renew), ..Default::default() })?;
                continue;
            }
            () = tokio::time::sleep(time_left) => break,
            _ = &mut interrupt => break,
        };
        // Work may go on only while this is false. It comes first, so that a late answer revives nothing.
        if deadline.is_some_and(|deadline| deadline <= clock::now()) {
            break;
        }
        if response.events.iter().any(|event| matches!(event.kind, Some(Kind::Stop(_) | Kind::Lost(_)))) {
            break;
        }
        for event in response.events {
            if let Some(Kind::Elected(Elected { token })) = event.kind {
                println!("leading with token {token}");
            }
        }
        if let Some(Renewed { stamp, valid_for }) = response.renewed {
            let until = Duration::from_nanos(stamp) + Duration::try_from(valid_for.unwrap_or_default())? * 99 / 100;
            if until > clock::now() {
                if deadline.is_none() {
                    requests.send(SessionRequest { join: vec![join()], ..Default::default() })?;
                }
                deadline = deadline.max(Some(until));
            }
        }
    }

    println!("stopped");
    requests
        .send(SessionRequest { leave: vec![Leave { candidacy: CANDIDACY, failed: false }], ..Default::default() })?;
    drop(requests);
    let confirmation = async { while let Ok(Some(_)) = responses.message().await {} };
    Ok(tokio::time::timeout(LEASE, confirmation).await?)
}

fn join() -> Join {
    let (id, secret) = (format!("stubs:{}", std::process::id()), rand::random::<[u8; 16]>().to_vec());
    Join { candidacy: CANDIDACY, group: GROUP.into(), id, secret, ..Default::default() }
}

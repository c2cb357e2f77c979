//! `tenure serve`: starts the parts, and stops them on a signal.

mod connections;
mod listen;
mod logging;
mod options;
mod routes;

use std::{pin::pin, sync::Arc, time::Duration};

use anyhow::ensure;
use rustix::process::{Resource, getrlimit, setrlimit};
use tenure_core::{Settings, api::Input, limits, names::Shares};
use tokio::{
    signal::unix::{SignalKind, signal},
    time::{Instant, sleep, timeout},
};
use tracing::info;

use self::connections::Connections;
pub use self::options::Options;
use crate::{
    access::{self, Guard},
    engine::{self, Engine},
    telemetry::Telemetry,
};

/// Kubernetes kills a process 30 s after SIGTERM by default.
const LONGEST_HANDOVER: Duration = Duration::from_secs(25);
/// How long a broker stays after its last client has gone.
const LONGEST_LINGERING: Duration = Duration::from_secs(1);
const LEAVING_POLL: Duration = Duration::from_millis(5);
/// How long the last statuses may take to reach the clients.
const FAREWELL: Duration = Duration::from_millis(50);

pub fn run(options: Options) -> anyhow::Result<()> {
    let _logs = options.log.start();
    // Each client is a connection, and the usual soft limit is 1,024. If this fails, that limit stands.
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    setrlimit(Resource::Nofile, files).ok();
    // One task makes all decisions, and the others mostly wait. Threads that wake each other for want of work only take
    // cores from the store and the clients, which makes a handover across brokers a fifth slower on two cores.
    let threads = std::thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).max(1));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    runtime.block_on(async { tokio::spawn(serve(options)).await? })
}

async fn serve(options: Options) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // With SIGXFSZ caught, a write beyond the limit on file sizes fails as on a full disk, instead of killing the
    // broker.
    let _file_too_large = signal(SignalKind::from_raw(libc::SIGXFSZ))?;
    let address = listen::resolve(&options.listen)?;
    let (is_zookeeper, is_postgres) = (options.store.names_zookeeper(), options.store.names_postgres());
    let is_embedded = !is_zookeeper && !is_postgres;
    let is_local = address.ip().to_canonical().is_loopback();
    ensure!(!is_zookeeper || !options.embedded, "--embedded and --zookeeper name two stores; give one");
    ensure!(!is_postgres || !options.embedded, "--embedded and --postgres name two stores; give one");
    ensure!(is_zookeeper || options.share.is_empty(), "--share needs --zookeeper");
    ensure!(
        is_local || options.insecure || options.access.is_secured(),
        "{address} is not a loopback address, and the broker is not secured: give --tls-cert and --tls-key with \
         --tls-client-ca or --policy, or --insecure to serve there anyway"
    );
    // Nobody has asked for a store, as in a first try of the README.
    let is_trial = is_embedded && !options.embedded;
    ensure!(
        !is_trial || is_local && !options.require_store,
        "TENURE_ZOOKEEPER is unset or empty, and so is TENURE_POSTGRES, so name the store: set one of them or give \
         --zookeeper or --postgres for any number of brokers, or give --embedded for exactly one"
    );
    let access = access::start(options.access.clone())?;
    let choice = options.store.choose()?;
    let telemetry = Arc::new(Telemetry::new(choice.name()));
    // A new embedded store skips the wait for earlier leases only in a trial, where a first election must be prompt.
    let (store, events) = choice.start(if is_trial { Duration::ZERO } else { limits::DEFAULT_LEASE })?;
    let tcp = listen::tcp(address)?;
    let (unix, _socket_file) = options.socket.as_deref().map(listen::unix).transpose()?.unzip();
    info!(address = %tcp.local_addr()?, socket = options.socket.as_deref().and_then(|path| path.to_str()), "listening");

    let settings = Settings {
        shares: Shares(options.share),
        stop_grace: options.stop_grace,
        max_candidacies: options.limits.max_candidacies,
        max_checkpoints: options.limits.max_checkpoints,
        most_in_the_way: tenure_core::limits::MOST_IN_THE_WAY,
        history: Some(options.history).filter(|age| !age.is_zero()),
        nonce: rand::random(),
    };
    let (engine, task) = engine::new(settings, store, events, telemetry.clone());
    let mut task = tokio::spawn(task.run());
    let routes = routes::new(&engine, telemetry).await?;
    let connections = Connections::new(access, Guard::new(routes, &options.access), &options.limits);
    connections.accept_tcp(tcp);
    unix.into_iter().for_each(|unix| connections.accept_unix(unix));

    tokio::select! {
        result = &mut task => return result?,
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    let again = async { _ = futures::future::select(pin!(terminate.recv()), pin!(interrupt.recv())).await };
    leave(&engine, !is_embedded, again).await?;
    engine.stop();
    task.await??;
    timeout(FAREWELL, connections.close()).await.ok();
    Ok(())
}

/// Hands the clients over to other brokers, without waiting for those once it is `hurried`. It then waits for this
/// broker's writes to finish. If the clients `can_move`, it also gives the last of them a tenth of the shortest lease.
///
/// That last wait is short because adoption does not need this broker. If this is the only broker, its replacement must
/// also be up within the lease.
async fn leave(engine: &Engine, can_move: bool, hurried: impl Future<Output = ()>) -> anyhow::Result<()> {
    info!("handing the clients over");
    let lease = engine.inspect(|broker| broker.shortest_lease()).await?;
    let moving_time = lease.filter(|_| can_move).map_or(Duration::ZERO, |lease| lease / 10);
    engine.send(Input::Leave);
    let handed_over = async {
        while engine.inspect(|broker| broker.has_clients()).await == Ok(true) {
            sleep(LEAVING_POLL).await;
        }
    };
    tokio::select! {
        _ = timeout(LONGEST_HANDOVER, handed_over) => {}
        () = hurried => {}
    }
    engine.send(Input::LeaveAtOnce);
    let began = Instant::now();
    while began.elapsed() < LONGEST_LINGERING {
        let stats = engine.inspect(|broker| broker.stats()).await?;
        let has_written = stats.writes_in_flight == 0 && (stats.history.unwritten == 0 || stats.history.is_failing);
        if has_written && (stats.candidacies == 0 || began.elapsed() >= moving_time) {
            break;
        }
        sleep(LEAVING_POLL).await;
    }
    Ok(())
}

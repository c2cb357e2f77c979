//! The Rust client behind the line protocol of tests/drivers/README.md.

mod candidates;
mod checkpoints;
mod commands;
mod output;

use std::{env, io, process::ExitCode, time::Duration};

use tenure_client::{Client, Result};
use tracing_subscriber::filter::LevelFilter;

use crate::commands::Driver;

fn main() -> ExitCode {
    tracing_subscriber::fmt().with_writer(io::stderr).with_max_level(LevelFilter::WARN).init();
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [brokers, lease_ms, id] = &arguments[..] else { panic!("usage: tenure-driver BROKERS LEASE_MS ID") };
    let client = match connect(brokers, lease_ms.parse().expect("LEASE_MS is a number"), id) {
        Ok(client) => client,
        Err(error) => {
            output::error("-", &error);
            return ExitCode::FAILURE;
        }
    };
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("a runtime");
    let _entered = runtime.enter();
    let mut driver = Driver::new(client);
    for line in io::stdin().lines() {
        driver.execute(&line.expect("commands are UTF-8"));
    }
    runtime.block_on(driver.finish());
    ExitCode::SUCCESS
}

fn connect(brokers: &str, lease_ms: u64, id: &str) -> Result<Client> {
    let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let mut builder = Client::builder().brokers(brokers).id(id);
    if lease_ms > 0 {
        builder = builder.lease(Duration::from_millis(lease_ms));
    }
    if let Some(cluster_id) = variable("TENURE_CLUSTER_ID") {
        builder = builder.cluster_id(cluster_id);
    }
    if let Some(ca) = variable("TENURE_TLS_CA") {
        builder = builder.tls_ca(ca);
    }
    if let (Some(certificate), Some(key)) = (variable("TENURE_TLS_CERT"), variable("TENURE_TLS_KEY")) {
        builder = builder.tls_identity(certificate, key);
    }
    if let Some(token) = variable("TENURE_BEARER_TOKEN") {
        builder = builder.bearer_token(token);
    }
    if let Some(file) = variable("TENURE_BEARER_TOKEN_FILE") {
        builder = builder.bearer_token_file(file);
    }
    builder.tls(variable("TENURE_TLS").is_some()).build()
}

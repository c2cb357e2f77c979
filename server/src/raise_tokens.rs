//! `tenure raise-tokens`: lifts tokens above those of another system, or of a store that nobody remembers.

use anyhow::anyhow;

use crate::store::{NO_STORE, options::StoreOptions};

#[derive(clap::Args)]
#[group(id = "raise-tokens")]
pub struct Options {
    /// Every candidacy that joins from now on gets a token above this
    #[arg(long, value_name = "TOKEN")]
    above: u64,

    /// Make the store if it does not exist yet
    #[arg(long)]
    create: bool,

    #[command(flatten)]
    store: StoreOptions,
}

pub fn run(options: Options) -> anyhow::Result<()> {
    let store = options.store.choose()?;
    let raised = tokio::runtime::Runtime::new()?.block_on(store.raise_tokens(options.above, options.create));
    let offset = raised.map_err(|error| match format!("{error:#}") {
        text if text.contains(NO_STORE) => anyhow!("{text}, or give --create to make a new store"),
        _ => error,
    })?;
    println!("new candidacies get tokens above {offset}");
    Ok(())
}

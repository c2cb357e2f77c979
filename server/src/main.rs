use clap::Parser;

#[derive(Parser)]
enum Command {
    Serve(tenure::serve::Options),
    RaiseTokens(tenure::raise_tokens::Options),
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Serve(options) => tenure::serve::run(options),
        Command::RaiseTokens(options) => tenure::raise_tokens::run(options),
    }
}

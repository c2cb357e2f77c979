//! The commands for checkpoints.

use tenure_client::{Client, Term};

use crate::output::{self, print};

pub async fn restore(term: &Term) {
    if let Some(value) = output::check(term.group(), term.checkpoint().await) {
        print("restored", term.group(), &[&term.token(), &value.as_deref().unwrap_or("none")]);
    }
}

pub async fn save(term: &Term, value: &str) {
    let sent = if value == "-" { "" } else { value };
    if output::check(term.group(), term.save(sent).await).is_some() {
        print("saved", term.group(), &[&term.token(), &value]);
    }
}

pub async fn look_up(client: Client, group: String) -> tenure_client::Result<()> {
    let found = client.checkpoint(&group).await?;
    let (token, value) = found.map_or_else(|| (0, "none".into()), |checkpoint| (checkpoint.token, checkpoint.value));
    print("checkpoint", &group, &[&token, &value]);
    Ok(())
}

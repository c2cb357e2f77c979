//! The names of groups and of what Tenure stores for them. `docs/zookeeper.md` gives the format.

mod group;
mod host;
mod node;
mod note;
mod role;
mod share;

pub use group::{GroupName, check_path};
pub(crate) use group::{escape, unescape};
pub use host::Host;
pub use node::{Claim, Handle, Node, Origin, Rank, Sequence, Who};
pub use note::{Ask, Note, Request, Summons, Topic, Urgency};
pub use role::{Home, Intent, MemberId, Membership, Role, Stake};
pub use share::{Share, Shares, Style};

use crate::{Code, Refusal};

/// Starts each node name that this format writes.
const VERSION: &str = "tn1";

/// Checks text that ends up in logs and terminals.
pub fn check_label(what: &str, text: &str, most_bytes: usize) -> Result<(), Refusal> {
    check_size(what, text, most_bytes)?;
    match text.chars().find(|c| c.is_control()) {
        Some(c) => Err(Code::InvalidArgument.because(format!("the {what} {text:?} has the control character {c:?}"))),
        None => Ok(()),
    }
}

pub fn check_size(what: &str, text: &str, most_bytes: usize) -> Result<(), Refusal> {
    if text.len() > most_bytes {
        let message = format!("the {what} has {} bytes; the limit is {most_bytes}", text.len());
        return Err(Code::InvalidArgument.because(message));
    }
    Ok(())
}

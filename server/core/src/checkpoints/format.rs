//! How a checkpoint is stored: the line `tn1 TOKEN SEQUENCE SAVED_AT`, and then the value.

use super::api::{Checkpoint, Save};
use crate::{
    entries::{Collection, Key},
    names::GroupName,
};

const FORMAT: &str = "tn1";

pub fn key(group: &GroupName) -> Key {
    Collection::Checkpoints.key(group.as_str())
}

pub fn write(Checkpoint { value, token, saved_at, .. }: &Checkpoint, sequence: u64) -> String {
    format!("{FORMAT} {token} {sequence} {saved_at}\n{value}")
}

/// Data without that first line, such as an operator may have written by hand, is a value that no term has saved.
pub fn parse(group: &GroupName, data: &str) -> Save {
    let parts = data.split_once('\n').and_then(|(line, value)| {
        // A later version may add fields.
        let mut fields = line.strip_prefix(FORMAT)?.strip_prefix(' ')?.split(' ');
        let mut number = || fields.next()?.parse().ok();
        Some((number()?, number()?, number()?, value))
    });
    let (token, sequence, saved_at, value) = parts.unwrap_or((0, 0, 0, data));
    Save { checkpoint: Checkpoint { group: group.clone(), value: value.into(), token, saved_at }, sequence }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_value_comes_back_as_it_was_saved() {
        let group = GroupName::new("g").unwrap();
        for value in ["", "\n", "tn1 1 2 3\nx", "é\0"] {
            let checkpoint = Checkpoint { group: group.clone(), value: value.into(), token: 7, saved_at: 9 };
            assert_eq!(parse(&group, &write(&checkpoint, 8)), Save { checkpoint, sequence: 8 });
        }
        assert_eq!(parse(&group, "tn1 7 8 9 more\nx").checkpoint.value, "x");
        assert_eq!(parse(&group, "by hand").checkpoint.value, "by hand");
    }
}

use std::{fmt, str::FromStr};

use super::{GroupName, group::check_path};
use crate::{Code, Refusal};

/// Top-level ZooKeeper nodes that hold no shared group.
const RESERVED: [&str; 3] = ["/tenure", "/tenure-brokers", "/zookeeper"];

/// Whose naming a queue follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Latch,
    Lock,
    Kazoo,
}

impl Style {
    const ALL: [Self; 3] = [Self::Latch, Self::Lock, Self::Kazoo];

    /// What precedes the sequence number in a node's name.
    pub fn marker(self) -> &'static str {
        match self {
            Self::Latch => "latch-",
            Self::Lock => "lock-",
            Self::Kazoo => "__lock__",
        }
    }

    pub fn of_node(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|style| super::Node::parse(name, *style).is_some())
    }
}

impl fmt::Display for Style {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Latch => "latch",
            Self::Lock => "lock",
            Self::Kazoo => "kazoo",
        })
    }
}

/// A path that the operator has opened to shared groups, written `PATH[=STYLE]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Share {
    /// Without a trailing slash, so the root is empty.
    path: String,
    style: Style,
}

impl FromStr for Share {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let (path, style) = text.rsplit_once('=').unwrap_or((text, "latch"));
        let style =
            Style::ALL.into_iter().find(|known| known.to_string().eq_ignore_ascii_case(style.trim())).ok_or_else(
                || Code::InvalidArgument.because(format!("the style {style:?} is none of latch, lock and kazoo")),
            )?;
        let path = match path.trim() {
            "/" => "",
            path => {
                let path = path.strip_suffix('/').unwrap_or(path);
                check_path(path)?;
                check_unreserved(path)?;
                path
            }
        };
        Ok(Self { path: path.into(), style })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Shares(pub Vec<Share>);

impl Shares {
    /// The style of a group's queue. Of several shares, the longest path decides.
    pub fn style(&self, group: &GroupName) -> Result<Style, Refusal> {
        if !group.is_shared() {
            return Ok(Style::Latch);
        }
        check_unreserved(group.as_str())?;
        if let Some(segment) = group.as_str().split('/').find(|segment| Style::of_node(segment).is_some()) {
            return Err(Code::InvalidArgument.because(format!("{segment:?} in {group:?} would pass for a participant")));
        }
        let covering = self.0.iter().filter(|share| lies_under(group.as_str(), &share.path));
        covering.max_by_key(|share| share.path.len()).map(|share| share.style).ok_or_else(|| {
            Code::PermissionDenied.because(format!(
                "a name that starts with '/' is a shared ZooKeeper path, and {group:?} is under no --share of this broker"
            ))
        })
    }
}

fn check_unreserved(path: &str) -> Result<(), Refusal> {
    match RESERVED.into_iter().find(|reserved| lies_under(path, reserved)) {
        Some(reserved) => Err(Code::PermissionDenied.because(format!("{reserved} is reserved and cannot be shared"))),
        None => Ok(()),
    }
}

fn lies_under(path: &str, ancestor: &str) -> bool {
    path.strip_prefix(ancestor).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

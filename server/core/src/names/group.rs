use std::{borrow::Borrow, borrow::Cow, fmt, sync::Arc};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::{Code, Refusal, limits};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

/// A valid name of a group.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupName(Arc<str>);

impl GroupName {
    pub fn new(name: &str) -> Result<Self, Refusal> {
        super::check_label("group name", name, limits::GROUP_BYTES)?;
        if name.is_empty() {
            return Err(Code::InvalidArgument.because("the group name is empty"));
        }
        // A stray space would quietly make a second election, with a leader of its own.
        if name.trim() != name {
            return Err(Code::InvalidArgument.because(format!("the group name {name:?} starts or ends with a space")));
        }
        if name.starts_with('/') {
            check_path(name)?;
        }
        Ok(Self(name.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Each text that the name starts with, from the empty one to the whole name.
    pub fn prefixes(&self) -> impl Iterator<Item = &str> {
        (0..=self.as_str().len()).filter_map(|length| self.as_str().get(..length))
    }

    /// Whether the name is a ZooKeeper path that other software uses too.
    pub fn is_shared(&self) -> bool {
        self.0.starts_with('/')
    }

    /// The name as one ZooKeeper path segment.
    pub fn escaped(&self) -> Cow<'_, str> {
        escape(&self.0)
    }

    /// Accepts only what [`Self::escaped`] writes, so that no two segments stand for one group.
    pub fn from_escaped(segment: &str) -> Option<Self> {
        Self::new(&unescape(segment)?).ok()
    }
}

pub fn escape(name: &str) -> Cow<'_, str> {
    utf8_percent_encode(name, ESCAPED).into()
}

/// Accepts only what [`escape`] writes.
pub fn unescape(segment: &str) -> Option<Cow<'_, str>> {
    percent_decode_str(segment).decode_utf8().ok().filter(|name| escape(name) == segment)
}

/// Applies ZooKeeper's rules for a path other than the root.
pub fn check_path(path: &str) -> Result<(), Refusal> {
    let invalid = |fault: &str| Err(Code::InvalidArgument.because(format!("the path {path:?} {fault}")));
    let Some(segments) = path.strip_prefix('/') else { return invalid("does not start with '/'") };
    for segment in segments.split('/') {
        match segment {
            "" => return invalid("has an empty segment or ends with '/'"),
            "." | ".." => return invalid("has a '.' or '..' segment"),
            _ => {}
        }
    }
    // ZooKeeper refuses surrogates, and with them all that lies beyond the basic plane.
    match path.chars().find(|c| c.is_control() || matches!(c, '\u{e000}'..='\u{f8ff}' | '\u{fff0}'..)) {
        Some(c) => invalid(&format!("has the character {c:?}, which ZooKeeper refuses")),
        None => Ok(()),
    }
}

impl Borrow<str> for GroupName {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for GroupName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for GroupName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

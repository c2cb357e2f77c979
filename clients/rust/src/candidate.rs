use std::sync::Arc;

use tonic::Code;

use crate::{Error, proto};

const MAX_NAME: usize = 255;
const MAX_VALUE: usize = 1024;

/// A group to join, and how. Wherever one is wanted, a group's name will do.
#[derive(Clone, Debug)]
#[must_use]
pub struct Candidate {
    pub(crate) group: Box<str>,
    pub(crate) id: Option<Box<str>>,
    pub(crate) value: Box<str>,
    pub(crate) priority: i32,
    pub(crate) preempt: bool,
    pub(crate) spread: Option<Arc<proto::Spread>>,
}

impl Candidate {
    /// A candidate for `group` with the client's id, priority 0 and no value.
    pub fn new(group: impl Into<String>) -> Self {
        Self { group: group.into().into(), id: None, value: Box::default(), priority: 0, preempt: false, spread: None }
    }

    /// Overrides the client's id.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into().into()), ..self }
    }

    /// When the lead is free, the highest priority takes it.
    pub fn priority(self, priority: i32) -> Self {
        Self { priority, ..self }
    }

    /// Whether to ask a sitting leader of lower priority to stop.
    pub fn preempt(self, preempt: bool) -> Self {
        Self { preempt, ..self }
    }

    /// Up to 1,024 bytes for observers to read, such as an address.
    pub fn value(self, value: impl Into<String>) -> Self {
        Self { value: value.into().into(), ..self }
    }

    /// Makes this a shard of a spread set, or its roster if the group is the set itself.
    #[doc(hidden)]
    pub fn spread(self, spread: Arc<proto::Spread>) -> Self {
        Self { spread: Some(spread), ..self }
    }

    pub(crate) fn is_roster(&self) -> bool {
        self.spread.as_ref().is_some_and(|spread| *spread.set == *self.group)
    }

    /// The broker judges names. Only sizes are checked here, as an oversized message would end everyone's stream.
    pub(crate) fn check_sizes(&self) -> Result<(), Error> {
        check_size("group name", &self.group, MAX_NAME)
            .and_then(|()| check_id(self.id.as_deref().unwrap_or_default()))
            .and_then(|()| check_value(&self.value))
            .map_err(|error| Error::Refused {
                group: self.group.chars().take(MAX_NAME).collect(),
                code: Code::InvalidArgument,
                message: error.to_string(),
            })
    }
}

impl<G: Into<String>> From<G> for Candidate {
    fn from(group: G) -> Self {
        Self::new(group)
    }
}

pub(crate) fn check_id(id: &str) -> Result<(), Error> {
    check_size("id", id, MAX_NAME)
}

pub(crate) fn check_value(value: &str) -> Result<(), Error> {
    check_size("value", value, MAX_VALUE)
}

fn check_size(what: &str, text: &str, limit: usize) -> Result<(), Error> {
    if text.len() > limit {
        return Err(Error::Invalid(format!("the {what} has {} bytes, and the limit is {limit}", text.len())));
    }
    Ok(())
}

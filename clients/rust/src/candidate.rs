use crate::proto;

/// A group to join, and how. Wherever one is wanted, a group's name will do.
#[derive(Clone, Debug)]
#[must_use]
pub struct Candidate {
    pub(crate) group: Box<str>,
    pub(crate) id: Option<Box<str>>,
    pub(crate) value: Box<str>,
    pub(crate) priority: i32,
    pub(crate) preempt: bool,
    pub(crate) membership: Option<proto::Membership>,
}

impl Candidate {
    /// A candidate for `group` with the client's id, priority 0 and no value.
    pub fn new(group: impl Into<String>) -> Self {
        Self {
            group: group.into().into(),
            id: None,
            value: Box::default(),
            priority: 0,
            preempt: false,
            membership: None,
        }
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

    /// Lets up to `count` candidates lead at once, in the order of their arrival. Each term is then that of one of the
    /// groups `GROUP/0` to `GROUP/COUNT-1`; see [`Term::slot`](crate::Term::slot). It cannot be used with a priority.
    pub fn slots(self, count: u32) -> Self {
        Self { membership: Some(proto::Membership { count, slots: true }), ..self }
    }

    /// The fields of this candidate's joins. `client_id` is its id, unless it has its own.
    pub(crate) fn into_join(self, client_id: &str) -> proto::Join {
        let Self { group, id, value, priority, preempt, membership } = self;
        let id = id.map_or_else(|| client_id.to_owned(), Into::into);
        proto::Join {
            group: group.into(),
            id,
            priority,
            preempt,
            value: value.into(),
            membership,
            ..proto::Join::default()
        }
    }
}

impl<G: Into<String>> From<G> for Candidate {
    fn from(group: G) -> Self {
        Self::new(group)
    }
}

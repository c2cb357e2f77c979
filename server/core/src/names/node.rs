use std::{cmp::Reverse, fmt, fmt::Write, str::FromStr};

use sha2::{Digest, Sha256};

use super::{GroupName, Role, Stake, Style, VERSION};

/// A candidacy's public name. It is a hash of the group and the secret, so only the client that knows the secret can
/// resume the candidacy.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Handle(pub(super) [u8; 12]);

impl Handle {
    /// The group is hashed too. Otherwise a secret that is used in two groups would let a grant or a resignation in one
    /// count in the other.
    pub fn new(group: &GroupName, secret: &[u8]) -> Self {
        let digest = Sha256::new_with_prefix(group.as_str()).chain_update([0]).chain_update(secret).finalize();
        Self(std::array::from_fn(|i| digest[i]))
    }
}

impl fmt::Display for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Handle {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Self)
    }
}

/// A place in a queue. ZooKeeper's counter is signed; read as unsigned, what follows its overflow sorts last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sequence(pub u32);

impl Sequence {
    /// At its limit the counter repeats or turns negative, so such a number orders nothing and never elects.
    pub fn has_overflowed(self) -> bool {
        self.0 >= i32::MAX.cast_unsigned()
    }

    /// The number that the node at this place has while it is parked. It counts as overflowed, so no broker of any
    /// version elects it.
    pub fn parked(self) -> Self {
        Self(self.0 | 1 << 31)
    }

    pub fn parse(digits: &str) -> Option<Self> {
        let sequence = Self(digits.parse::<i32>().ok()?.cast_unsigned());
        (sequence.to_string() == digits).then_some(sequence)
    }
}

impl fmt::Display for Sequence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:010}", self.0.cast_signed())
    }
}

/// Where a node's token comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The token is the node's `czxid` plus this offset.
    Created { offset: u64 },
    /// The token is taken over from the node that this one replaced in an adoption.
    Adopted { token: u64 },
    /// The node is parked, and has no token. Its candidacy gets one when it comes back into line.
    Parked,
}

/// All that a broker needs to know of a rival. It is in the node's name, so a watch event carries it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    pub handle: Handle,
    pub attempt: u32,
    pub priority: i32,
    pub preempt: bool,
    pub role: Role,
    /// The sequence number with which the candidacy first joined, if it has stepped aside since. This keeps its rank.
    pub joined_at: Option<Sequence>,
    pub origin: Origin,
}

impl Claim {
    /// The node's name up to its sequence number.
    pub fn prefix(&self, style: Style) -> String {
        format!("{self}.{}", style.marker())
    }

    fn parse(text: &str) -> Option<Self> {
        let mut fields = text.strip_prefix(VERSION)?.strip_prefix('.')?.split('.');
        let mut claim = Self {
            handle: fields.next()?.parse().ok()?,
            attempt: fields.next()?.parse().ok()?,
            priority: 0,
            preempt: false,
            role: Role::Plain,
            joined_at: None,
            origin: Origin::Created { offset: 0 },
        };
        for field in fields {
            match field.split_at_checked(1)? {
                ("p", priority) => claim.priority = priority.parse().ok()?,
                ("x", "") => claim.preempt = true,
                ("j", place) => claim.joined_at = Some(Sequence(place.parse().ok()?)),
                ("o", offset) => claim.origin = Origin::Created { offset: offset.parse().ok()? },
                ("t", token) => claim.origin = Origin::Adopted { token: token.parse().ok()? },
                ("k", "") => claim.origin = Origin::Parked,
                (letter, rest) => claim.role = Role::parse(letter, rest)?,
            }
        }
        // A node's path is rebuilt from its claim, so a name counts only if it is spelled exactly as Tenure would write
        // it.
        (claim.to_string() == text).then_some(claim)
    }
}

impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{VERSION}.{}.{}", self.handle, self.attempt)?;
        if self.priority != 0 {
            write!(f, ".p{}", self.priority)?;
        }
        if self.preempt {
            f.write_str(".x")?;
        }
        self.role.fmt(f)?;
        if let Some(Sequence(place)) = self.joined_at {
            write!(f, ".j{place}")?;
        }
        match self.origin {
            Origin::Created { offset: 0 } => Ok(()),
            Origin::Created { offset } => write!(f, ".o{offset}"),
            Origin::Adopted { token } => write!(f, ".t{token}"),
            Origin::Parked => f.write_str(".k"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Who {
    Tenure(Claim),
    /// Curator, kazoo or an unknown format, by its whole name.
    Foreign(Box<str>),
}

/// The order in which nodes are due to lead, lowest first: by falling priority, and then by the order of joining.
pub type Rank = (Reverse<i32>, Sequence);

/// A participant in a queue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub sequence: Sequence,
    pub who: Who,
}

impl Node {
    /// Returns `None` for a name that has no place in a queue of this style.
    pub fn parse(name: &str, style: Style) -> Option<Self> {
        let (front, digits) = name.rsplit_once(style.marker())?;
        let sequence = Sequence::parse(digits)?;
        let is_possible = |claim: &Claim| claim.origin != Origin::Parked || sequence == sequence.parked();
        let claim = front.strip_suffix('.').and_then(Claim::parse).filter(is_possible);
        Some(Self { sequence, who: claim.map_or_else(|| Who::Foreign(name.into()), Who::Tenure) })
    }

    /// Parses a child of a group that is not shared. Any name there that ends in a sequence number is a rival, since a
    /// broker with a newer format may have written it.
    pub fn parse_own(name: &str) -> Option<Self> {
        Self::parse(name, Style::Latch).or_else(|| {
            let sequence = Sequence::parse(name.get(name.len().checked_sub(10)?..)?)?;
            Some(Self { sequence, who: Who::Foreign(name.into()) })
        })
    }

    pub fn name(&self, style: Style) -> String {
        match &self.who {
            Who::Tenure(claim) => {
                let mut name = claim.prefix(style);
                write!(name, "{}", self.sequence).expect("a string grows");
                name
            }
            Who::Foreign(name) => name.to_string(),
        }
    }

    pub fn claim(&self) -> Option<&Claim> {
        match &self.who {
            Who::Tenure(claim) => Some(claim),
            Who::Foreign(_) => None,
        }
    }

    pub fn handle(&self) -> Option<Handle> {
        self.claim().map(|claim| claim.handle)
    }

    pub fn is_of(&self, handle: Handle) -> bool {
        self.claim().is_some_and(|claim| claim.handle == handle)
    }

    /// Whether both nodes stand for one candidacy.
    pub fn is_twin_of(&self, other: &Self) -> bool {
        self == other || other.handle().is_some_and(|handle| self.is_of(handle))
    }

    /// Whether the node has left the line for now, and keeps its rank.
    pub fn is_parked(&self) -> bool {
        self.claim().is_some_and(|claim| claim.origin == Origin::Parked)
    }

    /// Whether the node is in line or parked. Any other was made after the counter had overflowed, and never leads.
    pub fn is_in_the_running(&self) -> bool {
        !self.sequence.has_overflowed() || self.is_parked()
    }

    pub fn role(&self) -> Role {
        self.claim().map_or(Role::Plain, |claim| claim.role)
    }

    /// Whether the node is a place on a set's roster.
    pub fn is_member(&self) -> bool {
        matches!(self.role(), Role::Member(..))
    }

    /// The stake of a member's node in a shard or a slot.
    pub fn stake(&self) -> Option<Stake> {
        if let Role::Shard(stake) = self.role() { Some(stake) } else { None }
    }

    pub fn priority(&self) -> i32 {
        self.claim().map_or(0, |claim| claim.priority)
    }

    pub fn rank(&self) -> Rank {
        (Reverse(self.priority()), self.claim().and_then(|claim| claim.joined_at).unwrap_or(self.sequence))
    }
}

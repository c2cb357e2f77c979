//! What a node's name says of its part in a set.

use std::fmt;

use sha2::{Digest, Sha256};

use super::{GroupName, Handle};
use crate::limits;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Plain,
    /// An earlier broker wrote this node for a member that queues for every shard. It counts as a plain candidate.
    Spread,
    /// A place on a set's roster. It is never granted.
    Member(Membership, Home),
    /// A member's candidacy for a shard or a slot.
    Shard(Stake),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Membership {
    /// The member stands only for the groups below this number.
    pub count: u32,
    /// Whether it wants one slot, and not a share of the shards.
    pub slots: bool,
}

/// Short hashes of a member's id and of that id's host, by which brokers recognise the member in other sets. A collision
/// only affects who gets a set's odd shards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Home {
    pub host: u16,
    pub id: u16,
}

/// Names a member within its set. It is the start of the handle of the member's place on the roster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MemberId(pub(super) [u8; 6]);

/// Whose candidacy for a shard this is, and why it stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stake {
    pub member: MemberId,
    pub intent: Intent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    /// No member was to keep the shard. If one turns out to be ahead, this candidacy gives way.
    Fill,
    /// The candidacy takes the shard over from another member.
    Relieve,
    /// An operator has moved the shard here. No rebalance moves it again, and it still counts as the `lender`'s.
    Pinned { lender: MemberId },
}

impl Home {
    /// An id's host is the part before its first colon.
    pub fn of(id: &str) -> Self {
        let hash = |text: &str| {
            let digest = Sha256::digest(text);
            u16::from_be_bytes([digest[0], digest[1]])
        };
        Self { host: hash(id.split_once(':').map_or(id, |(host, _)| host)), id: hash(id) }
    }
}

impl From<Handle> for MemberId {
    fn from(handle: Handle) -> Self {
        Self(std::array::from_fn(|i| handle.0[i]))
    }
}

impl MemberId {
    /// The lowest and the highest handle that start with this id.
    pub fn handles(self) -> [Handle; 2] {
        [0, u8::MAX].map(|rest| Handle(std::array::from_fn(|i| self.0.get(i).copied().unwrap_or(rest))))
    }
}

impl Role {
    /// Parses a field of a claim, which is one letter and the rest.
    pub(super) fn parse(letter: &str, rest: &str) -> Option<Self> {
        let id = |text| hex::FromHex::from_hex(text).ok().map(MemberId);
        let shard = |member, intent| Some(Self::Shard(Stake { member: id(member)?, intent }));
        match (letter, rest.split_once('-')) {
            ("s", None) if rest.is_empty() => Some(Self::Spread),
            ("m" | "l", Some((count, home))) => {
                let count = count.parse().ok().filter(|count| (1..=limits::SHARDS).contains(count))?;
                let home = u32::from_str_radix(home, 16).ok()?;
                let home = Home { host: (home >> 16) as u16, id: home as u16 };
                Some(Self::Member(Membership { count, slots: letter == "l" }, home))
            }
            ("f", None) => shard(rest, Intent::Fill),
            ("r", None) => shard(rest, Intent::Relieve),
            ("n", Some((member, lender))) => shard(member, Intent::Pinned { lender: id(lender)? }),
            _ => None,
        }
    }
}

/// The role's field in a claim, with the dot before it.
impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Plain => Ok(()),
            Self::Spread => f.write_str(".s"),
            Self::Member(Membership { count, slots }, Home { host, id }) => {
                write!(f, ".{}{count}-{host:04x}{id:04x}", if slots { 'l' } else { 'm' })
            }
            Self::Shard(Stake { member: MemberId(member), intent }) => match intent {
                Intent::Fill => write!(f, ".f{}", hex::encode(member)),
                Intent::Relieve => write!(f, ".r{}", hex::encode(member)),
                Intent::Pinned { lender } => write!(f, ".n{}-{}", hex::encode(member), hex::encode(lender.0)),
            },
        }
    }
}

impl GroupName {
    /// The set's name and the shard's number, if the name is spelled like a shard's.
    pub fn as_shard(&self) -> Option<(&str, u32)> {
        let (set, digits) = self.as_str().rsplit_once('/')?;
        let is_plain = digits.bytes().all(|byte| byte.is_ascii_digit()) && (digits == "0" || !digits.starts_with('0'));
        Some((set, digits.parse().ok().filter(|number| is_plain && *number < limits::SHARDS)?))
    }
}

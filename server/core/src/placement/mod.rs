//! Brings one candidacy's nodes in line with what is wanted: its state and the mirror go in, and the next step comes out.
//!
//! Invariant: a candidacy has at most one store operation under way, and it takes a step only when the mirror shows the
//! outcome of all its writes. After any doubt it syncs and looks again, so a lost reply, a race with another broker and
//! a rebuilt mirror all take the same path.

mod entry;
mod footing;
#[cfg(test)]
mod tests;

pub use self::entry::{Entry, Notes};
use self::footing::{Footing, Place};
use crate::{
    Code, Refusal,
    mirror::{Condition, Group, unreadable},
    names::{Claim, Node, Origin, Sequence},
    store::{Outcome, Path, Reading, Shelf, Step},
};

/// What a candidacy's phase needs of the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Want {
    /// A new node at the back of the queue, with this token offset. With `None`, the candidacy waits until the store
    /// has confirmed an offset.
    NewNode(Option<u64>),
    /// A node that adopts the place of the earlier attempt's node.
    EarlierNode,
    /// The node that the candidacy has already, with its token known.
    PresentNode,
    /// No change: its node only has to stay until its client must have stopped.
    NoChange,
    /// No node. An earlier attempt's node is deleted too, if the client is known to have `stopped`.
    NoNode { stopped: bool },
}

/// What the caller must do or conclude.
#[derive(Debug, PartialEq, Eq)]
pub enum Next {
    Nothing,
    /// Send these steps, and pass the outcome to [`Placement::written`].
    Write(Vec<Step>),
    /// Read this node, and pass the reading to [`Placement::read`].
    Read(Path),
    /// Sync through the quorum, and then call [`Placement::wake`].
    Sync,
    /// Wait for a sweep, and then do as for `Sync`.
    Rest,
    /// Call [`Placement::wake`] when the store has answered an amendment.
    AwaitOffset,
    /// Wait until [`Placement::take_arrival`] finds the last write in the mirror. If a sweep comes first, do as for
    /// `Sync`.
    AwaitMirror,
    /// The candidacy is idle, and its next step may be due.
    Advance,
    /// The candidacy's node is in the mirror at this place, and has this token. All nodes that are ahead of it are then
    /// in the mirror too.
    Placed(Sequence, u64),
    /// The candidacy's new node shows that the group's counter has overflowed. If the candidacy may try again, these
    /// steps remove that node.
    Overflowed(Option<Vec<Step>>),
    /// These steps restart the counter of a queue that has emptied.
    Restart(Vec<Step>),
    /// The candidacy has no node, and will get none. If there is no refusal, someone has removed or adopted its node.
    Missing(Option<Refusal>),
    /// The store keeps refusing the candidacy, or hides its node. Dismiss the candidacy, and do as for `Rest`.
    Denied(Refusal),
    /// The store has refused a write for the first time. Dismiss the candidacy, and do as for `Sync`.
    Rejected(Refusal),
    /// The candidacy's nodes are gone, as was wanted.
    Gone,
}

/// What a write that is under way is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Purpose {
    Append {
        token_offset: u64,
    },
    /// Puts a node at this place instead of another, in an adoption or to park.
    Replace(Place),
    Publish,
    /// Writes notes again that should be in the store already.
    Repair,
    /// Deletes a node whose sequence number has overflowed, or restarts the queue's counter.
    Vacate,
    Remove(Option<Sequence>),
}

/// What the candidacy is waiting for from the store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Errand {
    /// Nothing: the mirror shows the outcome of all the candidacy's writes.
    #[default]
    Idle,
    Writing(Purpose),
    /// The store has confirmed the write, and the mirror has yet to show it.
    Arriving,
    /// The `czxid` of the node at this place is being read. The node's token is that plus the offset.
    Reading {
        sequence: Sequence,
        offset: u64,
    },
    /// The candidacy waits for [`Placement::wake`].
    Paused,
}

#[derive(Debug, Default)]
pub struct Placement {
    footing: Footing,
    errand: Errand,
    /// The candidacy's notes, as last written.
    published: Notes,
}

impl Placement {
    /// Whether this is the node that this broker has made for the candidacy.
    pub fn owns(&self, entry: &Entry, node: &Node) -> bool {
        self.footing.sequence() == Some(node.sequence) && entry.matches(node)
    }

    pub fn sequence(&self) -> Option<Sequence> {
        self.footing.sequence()
    }

    pub fn token_at(&self, sequence: Sequence) -> Option<u64> {
        self.footing.token_at(sequence)
    }

    pub fn is_idle(&self) -> bool {
        self.errand == Errand::Idle
    }

    pub fn is_writing(&self) -> bool {
        matches!(self.errand, Errand::Writing(_))
    }

    /// Takes the next step towards `want`. The mirror must be live.
    pub fn advance(&mut self, want: Want, entry: &Entry, group: &Group) -> Next {
        if !self.is_idle() {
            return Next::Nothing;
        }
        let own = self.footing.node(entry, group);
        if *group.condition() == Condition::Unreadable {
            match (self.footing, own) {
                (Footing::Deleted(_), _) => return Next::Gone,
                // Its node may be there unseen. Forgetting the candidacy would leave that node in the queue for good.
                (Footing::Placed(_) | Footing::Doubtful(_), None) => return self.deny(unreadable(&entry.group)),
                _ => {}
            }
        }
        match (want, own) {
            (Want::NoNode { stopped }, own) => self.remove(entry, group, own, stopped),
            (Want::NewNode(offset), None) => self.create(entry, group, offset),
            (Want::EarlierNode, None) => self.adopt(entry, group),
            (Want::PresentNode | Want::NoChange, None) => Next::Missing(None),
            (Want::NewNode(_) | Want::EarlierNode | Want::PresentNode | Want::NoChange, Some(node)) => {
                self.confirm(want, entry, group, node)
            }
        }
    }

    fn create(&mut self, entry: &Entry, group: &Group, offset: Option<u64>) -> Next {
        // A join gets only one place. This one gets no further node if it has had one, or if a write whose reply was
        // lost made a node that a later stream has adopted.
        let is_adopted =
            matches!(self.footing, Footing::Doubtful(_)) && group.queue().latest_of(entry.handle).is_some();
        if self.footing.sequence().is_some() || is_adopted {
            return Next::Missing(None);
        }
        if let Some(refusal) = group.obstacle(&entry.group) {
            return Next::Missing(Some(refusal));
        }
        match (group.condition(), offset) {
            (Condition::Exhausted, _) if !group.queue().is_empty() => self.pause(Next::Rest),
            (Condition::Exhausted, _) => {
                self.errand = Errand::Writing(Purpose::Vacate);
                Next::Restart(vec![Step::Reset(Shelf::Queue.of(&entry.group))])
            }
            (_, None) => self.pause(Next::AwaitOffset),
            (_, Some(token_offset)) => {
                let node = entry.append(group, token_offset, None);
                self.write_first_node(Purpose::Append { token_offset }, entry, group, [node])
            }
        }
    }

    /// Replaces an earlier attempt's node in one transaction, so that its place in the queue never empties.
    fn adopt(&mut self, entry: &Entry, group: &Group) -> Next {
        let Some((old, claim)) = entry.earlier_node(group) else { return Next::Missing(None) };
        let token = match self.token_of(entry, group, old, claim) {
            Ok(token) => token,
            Err(read) => return read,
        };
        let origin = if old.is_parked() { Origin::Parked } else { Origin::Adopted { token } };
        let nodes = entry.replace_node(group, old, old.sequence, Claim { attempt: entry.attempt, origin, ..*claim });
        let old_notes = group.notes_of(entry.handle, 0..=claim.attempt).map(|note| entry.delete_note(note));
        let purpose = Purpose::Replace(Place { sequence: old.sequence, token: Some(token) });
        self.write_first_node(purpose, entry, group, nodes.into_iter().chain(old_notes))
    }

    /// The value note comes first and any deletes last, so that observers never see a leader without its value.
    fn write_first_node(
        &mut self,
        purpose: Purpose,
        entry: &Entry,
        group: &Group,
        steps: impl IntoIterator<Item = Step>,
    ) -> Next {
        self.published = entry.notes(None);
        self.write(purpose, entry.create_notes(group, self.published).chain(steps).collect())
    }

    fn confirm(&mut self, want: Want, entry: &Entry, group: &Group, node: &Node) -> Next {
        let sequence = node.sequence;
        self.footing = Footing::Placed(Place { sequence, token: self.token_at(sequence) });
        let Some(claim) = node.claim().filter(|_| want != Want::NoChange) else { return Next::Nothing };
        if !node.is_in_the_running() && !entry.group.is_shared() {
            // Only a join that has never had a place may try again. After the counter restarts, any other candidacy
            // could get a place that it has had before, and with that place its old name and its old token.
            let Want::NewNode(_) = want else { return Next::Overflowed(None) };
            self.errand = Errand::Writing(Purpose::Vacate);
            return Next::Overflowed(Some(vec![entry.delete_node(group, node)]));
        }
        match self.token_of(entry, group, node, claim) {
            Ok(token) => {
                self.footing = Footing::Placed(Place { sequence, token: Some(token) });
                Next::Placed(sequence, token)
            }
            Err(read) => read,
        }
    }

    /// A node's token, or else the read that will give it. A parked node has the token 0, which no term has.
    fn token_of(&mut self, entry: &Entry, group: &Group, node: &Node, claim: &Claim) -> Result<u64, Next> {
        match claim.origin {
            Origin::Adopted { token } => Ok(token),
            Origin::Parked => Ok(0),
            Origin::Created { offset } => self.token_at(node.sequence).ok_or_else(|| {
                self.errand = Errand::Reading { sequence: node.sequence, offset };
                Next::Read(group.node_path(&entry.group, node))
            }),
        }
    }

    /// Deletes by exact name, so a node that another stream has adopted meanwhile is not touched.
    fn remove(&mut self, entry: &Entry, group: &Group, own: Option<&Node>, stopped: bool) -> Next {
        let node = own.or_else(|| stopped.then(|| entry.earlier_node(group)).flatten().map(|(node, _)| node));
        let notes = group.notes_of(entry.handle, if stopped { 0 } else { entry.attempt }..=entry.attempt);
        let deletes = node.map(|node| entry.delete_node(group, node)).into_iter();
        let steps: Vec<_> = deletes.chain(notes.map(|note| entry.delete_note(note))).collect();
        if steps.is_empty() { Next::Gone } else { self.write(Purpose::Remove(own.map(|node| node.sequence)), steps) }
    }

    /// Moves an idle waiter to the back of the queue, with a new token. It keeps its rank, unless it is drained and
    /// in a shared group. It cannot park there, and a broker that knows no drains would go on making way for it.
    pub fn step_aside(&mut self, entry: &Entry, group: &Group, offset: Option<u64>) -> Next {
        let Some(old) = self.footing.node(entry, group).filter(|_| self.is_idle()) else { return Next::Nothing };
        let Some(token_offset) = offset else { return self.pause(Next::AwaitOffset) };
        let keeps_rank = !(entry.is_drained() && entry.group.is_shared());
        let append = entry.append(group, token_offset, Some(old).filter(|_| keeps_rank));
        self.write(Purpose::Append { token_offset }, vec![append, entry.delete_node(group, old)])
    }

    /// Takes an idle waiter out of the line, with its rank. It comes back by stepping aside. This write appends nothing,
    /// so a store can commit many of them together.
    pub fn park(&mut self, entry: &Entry, group: &Group) -> Next {
        let old = self.footing.node(entry, group).filter(|old| self.is_idle() && !old.sequence.has_overflowed());
        let Some((old, claim)) = old.and_then(|old| Some((old, old.claim()?))) else { return Next::Nothing };
        let (sequence, joined_at) = (old.sequence.parked(), Some(old.rank().1));
        let steps = entry.replace_node(group, old, sequence, Claim { joined_at, origin: Origin::Parked, ..*claim });
        self.write(Purpose::Replace(Place { sequence, token: None }), steps.into())
    }

    /// Creates and deletes notes until the candidacy has just the `wanted` ones. It does nothing unless the candidacy
    /// is idle.
    pub fn publish(&mut self, entry: &Entry, group: &Group, wanted: Notes) -> Next {
        if !self.is_idle() {
            return Next::Nothing;
        }
        let present = group.notes_of(entry.handle, entry.attempt..=entry.attempt);
        let outdated = present.filter(|note| wanted.topics().all(|topic| *note != entry.note(topic)));
        let steps: Vec<_> = entry.create_notes(group, wanted).chain(outdated.map(|it| entry.delete_note(it))).collect();
        let is_repair = std::mem::replace(&mut self.published, wanted) == wanted;
        if steps.is_empty() {
            return Next::Nothing;
        }
        self.write(if is_repair { Purpose::Repair } else { Purpose::Publish }, steps)
    }

    pub fn written(&mut self, outcome: Outcome) -> Next {
        let Errand::Writing(purpose) = self.errand else { return Next::Nothing };
        let appended = match outcome {
            Outcome::Done(appended) => appended,
            Outcome::Unsure => return self.doubt(purpose, None),
            Outcome::Denied(why) => return self.doubt(purpose, Some(Code::PermissionDenied.because(why))),
            Outcome::Full(why) => return self.doubt(purpose, Some(Code::ResourceExhausted.because(why))),
        };
        self.footing = match (purpose, appended) {
            (Purpose::Append { token_offset }, Some(node)) => {
                Footing::Placed(Place { sequence: node.sequence, token: node.czxid.map(|czxid| czxid + token_offset) })
            }
            (Purpose::Append { .. }, None) => return self.doubt(purpose, None),
            (Purpose::Replace(place), _) => Footing::Placed(place),
            (Purpose::Publish | Purpose::Repair, _) => self.footing,
            (Purpose::Vacate, _) => Footing::Unplaced,
            // The candidacy is remembered until the mirror shows the delete. Otherwise its node in the mirror would
            // count as a rival again.
            (Purpose::Remove(sequence), _) => Footing::Deleted(sequence),
        };
        // These two writes wait for a sweep, so that neither can repeat in a tight loop. A join with the same secret on
        // another broker may undo a repair again and again.
        if matches!(purpose, Purpose::Vacate | Purpose::Repair) {
            return self.pause(Next::Rest);
        }
        self.errand = Errand::Arriving;
        Next::AwaitMirror
    }

    fn doubt(&mut self, purpose: Purpose, refusal: Option<Refusal>) -> Next {
        let has_failed_before = matches!(self.footing, Footing::Doubtful(_));
        self.footing = Footing::Doubtful(self.footing.place().filter(|_| purpose != Purpose::Vacate));
        match refusal {
            Some(refusal) if has_failed_before => self.deny(refusal),
            Some(refusal) => self.pause(Next::Rejected(refusal)),
            None if has_failed_before => self.pause(Next::Rest),
            None => self.pause(Next::Sync),
        }
    }

    pub fn read(&mut self, reading: &Reading) -> Next {
        let Errand::Reading { sequence, offset } = self.errand else { return Next::Nothing };
        match reading {
            Reading::Found { czxid, .. } => {
                let place = Place { sequence, token: Some(czxid.saturating_add(offset)) };
                self.footing = match self.footing {
                    Footing::Placed(_) => Footing::Placed(place),
                    Footing::Doubtful(_) => Footing::Doubtful(Some(place)),
                    Footing::Unplaced | Footing::Heir(_) | Footing::Deleted(_) => Footing::Heir(place),
                };
                self.wake()
            }
            Reading::Gone => self.pause(Next::Sync),
            Reading::Hidden => self.deny(Code::PermissionDenied.because("an ACL hides this candidacy's node")),
        }
    }

    /// Ends the wait for the mirror, if that now shows the whole of the last write.
    pub fn take_arrival(&mut self, entry: &Entry, group: &Group) -> bool {
        let has_arrived = self.errand == Errand::Arriving
            && match (self.footing, self.footing.node(entry, group)) {
                (Footing::Deleted(_), own) => {
                    let mut notes = group.notes_of(entry.handle, 0..=entry.attempt);
                    own.is_none() && entry.earlier_node(group).is_none() && notes.next().is_none()
                }
                (_, None) => false,
                (_, Some(node)) => {
                    let notes = group.notes_of(entry.handle, entry.attempt..=entry.attempt);
                    group.queue().at(node.sequence).filter(|twin| twin.is_of(entry.handle)).count() == 1
                        && notes.eq(self.published.topics().map(|topic| entry.note(topic)))
                }
            };
        if has_arrived {
            self.errand = Errand::Idle;
        }
        has_arrived
    }

    /// Makes the candidacy sync, in place of whatever it was waiting for.
    pub fn resync(&mut self) -> Next {
        self.pause(Next::Sync)
    }

    pub fn wake(&mut self) -> Next {
        self.errand = Errand::Idle;
        Next::Advance
    }

    fn write(&mut self, purpose: Purpose, steps: Vec<Step>) -> Next {
        self.errand = Errand::Writing(purpose);
        Next::Write(steps)
    }

    fn deny(&mut self, refusal: Refusal) -> Next {
        self.pause(Next::Denied(refusal))
    }

    fn pause(&mut self, next: Next) -> Next {
        self.errand = Errand::Paused;
        next
    }
}

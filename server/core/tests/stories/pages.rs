//! The pages of history, in memory.

use std::collections::BTreeMap;

use tenure_core::entries::{Change, Collection, Entry, Outcome, Request, Version};

#[derive(Default)]
pub struct Pages {
    pub entries: BTreeMap<String, Entry>,
    /// How many commits have taken effect, and how many have met another.
    pub commits: usize,
    pub conflicts: usize,
    /// While this is set, each commit takes effect and is answered with a failure.
    pub loses_replies: bool,
}

impl Pages {
    pub fn serves(request: &Request) -> bool {
        Collection::History
            == match request {
                Request::Commit(commit) => commit.changes[0].key().collection,
                Request::Read { keys, .. } => keys[0].collection,
                Request::List { collection, .. } => *collection,
            }
    }

    pub fn answer(&mut self, request: Request) -> Outcome {
        let commit = match request {
            Request::List { .. } => return Outcome::Listed(self.entries.keys().cloned().collect()),
            Request::Read { keys, .. } => {
                return Outcome::Read(keys.iter().map(|key| self.entries.get(&key.name).cloned()).collect());
            }
            Request::Commit(commit) => commit,
        };
        assert_eq!(commit.check_size(), Ok(()));
        if !commit.changes.iter().all(|it| it.fits(self.entries.get(&it.key().name).map(|entry| entry.version))) {
            self.conflicts += 1;
            return Outcome::Conflict;
        }
        self.commits += 1;
        for change in commit.changes {
            match change {
                Change::Put { key, data, .. } => {
                    self.entries.insert(key.name, Entry { data, version: Version(self.commits as u64) })
                }
                Change::Delete { key, .. } => self.entries.remove(&key.name),
            };
        }
        if self.loses_replies { Outcome::Failed("the reply was lost".into()) } else { Outcome::Done(Vec::new()) }
    }
}

//! When history may use the store, and for how many pages at once.

use std::time::Duration;

use crate::Time;

/// How long a change waits, so that the handover that made it is over and others can join it.
const GATHER: Duration = Duration::from_millis(20);
/// The pause after a write, and the shorter one while more pages wait.
const REST: Duration = Duration::from_millis(250);
const BREATH: Duration = Duration::from_millis(50);
const AFTER_FAILURE: Duration = Duration::from_secs(5);
/// History reads and writes about a megabyte a second at most.
const PAUSE_PER_BYTE: Duration = Duration::from_micros(1);
/// After giving way for this long, one small round goes ahead.
const LONGEST_YIELD: Duration = Duration::from_secs(1);
const SMALL_ROUND: usize = 8;
const LARGEST_ROUND: usize = 64;
/// A round's pages should add up to about this, which takes a millisecond to rewrite.
const ROUND_BYTES: usize = 96 * 1024;
/// More changed groups than this since the last look mean that some broker's elections are keeping the store busy.
const CALM_CHANGES: usize = 64;

pub(super) struct Pace {
    not_before: Time,
    /// Since when work has been waiting.
    waiting_since: Option<Time>,
    changes: usize,
    pages: usize,
    dice: u64,
}

impl Pace {
    pub fn new(nonce: u64) -> Self {
        Self { not_before: Time::ZERO, waiting_since: None, changes: 0, pages: SMALL_ROUND, dice: nonce }
    }

    pub fn note_change(&mut self) {
        self.changes += 1;
    }

    pub fn next_look(&self) -> Option<Time> {
        self.waiting_since.map(|_| self.not_before)
    }

    /// Call this while there is work. Returns how many pages may be read now.
    pub fn allow(&mut self, now: Time, elections_are_writing: bool) -> Option<usize> {
        let Some(since) = self.waiting_since else {
            (self.waiting_since, self.not_before, self.changes) = (Some(now), self.not_before.max(now + GATHER), 0);
            return None;
        };
        if now < self.not_before {
            return None;
        }
        let is_busy = std::mem::take(&mut self.changes) > CALM_CHANGES || elections_are_writing;
        if is_busy && now < since + LONGEST_YIELD {
            self.not_before = now + GATHER;
            return None;
        }
        self.waiting_since = None;
        Some(if is_busy { self.pages.min(SMALL_ROUND) } else { self.pages })
    }

    /// A broker that is stopping writes what it has at once.
    pub fn hurry(&mut self) -> usize {
        self.waiting_since = None;
        self.pages
    }

    pub fn idle(&mut self) {
        self.waiting_since = None;
    }

    pub fn have_read(&mut self, now: Time, pages: usize, bytes: usize) {
        self.pages = (pages * ROUND_BYTES / bytes.max(1)).clamp(2, LARGEST_ROUND).min(self.pages * 2);
        self.not_before = now + PAUSE_PER_BYTE * bytes as u32;
    }

    pub fn have_written(&mut self, now: Time, has_more: bool) {
        self.not_before = self.not_before.max(now + if has_more { BREATH } else { REST });
    }

    /// Another broker has changed one of the pages. A smaller round after a random pause is less likely to meet it again.
    pub fn have_collided(&mut self, now: Time) {
        self.dice = self.dice.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        self.pages = self.pages.div_ceil(4);
        self.not_before = self.not_before.max(now + GATHER + Duration::from_millis(self.dice >> 59));
    }

    pub fn have_failed(&mut self, now: Time) {
        self.not_before = now + AFTER_FAILURE;
    }
}

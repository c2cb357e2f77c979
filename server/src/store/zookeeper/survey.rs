//! Reads what a failed multi depends on. A multi names only its first fault, and one read shows all of them.

use std::collections::{BTreeSet, HashMap};

use tenure_core::store::{Dir, Step, Write};
use zookeeper_client::{Client, Error, MultiReadResult};

use super::{
    deadline::in_time,
    layout::{Layout, lineage},
    results::unexpected,
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Missing,
    /// It has no children, or an ACL hides whether it has.
    Present,
    Occupied,
}

/// Which nodes and directories exist. It may be outdated by the time it is used, which costs only another try.
pub struct Survey(HashMap<String, State>);

/// The containers that a child of this directory needs, outermost first.
pub fn containers(layout: &Layout, dir: &Dir) -> Vec<String> {
    let mut paths: Vec<_> = lineage(&layout.dir(dir)).take(depth(dir)).map(String::from).collect();
    paths.reverse();
    paths
}

/// How many containers a child of this directory needs. As with Curator, a shared path's ancestors are containers too.
pub fn depth(dir: &Dir) -> usize {
    if dir.is_shared() { dir.group.as_str().matches('/').count() } else { 1 }
}

pub fn filled_dir(step: &Step) -> Option<&Dir> {
    match step {
        Step::Create { path, .. } | Step::Append { path, .. } => Some(&path.dir),
        Step::Delete(_) | Step::Reset(_) => None,
    }
}

/// The node that a step names, the state in which the step needs it, and the state in which it leaves it.
fn target(layout: &Layout, step: &Step) -> Option<(String, State, State)> {
    match step {
        Step::Create { path, .. } => Some((layout.path(path), State::Missing, State::Present)),
        Step::Delete(path) => Some((layout.path(path), State::Present, State::Missing)),
        Step::Reset(dir) => Some((layout.dir(dir), State::Present, State::Missing)),
        Step::Append { .. } => None,
    }
}

impl Survey {
    pub async fn read(client: &Client, layout: &Layout, writes: &[&Write]) -> Result<Self, Error> {
        let steps = || writes.iter().flat_map(|write| &write.steps);
        let mut paths: BTreeSet<_> = steps().filter_map(filled_dir).flat_map(|dir| containers(layout, dir)).collect();
        paths.extend(steps().filter_map(|step| target(layout, step)).map(|(path, ..)| path));
        let mut multi = client.new_multi_reader();
        // A path that the library refuses is left for the write to fail on, since that is answered with the cause.
        paths.retain(|path| multi.add_get_data(path).is_ok());
        let states = in_time(client, "a read after a failed write", multi.commit()).await?.into_iter().map(state);
        paths.into_iter().zip(states).map(|(path, state)| Ok((path, state?))).collect::<Result<_, _>>().map(Self)
    }

    /// Whether the write can succeed after those admitted before it. If so, the survey now shows what it leaves.
    pub fn admit(&mut self, layout: &Layout, write: &Write) -> bool {
        let targets: Vec<_> = write.steps.iter().filter_map(|step| target(layout, step)).collect();
        let is_possible = targets.iter().all(|(path, needed, _)| self.0.get(path).is_none_or(|state| state == needed));
        if is_possible {
            self.0.extend(targets.into_iter().map(|(path, _, left)| (path, left)));
        }
        is_possible
    }

    /// Takes note that a container gets a child. Returns whether it must be made first.
    pub fn fill(&mut self, container: &str) -> bool {
        self.0.get_mut(container).is_some_and(|state| std::mem::replace(state, State::Occupied) == State::Missing)
    }
}

fn state(result: MultiReadResult) -> Result<State, Error> {
    match result {
        MultiReadResult::Data { stat, .. } if stat.num_children > 0 => Ok(State::Occupied),
        MultiReadResult::Data { .. } | MultiReadResult::Error { err: Error::NoAuth } => Ok(State::Present),
        MultiReadResult::Error { err: Error::NoNode } => Ok(State::Missing),
        other => Err(unexpected(other)),
    }
}

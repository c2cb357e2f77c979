//! Turns writes into the operations of one multi, and tells which writes a failed operation dooms.

use tenure_core::store::{Step, Write};
use zookeeper_client::{CreateMode, Error, MultiWriter};

use super::{
    backlog::appended_dir,
    context::Context,
    layout::lineage,
    survey::{Survey, containers, filled_dir},
    visibility,
};

#[derive(Clone, Copy)]
enum Action<'w> {
    /// Checks the record's version, so that no node gets a token from an offset that has been raised meanwhile.
    Check(i32),
    /// Checks that the broker has not been fenced. Whoever has fenced it would not find nodes that it made later.
    Pulse,
    /// Makes a directory. ZooKeeper never deletes a container that has had no child, so one is made only in the multi
    /// that makes its first child.
    Container {
        shared: bool,
    },
    Step(&'w Step),
    /// Touches the owner's node. Promises will rest on the new nodes, so a store that loses them must be sure to show it.
    Stamp,
}

struct Operation<'w> {
    action: Action<'w>,
    path: String,
    /// The index of the write that needs it. The checks and the stamp serve several.
    write: Option<usize>,
}

pub struct Multi<'w> {
    context: &'w Context,
    pub writes: Vec<&'w Write>,
    operations: Vec<Operation<'w>>,
}

fn creates(write: &Write) -> bool {
    write.steps.iter().any(|step| filled_dir(step).is_some())
}

impl Operation<'_> {
    /// Whether it adds or removes a child, and of which parent. ZooKeeper grants either right for a whole parent.
    fn right(&self) -> Option<(bool, &str)> {
        let adds = match self.action {
            Action::Container { .. } => true,
            Action::Step(step) => filled_dir(step).is_some(),
            Action::Check(_) | Action::Pulse | Action::Stamp => return None,
        };
        Some((adds, lineage(&self.path).nth(1)?))
    }
}

impl<'w> Multi<'w> {
    /// Plans a multi for the owner with this `node`, and returns the writes that cannot succeed apart. Without a
    /// survey, it guesses which directories are missing.
    pub fn plan(
        context: &'w Context,
        node: &str,
        pulse: &str,
        writes: Vec<&'w Write>,
        mut survey: Option<Survey>,
    ) -> (Self, Vec<&'w Write>) {
        let layout = &context.layout;
        let record = context.record.borrow().as_ref().map(|it| (it.version, it.cluster.cluster().token_offset));
        let (mut multi, mut doomed) = (Self { context, writes: Vec::new(), operations: Vec::new() }, Vec::new());
        let Some((version, offset)) = record else { return (multi, writes) };
        let is_outdated = |step: &Step| matches!(step, Step::Append { token_offset, .. } if *token_offset != offset);
        for write in writes {
            if !write.steps.iter().any(is_outdated) && survey.as_mut().is_none_or(|it| it.admit(layout, write)) {
                multi.add(write, survey.as_mut());
            } else {
                doomed.push(write);
            }
        }
        if multi.writes.iter().any(|write| appended_dir(write).is_some()) {
            let check = Operation { action: Action::Check(version), path: layout.record(), write: None };
            multi.operations.insert(0, check);
        }
        if multi.writes.iter().any(|write| creates(write)) {
            multi.operations.insert(0, Operation { action: Action::Pulse, path: pulse.into(), write: None });
            multi.operations.push(Operation { action: Action::Stamp, path: node.into(), write: None });
        }
        (multi, doomed)
    }

    fn add(&mut self, write: &'w Write, mut survey: Option<&mut Survey>) {
        let Context { layout, known_dirs, .. } = self.context;
        let index = Some(self.writes.len());
        let mut push = |action, path| self.operations.push(Operation { action, path, write: index });
        for step in &write.steps {
            if let Some(dir) = filled_dir(step) {
                let shared = dir.is_shared();
                let is_unknown = !shared && known_dirs.insert(dir);
                let missing = match &mut survey {
                    Some(survey) => containers(layout, dir).into_iter().filter(|path| survey.fill(path)).collect(),
                    None => Vec::from_iter(is_unknown.then(|| layout.dir(dir))),
                };
                missing.into_iter().for_each(|path| push(Action::Container { shared }, path));
            }
            let path = match step {
                Step::Create { path, .. } | Step::Append { path, .. } | Step::Delete(path) => layout.path(path),
                Step::Reset(dir) => layout.dir(dir),
            };
            push(Action::Step(step), path);
        }
        self.writes.push(write);
    }

    /// Adds the operations to a request. It fails with the index of one that the library refuses.
    pub fn fill(&self, request: &mut MultiWriter<'_>) -> Result<(), (usize, Error)> {
        let config = &self.context.config;
        self.operations.iter().enumerate().try_for_each(|(index, Operation { action, path, .. })| {
            let mut create =
                |data: &str, mode, shared| request.add_create(path, data.as_bytes(), &config.creation(mode, shared));
            let added = match *action {
                Action::Container { shared } => create("", CreateMode::Container, shared),
                Action::Step(Step::Create { path, data }) => create(data, CreateMode::Ephemeral, path.dir.is_shared()),
                Action::Step(Step::Append { path, data, .. }) => {
                    create(data, CreateMode::EphemeralSequential, path.dir.is_shared())
                }
                Action::Step(Step::Delete(_) | Step::Reset(_)) => request.add_delete(path, None),
                Action::Check(version) => request.add_check_version(path, version),
                Action::Pulse => request.add_check_version(path, -1),
                Action::Stamp => request.add_set_data(path, visibility::owner_data(config), None),
            };
            added.map_err(|error| (index, error))
        })
    }

    pub fn is_pulse(&self, index: usize) -> bool {
        self.operations.get(index).is_some_and(|operation| matches!(operation.action, Action::Pulse))
    }

    /// The step that each operation stands for.
    pub fn steps(&self) -> impl Iterator<Item = Option<&'w Step>> {
        self.operations.iter().map(|it| if let Action::Step(step) = it.action { Some(step) } else { None })
    }

    /// Splits the writes into those that this error of an operation dooms, and the others. It dooms none if the next
    /// plan can deal with it, from a survey or from a newer record.
    pub fn blame(self, index: usize, error: &Error) -> (Vec<&'w Write>, Vec<&'w Write>) {
        let Some(failed) = self.operations.get(index) else { return (self.writes, Vec::new()) };
        let is_newer = |version| self.context.record.borrow().as_ref().is_some_and(|record| record.version != version);
        let mut blamed = vec![false; self.writes.len()];
        match (failed.action, error) {
            (Action::Check(version), Error::BadVersion) if is_newer(version) => {}
            (Action::Check(_), _) => blamed = self.writes.iter().map(|write| appended_dir(write).is_some()).collect(),
            (Action::Pulse | Action::Stamp, _) => blamed = self.writes.iter().map(|write| creates(write)).collect(),
            (Action::Step(_) | Action::Container { shared: true }, Error::NoNode)
            | (Action::Step(Step::Create { .. }) | Action::Container { .. }, Error::NodeExists) => {}
            (_, Error::NoAuth | Error::NoChildrenForEphemerals | Error::NoNode) => {
                let alike = self.operations.iter().filter(|other| other.right() == failed.right());
                alike.filter_map(|other| other.write).for_each(|write| blamed[write] = true);
            }
            _ => failed.write.into_iter().for_each(|write| blamed[write] = true),
        }
        let mut blamed = blamed.into_iter();
        self.writes.into_iter().partition(|_| blamed.next() == Some(true))
    }
}

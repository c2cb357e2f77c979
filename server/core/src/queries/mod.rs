//! Lookups, transfers, evictions, drains and observers.
//!
//! All queries take one course: sync, look at the mirror, read what is missing, perhaps wait for a change, and answer.
//!
//! Invariant: each query is answered exactly once, by its deadline, and leaves no request note or kept group behind.
//! No query changes a candidacy.

mod describe;
mod drains;
mod job;
mod lookups;
mod observers;
mod steering;
mod step;
mod summons;
mod survey;
mod withdrawals;

use std::collections::{BTreeMap, HashMap};

use self::{
    describe::Description, job::Job, observers::Observers, steering::Steering, step::Step, withdrawals::Withdrawals,
};
use crate::{
    Code, Invariant, Refusal, Time,
    api::{Answer, Interest, Notice, Participant, Query, QueryId},
    candidacies::Candidacies,
    effects::{Effects, Timer},
    election::Scene,
    entries::{self, Commit},
    limits,
    mirror::{Condition, Mirror, note_path, unreadable},
    names::{GroupName, Note, Request},
    require, sets,
    store::{self, Op, OpId, Outcome, Reading, Write},
    syncs::Syncs,
};

/// How many times a query starts over because a node was deleted while it was being read.
const MOST_RETRIES: u8 = 3;

/// The parts that a query uses.
pub struct Context<'a> {
    pub mirror: &'a mut Mirror,
    pub candidacies: &'a Candidacies,
    pub effects: &'a mut Effects,
}

struct OpenQuery {
    job: Job,
    /// The groups that the query keeps in the mirror.
    groups: Vec<GroupName>,
    deadline: Time,
    retries: u8,
}

impl OpenQuery {
    fn move_deadline(&mut self, id: QueryId, deadline: Time, effects: &mut Effects) {
        effects.cancel_timer(std::mem::replace(&mut self.deadline, deadline), Timer::Query(id));
        effects.set_timer(deadline, Timer::Query(id));
    }
}

/// The answers and changes that queries are waiting for. None of them comes once the view is lost, so all are dropped
/// then.
#[derive(Default)]
struct Waits {
    syncs: Syncs<QueryId>,
    reads: BTreeMap<OpId, (QueryId, Description)>,
    commits: BTreeMap<OpId, QueryId>,
    changes: HashMap<GroupName, Vec<QueryId>>,
}

pub struct Queries {
    nonce: u64,
    open: BTreeMap<QueryId, OpenQuery>,
    waits: Waits,
    writes: BTreeMap<OpId, (QueryId, GroupName, Request)>,
    observers: Observers,
    withdrawals: Withdrawals,
}

/// What callers and other parts ask for.
impl Queries {
    /// `nonce` differs between brokers and between starts.
    pub fn new(nonce: u64) -> Self {
        let (open, waits, writes, observers, withdrawals) = Default::default();
        Self { nonce, open, waits, writes, observers, withdrawals }
    }

    /// The open queries, and the request notes of finished ones that are still to be deleted.
    pub fn len(&self) -> usize {
        self.open.len() + self.withdrawals.len()
    }

    pub fn writes_in_flight(&self) -> usize {
        self.writes.len() + self.withdrawals.writes_in_flight()
    }

    pub fn begin(&mut self, id: QueryId, query: Query, cx: &mut Context) {
        let (job, timeout) = Job::new(query, self.nonce ^ id);
        if let Err(refusal) = self.admit(&job, cx.mirror) {
            return cx.effects.notify(Notice::Answer(id, Err(refusal)));
        }
        if let Some(interest) = job.interest() {
            self.observers.subscribe(&interest, cx.mirror, cx.effects);
        }
        let (groups, deadline) = (job.group().cloned().into_iter().collect(), cx.effects.now() + timeout);
        self.open.insert(id, OpenQuery { job, groups: Vec::new(), deadline, retries: 0 });
        cx.effects.set_timer(deadline, Timer::Query(id));
        if cx.mirror.is_live() { self.take_step(id, Step::Sync(groups), cx) } else { self.look(id, cx) }
    }

    fn admit(&self, job: &Job, mirror: &Mirror) -> Result<(), Refusal> {
        job.group().map_or(Ok(()), |group| mirror.admit(group))?;
        let busy = |what, limit| Err(Code::ResourceExhausted.because(format!("{limit} {what} are under way here")));
        let most = if job.interest().is_some() { limits::OPEN_QUERIES_FOR_OBSERVERS } else { limits::OPEN_QUERIES };
        if self.open.len() >= most {
            return busy("requests", most);
        }
        let steerings = self.open.values().filter_map(|open| open.job.steering());
        if job.steering().is_some() && steerings.count() >= limits::OPEN_STEERINGS {
            return busy("transfers and evictions", limits::OPEN_STEERINGS);
        }
        // Without a mirror, an observer is told "unknown".
        if matches!(job, Job::Observe(_)) { Ok(()) } else { mirror.require_live() }
    }

    pub fn unobserve(&mut self, interest: &Interest, cx: &mut Context) {
        self.observers.unsubscribe(interest, cx.mirror, cx.effects);
    }

    pub fn withdraw(&mut self, group: &GroupName, request: Request, effects: &mut Effects) {
        self.withdrawals.withdraw(group, request, effects);
    }

    /// The group, or one of this broker's candidacies in it, has changed. The mirror must be live.
    pub fn review(&mut self, group: &GroupName, cx: &mut Context) {
        // Prefixes are applied twice. A group that has just been joined must be observed before the update, and one
        // that has emptied can be dropped only after its observers have been shown the vacancy.
        self.observers.follow_prefixes(group, cx.mirror, cx.effects);
        self.observers.update(Scene { mirror: cx.mirror, candidacies: cx.candidacies }.line(group), cx.effects);
        self.observers.follow_prefixes(group, cx.mirror, cx.effects);
        self.waits.changes.remove(group).into_iter().flatten().for_each(|id| self.look(id, cx));
        // A query that waits for a member to take a shard must learn that the member has left.
        let is_its_shard = |name: &&GroupName| name.as_shard().is_some_and(|(set, _)| set == group.as_str());
        if !self.waits.changes.is_empty() && sets::is_roster(cx.mirror.group(group)) {
            self.waits.changes.keys().filter(is_its_shard).for_each(|shard| cx.effects.touch(shard));
        }
    }

    pub fn time_out(&mut self, id: QueryId, cx: &mut Context) {
        if let Some(answer) = self.open.get(&id).map(|open| open.job.timed_out()) {
            self.answer(id, answer, cx);
        }
    }

    pub fn check(&self, mirror: &Mirror) -> Invariant {
        let mut groups = self.open.values().flat_map(|open| &open.groups);
        require(groups.all(|group| mirror.is_kept(group)), "a query keeps its groups in the mirror")?;
        let mut waiting = self.waits.changes.values().flatten();
        require(waiting.all(|id| self.open.contains_key(id)), "only open queries wait for a change")?;
        self.observers.check(mirror)
    }
}

/// The store's answers. Each method ignores the id of an operation that another part has sent.
impl Queries {
    pub fn written(&mut self, id: OpId, outcome: Outcome, cx: &mut Context) {
        self.withdrawals.written(id, cx.effects);
        let Some((query, group, request)) = self.writes.remove(&id) else { return };
        // If the query was answered while its note was being written, the note is withdrawn only now. An earlier delete
        // could have overtaken the write.
        let Some(OpenQuery { job: Job::Steer(_, steering), .. }) = self.open.get_mut(&query) else {
            return self.withdraw(&group, request, cx.effects);
        };
        steering.written();
        let step = match outcome {
            Outcome::Done(_) | Outcome::Unsure => Step::Sync(Vec::new()),
            Outcome::Denied(why) => Step::Answer(Err(Code::PermissionDenied.because(why))),
            Outcome::Full(why) => Step::Answer(Err(Code::ResourceExhausted.because(why))),
        };
        self.take_step(query, step, cx);
    }

    pub fn synced(&mut self, id: OpId, cx: &mut Context) {
        self.withdrawals.synced(id, cx.mirror, cx.effects);
        self.waits.syncs.answered(id).into_iter().for_each(|query| self.look(query, cx));
    }

    pub fn read(&mut self, id: OpId, readings: Vec<Reading>, cx: &mut Context) {
        match self.waits.reads.remove(&id) {
            Some((query, description)) => self.described(query, description.complete(readings), cx),
            None => self.observers.read(id, readings, cx.effects),
        }
    }

    pub fn committed(&mut self, id: OpId, outcome: &entries::Outcome, cx: &mut Context) {
        if let Some(query) = self.waits.commits.remove(&id) {
            self.take_step(query, drains::committed(outcome), cx);
        }
    }

    pub fn sweep(&mut self, effects: &mut Effects) {
        self.withdrawals.sweep(effects);
    }

    /// Answers all queries, except the transfers and evictions whose request note may be in the store. Those go on when
    /// the view is back.
    pub fn lose_view(&mut self, cx: &mut Context) {
        self.waits = Waits::default();
        self.observers.lose_view(cx.effects);
        for id in self.ids(|job| !job.steering().is_some_and(Steering::has_begun)) {
            self.look(id, cx);
        }
    }

    pub fn regain_view(&mut self, cx: &mut Context) {
        self.waits = Waits::default();
        self.withdrawals.regain_view();
        for id in self.ids(|job| job.steering().and_then(Steering::watched).is_some()) {
            self.take_step(id, Step::Sync(Vec::new()), cx);
        }
    }

    /// Sends the syncs that have been collected. The mirror must be live.
    pub fn flush(&mut self, effects: &mut Effects) {
        self.waits.syncs.flush(effects);
        self.withdrawals.flush(effects);
    }

    fn ids(&self, which: impl Fn(&Job) -> bool) -> Vec<QueryId> {
        self.open.iter().filter(|(_, open)| which(&open.job)).map(|(id, _)| *id).collect()
    }
}

/// The course of one query.
impl Queries {
    fn look(&mut self, id: QueryId, cx: &mut Context) {
        let Some(OpenQuery { job, .. }) = self.open.get_mut(&id) else { return };
        let scene = Scene { mirror: cx.mirror, candidacies: cx.candidacies };
        let hidden = job.group().filter(|group| *cx.mirror.group(group).condition() == Condition::Unreadable);
        let step = match (hidden.map(unreadable), job) {
            // An observer would give up for good on PERMISSION_DENIED, and the ACL may be gone in a moment.
            (Some(refusal), Job::Observe(_)) => Step::Answer(Err(Code::Unavailable.because(refusal.message))),
            (Some(refusal), _) => Step::Answer(Err(refusal)),
            (None, Job::Observe(group)) => {
                if cx.mirror.is_live() {
                    self.observers.update(scene.line(group), cx.effects);
                }
                self.observers.present_view(group).map_or(Step::Wait(None), |view| {
                    Step::Answer(Ok(Answer::Observing(Interest::Group(group.clone()), vec![(group.clone(), view)])))
                })
            }
            (None, _) if !cx.mirror.is_live() => {
                Step::Answer(Err(Code::Unavailable.because("this broker has lost sight of its store")))
            }
            (None, Job::Survey(survey)) => survey.look(scene, &self.observers),
            (None, Job::Leader(group)) => Step::describe_queue(scene.line(group)),
            (None, Job::CheckToken(group, _)) => Step::describe_head(scene.line(group)),
            (None, Job::List(page)) => page.look(scene, cx.effects.now()),
            (None, Job::Steer(group, steering)) => steering.look(scene, scene.line(group)),
            (None, Job::Drain(drain)) => drain.look(scene, cx.effects.now()),
            (None, Job::Undrain(undrain)) => undrain.look(cx.mirror),
            (None, Job::Drains) => drains::list(cx.mirror),
        };
        self.take_step(id, step, cx);
    }

    fn described(&mut self, id: QueryId, participants: Vec<Option<Participant>>, cx: &mut Context) {
        let Some(OpenQuery { job, retries, .. }) = self.open.get_mut(&id) else { return };
        // A busy queue or listing never holds still, so after some tries the answer leaves out the nodes that went.
        // A queue is never answered without its head.
        let is_headless = job.group().is_some() && participants.first().is_some_and(Option::is_none);
        if is_headless || (participants.contains(&None) && *retries < MOST_RETRIES) {
            *retries = retries.saturating_add(1);
            return self.take_step(id, Step::Sync(Vec::new()), cx);
        }
        let scene = Scene { mirror: cx.mirror, candidacies: cx.candidacies };
        let step = match job {
            Job::List(page) => page.complete(participants),
            Job::Drain(drain) => drain.described(scene, participants),
            Job::CheckToken(group, check) => {
                check.judge(scene.line(group), queue(participants).first(), cx.effects.now())
            }
            Job::Steer(group, steering) => {
                steering.described(scene, scene.line(group), queue(participants), &self.withdrawals)
            }
            Job::Leader(_) | Job::Observe(_) | Job::Survey(_) | Job::Undrain(_) | Job::Drains => {
                Step::Answer(Ok(Answer::Queue(queue(participants))))
            }
        };
        self.take_step(id, step, cx);
    }

    fn take_step(&mut self, id: QueryId, step: Step, cx: &mut Context) {
        let Some(open) = self.open.get_mut(&id) else { return };
        match (step, open.job.group()) {
            (Step::Sync(more), _) => {
                open.groups.extend(more.iter().map(|group| cx.mirror.keep(group, cx.effects)));
                self.waits.syncs.ask(id, open.job.needs_quorum(), &open.groups);
            }
            (Step::Describe(mut description), _) => match description.take_paths() {
                Some(paths) => {
                    _ = self.waits.reads.insert(cx.effects.request(|id| Op::Read { id, paths }), (id, description))
                }
                None => self.described(id, description.complete(Vec::new()), cx),
            },
            (Step::Wait(deadline), Some(group)) => {
                self.waits.changes.entry(group.clone()).or_default().push(id);
                deadline.into_iter().for_each(|deadline| open.move_deadline(id, deadline, cx.effects));
            }
            (Step::WaitFor(group), _) => {
                open.groups.push(cx.mirror.keep(&group, cx.effects));
                self.waits.changes.entry(group).or_default().push(id);
                open.move_deadline(id, cx.effects.now() + limits::LOOKUP_TIMEOUT, cx.effects);
            }
            (Step::Watch(group), _) => {
                if open.groups.last() != Some(&group) {
                    open.groups.push(cx.mirror.keep(&group, cx.effects));
                }
                // Whether a slot has a taker depends on the other slots too. Whole seconds keep the timers from piling up.
                let next_second = Time::from_secs(cx.effects.now().as_secs() + 1);
                cx.effects.set_timer(next_second, Timer::Review(group.clone()));
                self.waits.changes.entry(group).or_default().push(id);
            }
            (Step::Commit(change), _) => {
                let request = entries::Request::Commit(Commit { node: None, changes: vec![change] });
                self.waits.commits.insert(cx.effects.request(|id| request.op(id)), id);
            }
            (Step::Write(request), Some(group)) => {
                let steps =
                    vec![store::Step::Create { path: note_path(group, Note::Request(request)), data: String::new() }];
                self.writes
                    .insert(cx.effects.request(|id| Op::Write(Write::new(id, steps))), (id, group.clone(), request));
            }
            // A job without a group of its own takes neither step.
            (Step::Wait(_) | Step::Write(_), None) => {}
            (Step::Answer(answer), _) => self.answer(id, answer, cx),
        }
    }

    fn answer(&mut self, id: QueryId, answer: Result<Answer, Refusal>, cx: &mut Context) {
        let Some(OpenQuery { job, groups, deadline, .. }) = self.open.remove(&id) else { return };
        cx.effects.cancel_timer(deadline, Timer::Query(id));
        if let Job::Steer(group, steering) = &job {
            steering.watched().into_iter().for_each(|it| self.withdraw(group, it, cx.effects));
        }
        if let Some(interest) = job.interest().filter(|_| answer.is_err()) {
            self.unobserve(&interest, cx);
        }
        for group in &groups {
            if let Some(waiting) = self.waits.changes.get_mut(group) {
                waiting.retain(|other| *other != id);
            }
            cx.mirror.release(group, cx.effects);
        }
        cx.effects.notify(Notice::Answer(id, answer));
    }
}

/// The participants that could be read. Only the leader's token is shown.
fn queue(participants: Vec<Option<Participant>>) -> Vec<Participant> {
    let mut queue: Vec<_> = participants.into_iter().flatten().collect();
    queue.iter_mut().skip(1).for_each(|waiter| waiter.token = 0);
    queue
}

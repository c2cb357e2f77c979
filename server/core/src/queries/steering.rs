//! A transfer or an eviction, on the broker that was asked for it.
//!
//! This broker only writes a request note and waits for the outcome. The candidacies' own brokers act on the note.

use std::time::Duration;

use super::{step::Step, summons, withdrawals::Withdrawals};
use crate::{
    Code, Refusal,
    api::{Answer, Participant},
    election::{Line, Scene},
    names::{Ask, GroupName, Handle, Node, Note, Request, Summons, Urgency},
};

pub enum Goal {
    /// `to` is an id or a handle. Without it, whoever is due next leads.
    Transfer {
        to: Option<String>,
        urgency: Urgency,
    },
    Evict {
        candidate: String,
    },
}

enum Stage {
    /// The queue is being described, to find the candidate. The request will have this nonce.
    Planning {
        goal: Goal,
        nonce: u64,
    },
    Writing(Request),
    /// The note has been sent, and the query waits for its effect.
    Watching(Request),
}

pub struct Steering {
    stage: Stage,
    timeout: Duration,
}

impl Steering {
    pub fn new(goal: Goal, timeout: Duration, nonce: u64) -> Self {
        Self { stage: Stage::Planning { goal, nonce }, timeout }
    }

    /// Whether the request note may be in the store.
    pub fn has_begun(&self) -> bool {
        !matches!(self.stage, Stage::Planning { .. })
    }

    /// The request, once the store has answered the write of its note.
    pub fn watched(&self) -> Option<Request> {
        if let Stage::Watching(request) = self.stage { Some(request) } else { None }
    }

    pub fn look(&mut self, scene: Scene, line: Line) -> Step {
        let request = match self.stage {
            Stage::Planning { ref goal, .. } => return summons::describe_candidates(scene, line, goal),
            Stage::Writing(_) => return Step::Wait(None),
            Stage::Watching(request) => request,
        };
        let is_noted = line.group.has_note(Note::Request(request));
        let successor = match request.ask {
            Ask::Stand(_) => line.summoned(request),
            _ => line.group.queue().latest_of(request.handle),
        };
        if successor.is_none() && !summons::is_member(scene, line, request.handle) {
            return match request.ask {
                Ask::Evict => Step::Answer(Ok(Answer::Evicted)),
                Ask::Yield(_) => Step::describe_head(line),
                Ask::Lead(_) | Ask::Stand(_) => {
                    Step::Answer(Err(Code::Aborted.because("the successor has left the group")))
                }
            };
        }
        // The successor's broker deletes the note when it has granted the lead.
        let is_head = line.head().zip(successor).is_some_and(|(head, successor)| head.is_twin_of(successor));
        match (is_noted, request.ask) {
            (true, _) => Step::Wait(None),
            (false, Ask::Stand(Summons::Eviction)) if is_head => Step::Answer(Ok(Answer::Evicted)),
            (false, Ask::Lead(_) | Ask::Stand(_)) if is_head => Step::describe_head(line),
            (false, _) => self.write(request),
        }
    }

    /// Goes on with the description that [`Self::look`] asked for.
    pub fn described(
        &mut self,
        scene: Scene,
        line: Line,
        mut queue: Vec<Participant>,
        withdrawals: &Withdrawals,
    ) -> Step {
        let Stage::Planning { goal, nonce } = &self.stage else {
            return Step::Answer(Ok(Answer::Transferred(queue.pop())));
        };
        let members: Vec<_> = queue
            .extract_if(.., |it| it.handle.is_some_and(|handle| summons::is_member(scene, line, handle)))
            .collect();
        let plan =
            match goal {
                Goal::Transfer { to, urgency } => check_no_other_transfer(line, &queue, *urgency, withdrawals)
                    .and_then(|()| match summons::choose_successor(scene, line, &members, to.as_deref())? {
                        Some(member) => Ok((Ask::Stand(Summons::Transfer(*urgency)), member)),
                        None => plan_transfer(line.name, &queue, to.as_deref(), *urgency),
                    }),
                Goal::Evict { candidate } => find(line.name, &queue, candidate).and_then(|target| {
                    let handle = target.handle.ok_or_else(|| in_the_way(target))?;
                    let replacement = summons::choose_replacement(scene, line, handle);
                    Ok(replacement.map_or((Ask::Evict, handle), |member| (Ask::Stand(Summons::Eviction), member)))
                }),
            };
        let is_on_roster = |handle| line.group.queue().latest_of(handle).is_some_and(Node::is_member);
        match plan {
            Ok((Ask::Lead(_), handle)) if is_on_roster(handle) => {
                let message = format!("the successor is a member of the set {0:?}, so it never leads {0:?}", line.name);
                Step::Answer(Err(Code::FailedPrecondition.because(message)))
            }
            Ok((ask, handle)) => self.write(Request { ask, handle, nonce: *nonce }),
            Err(refusal) => Step::Answer(Err(refusal)),
        }
    }

    pub fn written(&mut self) {
        if let Stage::Writing(request) = self.stage {
            self.stage = Stage::Watching(request);
        }
    }

    pub fn timed_out(&self) -> Refusal {
        Code::DeadlineExceeded.because(format!(
            "not done after {:?}; the request is withdrawn, but a leader that was asked to stop still will. \
             `tenure leader` shows who is being waited for, and `tenure transfer --force` cuts it off",
            self.timeout
        ))
    }

    fn write(&mut self, request: Request) -> Step {
        self.stage = Stage::Writing(request);
        Step::Write(request)
    }
}

/// Refuses a transfer while another is under way, unless the new one is forced and the other is not.
fn check_no_other_transfer(
    line: Line,
    queue: &[Participant],
    urgency: Urgency,
    withdrawals: &Withdrawals,
) -> Result<(), Refusal> {
    let is_under_way = |request: Request| {
        let successor = line.summoned(request).map_or(Some(request.handle), Node::handle);
        let is_fulfilled = queue.first().is_some_and(|leader| leader.handle == successor);
        matches!(request.ask, Ask::Lead(other) | Ask::Stand(Summons::Transfer(other)) if other <= urgency)
            && !is_fulfilled
            && !withdrawals.has(line.name, request)
    };
    if line.group.requests().any(is_under_way) {
        return Err(Code::Aborted.because(format!("another transfer of {:?} is under way", line.name)));
    }
    Ok(())
}

/// Chooses the request note for a transfer: what it asks, and of which candidacy. `queue` is in the order in which its
/// members are due to lead.
fn plan_transfer(
    group: &GroupName,
    queue: &[Participant],
    to: Option<&str>,
    urgency: Urgency,
) -> Result<(Ask, Handle), Refusal> {
    let target = match to {
        Some(to) => find(group, queue, to)?,
        None => queue.get(1).ok_or_else(|| {
            Code::FailedPrecondition.because(format!("{group:?} has no waiting candidate to hand over to"))
        })?,
    };
    if target.drained && queue.iter().any(|participant| !participant.drained) {
        let message = format!("the host of {:?} is drained; see `tenure drain` and `tenure undrain`", target.id);
        return Err(Code::FailedPrecondition.because(message));
    }
    let ahead: Vec<_> = queue.iter().take_while(|participant| !std::ptr::eq(*participant, target)).collect();
    match (target.handle, &ahead[..]) {
        (None, [Participant { handle: Some(leader), .. }]) => Ok((Ask::Yield(urgency), *leader)),
        (None, _) => Err(in_the_way(target)),
        (Some(handle), _) => match ahead.iter().find(|participant| participant.handle.is_none()) {
            Some(foreign) => Err(in_the_way(foreign)),
            None => Ok((Ask::Lead(urgency), handle)),
        },
    }
}

pub fn find<'a>(group: &GroupName, queue: &'a [Participant], wanted: &str) -> Result<&'a Participant, Refusal> {
    let handle: Option<Handle> = wanted.parse().ok();
    if let Some(found) = queue.iter().find(|participant| handle.is_some() && participant.handle == handle) {
        return Ok(found);
    }
    match queue.iter().filter(|participant| participant.id == wanted).collect::<Vec<_>>()[..] {
        [] => Err(Code::NotFound.because(format!("{group:?} has no candidate with the id or handle {wanted:?}"))),
        [found] => Ok(found),
        ref all => Err(Code::FailedPrecondition.because(format!(
            "the id {wanted:?} is ambiguous: {} candidates of {group:?} have it; name one by its handle",
            all.len()
        ))),
    }
}

fn in_the_way(foreign: &Participant) -> Refusal {
    let id = &foreign.id;
    Code::FailedPrecondition.because(format!("{id:?} is a Curator or kazoo candidate, which Tenure cannot move"))
}

use std::time::Duration;

use tenure_contract::proto;
use tenure_core::{
    Code, Refusal,
    api::{Command, Interest, Join, Listing, Open, Part, Query, Standing, Testimony},
    limits,
    names::{GroupName, Handle, Host, Membership, check_label, check_size},
};

fn duration(what: &str, duration: Option<prost_types::Duration>) -> Result<Option<Duration>, Refusal> {
    let converted = duration.map(Duration::try_from).transpose();
    converted.map_err(|error| Code::InvalidArgument.because(format!("the {what} is impossible: {error}")))
}

/// A stream's first words, from a client that insists on `cluster_id`. The session is not tied to a process yet.
pub fn open(open: &proto::Open, cluster_id: Option<String>) -> Result<Open, Refusal> {
    let time_left = duration("time left", open.time_left)?.unwrap_or_default();
    let testimony = Testimony { highest_token: open.highest_token, time_left };
    Ok(Open { cluster_id, lease: duration("lease", open.lease)?, attempt: open.attempt, tied: false, testimony })
}

/// The commands of a message, in the order in which they apply. The caller takes `open` out of a first message.
pub fn commands(request: proto::SessionRequest) -> Result<Vec<Command>, Refusal> {
    let proto::SessionRequest { open, resume, leave, join, publish, renew } = request;
    if open.is_some() {
        return Err(Code::FailedPrecondition.because("open may come only in a stream's first message"));
    }
    check_entries(resume.len() + leave.len() + join.len() + publish.len())?;
    let resumes = resume.into_iter().map(resume_command);
    let leaves = leave.into_iter().flat_map(|proto::Leave { candidacy: number, failed }| {
        failed.then_some(Command::Fail { number }).into_iter().chain([Command::Leave { number }]).map(Ok)
    });
    let joins = join.into_iter().map(|join| Ok(join_command(join, None)));
    let publishes = publish.into_iter().map(|proto::Publish { candidacy, value }| {
        check_size("value", &value, limits::VALUE_BYTES).map(|()| Command::Publish { number: candidacy, value })
    });
    let renewal = renew.map(|renew| Ok(Command::Renew { stamp: renew.stamp }));
    resumes.chain(leaves).chain(joins).chain(publishes).chain(renewal).collect()
}

pub fn check_entries(entries: usize) -> Result<(), Refusal> {
    if entries > limits::ENTRIES_PER_MESSAGE {
        let message = format!("a message has {entries} entries; the limit is {}", limits::ENTRIES_PER_MESSAGE);
        return Err(Code::ResourceExhausted.because(message));
    }
    Ok(())
}

fn resume_command(resume: proto::Resume) -> Result<Command, Refusal> {
    let standing = match resume.standing() {
        proto::Standing::Waiting => Standing::Waiting,
        proto::Standing::Leading => Standing::Leading,
        proto::Standing::Ended => Standing::Ended,
        proto::Standing::Unspecified => return Err(Code::InvalidArgument.because("a resume has no standing")),
    };
    let join = resume.join.filter(|join| !join.secret.is_empty());
    let join = join.ok_or_else(|| Code::InvalidArgument.because("a resume needs its join, with the secret"))?;
    Ok(join_command(join, Some(standing)))
}

fn join_command(join: proto::Join, standing: Option<Standing>) -> Command {
    Command::Join { number: join.candidacy, join: valid_join(join), standing }
}

fn valid_join(join: proto::Join) -> Result<Join, Refusal> {
    let invalid = |message: &str| Err(Code::InvalidArgument.because(message));
    let group = GroupName::new(&join.group)?;
    check_label("id", &join.id, limits::ID_BYTES)?;
    check_size("value", &join.value, limits::VALUE_BYTES)?;
    let handle = match join.secret.len() {
        0 => Handle::new(&group, &rand::random::<[u8; 16]>()),
        bytes if limits::SECRET_BYTES.contains(&bytes) => Handle::new(&group, &join.secret),
        bytes => return invalid(&format!("the secret has {bytes} bytes; it needs 16 to 64")),
    };
    let is_ranked = join.priority != 0 || join.preempt;
    let is_in_set = join.membership.is_some() || join.member != 0;
    if group.is_shared() && (is_ranked || is_in_set) {
        return invalid(
            "priorities, sets and slots are refused in a shared group: Curator and kazoo know none of them",
        );
    }
    let part = match (join.membership, join.member) {
        _ if is_in_set && is_ranked => return invalid("a priority cannot be used with a set or with slots"),
        (None, 0) => Part::Plain,
        (None, member) => Part::Answer { member },
        (Some(_), _) if join.candidacy == 0 => return invalid("a member's candidacy cannot have the number 0"),
        (Some(membership), 0) => Part::Member(valid_membership(&group, membership)?),
        (Some(_), _) => return invalid("a join cannot both have a membership and answer an offer"),
    };
    Ok(Join { group, id: join.id, handle, priority: join.priority, preempt: join.preempt, value: join.value, part })
}

fn valid_membership(
    set: &GroupName,
    proto::Membership { count, slots }: proto::Membership,
) -> Result<Membership, Refusal> {
    let what = if slots { "slots" } else { "shards" };
    if !(1..=limits::SHARDS).contains(&count) {
        return Err(Code::InvalidArgument.because(format!("a set has 1 to {} {what}, not {count}", limits::SHARDS)));
    }
    check_size(&format!("name of the last of the {what}"), &format!("{set}/{}", count - 1), limits::GROUP_BYTES)?;
    Ok(Membership { count, slots })
}

/// A request that the election logic answers.
pub trait IntoQuery {
    fn into_query(self) -> Result<Query, Refusal>;
}

impl IntoQuery for proto::ObserveRequest {
    fn into_query(self) -> Result<Query, Refusal> {
        GroupName::new(&self.group).map(Interest::Group).map(Query::Observe)
    }
}

impl IntoQuery for proto::Subscribe {
    fn into_query(self) -> Result<Query, Refusal> {
        if !self.is_prefix {
            return proto::ObserveRequest { group: self.name }.into_query();
        }
        check_label("prefix", &self.name, limits::GROUP_BYTES)?;
        Ok(Query::Observe(Interest::Prefixes(vec![self.name])))
    }
}

impl IntoQuery for proto::GetLeaderRequest {
    fn into_query(self) -> Result<Query, Refusal> {
        GroupName::new(&self.group).map(Query::Leader)
    }
}

impl IntoQuery for proto::CheckTokenRequest {
    fn into_query(self) -> Result<Query, Refusal> {
        Ok(Query::CheckToken(GroupName::new(&self.group)?, self.token))
    }
}

impl IntoQuery for proto::ListGroupsRequest {
    fn into_query(self) -> Result<Query, Refusal> {
        check_label("prefix", &self.prefix, limits::GROUP_BYTES)?;
        check_label("page token", &self.page_token, limits::GROUP_BYTES)?;
        let size =
            if self.page_size == 0 { limits::DEFAULT_PAGE } else { limits::LARGEST_PAGE.min(self.page_size as usize) };
        Ok(Query::List(Listing {
            prefixes: vec![self.prefix],
            contains: String::new(),
            after: self.page_token,
            size,
            fold_sets: self.fold_sets,
        }))
    }
}

impl IntoQuery for proto::TransferRequest {
    fn into_query(self) -> Result<Query, Refusal> {
        check_label("id", &self.to, limits::ID_BYTES)?;
        let to = Some(self.to).filter(|to| !to.is_empty());
        Ok(Query::Transfer {
            group: GroupName::new(&self.group)?,
            to,
            force: self.force,
            timeout: timeout(self.timeout)?,
        })
    }
}

impl IntoQuery for proto::EvictRequest {
    fn into_query(self) -> Result<Query, Refusal> {
        check_label("id", &self.candidate, limits::ID_BYTES)?;
        if self.candidate.is_empty() {
            return Err(Code::InvalidArgument.because("name the candidate to evict, by its id or handle"));
        }
        Ok(Query::Evict {
            group: GroupName::new(&self.group)?,
            candidate: self.candidate,
            timeout: timeout(self.timeout)?,
        })
    }
}

impl IntoQuery for proto::DrainRequest {
    fn into_query(self) -> Result<Query, Refusal> {
        Ok(Query::Drain { host: Host::new(&self.host)?, timeout: timeout(self.timeout)? })
    }
}

impl IntoQuery for proto::UndrainRequest {
    fn into_query(self) -> Result<Query, Refusal> {
        Host::new(&self.host).map(Query::Undrain)
    }
}

impl IntoQuery for proto::ListDrainsRequest {
    fn into_query(self) -> Result<Query, Refusal> {
        Ok(Query::Drains)
    }
}

fn timeout(timeout: Option<prost_types::Duration>) -> Result<Duration, Refusal> {
    let (timeout, most) = (duration("timeout", timeout)?, limits::LONGEST_STEERING_TIMEOUT);
    match timeout.unwrap_or(limits::DEFAULT_STEERING_TIMEOUT) {
        timeout if timeout.is_zero() || timeout > most => Err(Code::InvalidArgument
            .because(format!("the timeout must be above zero and at most {most:?}, not {timeout:?}"))),
        timeout => Ok(timeout),
    }
}

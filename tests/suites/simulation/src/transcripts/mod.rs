//! Writes the transcripts that all five clients replay. `tests/suites/transcripts/README.md` has their format.
//!
//! A *script* is a transcript without its outputs. The simulated clients write scripts down, and so do arbitrary users
//! and brokers, which do what no real one would. Playing a script on the Rust client adds the outputs.

mod arbitrary;
mod player;
mod scribe;

use std::collections::{HashMap, HashSet};

use tenure_client::proto::{Join, SessionRequest};

pub use self::{player::play, scribe::Scribe};
use crate::{Tally, world::World};

const SIMULATED_SEEDS: u64 = 2000;
const ARBITRARY_SEEDS: u64 = 1500;
const LONGEST_SCRIPT: usize = 160;

/// The scripts of one run's clients.
pub fn simulated(seed: u64) -> Vec<Vec<String>> {
    let mut tally = Tally::new();
    let mut world = World::new(seed, &mut tally, None);
    world.is_transcribed = true;
    assert_eq!(world.run(), Ok(()), "seed {seed}");
    world.clients.into_iter().map(|client| client.session.into_script()).collect()
}

/// Of thousands of transcripts, those that show a kind of step which no earlier one has, cut after the last such step.
pub fn choose() -> String {
    let simulated = (0..SIMULATED_SEEDS).flat_map(simulated);
    let arbitrary = (0..ARBITRARY_SEEDS).flat_map(|seed| [arbitrary::session(seed), arbitrary::watch(seed)]);
    let (mut seen, mut chosen) = (HashSet::new(), String::new());
    for script in simulated.chain(arbitrary) {
        let steps = play(script.iter().take(LONGEST_SCRIPT).map(String::as_str));
        let mut roles = HashMap::new();
        let is_novel = |&step: &usize| {
            let (plain, in_set) = (kind_of(&steps[step]), kinds_in_sets(&steps[step], &mut roles));
            in_set.into_iter().chain([plain]).filter(|kind| seen.insert(kind.clone())).count() > 0
        };
        let novelties: Vec<_> = (0..steps.len()).filter(is_novel).collect();
        if let Some(last) = novelties.last() {
            // The steps that follow show what the novel one has left behind.
            chosen.extend(steps.iter().take(last + 8).map(String::as_str));
        }
    }
    chosen
}

/// A step's input and the set of its outputs, without their numbers and messages.
fn kind_of(step: &str) -> Vec<String> {
    let is_word = |word: &&str| word.bytes().all(|byte| byte.is_ascii_lowercase()) && hex::decode(word).is_err();
    let lines = step.lines().filter(|line| !line.starts_with("< state"));
    let mut kinds: Vec<String> = lines.map(|line| line.split(' ').filter(is_word).take(2).collect()).collect();
    kinds[1..].sort();
    kinds.dedup();
    kinds
}

/// What a step does to each seat that belongs to a set, and what it sends for such seats. `roles` has their keys.
fn kinds_in_sets(step: &str, roles: &mut HashMap<String, &'static str>) -> Vec<Vec<String>> {
    let role_of = |join: &Join| match join.membership {
        Some(membership) => Some(if membership.slots { "slots" } else { "spread" }),
        None => (join.member != 0).then_some("shard"),
    };
    let lines: Vec<Vec<_>> = step.lines().map(|line| line.split(' ').skip(1).collect()).collect();
    let input = lines[0].get(1).copied().unwrap_or_default();
    let (mut told, mut sent) = (HashMap::<_, Vec<String>>::new(), Vec::new());
    for words in &lines[1..] {
        match words[..] {
            ["key", key] if input == "enter" => {
                roles.extend(role_of(&player::decode(lines[0][3])).map(|role| (key.into(), role)));
            }
            ["request", message] if !roles.is_empty() => {
                let SessionRequest { resume, leave, join, .. } = player::decode(message);
                let resumes = resume.iter().filter_map(|it| Some((role_of(it.join.as_ref()?)?, it.standing)));
                sent.extend(resumes.map(|(role, standing)| format!("resume {role} {standing}")));
                sent.extend(join.iter().filter_map(role_of).map(|role| format!("join {role}")));
                sent.extend(leave.iter().filter(|leave| leave.failed).map(|_| "failed".into()));
            }
            [key, notice, ref details @ ..] if roles.contains_key(key) => {
                let detail =
                    if notice == "offered" || notice == "slot" || notice == "elected" { None } else { details.last() };
                let kind = told.entry(key).or_insert_with(|| vec![roles[key].into(), input.into()]);
                kind.push(format!("{notice} {detail:?}"));
                roles.extend((notice == "offered").then(|| (details[0].into(), "shard")));
            }
            _ => {}
        }
    }
    told.into_values().chain(sent.into_iter().map(|kind| vec![kind])).collect()
}

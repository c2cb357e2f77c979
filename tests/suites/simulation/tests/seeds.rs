//! G1 to G10, under simulated faults. To see a failure step by step: `cargo run -p tenure-simulation -- SEED`.

use tenure_simulation::{Tally, run};

#[test]
fn thousands_of_runs_keep_every_guarantee() {
    let mut tally = Tally::new();
    for seed in 0..10_000 {
        assert_eq!(run(seed, &mut tally, None), Ok(()), "seed {seed}");
    }
    // The runs show little unless these still happen in them.
    let endings = ["adopted", "evicted", "expired", "preempted", "rebalanced", "removed", "resigned", "transferred"];
    let others = [
        "attempts overlapped",
        "checkpoints fenced",
        "checkpoints read",
        "checkpoints saved",
        "counters restarted",
        "deadlines passed",
        "drains done",
        "evictions done",
        "fenced brokers back",
        "foreign participants",
        "longer horizons waited for",
        "outages tolerated",
        "owners' nodes cleared",
        "latches held",
        "replies lost",
        "slots taken",
        "store sessions expired",
        "stores restored",
        "stores wiped",
        "tasks failed",
        "temporary refusals",
        "terms refused",
        "transfers done",
        "views lost",
        "waiters parked",
    ];
    for what in endings.map(|ending| format!("terms {ending}")).iter().map(String::as_str).chain(others) {
        assert!(tally.get(what) >= Some(&10), "too few {what} in {tally:#?}");
    }
}

#[test]
fn a_seed_replays_exactly_whether_traced_or_not() {
    let traced = |seed| {
        let (mut tally, mut trace) = (Tally::new(), String::new());
        run(seed, &mut tally, Some(&mut trace)).unwrap();
        (tally, trace)
    };
    for seed in 0..20 {
        let mut untraced = Tally::new();
        run(seed, &mut untraced, None).unwrap();
        let first = traced(seed);
        assert!(first == traced(seed) && first.0 == untraced, "seed {seed} ran in two ways");
    }
    assert!(traced(0) != traced(1));
}

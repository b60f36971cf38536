//! The real engine, scheduler, planners and plans, under seeded schedules of faults.
//!
//! The network, the agents, the disk, the clock and the order of threads are simulated. Set `SEED`
//! to repeat one schedule.

mod agent;
mod disk;
#[path = "../../../tests/effort.rs"]
mod effort;
mod faults;
mod jobs;
mod scenarios;
mod world;

use crate::world::{Tally, World};

const SCHEDULES: usize = 300;
const STEPS_WITH_FAULTS: usize = 300;

fn simulate(seeds: impl Iterator<Item = u64>) -> Tally {
    let mut tally = Tally::default();
    for seed in seeds {
        let mut world = World::new(seed);
        world.submit_any();
        for _ in 0..STEPS_WITH_FAULTS {
            world.step_or_fail();
        }
        world.heal_and_finish();
        world.tally.iter().for_each(|(event, count)| *tally.entry(event).or_default() += count);
    }
    tally
}

#[test]
fn no_schedule_of_faults_loses_or_doubles_a_result_or_stops_a_job() {
    let only = std::env::var("SEED").ok().map(|seed| seed.parse::<u64>().unwrap());
    let seeds = only.map_or(0..effort::rounds(SCHEDULES) as u64, |seed| seed..seed + 1);
    let half = |first| simulate(seeds.clone().skip(first).step_by(2));
    let (mut tally, other) = std::thread::scope(|scope| {
        let other = scope.spawn(|| half(1));
        (half(0), other.join().unwrap())
    });
    other.iter().for_each(|(event, count)| *tally.entry(event).or_default() += count);
    println!("{tally:#?}");
    // A simulation whose faults never bite would prove nothing.
    for event in [
        "coordinator killed",
        "result lost before its commit",
        "ticket honoured after a break",
        "ticket refused",
        "report doubled",
        "trial retried",
        "job cancelled",
        "job resumed",
        "update of a stopped planner",
        "tuning job checked",
        "suite checked",
        "installed suite checked",
        "fuzzing job checked",
    ] {
        assert!(only.is_some() || tally.get(event) > Some(&12), "too few of: {event}");
    }
}

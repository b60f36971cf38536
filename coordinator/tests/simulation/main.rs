//! The real scheduler and the real tuning plan, under thousands of seeded schedules of faults.
//!
//! The network, the agents and the disk are simulated. Set `SEED` to repeat one schedule.

mod agent;
mod world;

use crate::world::{Tally, World};

const SCHEDULES: u64 = 2000;
const STEPS_WITH_FAULTS: usize = 250;

fn simulate(seeds: impl Iterator<Item = u64>) -> Tally {
    let mut tally = Tally::default();
    for seed in seeds {
        let mut world = World::new(seed, &mut tally);
        for _ in 0..STEPS_WITH_FAULTS {
            world.step(true);
        }
        world.heal_and_finish();
    }
    tally
}

#[test]
fn no_schedule_of_faults_loses_or_doubles_a_result_or_stops_a_job() {
    let only = std::env::var("SEED").ok().map(|seed| seed.parse::<u64>().unwrap());
    let seeds = only.map_or(0..SCHEDULES, |seed| seed..seed + 1);
    let halves = [0, 1].map(|half| seeds.clone().skip(half).step_by(2));
    let threads = halves.map(|seeds| std::thread::spawn(|| simulate(seeds)));
    let tallies = threads.map(|thread| thread.join().unwrap());
    println!("{tallies:#?}");
    // A simulation whose faults never bite would prove nothing.
    for event in [
        "coordinator killed",
        "result lost before its commit",
        "ticket honoured after a break",
        "report ignored",
        "trial retried",
        "job cancelled",
    ] {
        let count: u64 = tallies.iter().filter_map(|tally| tally.get(event)).sum();
        assert!(only.is_some() || count > 50, "too few of: {event}");
    }
}

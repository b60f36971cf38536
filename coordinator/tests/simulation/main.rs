//! The real scheduler and the real tuning plan, under thousands of seeded schedules of faults.
//!
//! The network, the agents and the disk are simulated. Set `SEED` to repeat one schedule.

mod agent;
mod world;

use crate::world::{Tally, World};

const SCHEDULES: u64 = 2000;
const STEPS_WITH_FAULTS: usize = 250;

#[test]
fn no_schedule_of_faults_loses_or_doubles_a_result_or_stops_a_job() {
    let only = std::env::var("SEED").ok().map(|seed| seed.parse::<u64>().unwrap());
    let mut tally = Tally::default();
    for seed in only.map_or(0..SCHEDULES, |seed| seed..seed + 1) {
        let mut world = World::new(seed, &mut tally);
        for _ in 0..STEPS_WITH_FAULTS {
            world.step(true);
        }
        world.heal_and_finish();
    }
    println!("{tally:#?}");
    // A simulation whose faults never bite would prove nothing.
    for event in [
        "coordinator killed",
        "result lost before its commit",
        "ticket honoured after a break",
        "report ignored",
        "trial retried",
        "job cancelled",
    ] {
        assert!(
            only.is_some() || tally.get(event).is_some_and(|count| *count > 50),
            "too few of: {event}"
        );
    }
}

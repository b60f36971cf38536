//! Real processes, killed at random while jobs run.

use std::time::Duration;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rustix::process::Signal;

use crate::effort::rounds;
use crate::harness::{Cluster, Sandbox, by_parameter, children_of, signal, statuses};

const KILLS: usize = 40;
const MARKS: usize = 40;

#[test]
fn random_kills_lose_and_double_nothing() {
    // Trials last long enough to be hit, and leave the processor to the restarts.
    let sandbox = Sandbox::with_faults("build sleep 100 if=MARK");
    sandbox.set_marks(MARKS);
    let mut farm = Cluster::new(sandbox);
    let names = ["a", "b"];
    let mut agents = names.map(|name| farm.agent(name));
    // A new worker's first real compile takes longer than it may live here.
    farm.run("submit tune shift.toml --trials 1").exits(0);
    let mut rng = ChaCha8Rng::seed_from_u64(3);
    let (mut kills, mut jobs, mut seen) = ([0; 3], Vec::<String>::new(), Vec::new());

    while kills.iter().sum::<usize>() < rounds(KILLS) {
        let has_ended = |job: &String| {
            seen.len() == MARKS && farm.json(&format!("status {job}"))["state"] != "running"
        };
        if jobs.last().is_none_or(has_ended) {
            jobs.push(farm.detach("tune shift.toml --fresh"));
            seen.clear();
        }
        std::thread::sleep(Duration::from_millis(rng.random_range(0..100)));
        // Whatever has been shown is acknowledged, and must be there, unchanged, ever after.
        let now = farm.results(&jobs[jobs.len() - 1]);
        assert_eq!(now.get(..seen.len()), Some(&seen[..]));
        seen = now;

        let agent = rng.random_range(0..agents.len());
        match rng.random_range(0..4) {
            0 => {
                farm.restart_coordinator();
                kills[0] += 1;
            }
            1 => {
                agents[agent].kill();
                agents[agent] = farm.start(&format!("agent --name {}", names[agent]));
                kills[1] += 1;
            }
            _ => {
                let worker = children_of(agents[agent].pid()).choose(&mut rng).copied();
                kills[2] += usize::from(worker.is_some_and(|pid| signal(pid, Signal::KILL)));
            }
        }
    }

    let mut retried = 0;
    for job in &jobs {
        farm.run(&format!("wait {job}")).exits(0);
        let results = farm.results(job);
        assert_eq!(statuses(&by_parameter(&results, "MARK")), ["pass"; MARKS]);
        // On a busy host, few kills hit the search. The finals are long, and take most of them.
        let with_finals = farm.results(&format!("{job} --all"));
        retried += with_finals.iter().filter(|result| result["attempts"] != 1).count();
    }
    assert_eq!(farm.results(&jobs[jobs.len() - 1])[..seen.len()], seen);
    assert!(retried > 0, "no kill hit a running trial");
    println!(
        "{kills:?} kills of coordinators, agents and workers; {} results, {retried} retried",
        jobs.len() * MARKS
    );
}

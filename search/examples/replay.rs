//! Replays the model-guided search on a fully measured space. `bench/search.py` drives it.
//!
//! Usage: `replay SEEDS BUDGET OUTSTANDING < space.json`. Prints, as JSON, the evaluations that
//! each seed took to reach the target (null if the budget ran out), and what a proposal cost.

use std::collections::{HashMap, HashSet, VecDeque};
use std::error::Error;
use std::io;
use std::time::Instant;

use farm_expr::{Dialect, Expr, Value};
use farm_search::space::{Parameter, Point, Space};
use farm_search::{Proposal, StrategyKind};
use indexmap::IndexMap;

#[derive(serde::Deserialize)]
struct Input {
    parameters: IndexMap<String, Vec<Value>>,
    constraints: Vec<String>,
    /// Each configuration's values and its time, or null if it failed.
    times: Vec<(Vec<Value>, Option<f64>)>,
    target: f64,
}

struct Replay {
    space: Space,
    times: HashMap<Point, Option<f64>>,
    target: f64,
    proposal_ms: Vec<f64>,
}

impl Replay {
    fn new(input: Input) -> Result<Self, Box<dyn Error>> {
        let names: Vec<_> = input.parameters.keys().cloned().collect();
        let parse = |text: &String| Expr::parse(text, &names, Dialect::Python);
        let constraints = input.constraints.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
        let parameters =
            input.parameters.into_iter().map(|(name, values)| Parameter { name, values });
        let space = Space::new(parameters.collect(), &[], &constraints);
        let mut times = HashMap::new();
        for (values, time) in input.times {
            let point = space.locate(&names.iter().cloned().zip(values).collect());
            times.insert(point.ok_or("a measured configuration is outside the space")?, time);
        }
        Ok(Self { space, times, target: input.target, proposal_ms: Vec::new() })
    }

    /// Keeps `outstanding` proposals in a queue, and evaluates the oldest.
    fn run(
        &mut self,
        seed: u64,
        budget: usize,
        outstanding: usize,
    ) -> Result<Option<usize>, Box<dyn Error>> {
        let mut strategy = StrategyKind::Model.start(&self.space, seed);
        let (mut taken, mut queue) = (HashSet::new(), VecDeque::new());
        for evaluations in 1..=budget {
            while queue.len() < outstanding {
                let start = Instant::now();
                let proposal = strategy.propose(&self.space, &taken);
                self.proposal_ms.push(start.elapsed().as_secs_f64() * 1e3);
                match proposal {
                    Proposal::Try(point) => {
                        taken.insert(point.clone());
                        queue.push_back(point);
                    }
                    Proposal::Later => {}
                    Proposal::Exhausted => break,
                }
            }
            let Some(point) = queue.pop_front() else { break };
            let time = *self.times.get(&point).ok_or("an allowed configuration has no time")?;
            if time.is_some_and(|time| time <= self.target) {
                return Ok(Some(evaluations));
            }
            strategy.observe(&self.space, &point, time);
        }
        Ok(None)
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Result<Vec<usize>, _> = std::env::args().skip(1).map(|a| a.parse()).collect();
    let Ok(&[seeds, budget, outstanding]) = arguments.as_deref() else {
        return Err("usage: replay SEEDS BUDGET OUTSTANDING < space.json".into());
    };
    let mut replay = Replay::new(serde_json::from_str(&io::read_to_string(io::stdin())?)?)?;
    let evaluations = (0..seeds as u64).map(|seed| replay.run(seed, budget, outstanding));
    let evaluations = evaluations.collect::<Result<Vec<_>, _>>()?;
    let costs = replay.proposal_ms;
    let report = serde_json::json!({
        "evaluations": evaluations,
        "mean_proposal_ms": costs.iter().sum::<f64>() / costs.len() as f64,
        "longest_proposal_ms": costs.iter().copied().fold(0.0, f64::max),
    });
    println!("{report}");
    Ok(())
}

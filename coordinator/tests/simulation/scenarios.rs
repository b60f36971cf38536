//! Single schedules, for what random ones cannot show: order, and what happens by timers alone.

use farm_coordinator::engine::Event;
use farm_expr::Value;
use farm_model::*;

use crate::agent::number;
use crate::jobs::Kind;
use crate::world::{SETTINGS, World};

/// The only device of its class.
const SINGLE: usize = 2;

fn held(world: &World) -> Vec<&Ticket> {
    world.agents[SINGLE].held.values().map(|(ticket, _)| ticket).collect()
}

fn wait(world: &mut World, ms: u64) {
    for _ in 0..ms / 100 {
        world.pass_time(100);
        world.settle();
    }
}

/// A world in which the single device holds the first trials of one job.
fn started(request: JobRequest, priors: &Priors) -> World {
    let mut world = World::new(0);
    world.submit(request, priors);
    world.settle();
    world.restart_coordinator();
    world.connect(SINGLE);
    world.settle();
    world
}

fn report(world: &World, job: u64) -> &ClassReport {
    &world.shown[&job].classes[1]
}

#[test]
fn hints_and_test_durations_outlive_a_restart() {
    let priors = Priors {
        hints: vec![[("P".to_owned(), Value::Int(5))].into()],
        test_durations_ms: crate::jobs::test_names()
            .map(|name| (name.into(), name.len() as u64))
            .collect(),
        ..Priors::default()
    };
    let world = started(Kind::Tuning.request(), &priors);
    let first = held(&world).into_iter().map(|ticket| number(ticket.trial.parameters().unwrap()));
    assert_eq!(first.collect::<Vec<_>>(), [1, 5]);
    assert_eq!(&*held(&started(Kind::Suite.request(), &priors))[0].trial.key, "disputed");
}

#[test]
fn stuck_planner_gives_up_its_slots_even_to_a_lower_priority() {
    let mut world = World::new(0);
    for priority in [9, 0] {
        world.submit(JobRequest { priority, ..Kind::Tuning.request() }, &Priors::default());
    }
    world.settle();
    world.planners.values_mut().next().unwrap().is_stuck = true;
    world.connect(SINGLE);
    wait(&mut world, 900);
    assert!(held(&world).is_empty());
    wait(&mut world, 300);
    assert_eq!(held(&world).iter().map(|ticket| &*ticket.job).collect::<Vec<_>>(), ["2", "2"]);
}

#[test]
fn budget_is_spent_only_on_devices_and_ends_the_search_with_no_further_report() {
    let search = SearchOptions { budget_ms: Some(2000), ..SearchOptions::default() };
    let mut world = started(JobRequest { search, ..Kind::Tuning.request() }, &Priors::default());
    let agent = &mut world.agents[SINGLE];
    agent.work(0);
    world.events.push_back(Event::AgentSpoke(agent.session.unwrap(), agent.up.drain(..).collect()));
    wait(&mut world, 1900);
    assert!(held(&world).iter().all(|ticket| ticket.trial.stage() == Stage::Search));
    wait(&mut world, 300);
    assert_eq!(
        held(&world).iter().map(|ticket| ticket.trial.stage()).collect::<Vec<_>>(),
        [Stage::Final]
    );
    assert_eq!(world.shown[&1].classes[0].elapsed_ms, 0);
}

#[test]
fn stall_of_the_coordinator_is_charged_to_no_agent_but_silence_is() {
    let mut world = started(Kind::Tuning.request(), &Priors::default());
    world.agents[SINGLE].is_cut_off = true;
    world.pass_time(100 * SETTINGS.agent_timeout_ms);
    assert!(world.agents[SINGLE].session.is_some());
    wait(&mut world, SETTINGS.agent_timeout_ms);
    assert_eq!(report(&world, 1).note.to_string(), "waiting: c/d/0 is offline");
}

#[test]
fn job_without_devices_lists_its_trials_as_not_run_once_its_wait_is_over() {
    let mut world = World::new(0);
    world.submit(Kind::Suite.request(), &Priors::default());
    wait(&mut world, SETTINGS.device_wait_ms - 1000);
    assert_eq!(world.shown[&1].state, JobState::Running);
    wait(&mut world, 1200);
    assert_eq!(world.shown[&1].state, JobState::Failed);
    assert_eq!(report(&world, 1).counts, [("not-run".into(), 5)].into());
}

#[test]
fn job_whose_planner_fails_ends_and_frees_its_devices() {
    let mut world = started(Kind::Tuning.request(), &Priors::default());
    let planner = *world.planners.keys().next().unwrap();
    world.events.push_back(Event::PlannerFailed(planner, "a bug".into()));
    world.settle();
    assert_eq!(
        (report(&world, 1).state, &*report(&world, 1).note.words),
        (JobState::Failed, "a bug")
    );
    assert!(held(&world).is_empty());
}

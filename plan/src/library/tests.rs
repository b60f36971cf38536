//! The plan's decisions, on a scripted device.

use farm_data::blas::{BlasCall, Routine};
use farm_model::{
    FamilyReport, FamilyState, JobRequest, LibraryReport, LibrarySource, LibraryTuning, Outcome,
    Precision, SearchOptions, Status, Task, Timing,
};
use farm_spec::fixtures::device;
use farm_spec::launch::Reference;

use super::*;

const THRESHOLD: &str = "GemmRoutine.XGEMM_MIN_INDIRECT_SIZE";

fn plan(families: &[&str], search: SearchOptions) -> LibraryPlan {
    let families = families.iter().map(|name| name.to_string()).collect();
    let task = LibraryTuning { families, precisions: vec![Precision::Single] };
    let class = ClassReport { info: device(), library: "build".into(), ..ClassReport::default() };
    let request = JobRequest { search, ..JobRequest::new(Task::Library(task.clone())) };
    LibraryPlan::new(&request, &task, &Workload::bundle(&task, &class.info).unwrap(), &class)
        .unwrap()
}

fn whole_spaces() -> SearchOptions {
    SearchOptions { budget_trials: Some(1000), ..SearchOptions::default() }
}

fn value(values: &Bindings, name: &str, default: i64) -> f64 {
    values.get(name).and_then(|value| value.as_i64()).unwrap_or(default) as f64
}

/// Xgemv ships with WGS1=32 and WPT1=1, and alone it is the faster the larger they are.
fn xgemv(parameters: &Bindings) -> f64 {
    1000.0 / value(parameters, "WGS1", 32) / (1.0 + 0.1 * value(parameters, "WPT1", 1))
}

/// `call` gives a real call's time under some settings, or `None` for a wrong result.
fn run(
    plan: &mut LibraryPlan,
    call: impl Fn(&BlasCall, &Bindings) -> Option<f64>,
) -> (Vec<TrialResult>, ClassReport) {
    run_with_timings(plan, |own, settings| call(own, settings).map(steady))
}

fn steady(median_ms: f64) -> Timing {
    Timing { median_ms, runs: 9, ..Timing::default() }
}

fn run_with_timings(
    plan: &mut LibraryPlan,
    call: impl Fn(&BlasCall, &Bindings) -> Option<Timing>,
) -> (Vec<TrialResult>, ClassReport) {
    let timed = |times| Outcome::new(Status::Pass, "").with(Reply::Timings(times));
    let mut results = Vec::new();
    while let Some(trial) = plan.next().ready() {
        let step = &trial.tuning().unwrap().step;
        let outcome = match plan.work(&trial).unwrap().order {
            Order::ReadLibrary(kernel) => {
                let kernel = farm_blas::library::LibraryKernel::named(&kernel).unwrap();
                let of = |name: &&str| {
                    [("WGS1", 32), ("XGEMM_MIN_INDIRECT_SIZE", 896), ("TRSV_BLOCK_SIZE", 32)]
                        .into_iter()
                        .find(|pair| pair.0 == *name)
                };
                let shipped = kernel
                    .family
                    .parameters
                    .iter()
                    .map(|name| (name.to_string(), of(name).map_or(1, |pair| pair.1).into()));
                let source =
                    LibrarySource { shipped: shipped.collect(), ..LibrarySource::default() };
                Outcome::new(Status::Pass, "").with(Reply::Library(source.into()))
            }
            Order::CallLibrary { variants, calls, .. } => {
                let times = calls.iter().flat_map(|data| {
                    let Some(Reference::Blas(own)) = &data.reference else {
                        panic!("it is no call")
                    };
                    (0..).zip(&variants).map(|(at, settings)| call(own, settings).ok_or(at))
                });
                times.collect::<Result<_, _>>().map_or_else(
                    |at| Outcome::new(Status::Fail, "wrong").with(Reply::Culprit(at)),
                    timed,
                )
            }
            _ => timed(
                step.parameters()
                    .into_iter()
                    .chain(step.finalists())
                    .map(xgemv)
                    .map(steady)
                    .collect(),
            ),
        };
        results.push(TrialResult::new(trial, outcome));
        plan.record(&results[results.len() - 1]);
    }
    let mut report = ClassReport::default();
    plan.describe(&mut report);
    (results, report)
}

fn family<'a>(report: &'a ClassReport, name: &str) -> &'a FamilyReport {
    report.library_report().unwrap().families.iter().find(|family| family.family == name).unwrap()
}

fn chosen(report: &ClassReport, name: &str) -> (FamilyState, Vec<i64>) {
    let own = family(report, name);
    (own.state, own.parameters.values().map(|value| value.as_i64().unwrap()).collect())
}

fn as_the_kernel(settings: &Bindings) -> f64 {
    xgemv(&farm_blas::library::LIBRARIES[0].family("xgemv").unwrap().parameters_in(settings))
}

#[test]
fn every_family_has_a_valid_spec_in_every_precision() {
    let info = farm_model::DeviceInfo {
        extensions: vec!["cl_khr_fp16".into(), "cl_khr_fp64".into()],
        ..device()
    };
    let task = LibraryTuning::default();
    let class = ClassReport { info, library: "build".into(), ..ClassReport::default() };
    let request = JobRequest::new(Task::Library(task.clone()));
    let plan =
        LibraryPlan::new(&request, &task, &Workload::bundle(&task, &class.info).unwrap(), &class)
            .unwrap();
    assert_eq!(plan.parts.iter().filter_map(|part| part.failure.as_ref()).next(), None);
    // There is no complex convolution, and no triangular solve in half precision.
    assert_eq!((plan.parts.len(), plan.budget_ms), (5 * 16 - 4, Some(450_000)));
}

#[test]
fn a_faster_kernel_is_taken_only_if_real_calls_gain() {
    let (results, report) =
        run(&mut plan(&["xgemv"], whole_spaces()), |_, settings| Some(as_the_kernel(settings)));
    assert_eq!(chosen(&report, "xgemv"), (FamilyState::Tuned, vec![256, 4]));
    let LibraryReport { calls, .. } = report.library_report().unwrap();
    assert!(calls.iter().all(|call| (call.gain().unwrap() - 8.0 * 1.4 / 1.1).abs() < 1e-9));
    let mut routines: Vec<_> = calls.iter().map(|call| &*call.routine).collect();
    routines.dedup();
    assert_eq!(routines.join(" "), "SGEMV STRSV SGBMV SSYMV SSBMV SSPMV STRMV STBMV STPMV");

    let mut resumed = plan(&["xgemv"], whole_spaces());
    results.iter().for_each(|result| resumed.record(result));
    assert_eq!(
        (resumed.ending(), run(&mut resumed, |_, _| None)),
        (Some(Ok(())), (Vec::new(), report))
    );

    let (_, report) = run(&mut plan(&["xgemv"], whole_spaces()), |_, _| Some(1.0));
    assert_eq!(chosen(&report, "xgemv"), (FamilyState::Shipped, vec![32, 1]));
    let shape = &report.shapes()[0];
    let [winner, start] = [&shape.winner, &shape.start].map(|ranked| ranked.as_ref().unwrap());
    assert_eq!((&winner.parameters, &winner.timing), (&start.parameters, &start.timing));
}

#[test]
fn a_winner_that_is_wrong_on_an_odd_size_or_slows_another_routine_gives_way() {
    let is_fastest = |settings: &Bindings| value(settings, "Xgemv.WPT1", 1) == 4.0;
    let (_, report) = run(&mut plan(&["xgemv"], whole_spaces()), |call, settings| {
        (call.sizes != [131, 67] || !is_fastest(settings)).then(|| as_the_kernel(settings))
    });
    assert_eq!((chosen(&report, "xgemv").1, report.shapes()[0].dropped.len()), (vec![256, 2], 1));

    let (_, report) =
        run(&mut plan(&["xgemv", "trsv_routine"], whole_spaces()), |call, settings| {
            Some(if call.routine == Routine::Trsv && is_fastest(settings) {
                99.0
            } else {
                as_the_kernel(settings)
            })
        });
    assert_eq!((chosen(&report, "xgemv").1, report.shapes()[0].dropped.len()), (vec![256, 2], 0));
}

#[test]
fn shipped_values_stay_where_a_small_call_or_a_routine_on_the_same_kernel_loses() {
    let gains = |settings: &Bindings| 1.0 / value(settings, "Xger.WGS1", 32);
    let is_new = |settings: &Bindings| value(settings, "Xger.WGS1", 32) != 32.0;
    for (routine, name) in [(Routine::Ger, "SGER at 64x64"), (Routine::Syr, "SSYR at 64")] {
        let (_, report) = run(&mut plan(&["xger"], whole_spaces()), |call, settings| {
            let loses = call.routine == routine && call.sizes[0] == 64 && is_new(settings);
            Some(if loses { 1.3 / 32.0 } else { gains(settings) })
        });
        assert_eq!(chosen(&report, "xger"), (FamilyState::Shipped, vec![32, 1, 1]));
        let note = &family(&report, "xger").note;
        assert!(note.contains(&format!("{name} by columns took 30% longer")), "{note}");
    }
    // A routine that fails with the shipped values too is no evidence against the new ones.
    for (fails_always, state) in [(true, FamilyState::Tuned), (false, FamilyState::Shipped)] {
        let mut plan = plan(&["xger"], whole_spaces());
        let (_, report) = run(&mut plan, |call, settings| {
            let fails = call.routine == Routine::Spr2 && (fails_always || is_new(settings));
            (!fails).then(|| gains(settings))
        });
        assert_eq!((family(&report, "xger").state, plan.ending()), (state, Some(Ok(()))));
    }
}

#[test]
fn a_disturbed_or_doubtful_call_is_timed_again_and_otherwise_keeps_the_shipped_values() {
    let disturbed = Timing { disturbed: "a busy host".into(), ..steady(1.0) };
    let slower_within_noise = Timing { spread_ms: 2.0, ..steady(1.4) };
    let equal_within_noise = Timing { spread_ms: 2.0, ..steady(1.0) };
    for (odd, note) in [
        (disturbed, "the timing of SSYR at 64 by columns was disturbed (a busy host)"),
        (slower_within_noise, "SSYR at 64 by columns was not shown to be as fast"),
        (equal_within_noise, "SSYR at 64 by columns was not shown to be as fast"),
    ] {
        for odd_rounds in [2, u32::MAX] {
            let rounds = std::cell::Cell::new(0);
            let (_, report) =
                run_with_timings(&mut plan(&["xger"], whole_spaces()), |call, settings| {
                    let group = value(settings, "Xger.WGS1", 32);
                    let is_watched =
                        call.routine == Routine::Syr && call.sizes[0] == 64 && group != 32.0;
                    let is_odd = is_watched && rounds.replace(rounds.get() + 1) < odd_rounds;
                    Some(if is_odd { odd.clone() } else { steady(32.0 / group) })
                });
            let own = family(&report, "xger");
            match odd_rounds {
                2 => assert_eq!((own.state, rounds.get()), (FamilyState::Tuned, 3)),
                _ => assert!(
                    own.state == FamilyState::Shipped && own.note.ends_with(note),
                    "{own:?}"
                ),
            }
        }
    }
}

#[test]
fn values_that_one_job_has_shown_wrong_stay_out_of_the_next_unless_they_are_overruled() {
    let (_, first) = run(&mut plan(&["xgemv"], whole_spaces()), |call, settings| {
        let is_wrong = call.sizes == [131, 67] && value(settings, "Xgemv.WPT1", 1) == 4.0;
        (!is_wrong).then(|| as_the_kernel(settings))
    });
    let priors = Priors { evidence: first.evidence().to_vec(), ..Priors::default() };
    let named = Bindings::from([("WPT1".into(), 4.into())]);
    for (overruled, per_thread) in [(vec![], 2), (vec![named], 4)] {
        let mut next = plan(&["xgemv"], SearchOptions { overruled, ..whole_spaces() });
        next.use_priors(&priors);
        let (_, report) = run(&mut next, |_, settings| Some(as_the_kernel(settings)));
        assert_eq!(chosen(&report, "xgemv").1, [256, per_thread]);
    }
}

#[test]
fn an_old_library_gets_no_register_tiles_of_unequal_sides() {
    let narrow = "GEMMK && MWG >= 64 && NWG >= 64 && MDIMC * NDIMC == 4 && KREG * VWM * VWN == 1";
    let search = SearchOptions { constraints: vec![narrow.into()], ..whole_spaces() };
    let (results, _) = run(&mut plan(&["xgemm"], search), |_, _| Some(1.0));
    let tried = results.iter().filter(|result| result.trial.is_counted());
    let tiles = tried.filter_map(|result| result.trial.tuning()?.step.parameters());
    let mut tiles: Vec<_> = tiles.map(|own| format!("{}x{}", own["MWG"], own["NWG"])).collect();
    tiles.sort();
    // The scripted library ships with ones.
    assert_eq!(tiles, ["128x128", "1x1", "64x64"]);

    let fixed = [("MWG".into(), 64.into()), ("NWG".into(), 128.into())].into();
    let search = SearchOptions { fixed: Some(fixed), ..SearchOptions::default() };
    let (_, report) = run(&mut plan(&["xgemm"], search), |_, _| Some(1.0));
    let note = &family(&report, "xgemm").note;
    assert_eq!(note, "CLBlast before 1.6.3 needs GEMMK == 0 || MWG == NWG");
}

#[test]
fn a_crossover_lies_where_the_kernels_meet_unless_that_slows_a_solve() {
    let gemm = |call: &BlasCall, settings: &Bindings| {
        let side = call.sizes[0] as f64;
        let threshold = value(settings, THRESHOLD, 896);
        (if side < threshold { side } else { 150.0 + side / 2.0 }, threshold)
    };
    let (_, report) = run(&mut plan(&["gemm_routine"], whole_spaces()), |call, settings| {
        Some(if call.routine == Routine::Gemm { gemm(call, settings).0 } else { 1.0 })
    });
    assert_eq!(chosen(&report, "gemm_routine"), (FamilyState::Tuned, vec![320]));
    let (_, report) =
        run(&mut plan(&["gemm_routine"], whole_spaces()), |call, settings| {
            match gemm(call, settings) {
                (time, _) if call.routine == Routine::Gemm => Some(time),
                (_, threshold) => Some(if threshold < 400.0 { 2.0 } else { 1.0 }),
            }
        });
    assert_eq!(chosen(&report, "gemm_routine"), (FamilyState::Tuned, vec![448]));
}

#[test]
fn the_budget_follows_weight_and_recent_gain() {
    let mut efforts = [(1.0, 1.0), (4.0, 1.0), (1.0, 0.97_f64)]
        .map(|(weight, step)| (Effort::new(weight), step, 0));
    for _ in 0..300 {
        let (effort, step, trials) =
            efforts.iter_mut().max_by(|a, b| a.0.claim().total_cmp(&b.0.claim())).unwrap();
        *trials += 1;
        let timing = Timing { median_ms: step.powi(*trials), ..Timing::default() };
        effort.record(&TrialResult::new(
            Trial::list_tests(),
            Outcome::new(Status::Pass, "").with(Reply::Timings(vec![timing])),
        ));
    }
    assert_eq!(efforts.map(|(.., trials)| trials), [25, 100, 175]);
}

//! Feeds any bytes to each parser, and uses what it accepts as farm would. Shared by the mutation
//! test and by the coverage-guided fuzzer in `fuzz/`.

use std::io;
use std::path::Path;

use farm_blas::library::clblast::XGEMM;
use farm_data::{self, npy};
use farm_expr::{Dialect, Expr, Value};
use farm_model::selector::Selector;
use farm_model::{
    BaselineFile, BaselineKind, Bundle, Device, DeviceInfo, Digest, JobRequest, Limits,
    SearchOptions, Status, Task,
};
use farm_opencl_c::{Signature, signature, spirv, without_comments};
use farm_plan::{Plan, TunePlan};
use farm_schedule::Schedule;
use farm_spec::baseline::{Baseline, Scope, parse_entry};
use farm_spec::bundle::{self, Files, write_out_includes};
use farm_spec::draft::{Paths, draft};
use farm_spec::launch::{Launch, MAX_LAUNCHES};
use farm_spec::suite::{self, Requirement, Suite};
use farm_spec::{parse_milliseconds, t1};

use super::seeds;

pub struct Target {
    pub name: &'static str,
    /// Whether the input was accepted. It panics on a fault.
    pub accepts: fn(&[u8]) -> bool,
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub const TARGETS: &[Target] = &[
    Target { name: "baseline", accepts: baseline, seeds: seeds::baselines },
    Target { name: "draft", accepts: first_spec, seeds: seeds::kernels },
    Target { name: "expression", accepts: expression, seeds: seeds::expressions },
    Target { name: "npy", accepts: array, seeds: seeds::arrays },
    Target { name: "schedule", accepts: schedule, seeds: seeds::schedules },
    Target { name: "source", accepts: source, seeds: seeds::sources },
    Target { name: "spec", accepts: spec, seeds: seeds::specs },
    Target { name: "spirv", accepts: spirv_module, seeds: seeds::modules },
    Target { name: "suite", accepts: suite, seeds: seeds::suites },
    Target { name: "t1", accepts: t1_problem, seeds: seeds::t1_problems },
    Target { name: "words", accepts: words, seeds: seeds::words },
];

/// An input's text up to its first NUL, and the file after it, which every other name stands for.
fn parts(input: &[u8]) -> (String, Attached<'_>) {
    let mut parts = input.splitn(2, |byte| *byte == 0);
    let text = String::from_utf8_lossy(parts.next().unwrap_or_default()).into_owned();
    (text, Attached(parts.next().unwrap_or_default()))
}

struct Attached<'a>(&'a [u8]);

impl Files for Attached<'_> {
    fn read(&self, path: &Path, _limit: usize) -> io::Result<Vec<u8>> {
        match path.extension().and_then(|ending| ending.to_str()) {
            Some("npy") => Ok(seeds::array("<f4", "(4,)", &[0; 16])),
            Some("bin") => Ok(vec![0; 512]),
            Some(_) => Ok(self.0.to_vec()),
            None => Err(io::ErrorKind::NotFound.into()),
        }
    }
}

fn device() -> DeviceInfo {
    let limits = Limits {
        compute_units: 8,
        max_work_group_size: 1024,
        max_work_item_sizes: vec![1024; 3],
        local_memory_bytes: 48 << 10,
        global_memory_bytes: 4 << 30,
        max_allocation_bytes: 1 << 30,
    };
    let (name, driver) = ("Test GPU".into(), "1.2.3".into());
    DeviceInfo { name, driver, limits, opencl_version: "OpenCL 3.0".into(), ..Default::default() }
}

fn baseline(input: &[u8]) -> bool {
    let (text, Attached(name)) = parts(input);
    let name = String::from_utf8_lossy(name).into_owned();
    for (test, known) in text.lines().filter_map(|line| parse_entry(line).ok()?) {
        assert!(!test.is_empty() && !test.contains(','), "{test},{known}");
    }
    let (scope, kind) = Scope::of_file_name(&name).unwrap_or((String::new(), BaselineKind::Fails));
    let Ok(baseline) = Baseline::new(&[BaselineFile { name, kind, scope, text }], &device()) else {
        return false;
    };
    baseline.verdict("api@clfinish", Status::Crash);
    baseline.expected("api");
    true
}

fn first_spec(input: &[u8]) -> bool {
    let paths = Paths { source: "k.cl", include: &[] };
    let Ok(draft) = draft(&String::from_utf8_lossy(input), None, &paths) else { return false };
    draft.gaps.is_empty() && spec(&[draft.text.as_bytes(), &[0], input].concat())
}

fn expression(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let names = ["N", "LOW", "HIGH", "X", "T"].map(String::from);
    let values = [7.into(), i64::MIN.into(), i64::MAX.into(), Value::Float(0.5), "float".into()];
    [Dialect::C, Dialect::Python].into_iter().all(|dialect| {
        let Ok(expr) = Expr::parse(&text, &names, dialect) else { return false };
        assert!(expr.slots().iter().all(|slot| *slot < names.len()));
        if let Ok(Value::Float(number)) = expr.eval(&values) {
            assert!(number.is_finite());
        }
        true
    })
}

fn array(input: &[u8]) -> bool {
    let Ok(npy::Array { items, bytes, .. }) = npy::parse(input) else { return false };
    assert!(bytes.len() < input.len() && bytes.len() % items.packed_bytes() == 0);
    assert_eq!(npy::Items::from_text(&items.to_text()), Some(items));
    true
}

fn schedule(input: &[u8]) -> bool {
    /// In the hour that Europe repeats in 2027.
    const NOW: u64 = 1_824_945_000_000;
    let (text, Attached(zone)) = parts(input);
    let Ok(Some(schedule)) = Schedule::parse(&text, &String::from_utf8_lossy(zone)) else {
        return false;
    };
    assert!(schedule.catch_up(NOW - 86_400_000, NOW, 3_600_000).next.is_none_or(|next| next > NOW));
    true
}

fn source(input: &[u8]) -> bool {
    let (text, header) = parts(input);
    let newlines = |text: &str| text.match_indices('\n').map(|(at, _)| at).collect::<Vec<_>>();
    let code = without_comments(&text);
    assert_eq!((code.len(), newlines(&code)), (text.len(), newlines(&text)));
    if let Signature::Pointers(pointers) = signature(&text, "k") {
        assert!(!pointers.is_empty());
    }
    if let Ok(xgemm) = XGEMM.extract(std::slice::from_ref(&text)) {
        assert!(xgemm.source.contains("Xgemm"));
    }
    write_out_includes(Path::new("k.cl"), &text, &["lib".into()], "", &header).is_ok()
        && matches!(signature(&text, "k"), Signature::Pointers(_))
}

fn spec(input: &[u8]) -> bool {
    let (text, source) = parts(input);
    bundle::gather(Path::new("s.toml"), text, &source)
        .is_ok_and(|gathered| first_launches(gathered.bundle, SearchOptions::default()))
}

fn t1_problem(input: &[u8]) -> bool {
    let (text, source) = parts(input);
    let mut search = SearchOptions::default();
    t1::gather(Path::new("p.json"), &text, &source, &mut search)
        .is_ok_and(|gathered| first_launches(gathered.bundle, search))
}

fn first_launches(bundle: Bundle, search: SearchOptions) -> bool {
    let request = JobRequest { search, ..JobRequest::new(Task::Tune(bundle.clone())) };
    let Ok(mut plan) = TunePlan::new(&request, &bundle, &device(), &Digest::default()) else {
        return false;
    };
    (0..3).all(|_| {
        plan.next().ready().is_none_or(|trial| {
            plan.work(&trial)
                .inspect(|work| work.order.launches().iter().for_each(as_its_agent))
                .is_ok()
        })
    })
}

/// Does what an agent does with a launch before it reaches a driver.
fn as_its_agent(launch: &Launch) {
    let sent: Launch = serde_json::from_slice(&serde_json::to_vec(launch).unwrap()).unwrap();
    assert_eq!(sent, *launch);
    if let Ok(expansion) = sent.commands.expand(&sent.data) {
        assert!((1..=MAX_LAUNCHES).contains(&expansion.operations.len()));
    }
    for (index, buffer) in
        sent.data.buffers.iter().enumerate().filter(|(_, buffer)| buffer.bytes() < 4096)
    {
        let made = buffer.fills().filter(|fill| fill.blob().is_none());
        for bytes in made.filter_map(|fill| buffer.contents(fill, index, &[]).ok()) {
            assert_eq!(
                (bytes.len(), farm_data::compare(buffer, &bytes, &bytes)),
                (buffer.bytes(), Ok(()))
            );
        }
    }
}

fn spirv_module(input: &[u8]) -> bool {
    let Ok(text) = spirv::as_text(input) else { return false };
    let module = spirv::Module::from_text(&text).unwrap().unwrap();
    let settings: Vec<_> =
        module.constants.iter().filter_map(|constant| constant.set_to(&0.into()).ok()).collect();
    assert!(
        spirv::as_text(&module.specialised(&settings)).is_ok_and(|own| own.len() == text.len())
    );
    true
}

fn suite(input: &[u8]) -> bool {
    let (text, source) = parts(input);
    let gathered = suite::gather(Path::new("s.toml"), text, &source);
    let Ok(suite) = gathered.and_then(|gathered| Suite::compile(&gathered.bundle)) else {
        return false;
    };
    for test in &suite.tests {
        test.case.unmet(&device());
        test.case.launch().into_iter().for_each(as_its_agent);
        assert_eq!(test.case.check_stdout(b"").is_ok(), test.case.stdout.is_empty());
        assert!(
            test.case.odd_ones_out(&[&[vec![0, 0, 0x80, 0x3f]], &[test.name.clone().into()]]).len()
                <= 2
        );
    }
    true
}

/// Selectors, requirements and durations.
fn words(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input).into_owned();
    let time = parse_milliseconds(&text).inspect(|time| assert!(*time > 0));
    let requirement = text.parse::<Requirement>().inspect(|requirement| {
        assert_eq!(requirement.to_string().parse().as_ref(), Ok(requirement));
    });
    let device = Device { id: "node1/pocl/0".into(), info: device(), ..Device::default() };
    let selected = Selector::parse(&[text]).map(|selector| selector.matches(&device));
    time.is_ok() || requirement.is_ok() || selected.is_ok()
}

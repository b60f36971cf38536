//! A capture's launches as tuning specs, one for each kernel and size that takes the program's time.
//!
//! A class's specs are stored as one bundle. Its text lists them, and its sources hold theirs.

use std::collections::BTreeMap;

use farm_expr::{Bindings, Value as Number};
use farm_model::{Bundle, CaptureTuning, DeviceInfo};
pub use farm_opencl_c::rewrite::names::CONSTANTS;
use itertools::Itertools;
use regex::Regex;
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use super::Suite;
use super::file::{SuiteFile, TestFile};
use crate::spec::{Document, Spec, SpecError, rewrites};

/// The problem values of each spec: its test's name, and the highest level of constants that it may have.
pub const TEST: &str = "TEST";
pub const KNOWN: &str = "KNOWN";
/// Each search ends in finals, which a smaller part of the time would not repay.
const LEAST_SHARE: f64 = 0.002;
const MOST_TUNED: usize = 64;
const COPIED_KEYS: [&str; 9] =
    ["kernel", "global", "local", "offset", "round_up", "steps", "args", "constants", "timeout"];

#[derive(Default, Serialize, Deserialize)]
pub struct Captured {
    pub name: String,
    /// All of the program's device time.
    pub recorded_ms: f64,
    /// The slowest first.
    pub kernels: Vec<Kernel>,
}

/// One build of a kernel, at one size.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Kernel {
    /// The one that is tuned. It also names the spec among the sources.
    pub test: String,
    pub name: String,
    pub launches: u64,
    pub recorded_ms: f64,
    /// Why it has no spec, if it has none.
    pub obstacle: Option<String>,
    sources: Vec<String>,
    arrays: Vec<String>,
}

struct Test<'a> {
    file: &'a TestFile,
    keys: &'a Table,
}

impl Captured {
    /// `whole` is from [`specs`].
    pub fn read(whole: &Bundle) -> Result<Self, SpecError> {
        Document { name: &whole.name, text: &whole.text }.parse()
    }

    /// The spec that has this problem.
    pub fn spec_for(whole: &Bundle, problem: &Bindings) -> Result<Bundle, SpecError> {
        let test = problem.get(TEST).map(ToString::to_string).unwrap_or_default();
        let kernel = Self::read(whole)?.kernels.into_iter().find(|kernel| kernel.test == test);
        Ok(kernel
            .ok_or_else(|| SpecError::new(&whole.name, format!("there is no test `{test}`")))?
            .spec_in(whole))
    }
}

impl Kernel {
    pub fn spec_in(&self, whole: &Bundle) -> Bundle {
        let mut spec = files_of(whole, &self.sources, &self.arrays);
        spec.name.clone_from(&self.test);
        spec.text = whole.sources.get(&self.spec_name()).cloned().unwrap_or_default();
        spec
    }

    fn spec_name(&self) -> String {
        format!("spec of {}", self.test)
    }

    pub fn problem(&self, level_of_constants: i64) -> Bindings {
        Bindings::from([
            (TEST.into(), Number::from(&*self.test)),
            (KNOWN.into(), level_of_constants.into()),
        ])
    }
}

fn files_of(whole: &Bundle, sources: &[String], arrays: &[String]) -> Bundle {
    fn pick<T: Clone>(all: &BTreeMap<String, T>, names: &[String]) -> BTreeMap<String, T> {
        names.iter().filter_map(|name| Some((name.clone(), all.get(name)?.clone()))).collect()
    }
    Bundle {
        sources: pick(&whole.sources, sources),
        arrays: pick(&whole.arrays, arrays),
        ..Bundle::default()
    }
}

impl Test<'_> {
    fn launch(&self) -> Option<&Table> {
        match self.keys.get("steps").and_then(Value::as_array).map(Vec::as_slice) {
            Some([only]) => only.as_table(),
            Some(_) => None,
            None => Some(self.keys),
        }
    }

    fn kernel(&self) -> &str {
        let named = self.launch().and_then(|keys| keys.get("kernel")?.as_str());
        named.unwrap_or_else(|| self.file.name.get_ref().split('/').next().unwrap_or_default())
    }

    /// Tests with the same are launches of one build with the same sizes.
    fn identity(&self) -> String {
        let build = ["source", "options", "defines", "skip"].map(|key| self.keys.get(key));
        let sizes = ["global", "local"].map(|key| self.launch().and_then(|keys| keys.get(key)));
        let build = build.into_iter().chain(sizes).map(|value| value.map(Value::to_string));
        format!("{} {:?}", self.kernel(), Vec::from_iter(build))
    }

    /// Without recorded times, all tests count alike.
    fn recorded_ms(&self, is_timed: bool) -> f64 {
        self.file
            .recorded_ms
            .filter(|time| time.is_finite() && *time >= 0.0)
            .unwrap_or(f64::from(!is_timed))
    }

    /// The keys of each of the kernel's arguments.
    fn arguments(&self) -> Vec<Option<&Value>> {
        let all = self.keys.get("args").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        let listed = self.keys.get("steps").and_then(|steps| steps.get(0)?.get("args")?.as_array());
        let by_name = |name| all.iter().find(|arg| arg.get("name") == Some(name)).or(Some(name));
        listed.map_or(all.iter().map(Some).collect(), |names| names.iter().map(by_name).collect())
    }

    fn obstacle(&self) -> Option<String> {
        let file = self.file;
        let why = match &file.skip {
            Some(why) => return Some(format!("it was not recorded: {why:.1000}")),
            None if file.units.is_some_and(|units| units.get() > 1) => {
                "it is linked from several units"
            }
            None if file.args.iter().all(|arg| arg.get_ref().expect.is_none()) => {
                "it has no answer that can be compared"
            }
            None => return None,
        };
        Some(why.into())
    }
}

/// The specs for one device.
pub fn specs(task: &CaptureTuning, device: &DeviceInfo) -> Result<Bundle, SpecError> {
    let suite = &task.suite;
    let document = Document { name: &suite.name, text: &suite.text };
    let name = Suite::compile(suite)?.name;
    let (file, keys): (_, Table) = (SuiteFile::read(document)?, document.parse()?);
    let wanted = Regex::new(&task.kernels).map_err(|error| SpecError::new("--kernel", error))?;
    let tables = keys
        .get("test")
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
        .filter_map(Value::as_table);
    let tests = Vec::from_iter(
        file.test.iter().zip(tables).map(|(file, keys)| Test { file: file.get_ref(), keys }),
    );
    let is_timed = tests.iter().any(|test| test.file.recorded_ms > Some(0.0));
    let time_of =
        |tests: &[&Test]| tests.iter().map(|test| test.recorded_ms(is_timed)).sum::<f64>();
    let slowest_first = |one: &[&Test], other: &[&Test]| time_of(other).total_cmp(&time_of(one));

    let mut groups = indexmap::IndexMap::<_, Vec<_>>::new();
    for test in tests.iter().sorted_by(|one, other| slowest_first(&[one], &[other])) {
        groups.entry(test.identity()).or_default().push(test);
    }
    let groups = groups.into_values().sorted_by(|one, other| slowest_first(one, other));
    let groups = Vec::from_iter(groups.filter(|group| wanted.is_match(group[0].kernel())));
    if groups.is_empty() {
        let known = tests.iter().map(Test::kernel).unique().join(", ");
        return Err(SpecError::new(
            "--kernel",
            format!("it matches none of the capture's kernels: {known}"),
        ));
    }
    let wanted_ms = time_of(&groups.concat());
    let mut whole = Bundle { name: suite.name.clone(), ..Bundle::default() };
    let all_ms = time_of(&Vec::from_iter(&tests))
        .max(file.recorded_ms.filter(|time| time.is_finite()).unwrap_or(0.0));
    let mut captured = Captured { name, recorded_ms: all_ms, kernels: Vec::new() };
    for group in groups {
        let mut kernel = Kernel {
            test: group[0].file.name.get_ref().trim().into(),
            name: group[0].kernel().into(),
            launches: group
                .iter()
                .map(|test| test.file.recorded_launches.unwrap_or(1))
                .fold(0, u64::saturating_add),
            recorded_ms: time_of(&group),
            ..Kernel::default()
        };
        let tuned = captured.kernels.iter().filter(|kernel| kernel.obstacle.is_none()).count();
        let is_minor =
            tuned == MOST_TUNED || is_timed && kernel.recorded_ms < LEAST_SHARE * wanted_ms;
        let minor =
            is_minor.then(|| "it takes too little of the time; name it with --kernel".into());
        let made = group[0].obstacle().or(minor).map_or_else(
            || spec_of(&group, &kernel, &captured.name, (&file, &keys), task, device),
            Err,
        );
        match made {
            Err(why) => kernel.obstacle = Some(why),
            Ok(spec) => {
                kernel.sources = spec.sources.keys().cloned().collect();
                kernel.arrays = spec.arrays.keys().cloned().collect();
                whole
                    .sources
                    .extend(spec.sources.into_iter().chain([(kernel.spec_name(), spec.text)]));
                whole.arrays.extend(spec.arrays);
            }
        }
        captured.kernels.push(kernel);
    }
    whole.text = toml::to_string(&captured).map_err(|error| SpecError::new(&suite.name, error))?;
    Ok(whole)
}

/// The spec for the first of some tests that differ only in their arguments.
fn spec_of(
    tests: &[&Test],
    kernel: &Kernel,
    name: &str,
    (suite, defaults): (&SuiteFile, &Table),
    task: &CaptureTuning,
    device: &DeviceInfo,
) -> Result<Bundle, String> {
    let test = tests[0];
    let build = suite.build_of(test.file);
    let given =
        defaults.iter().chain(test.keys).filter(|(key, _)| COPIED_KEYS.contains(&key.as_str()));
    let mut keys = Table::from_iter(given.map(|(key, value)| (key.clone(), value.clone())));
    let source = build.key(build.source.ok_or("it has no `source`")?.get_ref());
    let requires = [&suite.requires, &test.file.requires]
        .into_iter()
        .flatten()
        .flat_map(|list| list.get_ref().items());
    let mut problem =
        test.keys.get("defines").and_then(Value::as_table).cloned().unwrap_or_default();
    problem.extend([(TEST.into(), kernel.test.clone().into()), (KNOWN.into(), 0.into())]);
    keys.extend([
        ("name".into(), name.into()),
        ("source".into(), source.clone().into()),
        ("options".into(), build.options.into()),
        ("requires".into(), Vec::from_iter(requires.cloned()).into()),
        ("problem".into(), problem.into()),
        ("run_time".into(), vec![TEST, KNOWN].into()),
        ("rewrites".into(), true.into()),
    ]);
    let bounds =
        task.tolerance.iter().map(|(name, bound)| Ok((name.clone(), bound.to_string().parse()?)));
    let bounds =
        bounds.collect::<Result<Table, toml::de::Error>>().map_err(|error| error.to_string())?;
    keys.extend((!bounds.is_empty()).then(|| ("tolerance".into(), bounds.into())));
    let mut arrays = Vec::new();
    for arg in keys
        .get_mut("args")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
        .filter_map(Value::as_table_mut)
    {
        // Both are about another device's answer. Here the original gives it.
        if arg.remove("expect").is_some() {
            arg.insert("output".into(), true.into());
        }
        remove_tolerances(arg);
        arrays.extend(
            ["fill", "file"].into_iter().filter_map(|key| Some(arg.get(key)?.as_str()?.to_owned())),
        );
    }
    let plain = Bundle {
        name: kernel.test.clone(),
        text: keys.to_string(),
        ..files_of(&task.suite, &[source], &arrays)
    };

    let values = |test: &Test| {
        Vec::from_iter(
            test.arguments().into_iter().map(|arg| arg?.get("value").map(Value::to_string)),
        )
    };
    let own = values(test);
    let others = Vec::from_iter(tests.iter().map(|test| values(test)));
    let changing = Vec::from_iter(
        (0..own.len()).filter(|at| others.iter().any(|other| other.get(*at) != own.get(*at))),
    );
    let bundle = rewrites::expand(&plain, device, &changing).map_err(|error| error.cause)?;
    let spec = Spec::compile(&bundle, device, &[], None).map_err(|error| error.cause)?;
    spec.obstacle_to_rewrites().map_or(Ok(bundle), |why| Err(why.into()))
}

fn remove_tolerances(keys: &mut Table) {
    keys.remove("tolerance");
    let fields = keys.get_mut("fields").and_then(Value::as_array_mut).into_iter().flatten();
    fields.filter_map(Value::as_table_mut).for_each(remove_tolerances);
}

/// Keeps each of a spec's shapes to the constants that it may assume.
pub fn limit_on_constants(spec: &Spec) -> Option<String> {
    spec.has_parameter(CONSTANTS).then(|| format!("{CONSTANTS} <= {KNOWN}"))
}

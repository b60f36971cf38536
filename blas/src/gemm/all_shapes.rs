//! What `tune-xgemm --all-shapes` means: a spec for each precision, the shapes that are searched, and
//! those that the winners are then timed on.

use farm_expr::{Bindings, Value};
use farm_model::{
    Bundle, DeviceInfo, DeviceKind, ExportFormat, GemmLibrary, Precision, Reason, Task, Xgemm,
};
use farm_spec::{CannotRun, SpecError};

use super::layout::Layout;
use super::spec;
use crate::workload::{Part, Workload};

pub const NAME: &str = "gemm-library";
const PRECISIONS: [Precision; 3] = [Precision::Single, Precision::Double, Precision::Half];
const SOURCE: &str = "gemm.cl";
const SHORTEST_SIDE: f64 = 16.0;
/// A GPU with less memory gets the shapes of a CPU.
const MEMORY_OF_A_LARGE_DEVICE: u64 = 3 << 30;

/// The shapes for a kind of device.
pub struct Spread {
    /// M, N, K and the layout, which counts as in [`problem`].
    searched: &'static [[i64; 4]],
    longest_side: f64,
    /// How many shapes the rule is fitted on, and how many more it is then tried on.
    pub fitted: usize,
    pub held_out: usize,
}

/// Large, middling, small, deep, shallow and thin, with and without aligned rows. Four that follow
/// each other share their compiles, so they have one layout.
const LARGE: Spread = Spread {
    searched: &[
        [4096, 4096, 2048, 0],
        [1001, 1403, 799, 0],
        [131, 97, 3001, 0],
        [61, 83, 71, 0],
        [2999, 3203, 1501, 1],
        [512, 512, 512, 1],
        [23, 3001, 1999, 1],
        [2003, 1801, 67, 1],
        [1600, 1200, 3000, 2],
        [389, 611, 1777, 2],
        [3001, 45, 1203, 2],
        [203, 311, 157, 2],
        [96, 2504, 3000, 3],
        [59, 41, 701, 3],
        [150, 2503, 403, 3],
        [701, 803, 97, 3],
    ],
    longest_side: 6000.0,
    fitted: 96,
    held_out: 24,
};
const SMALL: Spread = Spread {
    searched: &[[900, 1000, 800, 0], [257, 301, 223, 1], [83, 61, 700, 2], [47, 903, 150, 3]],
    longest_side: 1500.0,
    fitted: 48,
    held_out: 12,
};

/// The layouts are NN, NT, TN and TT, from 0 to 3.
fn problem([m, n, k, layout]: [i64; 4]) -> Bindings {
    let values = [("M", m), ("N", n), ("K", k), ("TRANS_A", layout / 2), ("TRANS_B", layout % 2)];
    values.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}

impl Spread {
    pub fn of(device: &DeviceInfo) -> &'static Self {
        let is_large = device.kind != DeviceKind::Cpu
            && device.limits.global_memory_bytes >= MEMORY_OF_A_LARGE_DEVICE;
        if is_large { &LARGE } else { &SMALL }
    }

    pub fn searched(&self) -> impl Iterator<Item = Bindings> {
        self.searched.iter().copied().map(problem)
    }

    /// Those to fit on, and then those that are held out. Their sides' logarithms are spread evenly,
    /// and in every other four the sides are multiples of 8.
    pub fn surveyed(&self) -> impl Iterator<Item = Bindings> {
        /// Steps of these lengths fill a cube more evenly than random points do.
        const STEPS: [f64; 3] = [0.819_172_513_4, 0.671_043_606_7, 0.549_700_477_9];
        (0..(self.fitted + self.held_out) as i64).map(|index| {
            let [m, n, k] = STEPS.map(|step| {
                let share = (0.5 + step * index as f64).fract();
                let side = (SHORTEST_SIDE * (self.longest_side / SHORTEST_SIDE).powf(share)) as i64;
                if index / 4 % 2 == 0 { side } else { side / 8 * 8 }
            });
            problem([m, n, k, index % 4])
        })
    }
}

/// Each once, and single if the task names none.
pub fn precisions_of(task: &GemmLibrary) -> Vec<Precision> {
    let is_named = |own: &Precision| {
        task.precisions.contains(own) || task.precisions.is_empty() && *own == Precision::Single
    };
    PRECISIONS.into_iter().filter(is_named).collect()
}

/// One precision's spec, among those of a job. Returns `None` if the device lacks that precision.
pub fn spec_in(whole: &Bundle, precision: Precision) -> Option<Bundle> {
    let file = |name: &str| whole.sources.get(&format!("{precision}/{name}")).cloned();
    let sources = [(SOURCE.into(), file(SOURCE)?)].into();
    Some(Bundle { name: whole.name.clone(), text: file("spec")?, sources, ..Bundle::default() })
}

impl Workload for GemmLibrary {
    fn bundle(&self, device: &DeviceInfo) -> Result<Bundle, CannotRun> {
        if self.precisions.iter().any(|precision| precision.is_complex()) {
            return Err(SpecError::new("--all-shapes", "it has no complex precisions").into());
        }
        let doubles = "cl_khr_fp64";
        let mut whole = Bundle { name: "tune-xgemm".into(), ..Bundle::default() };
        for precision in precisions_of(self) {
            if precision == Precision::Double && !device.has_extension(doubles) {
                continue;
            }
            let task = Xgemm { precision, alpha: Some(1.0), beta: Some(0.0), ..Xgemm::default() };
            let name = format!("{}{NAME}", precision.letter()).to_lowercase();
            let Bundle { text, sources, .. } = spec::bundle(&task, name, Layout::GENERAL, device)?;
            let files = sources.into_iter().chain([("spec".into(), text)]);
            whole.sources.extend(files.map(|(name, text)| (format!("{precision}/{name}"), text)));
        }
        match whole.sources.is_empty() {
            true => Err(CannotRun::Lacking(Reason::lacking(doubles))),
            false => Ok(whole),
        }
    }

    fn part(&self, whole: &Bundle, problem: &Bindings) -> Result<Part, SpecError> {
        let own = Precision::of_problem(problem).and_then(|precision| spec_in(whole, precision));
        Ok((own.ok_or(SpecError::new(NAME, "the job has no such precision"))?, None))
    }

    fn narrowed_to(&self, problem: &Bindings) -> Option<(Task, Bindings)> {
        let task =
            Self { precisions: vec![Precision::of_problem(problem)?], only_own_shapes: true };
        Some((Task::GemmLibrary(task), problem.clone()))
    }

    fn formats(&self) -> &'static [ExportFormat] {
        &[ExportFormat::Library]
    }

    fn variant(&self) -> String {
        format!("{:?}", precisions_of(self))
    }

    fn check(&self, problem: &Bindings) -> Result<(), SpecError> {
        let value = |name: &str| problem.get(name).and_then(Value::as_i64);
        let cause =
            if let Some(name) = ["M", "N", "K", "BATCH"].iter().find(|own| value(own) < Some(1)) {
                format!("{name} must be a whole number, and 1 or more")
            } else if let Some(name) =
                ["TRANS_A", "TRANS_B"].iter().find(|own| !matches!(value(own), Some(0 | 1)))
            {
                format!("{name} must be 0 or 1")
            } else if problem.contains_key("PLAIN") {
                "the problem has no `PLAIN`".into()
            } else {
                return Ok(());
            };
        Err(SpecError::new("--shape", cause))
    }
}

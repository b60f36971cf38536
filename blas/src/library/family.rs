//! How a library's tunable parts are described.

use farm_data::blas::{BlasCall, Routine};
use farm_expr::{Bindings, Dialect, Expr, Value};
use farm_model::{DeviceInfo, ExportFormat, Precision};

#[derive(Debug)]
pub struct Library {
    /// The library's key in an agent's config, and the start of its jobs' names.
    pub id: &'static str,
    /// The library's name as people write it.
    pub name: &'static str,
    /// The Debian package that has it.
    pub package: &'static str,
    pub oldest_version: &'static str,
    /// The formats in which it takes new parameters.
    pub formats: &'static [ExportFormat],
    /// Values under which its spec gives the data of a call: matrices by rows, and tiles that fit any size.
    pub values_for_calls: &'static [(&'static str, i64)],
    /// The options that it builds its programs with.
    pub build_options: fn(&DeviceInfo) -> &'static str,
    /// In the order in which they are settled: a threshold comes after the kernels that it rests on.
    pub families: &'static [&'static Family],
    /// Whether the library has a routine in a precision.
    pub has: fn(Routine, Precision) -> bool,
    /// A routine's calls beside those of its families, which no new parameters may slow down.
    pub further_calls: fn(Routine) -> Vec<Call>,
    pub restrictions: &'static [Restriction],
}

/// Values that pass as a kernel, and that the library's older releases cannot launch.
#[derive(Debug)]
pub struct Restriction {
    pub family: &'static str,
    pub fixed_in: [u32; 3],
    /// What the parameters must meet before that release.
    pub constraint: &'static str,
}

impl Restriction {
    pub fn allows(&self, parameters: &Bindings) -> bool {
        let (names, values): (Vec<_>, Vec<_>) = parameters.clone().into_iter().unzip();
        let holds =
            Expr::parse(self.constraint, &names, Dialect::C).and_then(|expr| expr.eval(&values));
        holds.is_ok_and(|value| value.is_true())
    }
}

/// One table of a library's parameters, in any precision.
#[derive(Debug)]
pub struct Family {
    pub library: &'static Library,
    /// The family's name for users and in the library's database.
    pub name: &'static str,
    /// The family's name in the library's function for overriding.
    pub table: &'static str,
    /// A call of this routine builds the program that has the family's values.
    pub built_by: Routine,
    /// The routines whose speed it bears on.
    pub routines: &'static [Routine],
    /// Further routines whose kernels take its parameters. They are only timed, and only if it changes.
    pub shared_with: &'static [Routine],
    /// The macros that the library defines for each device.
    pub parameters: &'static [&'static str],
    /// Each size's name, its default, and what it is rounded up to a multiple of. The defaults are
    /// those of the library's own tuners, since its database takes no others.
    pub sizes: &'static [(&'static str, i64, i64)],
    /// The calls by which it is judged, for those sizes.
    pub timed_calls: fn(&[usize]) -> Vec<Call>,
    /// Further calls, on odd sizes, that a winner must get right.
    pub checked_calls: &'static [FixedCall],
    /// Settings that make the library use the family at every size, as `Table.NAME`.
    pub forcing: &'static [(&'static str, i64)],
    pub method: Method,
}

/// How a family is tuned.
#[derive(Debug)]
pub enum Method {
    /// By a search over its kernel, outside the library.
    Search(Kernel),
    /// By real calls with each of these values.
    Choice(&'static [i64]),
    /// The family is the size from which one kernel takes over from another. Both are timed in real calls.
    Crossover,
}

#[derive(Debug)]
pub struct Kernel {
    /// With several, the spec has steps.
    pub names: &'static [&'static str],
    /// The arguments: `alpha`, `beta`, `NAME[LENGTH]` for a buffer, and expressions for integers.
    pub signature: &'static str,
    /// What it computes, with the routine's sizes and other keys of `reference.blas`.
    pub reference: (Routine, &'static str),
    /// The kernel's launch sizes, constraints and values, as a part of a spec. `$BYTES` is an element's size.
    pub space: &'static str,
    /// The kernel's claim to the budget, by how much of applications' time it can save.
    pub weight: f64,
}

/// How a call's matrices lie in memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Storage {
    pub by_rows: bool,
    pub transposed: [bool; 2],
}

pub type FixedCall = (Routine, &'static [usize], Storage);

/// A call in any precision.
#[derive(Clone, Debug, PartialEq)]
pub struct Call(pub Routine, pub Vec<usize>, pub Storage);

impl Call {
    /// The scales are those that the library's own tuners use.
    pub fn in_precision(&self, precision: Precision) -> BlasCall {
        let Self(routine, sizes, Storage { by_rows, transposed }) = self.clone();
        let complex = precision.is_complex();
        let scale = [2.0, if complex { 0.5 } else { 0.0 }];
        BlasCall { routine, sizes, alpha: scale, beta: scale, complex, by_rows, transposed }
    }
}

impl Library {
    pub fn advice_if_missing(&self) -> String {
        let Self { name, package, id, .. } = self;
        format!(
            "{name} is not installed on its host: install {package}, or set `{id}` in the agent's config"
        )
    }

    /// Takes `-` for `_`, and any case.
    pub fn family(&self, name: &str) -> Result<&'static Family, String> {
        let wanted = name.trim().to_lowercase().replace('-', "_");
        self.families.iter().copied().find(|family| family.name == wanted).ok_or_else(|| {
            let known: Vec<_> = self.families.iter().map(|family| family.name).collect();
            format!("{} has no family `{name}` (there are {})", self.name, known.join(", "))
        })
    }
}

impl Family {
    /// A crossover that no call reaches. Its cube still fits 64 bits.
    pub const NEVER: i64 = 1 << 20;

    pub fn kernel(&self) -> Option<&Kernel> {
        match &self.method {
            Method::Search(kernel) => Some(kernel),
            Method::Choice(_) | Method::Crossover => None,
        }
    }

    pub fn all_routines(&self) -> impl Iterator<Item = Routine> {
        self.routines.iter().chain(self.shared_with).copied()
    }

    /// Those that hold for a release of the library.
    pub fn restrictions(&self, version: &[u32]) -> impl Iterator<Item = &'static Restriction> {
        let all = self.library.restrictions.iter();
        all.filter(move |own| own.family == self.name && version < &own.fixed_in[..])
    }

    /// The kernels have no edge handling. Rounding up to the largest tile gives every configuration
    /// the same work.
    pub fn pad(&self, problem: &mut Bindings) {
        for &(name, _, tile) in self.sizes {
            if let Some(Value::Int(size @ 1..=0x7fff_ffff)) = problem.get_mut(name) {
                *size = (*size + tile - 1) / tile * tile;
            }
        }
    }

    /// The family's sizes, with those that `shape` has in place of the defaults.
    pub fn sizes_with(&self, shape: &Bindings) -> Bindings {
        let size = |&(name, default, _): &(&str, i64, i64)| {
            (name.to_owned(), shape.get(name).cloned().unwrap_or(default.into()))
        };
        let mut sizes = self.sizes.iter().map(size).collect();
        self.pad(&mut sizes);
        sizes
    }

    pub fn calls_to_time(&self, shape: &Bindings) -> Vec<Call> {
        let sizes = self.sizes_with(shape);
        let sizes = sizes.values().map(|size| size.as_i64().unwrap_or(1) as usize);
        (self.timed_calls)(&sizes.collect::<Vec<_>>())
    }

    /// The family's values as settings of the library, which are named `Table.NAME`.
    pub fn settings(&self, parameters: &Bindings) -> Bindings {
        let qualified =
            |(name, value): (&String, &Value)| (format!("{}.{name}", self.table), value.clone());
        parameters.iter().map(qualified).collect()
    }

    /// The same, with whatever makes the library use them.
    pub fn forced_settings(&self, parameters: &Bindings) -> Bindings {
        let forcing = self.forcing.iter().map(|&(name, value)| (name.to_owned(), value.into()));
        self.settings(parameters).into_iter().chain(forcing).collect()
    }

    /// The family's own values among settings of the library.
    pub fn parameters_in(&self, settings: &Bindings) -> Bindings {
        let own = |(name, value): (&String, &Value)| {
            Some((name.strip_prefix(self.table)?.strip_prefix('.')?.to_owned(), value.clone()))
        };
        settings.iter().filter_map(own).collect()
    }
}

//! What `tune-clblast` means.

use farm_expr::Bindings;
use farm_model::{Bundle, DeviceInfo, ExportFormat, LibraryTuning, Precision, Reason, Task};
use farm_spec::{CannotRun, SpecError};

use crate::library::{Family, Library, LibraryKernel, clblast};
use crate::workload::{Part, Workload};

pub fn library_of(_: &LibraryTuning) -> &'static Library {
    &clblast::CLBLAST
}

/// All that the task names, by precision and then in the library's order.
pub fn kernels_of(task: &LibraryTuning) -> Result<Vec<LibraryKernel>, SpecError> {
    let library = library_of(task);
    let refuse = |cause: String| SpecError::new("--family", cause);
    let named = task.families.iter().map(|name| library.family(name).map_err(refuse));
    let named: Vec<_> = named.collect::<Result<_, _>>()?;
    let is_named =
        |family: &Family| named.is_empty() || named.iter().any(|own| own.name == family.name);
    let precisions = Precision::ALL
        .into_iter()
        .filter(|precision| task.precisions.is_empty() || task.precisions.contains(precision));
    let of_precision = |precision| {
        let families = library.families.iter();
        families
            .filter(move |family| is_named(family) && (library.has)(family.built_by, precision))
            .map(move |family| LibraryKernel { family, precision })
    };
    let kernels: Vec<_> = precisions.flat_map(of_precision).collect();
    match named.iter().find(|family| kernels.iter().all(|kernel| kernel.family.name != family.name))
    {
        Some(family) => {
            Err(refuse(format!("{} does not use {} in that precision", library.name, family.name)))
        }
        None => Ok(kernels),
    }
}

impl LibraryKernel {
    /// Its spec, among those of a whole library's job.
    pub fn spec_in(&self, whole: &Bundle) -> Bundle {
        let text = whole.sources.get(&self.to_string()).cloned().unwrap_or_default();
        Bundle { name: self.family.name.into(), text, ..Bundle::default() }
    }
}

impl Workload for LibraryTuning {
    /// The spec of each family that the device can run, under its name.
    fn bundle(&self, device: &DeviceInfo) -> Result<Bundle, CannotRun> {
        let kernels = kernels_of(self)?;
        let usable = kernels.iter().filter(|kernel| kernel.missing_extension(device).is_none());
        let sources = usable.map(|kernel| (kernel.to_string(), kernel.spec(device))).collect();
        let bundle = Bundle { name: library_of(self).id.into(), sources, ..Bundle::default() };
        match kernels.first().and_then(|kernel| kernel.missing_extension(device)) {
            Some(extension) if bundle.sources.is_empty() => {
                Err(CannotRun::Lacking(Reason::lacking(extension)))
            }
            _ => Ok(bundle),
        }
    }

    fn part(&self, whole: &Bundle, problem: &Bindings) -> Result<Part, SpecError> {
        let kernel = LibraryKernel::of_problem(library_of(self), problem);
        Ok((kernel.map_or_else(|| whole.clone(), |kernel| kernel.spec_in(whole)), kernel))
    }

    fn narrowed_to(&self, problem: &Bindings) -> Option<(Task, Bindings)> {
        let LibraryKernel { family, precision } =
            LibraryKernel::of_problem(library_of(self), problem)?;
        let mut task = self.clone();
        task.families = vec![family.name.into()];
        task.precisions = vec![precision];
        Some((Task::Library(task), family.sizes_with(problem)))
    }

    fn formats(&self) -> &'static [ExportFormat] {
        library_of(self).formats
    }

    fn variant(&self) -> String {
        format!("{self:?}")
    }

    fn library(&self) -> Option<&'static Library> {
        Some(library_of(self))
    }
}

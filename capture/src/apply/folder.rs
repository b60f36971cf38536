//! Reads a tuned folder, and refuses one that is not as it was exported.

use std::collections::HashMap;
use std::path::Path;

use farm_client::Error;
use farm_client::disk::read_text;
use farm_intercept::{fingerprint, winners};
use farm_model::DeviceKind;
use farm_spec::SpecError;
use farm_spec::rewrites::Shape;
use farm_spec::tuned::{INDEX, Index, Kernel, Winner};
use itertools::Itertools;

pub struct Tuned {
    pub kernels: Vec<Kernel>,
    /// Each kernel's name once.
    pub names: Vec<String>,
    /// By their files' names.
    sources: HashMap<String, String>,
}

fn words(numbers: &[usize]) -> Vec<u64> {
    numbers.iter().map(|number| *number as u64).collect()
}

impl Tuned {
    pub fn read(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(INDEX);
        folder.metadata().map_err(Error::at(folder))?;
        if !path.is_file() {
            let cause = format!(
                "it has no {INDEX}. `farm apply` takes the folder that `farm export JOB --out FOLDER` writes for a job that \
                 has tuned a capture"
            );
            return Err(SpecError::new(folder.display(), cause).into());
        }
        let refusal = |path: &Path, cause: &str| {
            SpecError::new(path.display(), format!("{cause}. Export the job again"))
        };
        let kernels = Index::read(&read_text(&path)?).map_err(|cause| refusal(&path, &cause))?;
        let mut sources = HashMap::new();
        for kernel in &kernels {
            let originals = kernel.original.iter().map(|own| &own.program);
            for program in originals.chain(kernel.winners.iter().map(|own| &own.program)) {
                let path = folder.join(&program.file);
                let source = read_text(&path)?;
                if !program.has_source(&source) {
                    return Err(refusal(&path, "it is not the source that was checked").into());
                }
                sources.insert(program.file.clone(), source);
            }
        }
        let names = kernels.iter().map(|kernel| kernel.name.clone()).unique().collect();
        Ok(Self { kernels, names, sources })
    }

    /// What the driver is given. A name without any kernel left is on no device that it knows.
    pub fn table(&self) -> Vec<winners::Kernel> {
        let mut table = Vec::new();
        for (row, name) in (0..).zip(&self.names) {
            let nowhere =
                winners::Kernel { name: name.clone().into(), row, ..winners::Kernel::default() };
            let own = self.kernels.iter().filter(|kernel| kernel.name == *name);
            table.extend(own.map(|kernel| self.entry(kernel, nowhere.clone())));
            table.push(nowhere);
        }
        table
    }

    fn entry(
        &self,
        Kernel { device, original, winners, .. }: &Kernel,
        named: winners::Kernel,
    ) -> winners::Kernel {
        let mut entry = winners::Kernel {
            platform: device.platform.clone().into(),
            device: device.name.clone().into(),
            driver: device.driver.clone().into(),
            compute_units: device.limits.compute_units.into(),
            is_on_cpu: device.kind == DeviceKind::Cpu,
            winners: winners.iter().map(|winner| self.winner(winner)).collect(),
            ..named
        };
        if let Some(own) = original {
            let source = &self.sources[&own.program.file];
            entry.program = Some(fingerprint::of_program(
                source.as_bytes(),
                own.program.options.as_bytes(),
                None,
            ));
            entry.global = words(&own.global);
            entry.local = words(&own.local);
            entry.has_offset = own.has_offset;
        }
        entry
    }

    fn winner(&self, Winner { program, replacement }: &Winner) -> winners::Winner {
        let Shape { group, items, is_swapped } = replacement.shape.clone().unwrap_or_default();
        let constants = replacement.constants.iter().map(|own| winners::Constant {
            argument: own.argument as u64,
            bytes: own.bytes.clone(),
        });
        winners::Winner {
            source: self.sources[&program.file].clone().into(),
            options: program.options.clone().into(),
            takes_sizes: replacement.takes_sizes,
            group,
            items,
            is_swapped,
            needs_local: replacement.needs_local,
            constants: constants.collect(),
            memories: words(&replacement.memories),
            may_overlap: replacement.may_overlap,
            needs_alignment: replacement.needs_alignment,
            may_round: replacement.may_round,
        }
    }
}

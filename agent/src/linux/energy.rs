//! Energy sensors in sysfs: a card's hwmon sensor, and the RAPL counters of a CPU's packages.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

pub const SYSFS: &str = "/sys";

pub struct Sensor {
    pub name: &'static str,
    source: Source,
}

enum Source {
    Counters(Vec<Counter>),
    /// A file with the power now, in microwatts, which is added up from reading to reading.
    Power {
        file: PathBuf,
        read_at: Instant,
        joules: f64,
    },
}

/// A file that counts microjoules.
struct Counter {
    file: PathBuf,
    wraps_at: f64,
    last: f64,
    counted: f64,
}

fn number_in(file: &Path) -> Result<f64, String> {
    let text = fs::read_to_string(file).map_err(|error| format!("{}: {error}", file.display()))?;
    text.trim().parse().map_err(|_| format!("{} holds no number", file.display()))
}

fn entries(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

impl Counter {
    fn open(file: PathBuf) -> Result<Self, String> {
        let wraps_at = number_in(&file.with_file_name("max_energy_range_uj")).unwrap_or(0.0);
        Ok(Self { last: number_in(&file)?, file, wraps_at, counted: 0.0 })
    }

    fn joules(&mut self) -> Result<f64, String> {
        let now = number_in(&self.file)?;
        let step = now - std::mem::replace(&mut self.last, now);
        self.counted += if step < 0.0 { (step + self.wraps_at).max(0.0) } else { step };
        Ok(self.counted / 1e6)
    }
}

impl Sensor {
    /// An error says why the card has no sensor.
    pub fn of_card(sysfs: &Path, pci_address: &str) -> Result<Self, String> {
        let monitors: Vec<_> =
            entries(sysfs.join(format!("bus/pci/devices/{pci_address}.0/hwmon"))).collect();
        let find =
            |name| monitors.iter().map(|monitor| monitor.join(name)).find(|file| file.exists());
        let source = if let Some(file) = find("energy1_input") {
            Source::Counters(vec![Counter::open(file)?])
        } else if let Some(file) = find("power1_input").or(find("power1_average")) {
            Source::Power { file, read_at: Instant::now(), joules: 0.0 }
        } else {
            return Err("neither NVML nor hwmon counts its energy".into());
        };
        Ok(Self { name: "hwmon", source })
    }

    /// An error says why the CPU has no sensor.
    pub fn of_cpu(sysfs: &Path) -> Result<Self, String> {
        // The other zones are parts of a package, or a second view of one.
        let is_package = |zone: &PathBuf| {
            zone.file_name().is_some_and(|name| name.to_string_lossy().starts_with("intel-rapl:"))
                && fs::read_to_string(zone.join("name"))
                    .is_ok_and(|name| name.starts_with("package"))
        };
        let zones = entries(sysfs.join("class/powercap")).filter(is_package);
        let counters: Vec<_> =
            zones.map(|zone| Counter::open(zone.join("energy_uj"))).collect::<Result<_, _>>()?;
        match counters.is_empty() {
            true => Err("its host has no RAPL counters".into()),
            false => Ok(Self { name: "RAPL", source: Source::Counters(counters) }),
        }
    }

    /// The energy used since some time in the past.
    pub fn joules(&mut self) -> Result<f64, String> {
        match &mut self.source {
            Source::Counters(counters) => counters.iter_mut().map(Counter::joules).sum(),
            Source::Power { file, read_at, joules } => {
                let seconds = std::mem::replace(read_at, Instant::now()).elapsed().as_secs_f64();
                *joules += number_in(file)? / 1e6 * seconds;
                Ok(*joules)
            }
        }
    }
}

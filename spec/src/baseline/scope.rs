//! Which device classes a baseline file is for, as its name says: `WORDS[@VERSION]-fails.txt`.

use farm_model::{BaselineKind, DeviceInfo};
use itertools::Itertools;

#[derive(Debug, Default, PartialEq)]
pub struct Scope {
    /// Each is a word of the device's name, vendor, platform or OpenCL version.
    model: Vec<String>,
    /// The start of the driver's version.
    driver: Vec<String>,
}

fn words(text: &str) -> Vec<String> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric());
    words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

impl Scope {
    pub fn parse(text: &str) -> Self {
        let (model, driver) = text.split_once('@').unwrap_or((text, ""));
        let model = words(model).into_iter().filter(|word| word != "all").collect();
        Self { model, driver: words(driver) }
    }

    /// The scope that names one device model, and perhaps one version of its driver.
    pub fn of(device: &DeviceInfo, by_driver: bool) -> Self {
        let all = words(&format!("{} {} {}", device.platform, device.name, device.board));
        let model = all.into_iter().filter(|word| word != "all").unique().collect();
        Self { model, driver: if by_driver { words(&device.driver) } else { Vec::new() } }
    }

    pub fn covers(&self, device: &DeviceInfo) -> bool {
        let DeviceInfo { name, board, vendor, platform, opencl_version, .. } = device;
        let own = words(&format!("{name} {board} {vendor} {platform} {opencl_version}"));
        self.model.iter().all(|word| own.contains(word))
            && words(&device.driver).starts_with(&self.driver)
    }

    pub fn narrowness(&self) -> (usize, usize) {
        (self.driver.len(), self.model.len())
    }

    pub fn file_name(&self, kind: BaselineKind) -> String {
        let at = if self.driver.is_empty() { "" } else { "@" };
        format!("{}{at}{}-{kind}.txt", self.model.join("-"), self.driver.join("."))
    }

    /// The scope's text and the kind of file that a name in a baseline folder stands for.
    pub fn of_file_name(name: &str) -> Option<(String, BaselineKind)> {
        let name = name.to_lowercase();
        let stem = name.strip_suffix(".txt").or(name.strip_suffix(".csv"))?;
        let (scope, kind) = stem.rsplit_once(['-', '_', '.']).unwrap_or(("", stem));
        Some((scope.to_owned(), kind.parse().ok()?))
    }
}

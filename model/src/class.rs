//! A job's progress, and what it has found, on one device class.

use std::collections::BTreeMap;

use farm_expr::Bindings;
use farm_proto::v1 as api;
use serde::{Serialize, Serializer};

use super::{
    CaptureReport, CircumstanceKind, ClassId, DeviceId, DeviceInfo, Digest, Evidence, FuzzReport,
    GemmSet, JobKind, JobState, LibraryReport, Overall, Reason, ShapeReport, Status, TestReport,
    TuningReport, Verification, VerificationLevel,
};
use crate::wire::{Wire, WireError};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClassReport {
    pub class: ClassId,
    pub info: DeviceInfo,
    /// The build of the tuned library that its devices must have. Empty if the job tunes none.
    pub library: Digest,
    pub state: JobState,
    pub note: Reason,
    /// It lacks something that the job requires, and has no say in how the job ends.
    pub skipped: bool,
    pub counts: BTreeMap<String, u64>,
    pub reused: u64,
    pub total: Option<u64>,
    pub elapsed_ms: u64,
    pub kernel_hash: Digest,
    pub devices: Vec<DeviceId>,
    pub members: Vec<DeviceId>,
    /// Identifies the job's own driver that its devices have. Empty for an installed one.
    pub upload: Digest,
    /// The class that its results are held against, which may be itself. Empty if there is none.
    pub against: ClassId,
    pub details: ClassDetails,
}

/// The part of a class's report that depends on the kind of job.
#[derive(Clone, Debug, Default, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "the larger is the usual one")]
pub enum ClassDetails {
    /// The class cannot run the job, and the report's note says why.
    #[default]
    Unplanned,
    Tuning(TuningReport),
    Conformance(TestReport),
    /// Its tests are the small kernels of bugs.
    Fuzzing(TestReport, FuzzReport),
}

impl ClassDetails {
    pub fn kind(&self) -> Option<JobKind> {
        match self {
            Self::Unplanned => None,
            Self::Tuning(_) => Some(JobKind::Tuning),
            Self::Conformance(_) => Some(JobKind::Conformance),
            Self::Fuzzing(..) => Some(JobKind::Fuzzing),
        }
    }
}

impl ClassReport {
    pub const MEMBERS_NAMED: usize = 64;

    /// Its device, in a job that runs on each.
    pub fn only_device(&self) -> Option<&DeviceId> {
        self.members.first().filter(|_| self.class.is_for_one())
    }

    /// Its model, and in a job that runs on each device, which one it is.
    pub fn label(&self) -> String {
        self.with_device(self.info.label())
    }

    /// The same without the platform.
    pub fn short_label(&self) -> String {
        self.with_device(self.info.name.clone())
    }

    fn with_device(&self, model: String) -> String {
        let model = self.only_device().map(|device| format!("{device}, {model}")).unwrap_or(model);
        self.driver_name().map(|driver| format!("{driver}: {model}")).unwrap_or(model)
    }

    /// In a job that brings drivers: which one it has.
    pub fn driver_name(&self) -> Option<&str> {
        match self.upload.is_empty() {
            true => (!self.against.is_empty()).then_some(super::DriverBuild::INSTALLED),
            false => self.info.build.rsplit_once('+').map(|(name, _)| name),
        }
    }

    /// Whether the job's other classes are held against it.
    pub fn is_reference(&self) -> bool {
        !self.against.is_empty() && self.against == self.class
    }

    pub fn has_device(&self, device: &DeviceId) -> bool {
        self.members.contains(device) || self.devices.contains(device)
    }

    /// False for a large class, and in a job from before members were recorded.
    pub fn names_all_members(&self) -> bool {
        (1..Self::MEMBERS_NAMED).contains(&self.members.len())
    }

    /// Whether any trial has a result that says something of the device.
    pub fn has_run(&self) -> bool {
        let has_result = self.counts.keys().any(|status| *status != Status::NotRun.to_string());
        !self.skipped && (has_result || self.fuzzing().is_some_and(|fuzzing| fuzzing.cases > 0))
    }

    /// Ends it without a fault.
    pub fn skip(&mut self, reason: Reason) {
        self.state = JobState::Succeeded;
        self.skipped = true;
        self.note = reason.with(CircumstanceKind::Skipped, "");
    }

    /// For code that is only about tuning. Code that shows any job matches on `details`.
    pub fn tuning(&self) -> Option<&TuningReport> {
        match &self.details {
            ClassDetails::Tuning(tuning) => Some(tuning),
            ClassDetails::Unplanned | ClassDetails::Conformance(_) | ClassDetails::Fuzzing(..) => {
                None
            }
        }
    }

    /// Likewise, for code that is only about tests.
    pub fn tests(&self) -> Option<&TestReport> {
        match &self.details {
            ClassDetails::Conformance(tests) | ClassDetails::Fuzzing(tests, _) => Some(tests),
            ClassDetails::Unplanned | ClassDetails::Tuning(_) => None,
        }
    }

    pub fn fuzzing(&self) -> Option<&FuzzReport> {
        match &self.details {
            ClassDetails::Fuzzing(_, fuzzing) => Some(fuzzing),
            ClassDetails::Unplanned | ClassDetails::Tuning(_) | ClassDetails::Conformance(_) => {
                None
            }
        }
    }

    pub fn shapes(&self) -> &[ShapeReport] {
        self.tuning().map_or(&[], |tuning| &tuning.shapes)
    }

    pub fn shapes_mut(&mut self) -> &mut [ShapeReport] {
        match &mut self.details {
            ClassDetails::Tuning(tuning) => &mut tuning.shapes,
            ClassDetails::Unplanned | ClassDetails::Conformance(_) | ClassDetails::Fuzzing(..) => {
                &mut []
            }
        }
    }

    pub fn library_report(&self) -> Option<&LibraryReport> {
        self.tuning()?.library.as_ref()
    }

    pub fn capture_report(&self) -> Option<&CaptureReport> {
        self.tuning()?.capture.as_ref()
    }

    pub fn gemm_sets(&self) -> &[GemmSet] {
        self.tuning().map_or(&[], |tuning| &tuning.gemm_sets)
    }

    /// Whether its shapes are not problems of one kernel.
    pub fn has_many_kernels(&self) -> bool {
        self.library_report().is_some()
            || self.capture_report().is_some()
            || !self.gemm_sets().is_empty()
    }

    pub fn overall(&self) -> Option<&Overall> {
        self.tuning()?.overall.as_ref()
    }

    pub fn budget_ms(&self) -> Option<u64> {
        match &self.details {
            ClassDetails::Tuning(tuning) => tuning.budget_ms,
            ClassDetails::Fuzzing(_, fuzzing) => fuzzing.budget_ms,
            ClassDetails::Unplanned | ClassDetails::Conformance(_) => None,
        }
    }

    pub fn is_session(&self) -> bool {
        self.tuning().is_some_and(|tuning| tuning.session)
    }

    /// What its winners are chosen by, where that is not the time.
    pub fn objective(&self) -> Option<&str> {
        Some(&*self.tuning()?.objective).filter(|objective| !objective.is_empty())
    }

    pub fn is_unverified(&self) -> bool {
        self.tuning().is_some_and(|tuning| tuning.unverified)
    }

    /// The most that a pass of this job can show.
    pub fn verification_level(&self) -> VerificationLevel {
        match self.tuning() {
            Some(tuning) if tuning.unverified => VerificationLevel::Unverified,
            Some(tuning) if tuning.self_reference => VerificationLevel::Unchanged,
            _ => VerificationLevel::Verified,
        }
    }

    /// The record of a configuration that has passed on `shape`. Without one of its own, it has
    /// only the search's comparison.
    pub fn verification(&self, shape: &ShapeReport, parameters: &Bindings) -> Verification {
        let mut own = shape.finalists.iter().filter(|ranked| ranked.parameters == *parameters);
        let own = own.find_map(|ranked| ranked.verification.clone());
        own.unwrap_or_else(|| Verification::new(self.verification_level()))
    }

    pub fn evidence(&self) -> &[Evidence] {
        self.tuning().map_or(&[], |tuning| &tuning.evidence)
    }

    /// A device's finding counts only where that device, with that driver, may have run.
    pub fn is_subject_to(&self, evidence: &Evidence) -> bool {
        evidence.is_from_sanitizer()
            || self.class.of_devices() == evidence.class.of_devices()
                && self.has_device(&evidence.device)
    }

    /// From 0 to 1, by whichever budget is nearer its end.
    pub fn progress(&self) -> f64 {
        let share = |done: u64, limit: Option<u64>| {
            limit.map_or(0.0, |limit| done as f64 / limit.max(1) as f64)
        };
        match self.state {
            JobState::Running => share(self.elapsed_ms, self.budget_ms())
                .max(share(self.trials(), self.total))
                .min(1.0),
            _ => 1.0,
        }
    }

    pub fn trials(&self) -> u64 {
        self.counts.values().sum()
    }
}

impl Wire<api::ClassReport> for ClassReport {
    fn to_wire(self) -> api::ClassReport {
        let (tuning, tests, fuzzing) = match self.details {
            ClassDetails::Unplanned => (TuningReport::default(), None, None),
            ClassDetails::Tuning(tuning) => (tuning, None, None),
            ClassDetails::Conformance(tests) => (TuningReport::default(), Some(tests), None),
            ClassDetails::Fuzzing(tests, own) => (TuningReport::default(), Some(tests), Some(own)),
        };
        api::ClassReport {
            class: self.class.to_wire(),
            info: self.info.to_wire(),
            clblast: self.library.to_wire(),
            state: self.state.to_wire(),
            note: self.note.to_string(),
            reason: self.note.unless_empty(),
            skipped: self.skipped,
            counts: self.counts.to_wire(),
            reused: self.reused,
            total: self.total,
            elapsed_ms: self.elapsed_ms,
            budget_ms: tuning.budget_ms,
            unverified: tuning.unverified,
            self_reference: tuning.self_reference,
            evidence: tuning.evidence.to_wire(),
            shapes: tuning.shapes.to_wire(),
            overall: tuning.overall.to_wire(),
            remarks: tuning.remarks,
            failures: tuning.failures.to_wire(),
            cold_caches: tuning.cold_caches,
            library: tuning.library.to_wire(),
            capture: tuning.capture.to_wire(),
            gemm_sets: tuning.gemm_sets.to_wire(),
            session: tuning.session,
            objective: tuning.objective,
            tests: tests.to_wire(),
            fuzzing: fuzzing.to_wire(),
            kernel_hash: self.kernel_hash.to_wire(),
            devices: self.devices.to_wire(),
            members: self.members.to_wire(),
            upload: self.upload.to_wire(),
            against: self.against.to_wire(),
        }
    }

    fn from_wire(wire: api::ClassReport) -> Result<Self, WireError> {
        let details = match wire.tests {
            Some(tests) => match wire.fuzzing {
                Some(own) => ClassDetails::Fuzzing(Wire::from_wire(tests)?, Wire::from_wire(own)?),
                None => ClassDetails::Conformance(Wire::from_wire(tests)?),
            },
            None if wire.shapes.is_empty() && wire.library.is_none() && wire.capture.is_none() => {
                ClassDetails::Unplanned
            }
            None => ClassDetails::Tuning(TuningReport {
                budget_ms: wire.budget_ms,
                unverified: wire.unverified,
                self_reference: wire.self_reference,
                evidence: Wire::from_wire(wire.evidence)?,
                shapes: Wire::from_wire(wire.shapes)?,
                overall: Wire::from_wire(wire.overall)?,
                remarks: wire.remarks,
                failures: Wire::from_wire(wire.failures)?,
                cold_caches: wire.cold_caches,
                library: Wire::from_wire(wire.library)?,
                capture: Wire::from_wire(wire.capture)?,
                gemm_sets: Wire::from_wire(wire.gemm_sets)?,
                session: wire.session,
                objective: wire.objective,
            }),
        };
        Ok(Self {
            class: Wire::from_wire(wire.class)?,
            info: Wire::from_wire(wire.info)?,
            library: Wire::from_wire(wire.clblast)?,
            state: Wire::from_wire(wire.state)?,
            note: Reason::or_sentence(wire.reason, wire.note)?,
            skipped: wire.skipped,
            counts: Wire::from_wire(wire.counts)?,
            reused: wire.reused,
            total: wire.total,
            elapsed_ms: wire.elapsed_ms,
            kernel_hash: Wire::from_wire(wire.kernel_hash)?,
            devices: Wire::from_wire(wire.devices)?,
            members: Wire::from_wire(wire.members)?,
            upload: Wire::from_wire(wire.upload)?,
            against: Wire::from_wire(wire.against)?,
            details,
        })
    }
}

/// As JSON it is flat, with the tuning fields in every kind of job.
impl Serialize for ClassReport {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeMap;
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("class", &self.class)?;
        map.serialize_entry("device", &self.info)?;
        map.serialize_entry("clblast", &self.library)?;
        map.serialize_entry("state", &self.state)?;
        map.serialize_entry("note", &self.note.to_string())?;
        if !self.note.is_empty() {
            map.serialize_entry("reason", &self.note)?;
        }
        if self.skipped {
            map.serialize_entry("skipped", &true)?;
        }
        map.serialize_entry("counts", &self.counts)?;
        map.serialize_entry("reused", &self.reused)?;
        map.serialize_entry("total", &self.total)?;
        map.serialize_entry("elapsed_ms", &self.elapsed_ms)?;
        map.serialize_entry("budget_ms", &self.budget_ms())?;
        map.serialize_entry("unverified", &self.is_unverified())?;
        map.serialize_entry("shapes", self.shapes())?;
        map.serialize_entry("overall", &self.overall())?;
        match &self.details {
            ClassDetails::Unplanned => {}
            ClassDetails::Tuning(tuning) => {
                map.serialize_entry("self_reference", &tuning.self_reference)?;
                map.serialize_entry("remarks", &tuning.remarks)?;
                map.serialize_entry("failures", &tuning.failures)?;
                map.serialize_entry("cold_caches", &tuning.cold_caches)?;
                if !tuning.gemm_sets.is_empty() {
                    map.serialize_entry("gemm_sets", &tuning.gemm_sets)?;
                }
                if tuning.session {
                    map.serialize_entry("session", &true)?;
                }
                if !tuning.objective.is_empty() {
                    map.serialize_entry("objective", &tuning.objective)?;
                }
                tuning
                    .library
                    .iter()
                    .try_for_each(|report| map.serialize_entry("library", report))?;
                tuning
                    .capture
                    .iter()
                    .try_for_each(|report| map.serialize_entry("capture", report))?;
            }
            ClassDetails::Conformance(tests) => map.serialize_entry("tests", tests)?,
            ClassDetails::Fuzzing(tests, fuzzing) => {
                map.serialize_entry("tests", tests)?;
                map.serialize_entry("fuzzing", fuzzing)?;
            }
        }
        map.serialize_entry("kernel_hash", &self.kernel_hash)?;
        map.serialize_entry("devices", &self.devices)?;
        map.serialize_entry("members", &self.members)?;
        if !self.upload.is_empty() {
            map.serialize_entry("uploaded_driver", &self.driver_name())?;
        }
        if !self.against.is_empty() {
            map.serialize_entry("against", &self.against)?;
        }
        map.end()
    }
}

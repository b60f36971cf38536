//! What is suspect about a spec, or about its right answers.

use farm_model::{Remark, RemarkKind};
use farm_spec::Spec;

const MAX_REMARKS: usize = 24;

#[derive(Default)]
pub struct Remarks(Vec<Remark>);

impl Remarks {
    /// The first that makes the job unverified is kept whatever their number.
    pub fn add(&mut self, remarks: &[Remark]) {
        for remark in remarks {
            let is_first_doubt = remark.kind == RemarkKind::Unverified && self.doubt().is_none();
            if !self.has(remark) && (self.0.len() < MAX_REMARKS || is_first_doubt) {
                self.0.push(remark.clone());
            }
        }
    }

    fn doubt(&self) -> Option<&str> {
        let doubt = self.0.iter().find(|remark| remark.kind == RemarkKind::Unverified)?;
        Some(&doubt.text)
    }

    pub fn why_unverified(&self, spec: &Spec) -> Option<&str> {
        if spec.is_verified() {
            self.doubt()
        } else {
            Some("the spec has no reference, so the fastest may be wrong")
        }
    }

    pub fn has(&self, remark: &Remark) -> bool {
        self.0.iter().any(|known| known.text == remark.text)
    }

    /// Without the checks that could not be made, which a winner's record names.
    pub fn texts(&self) -> Vec<String> {
        let others = self.0.iter().filter(|remark| remark.kind != RemarkKind::NotChecked);
        others.map(|remark| remark.text.clone()).collect()
    }

    /// For a job that has no winner, and so no record.
    pub fn checks_not_made(&self) -> impl Iterator<Item = String> {
        let own = self.0.iter().filter(|remark| remark.kind == RemarkKind::NotChecked);
        own.map(|remark| format!("not checked: {}", remark.text))
    }
}

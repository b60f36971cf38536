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

    pub fn texts(&self) -> Vec<String> {
        self.0.iter().map(|remark| remark.text.clone()).collect()
    }
}

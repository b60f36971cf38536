//! Winners for CLBlast: for its database, or to apply at run time.

mod database;
mod overrides;

use farm_blas::library::LibraryKernel;
use farm_blas::library::clblast::CLBLAST;
use farm_model::{ClassReport, FamilyReport, FamilyState};

pub use self::database::database;
pub use self::overrides::overrides;
use crate::error::Error;
use crate::stored::StoredJob;

pub const DATABASE: &str = "JSON for CLBlast's database.py";
pub const OVERRIDES: &str = "C code that applies the winners to an installed CLBlast";

fn tuned_kernel(stored: &StoredJob) -> Result<LibraryKernel, Error> {
    let kernel = stored.workload().and_then(|workload| workload.library_kernel());
    kernel.filter(|kernel| kernel.family.library.id == CLBLAST.id).ok_or_else(|| {
        Error::WrongFormat("this format is for jobs from `farm submit tune-clblast` and `tune-xgemm --kernel clblast`".into())
    })
}

/// The families that have parameters. `on_note` hears of the others.
fn settled<'a>(
    class: &'a ClassReport,
    on_note: &mut dyn FnMut(String),
) -> Vec<(LibraryKernel, &'a FamilyReport)> {
    let mut settled = Vec::new();
    for report in class.library_report().iter().flat_map(|library| &library.families) {
        let FamilyReport { family, precision, note, .. } = report;
        let why = match (report.state, CLBLAST.family(family)) {
            (FamilyState::Tuned | FamilyState::Shipped, Ok(family)) => {
                settled.push((LibraryKernel { family, precision: *precision }, report));
                continue;
            }
            (FamilyState::Failed, _) => note,
            _ => "the job has not settled it",
        };
        let label = class.short_label();
        on_note(format!("{family} in {precision} precision is left out for {label}: {why}"));
    }
    settled
}

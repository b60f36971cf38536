//! C code that gives an installed CLBlast its new parameters.

use farm_blas::library::LibraryKernel;
use farm_expr::{Bindings, describe};
use farm_model::{ClassReport, FamilyState};
use itertools::Itertools;

use super::{settled, tuned_kernel};
use crate::error::Error;
use crate::export::names::{class_stem, comment, shape_suffix};
use crate::file::File;
use crate::stored::StoredJob;
use crate::winner::{BestOverall, summaries};

/// For the whole library, one function. For one kernel, a function for each shape.
pub fn overrides(
    stored: &StoredJob,
    class: &ClassReport,
    on_note: &mut dyn FnMut(String),
) -> Result<Vec<File>, Error> {
    let file = |suffix: String,
                what: String,
                record: Vec<String>,
                tables: &[(LibraryKernel, &Bindings)]| {
        let name = class_stem(stored, class) + &suffix;
        let text = format!(
            "// CLBlast's parameters for {device}, tuned by farm{what}.
{record}// Include this file, and call its function once before CLBlast's first call on the device.
#include <clblast_c.h>

static inline CLBlastStatusCode farm_apply_{function}(cl_device_id device) {{
    CLBlastStatusCode status = CLBlastSuccess;
{tables}    return status;
}}
",
            device =
                comment(&format!("{} (driver {})", class.info.name, class.info.driver_label())),
            what = comment(&what),
            record = String::from_iter(record.iter().map(|line| format!("// {}\n", comment(line)))),
            function = name.replace('-', "_"),
            tables = tables.iter().map(table).collect::<String>(),
        );
        File::new(name + ".c", text)
    };
    if class.library_report().is_some() {
        // Shipped values too, since the new ones were timed beside them, and another version may ship others.
        let families = settled(class, on_note);
        let tuned =
            families.iter().filter(|(_, family)| family.state == FamilyState::Tuned).count();
        let what =
            format!(". Tables that differ from the shipped ones: {tuned} of {}", families.len());
        let tables: Vec<_> =
            families.iter().map(|(kernel, family)| (*kernel, &family.parameters)).collect();
        let record = Vec::from_iter(summaries(class));
        let only = (!tables.is_empty()).then(|| file(String::new(), what, record, &tables));
        return Ok(Vec::from_iter(only));
    }
    let kernel = tuned_kernel(stored)?;
    let shapes = class.shapes().iter().enumerate().filter_map(|(index, shape)| {
        let what = format!(" for {}", describe(&shape.problem));
        let winner = &shape.winner.as_ref()?.parameters;
        let record = class.verification(shape, winner).lines();
        Some(file(shape_suffix(class, index), what, record, &[(kernel, winner)]))
    });
    let overall = BestOverall::of(class).map(|best| {
        let what = " for all of its shapes".into();
        file("-overall".into(), what, best.verification.lines(), &[(kernel, best.parameters)])
    });
    Ok(shapes.chain(overall).collect())
}

fn table((kernel, parameters): &(LibraryKernel, &Bindings)) -> String {
    format!(
        "    if (status == CLBlastSuccess) {{
        const char *names[] = {{{}}};
        const size_t values[] = {{{}}};
        status = CLBlastOverrideParameters(device, \"{}\", (CLBlastPrecision){}, {}, names, values);
    }}
",
        parameters.keys().map(|name| format!("{name:?}")).join(", "),
        parameters.values().join(", "),
        kernel.family.table,
        kernel.precision.code(),
        parameters.len(),
    )
}

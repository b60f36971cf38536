//! What has become of a program's launches under `farm apply`.

use farm_capture::apply::Usage;

use super::table;

pub fn report(usage: &Usage, has_compared: bool) -> String {
    let Usage { launches, with_winner, different, kernels } = usage;
    if *launches == 0 {
        return "farm: the program launched no OpenCL kernel that farm could see".into();
    }
    let rows = kernels.iter().flat_map(|kernel| {
        let name = format!("{:.60}", kernel.name.as_deref().unwrap_or("(others)"));
        kernel
            .launches
            .iter()
            .map(move |own| vec![name.clone(), own.count.to_string(), own.detail.into()])
    });
    let total = match has_compared {
        true => format!(
            "{with_winner} of {launches} launches were compared. Winners that should keep every bit differ in {different}."
        ),
        false => format!("{with_winner} of {launches} launches used a winner."),
    };
    format!("\n{}\n\n{total}", table(&["KERNEL", "LAUNCHES", "WHAT HAPPENED"], rows))
}

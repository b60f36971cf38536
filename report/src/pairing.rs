//! Finds the same hardware among two jobs' classes, across driver upgrades.

use farm_workload::model::ClassReport;

/// Pairs each later class with at most one earlier one, closest first, as indices.
pub fn pair_classes(earlier: &[&ClassReport], later: &[&ClassReport]) -> Vec<Option<usize>> {
    let mut candidates = Vec::new();
    for (new, class) in later.iter().enumerate() {
        candidates.extend(
            earlier
                .iter()
                .enumerate()
                .filter_map(|(old, other)| Some((distance(class, other)?, new, old))),
        );
    }
    candidates.sort_unstable();
    let mut pairs = vec![None; later.len()];
    for (_, new, old) in candidates {
        if pairs[new].is_none() && !pairs.contains(&Some(old)) {
            pairs[new] = Some(old);
        }
    }
    pairs
}

/// How much doubt there is that both are the same hardware, if they may be at all: the same class,
/// the same model under another driver version, or a device that a new driver has renamed.
fn distance(later: &ClassReport, earlier: &ClassReport) -> Option<usize> {
    let model = |class: &ClassReport| (class.info.label(), class.info.limits.compute_units);
    let shares_device = later.devices.iter().any(|device| earlier.devices.contains(device));
    let ranks = [
        later.class == earlier.class,
        model(later) == model(earlier) && shares_device,
        shares_device,
        model(later) == model(earlier),
    ];
    ranks.iter().position(|holds| *holds)
}

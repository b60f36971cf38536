//! The configurations that a search tries first. With many kernels and a short budget, it may try no others.

use farm_expr::{Bindings, Value};
use itertools::Itertools;

use super::draft::Draft;
use super::request::names;

/// A group's width and height, the items along each, whether those along the first are spread, and
/// whether the dimensions are swapped.
type Shape = [i64; 6];

const ON_A_GPU: [Shape; 8] = [
    [128, 1, 1, 4, 0, 0],
    [64, 2, 4, 1, 0, 0],
    [128, 1, 4, 1, 1, 0],
    [32, 4, 4, 2, 0, 0],
    [128, 2, 1, 1, 0, 0],
    [128, 1, 1, 8, 0, 0],
    [32, 8, 1, 2, 0, 0],
    [128, 1, 1, 2, 0, 1],
];
const ON_A_CPU: [Shape; 5] = [
    [64, 4, 1, 1, 0, 0],
    [16, 4, 16, 1, 0, 0],
    [256, 1, 1, 1, 0, 0],
    [32, 2, 4, 1, 0, 0],
    [64, 4, 1, 1, 0, 1],
];

pub fn hints(draft: &Draft) -> Vec<Bindings> {
    let shapes: &[Shape] = if draft.facts.is_on_cpu { &ON_A_CPU } else { &ON_A_GPU };
    let with_shape = |&[width, height, across, down, spread, swap]: &Shape| {
        let is_flat = draft.facts.dimensions == 1;
        let (width, across) =
            if is_flat { (width * height, across * down) } else { (width, across) };
        let values = [
            (format!("{}X", names::GROUP), width),
            (format!("{}Y", names::GROUP), height),
            (format!("{}X", names::ITEMS), across),
            (format!("{}Y", names::ITEMS), down),
            (format!("{}X", names::SPREAD), spread.max((is_flat && down > 1).into())),
            (names::TOGETHER.into(), (across * down > 1).into()),
            (names::SWAP.into(), swap),
        ];
        Bindings::from_iter(values.map(|(name, value)| (name, Value::from(value))))
    };
    let mut launches = Vec::from_iter(shapes.iter().map(with_shape));
    launches.insert(1, Bindings::new());
    // The most constants come first. A problem that allows fewer passes over those.
    let levels =
        draft.done.constants.iter().map(|(_, level)| *level).chain([0]).sorted().rev().dedup();
    let hints =
        launches.into_iter().cartesian_product(levels.collect_vec()).map(|(mut hint, level)| {
            hint.extend(draft.likely.clone());
            hint.insert(names::CONSTANTS.into(), level.into());
            hint.retain(|name, _| draft.has_parameter(name));
            hint
        });
    hints.filter(|hint| !hint.is_empty()).unique_by(farm_expr::identity).collect()
}

//! Draws a well-typed kernel at random. It aims at a legal one, and `repair` sees to the rest.

mod expressions;
mod frame;
mod functions;
mod places;
mod sharing;
mod statements;
mod values;

use rand::Rng;
use rand_chacha::ChaCha8Rng;

use crate::mix::{Feature, Mix, Support};
use crate::shape::Shape;
use crate::tree::{Kernel, Origin, Variable, VariableId};
use crate::types::{Space, Type};

struct Drawer<'a> {
    random: &'a mut ChaCha8Rng,
    mix: &'a Mix,
    kernel: Kernel,
    /// What the next statement can name, the latest last.
    visible: Vec<Visible>,
    context: Context,
    /// Types that are used more than once, so that one variable can be assigned to another.
    records: Vec<Type>,
    statements_left: usize,
    labels: usize,
    /// The kernel's variables for a work-item's number in the launch and in its group.
    ids: [VariableId; 2],
    /// An output that any statement of the kernel can leave a mark in.
    trace: VariableId,
}

#[derive(Clone, Copy)]
struct Visible {
    id: VariableId,
    is_writable: bool,
    /// All work-items of a group see the same value.
    is_uniform: bool,
    /// For a pointer: how many elements lie behind it.
    reach: usize,
}

/// Where the next statement stands.
#[derive(Clone, Default)]
struct Context {
    /// Some work-items of a group may get here without the others.
    is_divergent: bool,
    /// The expression that is being drawn must be the same for a whole group.
    wants_uniform: bool,
    is_in_function: bool,
    result: Option<Type>,
    is_in_loop: bool,
    /// The innermost loop has a barrier, or may get one.
    is_in_uniform_loop: bool,
    labels: Vec<usize>,
    depth: usize,
}

pub fn kernel(random: &mut ChaCha8Rng, mix: &Mix, support: &Support) -> Kernel {
    let kernel = Kernel {
        variables: Vec::new(),
        functions: Vec::new(),
        body: Vec::new(),
        shape: shape(random, mix, support),
        states_group_size: mix.has(Feature::Options) && random.random_bool(0.3),
        options: mix.options.clone(),
    };
    let statements_left = random.random_range(mix.statements / 2..=mix.statements);
    let mut drawer = Drawer {
        random,
        mix,
        kernel,
        visible: Vec::new(),
        context: Context::default(),
        records: Vec::new(),
        statements_left,
        labels: 0,
        ids: [0; 2],
        trace: 0,
    };
    drawer.kernel.body = drawer.body();
    drawer.kernel
}

fn shape(random: &mut ChaCha8Rng, mix: &Mix, support: &Support) -> Shape {
    let is_varied = mix.has(Feature::Dimensions);
    let dimensions = if is_varied { random.random_range(1..=3) } else { 1 };
    let sizes: &[usize] = match dimensions {
        1 => &[1, 2, 3, 4, 4, 5, 7, 8, 8, 12, 16, 16, 17, 32, 33, 64],
        2 => &[1, 2, 3, 4, 5, 8, 16],
        _ => &[1, 2, 2, 3, 4],
    };
    let mut shape = Shape { dimensions, local: [1; 3], groups: [1; 3], offset: [0; 3] };
    for axis in 0..dimensions {
        let room = support.most_group_items.min(Shape::MOST_GROUP_ITEMS) / shape.group_items();
        let size = sizes[random.random_range(0..sizes.len())];
        shape.local[axis] = size.min(room).min(support.most_local_sizes[axis]).max(1);
    }
    for axis in 0..dimensions {
        shape.groups[axis] = if shape.items() <= 48 { random.random_range(1..=2) } else { 1 };
        if is_varied && random.random_bool(0.2) {
            shape.offset[axis] = random.random_range(1..10);
        }
    }
    shape
}

impl Visible {
    fn writable(id: VariableId) -> Self {
        Self { id, is_writable: true, is_uniform: false, reach: 1 }
    }

    fn fixed(id: VariableId, is_uniform: bool) -> Self {
        Self { id, is_writable: false, is_uniform, reach: 1 }
    }
}

impl Drawer<'_> {
    fn chance(&mut self, probability: f64) -> bool {
        self.random.random_bool(probability)
    }

    fn maybe(&mut self, feature: Feature, probability: f64) -> bool {
        self.mix.has(feature) && self.chance(probability)
    }

    fn below(&mut self, limit: usize) -> usize {
        self.random.random_range(0..limit)
    }

    fn one_of<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// Each choice comes with its weight.
    fn weighted<T: Copy>(&mut self, choices: &[(usize, T)]) -> T {
        let mut left = self.below(choices.iter().map(|(weight, _)| weight).sum());
        let is_chosen =
            |(weight, _): &&(usize, T)| left.checked_sub(*weight).map(|rest| left = rest).is_none();
        choices.iter().find(is_chosen).expect("the weights add up to more").1
    }

    /// The weight, or none if the mix lacks the feature.
    fn weight(&self, feature: Feature, weight: usize) -> usize {
        if self.mix.has(feature) { weight } else { 0 }
    }

    fn private(&mut self, stem: &'static str, ty: Type) -> VariableId {
        self.kernel.add(Variable::new(stem, ty, Space::Private, Origin::Declared))
    }

    /// Draws something in a changed context, and forgets what that declares.
    fn within<T>(
        &mut self,
        change: impl FnOnce(&mut Context),
        draw: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let outer = self.context.clone();
        let visible = self.visible.len();
        change(&mut self.context);
        let drawn = draw(self);
        self.context = outer;
        self.visible.truncate(visible);
        drawn
    }
}

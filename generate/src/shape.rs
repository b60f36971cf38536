//! A launch's work-items, and what a kernel can ask about them.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub dimensions: usize,
    /// Past `dimensions`, these and `groups` are one, and `offset` is zero.
    pub local: [usize; 3],
    pub groups: [usize; 3],
    pub offset: [usize; 3],
}

/// Each has the type `uint`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Query {
    Along(Measure, usize),
    /// A work-item's number in the launch, over all dimensions and from zero.
    Item,
    /// Its number in its group.
    LocalItem,
    /// How many work-items the launch has.
    Items,
    GroupItems,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Measure {
    GlobalId,
    LocalId,
    GroupId,
    LocalSize,
    GlobalSize,
    NumGroups,
    GlobalOffset,
}

impl Shape {
    /// The interpreter has one bit for each work-item of a group.
    pub(crate) const MOST_GROUP_ITEMS: usize = 128;

    pub fn global(&self) -> [usize; 3] {
        [0, 1, 2].map(|axis| self.local[axis] * self.groups[axis])
    }

    pub fn items(&self) -> usize {
        self.global().iter().product()
    }

    pub(crate) fn group_items(&self) -> usize {
        self.local.iter().product()
    }

    pub(crate) fn answer(&self, query: Query, group: usize, local_item: usize) -> usize {
        let along = |number: usize, sizes: &[usize; 3], axis: usize| {
            number / sizes[..axis].iter().product::<usize>() % sizes[axis]
        };
        let local_id = |axis| along(local_item, &self.local, axis);
        let group_id = |axis| along(group, &self.groups, axis);
        let position = |axis| group_id(axis) * self.local[axis] + local_id(axis);
        match query {
            Query::Along(Measure::GlobalId, axis) => position(axis) + self.offset[axis],
            Query::Along(Measure::LocalId, axis) => local_id(axis),
            Query::Along(Measure::GroupId, axis) => group_id(axis),
            Query::Along(Measure::LocalSize, axis) => self.local[axis],
            Query::Along(Measure::GlobalSize, axis) => self.global()[axis],
            Query::Along(Measure::NumGroups, axis) => self.groups[axis],
            Query::Along(Measure::GlobalOffset, axis) => self.offset[axis],
            Query::Item => {
                let [width, height, _] = self.global();
                position(0) + width * (position(1) + height * position(2))
            }
            Query::LocalItem => local_item,
            Query::Items => self.items(),
            Query::GroupItems => self.group_items(),
        }
    }
}

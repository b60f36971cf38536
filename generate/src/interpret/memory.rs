//! The memory of one launch, which notices reads of unwritten bytes, and races.

use std::ops::Range;

use crate::operation::Atomic;
use crate::tree::{Kernel, Origin, VariableId};
use crate::types::Space;

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    /// Atomic operations of one family, whose results nobody looks at.
    Combine(Atomic),
    Write,
}

/// All accesses to one byte that have no order among them.
#[derive(Clone, Copy, Default)]
enum Accesses {
    #[default]
    None,
    ByOne(u16, Access),
    ByMany(Access),
}

#[derive(Clone, Copy, Default)]
struct History {
    /// No barrier orders one group's accesses with another's.
    of_groups: Accesses,
    /// Those of one group's work-items, since its last barrier.
    of_items: Accesses,
    epoch: u32,
}

/// One range of addresses holds what all groups share, then local memory, and then each work-item's own.
pub struct Memory {
    bytes: Vec<u8>,
    is_written: Vec<bool>,
    /// For each byte that is not private.
    histories: Vec<History>,
    /// Each variable's first address, and how much further it lies for each work-item.
    homes: Vec<(usize, usize)>,
    local_start: usize,
    group: usize,
    /// How many barriers and groups have begun.
    global_epoch: u32,
    local_epoch: u32,
}

impl Accesses {
    /// `None` if that is a race.
    fn and(self, who: usize, new: Access) -> Option<Self> {
        match self {
            Self::None => Some(Self::ByOne(who as u16, new)),
            Self::ByOne(only, old) if usize::from(only) == who => {
                Some(Self::ByOne(only, if old == new { old } else { Access::Write }))
            }
            Self::ByOne(_, old) | Self::ByMany(old) => {
                (old == new && new != Access::Write).then_some(Self::ByMany(new))
            }
        }
    }
}

impl Memory {
    pub fn new(kernel: &Kernel) -> Self {
        let mut bytes = Vec::new();
        let mut homes = vec![(0, 0); kernel.variables.len()];
        let mentioned = kernel.mentioned();
        let mut lay_out = |wanted: fn(Space, Origin) -> bool, is_private: bool| {
            for &id in &mentioned {
                let variable = &kernel.variables[id];
                if wanted(variable.space, variable.origin) {
                    let own = variable.initial_bytes(&kernel.shape);
                    homes[id] = (bytes.len(), if is_private { own.len() } else { 0 });
                    bytes.extend(own.repeat(if is_private {
                        kernel.shape.group_items()
                    } else {
                        1
                    }));
                }
            }
            bytes.len()
        };
        let local_start =
            lay_out(|space, origin| space != Space::Local && origin != Origin::Declared, false);
        let private_start = lay_out(|space, _| space == Space::Local, false);
        let end = lay_out(|_, origin| origin == Origin::Declared, true);
        Self {
            bytes,
            is_written: vec![true; end],
            histories: vec![History::default(); private_start],
            homes,
            local_start,
            group: 0,
            global_epoch: 0,
            local_epoch: 0,
        }
    }

    pub fn begin_group(&mut self, group: usize) {
        self.group = group;
        self.is_written[self.local_start..].fill(false);
        self.histories[self.local_start..].fill(History::default());
        self.pass_barrier(true, true);
    }

    pub fn pass_barrier(&mut self, orders_local: bool, orders_global: bool) {
        self.local_epoch += u32::from(orders_local);
        self.global_epoch += u32::from(orders_global);
    }

    pub fn address(&self, variable: VariableId, item: usize) -> usize {
        let (first, stride) = self.homes[variable];
        first + item * stride
    }

    /// `None` if the access is a race.
    pub fn note(&mut self, range: Range<usize>, item: usize, access: Access) -> Option<()> {
        let epoch =
            if range.start < self.local_start { self.global_epoch } else { self.local_epoch };
        for history in self.histories.get_mut(range).into_iter().flatten() {
            let recent = if history.epoch == epoch { history.of_items } else { Accesses::None };
            let of_groups = history.of_groups.and(self.group, access)?;
            *history = History { of_groups, of_items: recent.and(item, access)?, epoch };
        }
        Some(())
    }

    /// `None` if a byte has not been written.
    pub fn read(&self, range: Range<usize>) -> Option<&[u8]> {
        self.is_written[range.clone()].iter().all(|is| *is).then(|| &self.bytes[range])
    }

    pub fn write(&mut self, range: Range<usize>) -> &mut [u8] {
        self.is_written[range.clone()].fill(true);
        &mut self.bytes[range]
    }

    /// Unwritten bytes, such as padding, stay so in the copy.
    pub fn copy(&mut self, from: Range<usize>, to: usize) {
        self.bytes.copy_within(from.clone(), to);
        self.is_written.copy_within(from, to);
    }
}

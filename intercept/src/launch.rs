//! One launch of a kernel, without the contents of its memory.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::codec::encoded;

const IMAGE_1D_BUFFER: u64 = 0x10f6;
const IMAGE_ARRAYS: [u64; 2] = [0x10f3, 0x10f5];

encoded! {
    struct Launch {
        /// Counts the launches of its process, from one.
        number: u64,
        /// The recorder's id of the kernel.
        kernel: u64,
        global: Vec<u64>,
        local: Vec<u64>,
        offset: Vec<u64>,
        arguments: Vec<Argument>,
    }
}

encoded! {
    enum Argument {
        /// No function that has a hook has set it.
        Unset,
        Value { bytes: Vec<u8> },
        /// It was given as a size alone: local memory, or else a null buffer.
        Size { bytes: u64 },
        Sampler { normalized: bool, addressing: u64, filter: u64 },
        Memory { memory: Memory },
        SvmPointer,
        Pipe,
    }
}

encoded! {
    /// A buffer, a part of one, or an image.
    struct Memory {
        /// Names the buffer or the image that holds its bytes, within its process.
        root: u64,
        offset: u64,
        bytes: u64,
        image: Option<Image>,
    }
}

encoded! {
    /// In OpenCL's constants.
    struct Image {
        kind: u64,
        order: u64,
        channel_type: u64,
        /// Its sizes, and then its layers.
        extents: Vec<u64>,
    }
}

impl Image {
    pub fn is_in_buffer(&self) -> bool {
        self.kind == IMAGE_1D_BUFFER
    }

    /// All of it, as OpenCL's copies take that.
    pub fn region(&self) -> [usize; 3] {
        [0, 1, 2].map(|axis| self.extents.get(axis).map_or(1, |extent| *extent as usize))
    }

    pub fn is_array(&self) -> bool {
        IMAGE_ARRAYS.contains(&self.kind)
    }
}

impl Memory {
    fn end(&self) -> u64 {
        self.offset + self.bytes
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.root == other.root && self.offset < other.end() && other.offset < self.end()
    }

    pub fn holds(&self, part: &Self) -> bool {
        self.root == part.root && self.offset <= part.offset && part.end() <= self.end()
    }
}

impl Launch {
    pub fn memories(&self) -> impl Iterator<Item = &Memory> {
        self.arguments.iter().filter_map(|argument| match argument {
            Argument::Memory { memory } => Some(memory),
            _ => None,
        })
    }

    /// The memory whose contents are recorded. Arguments that overlap lie in one region.
    pub fn regions(&self) -> Vec<Memory> {
        let mut sorted: Vec<_> = self.memories().cloned().collect();
        sorted.sort_by_key(|memory| (memory.root, memory.offset));
        let mut regions: Vec<Memory> = Vec::new();
        for mut memory in sorted {
            memory.image.take_if(|image| image.is_in_buffer());
            match regions.last_mut() {
                Some(last) if last.root == memory.root && memory.offset < last.end() => {
                    last.bytes = last.end().max(memory.end()) - last.offset;
                }
                _ => regions.push(memory),
            }
        }
        regions
    }

    pub fn work_items(&self) -> u64 {
        self.global.iter().copied().fold(1, u64::saturating_mul)
    }

    /// Keys for its sizes, and for its sizes and scalars together.
    pub(crate) fn shape_and_variant(&self) -> (u64, u64) {
        let mut hasher = DefaultHasher::new();
        (&self.global, &self.local).hash(&mut hasher);
        self.memories().for_each(|memory| (memory.bytes, &memory.image).hash(&mut hasher));
        let shape = hasher.finish();
        self.offset.hash(&mut hasher);
        let scalars = self.arguments.iter().filter(|own| !matches!(own, Argument::Memory { .. }));
        scalars.for_each(|argument| argument.hash(&mut hasher));
        (shape, hasher.finish())
    }
}

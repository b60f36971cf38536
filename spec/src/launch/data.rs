//! A trial's memory, and where its right answers come from.

use farm_data::blas::BlasCall;
use farm_data::gemm::GemmProblem;
use farm_data::{Buffer, Element, Fill, Image, Record, Role, View};
use farm_model::Digest;
use serde::{Deserialize, Serialize};

use super::Commands;
use crate::requirement::Requirement;

/// Inputs and right answers. Launches with equal data share one copy of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Data {
    pub buffers: Vec<Buffer>,
    pub reference: Option<Reference>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub views: Vec<View>,
    /// What the device must have, where only its driver can tell.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requires: Vec<Requirement>,
    /// The data's random values are a second draw. An agent sets this for itself.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_second_draw: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reference {
    Kernel(Commands),
    /// Computed on the host from the first three buffers: A, B and C.
    Gemm(GemmProblem),
    /// Computed on the host from the buffers that have its operands' names.
    Blas(BlasCall),
}

/// What buffers and views have in common.
#[derive(Clone, Copy)]
pub struct Memory<'a> {
    pub name: &'a str,
    pub element: Element,
    pub bytes: usize,
    pub image: Option<&'a Image>,
    pub record: Option<&'a Record>,
    /// The buffer that holds its bytes, and where in that they start.
    pub buffer: usize,
    pub offset: usize,
}

impl Data {
    /// The outputs are then compared with nothing.
    pub fn remove_answers(&mut self) {
        self.reference = None;
        for buffer in &mut self.buffers {
            buffer.expected = None;
            buffer.reference_length = None;
            buffer.role = Role::Scratch;
        }
    }

    pub fn for_call(call: BlasCall, element: Element) -> Self {
        let buffers = call.buffers(element);
        Self { buffers, reference: Some(Reference::Blas(call)), ..Self::default() }
    }

    /// For a reference on the host: the buffers that it reads, with its output last.
    pub fn host_operands(&self) -> Option<Vec<usize>> {
        match self.reference.as_ref()? {
            Reference::Kernel(_) => None,
            Reference::Gemm(_) => Some(vec![0, 1, 2]),
            Reference::Blas(call) if call.routine.has_answer() => call.find_operands(&self.buffers),
            Reference::Blas(_) => None,
        }
    }

    /// The right output, from the contents of [`Self::host_operands`].
    pub fn solve_on_host(&self, operands: &[&[u8]]) -> Option<Vec<u8>> {
        let element = self.buffers[self.host_operands()?[0]].element;
        match self.reference.as_ref()? {
            Reference::Kernel(_) => None,
            Reference::Gemm(gemm) => {
                Some(gemm.solve(element, operands[0], operands[1], operands[2]))
            }
            Reference::Blas(call) => call.solve(element, operands),
        }
    }

    pub fn bytes(&self) -> usize {
        self.buffers.iter().map(Buffer::bytes).sum()
    }

    /// `index` counts the buffers, and then the views.
    pub fn memory(&self, index: usize) -> Memory<'_> {
        if let Some(own @ &Buffer { ref name, element, .. }) = self.buffers.get(index) {
            let image = own.image.as_ref();
            let record = own.record.as_ref();
            let bytes = own.bytes();
            return Memory { name, element, bytes, image, record, buffer: index, offset: 0 };
        }
        let &View { ref name, buffer, offset, bytes, element, ref image } =
            &self.views[index - self.buffers.len()];
        let record = self.buffers[buffer].record.as_ref().filter(|_| image.is_none());
        Memory { name, element, bytes, image: image.as_ref(), record, buffer, offset }
    }

    pub fn memories(&self) -> impl Iterator<Item = Memory<'_>> {
        (0..self.buffers.len() + self.views.len()).map(|index| self.memory(index))
    }

    pub fn reference_commands(&self) -> Option<&Commands> {
        match &self.reference {
            Some(Reference::Kernel(commands)) => Some(commands),
            _ => None,
        }
    }

    /// The data as the reference has it. Configurations that differ only in the size of their
    /// scratch space give the same, and so share one fixture.
    pub fn for_reference(&self) -> Self {
        let mut data = self.clone();
        for buffer in &mut data.buffers {
            buffer.length = buffer.reference_length.unwrap_or(buffer.length);
        }
        data
    }

    /// What the random values of the buffer at `index` are drawn from.
    pub fn seed_of(&self, index: usize) -> usize {
        index | usize::from(self.is_second_draw) << 24
    }

    /// The same with other random inputs, if it has any and a kernel works out an answer. An answer
    /// that the spec gives is for the first draw only.
    pub fn second_draw(&self) -> Option<Self> {
        self.reference_commands()?;
        self.buffers.iter().find(|buffer| buffer.fill.is_random())?;
        let mut second = Self { is_second_draw: true, ..self.clone() };
        for buffer in &mut second.buffers {
            buffer.output &= buffer.expected.take().is_none();
        }
        second.buffers.iter().any(|buffer| buffer.output).then_some(second)
    }

    /// For when the reference does not build. It may share its source with a starting configuration
    /// that does not compile; with the trial's macros it compiles if the trial does.
    pub fn with_macros_of(&self, trial: &Commands) -> Option<Self> {
        let mut reference = self.reference_commands()?.clone();
        let mut is_shared = false;
        for own in reference.programs_mut() {
            if let Some(same) = trial.programs().iter().find(|program| program.source == own.source)
            {
                (*own, is_shared) = (same.clone(), true);
            }
        }
        is_shared.then(|| Self { reference: Some(Reference::Kernel(reference)), ..self.clone() })
    }

    /// The uploaded arrays and reference sources that the data is made from.
    pub fn blobs(&self) -> Vec<&Digest> {
        let sources = self.reference_commands().into_iter().flat_map(Commands::blobs);
        sources.chain(self.buffers.iter().flat_map(Buffer::fills).filter_map(Fill::blob)).collect()
    }
}

impl Memory<'_> {
    /// The size of an element, or of a struct.
    pub fn item_bytes(&self) -> usize {
        self.record.map_or(self.element.size(), |record| record.size)
    }

    /// The one type of all its scalars. `None` for structs.
    pub fn scalar(&self) -> Option<Element> {
        match self.record.map(|record| &record.fields[..]) {
            None => Some(self.element),
            Some([vector]) if vector.name.is_empty() => Some(vector.element),
            Some(_) => None,
        }
    }

    pub fn holds_the_type_of(&self, other: &Self) -> bool {
        match (self.record, other.record) {
            (Some(own), Some(other)) => own.is_like(other),
            (None, None) => self.element == other.element,
            _ => false,
        }
    }

    /// Whether one can stand in for the other.
    pub fn is_like(&self, other: &Self) -> bool {
        self.holds_the_type_of(other) && (self.bytes, self.image) == (other.bytes, other.image)
    }
}

impl std::fmt::Display for Memory<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { name, element, .. } = self;
        let count = self.bytes / self.item_bytes();
        match (self.image, self.record) {
            (Some(image), _) => {
                let extents: Vec<_> = image.extents().collect();
                let normalized = if image.normalized { "normalised " } else { "" };
                let order = image.order;
                write!(f, "`{name}` (an image of {extents:?}, {normalized}{element} {order})")
            }
            (_, Some(record)) => match self.scalar() {
                Some(scalar) => write!(f, "`{name}` ({count} of {scalar}3)"),
                None => write!(f, "`{name}` ({count} structs of {} bytes)", record.size),
            },
            _ => write!(f, "`{name}` ({count} of {element})"),
        }
    }
}

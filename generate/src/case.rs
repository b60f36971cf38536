//! A legal kernel with its right answer, and all that it takes to launch it.

use crate::interpret::{self, Answer};
use crate::mix::LANGUAGES;
use crate::number::Scalar;
use crate::operation::{Builtin, Operation};
use crate::print::{self, Names};
use crate::shape::Shape;
use crate::traits::{self, Traits};
use crate::tree::{Kernel, Node};
use crate::types::{Space, Type};

#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    pub(crate) kernel: Kernel,
    pub(crate) answer: Answer,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    pub name: String,
    pub kind: ArgumentKind,
    /// `uchar` for a buffer of structs.
    pub scalar: Scalar,
    /// Little-endian. Of local memory only their number counts.
    pub bytes: Vec<u8>,
    /// What an output must end as.
    pub expected: Option<Vec<u8>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ArgumentKind {
    Scalar,
    Buffer,
    Local,
}

impl Case {
    /// `None` unless every conforming driver must accept the kernel, and give one and the same answer.
    pub(crate) fn new(kernel: Kernel) -> Option<Self> {
        let answer = kernel.is_well_formed().then(|| interpret::answer(&kernel))?.ok()?;
        (!answer.outputs.is_empty()).then_some(Self { kernel, answer })
    }

    /// Its kernel's name in a [`program`] of `count` cases.
    pub fn kernel_name(position: usize, count: usize) -> String {
        format!("test{}", suffix(position, count))
    }

    pub fn shape(&self) -> Shape {
        self.kernel.shape
    }

    pub fn options(&self) -> String {
        self.kernel.options.join(" ")
    }

    /// The version of OpenCL that it needs, if 1.1 will not do.
    pub fn least_version(&self) -> Option<(u32, u32)> {
        let popcount = Node::Operation(Operation::Builtin(Builtin::Popcount));
        let counts_bits = self.kernel.expressions().iter().any(|expr| expr.node == popcount);
        let named = LANGUAGES.iter().filter(|(option, _)| self.kernel.options.contains(option));
        let needed = named.map(|(_, version)| *version).chain(counts_bits.then_some((1, 2)));
        needed.max().filter(|version| *version > (1, 1))
    }

    pub fn lines(&self) -> usize {
        program(&[self]).lines().count()
    }

    pub fn arguments(&self) -> Vec<Argument> {
        let argument = |(id, name): (usize, String)| {
            let variable = Some(&self.kernel.variables[id]).filter(|own| own.is_argument())?;
            let kind = match variable.space {
                Space::Private => ArgumentKind::Scalar,
                Space::Local => ArgumentKind::Local,
                Space::Global | Space::Constant => ArgumentKind::Buffer,
            };
            let number = variable.ty.element().unwrap_or(&variable.ty).number();
            let scalar = number.map_or(Scalar::Uchar, |number| number.scalar);
            let bytes = variable.initial_bytes(&self.kernel.shape);
            Some(Argument {
                name,
                kind,
                scalar,
                bytes,
                expected: self.answer.outputs.get(&id).cloned(),
            })
        };
        Names::of(&self.kernel, "").variables.into_iter().filter_map(argument).collect()
    }

    /// All the traits that it has.
    pub fn traits(&self) -> Traits {
        traits::all(&self.kernel, self.answer.divergence)
    }

    /// The traits by which to know a bug again, where `original` has shrunk to this. Those that only
    /// shrinking has brought in do not count.
    pub fn signature(&self, original: &Self) -> Traits {
        let own = traits::sorted(&self.kernel, self.answer.divergence);
        let original = original.traits();
        // Nearly every kernel needs some plain arithmetic, so that counts only where there is nothing else.
        Some(&own.notable & &original)
            .filter(|notable| !notable.is_empty())
            .unwrap_or(&own.plain & &original)
    }

    pub fn uses(&self, scalar: Scalar) -> bool {
        let kernel = &self.kernel;
        let mut is_used = false;
        let mut look = |ty: &Type| is_used |= ty.number().is_some_and(|own| own.scalar == scalar);
        kernel.mentioned().into_iter().for_each(|id| kernel.variables[id].ty.visit(&mut look));
        let makes_a_type =
            |node: &Node| !matches!(node, Node::Index | Node::Member(_) | Node::Variable(_));
        let others = kernel.expressions().into_iter().filter(|expr| makes_a_type(&expr.node));
        others.filter_map(|expr| kernel.type_of(expr)).for_each(|ty| look(&ty));
        is_used
    }
}

fn suffix(position: usize, count: usize) -> String {
    if count == 1 { String::new() } else { format!("_{position}") }
}

/// One source with a kernel for each case.
pub fn program(cases: &[&Case]) -> String {
    let uses = |scalar| cases.iter().any(|case| case.uses(scalar));
    let mut source = String::new();
    if uses(Scalar::Double) {
        source += "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n";
    }
    // Otherwise a product and a sum may be rounded once or twice.
    if uses(Scalar::Double) || uses(Scalar::Float) {
        source += "#pragma OPENCL FP_CONTRACT OFF\n";
    }
    let text = |(position, case): (usize, &&Case)| {
        print::text(&case.kernel, &suffix(position, cases.len()))
    };
    source.extend(cases.iter().enumerate().map(text));
    source
}

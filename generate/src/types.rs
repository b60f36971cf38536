//! The types of variables, and how OpenCL lays them out.

use crate::number::Number;
use crate::shape::Shape;

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Space {
    Private,
    Local,
    Global,
    Constant,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Number(Number),
    Array(Box<Type>, Length),
    Record(Record),
    Pointer(Space, Box<Type>),
}

/// A length that follows the launch lets the launch shrink.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Length {
    Fixed(usize),
    Items,
    GroupItems,
}

/// A struct or a union. Two with the same members are the same type.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// A union's members are integers of one total size, so that each fills it.
    pub is_union: bool,
    pub members: Vec<Type>,
}

impl Length {
    pub fn within(self, shape: &Shape) -> usize {
        match self {
            Self::Fixed(length) => length,
            Self::Items => shape.items(),
            Self::GroupItems => shape.group_items(),
        }
    }
}

impl Record {
    pub fn offset(&self, member: usize, shape: &Shape) -> usize {
        if self.is_union {
            return 0;
        }
        let after = |end: usize, ty: &Type| end.next_multiple_of(ty.alignment()) + ty.bytes(shape);
        let end = self.members[..member].iter().fold(0, after);
        end.next_multiple_of(self.members[member].alignment())
    }
}

impl Type {
    pub fn array(self, length: Length) -> Self {
        Self::Array(self.into(), length)
    }

    pub fn number(&self) -> Option<Number> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }

    /// What an index into it gives.
    pub fn element(&self) -> Option<&Self> {
        match self {
            Self::Array(element, _) | Self::Pointer(_, element) => Some(element),
            Self::Number(_) | Self::Record(_) => None,
        }
    }

    pub fn is_pointer(&self) -> bool {
        matches!(self, Self::Pointer(..))
    }

    /// Pointers take no room, since the interpreter keeps them apart from memory.
    pub fn bytes(&self, shape: &Shape) -> usize {
        match self {
            Self::Number(number) => number.bytes(),
            Self::Array(element, length) => element.bytes(shape) * length.within(shape),
            Self::Record(record) => {
                let last = record.members.len() - 1;
                let end = record.offset(last, shape) + record.members[last].bytes(shape);
                end.next_multiple_of(self.alignment())
            }
            Self::Pointer(..) => 0,
        }
    }

    fn alignment(&self) -> usize {
        match self {
            Self::Number(number) => number.bytes(),
            Self::Array(element, _) => element.alignment(),
            Self::Record(record) => record.members.iter().map(Self::alignment).fold(1, usize::max),
            Self::Pointer(..) => 1,
        }
    }

    /// What an initialiser lists, each with its offset.
    pub fn parts(&self, shape: &Shape) -> Vec<(&Self, usize)> {
        match self {
            Self::Number(_) | Self::Pointer(..) => Vec::new(),
            Self::Array(element, length) => {
                let size = element.bytes(shape);
                (0..length.within(shape)).map(|index| (&**element, index * size)).collect()
            }
            Self::Record(record) => {
                let listed = if record.is_union { 1 } else { record.members.len() };
                (0..listed).map(|at| (&record.members[at], record.offset(at, shape))).collect()
            }
        }
    }

    /// Visits the types that it is made of, and then itself.
    pub fn visit<'a>(&'a self, visitor: &mut impl FnMut(&'a Self)) {
        match self {
            Self::Number(_) => {}
            Self::Array(element, _) | Self::Pointer(_, element) => element.visit(visitor),
            Self::Record(record) => record.members.iter().for_each(|own| own.visit(visitor)),
        }
        visitor(self);
    }
}

impl From<Number> for Type {
    fn from(number: Number) -> Self {
        Self::Number(number)
    }
}

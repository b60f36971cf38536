//! Lays structs out as OpenCL C does.

use super::record::{MAX_FIELDS, MAX_RECORD_BYTES};
use super::{Element, Field, Record};

/// A type, with a `T` for each of its fields.
#[derive(Clone)]
pub struct Layout<T> {
    pub size: usize,
    pub alignment: usize,
    /// Their names are paths, such as `.body[1].mass`.
    members: Vec<(Field, T)>,
}

impl<T: Clone> Layout<T> {
    /// A scalar or a vector. One of three takes the room of four.
    pub fn vector(element: Element, lanes: usize, tag: T) -> Self {
        let size = lanes.next_power_of_two() * element.size();
        let field =
            Field { name: String::new(), element, count: lanes, offset: 0, tolerance: None };
        Self { size, alignment: size, members: vec![(field, tag)] }
    }

    /// A struct with no members yet.
    pub fn open() -> Self {
        Self::padding(0)
    }

    pub fn padding(size: usize) -> Self {
        Self { size, alignment: 1, members: Vec::new() }
    }

    pub fn push(&mut self, name: &str, member: &Self, is_packed: bool) -> Result<(), String> {
        self.place(&format!(".{name:.64}"), member, if is_packed { 1 } else { member.alignment })
    }

    /// Adds a member that starts at `offset`, whatever its alignment.
    pub fn push_at(&mut self, name: &str, member: &Self, offset: usize) -> Result<(), String> {
        if offset < self.size {
            return Err(format!("the fields before this one end at byte {}", self.size));
        }
        self.size = offset;
        self.push(name, member, true)
    }

    /// Ends a struct that has this size, whatever its alignment.
    pub fn close_at(self, size: usize) -> Result<Self, String> {
        check_limits(size, 0)?;
        if size < self.size.max(1) {
            return Err(format!("the struct's fields take {} bytes", self.size));
        }
        Ok(Self { size, alignment: self.alignment.min(1 << size.trailing_zeros()), ..self })
    }

    /// Ends a struct, with the padding that aligns the next one in an array.
    pub fn close(self) -> Self {
        Self { size: self.size.next_multiple_of(self.alignment), ..self }
    }

    pub fn array(mut self, length: usize) -> Result<Self, String> {
        check_limits(self.size.max(1).saturating_mul(length), 0)?;
        match &mut self.members[..] {
            [(field, _)] if field.name.is_empty() && field.bytes() == self.size => {
                field.count *= length;
            }
            [] => {}
            _ => {
                let mut array = Self::open();
                (0..length)
                    .try_for_each(|k| array.place(&format!("[{k}]"), &self, self.alignment))?;
                return Ok(array);
            }
        }
        Ok(Self { size: self.size * length, ..self })
    }

    fn place(&mut self, path: &str, member: &Self, alignment: usize) -> Result<(), String> {
        let start = self.size.next_multiple_of(alignment);
        check_limits(start.saturating_add(member.size), self.members.len() + member.members.len())?;
        for (field, tag) in &member.members {
            let name = format!("{path}{}", field.name);
            let offset = start + field.offset;
            self.members.push((Field { name, offset, ..field.clone() }, tag.clone()));
        }
        self.size = start + member.size;
        self.alignment = self.alignment.max(alignment);
        Ok(())
    }

    pub fn finish(self) -> (Record, Vec<T>) {
        let (mut fields, tags): (Vec<Field>, _) = self.members.into_iter().unzip();
        for field in &mut fields {
            field.name = field.name.trim_start_matches('.').to_owned();
        }
        (Record { size: self.size, fields }, tags)
    }
}

fn check_limits(bytes: usize, fields: usize) -> Result<(), String> {
    let limit = MAX_RECORD_BYTES >> 10;
    match bytes <= MAX_RECORD_BYTES && fields <= MAX_FIELDS {
        true => Ok(()),
        false => {
            Err(format!("the struct is past the limit of {MAX_FIELDS} fields and {limit} KiB"))
        }
    }
}

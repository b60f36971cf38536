//! SPIR-V modules: their kernels and specialisation constants.
//!
//! A constant is set by changing its default in the module. That works on drivers without
//! `clSetProgramSpecializationConstant`, and an exported module needs no further call.

mod instructions;
mod signature;

use std::collections::{HashMap, HashSet};

use farm_expr::{Element, Value};
use serde::{Deserialize, Serialize};
use spirv::{MAGIC_NUMBER, Op};

use self::instructions::{
    HEADER_WORDS, KERNEL, SPEC_ID, instructions, literal, scalar_type, signed,
};

/// A job's sources are text, so a module travels as this line and then in hexadecimal.
const HEADING: &str = "SPIR-V\n";

pub struct Module {
    words: Vec<u32>,
    pub kernels: HashSet<String>,
    pub constants: Vec<Constant>,
}

#[derive(Clone)]
pub struct Constant {
    pub id: u32,
    /// The name is empty in a module without debug names.
    pub name: String,
    /// `None` for a truth value. Integers are unsigned, since a kernel's types have no sign.
    element: Option<Element>,
    /// The index of the first word of the constant's instruction.
    position: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Setting {
    pub id: u32,
    pub bits: u64,
}

pub fn is_module_name(name: &str) -> bool {
    [".spv", ".spirv"].iter().any(|ending| name.to_lowercase().ends_with(ending))
}

/// The source text that stands for a module's file.
pub fn as_text(file: &[u8]) -> Result<String, String> {
    Module::read(file).map(|_| format!("{HEADING}{}", hex::encode(file)))
}

impl Module {
    /// Returns `None` if the source is OpenCL C.
    pub fn from_text(source: &str) -> Option<Result<Self, String>> {
        let file = hex::decode(source.strip_prefix(HEADING)?).map_err(|error| error.to_string());
        Some(file.and_then(|file| Self::read(&file)))
    }

    fn read(file: &[u8]) -> Result<Self, String> {
        let (words, rest) = file.as_chunks();
        let mut words: Vec<_> = words.iter().map(|word| u32::from_le_bytes(*word)).collect();
        if words.first() == Some(&MAGIC_NUMBER.swap_bytes()) {
            words.iter_mut().for_each(|word| *word = word.swap_bytes());
        }
        if words.len() < HEADER_WORDS || words[0] != MAGIC_NUMBER || !rest.is_empty() {
            return Err("it is not a binary SPIR-V module".into());
        }
        let mut kernels = HashSet::new();
        let mut constants = Vec::new();
        let mut names = HashMap::new();
        let mut ids = HashMap::new();
        let mut types = HashMap::new();
        let instructions = instructions(&words).ok_or("the SPIR-V module is damaged")?;
        for (position, op, operands) in instructions {
            match (op, operands) {
                (Op::Name, [target, name @ ..]) => drop(names.insert(*target, literal(name))),
                (Op::EntryPoint, [KERNEL, _, name @ ..]) => kernels.extend([literal(name)]),
                (Op::Decorate, [target, SPEC_ID, id]) => ids.extend([(*target, *id)]),
                (Op::TypeInt | Op::TypeFloat, [result, bits, ..]) => {
                    types.extend(scalar_type(op, *bits).map(|element| (*result, element)));
                }
                (Op::SpecConstantTrue | Op::SpecConstantFalse, [_, result]) => {
                    constants.push((*result, None, position));
                }
                (Op::SpecConstant, [of_type, result, value @ ..]) => {
                    let element = types
                        .get(of_type)
                        .filter(|element| element.size().div_ceil(4) == value.len());
                    constants.extend(element.map(|element| (*result, Some(*element), position)));
                }
                _ => {}
            }
        }
        let constant = |(result, element, position)| {
            let name = names.remove(&result).unwrap_or_default();
            Some(Constant { id: *ids.get(&result)?, name, element, position })
        };
        let constants = constants.into_iter().filter_map(constant).collect();
        Ok(Self { words, kernels, constants })
    }

    pub fn has_atomics(&self) -> bool {
        let atomics = Op::AtomicLoad as u32..=Op::AtomicXor as u32;
        let mut all = instructions(&self.words).unwrap_or_default().into_iter();
        all.any(|(_, op, _)| atomics.contains(&(op as u32)))
    }

    pub fn narrowest_real(&self) -> Option<Element> {
        let all = instructions(&self.words).unwrap_or_default().into_iter();
        let reals = all.filter(|(_, op, _)| *op == Op::TypeFloat);
        reals
            .filter_map(|(_, op, operands)| scalar_type(op, *operands.get(1)?))
            .min_by_key(|real| real.size())
    }

    /// The module's file, with these values as its constants' defaults.
    pub fn specialised(mut self, settings: &[Setting]) -> Vec<u8> {
        for Constant { id, element, position, .. } in &self.constants {
            let Some(Setting { bits, .. }) = settings.iter().find(|setting| setting.id == *id)
            else {
                continue;
            };
            let instruction = &mut self.words[*position..];
            match element {
                None if *bits == 0 => instruction[0] = 3 << 16 | Op::SpecConstantFalse as u32,
                None => instruction[0] = 3 << 16 | Op::SpecConstantTrue as u32,
                Some(element) => {
                    let words = element.size().div_ceil(4);
                    let value = [*bits as u32, (bits >> 32) as u32];
                    instruction[3..][..words].copy_from_slice(&value[..words]);
                }
            }
        }
        self.words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }
}

impl Constant {
    pub fn named(&self, name: &str) -> Self {
        Self { name: name.to_owned(), ..*self }
    }

    pub fn set_to(&self, value: &Value) -> Result<Setting, String> {
        let bytes = match self.element {
            None => value.as_i64().filter(|n| (0..=1).contains(n)).map(|n| vec![n as u8]),
            Some(element) => element.encode(value).or_else(|| signed(element).encode(value)),
        };
        let of_type = self.element.map_or("bool".into(), |element| signed(element).to_string());
        let id = self.id;
        let cause = || {
            format!("specialisation constant {id} is of type {of_type}, which cannot hold {value}")
        };
        let bits =
            bytes.ok_or_else(cause)?.iter().rfold(0, |bits, byte| bits << 8 | u64::from(*byte));
        Ok(Setting { id, bits })
    }
}

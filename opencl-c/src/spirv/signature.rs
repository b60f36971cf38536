//! The parameters of a module's kernel, as OpenCL C would declare them.

use std::collections::HashMap;

use super::{
    HEADER_WORDS, MODEL_KERNEL, Module, OP_ENTRY_POINT, OP_NAME, OP_TYPE_FLOAT, OP_TYPE_INT,
    literal, scalar_type, signed,
};
use crate::declarations::{Type, Variable};

const OP_TYPE_VECTOR: u32 = 23;
const OP_TYPE_IMAGE: u32 = 25;
const OP_TYPE_SAMPLER: u32 = 26;
const OP_TYPE_POINTER: u32 = 32;
const OP_FUNCTION: u32 = 54;
const OP_FUNCTION_PARAMETER: u32 = 55;
const STORAGE_CLASSES: [(u32, &str); 3] = [(0, "constant"), (4, "local"), (5, "global")];

impl Module {
    pub fn parameters_of(&self, kernel: &str) -> Vec<Variable> {
        let (mut types, mut names) = (HashMap::<u32, Variable>::new(), HashMap::new());
        let (mut wanted, mut is_inside, mut parameters) = (None, false, Vec::new());
        let mut rest = &self.words[HEADER_WORDS..];
        while let Some(first) = rest.first() {
            let instruction;
            (instruction, rest) = rest.split_at((first >> 16) as usize);
            let unknown = || Variable::unnamed(Type::Other(String::new()));
            match (first & 0xffff, &instruction[1..]) {
                (OP_NAME, [target, name @ ..]) => drop(names.insert(*target, literal(name))),
                (OP_ENTRY_POINT, [MODEL_KERNEL, id, name @ ..]) if literal(name) == kernel => {
                    wanted = Some(*id);
                }
                (OP_FUNCTION, [_, id, ..]) => is_inside = wanted == Some(*id),
                (OP_FUNCTION_PARAMETER, [of_type, id]) if is_inside => {
                    let name = names.remove(id).unwrap_or_default();
                    parameters.push(Variable {
                        name,
                        ..types.get(of_type).cloned().unwrap_or_else(unknown)
                    });
                }
                (op, [result, operands @ ..]) => {
                    types.extend(declared_type(op, operands, &types).map(|found| (*result, found)));
                }
                _ => {}
            }
        }
        parameters
    }
}

fn declared_type(op: u32, operands: &[u32], known: &HashMap<u32, Variable>) -> Option<Variable> {
    let inner = |id| known.get(id).map(|variable| variable.of_type.clone());
    Some(Variable::unnamed(match (op, operands) {
        (OP_TYPE_INT | OP_TYPE_FLOAT, [bits, ..]) => {
            Type::Number(signed(scalar_type(op, *bits)?).to_string())
        }
        (OP_TYPE_VECTOR, [scalar, lanes]) => match inner(scalar)? {
            Type::Number(name) => Type::Number(format!("{name:.8}{lanes}")),
            _ => return None,
        },
        (OP_TYPE_IMAGE, [_, dimensions, _, is_array, ..]) => {
            let shape = *["1d", "2d", "3d", "", "", "1d_buffer"].get(*dimensions as usize)?;
            Type::Image(format!("image{shape}{}_t", if *is_array == 1 { "_array" } else { "" }))
        }
        (OP_TYPE_SAMPLER, _) => Type::Sampler,
        (OP_TYPE_POINTER, [class, target]) => {
            let (_, space) = STORAGE_CLASSES.iter().find(|(code, _)| code == class)?;
            // Translators write `char *` for a pointer whose type they have lost.
            let target = inner(target).filter(|it| *it != Type::Number("char".into()));
            let pointee = Variable::unnamed(target.unwrap_or(Type::Void));
            return Some(Variable {
                is_pointer: true,
                qualifiers: vec![(*space).into()],
                ..pointee
            });
        }
        _ => return None,
    }))
}

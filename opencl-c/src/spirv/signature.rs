//! The parameters of a module's kernel, as OpenCL C would declare them.

use std::collections::HashMap;

use spirv::{Dim, Op, StorageClass};

use super::Module;
use super::instructions::{KERNEL, instructions, literal, scalar_type, signed};
use crate::declarations::{Type, Variable};

impl Module {
    pub fn parameters_of(&self, kernel: &str) -> Vec<Variable> {
        let mut types = HashMap::<u32, Variable>::new();
        let mut names = HashMap::new();
        let mut wanted = None;
        let mut is_inside = false;
        let mut parameters = Vec::new();
        let unknown = || Variable::unnamed(Type::Other(String::new()));
        for (_, op, operands) in instructions(&self.words).unwrap_or_default() {
            match (op, operands) {
                (Op::Name, [target, name @ ..]) => drop(names.insert(*target, literal(name))),
                (Op::EntryPoint, [KERNEL, id, name @ ..]) if literal(name) == kernel => {
                    wanted = Some(*id);
                }
                (Op::Function, [_, id, ..]) => is_inside = wanted == Some(*id),
                (Op::FunctionParameter, [of_type, id]) if is_inside => {
                    let name = names.remove(id).unwrap_or_default();
                    let of_type = types.get(of_type).cloned().unwrap_or_else(unknown);
                    parameters.push(Variable { name, ..of_type });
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

fn declared_type(op: Op, operands: &[u32], known: &HashMap<u32, Variable>) -> Option<Variable> {
    let inner = |id| known.get(id).map(|variable| variable.of_type.clone());
    Some(Variable::unnamed(match (op, operands) {
        (Op::TypeInt | Op::TypeFloat, [bits, ..]) => {
            Type::Number(signed(scalar_type(op, *bits)?).to_string())
        }
        (Op::TypeVector, [scalar, lanes]) => match inner(scalar)? {
            Type::Number(name) => Type::Number(format!("{name:.8}{lanes}")),
            _ => return None,
        },
        (Op::TypeImage, [_, dimensions, _, is_array, ..]) => {
            let shape = match Dim::from_u32(*dimensions)? {
                Dim::Dim1D => "1d",
                Dim::Dim2D => "2d",
                Dim::Dim3D => "3d",
                Dim::DimBuffer => "1d_buffer",
                _ => return None,
            };
            Type::Image(format!("image{shape}{}_t", if *is_array == 1 { "_array" } else { "" }))
        }
        (Op::TypeSampler, _) => Type::Sampler,
        (Op::TypePointer, [class, target]) => {
            let space = match StorageClass::from_u32(*class)? {
                StorageClass::UniformConstant => "constant",
                StorageClass::Workgroup => "local",
                StorageClass::CrossWorkgroup => "global",
                _ => return None,
            };
            // Translators write `char *` for a pointer whose type they have lost.
            let target = inner(target).filter(|target| *target != Type::Number("char".into()));
            let pointee = Variable::unnamed(target.unwrap_or(Type::Void));
            return Some(Variable { is_pointer: true, qualifiers: vec![space.into()], ..pointee });
        }
        _ => return None,
    }))
}

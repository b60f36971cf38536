//! A kernel's parameters, written as a spec's arguments.

use farm_opencl_c::declarations::{Type, Variable};
use farm_opencl_c::packing::Packing;
use farm_opencl_c::usage::Body;
use itertools::Itertools;

use super::proposal::{Proposal, axis_of_size};
use crate::declared_layout::struct_layout;

/// Typedefs can nest structs to any size in a few lines.
const MAX_FIELDS: usize = 256;

pub struct Argument {
    pub keys: String,
    pub is_output: bool,
}

fn is_integer(name: &str) -> bool {
    !["half", "float", "double"].iter().any(|real| name.starts_with(real))
}

/// Whether a type needs more than `packed = true` to give its layout. `budget` bounds the search.
fn needs_offsets(of_type: &Type, budget: &mut usize) -> bool {
    let Type::Struct { fields, packing } = of_type else { return false };
    let is_moved = |field: &Variable| {
        *budget = budget.saturating_sub(1);
        field.packing != Packing::default()
            || field.typedef_alignment.is_some()
            || *budget > 0 && needs_offsets(&field.of_type, budget)
    };
    packing.aligned.is_some() || packing.limit > Some(1) || fields.iter().any(is_moved)
}

pub struct Writer<'a> {
    pub proposal: &'a Proposal,
    pub body: &'a Body<'a>,
}

impl Writer<'_> {
    pub fn argument(&self, parameter: &Variable) -> Result<Argument, String> {
        let name = &parameter.name;
        let sizes = &self.proposal.sizes;
        let is_pointer = parameter.points();
        let is_read_only = parameter.is("const") || parameter.is("constant");
        let mut is_output = false;
        let keys = match &parameter.of_type {
            Type::Sampler => {
                r#"type = "sampler", addressing = "clamp_to_edge", filter = "nearest""#.into()
            }
            Type::Image(kind) => {
                is_output = parameter.is("write_only") || parameter.is("read_write");
                if kind.contains("buffer") || kind.contains("depth") || kind.contains("msaa") {
                    return Err(format!("an {kind}"));
                }
                let side = |axis: usize| match sizes.get(axis) {
                    Some(size) if sizes.len() > 1 => format!("{size:?}"),
                    _ => "256".into(),
                };
                let sides = (1..=3).find(|sides| kind.contains(&format!("{sides}d"))).unwrap_or(2);
                let size = (0..sides).map(side).join(", ");
                let layers = kind.contains("array").then(|| format!(", layers = {}", side(sides)));
                let layers = layers.unwrap_or_default();
                let channel = self.body.channel_types(name).next().unwrap_or("float");
                format!(
                    r#"type = "{channel}", image = {{ size = [{size}]{layers}, order = "RGBA" }}, fill = "random""#
                )
            }
            of_type if is_pointer && parameter.is("local") => {
                let local = self.proposal.local.join(" * ");
                let keys = self.type_keys(of_type, None, &mut 0)?;
                format!("{keys}, size = {local:?}, local = true")
            }
            of_type if is_pointer => {
                is_output = !is_read_only && self.body.may_write(name);
                // Constant memory may be as small as 64 KiB.
                let size = if parameter.is("constant") {
                    "1024".into()
                } else {
                    format!("{:?}", sizes.join(" * "))
                };
                let words = Type::Number("uint".into());
                let of_type = if *of_type == Type::Void { &words } else { of_type };
                let keys = self.type_keys(of_type, None, &mut 0)?;
                format!(r#"{keys}, size = {size}, fill = "random""#)
            }
            of_type => self.type_keys(of_type, Some(name), &mut 0)?,
        };
        let output = if is_output { ", output = true" } else { "" };
        Ok(Argument { keys: format!("name = {name:?}, {keys}{output}"), is_output })
    }

    /// With the `name` of something that is passed by value, it gets a value too.
    fn type_keys(
        &self,
        of_type: &Type,
        name: Option<&str>,
        fields_so_far: &mut usize,
    ) -> Result<String, String> {
        match of_type {
            Type::Number(number) => {
                let value = name.map(|name| format!(", value = {}", self.value(name, number)));
                Ok(format!("type = {number:?}{}", value.unwrap_or_default()))
            }
            Type::Struct { fields, packing } => {
                let unknown = "a struct whose layout cannot be worked out";
                let explicit = needs_offsets(of_type, &mut { MAX_FIELDS })
                    .then(|| struct_layout(fields, packing).ok_or(unknown))
                    .transpose()?;
                let field = |(index, field): (usize, &Variable)| {
                    *fields_so_far += 1;
                    if field.is_pointer || *fields_so_far > MAX_FIELDS {
                        return Err(format!(
                            "a struct with a pointer, or with over {MAX_FIELDS} fields"
                        ));
                    }
                    let mut keys =
                        self.type_keys(&field.of_type, name.map(|_| &*field.name), fields_so_far)?;
                    if let Some((_, offsets)) = &explicit {
                        keys += &format!(", offset = {}", offsets[index]);
                    }
                    let size = field.length.map(|length| format!(", size = {length}"));
                    Ok(format!("{{ name = {:?}, {keys}{} }}", field.name, size.unwrap_or_default()))
                };
                let fields = fields
                    .iter()
                    .enumerate()
                    .map(field)
                    .collect::<Result<Vec<_>, _>>()?
                    .join(",\n        ");
                let layout = match &explicit {
                    Some((whole, _)) => format!(", bytes = {}", whole.size),
                    None if packing.is_packed => ", packed = true".into(),
                    None => String::new(),
                };
                Ok(format!("type = \"struct\"{layout}, fields = [\n        {fields},\n    ]"))
            }
            Type::Other(what) | Type::Image(what) => Err(what.clone()),
            Type::Sampler | Type::Void => Err("no plain value".into()),
        }
    }

    /// An integer that bounds a work-item's position, or is named like a size, is one.
    fn value(&self, name: &str, number: &str) -> String {
        let sizes = &self.proposal.sizes;
        let axis = self.body.axis_met(name, &["<", "<=", ">", ">="]);
        match axis.or_else(|| axis_of_size(name, sizes.len())).and_then(|axis| sizes.get(axis)) {
            _ if !is_integer(number) => "0.5".into(),
            Some(size) if number.ends_with("int") || number.ends_with("long") => {
                format!("{size:?}")
            }
            _ if name.to_lowercase().contains("off") => "0".into(),
            _ => "1".into(),
        }
    }
}

//! A family's kernel, written out as an ordinary spec.

use farm_data::Element;
use farm_model::DeviceInfo;

use super::LibraryKernel;

impl LibraryKernel {
    /// The spec is empty for a family without a kernel.
    pub fn spec(&self, device: &DeviceInfo) -> String {
        let Self { family, precision } = *self;
        let Some(kernel) = family.kernel() else { return String::new() };
        let (routine, reference) = kernel.reference;
        let element = precision.element();
        let (parts, scale) = if precision.is_complex() { (2, "[2.0, 0.5]") } else { (1, "2.0") };
        // Kernels take a half scalar as a float.
        let scalar = if element == Element::Half { Element::Float } else { element };
        let argument = |(index, word): (usize, &str)| {
            let keys = match word.split_once('[') {
                Some((name, length)) => {
                    let is_output = routine.operands().last() == Some(&name);
                    let is_input =
                        routine.operands().contains(&name) && (!is_output || routine.updates());
                    let length = length.trim_end_matches(']');
                    let fill = if is_input { ", fill = 'random'" } else { "" };
                    format!(
                        "name = '{name}', type = '{element}', size = '{parts} * {length}', output = {is_output}{fill}"
                    )
                }
                None if ["alpha", "beta"].contains(&word) => {
                    format!("name = '{word}', type = '{scalar}', value = {scale}")
                }
                None => format!("name = 'arg{index}', type = 'int', value = '{word}'"),
            };
            format!("    {{ {keys} }},\n")
        };
        let sizes: String =
            family.sizes.iter().map(|(name, size, _)| format!(", {name} = {size}")).collect();
        let run_time: String =
            family.sizes.iter().map(|(name, ..)| format!(", '{name}'")).collect();
        let single =
            if let [name] = kernel.names { format!("kernel = '{name}'") } else { String::new() };
        format!(
            "name = '{name}'
source = '{name}.cl'
{single}
options = '{options}'
run_time = ['FAMILY'{run_time}]
problem = {{ FAMILY = '{name}', PRECISION = {code}{sizes} }}
reference.blas = {{ routine = '{routine}', alpha = {scale}, beta = {scale}, {reference} }}
args = [\n{args}]
{space}",
            name = family.name,
            options = (family.library.build_options)(device),
            code = precision.code(),
            args = kernel.signature.split(", ").enumerate().map(argument).collect::<String>(),
            space = kernel.space.replace("$BYTES", &(parts * element.size()).to_string()),
        )
    }
}

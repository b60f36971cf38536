//! What a kernel's code shows: its parameters, what it needs of a device, and why two right devices
//! may give it different answers.

use std::collections::HashSet;

use farm_data::{Element, Record};
use farm_opencl_c::declarations::{Declarations, Type, Variable, builtin_type};
use farm_opencl_c::macros::Macros;
use farm_opencl_c::preprocess::{Preprocessed, preprocess};
use farm_opencl_c::reached_from;
use farm_opencl_c::spirv::Module;
use farm_opencl_c::tokens::tokenize;
use farm_opencl_c::usage::Body;
use farm_spec::declared_layout::layout;
use farm_spec::requirement::Requirement;
use itertools::Itertools;
use regex::regex;

use crate::requirements::{real_type_in, requirements};

/// A program's tokens as the recording device has read them, which all of its kernels share.
pub struct Parsed {
    tokens: Vec<String>,
    options: Vec<String>,
    pub requires: Vec<Requirement>,
    /// Whether it may compute in half precision, and not only store it.
    computes_in_half: bool,
}

#[derive(Default)]
pub struct Code {
    /// Empty if they cannot be read.
    pub parameters: Vec<Parameter>,
    pub requires: Vec<Requirement>,
    /// The narrowest real type that it computes in.
    pub precision: Option<Element>,
    /// Whether it has a cast or a built-in that makes a whole number of a real.
    pub makes_integers: bool,
    /// The real types that it casts any pointer to.
    pub cast_reals: Vec<Element>,
    /// The tokens of the kernel and all that it uses, and its build options.
    words: HashSet<String>,
}

#[derive(Clone, Default)]
pub struct Parameter {
    pub name: String,
    pub is_pointer: bool,
    pub is_local: bool,
    pub is_constant: bool,
    pub is_read_only: bool,
    /// Its type, or what it points to.
    pub declared: Option<Record>,
    /// The type that the kernel casts the pointer to.
    pub cast: Option<Element>,
}

fn element_of(of_type: &Type) -> Option<Element> {
    let Type::Number(name) = of_type else { return None };
    name.trim_end_matches(|letter: char| letter.is_ascii_digit()).parse().ok()
}

impl Parsed {
    /// `extensions` are the recording device's.
    pub fn read(text: &str, options: &str, extensions: &[String]) -> Self {
        let macros = Macros { extensions: Some(extensions.into()), ..Macros::in_options(options) };
        let as_it_stands = |_| Preprocessed { tokens: tokenize(text), ..Preprocessed::default() };
        let read = preprocess(text, &macros).unwrap_or_else(as_it_stands);
        Self {
            tokens: read.tokens,
            options: options.split_whitespace().map(str::to_owned).collect(),
            requires: requirements(text, options, extensions),
            computes_in_half: read.extensions.iter().any(|name| name == "cl_khr_fp16"),
        }
    }
}

impl Code {
    pub fn read(parsed: &Parsed, kernel: &str) -> Self {
        let declared = Declarations::read(&parsed.tokens);
        let own = declared.kernels.iter().find(|own| own.name == kernel);
        let reached = own.and_then(|_| reached_from(&parsed.tokens, kernel));
        let tokens = reached.map_or_else(|| parsed.tokens.clone(), |items| items.concat());
        let element_named = |word: &str| {
            element_of(
                &builtin_type(word).or_else(|| Some(declared.types.get(word)?.of_type.clone()))?,
            )
        };
        let parameters = own.into_iter().flat_map(|own| {
            let body = Body::new(&parsed.tokens[own.body.clone()]);
            own.parameters.iter().map(move |variable| {
                let casts = body.casts(&variable.name).filter_map(element_named);
                let cast = casts.max_by_key(|element| (element.is_real(), element.size()));
                Parameter { cast, ..Parameter::of(variable) }
            })
        });
        let casts = tokens.windows(3).filter(|words| words[1] == "*" && words[2] == ")");
        let cast_reals =
            casts.filter_map(|words| element_named(&words[0])).filter(|element| element.is_real());
        let cast_reals =
            cast_reals.sorted_by_key(|element| std::cmp::Reverse(element.size())).dedup().collect();
        let is_integer_cast = |words: &[String]| {
            words[0] == "("
                && words[2] == ")"
                && element_named(&words[1]).is_some_and(|own| !own.is_real())
        };
        let rounding = regex!(r"^(convert_u?(char|short|int|long).*|floor|ceil|round|rint|trunc)$");
        let makes_integers = tokens.windows(3).any(is_integer_cast)
            || tokens.iter().any(|word| rounding.is_match(word));
        let words: HashSet<_> = tokens.iter().chain(&parsed.options).cloned().collect();
        let named =
            words.iter().filter_map(|word| real_type_in(word).filter(|_| !word.contains('.')));
        let computed = named.map(|own| {
            if own == Element::Half && !parsed.computes_in_half { Element::Float } else { own }
        });
        let has_literal = words.iter().any(|word| real_type_in(word).is_some());
        let precision =
            computed.min_by_key(|element| element.size()).or(has_literal.then_some(Element::Float));
        let mut requires = parsed.requires.clone();
        let doubles = Requirement::Extension("cl_khr_fp64".into());
        if words.iter().any(|word| real_type_in(word) == Some(Element::Double))
            && !requires.contains(&doubles)
        {
            requires.push(doubles);
        }
        Self {
            parameters: parameters.collect(),
            requires,
            precision,
            makes_integers,
            cast_reals,
            words,
        }
    }

    pub fn of_module(module: &Module, kernel: &str, options: &str) -> Self {
        let parameters = module.parameters_of(kernel).iter().map(Parameter::of).collect();
        let atomics = module.has_atomics().then_some("atomic_");
        let words =
            options.split_whitespace().chain(atomics).chain(["/"]).map(str::to_owned).collect();
        Self {
            parameters,
            precision: module.narrowest_real(),
            makes_integers: true,
            words,
            ..Self::default()
        }
    }

    pub fn mentions(&self, word: &str) -> bool {
        self.words.contains(word)
    }

    pub fn mentions_any(&self, starts: &[&str]) -> bool {
        self.words.iter().any(|word| starts.iter().any(|start| word.starts_with(start)))
    }

    pub fn has_atomics(&self) -> bool {
        self.mentions_any(&["atomic_", "atom_"])
    }

    pub fn has_relaxed_options(&self) -> bool {
        self.mentions("-cl-fast-relaxed-math") || self.mentions("-cl-unsafe-math-optimizations")
    }
}

impl Parameter {
    fn of(variable: &Variable) -> Self {
        let is_constant = variable.is("constant");
        Self {
            name: variable.name.clone(),
            is_pointer: variable.points(),
            is_local: variable.is("local"),
            is_constant,
            is_read_only: is_constant || variable.is("const") || variable.is("read_only"),
            declared: layout(&variable.of_type).map(|layout| layout.finish().0),
            cast: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn code(source: &str, options: &str) -> Code {
        let extensions =
            ["cl_khr_fp64", "cl_nv_compiler_options", "cl_nv_pragma_unroll"].map(String::from);
        Code::read(&Parsed::read(source, options, &extensions), "k")
    }

    #[test]
    fn a_kernel_requires_only_what_its_program_cannot_be_built_without() {
        let plain = "kernel void k(global int *o) { *o = 1; }";
        let unrolling = "#pragma OPENCL EXTENSION cl_nv_pragma_unroll : enable";
        for (more, options, expected) in [
            ("", "-cl-std=CL1.2", ""),
            ("", "-cl-std=CL2.0 -cl-nv-verbose", "cl_nv_compiler_options, OpenCL C 2.0"),
            ("void f() { asm(\"exit;\"); }", "", "cl_nv_compiler_options"),
            ("double f();", "", "cl_khr_fp64"),
            ("#ifdef cl_khr_fp64\ndouble f(double x);\n#endif", "", ""),
            ("#pragma OPENCL EXTENSION cl_khr_fp64 : enable", "", ""),
            (unrolling, "", "cl_nv_pragma_unroll"),
            (&format!("#ifdef cl_nv_pragma_unroll\n{unrolling}\n#endif"), "", ""),
        ] {
            let requires = code(&format!("{more}\n{plain}"), options).requires;
            assert_eq!(requires.iter().join(", "), expected, "{more} {options}");
        }
    }

    #[test]
    fn precision_and_casts_are_those_of_the_code_that_the_kernel_reaches() {
        let source = "kernel void other(global float *x) { *x = 0.5f; }
            kernel void k(global uchar *o) { *(global T *)(o + 4) = 1; }";
        let of_integers = code(source, "-DT=short2");
        assert_eq!(
            (of_integers.precision, of_integers.parameters[0].cast),
            (None, Some(Element::Short))
        );
        let of_reals = code(source, "-DT=double");
        assert_eq!(
            (of_reals.precision, of_reals.cast_reals),
            (Some(Element::Double), vec![Element::Double])
        );
    }
}

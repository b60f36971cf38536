//! What a device must have to build a program. Any other skips it, and is not blamed.

use std::collections::HashSet;

use farm_data::Element;
use farm_opencl_c::macros::Macros;
use farm_opencl_c::preprocess::preprocess;
use farm_spec::requirement::{Requirement, Version};
use itertools::Itertools;
use regex::regex;

/// Words that only some drivers know, by how they start, and extensions of which each has one.
const VENDORS_WORDS: [(&[&str], &[&str]); 6] = [
    (&["intel_sub_group_", "intel_reqd_sub_group_size"], &["cl_intel_subgroups"]),
    (
        &["sub_group_", "get_sub_group_", "get_num_sub_groups"],
        &["cl_khr_subgroups", "cl_intel_subgroups"],
    ),
    (&["amd_"], &["cl_amd_media_ops"]),
    (&["__builtin_amdgcn_", "-cl-amd-"], &["cl_amd_device_attribute_query"]),
    (&["__nv_", "-cl-nv-"], &["cl_nv_compiler_options"]),
    (&["-cl-intel-"], &["cl_intel_subgroups"]),
];
/// Inline assembly is that of the vendor whose extension the recording device has.
const ASSEMBLERS: [&str; 3] =
    ["cl_nv_compiler_options", "cl_amd_device_attribute_query", "cl_intel_subgroups"];

/// The real type that a word of code names, or computes in.
pub fn real_type_in(word: &str) -> Option<Element> {
    let named =
        regex!(r"^(?:convert_|as_)?(half|float|double)[0-9]*(?:_rt[enpz])?$").captures(word);
    let is_float = || {
        regex!(r"^(?:(?:read|write)_imagef|v(?:load|store)a?_half.*|[0-9]*\.[0-9].*|[0-9]+\..*)$")
            .is_match(word)
    };
    named.and_then(|found| found[1].parse().ok()).or_else(|| is_float().then_some(Element::Float))
}

/// `extensions` are those of the device that has built it.
pub fn requirements(text: &str, options: &str, extensions: &[String]) -> Vec<Requirement> {
    // What stands under the `#ifdef` of an extension is no requirement.
    let without_any = Macros { extensions: Some(Vec::new()), ..Macros::in_options(options) };
    let read = preprocess(text, &without_any).unwrap_or_default();
    let words: HashSet<_> =
        read.tokens.iter().map(String::as_str).chain(options.split_whitespace()).collect();
    let has_type = |element| words.iter().any(|word| real_type_in(word) == Some(element));
    let is_offered = |name: &&str| extensions.iter().any(|own| own == name);

    let is_needed = |name: &&str| match *name {
        "cl_khr_fp16" => has_type(Element::Half),
        "cl_khr_fp64" | "cl_amd_fp64" | "cl_khr_byte_addressable_store" => false,
        name => !name.contains("_int32_"),
    };
    let mut names: Vec<_> = read.extensions.iter().map(String::as_str).filter(is_needed).collect();
    for (starts, of_vendor) in VENDORS_WORDS {
        if words.iter().any(|word| starts.iter().any(|start| word.starts_with(start))) {
            names.extend(of_vendor.iter().copied().find(is_offered));
        }
    }
    if ["asm", "__asm", "__asm__"].iter().any(|word| words.contains(word)) {
        names.extend(ASSEMBLERS.into_iter().find(is_offered));
    }
    names.extend(has_type(Element::Double).then_some("cl_khr_fp64"));

    let languages = options
        .split_whitespace()
        .filter_map(|word| Version::within(word.strip_prefix("-cl-std=CL")?));
    let languages = languages.filter(|version| version.0 > 1).map(Requirement::OpenclC);
    let names = names.into_iter().filter(is_offered).unique();
    names.map(|name| Requirement::Extension(name.into())).chain(languages).collect()
}

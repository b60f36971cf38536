//! Between the generator's types and the farm's.

use farm_generate::{Campaign, Case, Feature, Scalar, Support};
use farm_model::{
    ArgumentKind, Bug, CaseRange, DeviceInfo, Digest, GeneratedArgument, GeneratedTest, Traits,
};
use farm_spec::requirement::Version;
use itertools::Itertools;

const DOUBLES: &str = "cl_khr_fp64";
/// What the full profile promises. A kernel's tile may take half of it.
const LOCAL_MEMORY_BYTES: u64 = 32 << 10;
const TRAITS_IN_A_NAME: usize = 4;

pub fn campaign(cases: &CaseRange, device: &DeviceInfo, is_embedded: bool) -> Campaign {
    let mut without: Vec<_> = cases.without.iter().filter_map(|name| name.parse().ok()).collect();
    without.extend((!device.has_extension(DOUBLES)).then_some(Feature::Doubles));
    if is_embedded {
        // That profile may lack these, and may round reals towards zero.
        use Feature::*;
        without.extend([LongIntegers, Atomics, Floats, Doubles]);
    }
    let Version(major, minor) = Version::within(&device.opencl_version).unwrap_or(Version(1, 1));
    let limits = &device.limits;
    without
        .extend((limits.local_memory_bytes < LOCAL_MEMORY_BYTES).then_some(Feature::LocalMemory));
    let support = Support {
        without,
        version: (major, minor),
        most_group_items: limits.max_work_group_size as usize,
        most_local_sizes: [0, 1, 2]
            .map(|axis| limits.max_work_item_sizes.get(axis).map_or(1, |most| *most as usize)),
    };
    Campaign {
        seed: cases.seed,
        support,
        avoided: cases.avoided.iter().map(|own| own.0.clone()).collect(),
    }
}

/// Without a source, for a kernel of a shared program.
pub fn launch_of(case: &Case, kernel: String) -> GeneratedTest {
    let argument = |own: farm_generate::Argument| GeneratedArgument {
        name: own.name,
        kind: match own.kind {
            farm_generate::ArgumentKind::Scalar => ArgumentKind::Scalar,
            farm_generate::ArgumentKind::Buffer => ArgumentKind::Buffer,
            farm_generate::ArgumentKind::Local => ArgumentKind::Local,
        },
        element: own.scalar.to_string(),
        contents: own.bytes,
        expected: own.expected,
    };
    let shape = case.shape();
    let sizes =
        |sizes: [usize; 3]| sizes[..shape.dimensions].iter().map(|size| *size as u64).collect();
    GeneratedTest {
        kernel,
        options: case.options(),
        global: sizes(shape.global()),
        local: sizes(shape.local),
        offset: if shape.offset == [0; 3] { Vec::new() } else { sizes(shape.offset) },
        arguments: case.arguments().into_iter().map(argument).collect(),
        ..GeneratedTest::default()
    }
}

pub fn test_of(case: &Case) -> GeneratedTest {
    let mut requires = Vec::from_iter(case.uses(Scalar::Double).then(|| DOUBLES.to_owned()));
    requires.extend(case.least_version().map(|(major, minor)| format!("OpenCL {major}.{minor}")));
    let source = farm_generate::program(&[case]);
    GeneratedTest { source, requires, ..launch_of(case, Case::kernel_name(0, 1)) }
}

/// It is named by its traits, and by a digest that tells it from others with the same.
pub fn bug(small: &Case, original: &Case) -> Bug {
    let test = test_of(small);
    let signature = small.signature(original);
    let contents = test.arguments.iter().map(|argument| &argument.contents).collect_vec();
    let digest = Digest::of_json(&(&test, contents));
    // `barrier-in-loop` says `barrier` and `loop` too.
    let is_implied =
        |name: &String| signature.iter().any(|other| other != name && other.contains(name));
    let words = signature.iter().filter(|name| !is_implied(name)).take(TRAITS_IN_A_NAME).join("+");
    let words = if words.is_empty() { "store" } else { &words };
    Bug { name: format!("fuzz/{words}-{digest:.6}"), test, signature: Traits(signature) }
}

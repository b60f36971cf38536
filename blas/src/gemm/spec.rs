//! Writes a GEMM's spec for one device.

use std::iter::zip;

use farm_data::Element;
use farm_model::{Bundle, DeviceInfo, DeviceKind, GemmLayout, Xgemm};
use farm_spec::CannotRun;

use super::builtin::Builtin;
use super::layout::Layout;
use crate::Workload;

/// A library pads and transposes around its kernel, so these go through real calls of it.
const LIBRARY_CHECKS: &str = "checks = [
    { M = 256, N = 256, K = 256 },
    { M = 257, N = 129, K = 67, ALPHA = -0.75, BETA = 0.0 },
    { M = 31, N = 520, K = 300, ALPHA = 1.0, BETA = 1.25 },
]
";

/// `layout` takes the place of the task's.
pub fn bundle(
    task: &Xgemm,
    name: String,
    layout: Layout,
    device: &DeviceInfo,
) -> Result<Bundle, CannotRun> {
    let precision = task.precision;
    let element = task.precision.element();
    let family = task.library_kernel().map(|kernel| kernel.family);
    let builtin = family.is_none().then(|| Builtin::new(precision, layout, device));
    if family.is_none() && precision.is_complex() {
        return Err(CannotRun::Device("complex precisions need --kernel clblast".into()));
    }
    if family.is_some() && task.layout != GemmLayout::default() {
        let cause =
            "CLBlast transposes and pads around its kernel, so a layout needs --kernel builtin";
        return Err(CannotRun::Device(cause.into()));
    }
    // The built-in kernel only stores halves, which every device can.
    let computes_in =
        if element == Element::Half && family.is_none() { Element::Float } else { element };
    let scalar = if element == Element::Half { Element::Float } else { element };
    let (parts, flops) = if precision.is_complex() { (2, 8) } else { (1, 2) };
    let scale = |name: &str| match precision.is_complex() {
        true => format!("['{name}', '{name} / 4.0']"),
        false => format!("'{name}'"),
    };
    let (alpha, beta) = (scale("ALPHA"), scale("BETA"));

    // Rounding errors of a sum of K products of size 1 stay far below K * epsilon, while a
    // single wrong term does not. The slack is dropped for half sums, where the gap is narrow.
    let slack = if computes_in == Element::Half { 1.0 } else { 4.0 };
    let sum_error = slack * f64::from(parts) * computes_in.epsilon();
    let store_error = 4.0 * element.epsilon();
    let absolute = format!(
        "{sum_error:e} * K * max(ALPHA, -ALPHA) + {store_error:e} * max(BETA, -BETA, 1e-3)"
    );

    let mut args: Vec<_> = ["m", "n", "k"]
        .map(|n| format!("name = '{n}', type = 'int', value = '{}'", n.to_uppercase()))
        .into();
    for (name, value) in [("alpha", &alpha), ("beta", &beta)] {
        args.push(format!("name = '{name}', type = '{scalar}', value = {value}"));
    }
    let matrices = layout.matrices();
    let mut of_reference = String::new();
    for (name, matrix) in ["a", "b", "c"].into_iter().zip(&matrices) {
        args.push(format!(
                "name = '{name}', type = '{element}', size = '{parts} * {}', fill = 'random', output = {}",
                layout.length_of(matrix),
                name == "c"
            ));
    }
    if layout.is_strided() {
        let pitches = zip(["lda", "ldb", "ldc"], &matrices)
            .map(|(name, matrix)| (name, "int", matrix.pitch()));
        let strides = zip(["stride_a", "stride_b", "stride_c"], &matrices)
            .map(|(name, matrix)| (name, "long", matrix.stride()));
        let batch = ("batch", "int", layout.batch().into());
        for (name, of_type, value) in pitches.chain(strides).chain([batch]) {
            args.push(format!("name = '{name}', type = '{of_type}', value = '{value}'"));
            of_reference += &format!(", {name} = '{value}'");
        }
    }
    let transposes = zip(["a", "b"], layout.transposed).filter(|(_, own)| own.may_be(true));
    of_reference
        .extend(transposes.map(|(name, own)| format!(", transpose_{name} = '{}'", own.formula())));
    let values = layout.values();
    let mut run_time: String = values.iter().map(|(name, _)| format!(", '{name}'")).collect();
    let mut values: String =
        values.iter().map(|(name, value)| format!(", {name} = {value}")).collect();
    if layout.is_general() {
        args.extend(
            ["a", "b", "c"].map(|name| format!("name = 'offset_{name}', type = 'long', value = 0")),
        );
        args.extend(["a", "b"].map(|name| {
            format!("name = 'trans_{name}', type = 'int', value = 'TRANS_{}'", name.to_uppercase())
        }));
        values += ", TRANS_A = 0, TRANS_B = 0";
        // On a CPU only the packing differs, so one build serves all layouts.
        run_time.extend((device.kind == DeviceKind::Cpu).then_some(", 'TRANS_A', 'TRANS_B'"));
    }
    let mut head = "options = ''".to_owned();
    let mut space = String::new();
    let mut column_major = "false";
    if let Some((family, kernel)) = family.and_then(|family| Some((family, family.kernel()?))) {
        args.extend(
            ["b_offset", "c_offset"].map(|n| format!("name = '{n}', type = 'int', value = 0")),
        );
        let options = (family.library.build_options)(device);
        head = format!("kernel = '{}'\noptions = '{options}'", kernel.names[0]);
        space = LIBRARY_CHECKS.to_owned() + kernel.space;
        column_major = "GEMMK == 0";
    }
    if let Some(builtin) = &builtin {
        let names: Vec<_> = args.iter().filter_map(|arg| arg.split([' ', ',']).nth(2)).collect();
        space = builtin.launches_and_space(&names.join(", "));
        args.extend(builtin.own_arguments(scalar));
        values.extend(builtin.has_steps().then_some(", PLAIN = 0"));
    }
    let args: String = args.iter().map(|arg| format!("    {{ {arg} }},\n")).collect();
    let text = format!(
            "name = '{name}'
source = 'gemm.cl'
{head}
requires = {requires:?}
flops = '{flops}.0 * M * N * K{times_batch}'
run_time = ['M', 'N', 'K', 'ALPHA', 'BETA'{run_time}]
problem = {{ M = 1024, N = 1024, K = 1024, ALPHA = {alpha_value:?}, BETA = {beta_value:?}, PRECISION = {code}{values} }}
tolerance = {{ absolute = '{absolute}', relative = {store_error:e} }}
reference.gemm = {{ m = 'M', n = 'N', k = 'K', alpha = {alpha}, beta = {beta}, column_major = '{column_major}'{of_reference} }}
args = [\n{args}]
{space}",
            requires = computes_in.extension().as_slice(),
            times_batch = layout.times_batch(),
            alpha_value = task.alpha.unwrap_or(2.0),
            beta_value = task.beta.unwrap_or(2.0),
            code = precision.code(),
        );
    let sources = builtin.iter().map(|builtin| ("gemm.cl".into(), builtin.source())).collect();
    Ok(Bundle { name: "tune-xgemm".into(), text, sources, ..Bundle::default() })
}

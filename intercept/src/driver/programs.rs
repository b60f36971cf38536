//! Hooks that follow a program from its source to its build. They keep only ids.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::os::unix::ffi::OsStringExt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::mode::ask;
use super::real::{Handle, Info, Pointer, SUCCESS, hooks, items, letters, locked};
use crate::protocol::{Header, NOTHING, Request};

const PROGRAM_DEVICE_COUNT: u32 = 0x1162;
pub const PROGRAM_BINARY_SIZES: u32 = 0x1165;
pub const PROGRAM_BINARIES: u32 = 0x1166;

/// An entry stays until a new program has the same address.
static PROGRAMS: Mutex<BTreeMap<Handle, Ids>> = Mutex::new(BTreeMap::new());
/// The real driver's `clCreateProgramWithILKHR`, which has no place in the table.
pub static CREATE_WITH_IL: AtomicUsize = AtomicUsize::new(0);

/// A program may be built again with other options, so it keeps what it was made from.
#[derive(Clone, Copy, Default)]
struct Ids {
    origin: u64,
    built: u64,
    /// Whether it has been built in more than one way, perhaps for different devices.
    has_other_builds: bool,
}

hooks! {
    26 clCreateProgramWithSource(
        context: Handle, count: u32, texts: *const *const c_char, lengths: *const usize, error: Pointer,
    ) -> Handle, |pass_on| created(pass_on(), || {
        let lengths = items(lengths, count as usize).iter().chain(std::iter::repeat(&0));
        let parts = items(texts, count as usize).iter().zip(lengths).map(|(&text, &length)| {
            if length == 0 { letters(text) } else { items(text.cast(), length) }
        });
        ask(Request::Source { text: parts.collect::<Vec<_>>().concat() })
    });
    27 clCreateProgramWithBinary(
        context: Handle, count: u32, devices: Pointer, lengths: *const usize, binaries: *const *const u8,
        statuses: Pointer, error: Pointer,
    ) -> Handle, |pass_on| created(pass_on(), || {
        ask(Request::Binary { binary: items(*binaries, *lengths).into() })
    });
    138 clCreateProgramWithIL(context: Handle, module: *const u8, bytes: usize, error: Pointer) -> Handle,
        |pass_on| created(pass_on(), || ask(Request::Spirv { module: items(module, bytes).into() }));
    97 clCreateProgramWithBuiltInKernels(
        context: Handle, count: u32, devices: Pointer, names: Pointer, error: Pointer,
    ) -> Handle, |pass_on| created(pass_on(), || NOTHING);
    145 clSetProgramSpecializationConstant(program: Handle, id: u32, bytes: usize, value: *const u8) -> i32,
    |pass_on| {
        let status = pass_on();
        if status == SUCCESS {
            let (constant, value) = (id.into(), items(value, bytes).into());
            created(program, || ask(Request::Specialise { program: ids(program).origin, constant, value }));
        }
        status
    };
    30 clBuildProgram(
        program: Handle, count: u32, devices: Pointer, options: *const c_char, notify: Pointer, data: Pointer,
    ) -> i32, |pass_on| build(program, letters(options), Vec::new(), pass_on);
    98 clCompileProgram(
        program: Handle, count: u32, devices: Pointer, options: *const c_char, header_count: u32,
        headers: *const Handle, names: *const *const c_char, notify: Pointer, data: Pointer,
    ) -> i32, |pass_on| {
        let pairs = items(headers, header_count as usize).iter().zip(items(names, header_count as usize));
        let headers = pairs.map(|(&own, &name)| Header { name: letters(name).into(), program: ids(own).origin });
        build(program, letters(options), headers.collect(), pass_on)
    };
    99 clLinkProgram(
        context: Handle, count: u32, devices: Pointer, options: *const c_char, input_count: u32,
        inputs: *const Handle, notify: Pointer, data: Pointer, error: Pointer,
    ) -> Handle, |pass_on| {
        let programs = items(inputs, input_count as usize).iter().map(|input| id_of(*input)).collect();
        let id = ask(Request::Link { programs, options: letters(options).into() });
        let linked = pass_on();
        ask(Request::Built { program: id, has_failed: linked == Handle::NULL });
        created(linked, || id)
    };
    32 clGetProgramInfo(program: Handle, name: u32, room: usize, value: Pointer, size: Pointer) -> i32,
    |pass_on| {
        let status = pass_on();
        if status == SUCCESS && name == PROGRAM_BINARIES {
            let sizes = Info::Program.list::<usize>(program, PROGRAM_BINARY_SIZES).unwrap_or_default();
            let binaries = items(value.cast::<*const u8>(), sizes.len().min(room / size_of::<usize>()));
            for (&first, bytes) in binaries.iter().zip(sizes) {
                ask(Request::GaveBinary { program: id_of(program), binary: items(first, bytes).into() });
            }
        }
        status
    };
}

pub unsafe extern "C" fn create_with_il(
    context: Handle,
    module: *const u8,
    bytes: usize,
    error: Pointer,
) -> Handle {
    type Function = unsafe extern "C" fn(Handle, *const u8, usize, Pointer) -> Handle;
    // SAFETY: this is handed out only once the real function is known, and has its signature.
    unsafe {
        let real = std::mem::transmute::<usize, Function>(CREATE_WITH_IL.load(Ordering::Relaxed));
        let describe = || ask(Request::Spirv { module: items(module, bytes).into() });
        created(real(context, module, bytes, error), describe)
    }
}

fn ids(program: Handle) -> Ids {
    locked(&PROGRAMS).get(&program).copied().unwrap_or_default()
}

/// The id of the program, as it was last built.
pub fn id_of(program: Handle) -> u64 {
    ids(program).built
}

/// Whether each of the program's devices has its last build.
///
/// # Safety
/// `program` is live.
pub unsafe fn is_built_alike(program: Handle) -> bool {
    // SAFETY: the caller's promise.
    !ids(program).has_other_builds
        || unsafe { Info::Program.get::<u32>(program, PROGRAM_DEVICE_COUNT) } == Some(1)
}

/// `describe` is called only if the driver has taken the arguments, which are then safe to read.
fn created(program: Handle, describe: impl FnOnce() -> u64) -> Handle {
    if program != Handle::NULL {
        let id = describe();
        locked(&PROGRAMS).insert(program, Ids { origin: id, built: id, has_other_builds: false });
    }
    program
}

/// The recorder hears of a build first, since the compiler may crash, and headers may be gone afterwards.
fn build(program: Handle, options: &[u8], headers: Vec<Header>, pass_on: impl Fn() -> i32) -> i32 {
    let before = ids(program);
    let folder = std::env::current_dir().unwrap_or_default().into_os_string().into_vec();
    let built =
        ask(Request::Build { program: before.origin, options: options.into(), folder, headers });
    // The driver's callback may already launch the program's kernels.
    let has_other_builds =
        before.has_other_builds || ![before.origin, built].contains(&before.built);
    locked(&PROGRAMS).insert(program, Ids { built, has_other_builds, ..before });
    let status = pass_on();
    if status != SUCCESS {
        locked(&PROGRAMS).insert(program, before);
    }
    ask(Request::Built { program: built, has_failed: status != SUCCESS });
    status
}

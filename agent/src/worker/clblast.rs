//! The host's CLBlast library: its identity, its GEMM program, and real calls of it.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::Path;
use std::sync::Mutex;
use std::{ptr, slice};

use farm_workload::data::gemm::GemmProblem;
use farm_workload::launch::Reference;
use farm_workload::library::LibraryKernel;
use farm_workload::library::clblast::CLBLAST;
use farm_workload::model::{Digest, Precision, Status};
use farm_workload::value::Bindings;
use half::f16;
use libloading::Library;
use opencl3::error_codes::CL_INVALID_OPERATION;
use opencl3::memory::ClMem;
use opencl3::types::{cl_command_queue, cl_device_id, cl_event, cl_mem};

use super::buffers::Buffers;
use super::channel::announce;
use super::contents::map;
use super::libraries::LibraryCalls;
use super::session::{Called, Session};
use super::transfer::allocate;
use crate::protocol::request::{CallLibrary, ReadLibrary};
use crate::protocol::{Cause, Failure, Phase};

pub static CALLS: LibraryCalls =
    LibraryCalls { library: &CLBLAST, digest, read_program, call_and_check };

const ROW_MAJOR: c_int = 101;
const NOT_TRANSPOSED: c_int = 111;
/// Where `clCreateProgramWithSource` stands in the ICD dispatch table.
const CREATE_PROGRAM_SLOT: usize = 26;
/// Every driver's table has this many entries, and calls on a context during a capture use no others.
const TABLE_ENTRIES: usize = 64;

static CAPTURED: Mutex<Vec<u8>> = Mutex::new(Vec::new());

#[rustfmt::skip]
type Gemm<T> = unsafe extern "C" fn(
    c_int, c_int, c_int, usize, usize, usize,
    T, cl_mem, usize, usize, cl_mem, usize, usize,
    T, cl_mem, usize, usize,
    *mut cl_command_queue, *mut cl_event,
) -> c_int;
type Override = unsafe extern "C" fn(
    cl_device_id,
    *const c_char,
    c_int,
    usize,
    *const *const c_char,
    *const usize,
) -> c_int;

/// Passed by value, as `cl_float2` and `cl_double2` are.
#[repr(C)]
struct Complex<T>(T, T);

fn unusable(detail: impl std::fmt::Display) -> Failure {
    Failure::new(Status::LaunchError, Cause::Refused, detail.to_string())
}

/// The library stays loaded, since it keeps OpenCL objects in caches of its own.
fn load(path: &Path) -> Result<&'static Library, Failure> {
    // SAFETY: the library's initialisers run in this process, which exists to be crashed.
    unsafe { Library::new(path) }.map(|library| &*Box::leak(Box::new(library))).map_err(unusable)
}

fn digest(path: &Path) -> Result<Digest, Failure> {
    let file = super::build::file_of(load(path)?, c"CLBlastOverrideParameters");
    Ok(Digest::of(map(&file.ok_or_else(|| unusable("it has no CLBlastOverrideParameters"))?)?))
}

/// The source that the library would build for this device.
///
/// The loader finds a driver's functions through the table that every OpenCL object starts with.
/// For one GEMM call the context gets a table whose `clCreateProgramWithSource` keeps the text and
/// fails, so nothing is compiled.
fn read_program(session: &Session, request: ReadLibrary) -> Result<Vec<u8>, Failure> {
    let (library, buffer) = (load(&request.path)?, allocate(session, 16)?);
    let precision = request.kernel.precision;
    let one = GemmProblem {
        m: 1,
        n: 1,
        k: 1,
        alpha: [1.0; 2],
        beta: [1.0; 2],
        complex: false,
        column_major: false,
        layout: None,
    };
    let table_of_context = session.context.get().cast::<*const [usize; TABLE_ENTRIES]>();
    // SAFETY: cl_khr_icd requires that a context starts with a pointer to its dispatch table. No
    // other thread uses this context, and the original is put back before `table` goes away.
    let outcome = unsafe {
        let original = *table_of_context;
        let mut table = *original;
        // A newer loader takes a tag here to mean that it should use a table of its own.
        table[0] = 0;
        table[CREATE_PROGRAM_SLOT] = keep_source as *const () as usize;
        *table_of_context = &table;
        let outcome = gemm(session, library, precision, &one, [buffer.get(); 3]);
        *table_of_context = original;
        outcome
    };
    match CAPTURED.lock().map(|mut text| std::mem::take(&mut *text)) {
        Ok(text) if !text.is_empty() => Ok(text),
        _ => Err(outcome
            .err()
            .unwrap_or_else(|| unusable("the library built no program from source"))),
    }
}

unsafe extern "C" fn keep_source(
    _context: *mut c_void,
    count: u32,
    strings: *const *const c_char,
    lengths: *const usize,
    error: *mut c_int,
) -> *mut c_void {
    let Ok(mut text) = CAPTURED.lock() else { return ptr::null_mut() };
    // SAFETY: the arguments are as OpenCL specifies them for clCreateProgramWithSource.
    unsafe {
        for index in 0..count as usize {
            let string = *strings.add(index);
            text.extend(match if lengths.is_null() { 0 } else { *lengths.add(index) } {
                0 => CStr::from_ptr(string).to_bytes(),
                length => slice::from_raw_parts(string.cast(), length),
            });
        }
        if let Some(error) = error.as_mut() {
            *error = CL_INVALID_OPERATION;
        }
    }
    ptr::null_mut()
}

/// Runs the library's whole GEMM routine with these parameters, and checks its answer.
fn call_and_check(session: &Session, request: CallLibrary) -> Result<(), Failure> {
    let CallLibrary { path, kernel, parameters, data, fixture } = request;
    let LibraryKernel { family, precision } = kernel;
    let Some(Reference::Gemm(problem)) = data.reference.clone() else {
        return Err(unusable("no GEMM problem"));
    };
    let library = load(&path)?;
    set_parameters(session, library, precision, family.kernel, &parameters)?;
    // The library takes all of a table's settings in one call.
    for settings in family.forcing.chunk_by(|one, next| one.0 == next.0) {
        let values = settings.iter().map(|&(_, name, value)| (name.to_owned(), value.into()));
        set_parameters(session, library, precision, settings[0].0, &values.collect())?;
    }
    announce(Phase::Transfer);
    let mut buffers = Buffers::new(session, data, &fixture)?;
    buffers.restore(session)?;
    // The library compiles and runs within one call.
    announce(Phase::Compile);
    gemm(session, library, precision, &problem, [0, 1, 2].map(|index| buffers.view(index).get()))?;
    session.queue.finish().called("clFinish")?;
    announce(Phase::Transfer);
    buffers.check(session, &[0, 1, 2])
}

fn set_parameters(
    session: &Session,
    library: &Library,
    precision: Precision,
    table: &str,
    parameters: &Bindings,
) -> Result<(), Failure> {
    let table = CString::new(table).unwrap_or_default();
    let names: Vec<_> =
        parameters.keys().map(|name| CString::new(&**name).unwrap_or_default()).collect();
    let names: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
    let values: Vec<_> =
        parameters.values().map(|value| value.as_i64().unwrap_or(0) as usize).collect();
    // SAFETY: the signature is clblast_c.h's, and both arrays have the stated length.
    let status = unsafe {
        let call = library.get::<Override>(b"CLBlastOverrideParameters").map_err(unusable)?;
        call(
            session.device.id(),
            table.as_ptr(),
            precision.code() as c_int,
            names.len(),
            names.as_ptr(),
            values.as_ptr(),
        )
    };
    if status == 0 {
        Ok(())
    } else {
        Err(unusable(format!("CLBlastOverrideParameters gave status {status}")))
    }
}

fn gemm(
    session: &Session,
    library: &Library,
    precision: Precision,
    problem: &GemmProblem,
    matrices: [cl_mem; 3],
) -> Result<(), Failure> {
    let call = Routine {
        session,
        library,
        problem,
        matrices,
        name: format!("CLBlast{}gemm", precision.letter()),
    };
    match precision {
        Precision::Half => call.with(|[real, _]| f16::from_f64(real).to_bits()),
        Precision::Single => call.with(|[real, _]| real as f32),
        Precision::Double => call.with(|[real, _]| real),
        Precision::ComplexSingle => {
            call.with(|[real, imaginary]| Complex(real as f32, imaginary as f32))
        }
        Precision::ComplexDouble => call.with(|[real, imaginary]| Complex(real, imaginary)),
    }
}

struct Routine<'a> {
    session: &'a Session,
    library: &'a Library,
    problem: &'a GemmProblem,
    matrices: [cl_mem; 3],
    name: String,
}

impl Routine<'_> {
    /// `scalar` turns alpha and beta into the type that this precision's routine takes.
    fn with<T>(&self, scalar: impl Fn([f64; 2]) -> T) -> Result<(), Failure> {
        let (&GemmProblem { m, n, k, alpha, beta, .. }, [a, b, c]) = (self.problem, self.matrices);
        let mut queue = self.session.queue.get();
        // SAFETY: the signature is clblast_c.h's for this precision, and the buffers are live.
        #[rustfmt::skip]
        let status = unsafe {
            self.library.get::<Gemm<T>>(self.name.as_bytes()).map_err(unusable)?(
                ROW_MAJOR, NOT_TRANSPOSED, NOT_TRANSPOSED, m, n, k,
                scalar(alpha), a, 0, k, b, 0, n,
                scalar(beta), c, 0, n,
                &mut queue, ptr::null_mut(),
            )
        };
        if status == 0 {
            Ok(())
        } else {
            Err(unusable(format!("{} gave status {status}", self.name)))
        }
    }
}

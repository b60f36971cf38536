//! Turns bitcode into text and back, with the LLVM that Oclgrind has loaded.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::Path;
use std::ptr::null_mut;

use libloading::{Library, Symbol};

use crate::protocol::Failure;

type Handle = *mut c_void;
type NewBuffer = unsafe extern "C" fn(*const u8, usize, *const c_char) -> Handle;
type Parse = unsafe extern "C" fn(Handle, Handle, *mut Handle, *mut *const c_char) -> c_int;
type Get<T> = unsafe extern "C" fn(Handle) -> T;

/// What LLVM allocates is never freed, since the worker ends with its trial.
pub struct Llvm(Library);

fn unusable(cause: impl std::fmt::Display) -> Failure {
    Failure::unlaunchable(format!("its LLVM cannot be used: {cause}"))
}

impl Llvm {
    pub fn of(oclgrind: &Path) -> Result<Self, Failure> {
        // SAFETY: the loader has loaded it already.
        unsafe { Library::new(oclgrind) }.map(Self).map_err(unusable)
    }

    pub fn text_of(&self, bitcode: &[u8]) -> Result<String, Failure> {
        let module = self.parse(bitcode)?;
        // SAFETY: the function has this signature in LLVM's C API, and gives a C string.
        unsafe {
            let text = self.function::<Get<*const c_char>>(c"LLVMPrintModuleToString")?(module);
            Ok(CStr::from_ptr(text).to_string_lossy().into())
        }
    }

    pub fn bitcode_of(&self, text: &str) -> Result<Vec<u8>, Failure> {
        let module = self.parse(text.as_bytes())?;
        // SAFETY: the functions have these signatures in LLVM's C API, and the buffer has this size.
        unsafe {
            let buffer = self.function::<Get<Handle>>(c"LLVMWriteBitcodeToMemoryBuffer")?(module);
            let start = self.function::<Get<*const u8>>(c"LLVMGetBufferStart")?(buffer);
            let size = self.function::<Get<usize>>(c"LLVMGetBufferSize")?(buffer);
            Ok(std::slice::from_raw_parts(start, size).to_vec())
        }
    }

    /// `module` is bitcode or text.
    fn parse(&self, module: &[u8]) -> Result<Handle, Failure> {
        let mut parsed = null_mut();
        let mut message = c"".as_ptr();
        // SAFETY: the functions have these signatures in LLVM's C API. The bytes are copied, and a
        // failure leaves a C string in `message`.
        unsafe {
            let context =
                self.function::<unsafe extern "C" fn() -> Handle>(c"LLVMContextCreate")?();
            let copy = self.function::<NewBuffer>(c"LLVMCreateMemoryBufferWithMemoryRangeCopy")?;
            let buffer = copy(module.as_ptr(), module.len(), c"module".as_ptr());
            let parse = self.function::<Parse>(c"LLVMParseIRInContext")?;
            match parse(context, buffer, &mut parsed, &mut message) {
                0 => Ok(parsed),
                _ => Err(unusable(CStr::from_ptr(message).to_string_lossy())),
            }
        }
    }

    /// # Safety
    /// `F` must be the function's type.
    unsafe fn function<F>(&self, name: &CStr) -> Result<Symbol<'_, F>, Failure> {
        // SAFETY: the caller vouches for the type.
        unsafe { self.0.get(name.to_bytes()) }.map_err(unusable)
    }
}

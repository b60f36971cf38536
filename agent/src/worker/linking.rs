//! Compiling and linking as separate calls.

use std::ffi::CStr;

use opencl3::error_codes::ClError;
use opencl3::program::{Program, compile_program, link_program, release_program};
use opencl3::types::cl_program;

use super::channel::announce;
use super::errors::Called;
use super::session::Session;
use super::support::{lacks, needs_opencl_1_2};
use crate::protocol::{Failure, Phase};

/// opencl3's `Program::link` passes a program where the context belongs, so it cannot be used.
pub struct Linked(pub cl_program);

impl Drop for Linked {
    fn drop(&mut self) {
        // SAFETY: this is the one reference that linking gave.
        unsafe { release_program(self.0) }.unwrap_or_default();
    }
}

impl Session {
    pub fn compile(
        &self,
        program: Program,
        options: &CStr,
        headers: &[cl_program],
        names: &[&CStr],
    ) -> Result<Program, Failure> {
        needs_opencl_1_2(self)?;
        if !self.device.linker_available().called("clGetDeviceInfo")? {
            return Err(lacks("a linker"));
        }
        announce(Phase::Compile);
        let devices = [self.device.id()];
        let no_data = std::ptr::null_mut();
        let compiled =
            compile_program(program.get(), &devices, options, headers, names, None, no_data);
        match compiled.called("clCompileProgram") {
            Ok(()) => Ok(program),
            Err(failure) => Err(self.build_failure(&program, failure)),
        }
    }

    pub fn link(&self, options: &CStr, inputs: &[cl_program]) -> Result<Linked, ClError> {
        announce(Phase::Compile);
        let devices = [self.device.id()];
        let no_data = std::ptr::null_mut();
        // SAFETY: the inputs are live programs, and there is no callback.
        Ok(Linked(unsafe {
            link_program(self.context.get(), &devices, options, inputs, None, no_data)
        }?))
    }
}

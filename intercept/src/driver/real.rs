//! The real driver's functions, and the form in which hooks are declared.

use std::ffi::{CStr, c_char, c_void};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

/// The length of OpenCL 3.0's dispatch table. `cl_khr_icd` fixes each function's place in it.
pub const ENTRIES: usize = 149;
pub const SUCCESS: i32 = 0;

/// An OpenCL object.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Handle(pub usize);

pub type Pointer = *mut c_void;
pub type Table = [usize; ENTRIES];
pub type EventCallback = extern "C" fn(Handle, i32, Pointer);
pub type MemoryCallback = extern "C" fn(Handle, Pointer);

/// The table as the driver had it. It is set before any hook can be called.
pub static TABLE: OnceLock<Table> = OnceLock::new();

pub struct Hook {
    pub name: &'static str,
    pub entry: usize,
    pub function: *const c_void,
}

// SAFETY: the pointer is a function's address.
unsafe impl Sync for Hook {}

impl Handle {
    pub const NULL: Self = Self(0);

    pub fn unless_null(self) -> Option<Self> {
        (self != Self::NULL).then_some(self)
    }
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Calls the real function at a place in the table.
macro_rules! call_real {
    ($entry:literal ($($argument:ident: $type:ty),*) -> $result:ty) => {{
        let address = $crate::driver::real::TABLE.wait()[$entry];
        // SAFETY: OpenCL gives the function at this place this signature. Its arguments are the
        // promise of whoever has called the `unsafe` function that this stands in.
        unsafe { std::mem::transmute::<usize, unsafe extern "C" fn($($type),*) -> $result>(address)($($argument),*) }
    }};
}
pub(super) use call_real;

/// Declares hooks, and `HOOKS` as their list. In each, the name between the bars is a closure that
/// passes the call on unchanged. Its body may rely on the arguments being as OpenCL requires.
macro_rules! hooks {
    ($($entry:literal $name:ident($($argument:ident: $type:ty),* $(,)?) -> $result:ty, |$pass_on:pat_param| $body:expr;)*) => {
        $(
            #[allow(non_snake_case, unused_unsafe, clippy::macro_metavars_in_unsafe)]
            unsafe extern "C" fn $name($($argument: $type),*) -> $result {
                let $pass_on = || $crate::driver::real::call_real!($entry ($($argument: $type),*) -> $result);
                // SAFETY: the program keeps OpenCL's rules for the arguments.
                unsafe { $body }
            }
        )*
        pub const HOOKS: &[$crate::driver::real::Hook] = &[$($crate::driver::real::Hook {
            name: stringify!($name),
            entry: $entry,
            function: $name as *const std::ffi::c_void,
        }),*];
    };
}
pub(super) use hooks;

macro_rules! functions {
    ($($entry:literal $name:ident($($argument:ident: $type:ty),* $(,)?) -> $result:ty;)*) => {$(
        #[allow(clippy::too_many_arguments, reason = "the signature is OpenCL's")]
        pub unsafe fn $name($($argument: $type),*) -> $result {
            call_real!($entry ($($argument: $type),*) -> $result)
        }
    )*};
}

functions! {
    9 create_queue(context: Handle, device: Handle, properties: u64, error: *mut i32) -> Handle;
    123 create_queue_with_list(context: Handle, device: Handle, list: *const u64, error: *mut i32) -> Handle;
    14 create_buffer(context: Handle, flags: u64, bytes: usize, host: Pointer, error: *mut i32) -> Handle;
    18 release_memory(memory: Handle) -> i32;
    83 on_memory_freed(memory: Handle, callback: MemoryCallback, data: Pointer) -> i32;
    96 create_image(context: Handle, flags: u64, format: &[u32; 2], shape: &[usize; 9], host: Pointer, error: *mut i32) -> Handle;
    26 create_program(context: Handle, count: u32, texts: &*const u8, lengths: &usize, error: *mut i32) -> Handle;
    27 load_program(
        context: Handle, count: u32, device: &Handle, bytes: &usize, binary: &*const u8, status: *mut i32, error: *mut i32,
    ) -> Handle;
    29 release_program(program: Handle) -> i32;
    30 build_program(program: Handle, count: u32, device: &Handle, options: *const c_char, notify: Pointer, data: Pointer) -> i32;
    32 program_info(program: Handle, name: u32, room: usize, value: Pointer, size: *mut usize) -> i32;
    34 create_kernel(program: Handle, name: *const c_char, error: *mut i32) -> Handle;
    37 release_kernel(kernel: Handle) -> i32;
    38 set_argument(kernel: Handle, index: u32, bytes: usize, value: *const u8) -> i32;
    53 copy_image(
        queue: Handle, from: Handle, to: Handle, from_origin: &[usize; 3], to_origin: &[usize; 3], region: &[usize; 3],
        waits: u32, wait_list: *const Handle, event: *mut Handle,
    ) -> i32;
    40 work_group_info(kernel: Handle, device: Handle, name: u32, room: usize, value: Pointer, size: *mut usize) -> i32;
    41 wait_for_events(count: u32, events: *const Handle) -> i32;
    43 retain_event(event: Handle) -> i32;
    44 release_event(event: Handle) -> i32;
    81 on_event(event: Handle, status: i32, callback: EventCallback, data: Pointer) -> i32;
    48 read_buffer(
        queue: Handle, buffer: Handle, blocking: u32, offset: usize, bytes: usize, into: *mut u8,
        waits: u32, wait_list: *const Handle, event: *mut Handle,
    ) -> i32;
    50 copy_buffer(
        queue: Handle, from: Handle, to: Handle, from_offset: usize, to_offset: usize, bytes: usize,
        waits: u32, wait_list: *const Handle, event: *mut Handle,
    ) -> i32;
    51 read_image(
        queue: Handle, image: Handle, blocking: u32, origin: &[usize; 3], region: &[usize; 3],
        row_pitch: usize, slice_pitch: usize, into: *mut u8,
        waits: u32, wait_list: *const Handle, event: *mut Handle,
    ) -> i32;
    54 copy_image_to_buffer(
        queue: Handle, from: Handle, to: Handle, origin: &[usize; 3], region: &[usize; 3], to_offset: usize,
        waits: u32, wait_list: *const Handle, event: *mut Handle,
    ) -> i32;
    59 launch(
        queue: Handle, kernel: Handle, dimensions: u32, offset: *const usize, global: *const usize,
        local: *const usize, waits: u32, wait_list: *const Handle, event: *mut Handle,
    ) -> i32;
    60 launch_task(queue: Handle, kernel: Handle, waits: u32, wait_list: *const Handle, event: *mut Handle) -> i32;
}

/// # Safety
/// The objects are live, and `T` is the type that OpenCL answers with.
pub unsafe fn about_group<T: Default>(kernel: Handle, device: Handle, name: u32) -> Option<T> {
    let mut value = T::default();
    // SAFETY: the caller's promise.
    let status = unsafe {
        work_group_info(
            kernel,
            device,
            name,
            size_of::<T>(),
            (&raw mut value).cast(),
            std::ptr::null_mut(),
        )
    };
    (status == SUCCESS).then_some(value)
}

/// The `clGet…Info` functions that take one object, by their places in the table.
#[derive(Clone, Copy)]
pub enum Info {
    Platform = 1,
    Device = 3,
    Queue = 12,
    Memory = 20,
    Image = 21,
    Sampler = 25,
    Program = 32,
    Kernel = 39,
    Event = 42,
    Profiling = 45,
}

impl Info {
    unsafe fn ask(self, object: Handle, name: u32, room: usize, value: Pointer) -> Option<usize> {
        type Function = unsafe extern "C" fn(Handle, u32, usize, Pointer, *mut usize) -> i32;
        let mut size = 0;
        // SAFETY: all of these functions have this signature, and the rest is the caller's promise.
        let status = unsafe {
            let function = std::mem::transmute::<usize, Function>(TABLE.wait()[self as usize]);
            function(object, name, room, value, &mut size)
        };
        (status == SUCCESS).then_some(size)
    }

    /// # Safety
    /// `object` is a live object of this kind, and any bytes make a valid `T`.
    pub unsafe fn get<T: Default>(self, object: Handle, name: u32) -> Option<T> {
        let mut value = T::default();
        // SAFETY: the caller's promise.
        unsafe { self.ask(object, name, size_of::<T>(), (&raw mut value).cast()) }.map(|_| value)
    }

    /// # Safety
    /// As for [`Self::get`].
    pub unsafe fn list<T: Default + Clone>(self, object: Handle, name: u32) -> Option<Vec<T>> {
        // SAFETY: the caller's promise, and the list has the room that the driver is told of.
        unsafe {
            let bytes = self.ask(object, name, 0, std::ptr::null_mut())?;
            let mut list = vec![T::default(); bytes / size_of::<T>()];
            self.ask(object, name, size_of_val(&list[..]), list.as_mut_ptr().cast()).map(|_| list)
        }
    }

    /// # Safety
    /// `object` is a live object of this kind.
    pub unsafe fn text(self, object: Handle, name: u32) -> Vec<u8> {
        // SAFETY: the caller's promise.
        let letters = unsafe { self.list::<u8>(object, name) }.unwrap_or_default();
        letters.into_iter().take_while(|letter| *letter != 0).collect()
    }
}

/// # Safety
/// `first` is null, or points to `count` values.
pub unsafe fn items<'a, T>(first: *const T, count: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    if first.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(first, count) } }
}

/// # Safety
/// `first` is null, or a C string.
pub unsafe fn letters<'a>(first: *const c_char) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if first.is_null() { &[] } else { unsafe { CStr::from_ptr(first) }.to_bytes() }
}

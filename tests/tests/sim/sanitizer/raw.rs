//! HIP's C functions, as a program in another language calls them. The safe crate would refuse or
//! prevent some of what these tests do.

use std::ffi::c_void;
use std::os::unix::process::ExitStatusExt;
use std::process::Output;
use std::ptr::null_mut;

use hip_sys::hipError_t;
use rocm_safe::hip::{Compiled, Module, Program};

use crate::boards::Board;

macro_rules! hip {
    ($function:ident($($argument:expr),*)) => {
        assert_eq!(hip_sys::load().unwrap().$function($($argument),*), Ok(hipError_t::hipSuccess))
    };
}

pub fn compile(board: Board, program: Program) -> Compiled {
    let compiled = program.compile(board.device().target().unwrap());
    compiled.unwrap_or_else(|error| panic!("{error}"))
}

/// Also makes the board HIP's current device.
pub fn load(board: Board, code: impl AsRef<[u8]>) -> Module {
    let module = board.device().load_module(code).unwrap();
    // SAFETY: takes no pointer.
    unsafe { hip!(hipSetDevice(board.ordinal as i32)) };
    module
}

pub fn upload<T: Copy>(values: impl IntoIterator<Item = T>) -> u64 {
    let (mut values, mut address) = (Vec::from_iter(values), null_mut());
    let size = size_of_val(&values[..]);
    // SAFETY: both sides have `size` bytes.
    unsafe {
        hip!(hipMalloc(&mut address, size));
        hip!(hipMemcpyHtoD(address, values.as_mut_ptr().cast(), size));
    }
    address as u64
}

pub fn first_word(address: u64) -> u32 {
    let mut word = 0;
    // SAFETY: every buffer has a word.
    unsafe {
        hip!(hipMemcpyDtoH(
            (&raw mut word).cast(),
            address as *mut c_void,
            4
        ))
    };
    word
}

pub fn free(address: u64) {
    // SAFETY: the tests free each buffer once.
    unsafe { hip!(hipFree(address as *mut c_void)) };
}

/// Runs a kernel to its end. A 32-bit parameter takes the low half of its argument.
pub fn run(module: &Module, name: &str, [blocks, threads]: [u32; 2], arguments: &[u64]) {
    let kernel = module.function(name).unwrap();
    let mut pointers = Vec::from_iter(arguments.iter().map(|it| &raw const *it as *mut c_void));
    let (kernel, pointers, null) = (kernel.as_raw(), pointers.as_mut_ptr(), null_mut());
    // SAFETY: some of the kernels are wrong, but only within the simulated GPU's memory.
    unsafe {
        hip!(hipModuleLaunchKernel(
            kernel,
            blocks,
            1,
            1,
            threads,
            1,
            1,
            0,
            null,
            pointers,
            null_mut()
        ));
        hip!(hipDeviceSynchronize());
    }
}

/// The report with which the child was aborted.
#[track_caller]
pub fn report(output: &Output) -> String {
    let text = String::from_utf8_lossy(&output.stderr).into_owned();
    assert_eq!(output.status.signal(), Some(libc::SIGABRT), "{text}");
    text
}

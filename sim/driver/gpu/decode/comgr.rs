//! AMD's disassembler, from the tree under test.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_void};

use crate::fatal;

/// What the callbacks read and write.
struct Job<'a> {
    code: &'a [u8],
    text: String,
}

type Read = extern "C" fn(u64, *mut u8, u64, &mut Job) -> u64;
type Print = extern "C" fn(*const c_char, &mut Job);
type Annotate = extern "C" fn(u64, &mut Job);
type Create = unsafe extern "C" fn(*const c_char, Read, Print, Annotate, &mut u64) -> c_int;
type Disassemble = unsafe extern "C" fn(u64, u64, &mut Job, &mut u64) -> c_int;

extern "C" fn read(from: u64, to: *mut u8, size: u64, job: &mut Job) -> u64 {
    let rest = job.code.get(from as usize..).unwrap_or_default();
    let size = rest.len().min(size as usize);
    // SAFETY: comgr has room for the size that it asked for.
    unsafe { to.copy_from_nonoverlapping(rest.as_ptr(), size) };
    size as u64
}

extern "C" fn print(text: *const c_char, job: &mut Job) {
    // SAFETY: comgr passes a C string.
    job.text = unsafe { CStr::from_ptr(text) }
        .to_string_lossy()
        .trim()
        .to_owned();
}

extern "C" fn annotate(_address: u64, _job: &mut Job) {}

pub struct Disassembler {
    create: Create,
    disassemble: Disassemble,
    /// comgr's handle for each processor.
    handles: BTreeMap<String, u64>,
}

impl Disassembler {
    pub fn load() -> Self {
        use crate::comgr::function as symbol;
        // SAFETY: the types are those of amd_comgr.h.
        unsafe {
            Self {
                create: std::mem::transmute::<*mut c_void, Create>(symbol(
                    c"amd_comgr_create_disassembly_info",
                )),
                disassemble: std::mem::transmute::<*mut c_void, Disassemble>(symbol(
                    c"amd_comgr_disassemble_instruction",
                )),
                handles: BTreeMap::new(),
            }
        }
    }

    /// The text and size of the instruction with which `code` starts.
    pub fn disassemble(&mut self, processor: &str, code: &[u8]) -> Option<(String, u64)> {
        let handle = *self.handles.entry(processor.to_owned()).or_insert_with(|| {
            let isa = format!("amdgcn-amd-amdhsa--{processor}\0");
            let mut handle = 0;
            // SAFETY: the name ends in NUL, and the callbacks have comgr's types.
            match unsafe { (self.create)(isa.as_ptr().cast(), read, print, annotate, &mut handle) }
            {
                0 => handle,
                _ => fatal(format!("comgr cannot disassemble {processor}")),
            }
        });
        let (mut job, mut size) = (
            Job {
                code,
                text: String::new(),
            },
            0,
        );
        // SAFETY: the handle is live, and the callbacks take a `Job`.
        let status = unsafe { (self.disassemble)(handle, 0, &mut job, &mut size) };
        (status == 0).then_some((job.text, size))
    }
}

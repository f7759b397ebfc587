//! Finds an instruction's place in the source, with the symbolizer of comgr, AMD's compiler
//! library.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::transmute;

use super::code;

const EXECUTABLE: c_int = 8;

type Print = extern "C" fn(*const c_char, &mut String);
type CreateData = unsafe extern "C" fn(c_int, &mut u64) -> c_int;
type SetData = unsafe extern "C" fn(u64, usize, *const u8) -> c_int;
type CreateSymbolizer = unsafe extern "C" fn(u64, Print, &mut u64) -> c_int;
type Symbolize = unsafe extern "C" fn(u64, u64, bool, &mut String) -> c_int;
type Release = unsafe extern "C" fn(u64) -> c_int;

/// `FILE:LINE` of the instruction at `address`, and then of each call into which it was inlined.
/// Empty if the code has no line tables.
pub fn at(address: u64) -> Vec<String> {
    let text = code::at(address).and_then(|code| {
        Some(symbolize(
            code.file.as_ref()?,
            address.wrapping_sub(code.load_delta),
        ))
    });
    text.unwrap_or_default().lines().filter_map(place).collect()
}

/// The symbolizer prints a function's name on one line, and `FILE:LINE:COLUMN` on the next.
fn place(text: &str) -> Option<String> {
    let (file, line) = text.rsplit_once(':')?.0.rsplit_once(':')?;
    // Line 0 is for code that the compiler made up, or merged from several lines.
    let line = line.parse::<u32>().ok().filter(|&line| line != 0)?;
    // hiprtc compiles copies of the files, in `comgr-XXXX/input` and `comgr-XXXX/include`.
    let copied = file
        .rsplit_once("/comgr-")
        .and_then(|(_, rest)| rest.splitn(3, '/').nth(2));
    Some(format!("{}:{line}", copied.unwrap_or(file)))
}

fn symbolize(file: &[u8], address: u64) -> String {
    extern "C" fn print(text: *const c_char, all: &mut String) {
        // SAFETY: comgr passes a C string.
        *all += &unsafe { CStr::from_ptr(text) }.to_string_lossy();
    }
    let (mut data, mut symbolizer, mut text) = (0, 0, String::new());
    // SAFETY: the types are those of amd_comgr.h. comgr copies the file, and rejects a handle that
    // is still 0 because an earlier call failed.
    unsafe {
        macro_rules! call {
            ($name:literal as $type:ty, $($argument:expr),*) => {
                transmute::<*mut c_void, $type>(crate::comgr::function($name))($($argument),*)
            };
        }
        call!(
            c"amd_comgr_create_data" as CreateData,
            EXECUTABLE,
            &mut data
        );
        call!(
            c"amd_comgr_set_data" as SetData,
            data,
            file.len(),
            file.as_ptr()
        );
        call!(
            c"amd_comgr_create_symbolizer_info" as CreateSymbolizer,
            data,
            print,
            &mut symbolizer
        );
        call!(
            c"amd_comgr_symbolize" as Symbolize,
            symbolizer,
            address,
            true,
            &mut text
        );
        call!(c"amd_comgr_destroy_symbolizer_info" as Release, symbolizer);
        call!(c"amd_comgr_release_data" as Release, data);
    }
    text
}

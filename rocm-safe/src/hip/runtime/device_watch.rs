//! Tells that a thread's current device is what it was, with no call.
//!
//! Other code may change the device at any time, and asking HIP costs a twentieth of an allocation.
//! HIP keeps it in one word of its thread-local block, which `hipCtxGetCurrent` returns. While that
//! word stays the same, so does HIP's last answer. Where the word is not found, HIP is asked.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::{ptr, slice};

use hip_sys::Hip;

use crate::Version;
use crate::runtime::call::call;

/// The first release that this has not been tested on.
const UNKNOWN_FROM: Version = Version::new(7, 3, 0);

/// The word's place in the block.
static INDEX: OnceLock<usize> = OnceLock::new();

#[derive(Clone, Copy)]
struct Sighting {
    /// Null until it is found for this thread.
    word: *const usize,
    value: usize,
    /// -1 while there is no word.
    ordinal: i32,
}

thread_local! {
    static SIGHTING: Cell<Sighting> = const {
        Cell::new(Sighting { word: ptr::null(), value: 0, ordinal: -1 })
    };
}

/// Looks for the word. HIP has just started on this thread.
pub(super) fn find(hip: &Hip, version: Version) {
    let mut context = ptr::null_mut();
    // SAFETY: the pointer is to a local.
    if version >= UNKNOWN_FROM || unsafe { call!(hip.hipCtxGetCurrent(&mut context)) }.is_err() {
        return;
    }
    let Some(block) = block(hip).filter(|_| !context.is_null()) else {
        return;
    };
    // SAFETY: the loader has initialised the block, and only this thread writes it.
    let words = unsafe { &*block }.iter().enumerate();
    let mut matches = words.filter(|&(_, &word)| word == context.addr());
    if let (Some((index, _)), None) = (matches.next(), matches.next()) {
        let _ = INDEX.set(index);
    }
}

/// Notes what HIP has just said this thread's device is.
pub(super) fn remember(hip: &Hip, ordinal: i32) {
    let mut word = SIGHTING.get().word;
    if word.is_null() {
        let Some((index, block)) = INDEX.get().and_then(|&at| Some((at, block(hip)?))) else {
            return;
        };
        word = block.cast::<usize>().wrapping_add(index);
    }
    // SAFETY: the word is in this thread's block, which lasts as long as the thread.
    let value = unsafe { word.read() };
    SIGHTING.set(Sighting {
        word,
        value,
        ordinal,
    });
}

/// Whether `ordinal` is certain to be this thread's device.
#[inline(always)]
pub(super) fn is_current(ordinal: i32) -> bool {
    let sighting = SIGHTING.get();
    // SAFETY: as in `remember`, which sets the word with any ordinal that a GPU can have.
    sighting.ordinal == ordinal && unsafe { sighting.word.read() } == sighting.value
}

/// This thread's copy of HIP's thread-local variables.
fn block(hip: &Hip) -> Option<*const [usize]> {
    /// An address in HIP's code, and the block once it is found.
    type Search = (u64, Option<*const [usize]>);

    unsafe extern "C" fn visit(
        library: *mut libc::dl_phdr_info,
        _: usize,
        data: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes a library and its segments, and `data` is the search below.
        let (library, segments, (code, found)) = unsafe {
            let library = &*library;
            let segments = slice::from_raw_parts(library.dlpi_phdr, library.dlpi_phnum.into());
            (library, segments, &mut *data.cast::<Search>())
        };
        let of_kind = |kind| segments.iter().filter(move |it| it.p_type == kind);
        let offset = code.wrapping_sub(library.dlpi_addr);
        let is_hip = of_kind(libc::PT_LOAD).any(|it| offset.wrapping_sub(it.p_vaddr) < it.p_memsz);
        let start = library.dlpi_tls_data.cast::<usize>();
        if is_hip && !start.is_null() && start.is_aligned() {
            let mut words =
                of_kind(libc::PT_TLS).map(|it| it.p_memsz as usize / size_of::<usize>());
            *found = words
                .next()
                .map(|len| ptr::slice_from_raw_parts(start, len));
        }
        is_hip.into()
    }
    let code = hip.library().symbol("hipGetDevice")?.addr().get();
    let mut search: Search = (code as u64, None);
    // SAFETY: `visit` takes the search that it is given, and does not unwind.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.1
}

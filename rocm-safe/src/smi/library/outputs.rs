//! Room for what C functions write, whichever release they come from.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use crate::smi::fault::{Meaning, NO_VALUE, Raw};

/// An integer output. All ones is the libraries' "no value", and marks one that is never written.
pub(super) trait Integer: Copy + PartialEq {
    const ALL_ONES: Self;
    fn bits(self) -> u64;

    /// As 64 bits, with "no value" still all ones.
    fn extended(self) -> u64 {
        self.present().unwrap_or(u64::MAX)
    }

    fn present(self) -> Option<u64> {
        (self != Self::ALL_ONES).then(|| self.bits())
    }
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Integer for $type {
            const ALL_ONES: Self = !0;
            fn bits(self) -> u64 {
                self as u64
            }
        }
    )*};
}
integers!(u16, u32, u64, i32, i64);

/// No pointer is null: the libraries take null as a question, or shift the other outputs.
pub(super) fn integers<T: Integer, const N: usize>(
    call: impl FnOnce([*mut T; N]) -> Raw<()>,
) -> Raw<[u64; N]> {
    let mut values = [T::ALL_ONES; N];
    call(values.each_mut().map(std::ptr::from_mut))?;
    Ok(values.map(T::extended))
}

pub(super) fn integer<T: Integer>(call: impl FnOnce(*mut T) -> Raw<()>) -> Raw<u64> {
    integers(|[out]| call(out)).map(|[value]| value)
}

/// A struct whose bytes start as `fill`, followed by room for the library to overrun it: later
/// releases have longer structs, and a clock table is copied whatever its length.
///
/// # Safety
/// `fill`, and whatever `call` writes over it, makes a valid `T`.
pub(super) unsafe fn padded<T>(fill: u8, call: impl FnOnce(*mut T) -> Raw<()>) -> Raw<T> {
    #[repr(C)]
    struct Padded<T>(T, [u8; 16 << 10]);

    let mut room = MaybeUninit::<Padded<T>>::uninit();
    let value = room.as_mut_ptr().cast::<T>();
    // SAFETY: `room` starts with a `T`.
    unsafe { value.write_bytes(fill, 1) };
    call(value)?;
    // SAFETY: the caller vouches for the bytes.
    Ok(unsafe { value.read() })
}

/// A short buffer can give success and the wrong name, so this one is ample.
pub(super) fn text(call: impl FnOnce(*mut c_char, u16) -> Raw<()>) -> Raw<String> {
    const LENGTH: u16 = 512;
    let mut buffer = [0; LENGTH as usize];
    call(buffer.as_mut_ptr(), LENGTH)?;
    string(&buffer)
}

pub(super) fn string(buffer: &[c_char]) -> Raw<String> {
    match crate::types::text::from_field(buffer).trim() {
        "" | "N/A" | "UNKNOWN" | "unknown" => Err(NO_VALUE),
        text => Ok(text.to_owned()),
    }
}

/// A list that may grow between calls. `call` takes the entries, and their count in and out.
pub(super) fn list<T: Clone>(blank: T, call: impl Fn(*mut T, *mut u32) -> Raw<()>) -> Raw<Vec<T>> {
    const MOST: u32 = 1 << 22;
    let mut room = 64;
    loop {
        let (mut entries, mut count) = (vec![blank.clone(); room as usize], room);
        match call(entries.as_mut_ptr(), &mut count) {
            // Some calls give success for a list that they cut short.
            Ok(()) if count >= room && room < MOST => {}
            Err(fault) if fault.means(Meaning::MoreEntries) && room < MOST => {}
            result => {
                entries.truncate(count as usize);
                return result.map(|()| entries);
            }
        }
        room *= 4;
    }
}

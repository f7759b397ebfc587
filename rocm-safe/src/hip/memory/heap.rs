//! `hipMalloc` and `hipFree`, and the checks that every kind of allocation shares.

use std::ffi::c_void;
use std::ptr;

use crate::error::Detail;
use crate::hip::runtime::device::Device;
use crate::hip::runtime::start::Handle;
use crate::hip::stream::address_reuse;
use crate::hip::stream::idle::sweep;
use crate::hip::stream::queue::Listed;
use crate::runtime::call::call;
use crate::{Error, Result};

/// Calls `hipMalloc`. For 0 bytes it returns null.
#[inline]
pub(super) fn allocate(device: Device, bytes: usize) -> Result<Handle<c_void>> {
    let (hip, mut base) = (device.enter()?, ptr::null_mut());
    let _apart = address_reuse::allocating(&hip);
    // SAFETY: the pointer is to a local.
    unsafe { call!(hip.hipMalloc(&mut base, bytes)) }
        .map_err(|error| explain_shortage(error, bytes, "device memory", device))?;
    Ok(Handle::new(base))
}

/// Frees memory once the streams in `users` have finished their work.
///
/// # Safety
/// The memory is the caller's, and only those streams have work on it.
#[inline]
pub(super) unsafe fn free(device: Device, base: Handle<c_void>, users: &[Listed]) -> Result<()> {
    // `hipFree` itself waits for the memory's own GPU, whichever is current.
    (users.iter().filter_map(Listed::get))
        .filter(|user| user.device != device)
        .try_for_each(|user| user.synchronize())?;
    if !base.get().is_null() {
        device.wait_before_free();
    }
    // SAFETY: the caller's promise.
    device.call_anywhere(|hip| unsafe { call!(hip.hipFree(base.get())) })
}

/// Blocks until these streams have finished their work.
pub(super) fn wait_for(users: &[Listed]) -> Result<()> {
    (users.iter().filter_map(Listed::get)).try_for_each(|queue| queue.synchronize())
}

/// Runs a destructor's `release`, which waits for `device` and for `users`. Where this thread may
/// not wait, the worker thread runs it once the wait would be short.
#[inline]
pub(super) fn dispose(
    device: Device,
    users: Vec<Listed>,
    release: impl FnOnce(&[Listed]) -> Result<()> + Send + 'static,
) {
    if crate::runtime::may_wait() {
        crate::runtime::drops::report(release(&users));
        return;
    }
    let others = users.iter().filter_map(Listed::get).map(|user| user.device);
    let mut others: Vec<_> = others.filter(|&it| it != device).map(sweep).collect();
    let mut own = sweep(device);
    let ready = move || own() && others.iter_mut().all(|swept| swept());
    crate::runtime::defer(ready, move || release(&users));
}

/// The size of `len` elements.
#[inline]
pub(super) fn byte_size<T>(len: usize) -> Result<usize> {
    let size = size_of::<T>();
    len.checked_mul(size)
        .filter(|&bytes| isize::try_from(bytes).is_ok())
        .ok_or_else(|| {
            let message = format!("{len} elements of {size} bytes overflow the address space");
            Error::invalid_argument(message)
        })
}

/// Adds the size that was asked for to an `OutOfMemory`.
pub(super) fn explain_shortage(error: Error, bytes: usize, kind: &str, device: Device) -> Error {
    match (&error, error.status()) {
        (Error::OutOfMemory(_), Some(status)) => {
            let message = format!("out of memory: {device} cannot get {bytes} bytes of {kind}");
            Error::OutOfMemory(Detail::new(message).with_status(status))
        }
        _ => error,
    }
}

/// Refuses memory that the host could not read as `T`.
pub(super) fn check_alignment<T>(base: *mut c_void) -> Result<()> {
    if base.cast::<T>().is_aligned() {
        return Ok(());
    }
    let message = format!("HIP's memory is not aligned to {} bytes", align_of::<T>());
    Err(Error::invalid_argument(message))
}

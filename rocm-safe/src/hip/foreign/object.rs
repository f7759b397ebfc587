//! Making and destroying a library's objects.

use std::ffi::c_void;

use crate::Result;
use crate::hip::Device;
use crate::hip::runtime::start::{Current, Handle};
use crate::hip::stream::address_reuse;
use crate::hip::stream::idle;

/// A guard that lets this thread call a library, with one GPU current. Process exit waits until it
/// is dropped.
pub(crate) struct Inside(Current);

impl Inside {
    pub(crate) fn new(device: Device) -> Result<Self> {
        device.enter().map(Self)
    }

    /// Runs calls that allocate device memory. Frees of pinned and managed memory wait meanwhile.
    pub(crate) fn allocating<R>(&self, calls: impl FnOnce() -> R) -> R {
        let _apart = address_reuse::allocating(&self.0);
        calls()
    }
}

/// Runs a destructor's calls once all work on `device` has finished, with that GPU current. They
/// run on this thread, or on the worker thread if this one may not wait. If the wait fails, they
/// never run.
///
/// They may free pinned memory, so allocations wait meanwhile.
pub(crate) fn dispose_when_idle(
    device: Device,
    release: impl FnOnce() -> Result<()> + Send + 'static,
) {
    idle::dispose_when_idle(device, move || {
        address_reuse::freeing(device, |_| release())
    });
}

/// A library's object on one GPU, which is destroyed as [`dispose_when_idle`] does.
///
/// It is `Send` and `Sync`, so its owner must make sure that calls on it do not overlap.
#[derive(Debug)]
pub(crate) struct Object {
    device: Device,
    raw: Handle<c_void>,
    destroy: unsafe fn(*mut c_void) -> Result<()>,
}

impl Object {
    /// # Safety
    /// `destroy` may be called once with `raw`, on any thread, when nothing uses the object.
    pub(crate) unsafe fn new(
        device: Device,
        raw: *mut c_void,
        destroy: unsafe fn(*mut c_void) -> Result<()>,
    ) -> Self {
        let raw = Handle::new(raw);
        Self {
            device,
            raw,
            destroy,
        }
    }

    pub(crate) fn device(&self) -> Device {
        self.device
    }

    pub(crate) fn raw<T>(&self) -> *mut T {
        self.raw.get().cast()
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        let (raw, destroy) = (self.raw, self.destroy);
        // SAFETY: this was the last reference, and the object's work has ended by then.
        dispose_when_idle(self.device, move || unsafe { destroy(raw.get()) });
    }
}

//! Memory that a GPU can address, without its element type.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::Arc;

use hip_sys::hipMemcpyKind;

use super::gate::dispose;
use super::order::{Access, Order};
use super::runtime::Handle;
use super::{Device, MemoryPool, Module, Stream};
use crate::error::Detail;
use crate::{Error, Result, startup};

/// Where memory came from, and so how it goes back.
#[derive(Debug)]
pub(super) enum Origin {
    Device,
    Managed,
    /// Freed in the order of this stream.
    Pool(MemoryPool, Stream),
    /// A global, which lives as long as its module.
    Module(Module),
    /// Not ours to free.
    Foreign,
}

#[derive(Debug)]
pub(super) struct Allocation {
    pub(super) base: Handle<c_void>,
    pub(super) device: Device,
    pub(super) origin: Origin,
    order: Order,
}

impl Allocation {
    /// `home` is taken to have work on all of the memory.
    #[inline]
    pub(super) fn new(home: &Stream, base: *mut c_void, bytes: usize, origin: Origin) -> Arc<Self> {
        // A capture's stream runs nothing, and cannot be waited for.
        let stand_in = home.is_capture().then(|| home.device().default_stream());
        let home = stand_in.as_ref().unwrap_or(home);
        Arc::new(Self {
            base: Handle::new(base),
            device: home.device(),
            origin,
            order: Order::new(home, bytes),
        })
    }

    /// Blocks until the host may have `access`.
    pub(super) fn wait(&self, access: Access) -> Result<()> {
        startup::check_not_forked()?;
        (self.order.before(access).iter()).try_for_each(Stream::synchronize)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let origin = std::mem::replace(&mut self.origin, Origin::Foreign);
        let (base, device) = (self.base, self.device);
        // `hipFree` is documented to wait for its own GPU, and a second wait is costly.
        let waits_itself = matches!(origin, Origin::Device);
        let users = self
            .order
            .users(|user| !waits_itself || user.device() != device);
        dispose(move || {
            if let Origin::Pool(_pool, stream) = &origin {
                users.iter().try_for_each(|user| stream.wait_for(user))?;
                if base.get().is_null() {
                    return Ok(());
                }
                let hip = stream.begin()?;
                // SAFETY: the memory is ours, and the stream now comes after every use of it.
                return unsafe { call!(hip.hipFreeAsync(base.get(), stream.as_raw())) };
            }
            let waited = users.iter().try_for_each(Stream::synchronize);
            match origin {
                Origin::Device | Origin::Managed if waited.is_ok() => {
                    // SAFETY: the memory is ours, and every use has ended or is waited for here.
                    device.call_anywhere(|hip| unsafe { call!(hip.hipFree(base.get())) })
                }
                Origin::Module(module) if waited.is_err() => {
                    std::mem::forget(module);
                    waited
                }
                _ => waited,
            }
        });
    }
}

/// The size of `len` elements.
pub(super) fn byte_size<T>(len: usize) -> Result<usize> {
    let size = size_of::<T>();
    len.checked_mul(size)
        .filter(|&bytes| isize::try_from(bytes).is_ok())
        .ok_or_else(|| {
            let message = format!("{len} elements of {size} bytes overflow the address space");
            Error::invalid_argument(message)
        })
}

/// Says how much was asked for, when that was too much.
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

/// Some bytes of an allocation.
#[derive(Clone, Copy, Debug)]
pub struct Region<'a> {
    pub(super) allocation: &'a Arc<Allocation>,
    pub(super) offset: usize,
    pub(super) bytes: usize,
}

impl Region<'_> {
    #[inline]
    pub(super) fn address(self) -> *mut c_void {
        self.allocation.base.get().wrapping_byte_add(self.offset)
    }

    #[inline]
    pub(super) fn range(self) -> Range<usize> {
        self.offset..self.offset + self.bytes
    }

    #[inline]
    pub(super) fn order_on(self, stream: &Stream, access: Access) -> Result<()> {
        self.allocation.order.acquire(stream, self.range(), access)
    }

    /// Whether the memory is `device`'s own, or every GPU's.
    #[inline]
    pub(super) fn is_on(self, device: Device) -> bool {
        self.allocation.device == device || self.is_managed()
    }

    #[inline]
    pub(super) fn is_managed(self) -> bool {
        matches!(self.allocation.origin, Origin::Managed)
    }

    /// The destination, source and kind of a copy with `host` that has `access` to this region.
    #[inline]
    pub(super) fn with_host(
        self,
        host: *mut c_void,
        access: Access,
    ) -> (*mut c_void, *mut c_void, hipMemcpyKind) {
        match access {
            Access::Write => (self.address(), host, hipMemcpyKind::hipMemcpyHostToDevice),
            Access::Read => (host, self.address(), hipMemcpyKind::hipMemcpyDeviceToHost),
        }
    }

    /// Whether a kernel on `device` can address the memory.
    #[inline]
    pub(super) fn is_reachable_from(self, device: Device) -> bool {
        self.is_on(device)
            || matches!(self.allocation.origin, Origin::Device)
                && device.has_peer(self.allocation.device)
    }

    /// Copies and fills need a stream of the memory's own GPU.
    #[inline]
    pub(super) fn check_on(self, stream: &Stream) -> Result<()> {
        if self.is_managed() {
            return Ok(());
        }
        stream.check_device("the buffer", self.allocation.device)
    }
}

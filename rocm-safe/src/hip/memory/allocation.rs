//! Memory that a GPU can address, without its element type.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use hip_sys::hipMemcpyKind;

use crate::call::call;
use crate::error::Detail;
use crate::hip::memory::address_reuse;
use crate::hip::runtime::start::Handle;
use crate::hip::stream::order::{Access, Order};
use crate::hip::{Device, MemoryPool, Module, Stream};
use crate::process::{self};
use crate::{Error, Result};

/// Where memory came from, and so how it goes back.
#[derive(Clone, Debug)]
pub(in crate::hip) enum Origin {
    Device,
    Managed,
    /// Freed in the order of this stream.
    Pool(MemoryPool, Stream),
    /// A global, which lives as long as its module.
    Module(Module),
    /// Not ours to free.
    Foreign,
}

/// The memory of one buffer.
#[derive(Debug)]
pub(in crate::hip) struct Allocation {
    pub(in crate::hip) base: Handle<c_void>,
    bytes: usize,
    pub(in crate::hip) device: Device,
    origin: Origin,
    /// The stream that it was made on, which has all of it until it is tracked.
    home: Stream,
    /// Made at the first use on another stream or in a graph, which most buffers never see.
    tracked: OnceLock<Arc<Tracked>>,
}

/// Memory that several streams or graphs use. It takes over the duty to free it.
#[derive(Debug)]
pub(in crate::hip) struct Tracked {
    base: Handle<c_void>,
    device: Device,
    origin: Origin,
    pub(in crate::hip) order: Order,
}

impl Allocation {
    /// `home` is taken to have work on all of the memory.
    #[inline]
    pub(in crate::hip) fn new(
        home: &Stream,
        base: *mut c_void,
        bytes: usize,
        origin: Origin,
    ) -> Self {
        let device = home.device();
        Self {
            base: Handle::new(base),
            bytes,
            device,
            origin,
            // A capture's stream runs nothing, and cannot be waited for.
            home: if home.is_capture() {
                device.default_stream()
            } else {
                home.clone()
            },
            tracked: OnceLock::new(),
        }
    }

    pub(in crate::hip) fn track(&self) -> &Arc<Tracked> {
        self.tracked.get_or_init(|| {
            Arc::new(Tracked {
                base: self.base,
                device: self.device,
                origin: self.origin.clone(),
                order: Order::new(&self.home, self.bytes),
            })
        })
    }

    /// Blocks until the host may have `access`.
    pub(in crate::hip) fn wait(&self, access: Access) -> Result<()> {
        process::check_not_forked()?;
        match self.tracked.get() {
            None => self.home.synchronize(),
            Some(tracked) => {
                (tracked.order.before(access).iter()).try_for_each(Stream::synchronize)
            }
        }
    }

    /// Waits for all work, and gives up the duty to call `hipFree`.
    pub(in crate::hip) fn disown(&mut self) -> Result<()> {
        self.wait(Access::Write)?;
        let origin = match self.tracked.get_mut() {
            None => Some(&mut self.origin),
            Some(tracked) => Arc::get_mut(tracked).map(|tracked| &mut tracked.origin),
        };
        let origin = origin.filter(|origin| matches!(origin, Origin::Device));
        *origin.ok_or_else(|| {
            Error::invalid_state("the memory belongs to a graph, a pool, a module or other code")
        })? = Origin::Foreign;
        Ok(())
    }
}

impl Drop for Allocation {
    #[inline]
    fn drop(&mut self) {
        let (base, device) = (self.base, self.device);
        match self.origin {
            _ if self.tracked.get().is_some() => {}
            // SAFETY: the memory is ours, and only a stream of its own GPU has used it.
            Origin::Device => process::dispose(|| true, move || unsafe { free(device, base) }),
            _ => release(device, base, self.origin.clone(), vec![self.home.clone()]),
        }
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        // After a fork, a thread that is gone may hold the lock.
        if process::check_not_forked().is_ok() {
            let users = self.order.before(Access::Write);
            release(self.device, self.base, self.origin.clone(), users);
        }
    }
}

/// `hipFree` is documented to wait for the memory's own GPU, whichever is current.
///
/// # Safety
/// The memory is the caller's, and no other GPU has work on it.
#[inline]
unsafe fn free(device: Device, base: Handle<c_void>) -> Result<()> {
    // SAFETY: the caller's promise.
    device.call_anywhere(|hip| unsafe { call!(hip.hipFree(base.get())) })
}

/// Gives memory back after the work of `users`. Called once, by its last owner.
fn release(device: Device, base: Handle<c_void>, origin: Origin, users: Vec<Stream>) {
    process::dispose(
        || true,
        move || {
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
                // SAFETY: the memory is ours, and every use of it has ended.
                Origin::Device if waited.is_ok() => unsafe { free(device, base) },
                Origin::Managed if waited.is_ok() => {
                    let _apart = address_reuse::freeing();
                    // SAFETY: as above.
                    unsafe { free(device, base) }
                }
                Origin::Module(module) if waited.is_err() => {
                    std::mem::forget(module);
                    waited
                }
                _ => waited,
            }
        },
    );
}

/// The size of `len` elements.
#[inline]
pub(in crate::hip) fn byte_size<T>(len: usize) -> Result<usize> {
    let size = size_of::<T>();
    len.checked_mul(size)
        .filter(|&bytes| isize::try_from(bytes).is_ok())
        .ok_or_else(|| {
            let message = format!("{len} elements of {size} bytes overflow the address space");
            Error::invalid_argument(message)
        })
}

/// Says how much was asked for, when that was too much.
pub(in crate::hip) fn explain_shortage(
    error: Error,
    bytes: usize,
    kind: &str,
    device: Device,
) -> Error {
    match (&error, error.status()) {
        (Error::OutOfMemory(_), Some(status)) => {
            let message = format!("out of memory: {device} cannot get {bytes} bytes of {kind}");
            Error::OutOfMemory(Detail::new(message).with_status(status))
        }
        _ => error,
    }
}

/// Refuses memory that the host could not read as `T`.
pub(in crate::hip) fn check_alignment<T>(base: *mut c_void) -> Result<()> {
    if base.cast::<T>().is_aligned() {
        return Ok(());
    }
    let message = format!("HIP's memory is not aligned to {} bytes", align_of::<T>());
    Err(Error::invalid_argument(message))
}

/// Some bytes of an allocation.
#[derive(Clone, Copy, Debug)]
pub struct Region<'a> {
    pub(in crate::hip) allocation: &'a Allocation,
    pub(in crate::hip) offset: usize,
    pub(in crate::hip) bytes: usize,
}

impl Region<'_> {
    #[inline]
    pub(in crate::hip) fn address(self) -> *mut c_void {
        self.allocation.base.get().wrapping_byte_add(self.offset)
    }

    #[inline]
    pub(in crate::hip) fn range(self) -> Range<usize> {
        self.offset..self.offset + self.bytes
    }

    #[inline]
    pub(in crate::hip) fn order_on(self, stream: &Stream, access: Access) -> Result<()> {
        let tracked = match self.allocation.tracked.get() {
            None if self.allocation.home == *stream => return Ok(()),
            None => self.allocation.track(),
            Some(tracked) => tracked,
        };
        tracked.order.acquire(stream, self.range(), access)
    }

    /// Whether the memory is `device`'s own, or every GPU's.
    #[inline]
    pub(in crate::hip) fn is_on(self, device: Device) -> bool {
        self.allocation.device == device || self.is_managed()
    }

    #[inline]
    pub(in crate::hip) fn is_managed(self) -> bool {
        matches!(self.allocation.origin, Origin::Managed)
    }

    /// The destination, source and kind of a copy with `host` that has `access` to this region.
    #[inline]
    pub(in crate::hip) fn with_host(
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
    pub(in crate::hip) fn is_reachable_from(self, device: Device) -> bool {
        self.is_on(device)
            || matches!(self.allocation.origin, Origin::Device)
                && device.has_peer(self.allocation.device)
    }

    /// Copies and fills need a stream of the memory's own GPU.
    #[inline]
    pub(in crate::hip) fn check_on(self, stream: &Stream) -> Result<()> {
        if self.is_managed() {
            return Ok(());
        }
        stream.check_device("the buffer", self.allocation.device)
    }
}

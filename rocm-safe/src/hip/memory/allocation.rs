//! Memory that a GPU can address, without its element type: who uses it, and how it is freed.

use std::ffi::c_void;
use std::fmt;
use std::mem::{self, ManuallyDrop};
use std::sync::Arc;

use super::heap;
use super::pool::cache::Lease;
use super::reservation::Reservation;
use crate::hip::runtime::device::Device;
use crate::hip::runtime::start::Handle;
use crate::hip::stream::aborted;
use crate::hip::stream::address_reuse;
use crate::hip::stream::capture::{KeepAlive, Ordered};
use crate::hip::stream::handle::Stream;
use crate::hip::stream::operation::Operation;
use crate::hip::stream::order::{Access, Order};
use crate::hip::stream::queue::Listed;
use crate::runtime::call::call;
use crate::runtime::workaround::Workaround;
use crate::types::view::{self, Memory};
use crate::{Error, Result, runtime};

/// Where memory came from, and so how it is freed.
pub(in crate::hip) enum Origin {
    Device,
    Managed,
    Pool(Lease),
    Global(Arc<Variable>),
    Growable(Box<Reservation>),
    /// Another process's buffer.
    Opened,
    /// A semaphore's page of host memory.
    Page {
        _page: KeepAlive,
    },
    /// Other code frees it.
    Foreign,
}

/// The state that all buffers of one module variable share.
pub(in crate::hip) struct Variable {
    pub(super) order: Order,
    pub(super) _module: KeepAlive,
}

/// The memory of one buffer. The graphs that captured the buffer share it.
pub struct Allocation {
    base: Handle<c_void>,
    pub(in crate::hip) device: Device,
    pub(super) origin: Origin,
    /// Unused for a module variable, whose order is in its [`Variable`].
    order: Order,
}

impl Allocation {
    #[inline(always)]
    pub(in crate::hip) fn new(
        device: Device,
        base: *mut c_void,
        origin: Origin,
        order: Order,
    ) -> Arc<Self> {
        Arc::new(Self {
            base: Handle::new(base),
            device,
            origin,
            order,
        })
    }

    #[inline]
    pub(super) fn reservation(&self) -> Option<&Reservation> {
        match &self.origin {
            Origin::Growable(reservation) => Some(reservation),
            _ => None,
        }
    }

    /// Gives `device` access if this is another GPU's growable buffer. Other memory needs nothing.
    #[inline]
    pub(in crate::hip) fn open_to(&self, device: Device) -> Result<()> {
        let foreign = self.reservation().filter(|_| device != self.device);
        foreign.map_or(Ok(()), |reservation| reservation.open_to(device))
    }

    /// Blocks until the host may have `access`.
    pub(super) fn wait(&self, access: Access) -> Result<()> {
        runtime::check_not_forked()?;
        self.order().check_not_captured(&(0..usize::MAX))?;
        let users = self.order().before(access);
        heap::wait_for(&users)?;
        (users.iter().filter_map(Listed::get)).try_for_each(|queue| queue.sources.check())?;
        aborted::check_untracked()
    }

    /// Waits for all work, and leaves the call of `hipFree` to other code.
    pub(super) fn disown(self: &mut Arc<Self>) -> Result<()> {
        self.wait(Access::Write)?;
        let owned = Arc::get_mut(self).filter(|it| matches!(it.origin, Origin::Device));
        let why = "the memory is growable, or belongs to a graph, a pool, a module or other code";
        owned.ok_or_else(|| Error::invalid_state(why))?.origin = Origin::Foreign;
        Ok(())
    }
}

impl Memory for Allocation {
    const IS_HIP: bool = true;

    #[inline]
    fn base(&self) -> *mut c_void {
        self.base.get()
    }
}

impl Ordered for Allocation {
    #[inline]
    fn order(&self) -> &Order {
        match &self.origin {
            Origin::Global(variable) => &variable.order,
            _ => &self.order,
        }
    }

    fn is_local_to(&self, device: Device) -> bool {
        self.device == device && matches!(self.origin, Origin::Device | Origin::Pool(_))
    }
}

impl fmt::Debug for Allocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.device)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // After a fork, a thread that is gone may hold any lock.
        if runtime::is_forked() {
            return mem::forget(mem::replace(&mut self.origin, Origin::Foreign));
        }
        let users = match self.origin {
            Origin::Pool(_) => Vec::new(),
            _ => self.order().before(Access::Write),
        };
        let (device, base) = (self.device, self.base);
        match mem::replace(&mut self.origin, Origin::Foreign) {
            Origin::Pool(lease) => lease.end(&self.order),
            // SAFETY: its last owner is gone, and the order lists every stream that used it.
            origin => heap::dispose(device, users, move |users| unsafe {
                release(device, base, origin, users)
            }),
        }
    }
}

/// # Safety
/// The memory is the caller's, and only the streams in `users` have work on it.
#[inline]
unsafe fn release(
    device: Device,
    base: Handle<c_void>,
    origin: Origin,
    users: &[Listed],
) -> Result<()> {
    if let Origin::Device = origin {
        // SAFETY: the caller's promise.
        return unsafe { heap::free(device, base, users) };
    }
    // What the origin keeps alive is leaked if a call fails.
    let origin = ManuallyDrop::new(origin);
    heap::wait_for(users)?;
    // SAFETY: the memory is ours, and every use of it has ended.
    unsafe {
        match &*origin {
            Origin::Managed => address_reuse::freeing(device, |hip| call!(hip.hipFree(base.get()))),
            Origin::Growable(reservation) => reservation.free(),
            // Unlike `hipIpcCloseMemHandle`, `hipFree` removes HIP's record of the memory before it
            // unmaps it.
            Origin::Opened if device.has(Workaround::CloseLeavesRecord) => {
                heap::free(device, base, &[])
            }
            Origin::Opened => {
                let hip = device.enter()?;
                device.wait_before_free();
                call!(hip.hipIpcCloseMemHandle(base.get()))
            }
            Origin::Page { .. } => {
                let hip = device.enter()?;
                device.wait_before_free();
                call!(hip.hipHostUnregister(base.get()))
            }
            Origin::Device | Origin::Pool(_) | Origin::Global(_) | Origin::Foreign => Ok(()),
        }?;
    }
    drop(ManuallyDrop::into_inner(origin));
    Ok(())
}

/// Some bytes of an allocation.
pub type Region<'a> = view::Region<'a, Allocation>;

impl Region<'_> {
    /// Whether the memory is `device`'s own, or managed.
    #[inline]
    pub(super) fn is_on(self, device: Device) -> bool {
        self.allocation.device == device || self.is_managed()
    }

    #[inline]
    pub(super) fn is_managed(self) -> bool {
        matches!(self.allocation.origin, Origin::Managed)
    }

    #[inline]
    pub(super) fn is_global(self) -> bool {
        matches!(self.allocation.origin, Origin::Global(_))
    }

    /// Whether a kernel on `device` can address the memory.
    #[inline]
    pub(in crate::hip) fn is_reachable_from(self, device: Device) -> bool {
        let Allocation { origin, .. } = &**self.allocation;
        self.is_on(device)
            || matches!(
                origin,
                Origin::Device | Origin::Pool(_) | Origin::Growable(_)
            ) && device.has_peer(self.allocation.device)
    }

    /// Fails unless the memory is managed or is on the GPU of `stream`, as copies and fills
    /// require.
    #[inline]
    pub(in crate::hip) fn check_on(self, stream: &Stream) -> Result<()> {
        if self.is_managed() {
            return Ok(());
        }
        stream.check_device("the buffer", self.allocation.device)
    }
}

impl Operation<'_> {
    /// Declares memory that the operation touches, and puts it after earlier work on that memory.
    #[inline(always)]
    pub(in crate::hip) fn uses(&mut self, region: Region<'_>, access: Access) -> Result<()> {
        let (allocation, range) = (region.allocation, region.range());
        allocation.open_to(self.stream.device())?;
        if region.is_global() {
            let start = region.address().addr();
            self.uses_variable(start..start + region.bytes, access == Access::Write)?;
        }
        if let Some(recording) = self.recording() {
            recording.add_memory(allocation, range, access);
            return Ok(());
        }
        allocation.order().acquire(self, self.stream, range, access)
    }
}

//! Memory that a GPU can address, without its element type.

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use hip_sys::hipMemcpyKind;

use super::reservation::Reservation;
use super::shared_page::SharedPage;
use crate::error::Detail;
use crate::hip::runtime::device::Device;
use crate::hip::runtime::start::Handle;
use crate::hip::stream::address_reuse;
use crate::hip::stream::capture::{KeepAlive, Ordered};
use crate::hip::stream::handle::Stream;
use crate::hip::stream::idle::sweep;
use crate::hip::stream::operation::Operation;
use crate::hip::stream::order::{Access, Order};
use crate::hip::stream::queue::{Listed, Mode};
use crate::runtime::call::call;
use crate::runtime::workaround::Workaround;
use crate::{Error, Result};

/// Where memory came from, and so how it goes back.
#[derive(Clone, Debug)]
pub(in crate::hip) enum Origin {
    Device,
    Managed,
    /// Freed in the order of this stream.
    Pool {
        _pool: KeepAlive,
        stream: Stream,
    },
    /// A variable, which lives as long as this module.
    Global {
        _module: KeepAlive,
    },
    /// Mapped into these addresses.
    Growable(Arc<Reservation>),
    /// Another process's.
    Opened,
    /// This page of the host, registered.
    Page(Arc<SharedPage>),
    /// Not ours to free.
    Foreign,
}

impl Origin {
    /// Moves out what it keeps alive, which must be dropped where the memory is released.
    fn take(&mut self) -> Self {
        std::mem::replace(self, Self::Foreign)
    }
}

/// The memory of one buffer.
#[derive(Debug)]
pub(in crate::hip) struct Allocation {
    pub(in crate::hip) base: Handle<c_void>,
    /// All that it can come to have.
    pub(super) bytes: usize,
    pub(in crate::hip) device: Device,
    pub(super) origin: Origin,
    /// The first stream to have work on it, which has all of it until it is tracked.
    home: OnceLock<Listed>,
    /// The id of `home` once that is a stream, or 0. A launch reads it in one instruction.
    home_id: AtomicUsize,
    /// Made at the first use on another stream or in a graph, which most buffers never see.
    tracked: OnceLock<Arc<Tracked>>,
}

/// Memory that several streams or graphs use. It takes over the duty to free it.
#[derive(Debug)]
pub(in crate::hip) struct Tracked {
    base: Handle<c_void>,
    device: Device,
    origin: Origin,
    order: Order,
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
        Self {
            base: Handle::new(base),
            bytes,
            device: home.device(),
            origin,
            home: home.listed().into(),
            home_id: home.id().into(),
            tracked: OnceLock::new(),
        }
    }

    /// Memory on which no stream has work yet.
    #[inline]
    pub(super) fn unused(device: Device, base: *mut c_void, bytes: usize, origin: Origin) -> Self {
        Self {
            base: Handle::new(base),
            bytes,
            device,
            origin,
            home: OnceLock::new(),
            home_id: 0.into(),
            tracked: OnceLock::new(),
        }
    }

    #[inline]
    pub(super) fn reservation(&self) -> Option<&Reservation> {
        match &self.origin {
            Origin::Growable(reservation) => Some(reservation),
            _ => None,
        }
    }

    /// Comes before work of `device` on the memory.
    #[inline]
    pub(in crate::hip) fn open_to(&self, device: Device) -> Result<()> {
        let foreign = self.reservation().filter(|_| device != self.device);
        foreign.map_or(Ok(()), |reservation| reservation.open_to(device))
    }

    /// Once this has been asked, no stream can become the home any more.
    fn home(&self) -> &Listed {
        self.home.get_or_init(|| Listed::NONE)
    }

    /// Makes `stream` the home if there is none. Else the memory is tracked from now on.
    #[cold]
    fn adopt_or_track(&self, stream: &Stream) -> Option<&Arc<Tracked>> {
        let local = stream.device() == self.device;
        let home = (self.home).get_or_init(|| if local { stream.listed() } else { Listed::NONE });
        if home.id() != stream.id() {
            return Some(self.track());
        }
        self.home_id.store(stream.id(), Ordering::Release);
        None
    }

    /// Another life for memory whose last buffer has been dropped.
    pub(super) fn reuse(tracked: Arc<Tracked>) -> Self {
        Self {
            base: tracked.base,
            bytes: tracked.order.bytes(),
            device: tracked.device,
            origin: Origin::Foreign,
            home: OnceLock::new(),
            home_id: 0.into(),
            tracked: tracked.into(),
        }
    }

    pub(in crate::hip) fn track(&self) -> &Arc<Tracked> {
        self.tracked.get_or_init(|| {
            Arc::new(Tracked {
                base: self.base,
                device: self.device,
                origin: self.origin.clone(),
                order: Order::new(self.home().clone(), self.bytes),
            })
        })
    }

    /// Apart, so that the usual drop stays small.
    #[inline(never)]
    fn release_from_home(&mut self) {
        let users = vec![self.home().clone()];
        release(self.device, self.base, self.origin.take(), users);
    }

    /// Blocks until the host may have `access`.
    pub(in crate::hip) fn wait(&self, access: Access) -> Result<()> {
        crate::runtime::check_not_forked()?;
        match self.tracked.get() {
            None => wait_for(std::slice::from_ref(self.home())),
            Some(tracked) => wait_for(&tracked.order.before(access)),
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
            Error::invalid_state(
                "the memory is growable, or belongs to a graph, a pool, a module or other code",
            )
        })? = Origin::Foreign;
        Ok(())
    }
}

impl Drop for Allocation {
    #[inline(always)]
    fn drop(&mut self) {
        let (base, device) = (self.base, self.device);
        if self.tracked.get().is_some() {
            return;
        }
        match self.origin {
            Origin::Device => {
                // SAFETY: the memory is ours, and only a stream of its own GPU has used it.
                crate::runtime::dispose(sweep(device), move || unsafe { free(device, base) })
            }
            _ => self.release_from_home(),
        }
    }
}

impl Ordered for Tracked {
    fn order(&self) -> &Order {
        &self.order
    }

    fn is_local_to(&self, device: Device) -> bool {
        self.device == device && matches!(self.origin, Origin::Device | Origin::Pool { .. })
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        // After a fork, a thread that is gone may hold the lock.
        if !crate::runtime::is_forked() {
            let users = self.order.before(Access::Write);
            release(self.device, self.base, self.origin.take(), users);
        }
    }
}

/// `hipFree` is documented to wait for the memory's own GPU, whichever is current.
///
/// # Safety
/// The memory is the caller's, and no other GPU has work on it.
#[inline]
unsafe fn free(device: Device, base: Handle<c_void>) -> Result<()> {
    if !base.get().is_null() {
        device.wait_before_free();
    }
    // SAFETY: the caller's promise.
    device.call_anywhere(|hip| unsafe { call!(hip.hipFree(base.get())) })
}

fn wait_for(users: &[Listed]) -> Result<()> {
    (users.iter().filter_map(Listed::get)).try_for_each(|queue| queue.synchronize())
}

/// Gives memory back after the work of `users`. Called once, by its last owner.
fn release(device: Device, base: Handle<c_void>, origin: Origin, users: Vec<Listed>) {
    if let Origin::Pool { .. } = origin {
        return crate::runtime::dispose_without_waiting(move || match &origin {
            Origin::Pool { stream, .. } => release_in_order(stream, base, &users),
            _ => Ok(true),
        });
    }
    let mut devices = vec![device];
    for queue in users.iter().filter_map(Listed::get) {
        if !devices.contains(&queue.device) {
            devices.push(queue.device);
        }
    }
    let mut sweeps: Vec<_> = devices.into_iter().map(sweep).collect();
    let ready = move || sweeps.iter_mut().all(|swept| swept());
    crate::runtime::dispose(ready, move || {
        if let Err(unknown) = wait_for(&users) {
            std::mem::forget(origin);
            return Err(unknown);
        }
        match origin {
            // SAFETY: the memory is ours, and every use of it has ended.
            Origin::Device => unsafe { free(device, base) },
            Origin::Managed => {
                // SAFETY: as above.
                address_reuse::freeing(device, |hip| unsafe { call!(hip.hipFree(base.get())) })
            }
            // SAFETY: as above.
            Origin::Growable(reservation) => unsafe { reservation.free() },
            // SAFETY: as above. A free unmaps such memory too, and forgets its address first.
            Origin::Opened if device.has(Workaround::CloseLeavesRecord) => unsafe {
                free(device, base)
            },
            Origin::Opened => {
                let hip = device.enter()?;
                device.wait_before_free();
                // SAFETY: as above.
                unsafe { call!(hip.hipIpcCloseMemHandle(base.get())) }
            }
            Origin::Page(page) => {
                // HIP would take later memory at this address for the page, unless it lets go.
                let page = ManuallyDrop::new(page);
                let hip = device.enter()?;
                device.wait_before_free();
                // SAFETY: as above.
                unsafe { call!(hip.hipHostUnregister(base.get()))? };
                drop(ManuallyDrop::into_inner(page));
                Ok(())
            }
            Origin::Pool { .. } | Origin::Global { .. } | Origin::Foreign => Ok(()),
        }
    });
}

/// Gives `false` while the stream captures, when the free would go into the graph.
fn release_in_order(stream: &Stream, base: Handle<c_void>, users: &[Listed]) -> Result<bool> {
    let hip = stream.enter()?;
    match hip.mode() {
        Mode::Live => {}
        Mode::Capturing => return Ok(false),
        // The stream takes no more work, so the memory stays in the pool until that is destroyed.
        Mode::Spent => return Ok(true),
    }
    (users.iter().filter_map(Listed::get)).try_for_each(|user| hip.wait_for(&user))?;
    if !base.get().is_null() {
        // SAFETY: the memory is ours, and the stream now comes after every use of it.
        unsafe { call!(hip.hipFreeAsync(base.get(), stream.as_raw()))? };
    }
    Ok(true)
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

    /// Whether `stream` is the home, and has all of the memory: work there needs no check or wait.
    #[inline(always)]
    pub(in crate::hip) fn is_at_home(self, stream: &Stream) -> bool {
        let Allocation {
            home_id, tracked, ..
        } = self.allocation;
        home_id.load(Ordering::Acquire) == stream.id()
            && tracked.get().is_none_or(|it| it.order.is_home(stream.id()))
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

    #[inline]
    pub(super) fn is_global(self) -> bool {
        matches!(self.allocation.origin, Origin::Global { .. })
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
            || matches!(self.allocation.origin, Origin::Device | Origin::Growable(_))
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

impl Operation<'_> {
    /// Declares memory that the operation touches, and puts it after earlier work on that memory.
    #[inline(always)]
    pub(in crate::hip) fn uses(&mut self, region: Region<'_>, access: Access) -> Result<()> {
        let (allocation, stream) = (region.allocation, self.stream);
        allocation.open_to(stream.device())?;
        if let Some(recording) = self.recording() {
            recording.add_memory(allocation.track(), region.range(), access);
            return Ok(());
        }
        let is_home = |home: &Listed| home.id() == stream.id();
        let tracked = match allocation.tracked.get() {
            None if allocation.home.get().is_some_and(is_home) => None,
            None => allocation.adopt_or_track(stream),
            tracked => tracked,
        };
        tracked.map_or(Ok(()), |it| it.order.acquire(self, region.range(), access))
    }
}

//! Telling the driver where managed memory should be.

use std::ops::RangeBounds;

use bytemuck::Pod;
use hip_sys::hipMemoryAdvise;

use super::allocation::Region;
use super::managed::ManagedBuffer;
use crate::error::Reason;
use crate::hip::runtime::attribute::Attribute;
use crate::hip::runtime::device::Device;
use crate::hip::stream::handle::Stream;
use crate::hip::stream::order::Access;
use crate::runtime::call::call;
use crate::{Error, Result};

/// Where the pages of a [`ManagedBuffer`] can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Location {
    /// The host's memory.
    #[doc(alias = "hipCpuDeviceId")]
    Host,
    /// This GPU's memory.
    Device(Device),
}

impl Location {
    fn raw(self) -> i32 {
        match self {
            Self::Host => -1,
            Self::Device(device) => device.raw(),
        }
    }
}

/// How a part of a [`ManagedBuffer`] will be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "hipMemoryAdvise")]
pub enum Advice {
    /// It is seldom written.
    ReadMostly,
    /// It should stay here.
    PreferredLocation(Location),
    /// This GPU should access the pages where they are, without migrating them.
    AccessedBy(Device),
    /// Others need to see a kernel's writes only once it has ended, so its GPU may cache them.
    CoarseGrain,
}

impl<T: Pod> ManagedBuffer<T> {
    /// Moves the pages of `range` to `location`, after the work that writes them and the earlier
    /// work on `stream`. HIP may make the host wait for all that.
    ///
    /// # Errors
    /// [`Error::NotSupported`] where managed memory does not migrate, [`Error::InvalidArgument`]
    /// when the range is not within the buffer, [`Error::InvalidState`] in a capture.
    #[doc(alias = "hipMemPrefetchAsync")]
    pub fn prefetch(
        &self,
        stream: &Stream,
        range: impl RangeBounds<usize>,
        location: Location,
    ) -> Result<()> {
        let region = self.view().slice(range)?.region;
        check_migration("prefetching managed memory", stream.device())?;
        let mut hip = stream.begin_live("a prefetch")?;
        hip.uses(region, Access::Read)?;
        if region.bytes == 0 {
            return Ok(());
        }
        // HIP would wait for the stream while it holds the stream's lock, blocking other threads.
        hip.wait_before_copy()?;
        // HIP runs a prefetch for the default stream on the destination GPU's default stream.
        let elsewhere = match location {
            Location::Device(device) if hip.raw_stream().is_null() && device != stream.device() => {
                Some(device.default_stream())
            }
            Location::Device(_) | Location::Host => None,
        };
        let (start, bytes, raw) = (region.address(), region.bytes, hip.raw_stream());
        // SAFETY: the range is managed memory that outlasts the stream's work. Its bytes do not change.
        unsafe { call!(hip.hipMemPrefetchAsync(start, bytes, location.raw(), raw))? };
        elsewhere.map_or(Ok(()), |other| other.synchronize())
    }

    /// Gives the driver advice on the pages of `range`, at once.
    ///
    /// # Errors
    /// [`Error::NotSupported`] where managed memory does not migrate, [`Error::InvalidArgument`]
    /// when the range is not within the buffer.
    #[doc(alias = "hipMemAdvise")]
    pub fn advise(&self, range: impl RangeBounds<usize>, advice: Advice) -> Result<()> {
        advise(self.view().slice(range)?.region, advice, true)
    }

    /// Undoes [`ManagedBuffer::advise`].
    ///
    /// # Errors
    /// As [`ManagedBuffer::advise`].
    pub fn withdraw_advice(&self, range: impl RangeBounds<usize>, advice: Advice) -> Result<()> {
        advise(self.view().slice(range)?.region, advice, false)
    }
}

/// `Workaround::AdviceIgnored`: HIP would report success and do nothing.
fn check_migration(what: &str, device: Device) -> Result<()> {
    if device.attribute(Attribute::ManagedMemory)? != 0 {
        return Ok(());
    }
    let why = "with this driver, managed memory stays on the host";
    Err(Error::not_supported(what, Reason::Device, why))
}

fn advise(region: Region<'_>, advice: Advice, holds: bool) -> Result<()> {
    use hipMemoryAdvise as Raw;
    let device = region.allocation.device;
    check_migration("advice on managed memory", device)?;
    let raw = match (advice, holds) {
        (Advice::ReadMostly, true) => Raw::hipMemAdviseSetReadMostly,
        (Advice::ReadMostly, false) => Raw::hipMemAdviseUnsetReadMostly,
        (Advice::PreferredLocation(_), true) => Raw::hipMemAdviseSetPreferredLocation,
        (Advice::PreferredLocation(_), false) => Raw::hipMemAdviseUnsetPreferredLocation,
        (Advice::AccessedBy(_), true) => Raw::hipMemAdviseSetAccessedBy,
        (Advice::AccessedBy(_), false) => Raw::hipMemAdviseUnsetAccessedBy,
        (Advice::CoarseGrain, true) => Raw::hipMemAdviseSetCoarseGrain,
        (Advice::CoarseGrain, false) => Raw::hipMemAdviseUnsetCoarseGrain,
    };
    let location = match advice {
        Advice::PreferredLocation(location) => location.raw(),
        Advice::AccessedBy(user) => user.raw(),
        Advice::ReadMostly | Advice::CoarseGrain => device.raw(),
    };
    if region.bytes == 0 {
        return Ok(());
    }
    let hip = device.enter()?;
    // SAFETY: the range is managed memory of ours. No advice takes a GPU's access away.
    unsafe { call!(hip.hipMemAdvise(region.address(), region.bytes, raw, location)) }
}

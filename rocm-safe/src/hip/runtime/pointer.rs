//! What HIP knows of an address.

use std::ffi::c_void;
use std::ops::Range;
use std::{mem, ptr};

use hip_sys::{hipError_t, hipPointer_attribute, hipPointerAttribute_t};

use super::device::Device;
use super::status::has_code;
use crate::Result;
use crate::runtime::call::call;

/// Where memory is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "hipMemoryType")]
pub enum MemoryKind {
    /// On a GPU.
    Device,
    /// On the host, pinned or registered.
    Pinned,
    /// Managed, and so on either.
    Managed,
}

/// What [`pointer_info`] finds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(alias = "hipPointerAttribute_t")]
pub struct PointerInfo {
    kind: MemoryKind,
    device: Device,
    addresses: Range<usize>,
}

impl PointerInfo {
    /// Where the memory is.
    pub fn kind(&self) -> MemoryKind {
        self.kind
    }

    /// The GPU that it is on, or that was current when it was allocated.
    pub fn device(&self) -> Device {
        self.device
    }

    /// The addresses of the whole allocation. For a growable buffer that is the part that one
    /// `grow_to` added, and for a pool's buffer the `hipMalloc` allocation that contains it.
    pub fn addresses(&self) -> Range<usize> {
        self.addresses.clone()
    }
}

/// Asks HIP about the memory at `pointer`, which is never dereferenced. Returns `None` if HIP
/// neither allocated nor registered it.
///
/// Use it to check another library's pointer before
/// [`DeviceBuffer::borrow_raw`](crate::hip::DeviceBuffer::borrow_raw).
///
/// ```no_run
/// use rocm_safe::hip::{self, Device, MemoryKind};
///
/// let stream = Device::new(1)?.create_stream()?;
/// let buffer = stream.alloc::<f32>(100)?;
/// // SAFETY: the buffer and the array outlast the calls.
/// let (info, unknown) = unsafe {
///     (hip::pointer_info(buffer.device_ptr(&stream)?)?, hip::pointer_info([0u8].as_ptr())?)
/// };
/// let info = info.expect("HIP allocated it");
/// assert_eq!((info.kind(), info.device()), (MemoryKind::Device, stream.device()));
/// assert_eq!((info.addresses().len(), unknown), (400, None));
/// # Ok::<(), rocm_safe::Error>(())
/// ```
///
/// # Safety
/// No other thread frees the memory at that address during the call: HIP reads its record of it
/// with no lock.
///
/// # Errors
/// Those of [`devices`](crate::hip::devices).
#[doc(alias = "hipPointerGetAttributes", alias = "hipPointerGetAttribute")]
#[doc(alias = "hipMemGetAddressRange")]
pub unsafe fn pointer_info<T>(pointer: *const T) -> Result<Option<PointerInfo>> {
    // SAFETY: the caller's promise.
    unsafe { look_up(pointer.cast_mut().cast()) }
}

/// # Safety
/// As [`pointer_info`].
pub(in crate::hip) unsafe fn look_up(pointer: *mut c_void) -> Result<Option<PointerInfo>> {
    let hip = Device::new(0)?.enter()?;
    // SAFETY: the struct holds only integers and pointers, for which zero is valid.
    let mut found: hipPointerAttribute_t = unsafe { mem::zeroed() };
    // SAFETY: the caller's promise, and the other pointer is to a local.
    match unsafe { call!(hip.hipPointerGetAttributes(&mut found, pointer)) } {
        Err(error) if has_code(&error, hipError_t::hipErrorInvalidValue) => return Ok(None),
        other => other?,
    }
    // The values of `type_` changed in HIP 6.0, so the kind is derived from the other fields.
    let kind = match (found.isManaged, found.hostPointer.is_null()) {
        _ if found.devicePointer.is_null() => return Ok(None),
        (0, true) => MemoryKind::Device,
        (0, false) => MemoryKind::Pinned,
        _ => MemoryKind::Managed,
    };
    let device = Device::new(found.device.unsigned_abs() as usize)?;
    let (hip, mut start, mut bytes) = (device.enter()?, 0usize, 0);
    let which = hipPointer_attribute::HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR;
    // SAFETY: as above. The first call alone gives no start for registered memory, and the
    // attribute for the size is cut to 32 bits.
    unsafe {
        call!(hip.hipMemGetAddressRange(&mut ptr::null_mut(), &mut bytes, pointer))?;
        call!(hip.hipPointerGetAttribute((&raw mut start).cast(), which, pointer))?;
    }
    let addresses = start..start.saturating_add(bytes);
    // Where a GPU can address all host memory, HIP reports one allocation that covers it all.
    if !addresses.contains(&pointer.addr()) || isize::try_from(bytes).is_err() {
        return Ok(None);
    }
    Ok(Some(PointerInfo {
        kind,
        device,
        addresses,
    }))
}

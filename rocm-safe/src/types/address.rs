//! A pointer that a kernel takes, whichever library launches it.

use bytemuck::{Pod, Zeroable};

/// A raw device pointer. A launch passes it unchecked, and does not order the work on its memory.
///
/// It is [`Pod`], so it can be a field of an argument, or an element of a buffer.
/// `ArgumentList::address_of` returns the address of a buffer, and keeps the work on it ordered.
///
/// ```
/// use rocm_safe::hip::DeviceAddress;
///
/// assert_eq!(DeviceAddress::new(std::ptr::null::<f32>()), DeviceAddress::NULL);
/// assert_eq!(bytemuck::bytes_of(&DeviceAddress::NULL), [0; 8]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
#[doc(alias = "hipDeviceptr_t")]
pub struct DeviceAddress(pub(crate) usize);

impl DeviceAddress {
    /// The null pointer.
    pub const NULL: Self = Self(0);

    /// The address of memory that other code manages.
    pub fn new<T>(pointer: *const T) -> Self {
        Self(pointer.expose_provenance())
    }
}

// SAFETY: it is a `usize`, and the host never follows it.
unsafe impl Zeroable for DeviceAddress {}
// SAFETY: as above.
unsafe impl Pod for DeviceAddress {}

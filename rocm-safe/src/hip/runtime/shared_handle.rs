//! IPC handles, which one process sends to another.

use std::ffi::c_char;

use bytemuck::{Pod, Zeroable};

use crate::{Error, Result};

/// Names a buffer, a semaphore or an event to other processes on this machine.
///
/// Send its bytes by any means. They have a checksum, which finds damage but not forgery.
///
/// | Made by | Used by |
/// |---|---|
/// | [`DeviceBuffer::share`](crate::hip::DeviceBuffer::share) | [`Device::open_buffer`](crate::hip::Device::open_buffer) |
/// | [`Semaphore::share`](crate::hip::Semaphore::share) | [`Device::open_semaphore`](crate::hip::Device::open_semaphore) |
/// | [`SharedEvent::share`](crate::hip::SharedEvent::share) | [`Stream::wait_shared_event`](crate::hip::Stream::wait_shared_event) |
///
/// ```no_run
/// use rocm_safe::hip::{Device, SharedHandle};
///
/// let semaphore = Device::new(0)?.create_semaphore(0)?;
/// let mut bytes = semaphore.share().to_bytes();
/// assert_eq!(SharedHandle::from_bytes(&bytes)?, semaphore.share());
/// bytes[20] ^= 1;
/// assert!(SharedHandle::from_bytes(&bytes).is_err());
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(alias("hipIpcMemHandle_t", "hipIpcEventHandle_t", "ipc"))]
pub struct SharedHandle(Fields);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
struct Fields {
    checksum: [u8; 4],
    magic: [u8; 7],
    kind: u8,
    number: [u8; 8],
    name: [c_char; 64],
}

// SAFETY: it holds only bytes.
unsafe impl Zeroable for Fields {}
// SAFETY: as above, and so it has no padding.
unsafe impl Pod for Fields {}

impl Fields {
    fn sum(&self) -> [u8; 4] {
        miniz_oxide::mz_adler32_oxide(1, &bytemuck::bytes_of(self)[4..]).to_le_bytes()
    }
}

/// The last character is the version of the layout of [`Fields`].
const MAGIC: [u8; 7] = *b"rocm-h1";

#[derive(Clone, Copy)]
pub(in crate::hip) enum Kind {
    Buffer,
    Semaphore,
    Event,
}

const KINDS: [&str; 3] = ["a buffer", "a semaphore", "an event"];

impl SharedHandle {
    /// How many bytes a handle has.
    pub const LEN: usize = size_of::<Fields>();

    pub(in crate::hip) fn new(kind: Kind, number: u64, name: [c_char; 64]) -> Self {
        let mut fields = Fields {
            checksum: [0; 4],
            magic: MAGIC,
            kind: kind as u8,
            number: number.to_le_bytes(),
            name,
        };
        fields.checksum = fields.sum();
        Self(fields)
    }

    /// Returns the number and name given to [`SharedHandle::new`], or fails if the handle is of
    /// another kind.
    pub(in crate::hip) fn parts(&self, kind: Kind) -> Result<(u64, [c_char; 64])> {
        if self.0.kind == kind as u8 {
            return Ok((u64::from_le_bytes(self.0.number), self.0.name));
        }
        let found = KINDS.get(usize::from(self.0.kind));
        let (found, wanted) = (found.unwrap_or(&"an unknown kind"), KINDS[kind as usize]);
        let message = format!("the handle is that of {found}, not of {wanted}");
        Err(Error::invalid_argument(message))
    }

    /// The bytes to send.
    pub fn to_bytes(&self) -> [u8; Self::LEN] {
        std::array::from_fn(|at| bytemuck::bytes_of(&self.0)[at])
    }

    /// Reads what [`SharedHandle::to_bytes`] gave. It needs no ROCm.
    ///
    /// # Errors
    /// [`Error::Parse`] when the bytes are too few, too many, damaged, or no handle at all.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let fault = match bytemuck::try_pod_read_unaligned::<Fields>(bytes) {
            Err(_) => format!("a handle has {} bytes, not {}", Self::LEN, bytes.len()),
            Ok(fields) if fields.magic != MAGIC => {
                "the bytes are not a handle of this version of rocm-safe".into()
            }
            Ok(fields) if fields.checksum != fields.sum() => {
                "the handle is damaged: its checksum is wrong".into()
            }
            Ok(fields) => return Ok(Self(fields)),
        };
        Err(Error::parse(fault, None))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_wrong_byte_or_length_is_found() {
        let handle = SharedHandle::new(Kind::Buffer, 4096, std::array::from_fn(|at| at as _));
        let bytes = handle.to_bytes();
        assert_eq!(SharedHandle::from_bytes(&bytes).unwrap(), handle);
        let is_refused =
            |bytes: &[u8]| matches!(SharedHandle::from_bytes(bytes), Err(Error::Parse(_)));
        assert!(is_refused(&[&bytes[..], b"\n"].concat()));
        for at in 0..bytes.len() {
            assert!(is_refused(&bytes[..at]));
            for change in 1..=255 {
                let mut damaged = bytes;
                damaged[at] ^= change;
                assert!(is_refused(&damaged), "byte {at}");
            }
        }
    }
}

//! The id by which ranks in different processes find each other.

use std::fmt;

use rccl_sys::ncclUniqueId;

use super::library::Loaded;
use crate::hip::foreign::Inside;
use crate::runtime::call::call;
use crate::{Error, Result, Version};

/// Tells the ranks of one communicator where to connect. One process makes it, and sends its bytes to the rest.
///
/// It holds an address at which that process listens, and serves for one
/// [`join`](super::Communicator::join) by each rank. RCCL neither authenticates nor encrypts, so
/// use it on a network that you trust.
///
/// ```no_run
/// use rocm_safe::rccl::UniqueId;
///
/// let id = UniqueId::new()?;
/// let mut bytes = id.to_bytes();
/// assert_eq!(UniqueId::from_bytes(&bytes)?, id);
/// bytes[20] ^= 1;
/// assert!(UniqueId::from_bytes(&bytes).is_err());
/// assert_eq!(UniqueId::from_raw(id.as_raw()).as_raw().internal, id.as_raw().internal);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
#[doc(alias = "ncclUniqueId", alias = "Id")]
pub struct UniqueId {
    raw: [u8; RAW],
    /// The major and minor version of the RCCL that made it, or zeros.
    release: [u8; 2],
}

const RAW: usize = size_of::<ncclUniqueId>();
const MAGIC: &[u8; 6] = b"RCCLID";

impl UniqueId {
    /// The length of [`UniqueId::to_bytes`].
    pub const LEN: usize = MAGIC.len() + 2 + RAW + size_of::<u64>();

    /// Starts to listen for ranks, on the interface that `NCCL_SOCKET_IFNAME` names or RCCL picks.
    ///
    /// RCCL keeps a thread and a socket until they have all come, even if the id is dropped.
    ///
    /// # Errors
    /// Those of [`version`](super::version), and [`Error::Call`] if there is no such interface.
    #[doc(alias = "ncclGetUniqueId")]
    pub fn new() -> Result<Self> {
        let (rccl, device) = Loaded::for_any_gpu()?;
        Self::with(rccl, &Inside::new(device)?)
    }

    pub(super) fn with(rccl: Loaded, _: &Inside) -> Result<Self> {
        let (table, mut raw) = (rccl.table, ncclUniqueId { internal: [0; RAW] });
        // SAFETY: the pointer is to a local.
        unsafe { call!(table.ncclGetUniqueId(&mut raw))? };
        Ok(Self {
            release: release(rccl.version),
            ..Self::from_raw(raw)
        })
    }

    /// The id with RCCL's version and a checksum, for a file, a socket or MPI.
    pub fn to_bytes(&self) -> [u8; Self::LEN] {
        let content = [&MAGIC[..], &self.release, &self.raw].concat();
        let bytes = [&content[..], &checksum(&content)].concat();
        std::array::from_fn(|at| bytes[at])
    }

    /// Reads what [`UniqueId::to_bytes`] gave. It needs no ROCm.
    ///
    /// # Errors
    /// [`Error::Parse`] for bytes that are cut short, extended or changed.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (len, whole) = (bytes.len(), Self::LEN);
        if len != whole {
            let mut message = format!("a unique id has {whole} bytes, not {len}");
            if len == RAW {
                message += ". For RCCL's own bytes, use `from_raw`";
            }
            return Err(Error::parse(message, None));
        }
        let (release, rest) = bytes[MAGIC.len()..].split_at(2);
        let id = Self {
            raw: bytemuck::pod_read_unaligned(&rest[..RAW]),
            release: [release[0], release[1]],
        };
        if id.to_bytes() != bytes {
            let message = "these bytes are a damaged unique id, or none: send them unchanged, \
                           and not as text";
            return Err(Error::parse(message, None));
        }
        Ok(id)
    }

    /// An id that other code got from RCCL. Nothing in it can be checked.
    pub fn from_raw(raw: ncclUniqueId) -> Self {
        let (raw, release) = (bytemuck::cast(raw.internal), [0; 2]);
        Self { raw, release }
    }

    /// The id for a rank that calls RCCL itself.
    pub fn as_raw(&self) -> ncclUniqueId {
        let internal = bytemuck::cast(self.raw);
        ncclUniqueId { internal }
    }

    /// Refuses an id from another release of RCCL, because the structs that ranks exchange differ
    /// between releases.
    pub(super) fn check_made_by(&self, ours: Version) -> Result<()> {
        let [major, minor] = self.release;
        if major == 0 || self.release == release(ours) {
            return Ok(());
        }
        Err(Error::invalid_argument(format!(
            "the unique id is from RCCL {major}.{minor}, but this process has RCCL {ours}: every \
             rank needs the same release"
        )))
    }
}

fn release(version: Version) -> [u8; 2] {
    [version.major() as u8, version.minor() as u8]
}

/// FNV-1a, which detects any change to a single byte.
fn checksum(bytes: &[u8]) -> [u8; 8] {
    let step = |hash: u64, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, step).to_le_bytes()
}

/// The checksum alone, by which logs can tell ids apart.
impl fmt::Debug for UniqueId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sum = u64::from_le_bytes(checksum(&self.raw));
        write!(f, "UniqueId({sum:016x})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_of_another_release_is_refused() {
        let id = UniqueId {
            raw: [7; RAW],
            release: [2, 13],
        };
        let id = UniqueId::from_bytes(&id.to_bytes()).unwrap();
        id.check_made_by(Version::new(2, 13, 4)).unwrap();
        let error = id.check_made_by(Version::new(2, 27, 7)).unwrap_err();
        assert!(error.to_string().contains("from RCCL 2.13, but"));
    }
}

//! Why a reading failed. A `Fault` allocates nothing, which matters because building the event
//! table tries many readings that a GPU lacks. It becomes an [`Error`] when a user is to see it.

use std::fmt::Display;
use std::io;

use crate::Error;
use crate::error::{Detail, Reason};

pub(super) type Raw<T> = Result<T, Fault>;

#[derive(Clone, Copy, Debug)]
pub(super) enum Fault {
    /// Becomes `NotSupported`.
    Lacks(Reason, &'static str),
    Asleep,
    Lost,
    Unreadable(&'static str),
    /// One of the driver's files gave this `errno`.
    Errno(i32),
}

pub(super) const NO_VALUE: Fault = Fault::device("the driver gives no value for it");
pub(super) const NO_FILE: Fault = Fault::device("the device or its driver lacks it");
pub(super) const MALFORMED: Fault =
    Fault::Unreadable("the driver's file is empty, malformed or out of range");

impl From<io::Error> for Fault {
    fn from(cause: io::Error) -> Self {
        /// The kernel's own `ENOTSUPP`, which leaks out of some drivers.
        const NOT_SUPPORTED: i32 = 524;
        match cause.raw_os_error() {
            // Older drivers have a file for every sensor, and give one of these if it is absent.
            Some(
                libc::ENOENT | libc::EOPNOTSUPP | NOT_SUPPORTED | libc::EINVAL | libc::ENODATA,
            ) => NO_FILE,
            Some(errno) => Self::Errno(errno),
            None => MALFORMED,
        }
    }
}

impl Fault {
    /// The GPU or its driver lacks what was asked.
    pub const fn device(why: &'static str) -> Self {
        Self::Lacks(Reason::Device, why)
    }

    /// The driver has a value, in a form that is newer than this crate.
    pub const fn too_new(why: &'static str) -> Self {
        Self::Lacks(Reason::LibraryVersion, why)
    }

    pub fn is_unsupported(self) -> bool {
        matches!(self, Self::Lacks(..))
    }

    /// Whether trying again later may succeed.
    pub fn is_temporary(self) -> bool {
        !matches!(self, Self::Lacks(..) | Self::Errno(libc::EACCES))
    }

    #[cold]
    pub fn error(self, what: impl Display) -> Error {
        let because = |why: &str| Detail::new(format!("{what} is not available: {why}"));
        match self {
            Self::Lacks(reason, why) => Error::not_supported(what.to_string(), reason, why),
            Self::Asleep => Error::Asleep(because("the GPU is asleep")),
            Self::Lost => Error::Lost(because("the GPU is lost; `sudo dmesg` may say why")),
            Self::Unreadable(why) => Error::Unreadable(because(why)),
            Self::Errno(libc::EACCES | libc::EROFS) => {
                Error::PermissionDenied(Detail::new(format!(
                    "{what} is not permitted. Run as root; in a container, /sys must also be writable"
                )))
            }
            Self::Errno(errno) => {
                let cause = io::Error::from_raw_os_error(errno);
                let hint = match errno {
                    libc::EBUSY | libc::EPERM => ", as it does during a reset",
                    _ => "",
                };
                Error::Unreadable(because(&format!("the driver answers \"{cause}\"{hint}")))
            }
        }
    }
}

/// `None` for a reading that the GPU lacks, as `ResultExt::supported` gives for an [`Error`].
pub(super) fn optional<T>(reading: Raw<T>) -> Raw<Option<T>> {
    match reading {
        Err(fault) if fault.is_unsupported() => Ok(None),
        reading => reading.map(Some),
    }
}

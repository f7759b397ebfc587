//! Failures that cost nothing until they are shown. Building the event table meets many.

use std::fmt::Display;
use std::io;

use rocm_loader::MissingSymbol;

use crate::Error;
use crate::error::{Detail, NotSupported, Reason, Status};
use crate::runtime::startup;
use crate::runtime::{Client, Permit};

pub(super) type Raw<T> = Result<T, Fault>;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault {
    Status(Status, Meaning),
    Missing(MissingSymbol),
    Lacks(Reason, &'static str),
    /// The library may not be called any more, for this reason.
    Closed(&'static str),
    Asleep,
    Lost,
    Unreadable(&'static str),
    /// One of the driver's files gave this `errno`.
    Errno(i32),
}

/// What a library's status comes to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Meaning {
    Unsupported,
    /// The library cannot parse what the driver gave it.
    NotUnderstood,
    Denied,
    /// A list has more entries than there was room for.
    MoreEntries,
    Failed,
}

const DENIED: &str = "is not permitted. Run as root; in a container, /sys must also be writable";

/// A sentinel, or an output that the library did not write.
pub(super) const NO_VALUE: Fault = Fault::device("the driver gives no value for it");
pub(super) const NO_FILE: Fault = Fault::device("the device or its driver lacks it");
pub(super) const MALFORMED: Fault =
    Fault::Unreadable("the driver's file is empty, malformed or out of range");

/// Leave to use the library and the module's locks. An exit waits for it.
pub(super) fn permit() -> Raw<Permit> {
    Permit::request(Client::Smi).map_err(Fault::Closed)
}

impl From<io::Error> for Fault {
    fn from(cause: io::Error) -> Self {
        /// The kernel's own `ENOTSUPP`, which leaks out of some drivers.
        const NOT_SUPPORTED: i32 = 524;
        match cause.raw_os_error() {
            // Older drivers have a file for every sensor, and answer so for one that is not there.
            Some(
                libc::ENOENT | libc::EOPNOTSUPP | NOT_SUPPORTED | libc::EINVAL | libc::ENODATA,
            ) => NO_FILE,
            Some(errno) => Self::Errno(errno),
            None => MALFORMED,
        }
    }
}

impl Fault {
    pub const fn device(why: &'static str) -> Self {
        Self::Lacks(Reason::Device, why)
    }

    pub const fn library(why: &'static str) -> Self {
        Self::Lacks(Reason::LibraryVersion, why)
    }

    /// Whether the machine lacks what was asked. Any other fault may pass.
    pub fn is_lack(self) -> bool {
        match self {
            Self::Lacks(..) | Self::Missing(_) => true,
            Self::Status(_, meaning) => {
                matches!(meaning, Meaning::Unsupported | Meaning::NotUnderstood)
            }
            Self::Closed(_) | Self::Asleep | Self::Lost | Self::Unreadable(_) | Self::Errno(_) => {
                false
            }
        }
    }

    /// Whether it comes from the GPU's state at this moment, and so leaves open what the GPU has.
    pub fn is_passing(self) -> bool {
        matches!(self, Self::Asleep | Self::Lost | Self::Unreadable(_))
            || matches!(self, Self::Errno(errno) if errno != libc::EACCES)
    }

    pub fn means(self, wanted: Meaning) -> bool {
        matches!(self, Self::Status(_, meaning) if meaning == wanted)
    }

    /// The error of a library that did not start.
    pub fn diagnose(self) -> Error {
        match self {
            Self::Status(status, _) => startup::diagnose(status),
            _ => self.error("telemetry"),
        }
    }

    #[cold]
    pub fn error(self, what: impl Display) -> Error {
        let what = what.to_string();
        let because = |why: &dyn Display| Detail::new(format!("{what} cannot be had: {why}"));
        let (status, meaning) = match self {
            Self::Asleep => return Error::Asleep(because(&"the GPU is asleep")),
            Self::Lost => {
                return Error::Lost(because(&"the GPU is lost; `sudo dmesg` may say why"));
            }
            Self::Unreadable(why) => return Error::Unreadable(because(&why)),
            Self::Errno(libc::EACCES | libc::EROFS) => {
                return Error::PermissionDenied(Detail::new(format!("{what} {DENIED}")));
            }
            Self::Errno(errno) => {
                let cause = io::Error::from_raw_os_error(errno);
                // Drivers refuse with either while they reset a GPU.
                let hint = match matches!(errno, libc::EBUSY | libc::EPERM) {
                    true => ", as it does during a reset",
                    false => "",
                };
                let why = format!("the driver answers \"{cause}\"{hint}");
                return Error::Unreadable(because(&why));
            }
            Self::Status(status, meaning) => (status, meaning),
            Self::Lacks(reason, why) => return Error::not_supported(what, reason, why),
            Self::Closed(why) => return Error::invalid_state(format!("{what} is refused: {why}")),
            Self::Missing(symbol) => {
                let why = format!(
                    "the installed {} has no {}",
                    symbol.library(),
                    symbol.name()
                );
                return Error::not_supported(what, Reason::MissingSymbol, why);
            }
        };
        let lacks = |reason, why| {
            Error::NotSupported(NotSupported::new(&what, reason, why).with_status(status))
        };
        let detail = |text| Detail::new(format!("{what} {text}")).with_status(status);
        match meaning {
            Meaning::Unsupported => lacks(Reason::Device, "the device or its driver lacks it"),
            Meaning::NotUnderstood => lacks(
                Reason::LibraryVersion,
                "the library cannot read what the driver gives",
            ),
            Meaning::Denied => Error::PermissionDenied(detail(DENIED)),
            Meaning::MoreEntries | Meaning::Failed => Error::Call(detail("failed")),
        }
    }
}

//! Failures that cost nothing until they are shown. Building the event table meets many.

use std::fmt::Display;

use rocm_loader::MissingSymbol;

use crate::error::{Detail, NotSupported, Reason, Status};
use crate::{Error, startup};

pub(in crate::smi) type Raw<T> = Result<T, Fault>;

#[derive(Clone, Copy, Debug)]
pub(in crate::smi) enum Fault {
    Status(Status, Meaning),
    Missing(MissingSymbol),
    Lacks(Reason, &'static str),
    /// The library may not be called any more, for this reason.
    Closed(&'static str),
}

/// What a library's status comes to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::smi) enum Meaning {
    Unsupported,
    /// The library cannot parse what the driver gave it.
    Unreadable,
    Denied,
    /// A list has more entries than there was room for.
    MoreEntries,
    Failed,
}

/// A sentinel, or an output that the library did not write.
pub(in crate::smi) const NO_VALUE: Fault = Fault::device("the driver gives no value for it");

impl Fault {
    pub const fn device(why: &'static str) -> Self {
        Self::Lacks(Reason::Device, why)
    }

    pub const fn library(why: &'static str) -> Self {
        Self::Lacks(Reason::LibraryVersion, why)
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
        let (status, meaning) = match self {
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
            Meaning::Unreadable => lacks(
                Reason::LibraryVersion,
                "the library cannot read what the driver gives",
            ),
            Meaning::Denied => Error::PermissionDenied(detail(
                "is not permitted. Run as root; in a container, /sys must also be writable",
            )),
            Meaning::MoreEntries | Meaning::Failed => Error::Call(detail("failed")),
        }
    }
}

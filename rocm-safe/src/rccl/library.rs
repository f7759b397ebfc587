//! Loading RCCL, and reading its statuses.

use std::ptr;

use rccl_sys::{MissingSymbol, Rccl, ncclResult_t};

use crate::error::{Detail, Library, Status};
use crate::hip::foreign::{self, Inside};
use crate::hip::{self, Device};
use crate::runtime::Client;
use crate::runtime::call::{Callable, call};
use crate::runtime::exit::waiting_for_peer;
use crate::runtime::startup;
use crate::runtime::workaround::Workaround;
use crate::types::text;
use crate::{Error, Result, Version};

/// RCCL's own version, such as 2.27.7 in ROCm 7.2.
///
/// # Errors
/// [`Error::LibraryNotFound`] without RCCL, [`Error::NotSupported`] if it has code for no GPU here,
/// and [`Error::InvalidState`] if it is linked to one SMI library and the process has the other.
#[doc(alias = "ncclGetVersion", alias = "ncclGetErrorString")]
pub fn version() -> Result<Version> {
    Ok(Loaded::for_any_gpu()?.0.version)
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Loaded {
    pub(super) table: &'static Rccl,
    pub(super) version: Version,
}

impl Loaded {
    pub(super) fn for_gpu(device: Device) -> Result<Self> {
        let table = foreign::load(rocm_loader::Library::Rccl, device, rccl_sys::load)?;
        let _inside = Inside::new(device)?;
        let mut code = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(table.ncclGetVersion(&mut code))? };
        let code = code.unsigned_abs();
        let version = Version::new(code / 10_000, code / 100 % 100, code % 100);
        Ok(Self { table, version })
    }

    /// Loads RCCL for the first GPU that it has code for.
    pub(super) fn for_any_gpu() -> Result<(Self, Device)> {
        let attempt = |device| Ok((Self::for_gpu(device)?, device));
        let first = attempt(Device::new(0)?);
        let others = hip::devices()?.into_iter().skip(1);
        others.fold(first, |so_far: Result<_>, device| {
            so_far.or_else(|error| attempt(device).map_err(|_| error))
        })
    }

    pub(super) fn has(self, fault: Workaround) -> bool {
        fault.applies(self.version)
    }

    /// Makes `calls` in a group of RCCL's, which is ended even if they fail.
    pub(super) fn grouped(self, calls: impl FnOnce() -> Result<()>) -> Result<()> {
        let table = self.table;
        // SAFETY: it takes nothing, and the group is ended below on this thread.
        unsafe { call!(table.ncclGroupStart())? };
        let made = calls();
        // SAFETY: the callers keep what `calls` gave RCCL valid until this returns.
        made.and(waiting_for_peer(|| unsafe { call!(table.ncclGroupEnd()) }))
    }
}

impl Callable for Rccl {
    type Status = ncclResult_t;
    type Outcome = Result<()>;

    fn client(&self) -> Client {
        Client::Hip
    }

    fn judge(
        &self,
        function: &'static str,
        returned: Result<ncclResult_t, MissingSymbol>,
    ) -> Result<()> {
        let code = returned.map_err(startup::missing)?;
        if code == ncclResult_t::ncclSuccess {
            return Ok(());
        }
        // SAFETY: RCCL returns a static string for any code.
        let mut message =
            unsafe { text::from_pointer(self.ncclGetErrorString(code).unwrap_or(ptr::null())) };
        if code == ncclResult_t::ncclInProgress {
            message += ": unset NCCL_COMM_BLOCKING, as the timeout takes its place";
        } else if !message.contains("NCCL_DEBUG") {
            message += "; run with NCCL_DEBUG=WARN for RCCL's reason";
        }
        let status = Status::new(Library::Rccl, function, code.0);
        Err(Error::Call(Detail::new(message).with_status(status)))
    }
}

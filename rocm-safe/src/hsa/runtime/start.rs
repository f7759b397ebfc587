//! Starting the runtime.

use std::ops::Deref;
use std::sync::OnceLock;

use hsa_sys::Hsa;

use super::fault;
use crate::Result;
use crate::runtime::call::call;
use crate::runtime::{Client, Lock, Permit, Rank, startup};

/// The started runtime. It holds a [`Permit`], so the process's exit waits until it is dropped.
pub(in crate::hsa) struct Started {
    hsa: &'static Hsa,
    _permit: Permit,
}

impl Deref for Started {
    type Target = Hsa;

    fn deref(&self) -> &Hsa {
        self.hsa
    }
}

/// Starts the runtime on the first call. We call `hsa_init` once, and never `hsa_shut_down`.
#[inline]
pub(in crate::hsa) fn start() -> Result<Started> {
    let _permit = Permit::new(Client::Hsa)?;
    let hsa = RUNNING.get().copied().map_or_else(start_first, Ok)?;
    Ok(Started { hsa, _permit })
}

static RUNNING: OnceLock<&'static Hsa> = OnceLock::new();

#[cold]
fn start_first() -> Result<&'static Hsa> {
    static STARTING: Lock<()> = Lock::new(Rank::Start, ());
    let _starting = STARTING.lock();
    if let Some(&hsa) = RUNNING.get() {
        return Ok(hsa);
    }
    let hsa = hsa_sys::load().map_err(startup::load_error)?;
    // SAFETY: the call has no precondition.
    unsafe { call!(hsa.hsa_init()) }
        .map_err(|error| error.status().map_or(error, startup::diagnose))?;
    crate::runtime::mark_started();
    fault::watch(hsa);
    Ok(RUNNING.get_or_init(|| hsa))
}

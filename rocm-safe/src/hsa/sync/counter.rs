//! An HSA signal, with no record of the packets that use it.

use std::ptr;

use hsa_sys::{hsa_amd_signal_attribute_t as Attribute, hsa_signal_t};

use crate::Result;
use crate::hsa::runtime::{self, Started};
use crate::runtime::call::call;
use crate::runtime::{dispose_without_waiting, startup};

/// Its owner keeps it alive for as long as a packet or a copy refers to it.
pub(in crate::hsa) struct Counter(pub(in crate::hsa) hsa_signal_t);

impl Counter {
    pub(super) fn new(value: i64) -> Result<Self> {
        let hsa = runtime::start()?;
        let mut raw = hsa_signal_t { handle: 0 };
        // A GPU-only signal raises no interrupt, and uses none of the driver's limited supply of
        // events.
        let polled = Attribute::HSA_AMD_SIGNAL_AMD_GPU_ONLY.0.into();
        // SAFETY: there are no consumers to list, and the result goes to a local.
        unsafe { call!(hsa.hsa_amd_signal_create(value, 0, ptr::null(), polled, &mut raw))? };
        Ok(Self(raw))
    }

    #[inline]
    pub(in crate::hsa) fn as_raw(&self) -> u64 {
        self.0.handle
    }

    pub(in crate::hsa) fn store(&self, value: i64) -> Result<()> {
        let hsa = runtime::start()?;
        // SAFETY: the signal is alive.
        unsafe { hsa.hsa_signal_store_screlease(self.0, value) }.map_err(startup::missing)
    }

    pub(super) fn value(&self, hsa: &Started) -> Result<i64> {
        // SAFETY: the signal is alive.
        unsafe { hsa.hsa_signal_load_scacquire(self.0) }.map_err(startup::missing)
    }
}

impl Drop for Counter {
    fn drop(&mut self) {
        let raw = self.0;
        dispose_without_waiting(move || {
            let hsa = runtime::start()?;
            // SAFETY: nothing refers to the signal any more.
            unsafe { call!(hsa.hsa_signal_destroy(raw)) }.map(|()| true)
        });
    }
}

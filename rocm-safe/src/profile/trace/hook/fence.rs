//! Waiting for the thread on which HIP reports kernels.
//!
//! HIP reports from the single thread on which HSA runs signal handlers. So we register a handler
//! on a signal that is always ready: once it has run, any report that was under way has ended.

use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};

use hsa_sys::{hsa_signal_condition_t, hsa_signal_t};

use crate::Result;
use crate::profile::trace::timing::thread_id;
use crate::profile::waiting::RECORD_TIMEOUT;
use crate::runtime::call::call;
use crate::runtime::startup;
use crate::runtime::{Client, Permit};

#[derive(Debug, Default)]
pub(super) struct ReportFence {
    /// The handle of a signal that stays at 0.
    ready: OnceLock<u64>,
    /// The id of HSA's thread, once it has run a handler of ours.
    thread: AtomicU64,
}

type Ticket = (&'static AtomicU64, SyncSender<()>);

impl ReportFence {
    /// Call this once HSA is running, from one thread at a time.
    pub(super) fn prepare(&'static self) -> Result<()> {
        if self.ready.get().is_some() {
            return Ok(());
        }
        let _permit = Permit::new(Client::Hsa)?;
        let hsa = hsa_sys::load().map_err(startup::load_error)?;
        let mut signal = hsa_signal_t { handle: 0 };
        // SAFETY: any agent may wait on it, and the pointer is valid.
        unsafe { call!(hsa.hsa_signal_create(0, 0, std::ptr::null(), &mut signal)) }?;
        self.ready.get_or_init(|| signal.handle);
        self.post().map(drop)
    }

    /// Waits for the report that is under way. It times out if a host callback occupies HSA's
    /// thread, which is harmless, as no report can be running then.
    pub(super) fn pass(&'static self) {
        if self.thread.load(Ordering::Relaxed) != thread_id()
            && let Ok(passed) = self.post()
        {
            let _ = passed.recv_timeout(RECORD_TIMEOUT);
        }
    }

    fn post(&'static self) -> Result<Receiver<()>> {
        let (sender, passed) = mpsc::sync_channel(1);
        if let Some(&handle) = self.ready.get() {
            let _permit = Permit::new(Client::Hsa)?;
            let hsa = hsa_sys::load().map_err(startup::load_error)?;
            let ticket = Box::into_raw(Box::<Ticket>::new((&self.thread, sender))).cast();
            let signal = hsa_signal_t { handle };
            let equal = hsa_signal_condition_t::HSA_SIGNAL_CONDITION_EQ;
            // SAFETY: the signal is never destroyed, and the handler takes the ticket over.
            unsafe {
                call!(hsa.hsa_amd_signal_async_handler(signal, equal, 0, Some(arrive), ticket))
            }?;
        }
        Ok(passed)
    }
}

/// Returns false, so that HSA calls it only once.
unsafe extern "C" fn arrive(_value: i64, ticket: *mut c_void) -> bool {
    // SAFETY: the ticket is the box that was made for this call.
    let (thread, sender) = *unsafe { Box::from_raw(ticket.cast::<Ticket>()) };
    thread.store(thread_id(), Ordering::Relaxed);
    let _ = sender.send(());
    false
}

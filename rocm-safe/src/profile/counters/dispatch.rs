//! The SDK's dispatch counting service, which counts each kernel by itself.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};

use rocprofiler_sys::*;

use super::KernelReading;
use super::meter::{Reservation, Tally};
use crate::error::Detail;
use crate::profile::sdk::{Sdk, array, kernel_names, threads};
use crate::profile::waiting::RECORD_TIMEOUT;
use crate::runtime::call::call;
use crate::runtime::{Lock, Rank};
use crate::{Error, Result};

type DispatchData = rocprofiler_dispatch_counting_service_data_t;

/// A kernel that has run, still without its readings.
pub(super) struct CountedKernel {
    pub(super) kernel: KernelReading,
    /// The SDK numbers kernels in the order that they are queued.
    pub(super) dispatch_id: u64,
    pub(super) tally: Tally,
}

/// The state of a count, which the SDK's two callbacks share.
struct Picker {
    /// Tells this count's kernels from those that a dropped count left in flight.
    generation: u64,
    gpus: Vec<Reservation>,
    name_parts: Arc<[String]>,
    /// Whether newly queued kernels are counted, and how many have been.
    is_open: bool,
    picked: usize,
    results: Sender<Result<CountedKernel>>,
}

impl Picker {
    fn gpu(&self, agent: rocprofiler_agent_id_t) -> Option<&Reservation> {
        self.gpus.iter().find(|gpu| gpu.meter.gpu.id == agent)
    }
}

static PICKER: Lock<Option<Picker>> = Lock::new(Rank::SdkHandover, None);

/// Works only inside the `prepare` closure of [`Sdk::configure`].
pub(super) fn create_context(sdk: &Sdk) -> Result<rocprofiler_context_id_t> {
    kernel_names::listen(sdk)?;
    let (context, none) = (sdk.create_context()?, std::ptr::null_mut());
    // SAFETY: the callbacks need no data.
    unsafe {
        call!(
            sdk.rocprofiler_configure_callback_dispatch_counting_service(
                context, pick, none, record, none
            )
        )
    }?;
    Ok(context)
}

/// Called as a kernel is queued. Filling in `config` has the SDK count it.
unsafe extern "C" fn pick(
    dispatch: DispatchData,
    config: *mut rocprofiler_counter_config_id_t,
    generation: *mut rocprofiler_user_data_t,
    _data: *mut c_void,
) {
    let info = dispatch.dispatch_info;
    let name = kernel_names::of(info.kernel_id);
    if let Some(picker) = PICKER.lock().as_mut().filter(|picker| picker.is_open)
        && let Some(gpu) = picker.gpu(info.agent_id)
        && (picker.name_parts.is_empty()
            || picker.name_parts.iter().any(|part| name.contains(part)))
    {
        // SAFETY: the SDK passes both for us to fill. The configuration is never destroyed.
        unsafe { (*config, (*generation).value) = (gpu.config, picker.generation) };
        picker.picked += 1;
    }
}

/// Called on the SDK's thread, some time after a counted kernel has finished.
unsafe extern "C" fn record(
    dispatch: DispatchData,
    records: *mut rocprofiler_counter_record_t,
    count: usize,
    generation: rocprofiler_user_data_t,
    _data: *mut c_void,
) {
    let info = dispatch.dispatch_info;
    let name = kernel_names::of(info.kernel_id);
    let guard = PICKER.lock();
    let current = guard
        .as_ref()
        .filter(|it| it.generation == generation.value);
    let Some((picker, gpu)) = current.and_then(|it| Some((it, it.gpu(info.agent_id)?))) else {
        return;
    };
    let (sdk, results) = (gpu.meter.sdk, picker.results.clone());
    let (start, end) = (dispatch.start_timestamp, dispatch.end_timestamp);
    let kernel = KernelReading {
        name,
        hsa_index: gpu.hsa_index,
        correlation_id: dispatch.correlation_id.internal,
        grid_threads: threads(info.grid_size),
        block_threads: threads(info.workgroup_size),
        duration_ns: end.checked_sub(start).filter(|_| start != 0),
        readings: Vec::new(),
    };
    drop(guard);
    // SAFETY: the SDK passes `count` records.
    let tally = Tally::new(sdk, unsafe { array(records, count) });
    let _ = results.send(tally.map(|tally| CountedKernel {
        kernel,
        dispatch_id: info.dispatch_id,
        tally,
    }));
}

/// A running count of kernels. A process has at most one.
#[derive(Debug)]
pub(super) struct DispatchCount {
    sdk: &'static Sdk,
    context: rocprofiler_context_id_t,
    /// The lock only makes it `Sync`.
    results: Lock<Receiver<Result<CountedKernel>>>,
    received: usize,
}

impl DispatchCount {
    pub(super) fn start(
        sdk: &'static Sdk,
        context: rocprofiler_context_id_t,
        gpus: Vec<Reservation>,
        name_parts: Arc<[String]>,
    ) -> Result<Self> {
        static GENERATION: AtomicU64 = AtomicU64::new(1);
        let _permit = sdk.permit()?;
        let (sender, results) = mpsc::channel();
        let mut picker = PICKER.lock();
        if picker.is_some() {
            return Err(Error::invalid_state(
                "kernels are already being counted, and a process can do so for one set at a time",
            ));
        }
        *picker = Some(Picker {
            generation: GENERATION.fetch_add(1, Ordering::Relaxed),
            gpus,
            name_parts,
            is_open: true,
            picked: 0,
            results: sender,
        });
        drop(picker);
        // From here on, an early return drops `count`, which clears the picker.
        let count = Self {
            sdk,
            context,
            results: Lock::new(Rank::SdkHandover, results),
            received: 0,
        };
        sdk.start(context)?;
        Ok(count)
    }

    /// The kernels that have been reported since the last call.
    pub(super) fn take(&mut self) -> Result<Vec<CountedKernel>> {
        let _permit = self.sdk.permit()?;
        let results: Vec<_> = self.results.get_mut().try_iter().collect();
        self.received += results.len();
        results.into_iter().collect()
    }

    /// Stops counting new kernels, and waits for the results of those already queued.
    pub(super) fn finish(
        mut self,
        synchronize: impl FnOnce() -> Result<()>,
    ) -> Result<Vec<CountedKernel>> {
        drop(self.sdk.permit()?);
        let picked = PICKER.lock().as_mut().map_or(0, |picker| {
            picker.is_open = false;
            picker.picked
        });
        synchronize()?;
        let results = self.results.get_mut();
        let receive = |received: usize| {
            results.recv_timeout(RECORD_TIMEOUT).map_err(|_| {
                let (sdk, lost) = (self.sdk, picked - received);
                let message =
                    format!("{sdk} never reported {lost} of the {picked} kernels that it counted");
                Error::Call(Detail::new(message))
            })?
        };
        (self.received..picked).map(receive).collect()
    }
}

impl Drop for DispatchCount {
    fn drop(&mut self) {
        // Stopping waits for the SDK's thread, which locks `PICKER`, so that must not be held yet.
        if let Ok(_permit) = self.sdk.permit() {
            let _ = self.sdk.stop(self.context);
        }
        if !crate::runtime::is_forked() {
            *PICKER.lock() = None;
        }
    }
}

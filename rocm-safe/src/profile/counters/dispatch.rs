//! The SDK's dispatch counting service, which counts each kernel by itself.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use rocprofiler_sys::*;

use super::meter::{Reservation, Tally};
use super::plan::Schedule;
use super::{KernelReading, setup};
use crate::error::Detail;
use crate::profile::sdk::{PATIENCE, Sdk, kernel_names};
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

/// What the SDK's callbacks need, from a count's start to its end.
struct Picker {
    sdk: &'static Sdk,
    gpus: Vec<PickedGpu>,
    name_parts: Arc<[String]>,
    is_open: bool,
    picked: usize,
    results: Sender<Result<CountedKernel>>,
}

struct PickedGpu {
    agent: rocprofiler_agent_id_t,
    hsa_index: usize,
    config: rocprofiler_counter_config_id_t,
}

struct Pickers {
    current: Option<Picker>,
    /// Tells a kernel of the current count from one that a dropped count left in flight.
    generation: u64,
}

static PICKERS: Lock<Pickers> = Lock::new(
    Rank::SdkHandover,
    Pickers {
        current: None,
        generation: 0,
    },
);

/// Only inside the SDK's initializer.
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

unsafe extern "C" fn pick(
    dispatch: DispatchData,
    config: *mut rocprofiler_counter_config_id_t,
    generation: *mut rocprofiler_user_data_t,
    _data: *mut c_void,
) {
    let info = dispatch.dispatch_info;
    let name = kernel_names::of(info.kernel_id);
    let pickers = &mut *PICKERS.lock();
    if let Some(picker) = pickers.current.as_mut().filter(|picker| picker.is_open)
        && let Some(gpu) = picker.gpus.iter().find(|gpu| gpu.agent == info.agent_id)
        && (picker.name_parts.is_empty()
            || picker.name_parts.iter().any(|part| name.contains(part)))
    {
        // SAFETY: the SDK passes both for us to fill. The configuration is never destroyed.
        unsafe { (*config, (*generation).value) = (gpu.config, pickers.generation) };
        picker.picked += 1;
    }
}

unsafe extern "C" fn record(
    dispatch: DispatchData,
    records: *mut rocprofiler_counter_record_t,
    count: usize,
    generation: rocprofiler_user_data_t,
    _data: *mut c_void,
) {
    let info = dispatch.dispatch_info;
    let name = kernel_names::of(info.kernel_id);
    let pickers = PICKERS.lock();
    let current = pickers.current.as_ref();
    let Some(picker) = current.filter(|_| pickers.generation == generation.value) else {
        return;
    };
    let Some(gpu) = picker.gpus.iter().find(|gpu| gpu.agent == info.agent_id) else {
        return;
    };
    let (sdk, results) = (picker.sdk, picker.results.clone());
    let threads = |size: rocprofiler_dim3_t| [size.x, size.y, size.z];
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
    drop(pickers);
    // SAFETY: the SDK passes `count` records.
    let records: Vec<_> = (0..count)
        .map(|index| unsafe { *records.add(index) })
        .collect();
    let _ = results.send(Tally::new(sdk, &records).map(|tally| CountedKernel {
        kernel,
        dispatch_id: info.dispatch_id,
        tally,
    }));
}

/// The process's one count of kernels.
#[derive(Debug)]
pub(super) struct DispatchCount {
    sdk: &'static Sdk,
    context: rocprofiler_context_id_t,
    /// The lock only makes it `Sync`.
    results: Lock<Receiver<Result<CountedKernel>>>,
    received: usize,
    _reservations: Vec<Reservation>,
}

impl DispatchCount {
    pub(super) fn start(
        schedule: &Schedule,
        pass: usize,
        name_parts: Arc<[String]>,
    ) -> Result<Self> {
        let contexts = setup::contexts()?;
        let context = contexts.per_kernel.ok_or_else(|| {
            Error::invalid_state(
                "counting each kernel is not set up. Call \
                 `ProfilerSetup::new().kernel_counters().install()` first thing in `main`",
            )
        })?;
        schedule.make_ready()?;
        let sdk = contexts.sdk;
        let _permit = sdk.permit()?;
        let (mut gpus, mut reservations) = (Vec::new(), Vec::new());
        for gpu in &schedule.gpus {
            let hsa_index = gpu.hsa_index;
            if gpu.passes.is_empty() {
                let message = format!(
                    "the set has only constants for device={hsa_index}, and nothing to count"
                );
                return Err(Error::invalid_argument(message));
            }
            if let Some(counters) = gpu.passes.get(pass) {
                reservations.push(gpu.meter.reserve(hsa_index)?);
                gpus.push(PickedGpu {
                    agent: gpu.meter.gpu.id,
                    hsa_index,
                    config: gpu.meter.config(counters)?,
                });
            }
        }
        let (sender, results) = mpsc::channel();
        let mut pickers = PICKERS.lock();
        if pickers.current.is_some() {
            return Err(Error::invalid_state(
                "kernels are already being counted, and a process can do so for one set at a time",
            ));
        }
        pickers.generation += 1;
        pickers.current = Some(Picker {
            sdk,
            gpus,
            name_parts,
            is_open: true,
            picked: 0,
            results: sender,
        });
        drop(pickers);
        // From here on, an early return undoes what was done.
        let count = Self {
            sdk,
            context,
            results: Lock::new(Rank::SdkHandover, results),
            received: 0,
            _reservations: reservations,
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

    /// Picks no more kernels, and waits for the rest of those that were picked.
    pub(super) fn finish(mut self, schedule: &Schedule) -> Result<Vec<CountedKernel>> {
        drop(self.sdk.permit()?);
        let picked = PICKERS.lock().current.as_mut().map_or(0, |picker| {
            picker.is_open = false;
            picker.picked
        });
        schedule.synchronize()?;
        let results = self.results.get_mut();
        let receive = |received: usize| {
            results.recv_timeout(PATIENCE).map_err(|_| {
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
        // A stop waits for the SDK's thread, which may be waiting for the lock.
        if let Ok(_permit) = self.sdk.permit() {
            let _ = self.sdk.stop(self.context);
        }
        if !crate::runtime::is_forked() {
            PICKERS.lock().current = None;
        }
    }
}

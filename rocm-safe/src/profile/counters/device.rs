//! The SDK's device counting service, which counts a GPU as a whole.

use std::ffi::c_void;

use rocprofiler_sys::*;

use super::meter::{Reservation, Tally};
use crate::error::Detail;
use crate::profile::sdk::{Sdk, SdkAgent, SdkStatus, gave};
use crate::runtime::call::{Callable, call};
use crate::runtime::{Lock, Rank};
use crate::{Error, Result};

/// One GPU's context. GPUs do not share one, because a GPU that fails to start keeps the others in
/// its context from starting. It is never freed, since the SDK keeps a pointer to it.
#[derive(Debug)]
pub(super) struct DeviceContext {
    sdk: &'static Sdk,
    id: rocprofiler_context_id_t,
    handover: Lock<Handover>,
}

/// During a start, the SDK calls [`hand_over`] for the configuration. It reports success even if
/// that failed or never ran, so the status is kept here.
#[derive(Default)]
struct Handover {
    config: rocprofiler_counter_config_id_t,
    answer: Option<SdkStatus>,
}

impl DeviceContext {
    /// Works only inside the `prepare` closure of [`Sdk::configure`].
    pub(super) fn create(sdk: &'static Sdk, gpu: &SdkAgent) -> Result<&'static Self> {
        let context: &Self = Box::leak(Box::new(Self {
            sdk,
            id: sdk.create_context()?,
            handover: Lock::new(Rank::SdkHandover, Handover::default()),
        }));
        let data = std::ptr::from_ref(context).cast_mut().cast();
        let no_buffer = rocprofiler_buffer_id_t::default();
        // SAFETY: `hand_over` expects this data, which lasts for ever.
        unsafe {
            call!(sdk.rocprofiler_configure_device_counting_service(
                context.id, no_buffer, gpu.id, hand_over, data
            ))
        }?;
        Ok(context)
    }
}

unsafe extern "C" fn hand_over(
    context: rocprofiler_context_id_t,
    _agent: rocprofiler_agent_id_t,
    set_config: rocprofiler_device_counting_agent_cb_t,
    data: *mut c_void,
) {
    // SAFETY: the data is a leaked context.
    let mut handover = unsafe { &*data.cast::<DeviceContext>() }.handover.lock();
    // SAFETY: the SDK's own function, which checks both ids.
    handover.answer = Some(unsafe { set_config(context, handover.config) });
}

/// A GPU that is counting.
#[derive(Debug)]
pub(super) struct DeviceCount {
    context: &'static DeviceContext,
    room: Vec<rocprofiler_counter_record_t>,
    _reservation: Reservation,
}

impl DeviceCount {
    pub(super) fn start(context: &'static DeviceContext, reservation: Reservation) -> Result<Self> {
        let (sdk, hsa_index, config) = (context.sdk, reservation.hsa_index, reservation.config);
        let _permit = sdk.permit()?;
        *context.handover.lock() = Handover {
            config,
            answer: None,
        };
        sdk.start(context.id)?;
        // From here on, an early return stops the context.
        let count = Self {
            context,
            room: Vec::new(),
            _reservation: reservation,
        };
        let answer = context.handover.lock().answer;
        let answer = answer.ok_or_else(|| {
            let message =
                format!("{sdk} started on device={hsa_index} without asking what to count");
            Error::Call(Detail::new(message))
        })?;
        sdk.judge("rocprofiler_device_counting_agent_cb_t", Ok(answer))?;
        Ok(count)
    }

    /// Takes `&mut self` because the SDK fails when two threads sample at once.
    pub(super) fn sample(&mut self) -> Result<Tally> {
        let sdk = self.context.sdk;
        let _permit = sdk.permit()?;
        // With no room at all, the SDK would not say how much it needs.
        let mut count = self.room.len().max(1);
        while let Err(error) = self.fill(&mut count) {
            let too_small = gave(&error, SdkStatus::ROCPROFILER_STATUS_ERROR_OUT_OF_RESOURCES);
            if !too_small || count <= self.room.len() {
                return Err(error);
            }
        }
        self.room.truncate(count);
        Tally::new(sdk, &self.room)
    }

    fn fill(&mut self, count: &mut usize) -> Result<()> {
        self.room.resize(*count, Default::default());
        let DeviceContext { sdk, id, .. } = *self.context;
        let (data, room) = (Default::default(), self.room.as_mut_ptr());
        // SAFETY: there is room for `count` records.
        unsafe { call!(sdk.rocprofiler_sample_device_counting_service(id, data, 0, room, count)) }
    }
}

impl Drop for DeviceCount {
    fn drop(&mut self) {
        let DeviceContext { sdk, id, .. } = *self.context;
        if let Ok(_permit) = sdk.permit() {
            let _ = sdk.stop(id);
        }
    }
}

//! One GPU's counter hardware: what fits it, and who has it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};

use rocprofiler_sys::*;

use super::device::DeviceContext;
use crate::error::Reason;
use crate::profile::sdk::{Sdk, SdkAgent, SdkStatus, gave};
use crate::runtime::call::call;
use crate::runtime::{Lock, Rank};
use crate::{Error, Result, hsa};

#[derive(Debug)]
pub(super) struct Meter {
    pub(super) sdk: &'static Sdk,
    pub(super) gpu: SdkAgent,
    /// Counts the GPU as a whole, if that was set up.
    pub(super) whole: Option<&'static DeviceContext>,
    /// A second start on one GPU, of either sort, would succeed and spoil the first one's counts.
    busy: AtomicBool,
    /// By their sorted counters. They are kept for the next set that has the same
    /// (`Workaround::StartedConfigLeaks`), and a kernel in flight may still use one.
    configs: Lock<Vec<(Vec<u64>, rocprofiler_counter_config_id_t)>>,
}

impl Meter {
    pub(super) fn new(
        sdk: &'static Sdk,
        gpu: SdkAgent,
        whole: Option<&'static DeviceContext>,
    ) -> Self {
        Self {
            sdk,
            gpu,
            whole,
            busy: AtomicBool::new(false),
            configs: Lock::new(Rank::CounterConfigs, Vec::new()),
        }
    }

    /// Whether the hardware can count these at once. Only the SDK knows.
    pub(super) fn fits(&self, counters: &[u64]) -> Result<bool> {
        let sdk = self.sdk;
        let _permit = sdk.permit()?;
        let id = match self.create(counters) {
            Err(error) if gave(&error, SdkStatus::ROCPROFILER_STATUS_ERROR_EXCEEDS_HW_LIMIT) => {
                return Ok(false);
            }
            created => created?,
        };
        // SAFETY: the SDK checks the id, which nothing else knows.
        unsafe {
            match self.has_profiles() {
                true => call!(sdk.rocprofiler_destroy_profile_config(id)),
                false => call!(sdk.rocprofiler_destroy_counter_config(id)),
            }
        }?;
        Ok(true)
    }

    /// The configuration for counters that fit. It lasts for ever.
    pub(super) fn config(&self, counters: &[u64]) -> Result<rocprofiler_counter_config_id_t> {
        let _permit = self.sdk.permit()?;
        let mut counters = counters.to_vec();
        counters.sort();
        let mut configs = self.configs.lock();
        if let Some(&(_, id)) = configs.iter().find(|(known, _)| *known == counters) {
            return Ok(id);
        }
        let id = self.create(&counters)?;
        configs.push((counters, id));
        Ok(id)
    }

    /// Configurations were called profiles until late in 0.7.
    fn has_profiles(&self) -> bool {
        self.sdk.is_before(1, 0) && self.sdk.has("rocprofiler_create_profile_config")
    }

    fn create(&self, counters: &[u64]) -> Result<rocprofiler_counter_config_id_t> {
        let to_id = |&handle| rocprofiler_counter_id_t { handle };
        let mut list: Vec<_> = counters.iter().map(to_id).collect();
        // Any other id would add that configuration's counters to this one.
        let mut id = rocprofiler_counter_config_id_t::default();
        let (sdk, gpu, first, count) = (self.sdk, self.gpu.id, list.as_mut_ptr(), list.len());
        // SAFETY: the list has `count` ids, and the other pointer is valid.
        unsafe {
            match self.has_profiles() {
                true => call!(sdk.rocprofiler_create_profile_config(gpu, first, count, &mut id)),
                false => call!(sdk.rocprofiler_create_counter_config(gpu, first, count, &mut id)),
            }
        }?;
        Ok(id)
    }

    /// `hsa_index` is for the message.
    pub(super) fn reserve(&'static self, hsa_index: usize) -> Result<Reservation> {
        if self.busy.swap(true, Ordering::Acquire) {
            return Err(Error::invalid_state(format!(
                "device={hsa_index} is already counting. Stop that first, or put all its events in \
                 one set"
            )));
        }
        Ok(Reservation(self))
    }

    /// gfx11 and gfx12 stop the counters' clock at other levels, and then read zeros.
    pub(super) fn check_power_level(&self, agent: &hsa::Agent) -> Result<()> {
        if agent.target()?.major() < 11 {
            return Ok(());
        }
        let file = format!(
            "/sys/class/drm/renderD{}/device/power_dpm_force_performance_level",
            self.gpu.render_minor
        );
        let level = std::fs::read_to_string(&file).unwrap_or_else(|_| "unknown".to_owned());
        if level.trim() == "profile_standard" {
            return Ok(());
        }
        let why = format!(
            "its counters read zero unless the power level is stable_std, and it is {}. As root, \
             write profile_standard to {file}",
            level.trim()
        );
        let what = format!("counting on {}", agent.name());
        Err(Error::not_supported(what, Reason::Device, why))
    }
}

/// The sole use of a GPU's counters.
#[derive(Debug)]
pub(super) struct Reservation(&'static Meter);

impl Drop for Reservation {
    fn drop(&mut self) {
        self.0.busy.store(false, Ordering::Release);
    }
}

/// The value of each instance of each counter, on one GPU.
#[derive(Debug)]
pub(super) struct Tally(HashMap<u16, Vec<f64>>);

impl Tally {
    pub(super) fn new(sdk: &Sdk, records: &[rocprofiler_counter_record_t]) -> Result<Self> {
        let mut values = HashMap::<_, Vec<_>>::new();
        for record in records {
            let mut id = rocprofiler_counter_id_t::default();
            // SAFETY: the pointer is valid.
            unsafe { call!(sdk.rocprofiler_query_record_counter_id(record.id, &mut id)) }?;
            values
                .entry(Self::key(id.handle))
                .or_default()
                .push(record.counter_value);
        }
        Ok(Self(values))
    }

    /// `Workaround::RecordIdLacksGpu`. No release has more bits for the counter in a record.
    fn key(counter: u64) -> u16 {
        counter as u16
    }

    pub(super) fn instances(&self, counter: u64) -> Option<&[f64]> {
        self.0.get(&Self::key(counter)).map(Vec::as_slice)
    }
}

//! One GPU's counter hardware: which counters fit it together, and whether it is in use.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};

use rocprofiler_sys::*;

use crate::profile::sdk::{Sdk, SdkAgent, SdkStatus, gave};
use crate::runtime::call::call;
use crate::runtime::{Lock, Rank};
use crate::{Error, Result};

#[derive(Debug)]
pub(super) struct Meter {
    pub(super) sdk: &'static Sdk,
    pub(super) gpu: SdkAgent,
    /// The SDK would accept a second count on the GPU, which would spoil the values of the first.
    busy: AtomicBool,
    /// Configurations, by their sorted counters. They are reused and never destroyed: destroying
    /// one frees nothing (`Workaround::StartedConfigLeaks`), and a running kernel may still use it.
    configs: Lock<HashMap<Vec<u64>, rocprofiler_counter_config_id_t>>,
}

impl Meter {
    pub(super) fn new(sdk: &'static Sdk, gpu: SdkAgent) -> Self {
        Self {
            sdk,
            gpu,
            busy: AtomicBool::new(false),
            configs: Lock::new(Rank::CounterConfigs, HashMap::new()),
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

    /// Takes the GPU's counter hardware, to count these counters. `hsa_index` is the GPU's.
    pub(super) fn reserve(
        &'static self,
        hsa_index: usize,
        counters: &[u64],
    ) -> Result<Reservation> {
        let _permit = self.sdk.permit()?;
        let mut counters = counters.to_vec();
        counters.sort();
        let mut configs = self.configs.lock();
        let config = match configs.get(&counters) {
            Some(&known) => known,
            None => self.create(&counters)?,
        };
        configs.insert(counters, config);
        if self.busy.swap(true, Ordering::Acquire) {
            return Err(Error::invalid_state(format!(
                "device={hsa_index} is already counting. Stop that first, or put all its events in \
                 one set"
            )));
        }
        Ok(Reservation {
            meter: self,
            hsa_index,
            config,
        })
    }

    /// Configurations were called profiles until late in 0.7.
    fn has_profiles(&self) -> bool {
        self.sdk.is_before(1, 0) && self.sdk.has("rocprofiler_create_profile_config")
    }

    fn create(&self, counters: &[u64]) -> Result<rocprofiler_counter_config_id_t> {
        let to_id = |&handle| rocprofiler_counter_id_t { handle };
        let mut list: Vec<_> = counters.iter().map(to_id).collect();
        // It must start as 0, or the SDK adds the counters of the configuration that it names.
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
}

/// Exclusive use of a GPU's counter hardware, until this is dropped.
#[derive(Debug)]
pub(super) struct Reservation {
    pub(super) meter: &'static Meter,
    pub(super) hsa_index: usize,
    pub(super) config: rocprofiler_counter_config_id_t,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.meter.busy.store(false, Ordering::Release);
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
            let instances = values.entry(Self::key(id.handle)).or_default();
            instances.push(record.counter_value);
        }
        Ok(Self(values))
    }

    /// Only the low 16 bits of an id match between a listing and a record
    /// (`Workaround::RecordIdLacksGpu`).
    fn key(counter: u64) -> u16 {
        counter as u16
    }

    pub(super) fn instances(&self, counter: u64) -> Option<&[f64]> {
        self.0.get(&Self::key(counter)).map(Vec::as_slice)
    }
}

//! Configurations: the counters that a GPU is to count at once.

use std::collections::BTreeSet;
use std::sync::Mutex;

use crate::api::*;
use crate::contexts::status;
use crate::release::RELEASE;
use crate::{Status, agents, counters, die, lock};

const SQ_SLOTS: usize = 8;

#[derive(Clone)]
pub struct Config {
    pub agent: rocprofiler_agent_id_t,
    pub counters: Vec<u64>,
}

/// Indexed by id minus one. A destroyed configuration is `None`.
static CONFIGS: Mutex<Vec<Option<Config>>> = Mutex::new(Vec::new());

pub fn find(id: rocprofiler_counter_config_id_t) -> Result<Config, Status> {
    let index = (id.handle as usize).wrapping_sub(1);
    let found = lock(&CONFIGS).get(index).cloned().flatten();
    found.ok_or(Status::ROCPROFILER_STATUS_ERROR_PROFILE_NOT_FOUND)
}

fn create(
    agent: rocprofiler_agent_id_t,
    ids: impl Iterator<Item = u64>,
    id: &mut rocprofiler_counter_config_id_t,
) -> Result<(), Status> {
    counters::parse_expressions();
    let gpu = agents::find(agent)?;
    let mut chosen = find(*id).map_or(Vec::new(), |old| old.counters);
    for id in ids.map(counters::base_id) {
        if !counters::find(id)?.is_on(gpu) {
            return Err(Status::ROCPROFILER_STATUS_ERROR_METRIC_NOT_VALID_FOR_AGENT);
        }
        chosen.extend((!chosen.contains(&id)).then_some(id));
    }
    let hardware = chosen.iter().flat_map(|&id| counters::find(id));
    let hardware = hardware.map(|counter| counter.hardware());
    let slots: BTreeSet<_> = hardware.filter(|name| name.starts_with("SQ_")).collect();
    if slots.len() > SQ_SLOTS {
        return Err(Status::ROCPROFILER_STATUS_ERROR_EXCEEDS_HW_LIMIT);
    }
    let mut configs = lock(&CONFIGS);
    configs.push(Some(Config {
        agent,
        counters: chosen,
    }));
    id.handle = configs.len() as u64;
    Ok(())
}

/// The functions were renamed during 0.7. This library imitates every release, so it exports both.
macro_rules! exports {
    ($create:ident, $destroy:ident, $exists:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $create(
            agent: rocprofiler_agent_id_t,
            ids: *const u64,
            count: usize,
            id: &mut rocprofiler_counter_config_id_t,
        ) -> Status {
            if !$exists {
                die(concat!("this release has no ", stringify!($create)));
            }
            // SAFETY: the tool gave `count` ids.
            let ids = (0..count).map(|index| unsafe { *ids.add(index) });
            status(|| create(agent, ids, id))
        }

        #[unsafe(no_mangle)]
        extern "C" fn $destroy(id: rocprofiler_counter_config_id_t) -> Status {
            if !$exists {
                die(concat!("this release has no ", stringify!($destroy)));
            }
            status(|| find(id).map(|_| lock(&CONFIGS)[id.handle as usize - 1] = None))
        }
    };
}

exports!(
    rocprofiler_create_profile_config,
    rocprofiler_destroy_profile_config,
    RELEASE.is_before(1, 0)
);
exports!(
    rocprofiler_create_counter_config,
    rocprofiler_destroy_counter_config,
    !RELEASE.is_before(0, 7)
);

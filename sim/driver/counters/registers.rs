//! The registers that choose, start, stop and hold a GPU's counters.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use super::blocks::{self, Place};
use super::events::{self, Counts};
use crate::topology::Gpu;
use crate::{control, lock};

/// Chooses the instance of a block that later accesses reach.
const GRBM_GFX_INDEX: u32 = 0xc200;
const ALL_INSTANCES: u32 = 1 << 30;

/// Controls all counters at once.
const CP_PERFMON_CNTL: u32 = 0xd808;
const RESET: u32 = 0;
const START: u32 = 1;
const SAMPLE: u32 = 1 << 10;

/// The bits of a select register that hold the event's number.
const EVENT: u32 = 0x3ff;

pub struct Registers {
    gpu: &'static Gpu,
    index: u32,
    /// By register and instance. `None` is for the instances that have no value of their own.
    written: BTreeMap<(u32, Option<u8>), u32>,
    /// While counting, the GPU's totals when `counted` was last brought up to date.
    seen: Option<Counts>,
    counted: Counts,
    /// What a read gives, so that a counter's two halves and all its instances agree.
    sampled: Counts,
    reported: BTreeSet<String>,
}

pub fn with<T>(gpu: &'static Gpu, action: impl FnOnce(&mut Registers) -> T) -> T {
    static ALL: Mutex<BTreeMap<u32, Registers>> = Mutex::new(BTreeMap::new());
    action(lock(&ALL).entry(gpu.id).or_insert_with(|| Registers {
        gpu,
        index: ALL_INSTANCES,
        written: BTreeMap::new(),
        seen: None,
        counted: Counts::new(),
        sampled: Counts::new(),
        reported: BTreeSet::new(),
    }))
}

impl Registers {
    pub fn write(&mut self, register: u32, value: u32) {
        match register {
            GRBM_GFX_INDEX => self.index = value,
            CP_PERFMON_CNTL => self.control(value),
            _ => {
                let instance = (self.index & ALL_INSTANCES == 0).then_some(self.index as u8);
                if instance.is_none() {
                    self.written.retain(|key, _| key.0 != register);
                }
                self.written.insert((register, instance), value);
            }
        }
    }

    fn control(&mut self, value: u32) {
        let now = control::counter_totals(self.gpu.id);
        if let Some(seen) = &self.seen {
            for (name, total) in &now {
                let new = total - seen.get(name).unwrap_or(&0);
                *self.counted.entry(name.clone()).or_default() += new;
            }
        }
        let state = value & 15;
        self.seen = (state == START).then_some(now);
        if state == RESET {
            self.counted.clear();
        }
        if state == RESET || value & SAMPLE != 0 {
            self.sampled = self.counted.clone();
        }
    }

    pub fn read(&mut self, register: u32, die: u32) -> u32 {
        let Some((block, select, half)) = blocks::find(self.gpu, register) else {
            return self.not_simulated(format!("the register {register:#x}"));
        };
        let [instance, array, engine, _] = self.index.to_le_bytes();
        let written = |instance| self.written.get(&(select, instance));
        let event = written(Some(instance)).or(written(None)).unwrap_or(&0) & EVENT;
        let Some(name) = events::name(&self.gpu.processor(), block, event) else {
            return self.not_simulated(format!("event {event} of the counter block {block}"));
        };
        let place = Place {
            die: die.into(),
            engine: engine.into(),
            array: array.into(),
            instance: instance.into(),
        };
        let total = self.sampled.get(name).copied().unwrap_or(0);
        (blocks::share(self.gpu, block, place, total) >> (32 * half)) as u32
    }

    /// Says so once, because a zero looks like a count.
    fn not_simulated(&mut self, what: String) -> u32 {
        if !self.reported.contains(&what) {
            let processor = self.gpu.processor();
            eprintln!("rocm-sim: {what} is not simulated on {processor}, and reads 0");
            self.reported.insert(what);
        }
        0
    }
}

//! rocm_smi, in its 5.x, 6.x and 7.x layouts.

mod readings;

use std::ptr;
use std::sync::{Mutex, OnceLock};

use rocm_smi_sys::{self as sys, MissingSymbol, rsmi_status_t};

use super::fault::Meaning;
use super::outputs::{integer, list, padded};
use super::{Command, Driver, Fault, Found, Item, Raw, Setting, Sysfs, lock};
use crate::error::{Library, Status};
use crate::smi::{Backend, BadPage, XgmiEvent};
use crate::{Result, startup};

/// Keeps each device's lock in this process, so that another process cannot block a getter.
/// Releases before 6.1 ignore it.
const THREAD_ONLY_MUTEX: u64 = 1 << 58;

pub(super) struct RocmSmi {
    library: &'static sys::RocmSmi,
    /// Whether the layouts are those of ROCm 5. Neither the soname nor the version tells.
    v5: bool,
    gpus: Vec<Sysfs>,
    /// Whether a 5.x library knows each GPU's metrics table.
    known_metrics: Vec<OnceLock<bool>>,
    /// From 6.2 on, GPUs share the buffer into which their metrics are read.
    metrics: Mutex<()>,
}

fn check(function: &'static str, status: Result<rsmi_status_t, MissingSymbol>) -> Raw<()> {
    let status = status.map_err(Fault::Missing)?;
    let meaning = match status {
        rsmi_status_t::RSMI_STATUS_SUCCESS => return Ok(()),
        rsmi_status_t::RSMI_STATUS_NOT_SUPPORTED
        | rsmi_status_t::RSMI_STATUS_NOT_YET_IMPLEMENTED
        | rsmi_status_t::RSMI_STATUS_NO_DATA => Meaning::Unsupported,
        // Arguments are checked before a call, so the complaint is about the driver's data.
        rsmi_status_t::RSMI_STATUS_INVALID_ARGS | rsmi_status_t::RSMI_STATUS_UNEXPECTED_DATA => {
            Meaning::Unreadable
        }
        rsmi_status_t::RSMI_STATUS_PERMISSION => Meaning::Denied,
        rsmi_status_t::RSMI_STATUS_INSUFFICIENT_SIZE => Meaning::MoreEntries,
        _ => Meaning::Failed,
    };
    Err(Fault::Status(
        Status::new(Library::RocmSmi, function, status.0),
        meaning,
    ))
}

impl RocmSmi {
    pub fn start() -> Result<Self> {
        let smi = sys::load().map_err(startup::load_error)?;
        super::sysfs::vet_cards()?;
        // SAFETY: the library counts its starts. It is asked only for its count before it has
        // started, and shut down only when no device has been handed out.
        let gpus: Vec<Sysfs> = unsafe {
            let mut count = 0;
            // This makes the library's main static, so that an exit waits for the slow start.
            let _ = call!(smi, rsmi_num_monitor_devices(&mut count));
            call!(smi, rsmi_init(THREAD_ONLY_MUTEX)).map_err(Fault::diagnose)?;
            if call!(smi, rsmi_num_monitor_devices(&mut count)).is_err() || count == 0 {
                // So that the next attempt looks again.
                let _ = smi.rsmi_shut_down();
                let status = Status::new(Library::RocmSmi, "rsmi_num_monitor_devices", 0);
                return Err(startup::diagnose(status));
            }
            let minor = |gpu| integer(|out| call!(smi, rsmi_dev_drm_render_minor_get(gpu, out)));
            (0..count).map(minor).map(Sysfs::new).collect()
        };
        Ok(Self {
            library: smi,
            v5: !smi.has("rsmi_dev_activity_metric_get"),
            known_metrics: vec![OnceLock::new(); gpus.len()],
            gpus,
            metrics: Mutex::new(()),
        })
    }
}

impl Driver for RocmSmi {
    fn backend(&self) -> Backend {
        Backend::RocmSmi
    }

    fn gpus(&self) -> &[Sysfs] {
        &self.gpus
    }

    fn read(&self, gpu: u32, item: Item, found: &mut Found) {
        self.fetch(gpu, item, found);
    }

    fn write(&self, gpu: u32, setting: Setting) -> Raw<()> {
        let smi = self.library;
        // SAFETY: `gpu` is in range, and enums have values that every release knows.
        unsafe {
            match setting {
                Setting::PowerCap(cap) => call!(smi, rsmi_dev_power_cap_set(gpu, 0, cap)),
                Setting::PerformanceLevel(level) => {
                    call!(
                        smi,
                        rsmi_dev_perf_level_set_v1(gpu, sys::rsmi_dev_perf_level_t(level as u32))
                    )
                }
                Setting::ClockMask(clock, mask) => {
                    // The library reads the table first, and 5.x may abort on deep sleep.
                    if self.v5 && self.clock(gpu, clock)?.sleeps {
                        return Err(Fault::library(
                            "the clock is in deep sleep, which needs rocm_smi 6.0",
                        ));
                    }
                    call!(
                        smi,
                        rsmi_dev_gpu_clk_freq_set(gpu, sys::rsmi_clk_type_t(clock as u32), mask)
                    )
                }
                Setting::PcieMask(mask) => {
                    let _metrics = lock(&self.metrics);
                    call!(smi, rsmi_dev_pci_bandwidth_set(gpu, mask))
                }
                Setting::FanDuty(duty) => call!(smi, rsmi_dev_fan_speed_set(gpu, 0, duty)),
                Setting::FanAutomatic => call!(smi, rsmi_dev_fan_reset(gpu, 0)),
                Setting::Profile(profile) => {
                    let mask = sys::rsmi_power_profile_preset_masks_t(profile.bit());
                    call!(smi, rsmi_dev_power_profile_set(gpu, 0, mask))
                }
            }
        }
    }

    fn bad_pages(&self, gpu: u32) -> Raw<Vec<BadPage>> {
        // SAFETY: `gpu` is in range, a record holds only integers, and `count` is their number.
        let records = unsafe {
            list(std::mem::zeroed(), |out, count| {
                call!(
                    self.library,
                    rsmi_dev_memory_reserved_pages_get(gpu, count, out)
                )
            })?
        };
        let page = |r: sys::rsmi_retired_page_record_t| {
            BadPage::new(r.page_address, r.page_size, r.status.0)
        };
        records.into_iter().map(page).collect()
    }

    fn process_ids(&self) -> Raw<Vec<u32>> {
        // SAFETY: an entry holds only integers, and `count` is their number.
        let entries = unsafe {
            list(std::mem::zeroed(), |out, count| {
                call!(self.library, rsmi_compute_process_info_get(out, count))
            })?
        };
        // The call writes nothing but the ids.
        Ok(entries.iter().map(|entry| entry.process_id).collect())
    }

    fn process_gpus(&self, pid: u32) -> Raw<Vec<u32>> {
        // SAFETY: `count` is the number of entries.
        list(0, |out, count| unsafe {
            call!(self.library, rsmi_compute_process_gpus_get(pid, out, count))
        })
    }

    fn process_usage(&self, pid: u32) -> Raw<[u64; 2]> {
        // SAFETY: the struct holds only integers.
        let usage = unsafe {
            padded(0xff, |out| {
                call!(self.library, rsmi_compute_process_info_by_pid_get(pid, out))
            })?
        };
        Ok([usage.vram_usage, usage.sdma_usage])
    }

    fn create_counter(&self, gpu: u32, event: XgmiEvent) -> Raw<usize> {
        let (smi, (group, event)) = (self.library, event.codes());
        let mut handle = 0;
        // SAFETY: `gpu` is in range, and enums have values that every release knows.
        unsafe {
            call!(
                smi,
                rsmi_dev_counter_group_supported(gpu, sys::rsmi_event_group_t(group))
            )?;
            call!(
                smi,
                rsmi_dev_counter_create(gpu, sys::rsmi_event_type_t(event), &mut handle)
            )?;
        }
        Ok(handle)
    }

    unsafe fn counter(&self, handle: usize, command: Command) -> Raw<u64> {
        let (smi, start) = (
            self.library,
            sys::rsmi_counter_command_t::RSMI_CNTR_CMD_START,
        );
        // SAFETY: the caller vouches for the handle, and the value holds only integers.
        unsafe {
            match command {
                Command::Start => call!(smi, rsmi_counter_control(handle, start, ptr::null_mut()))?,
                Command::Read => {
                    return Ok(padded(0, |out| call!(smi, rsmi_counter_read(handle, out)))?.value);
                }
                Command::Destroy => call!(smi, rsmi_dev_counter_destroy(handle))?,
            }
        }
        Ok(0)
    }
}

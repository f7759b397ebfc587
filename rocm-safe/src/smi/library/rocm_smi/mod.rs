//! rocm_smi, in its 5.x, 6.x and 7.x layouts.

mod readings;

use std::ptr;

use rocm_smi_sys::{self as sys, MissingSymbol, rsmi_status_t};

use super::outputs::{integer, list, padded};
use super::{Command, Numbers, Setting, Smi};
use crate::error::{Library, Status};
use crate::runtime::Client;
use crate::runtime::call::{self, call};
use crate::runtime::startup;
use crate::runtime::{Lock, Rank};
use crate::smi::fault::{Fault, Meaning, NO_VALUE, Raw};
use crate::smi::files::Table;
use crate::smi::item::{Item, Levels, Text};
use crate::smi::{BadPage, Clock, ComputePartition, XgmiEvent};
use crate::{Result, Version};

/// Keeps each device's lock in this process, so that another process cannot block a getter.
/// Releases before 6.1 ignore it.
const THREAD_ONLY_MUTEX: u64 = 1 << 58;

pub(super) struct RocmSmi {
    library: &'static sys::RocmSmi,
    /// Whether the layouts are those of ROCm 5. Neither the soname nor the version tells.
    v5: bool,
    render_minors: Vec<Option<u32>>,
    /// `Workaround::SharedMetricsBuffer`.
    metrics: Lock<()>,
}

impl call::Callable for sys::v5::Functions {
    type Status = rsmi_status_t;
    type Outcome = Raw<()>;

    fn client(&self) -> Client {
        Client::Smi
    }

    fn judge(
        &self,
        function: &'static str,
        status: Result<rsmi_status_t, MissingSymbol>,
    ) -> Raw<()> {
        sys::RocmSmi::load()
            .map_err(|_| NO_VALUE)?
            .judge(function, status)
    }
}

impl call::Callable for sys::RocmSmi {
    type Status = rsmi_status_t;
    type Outcome = Raw<()>;

    fn client(&self) -> Client {
        Client::Smi
    }

    fn judge(
        &self,
        function: &'static str,
        status: Result<rsmi_status_t, MissingSymbol>,
    ) -> Raw<()> {
        let status = status.map_err(Fault::Missing)?;
        let meaning = match status {
            rsmi_status_t::RSMI_STATUS_SUCCESS => return Ok(()),
            rsmi_status_t::RSMI_STATUS_NOT_SUPPORTED
            | rsmi_status_t::RSMI_STATUS_NOT_YET_IMPLEMENTED
            | rsmi_status_t::RSMI_STATUS_NO_DATA => Meaning::Unsupported,
            // Arguments are checked before a call, so the complaint is about the driver's data.
            rsmi_status_t::RSMI_STATUS_INVALID_ARGS
            | rsmi_status_t::RSMI_STATUS_UNEXPECTED_DATA => Meaning::NotUnderstood,
            rsmi_status_t::RSMI_STATUS_PERMISSION => Meaning::Denied,
            rsmi_status_t::RSMI_STATUS_INSUFFICIENT_SIZE => Meaning::MoreEntries,
            _ => Meaning::Failed,
        };
        Err(Fault::Status(
            Status::new(Library::RocmSmi, function, status.0),
            meaning,
        ))
    }
}

pub(super) fn open() -> Result<Version> {
    let smi = sys::load().map_err(startup::load_error)?;
    // SAFETY: the struct is valid as zeros, and the call needs no start.
    let version = unsafe { padded(0, |out| call!(smi.rsmi_version_get(out))) };
    let version = version.map_err(|fault| fault.error("the library's version"))?;
    Ok(Version::new(version.major, version.minor, version.patch))
}

impl RocmSmi {
    pub fn start() -> Result<Self> {
        let smi = sys::load().map_err(startup::load_error)?;
        // SAFETY: the library counts its starts. It is asked only for its count before it has
        // started, and shut down only when no device has been handed out.
        let render_minors = unsafe {
            let mut count = 0;
            // This makes the library's main static, so that an exit waits for the slow start.
            let _ = call!(smi.rsmi_num_monitor_devices(&mut count));
            call!(smi.rsmi_init(THREAD_ONLY_MUTEX)).map_err(Fault::diagnose)?;
            if call!(smi.rsmi_num_monitor_devices(&mut count)).is_err() || count == 0 {
                // So that the next attempt looks again.
                let _ = call!(smi.rsmi_shut_down());
                let status = Status::new(Library::RocmSmi, "rsmi_num_monitor_devices", 0);
                return Err(startup::diagnose(status));
            }
            let minor = |gpu| integer(|out| call!(smi.rsmi_dev_drm_render_minor_get(gpu, out)));
            (0..count)
                .map(|gpu| minor(gpu).ok()?.try_into().ok())
                .collect()
        };
        Ok(Self {
            library: smi,
            v5: !smi.has("rsmi_dev_activity_metric_get"),
            render_minors,
            metrics: Lock::new(Rank::SmiBuffers, ()),
        })
    }
}

impl Smi for RocmSmi {
    fn render_minors(&self) -> &[Option<u32>] {
        &self.render_minors
    }

    fn numbers(&self, gpu: u32, item: Item, found: &mut Numbers) {
        self.read_numbers(gpu, item, found);
    }

    fn text(&self, gpu: u32, text: Text) -> Raw<String> {
        self.read_text(gpu, text)
    }

    fn levels(&self, gpu: u32, clock: Option<Clock>) -> Raw<Levels> {
        self.read_levels(gpu, clock)
    }

    fn metrics(&self, gpu: u32) -> Raw<Table> {
        self.read_metrics(gpu)
    }

    fn write(&self, gpu: u32, setting: Setting) -> Raw<()> {
        let smi = self.library;
        // SAFETY: `gpu` is in range, and enums have values that every release knows.
        unsafe {
            match setting {
                Setting::PowerCap(cap) => call!(smi.rsmi_dev_power_cap_set(gpu, 0, cap)),
                Setting::PerformanceLevel(level) => {
                    call!(
                        smi.rsmi_dev_perf_level_set_v1(
                            gpu,
                            sys::rsmi_dev_perf_level_t(level as u32)
                        )
                    )
                }
                Setting::ClockMask {
                    clock,
                    mask,
                    sleeps,
                } => {
                    // `Workaround::DeepSleepAborts`.
                    if self.v5 && sleeps {
                        return Err(Fault::library(
                            "the clock is in deep sleep, which needs rocm_smi 6.0",
                        ));
                    }
                    call!(smi.rsmi_dev_gpu_clk_freq_set(
                        gpu,
                        sys::rsmi_clk_type_t(clock as u32),
                        mask
                    ))
                }
                Setting::PcieMask(mask) => {
                    let _metrics = self.metrics.lock();
                    call!(smi.rsmi_dev_pci_bandwidth_set(gpu, mask))
                }
                Setting::FanDuty(duty) => call!(smi.rsmi_dev_fan_speed_set(gpu, 0, duty)),
                Setting::FanAutomatic => call!(smi.rsmi_dev_fan_reset(gpu, 0)),
                Setting::Profile(profile) => {
                    let mask = sys::rsmi_power_profile_preset_masks_t(profile.bit());
                    call!(smi.rsmi_dev_power_profile_set(gpu, 0, mask))
                }
                Setting::ComputePartition(mode) => {
                    // 6.2, which brought this symbol, moved CPX from the first place to the last.
                    let code = match (smi.has("rsmi_dev_partition_id_get"), mode) {
                        (true, _) => mode as u32 + 1,
                        (false, ComputePartition::Cpx) => 1,
                        (false, _) => mode as u32 + 2,
                    };
                    let code = sys::rsmi_compute_partition_type_t(code);
                    call!(smi.rsmi_dev_compute_partition_set(gpu, code))
                }
            }
        }
    }

    fn bad_pages(&self, gpu: u32) -> Raw<Vec<BadPage>> {
        // SAFETY: `gpu` is in range, a record holds only integers, and `count` is their number.
        let records = unsafe {
            list(std::mem::zeroed(), |out, count| {
                let smi = self.library;
                call!(smi.rsmi_dev_memory_reserved_pages_get(gpu, count, out))
            })?
        };
        let page = |r: sys::rsmi_retired_page_record_t| {
            BadPage::new(r.page_address, r.page_size, r.status.0)
        };
        records.into_iter().map(page).collect()
    }

    fn create_counter(&self, gpu: u32, event: XgmiEvent) -> Raw<usize> {
        let (smi, (group, event)) = (self.library, event.codes());
        let mut handle = 0;
        // SAFETY: `gpu` is in range, and enums have values that every release knows.
        unsafe {
            call!(smi.rsmi_dev_counter_group_supported(gpu, sys::rsmi_event_group_t(group)))?;
            call!(smi.rsmi_dev_counter_create(gpu, sys::rsmi_event_type_t(event), &mut handle))?;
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
                Command::Start => call!(smi.rsmi_counter_control(handle, start, ptr::null_mut()))?,
                Command::Read => {
                    return Ok(padded(0, |out| call!(smi.rsmi_counter_read(handle, out)))?.value);
                }
                Command::Destroy => call!(smi.rsmi_dev_counter_destroy(handle))?,
            }
        }
        Ok(0)
    }
}

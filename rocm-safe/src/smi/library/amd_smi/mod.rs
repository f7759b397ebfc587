//! amd-smi, in the layouts of `libamd_smi.so.26` and `.so.27`.

mod readings;

use std::{mem, ptr};

use amd_smi_sys::{self as sys, MissingSymbol, amdsmi_processor_handle, amdsmi_status_t};

use super::outputs::{Integer, list, padded, string};
use super::{Command, Numbers, Setting, Smi};
use crate::error::{Library, Status};
use crate::runtime::Client;
use crate::runtime::call::{self, call};
use crate::runtime::startup;
use crate::runtime::{Lock, Rank};
use crate::smi::fault::{Fault, Meaning, Raw};
use crate::smi::files::Table;
use crate::smi::item::{Item, Levels, Text};
use crate::smi::{BadPage, Clock, XgmiEvent};
use crate::{Result, Version};

/// Each major version may change any struct. Every ROCm with an earlier one also has rocm_smi.
const OLDEST_MAJOR: u32 = 26;
const NEWEST_MAJOR: u32 = 27;

pub(super) struct AmdSmi {
    library: &'static sys::AmdSmi,
    /// Of the structs that we use, 26 and 27 differ only in that of the metrics.
    v26: bool,
    handles: Vec<amdsmi_processor_handle>,
    render_minors: Vec<Option<u32>>,
    /// `Workaround::SharedMetricsBuffer`. Many getters read that table.
    calls: Lock<()>,
}

// SAFETY: the handles are tokens for the library, which takes them from any thread.
unsafe impl Send for AmdSmi {}
// SAFETY: as above, and they never change.
unsafe impl Sync for AmdSmi {}

impl call::Callable for sys::AmdSmi {
    type Status = amdsmi_status_t;
    type Outcome = Raw<()>;

    fn client(&self) -> Client {
        Client::Smi
    }

    fn judge(
        &self,
        function: &'static str,
        status: Result<amdsmi_status_t, MissingSymbol>,
    ) -> Raw<()> {
        let status = status.map_err(Fault::Missing)?;
        let meaning = match status {
            amdsmi_status_t::AMDSMI_STATUS_SUCCESS => return Ok(()),
            amdsmi_status_t::AMDSMI_STATUS_NOT_SUPPORTED
            | amdsmi_status_t::AMDSMI_STATUS_NOT_YET_IMPLEMENTED
            | amdsmi_status_t::AMDSMI_STATUS_NO_DATA => Meaning::Unsupported,
            amdsmi_status_t::AMDSMI_STATUS_INVAL
            | amdsmi_status_t::AMDSMI_STATUS_UNEXPECTED_DATA => Meaning::NotUnderstood,
            amdsmi_status_t::AMDSMI_STATUS_NO_PERM => Meaning::Denied,
            amdsmi_status_t::AMDSMI_STATUS_INSUFFICIENT_SIZE => Meaning::MoreEntries,
            _ => Meaning::Failed,
        };
        Err(Fault::Status(
            Status::new(Library::AmdSmi, function, status.0),
            meaning,
        ))
    }
}

pub(super) fn open() -> Result<Version> {
    let smi = sys::load().map_err(startup::load_error)?;
    // SAFETY: the struct is valid as zeros, and the call needs no start.
    let version = unsafe { padded(0, |out| call!(smi.amdsmi_get_lib_version(out))) };
    let version = version.map(|found| Version::new(found.major, found.minor, found.release));
    version
        .ok()
        .filter(|version| version.major() >= OLDEST_MAJOR)
        .ok_or_else(|| {
            let fault =
                Fault::library("it is older than libamd_smi.so.26; use this ROCm's rocm_smi");
            fault.error("the installed amd-smi")
        })
}

pub(super) fn check_known(version: Version) -> Raw<()> {
    let newer = Fault::library(
        "the installed amd-smi is newer than libamd_smi.so.27, and its layouts are not known; \
         update rocm-safe",
    );
    (version.major() <= NEWEST_MAJOR).then_some(()).ok_or(newer)
}

impl AmdSmi {
    pub fn start(version: Version) -> Result<Self> {
        let smi = sys::load().map_err(startup::load_error)?;
        let flags = sys::amdsmi_init_flags_t::AMDSMI_INIT_AMD_GPUS.0.into();
        // SAFETY: the library counts its starts. It is asked for nothing before it has started,
        // and shut down only when no device has been handed out. Each `count` goes with its list.
        let (handles, render_minors) = unsafe {
            call!(smi.amdsmi_init(flags)).map_err(Fault::diagnose)?;
            let sockets = list(ptr::null_mut(), |out, count| {
                call!(smi.amdsmi_get_socket_handles(count, out))
            });
            let within = |socket| {
                list(ptr::null_mut(), |out, count| {
                    call!(smi.amdsmi_get_processor_handles(socket, count, out))
                })
            };
            let is_gpu = |&handle: &_| {
                padded(0, |out| call!(smi.amdsmi_get_processor_type(handle, out))).is_ok_and(
                    |kind| kind == sys::amdsmi_processor_type_t::AMDSMI_PROCESSOR_TYPE_AMD_GPU,
                )
            };
            let processors = sockets.into_iter().flatten().flat_map(within).flatten();
            let handles: Vec<_> = processors.filter(is_gpu).collect();
            if handles.is_empty() {
                // So that the next attempt looks again.
                let _ = call!(smi.amdsmi_shut_down());
                return Err(startup::diagnose(Status::new(
                    Library::AmdSmi,
                    "amdsmi_get_socket_handles",
                    0,
                )));
            }
            let minor = |&handle: &_| enumeration(smi, handle).ok()?[0].try_into().ok();
            let minors = handles.iter().map(minor).collect();
            (handles, minors)
        };
        Ok(Self {
            library: smi,
            v26: version.major() == 26,
            handles,
            render_minors,
            calls: Lock::new(Rank::SmiBuffers, ()),
        })
    }

    fn handle(&self, gpu: u32) -> amdsmi_processor_handle {
        self.handles[gpu as usize]
    }
}

/// The render minor and the unique id.
///
/// # Safety
/// The library has started, and `handle` is its own.
unsafe fn enumeration(smi: &sys::AmdSmi, handle: amdsmi_processor_handle) -> Raw<[u64; 2]> {
    // SAFETY: the caller vouches for the handle, and the struct is valid as zeros.
    let info = unsafe {
        padded(0, |out| {
            call!(smi.amdsmi_get_gpu_enumeration_info(handle, out))
        })?
    };
    let uuid = string(&info.hip_uuid).unwrap_or_default();
    let id = u64::from_str_radix(uuid.trim_start_matches("GPU-"), 16);
    Ok([info.drm_render.extended(), id.unwrap_or(u64::MAX)])
}

impl Smi for AmdSmi {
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
        let (smi, handle, _calls) = (self.library, self.handle(gpu), self.calls.lock());
        // SAFETY: the handle is the library's own, and enums have values that it knows.
        unsafe {
            match setting {
                Setting::PowerCap(cap) => call!(smi.amdsmi_set_power_cap(handle, 0, cap)),
                Setting::PerformanceLevel(level) => {
                    call!(smi.amdsmi_set_gpu_perf_level(
                        handle,
                        sys::amdsmi_dev_perf_level_t(level as u32)
                    ))
                }
                Setting::ClockMask { clock, mask, .. } => {
                    call!(smi.amdsmi_set_clk_freq(
                        handle,
                        sys::amdsmi_clk_type_t(clock as u32),
                        mask
                    ))
                }
                Setting::PcieMask(mask) => call!(smi.amdsmi_set_gpu_pci_bandwidth(handle, mask)),
                Setting::FanDuty(duty) => call!(smi.amdsmi_set_gpu_fan_speed(handle, 0, duty)),
                Setting::FanAutomatic => call!(smi.amdsmi_reset_gpu_fan(handle, 0)),
                Setting::Profile(profile) => {
                    let mask = sys::amdsmi_power_profile_preset_masks_t(profile.bit());
                    call!(smi.amdsmi_set_gpu_power_profile(handle, 0, mask))
                }
                Setting::ComputePartition(mode) => {
                    let code = sys::amdsmi_compute_partition_type_t(mode as u32 + 1);
                    call!(smi.amdsmi_set_gpu_compute_partition(handle, code))
                }
            }
        }
    }

    fn bad_pages(&self, gpu: u32) -> Raw<Vec<BadPage>> {
        let (smi, handle) = (self.library, self.handle(gpu));
        // SAFETY: the handle is the library's own, a record holds only integers, and `count` is
        // their number.
        let records = unsafe {
            list(mem::zeroed(), |out, count| {
                call!(smi.amdsmi_get_gpu_memory_reserved_pages(handle, count, out))
            })?
        };
        let page = |r: sys::amdsmi_retired_page_record_t| {
            BadPage::new(r.page_address, r.page_size, r.status.0)
        };
        records.into_iter().map(page).collect()
    }

    fn create_counter(&self, gpu: u32, event: XgmiEvent) -> Raw<usize> {
        let (smi, handle, (group, event)) = (self.library, self.handle(gpu), event.codes());
        let mut counter = 0;
        // SAFETY: the handle is the library's own, and enums have values that it knows.
        unsafe {
            call!(
                smi.amdsmi_gpu_counter_group_supported(handle, sys::amdsmi_event_group_t(group))
            )?;
            call!(smi.amdsmi_gpu_create_counter(
                handle,
                sys::amdsmi_event_type_t(event),
                &mut counter
            ))?;
        }
        Ok(counter)
    }

    unsafe fn counter(&self, handle: usize, command: Command) -> Raw<u64> {
        let (smi, start) = (
            self.library,
            sys::amdsmi_counter_command_t::AMDSMI_CNTR_CMD_START,
        );
        // SAFETY: the caller vouches for the handle, and the value holds only integers.
        unsafe {
            match command {
                Command::Start => {
                    call!(smi.amdsmi_gpu_control_counter(handle, start, ptr::null_mut()))?
                }
                Command::Read => {
                    return Ok(
                        padded(0, |out| call!(smi.amdsmi_gpu_read_counter(handle, out)))?.value,
                    );
                }
                Command::Destroy => call!(smi.amdsmi_gpu_destroy_counter(handle))?,
            }
        }
        Ok(0)
    }
}

#[cfg(test)]
mod tests {
    use std::mem::offset_of;

    use super::*;

    /// The figures are those of AMD's own Python binding for ROCm 7.0.2.
    #[test]
    fn the_structs_that_we_pass_have_the_layouts_of_26() {
        type Metrics = rocm_smi_sys::rsmi_gpu_metrics_t;
        let ours = [
            size_of::<Metrics>(),
            offset_of!(Metrics, current_socket_power),
            offset_of!(Metrics, xgmi_read_data_acc),
            offset_of!(Metrics, current_gfxclks),
            offset_of!(sys::amdsmi_enumeration_info_t, hip_uuid),
            offset_of!(sys::amdsmi_board_info_t, product_name),
            size_of::<sys::amdsmi_fw_info_t>(),
            size_of::<sys::amdsmi_kfd_info_t>(),
            size_of::<sys::amdsmi_error_count_t>(),
            size_of::<sys::amdsmi_power_cap_info_t>(),
            size_of::<sys::amdsmi_xgmi_info_t>(),
        ];
        assert_eq!(ours, [4544, 120, 184, 312, 16, 768, 2600, 64, 64, 64, 64]);
    }

    #[test]
    fn a_later_major_is_not_known() {
        let known = [26, 27, 28, 40].map(|major| check_known(Version::new(major, 9, 0)).is_ok());
        assert_eq!(known, [true, true, false, false]);
    }
}

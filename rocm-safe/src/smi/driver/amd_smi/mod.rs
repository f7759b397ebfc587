//! amd-smi, from `libamd_smi.so.27` on.
//!
//! It gives a few plain PCI facts only to a process that may open the GPU, which a monitor often
//! may not. It takes power and memory utilisation from the metrics table, and so loses them on a
//! board that is newer than itself. All these come from sysfs.

mod readings;

use std::sync::Mutex;
use std::{mem, ptr};

use amd_smi_sys::{self as sys, MissingSymbol, amdsmi_processor_handle, amdsmi_status_t};

use super::fault::Meaning;
use super::outputs::{Integer, list, padded, string};
use super::{Command, Driver, Fault, Found, Item, Raw, Setting, Sysfs, lock};
use crate::error::{Library, Status};
use crate::smi::{Backend, BadPage, XgmiEvent};
use crate::{Result, startup};

/// Earlier majors have other layouts, and every ROCm that has one also has rocm_smi.
const OLDEST_MAJOR: u64 = 27;

pub(super) struct AmdSmi {
    library: &'static sys::AmdSmi,
    version: u64,
    handles: Vec<amdsmi_processor_handle>,
    gpus: Vec<Sysfs>,
    /// GPUs can share the buffer of the metrics table, and many getters read that table.
    calls: Mutex<()>,
}

// SAFETY: the handles are tokens for the library, which takes them from any thread.
unsafe impl Send for AmdSmi {}
// SAFETY: as above, and they never change.
unsafe impl Sync for AmdSmi {}

fn check(function: &'static str, status: Result<amdsmi_status_t, MissingSymbol>) -> Raw<()> {
    let status = status.map_err(Fault::Missing)?;
    let meaning = match status {
        amdsmi_status_t::AMDSMI_STATUS_SUCCESS => return Ok(()),
        amdsmi_status_t::AMDSMI_STATUS_NOT_SUPPORTED
        | amdsmi_status_t::AMDSMI_STATUS_NOT_YET_IMPLEMENTED
        | amdsmi_status_t::AMDSMI_STATUS_NO_DATA => Meaning::Unsupported,
        amdsmi_status_t::AMDSMI_STATUS_INVAL | amdsmi_status_t::AMDSMI_STATUS_UNEXPECTED_DATA => {
            Meaning::Unreadable
        }
        amdsmi_status_t::AMDSMI_STATUS_NO_PERM => Meaning::Denied,
        amdsmi_status_t::AMDSMI_STATUS_INSUFFICIENT_SIZE => Meaning::MoreEntries,
        _ => Meaning::Failed,
    };
    Err(Fault::Status(
        Status::new(Library::AmdSmi, function, status.0),
        meaning,
    ))
}

impl AmdSmi {
    pub fn start() -> Result<Self> {
        let smi = sys::load().map_err(startup::load_error)?;
        // SAFETY: the struct is valid as zeros, and the call needs no start.
        let version = unsafe { padded(0, |out| call!(smi, amdsmi_get_lib_version(out))) };
        let parts = version.map_or([0; 3], |version| {
            [version.major, version.minor, version.release]
        });
        let [major, minor, release] = parts.map(|part| u64::from(part as u16));
        if major < OLDEST_MAJOR {
            let fault =
                Fault::library("it is older than libamd_smi.so.27; use this ROCm's rocm_smi");
            return Err(fault.error("the installed amd-smi"));
        }
        super::sysfs::vet_cards()?;
        let flags = sys::amdsmi_init_flags_t::AMDSMI_INIT_AMD_GPUS.0.into();
        // SAFETY: the library counts its starts. It is asked for nothing before it has started,
        // and shut down only when no device has been handed out. Each `count` goes with its list.
        let (handles, gpus) = unsafe {
            call!(smi, amdsmi_init(flags)).map_err(Fault::diagnose)?;
            let sockets = list(ptr::null_mut(), |out, count| {
                call!(smi, amdsmi_get_socket_handles(count, out))
            });
            let within = |socket| {
                list(ptr::null_mut(), |out, count| {
                    call!(smi, amdsmi_get_processor_handles(socket, count, out))
                })
            };
            let is_gpu = |&handle: &_| {
                padded(0, |out| call!(smi, amdsmi_get_processor_type(handle, out))).is_ok_and(
                    |kind| kind == sys::amdsmi_processor_type_t::AMDSMI_PROCESSOR_TYPE_AMD_GPU,
                )
            };
            let processors = sockets.into_iter().flatten().flat_map(within).flatten();
            let handles: Vec<_> = processors.filter(is_gpu).collect();
            if handles.is_empty() {
                // So that the next attempt looks again.
                let _ = smi.amdsmi_shut_down();
                return Err(startup::diagnose(Status::new(
                    Library::AmdSmi,
                    "amdsmi_get_socket_handles",
                    0,
                )));
            }
            let minor = |&handle: &_| Ok(enumeration(smi, handle)?[0]);
            let gpus = handles.iter().map(minor).map(Sysfs::new).collect();
            (handles, gpus)
        };
        Ok(Self {
            library: smi,
            version: major << 32 | minor << 16 | release,
            handles,
            gpus,
            calls: Mutex::new(()),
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
            call!(smi, amdsmi_get_gpu_enumeration_info(handle, out))
        })?
    };
    let uuid = string(&info.hip_uuid).unwrap_or_default();
    let id = u64::from_str_radix(uuid.trim_start_matches("GPU-"), 16);
    Ok([info.drm_render.extended(), id.unwrap_or(u64::MAX)])
}

impl Driver for AmdSmi {
    fn backend(&self) -> Backend {
        Backend::AmdSmi
    }

    fn gpus(&self) -> &[Sysfs] {
        &self.gpus
    }

    fn read(&self, gpu: u32, item: Item, found: &mut Found) {
        self.fetch(gpu, item, found);
    }

    fn write(&self, gpu: u32, setting: Setting) -> Raw<()> {
        let (smi, handle, _calls) = (self.library, self.handle(gpu), lock(&self.calls));
        // SAFETY: the handle is the library's own, and enums have values that it knows.
        unsafe {
            match setting {
                Setting::PowerCap(cap) => call!(smi, amdsmi_set_power_cap(handle, 0, cap)),
                Setting::PerformanceLevel(level) => {
                    call!(
                        smi,
                        amdsmi_set_gpu_perf_level(
                            handle,
                            sys::amdsmi_dev_perf_level_t(level as u32)
                        )
                    )
                }
                Setting::ClockMask(clock, mask) => {
                    call!(
                        smi,
                        amdsmi_set_clk_freq(handle, sys::amdsmi_clk_type_t(clock as u32), mask)
                    )
                }
                Setting::PcieMask(mask) => call!(smi, amdsmi_set_gpu_pci_bandwidth(handle, mask)),
                Setting::FanDuty(duty) => call!(smi, amdsmi_set_gpu_fan_speed(handle, 0, duty)),
                Setting::FanAutomatic => call!(smi, amdsmi_reset_gpu_fan(handle, 0)),
                Setting::Profile(profile) => {
                    let mask = sys::amdsmi_power_profile_preset_masks_t(profile.bit());
                    call!(smi, amdsmi_set_gpu_power_profile(handle, 0, mask))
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
                call!(
                    smi,
                    amdsmi_get_gpu_memory_reserved_pages(handle, count, out)
                )
            })?
        };
        let page = |r: sys::amdsmi_retired_page_record_t| {
            BadPage::new(r.page_address, r.page_size, r.status.0)
        };
        records.into_iter().map(page).collect()
    }

    fn process_ids(&self) -> Raw<Vec<u32>> {
        let _calls = lock(&self.calls);
        // SAFETY: an entry holds only integers, and `count` is their number.
        let entries = unsafe {
            list(mem::zeroed(), |out, count| {
                call!(
                    self.library,
                    amdsmi_get_gpu_compute_process_info(out, count)
                )
            })?
        };
        Ok(entries.iter().map(|entry| entry.process_id).collect())
    }

    fn process_gpus(&self, pid: u32) -> Raw<Vec<u32>> {
        let _calls = lock(&self.calls);
        // SAFETY: `count` is the number of entries.
        list(0, |out, count| unsafe {
            call!(
                self.library,
                amdsmi_get_gpu_compute_process_gpus(pid, out, count)
            )
        })
    }

    fn process_usage(&self, pid: u32) -> Raw<[u64; 2]> {
        let _calls = lock(&self.calls);
        // SAFETY: the struct holds only integers.
        let usage = unsafe {
            padded(0xff, |out| {
                call!(
                    self.library,
                    amdsmi_get_gpu_compute_process_info_by_pid(pid, out)
                )
            })?
        };
        Ok([usage.vram_usage, usage.sdma_usage])
    }

    fn create_counter(&self, gpu: u32, event: XgmiEvent) -> Raw<usize> {
        let (smi, handle, (group, event)) = (self.library, self.handle(gpu), event.codes());
        let mut counter = 0;
        // SAFETY: the handle is the library's own, and enums have values that it knows.
        unsafe {
            call!(
                smi,
                amdsmi_gpu_counter_group_supported(handle, sys::amdsmi_event_group_t(group))
            )?;
            call!(
                smi,
                amdsmi_gpu_create_counter(handle, sys::amdsmi_event_type_t(event), &mut counter)
            )?;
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
                Command::Start => call!(
                    smi,
                    amdsmi_gpu_control_counter(handle, start, ptr::null_mut())
                )?,
                Command::Read => {
                    return Ok(
                        padded(0, |out| call!(smi, amdsmi_gpu_read_counter(handle, out)))?.value,
                    );
                }
                Command::Destroy => call!(smi, amdsmi_gpu_destroy_counter(handle))?,
            }
        }
        Ok(0)
    }
}

//! amd-smi, from `libamd_smi.so.27` on.
//!
//! It gives a few plain PCI facts only to a process that may open the GPU, which a monitor often
//! may not. Those come from sysfs.

use std::sync::Mutex;
use std::{fs, mem, ptr};

use amd_smi_sys::{
    self as sys, MissingSymbol, amdsmi_fw_block_t, amdsmi_processor_handle, amdsmi_status_t,
};

use super::fault::Meaning;
use super::outputs::{Integer, integer, integers, list, padded, string, text};
use super::{
    Command, Driver, Fault, Found, Item, Levels, NO_VALUE, Raw, Setting, Sysfs, Text, lock,
};
use crate::error::{Library, Status};
use crate::smi::metrics::decode_metrics;
use crate::smi::{Backend, BadPage, Clock, FirmwareBlock, GpuMetrics, XgmiEvent};
use crate::{Result, startup};

/// Earlier majors have other layouts, and every ROCm that has one also has rocm_smi.
const OLDEST_MAJOR: u64 = 27;

const FIRMWARE: [(FirmwareBlock, amdsmi_fw_block_t); 23] = {
    use {FirmwareBlock as Ours, amdsmi_fw_block_t as Id};
    [
        (Ours::Asd, Id::AMDSMI_FW_ID_ASD),
        (Ours::Ce, Id::AMDSMI_FW_ID_CP_CE),
        (Ours::Dmcu, Id::AMDSMI_FW_ID_DMCU),
        (Ours::Mc, Id::AMDSMI_FW_ID_MC),
        (Ours::Me, Id::AMDSMI_FW_ID_CP_ME),
        (Ours::Mec, Id::AMDSMI_FW_ID_CP_MEC1),
        (Ours::Mec2, Id::AMDSMI_FW_ID_CP_MEC2),
        (Ours::Mes, Id::AMDSMI_FW_ID_CP_MES),
        (Ours::MesKiq, Id::AMDSMI_FW_ID_MES_KIQ),
        (Ours::Pfp, Id::AMDSMI_FW_ID_CP_PFP),
        (Ours::Rlc, Id::AMDSMI_FW_ID_RLC),
        (Ours::RlcSrlc, Id::AMDSMI_FW_ID_RLC_RESTORE_LIST_CNTL),
        (Ours::RlcSrlg, Id::AMDSMI_FW_ID_RLC_RESTORE_LIST_GPM_MEM),
        (Ours::RlcSrls, Id::AMDSMI_FW_ID_RLC_RESTORE_LIST_SRM_MEM),
        (Ours::Sdma, Id::AMDSMI_FW_ID_SDMA0),
        (Ours::Sdma2, Id::AMDSMI_FW_ID_SDMA1),
        (Ours::Smc, Id::AMDSMI_FW_ID_PM),
        (Ours::Sos, Id::AMDSMI_FW_ID_PSP_SOSDRV),
        (Ours::TaRas, Id::AMDSMI_FW_ID_TA_RAS),
        (Ours::TaXgmi, Id::AMDSMI_FW_ID_TA_XGMI),
        (Ours::Uvd, Id::AMDSMI_FW_ID_UVD),
        (Ours::Vce, Id::AMDSMI_FW_ID_VCE),
        (Ours::Vcn, Id::AMDSMI_FW_ID_VCN),
    ]
};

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

    /// Readings that have a call to themselves.
    fn number(&self, gpu: u32, item: Item) -> Raw<u64> {
        let (smi, handle, files) = (self.library, self.handle(gpu), &self.gpus[gpu as usize]);
        macro_rules! get {
            ($function:ident($($argument:expr),*)) => {
                integer(|out| call!(smi, $function(handle, $($argument,)* out)))
            };
        }
        // SAFETY: handles are the library's own, enums have values that it knows, and each output
        // has the type that the function writes. The structs hold only integers.
        unsafe {
            match item {
                Item::LibraryVersion => Ok(self.version),
                Item::DeviceId => get!(amdsmi_get_gpu_id()),
                Item::VendorId => files.hexadecimal("vendor"),
                Item::SubsystemId => get!(amdsmi_get_gpu_subsystem_id()),
                Item::SubsystemVendorId => files.hexadecimal("subsystem_vendor"),
                Item::Revision => get!(amdsmi_get_gpu_revision()),
                Item::PciId => get!(amdsmi_get_gpu_bdf_id()),
                Item::NumaNode => get!(amdsmi_get_gpu_topo_numa_affinity()),
                Item::Busy => get!(amdsmi_get_gpu_busy_percent()),
                Item::MemoryBusy => {
                    Ok(
                        padded(0xff, |out| call!(smi, amdsmi_get_gpu_activity(handle, out)))?
                            .umc_activity
                            .widen(),
                    )
                }
                Item::MemoryTotal(pool) => get!(amdsmi_get_gpu_memory_total(
                    sys::amdsmi_memory_type_t(pool as u32)
                )),
                Item::MemoryUsed(pool) => get!(amdsmi_get_gpu_memory_usage(
                    sys::amdsmi_memory_type_t(pool as u32)
                )),
                Item::Temperature(sensor, metric) => {
                    let degrees = get!(amdsmi_get_temp_metric(
                        sys::amdsmi_temperature_type_t(sensor as u32),
                        sys::amdsmi_temperature_metric_t(metric as u32)
                    ))?;
                    Ok((degrees as i64).saturating_mul(1000) as u64)
                }
                Item::Voltage => get!(amdsmi_get_gpu_volt_metric(
                    sys::amdsmi_voltage_type_t::AMDSMI_VOLT_TYPE_VDDGFX,
                    sys::amdsmi_voltage_metric_t::AMDSMI_VOLT_CURRENT
                )),
                Item::FanRpm => get!(amdsmi_get_gpu_fan_rpms(0)),
                Item::FanDuty => get!(amdsmi_get_gpu_fan_speed(0)),
                Item::FanDutyMax => get!(amdsmi_get_gpu_fan_speed_max(0)),
                Item::PerformanceLevel => {
                    integer::<u32>(|out| call!(smi, amdsmi_get_gpu_perf_level(handle, out.cast())))
                }
                Item::Overdrive => get!(amdsmi_get_gpu_overdrive_level()),
                Item::EccEnabled => get!(amdsmi_get_gpu_ecc_enabled()),
                Item::PcieReplays => get!(amdsmi_get_gpu_pci_replay_counter()),
                Item::Hive => Ok(
                    padded(0, |out| call!(smi, amdsmi_get_xgmi_info(handle, out)))?.xgmi_hive_id,
                ),
                Item::LinkWeight(peer) => get!(amdsmi_topo_get_link_weight(self.handle(peer))),
                Item::PeerAccess(peer) => padded(0, |out| {
                    call!(
                        smi,
                        amdsmi_is_P2P_accessible(handle, self.handle(peer), out)
                    )
                })
                .map(u64::from),
                _ => Err(NO_VALUE),
            }
        }
    }

    fn text(&self, gpu: u32, which: Text, found: &mut Found) {
        let (smi, handle) = (self.library, self.handle(gpu));
        macro_rules! get {
            ($function:ident) => {
                text(|out, length| call!(smi, $function(handle, out, length.into())))
            };
        }
        // SAFETY: the handle is the library's own, each buffer has the length that goes with it,
        // and the struct is valid as zeros.
        let value = unsafe {
            match which {
                Text::DriverVersion => fs::read_to_string("/sys/module/amdgpu/version")
                    .or_else(|_| fs::read_to_string("/proc/sys/kernel/osrelease"))
                    .map_or(Err(NO_VALUE), |text| Ok(text.trim().to_owned())),
                Text::Name | Text::Brand | Text::Serial => {
                    let board = padded(0, |out| call!(smi, amdsmi_get_gpu_board_info(handle, out)));
                    let name = board.and_then(|board| string(&board.product_name));
                    found.text(Text::Name, name.clone());
                    found.text(Text::Brand, name);
                    return found.text(
                        Text::Serial,
                        board.and_then(|board| string(&board.product_serial)),
                    );
                }
                Text::VendorName => get!(amdsmi_get_gpu_vendor_name),
                Text::SubsystemName => get!(amdsmi_get_gpu_subsystem_name),
                Text::Vbios => self.gpus[gpu as usize].text("vbios_version"),
                Text::VramVendor => {
                    get!(amdsmi_get_gpu_vram_vendor).map(|name| name.to_lowercase())
                }
                Text::ComputePartition => get!(amdsmi_get_gpu_compute_partition),
                Text::MemoryPartition => get!(amdsmi_get_gpu_memory_partition),
            }
        };
        found.text(which, value);
    }

    fn levels(&self, gpu: u32, clock: Option<Clock>) -> Raw<Levels> {
        self.gpus[gpu as usize].vet_levels(clock, true)?;
        let (smi, handle) = (self.library, self.handle(gpu));
        // SAFETY: the handle is the library's own, and the struct is valid as zeros. A clock's
        // table is the first part of the link's.
        let table = unsafe {
            padded::<sys::amdsmi_pcie_bandwidth_t>(0, |out| match clock {
                Some(clock) => call!(
                    smi,
                    amdsmi_get_clk_freq(handle, sys::amdsmi_clk_type_t(clock as u32), out.cast())
                ),
                None => call!(smi, amdsmi_get_gpu_pci_bandwidth(handle, out)),
            })?
        };
        let (rows, lanes) = (table.transfer_rate, clock.map_or(&table.lanes[..], |_| &[]));
        Levels::new(
            rows.num_supported,
            rows.current,
            rows.has_deep_sleep,
            &rows.frequency,
            lanes,
        )
    }

    fn metrics(&self, gpu: u32) -> Raw<GpuMetrics> {
        // SAFETY: the handle is the library's own, and the struct is valid as zeros.
        let table = unsafe {
            padded(0, |out| {
                call!(
                    self.library,
                    amdsmi_get_gpu_metrics_info(self.handle(gpu), out)
                )
            })?
        };
        Ok(decode_metrics!(table))
    }

    fn firmware(&self, gpu: u32) -> Raw<[u64; FIRMWARE.len()]> {
        // SAFETY: the handle is the library's own, and the struct holds only integers.
        let info = unsafe {
            padded(0, |out| {
                call!(self.library, amdsmi_get_fw_info(self.handle(gpu), out))
            })?
        };
        Ok(FIRMWARE.map(|(_, id)| {
            let mut entries = info.fw_info_list.iter().take(info.num_fw_info.into());
            entries
                .find(|entry| entry.fw_id == id)
                .map_or(u64::MAX, |entry| entry.fw_version)
        }))
    }

    fn profiles(&self, gpu: u32) -> Raw<[u64; 2]> {
        self.gpus[gpu as usize].vet_profiles()?;
        let handle = self.handle(gpu);
        // SAFETY: the handle is the library's own, and the struct holds only integers.
        let status = unsafe {
            padded(0xff, |out| {
                call!(
                    self.library,
                    amdsmi_get_gpu_power_profile_presets(handle, 0, out)
                )
            })?
        };
        Ok([status.available_profiles, status.current.0])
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
    Ok([info.drm_render.widen(), id.unwrap_or(u64::MAX)])
}

impl Driver for AmdSmi {
    fn backend(&self) -> Backend {
        Backend::AmdSmi
    }

    fn gpus(&self) -> &[Sysfs] {
        &self.gpus
    }

    fn read(&self, gpu: u32, item: Item, found: &mut Found) {
        let (smi, handle) = (self.library, self.handle(gpu));
        // The call that blocks for a second must not hold up other GPUs.
        let _calls = (!Item::THROUGHPUT.contains(&item)).then(|| lock(&self.calls));
        // SAFETY: as in `number`.
        unsafe {
            match item {
                Item::Text(which) => self.text(gpu, which, found),
                Item::Clock(clock) => found.levels(item, self.levels(gpu, Some(clock))),
                Item::PcieLevels => found.levels(item, self.levels(gpu, None)),
                Item::Metrics => found.metrics(self.metrics(gpu)),
                Item::Firmware(_) => found.numbers(
                    FIRMWARE.map(|(block, _)| Item::Firmware(block)),
                    self.firmware(gpu),
                ),
                Item::Profiles | Item::Profile => {
                    found.numbers([Item::Profiles, Item::Profile], self.profiles(gpu))
                }
                Item::RenderMinor | Item::UniqueId => found.numbers(
                    [Item::RenderMinor, Item::UniqueId],
                    enumeration(smi, handle),
                ),
                Item::KfdGpuId | Item::KfdNode | Item::PartitionId => found.numbers(
                    [Item::KfdGpuId, Item::KfdNode, Item::PartitionId],
                    padded(0xff, |out| call!(smi, amdsmi_get_gpu_kfd_info(handle, out))).map(
                        |kfd| {
                            [
                                kfd.kfd_id,
                                kfd.node_id.widen(),
                                kfd.current_partition_id.widen(),
                            ]
                        },
                    ),
                ),
                Item::AveragePower | Item::CurrentPower => {
                    // Whole watts. All ones may have come from a field of 16 bits.
                    let micro = |watts: u32| {
                        if watts < 0xffff {
                            u64::from(watts) * 1_000_000
                        } else {
                            u64::MAX
                        }
                    };
                    found.numbers(
                        [Item::AveragePower, Item::CurrentPower],
                        padded(0xff, |out| call!(smi, amdsmi_get_power_info(handle, out))).map(
                            |power| {
                                [power.average_socket_power, power.current_socket_power].map(micro)
                            },
                        ),
                    );
                }
                Item::PowerCap | Item::PowerCapDefault | Item::PowerCapMin | Item::PowerCapMax => {
                    found.numbers(
                        [
                            Item::PowerCap,
                            Item::PowerCapDefault,
                            Item::PowerCapMin,
                            Item::PowerCapMax,
                        ],
                        padded(0xff, |out| {
                            call!(smi, amdsmi_get_power_cap_info(handle, 0, out))
                        })
                        .map(|cap| {
                            [
                                cap.power_cap,
                                cap.default_power_cap,
                                cap.min_power_cap,
                                cap.max_power_cap,
                            ]
                        }),
                    )
                }
                Item::Correctable(block) | Item::Uncorrectable(block) => {
                    let bit = sys::amdsmi_gpu_block_t(block.bit());
                    found.numbers(
                        [Item::Correctable(block), Item::Uncorrectable(block)],
                        padded(0xff, |out| {
                            call!(smi, amdsmi_get_gpu_ecc_count(handle, bit, out))
                        })
                        .map(|counts| [counts.correctable_count, counts.uncorrectable_count]),
                    );
                }
                Item::PcieSent | Item::PcieReceived | Item::PciePayload => found.numbers(
                    Item::THROUGHPUT,
                    integers(|[a, b, c]| {
                        call!(smi, amdsmi_get_gpu_pci_throughput(handle, a, b, c))
                    }),
                ),
                Item::XgmiMin(peer) | Item::XgmiMax(peer) => found.numbers(
                    [Item::XgmiMin(peer), Item::XgmiMax(peer)],
                    integers(|[min, max]| {
                        call!(
                            smi,
                            amdsmi_get_minmax_bandwidth_between_processors(
                                handle,
                                self.handle(peer),
                                min,
                                max
                            )
                        )
                    }),
                ),
                Item::LinkHops(peer) | Item::LinkKind(peer) => {
                    let (other, mut kind) = (self.handle(peer), sys::amdsmi_link_type_t(0));
                    let hops = integer(|out| {
                        call!(
                            smi,
                            amdsmi_topo_get_link_type(handle, other, out, &mut kind)
                        )
                    });
                    found.numbers(
                        [Item::LinkHops(peer), Item::LinkKind(peer)],
                        hops.map(|hops| [hops, kind.0.into()]),
                    );
                }
                _ => found.number(item, self.number(gpu, item)),
            }
        }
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

//! The call behind each reading.

use amd_smi_sys::{self as sys, amdsmi_fw_block_t};

use super::{AmdSmi, enumeration};
use crate::runtime::call::call;
use crate::smi::fault::{Fault, Raw};
use crate::smi::files::Table;
use crate::smi::item::{Item, Levels, Text};
use crate::smi::library::outputs::{Integer, integer, integers, padded, string, text};
use crate::smi::library::{Numbers, levels};
use crate::smi::{Clock, FirmwareBlock};

/// It gives these only to a process that may open the GPU, or from the metrics table.
const ONLY_FROM_FILE: Fault = Fault::library("with amd-smi it is read from the driver's file");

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

impl AmdSmi {
    pub(super) fn read_numbers(&self, gpu: u32, item: Item, found: &mut Numbers) {
        let (smi, handle) = (self.library, self.handle(gpu));
        // The call that blocks for a second must not hold up other GPUs.
        let _calls = (!Item::THROUGHPUT.contains(&item)).then(|| self.calls.lock());
        macro_rules! get {
            ($function:ident($($argument:expr),*)) => {
                integer(|out| call!(smi.$function(handle, $($argument,)* out)))
            };
        }
        // SAFETY: the GPU and any peer are the library's own, enums have values that every release
        // knows, and each output has the type that the function writes, or is a struct of integers.
        let value = unsafe {
            match item {
                Item::Firmware(_) => {
                    return found.record(
                        FIRMWARE.map(|(block, _)| Item::Firmware(block)),
                        self.firmware(gpu),
                    );
                }
                Item::Profiles | Item::Profile => {
                    return found.record([Item::Profiles, Item::Profile], self.profiles(gpu));
                }
                Item::RenderMinor | Item::UniqueId => {
                    return found.record(
                        [Item::RenderMinor, Item::UniqueId],
                        enumeration(smi, handle),
                    );
                }
                Item::KfdGpuId | Item::KfdNode | Item::PartitionId => {
                    return found.record(
                        [Item::KfdGpuId, Item::KfdNode, Item::PartitionId],
                        padded(0xff, |out| call!(smi.amdsmi_get_gpu_kfd_info(handle, out))).map(
                            |kfd| {
                                [
                                    kfd.kfd_id,
                                    kfd.node_id.extended(),
                                    kfd.current_partition_id.extended(),
                                ]
                            },
                        ),
                    );
                }
                Item::PowerCap | Item::PowerCapDefault | Item::PowerCapMin | Item::PowerCapMax => {
                    return found.record(
                        [
                            Item::PowerCap,
                            Item::PowerCapDefault,
                            Item::PowerCapMin,
                            Item::PowerCapMax,
                        ],
                        padded(0xff, |out| {
                            call!(smi.amdsmi_get_power_cap_info(handle, 0, out))
                        })
                        .map(|cap| {
                            [
                                cap.power_cap,
                                cap.default_power_cap,
                                cap.min_power_cap,
                                cap.max_power_cap,
                            ]
                        }),
                    );
                }
                Item::Correctable(block) | Item::Uncorrectable(block) => {
                    let bit = sys::amdsmi_gpu_block_t(block.bit());
                    return found.record(
                        [Item::Correctable(block), Item::Uncorrectable(block)],
                        padded(0xff, |out| {
                            call!(smi.amdsmi_get_gpu_ecc_count(handle, bit, out))
                        })
                        .map(|counts| [counts.correctable_count, counts.uncorrectable_count]),
                    );
                }
                Item::PcieSent | Item::PcieReceived | Item::PciePayload => {
                    return found.record(
                        Item::THROUGHPUT,
                        integers(|[a, b, c]| {
                            call!(smi.amdsmi_get_gpu_pci_throughput(handle, a, b, c))
                        }),
                    );
                }
                Item::XgmiMin(peer) | Item::XgmiMax(peer) => {
                    return found.record(
                        [Item::XgmiMin(peer), Item::XgmiMax(peer)],
                        integers(|[min, max]| {
                            call!(smi.amdsmi_get_minmax_bandwidth_between_processors(
                                handle,
                                self.handle(peer),
                                min,
                                max
                            ))
                        }),
                    );
                }
                Item::LinkHops(peer) | Item::LinkKind(peer) => {
                    let (other, mut kind) = (self.handle(peer), sys::amdsmi_link_type_t(0));
                    let hops = integer(|out| {
                        call!(smi.amdsmi_topo_get_link_type(handle, other, out, &mut kind))
                    });
                    return found.record(
                        [Item::LinkHops(peer), Item::LinkKind(peer)],
                        hops.map(|hops| [hops, kind.0.into()]),
                    );
                }
                Item::DeviceId => get!(amdsmi_get_gpu_id()),
                Item::VendorId
                | Item::SubsystemVendorId
                | Item::MemoryBusy
                | Item::AveragePower
                | Item::CurrentPower => Err(ONLY_FROM_FILE),
                Item::SubsystemId => get!(amdsmi_get_gpu_subsystem_id()),
                Item::Revision => get!(amdsmi_get_gpu_revision()),
                Item::PciId => get!(amdsmi_get_gpu_bdf_id()),
                Item::NumaNode => get!(amdsmi_get_gpu_topo_numa_affinity()),
                Item::Busy => get!(amdsmi_get_gpu_busy_percent()),
                Item::MemoryTotal(kind) => get!(amdsmi_get_gpu_memory_total(
                    sys::amdsmi_memory_type_t(kind as u32)
                )),
                Item::MemoryUsed(kind) => get!(amdsmi_get_gpu_memory_usage(
                    sys::amdsmi_memory_type_t(kind as u32)
                )),
                Item::Temperature(sensor, metric) => {
                    let sensor = sys::amdsmi_temperature_type_t(sensor as u32);
                    let metric = sys::amdsmi_temperature_metric_t(metric as u32);
                    // All ones is -1 °C, so it cannot mark an output that is never written.
                    let mut degrees = i64::MIN;
                    call!(smi.amdsmi_get_temp_metric(handle, sensor, metric, &mut degrees))
                        .map(|()| degrees.saturating_mul(1000) as u64)
                }
                Item::Voltage => get!(amdsmi_get_gpu_volt_metric(
                    sys::amdsmi_voltage_type_t::AMDSMI_VOLT_TYPE_VDDGFX,
                    sys::amdsmi_voltage_metric_t::AMDSMI_VOLT_CURRENT
                )),
                Item::FanRpm => get!(amdsmi_get_gpu_fan_rpms(0)),
                Item::FanDuty => get!(amdsmi_get_gpu_fan_speed(0)),
                Item::FanDutyMax => get!(amdsmi_get_gpu_fan_speed_max(0)),
                Item::PerformanceLevel => {
                    integer::<u32>(|out| call!(smi.amdsmi_get_gpu_perf_level(handle, out.cast())))
                }
                Item::Overdrive => get!(amdsmi_get_gpu_overdrive_level()),
                Item::EccEnabled => get!(amdsmi_get_gpu_ecc_enabled()),
                Item::PcieReplays => get!(amdsmi_get_gpu_pci_replay_counter()),
                Item::Hive => padded(0, |out| call!(smi.amdsmi_get_xgmi_info(handle, out)))
                    .map(|xgmi| xgmi.xgmi_hive_id),
                Item::LinkWeight(peer) => get!(amdsmi_topo_get_link_weight(self.handle(peer))),
                Item::PeerAccess(peer) => padded(0, |out| {
                    call!(smi.amdsmi_is_P2P_accessible(handle, self.handle(peer), out))
                })
                .map(u64::from),
            }
        };
        found.record([item], value.map(|value| [value]));
    }

    pub(super) fn read_text(&self, gpu: u32, which: Text) -> Raw<String> {
        let (smi, handle, _calls) = (self.library, self.handle(gpu), self.calls.lock());
        macro_rules! get {
            ($function:ident) => {
                text(|out, length| call!(smi.$function(handle, out, length.into())))
            };
        }
        // SAFETY: the handle is the library's own, each buffer has the length that goes with it,
        // and the struct is valid as zeros.
        unsafe {
            let board = || padded(0, |out| call!(smi.amdsmi_get_gpu_board_info(handle, out)));
            match which {
                Text::Name | Text::Brand => string(&board()?.product_name),
                Text::Serial => string(&board()?.product_serial),
                Text::VendorName => get!(amdsmi_get_gpu_vendor_name),
                Text::SubsystemName => get!(amdsmi_get_gpu_subsystem_name),
                Text::Vbios => Err(ONLY_FROM_FILE),
                Text::VramVendor => {
                    get!(amdsmi_get_gpu_vram_vendor).map(|name| name.to_lowercase())
                }
                Text::ComputePartition => get!(amdsmi_get_gpu_compute_partition),
                Text::MemoryPartition => get!(amdsmi_get_gpu_memory_partition),
            }
        }
    }

    pub(super) fn read_levels(&self, gpu: u32, clock: Option<Clock>) -> Raw<Levels> {
        let (smi, handle, _calls) = (self.library, self.handle(gpu), self.calls.lock());
        // SAFETY: the handle is the library's own, and the struct is valid as zeros. A clock's
        // table is the first part of the link's.
        let table = unsafe {
            padded::<sys::amdsmi_pcie_bandwidth_t>(0, |out| match clock {
                Some(clock) => call!(smi.amdsmi_get_clk_freq(
                    handle,
                    sys::amdsmi_clk_type_t(clock as u32),
                    out.cast()
                )),
                None => call!(smi.amdsmi_get_gpu_pci_bandwidth(handle, out)),
            })?
        };
        let (rows, lanes) = (table.transfer_rate, clock.map_or(&table.lanes[..], |_| &[]));
        levels(
            rows.num_supported,
            rows.current,
            rows.has_deep_sleep,
            &rows.frequency,
            lanes,
        )
    }

    pub(super) fn read_metrics(&self, gpu: u32) -> Raw<Table> {
        let (smi, handle, _calls) = (self.library, self.handle(gpu), self.calls.lock());
        // SAFETY: the handle is the library's own. The struct is this release's, and is valid as
        // zeros: that of 26 is laid out as rocm_smi 7's.
        unsafe {
            let get = |out| call!(smi.amdsmi_get_gpu_metrics_info(handle, out));
            if self.v26 {
                let old = padded::<rocm_smi_sys::rsmi_gpu_metrics_t>(0, |out| get(out.cast()))?;
                return metrics_table!(old);
            }
            let new = padded(0, get)?;
            metrics_table!(new)
        }
    }

    fn firmware(&self, gpu: u32) -> Raw<[u64; FIRMWARE.len()]> {
        // SAFETY: the handle is the library's own, and the struct holds only integers.
        let info = unsafe {
            padded(0, |out| {
                let smi = self.library;
                call!(smi.amdsmi_get_fw_info(self.handle(gpu), out))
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
        let handle = self.handle(gpu);
        // SAFETY: the handle is the library's own, and the struct holds only integers.
        let status = unsafe {
            padded(0xff, |out| {
                let smi = self.library;
                call!(smi.amdsmi_get_gpu_power_profile_presets(handle, 0, out))
            })?
        };
        Ok([status.available_profiles, status.current.0])
    }
}

//! The call behind each reading.

use std::ffi::c_char;

use rocm_smi_sys::{self as sys, v5};

use super::RocmSmi;
use crate::runtime::call::call;
use crate::smi::fault::{Fault, NO_VALUE, Raw};
use crate::smi::files::Table;
use crate::smi::item::{Item, Levels, Text};
use crate::smi::library::outputs::{integer, integers, padded, text};
use crate::smi::library::{Numbers, UNKNOWN_TABLE, levels};
use crate::smi::{Clock, FirmwareBlock};

impl RocmSmi {
    pub(super) fn read_numbers(&self, gpu: u32, item: Item, found: &mut Numbers) {
        let smi = self.library;
        macro_rules! get {
            ($function:ident($($argument:expr),*)) => {
                integer(|out| call!(smi.$function(gpu, $($argument,)* out)))
            };
        }
        // SAFETY: the GPU and any peer are the library's own, enums have values that every release
        // knows, and each output has the type that the function writes, or is a struct of integers.
        let value = unsafe {
            match item {
                Item::Profiles | Item::Profile => {
                    return found.record([Item::Profiles, Item::Profile], self.profiles(gpu));
                }
                Item::PowerCapMin | Item::PowerCapMax => {
                    return found.record(
                        [Item::PowerCapMin, Item::PowerCapMax],
                        integers(|[min, max]| {
                            call!(smi.rsmi_dev_power_cap_range_get(gpu, 0, max, min))
                        }),
                    );
                }
                Item::Correctable(block) | Item::Uncorrectable(block) => {
                    let bit = sys::rsmi_gpu_block_t(block.bit());
                    let counts =
                        padded(0xff, |out| call!(smi.rsmi_dev_ecc_count_get(gpu, bit, out)));
                    return found.record(
                        [Item::Correctable(block), Item::Uncorrectable(block)],
                        counts.map(|counts| [counts.correctable_err, counts.uncorrectable_err]),
                    );
                }
                Item::PcieSent | Item::PcieReceived | Item::PciePayload => {
                    return found.record(
                        Item::THROUGHPUT,
                        integers(|[a, b, c]| call!(smi.rsmi_dev_pci_throughput_get(gpu, a, b, c))),
                    );
                }
                Item::XgmiMin(peer) | Item::XgmiMax(peer) => {
                    return found.record(
                        [Item::XgmiMin(peer), Item::XgmiMax(peer)],
                        integers(|[min, max]| {
                            call!(smi.rsmi_minmax_bandwidth_get(gpu, peer, min, max))
                        }),
                    );
                }
                Item::LinkHops(peer) | Item::LinkKind(peer) => {
                    let mut kind = sys::RSMI_IO_LINK_TYPE(0);
                    let hops = integer(|out| {
                        call!(smi.rsmi_topo_get_link_type(gpu, peer, out, &mut kind))
                    });
                    return found.record(
                        [Item::LinkHops(peer), Item::LinkKind(peer)],
                        hops.map(|hops| [hops, kind.0.into()]),
                    );
                }
                Item::DeviceId => get!(rsmi_dev_id_get()),
                Item::VendorId => get!(rsmi_dev_vendor_id_get()),
                Item::SubsystemId => get!(rsmi_dev_subsystem_id_get()),
                Item::SubsystemVendorId => get!(rsmi_dev_subsystem_vendor_id_get()),
                Item::Revision => get!(rsmi_dev_revision_get()),
                Item::UniqueId => get!(rsmi_dev_unique_id_get()),
                Item::PciId => get!(rsmi_dev_pci_id_get()),
                Item::RenderMinor => get!(rsmi_dev_drm_render_minor_get()),
                Item::KfdNode => get!(rsmi_dev_node_id_get()),
                Item::KfdGpuId => get!(rsmi_dev_guid_get()),
                Item::PartitionId => get!(rsmi_dev_partition_id_get()),
                // Unsigned in 5.x, with the same bits.
                Item::NumaNode => get!(rsmi_topo_numa_affinity_get()),
                Item::Firmware(block) => self
                    .firmware_block(block)
                    .and_then(|block| get!(rsmi_dev_firmware_version_get(block))),
                Item::Busy => get!(rsmi_dev_busy_percent_get()),
                Item::MemoryBusy => get!(rsmi_dev_memory_busy_percent_get()),
                Item::MemoryTotal(kind) => get!(rsmi_dev_memory_total_get(
                    sys::rsmi_memory_type_t(kind as u32)
                )),
                Item::MemoryUsed(kind) => get!(rsmi_dev_memory_usage_get(sys::rsmi_memory_type_t(
                    kind as u32
                ))),
                Item::Temperature(sensor, metric) => {
                    let metric = sys::rsmi_temperature_metric_t(metric as u32);
                    get!(rsmi_dev_temp_metric_get(sensor as u32, metric))
                }
                Item::Voltage => get!(rsmi_dev_volt_metric_get(
                    sys::rsmi_voltage_type_t::RSMI_VOLT_TYPE_VDDGFX,
                    sys::rsmi_voltage_metric_t::RSMI_VOLT_CURRENT
                )),
                Item::FanRpm => get!(rsmi_dev_fan_rpms_get(0)),
                Item::FanDuty => get!(rsmi_dev_fan_speed_get(0)),
                Item::FanDutyMax => get!(rsmi_dev_fan_speed_max_get(0)),
                Item::AveragePower => get!(rsmi_dev_power_ave_get(0)),
                Item::CurrentPower => get!(rsmi_dev_current_socket_power_get()),
                Item::PowerCap => get!(rsmi_dev_power_cap_get(0)),
                Item::PowerCapDefault => get!(rsmi_dev_power_cap_default_get()),
                Item::PerformanceLevel => {
                    integer::<u32>(|out| call!(smi.rsmi_dev_perf_level_get(gpu, out.cast())))
                }
                Item::Overdrive => get!(rsmi_dev_overdrive_level_get()),
                Item::EccEnabled => get!(rsmi_dev_ecc_enabled_get()),
                Item::PcieReplays => get!(rsmi_dev_pci_replay_counter_get()),
                Item::Hive => get!(rsmi_dev_xgmi_hive_id_get()),
                Item::LinkWeight(peer) => get!(rsmi_topo_get_link_weight(peer)),
                Item::PeerAccess(peer) => {
                    padded(0, |out| call!(smi.rsmi_is_P2P_accessible(gpu, peer, out)))
                        .map(u64::from)
                }
            }
        };
        found.record([item], value.map(|value| [value]));
    }

    /// 6.0 put the two MES blocks in the middle of the enum.
    fn firmware_block(&self, block: FirmwareBlock) -> Raw<sys::rsmi_fw_block_t> {
        Ok(sys::rsmi_fw_block_t(match block {
            _ if !self.v5 || block < FirmwareBlock::Mes => block as u32,
            FirmwareBlock::Mes | FirmwareBlock::MesKiq => {
                return Err(Fault::library("it needs rocm_smi 6.0"));
            }
            _ => block as u32 - 2,
        }))
    }

    pub(super) fn read_text(&self, gpu: u32, which: Text) -> Raw<String> {
        let smi = self.library;
        macro_rules! get {
            ($function:ident($subject:expr)) => {
                text(|out, length| call!(smi.$function($subject, out, length.into())))
            };
        }
        // SAFETY: `gpu` is in range, and each buffer has the length that goes with it.
        unsafe {
            match which {
                Text::Name => get!(rsmi_dev_name_get(gpu)),
                Text::Brand => get!(rsmi_dev_brand_get(gpu)),
                Text::VendorName => get!(rsmi_dev_vendor_name_get(gpu)),
                Text::SubsystemName => get!(rsmi_dev_subsystem_name_get(gpu)),
                Text::Serial => get!(rsmi_dev_serial_number_get(gpu)),
                Text::Vbios => get!(rsmi_dev_vbios_version_get(gpu)),
                Text::VramVendor => get!(rsmi_dev_vram_vendor_get(gpu)),
                Text::ComputePartition => get!(rsmi_dev_compute_partition_get(gpu)),
                Text::MemoryPartition if self.v5 => self.nps_mode(gpu),
                Text::MemoryPartition => get!(rsmi_dev_memory_partition_get(gpu)),
            }
        }
    }

    /// The memory partition, under the name that it had in 5.x.
    fn nps_mode(&self, gpu: u32) -> Raw<String> {
        let old = v5::Functions::load().map_err(|_| NO_VALUE)?;
        // SAFETY: `gpu` is in range, and the buffer has the length that goes with it.
        text(|out: *mut c_char, length| unsafe {
            call!(old.rsmi_dev_nps_mode_get(gpu, out, length.into()))
        })
    }

    pub(super) fn read_levels(&self, gpu: u32, clock: Option<Clock>) -> Raw<Levels> {
        // For the link, the library falls back on the metrics table.
        let (smi, _metrics) = (self.library, self.metrics.lock());
        // SAFETY: `gpu` is in range. The struct is this release's own, and is valid as zeros. A
        // clock's table is the first part of the link's.
        unsafe {
            let get = |out: *mut sys::rsmi_pcie_bandwidth_t| match clock {
                Some(clock) => {
                    let clock = sys::rsmi_clk_type_t(clock as u32);
                    call!(smi.rsmi_dev_gpu_clk_freq_get(gpu, clock, out.cast()))
                }
                None => call!(smi.rsmi_dev_pci_bandwidth_get(gpu, out)),
            };
            if self.v5 {
                let old = padded::<v5::rsmi_pcie_bandwidth_t>(0, |out| get(out.cast()))?;
                let (rows, lanes) = (old.transfer_rate, clock.map_or(&old.lanes[..], |_| &[]));
                return levels(
                    rows.num_supported,
                    rows.current,
                    false,
                    &rows.frequency,
                    lanes,
                );
            }
            let new = padded(0, get)?;
            let (rows, lanes) = (new.transfer_rate, clock.map_or(&new.lanes[..], |_| &[]));
            levels(
                rows.num_supported,
                rows.current,
                rows.has_deep_sleep,
                &rows.frequency,
                lanes,
            )
        }
    }

    pub(super) fn read_metrics(&self, gpu: u32) -> Raw<Table> {
        // 5.x knows no table that we do not, and asserts that it knows the one that it reads.
        if self.v5 {
            return Err(UNKNOWN_TABLE);
        }
        let _metrics = self.metrics.lock();
        // SAFETY: `gpu` is in range, and the struct holds only integers. Releases differ in its
        // length, not in the fields that are read.
        let metrics = unsafe {
            padded(0xff, |out| {
                let smi = self.library;
                call!(smi.rsmi_dev_gpu_metrics_info_get(gpu, out))
            })?
        };
        metrics_table!(metrics)
    }

    fn profiles(&self, gpu: u32) -> Raw<[u64; 2]> {
        // SAFETY: `gpu` is in range, and the struct holds only integers.
        let status = unsafe {
            padded(0xff, |out| {
                let smi = self.library;
                call!(smi.rsmi_dev_power_profile_presets_get(gpu, 0, out))
            })?
        };
        Ok([status.available_profiles, status.current.0])
    }
}

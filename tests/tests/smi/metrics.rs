//! Each version of the binary table `gpu_metrics`, against what AMD's library makes of it.

use std::fs;

use rocm_safe::smi;

use crate::node::*;
use crate::raw::raw;

/// A table in which the two bytes at each offset hold a number of their own, from 26 to 98.
fn numbered_table(version: [u8; 2], length: usize) -> Vec<u8> {
    let mut table: Vec<u8> = (0..length / 2)
        .flat_map(|word| (26 + word as u16 % 73).to_le_bytes())
        .collect();
    table[..2].copy_from_slice(&(length as u16).to_le_bytes());
    table[2..4].copy_from_slice(&version);
    table
}

/// Compares with either library's struct.
macro_rules! assert_same_metrics {
    ($ours:ident, $theirs:ident) => {{
        let (ours, theirs, is_mi300) = (&$ours, &$theirs, $ours.version() >= (1, 4));
        let celsius = |heat: Option<rocm_safe::units::Temperature>| heat.unwrap().celsius() as u16;
        let mhz = |clock: Option<rocm_safe::units::Frequency>| clock.unwrap().megahertz() as u16;
        assert_eq!(
            celsius(ours.junction_temperature()),
            theirs.temperature_hotspot
        );
        assert_eq!(celsius(ours.memory_temperature()), theirs.temperature_mem);
        assert_eq!(
            celsius(ours.soc_regulator_temperature()),
            theirs.temperature_vrsoc
        );
        assert_eq!(
            ours.utilization().unwrap().percent(),
            u32::from(theirs.average_gfx_activity)
        );
        assert_eq!(
            ours.memory_utilization().unwrap().percent(),
            u32::from(theirs.average_umc_activity)
        );
        // 5.7 puts the firmware's clock in the place of the driver's.
        if !is_5_7() {
            assert_eq!(
                ours.timestamp().unwrap().as_nanos(),
                u128::from(theirs.system_clock_counter)
            );
        }
        assert_eq!(mhz(ours.memory_clock()), theirs.current_uclk);
        if is_mi300 {
            assert_eq!(
                ours.current_power().unwrap().watts(),
                f64::from(theirs.current_socket_power)
            );
            assert_eq!(mhz(ours.system_clock()), theirs.current_gfxclks[0]);
            assert_eq!(mhz(ours.soc_clock()), theirs.current_socclks[0]);
            let kib = |data: u64| data.checked_mul(1024).map(rocm_safe::units::Bytes::new);
            assert_eq!(ours.xgmi_read(), theirs.xgmi_read_data_acc.map(kib));
            assert_eq!(ours.xgmi_written(), theirs.xgmi_write_data_acc.map(kib));
        } else {
            assert_eq!(celsius(ours.edge_temperature()), theirs.temperature_edge);
            assert_eq!(
                ours.average_power().unwrap().watts(),
                f64::from(theirs.average_socket_power)
            );
            assert_eq!(mhz(ours.system_clock()), theirs.current_gfxclk);
            assert_eq!(
                mhz(ours.average_memory_clock()),
                theirs.average_uclk_frequency
            );
            assert_eq!(ours.throttle_status(), Some(theirs.throttle_status));
        }
        if ours.version() > (1, 0) {
            let microjoules = ((u128::from(theirs.energy_accumulator) * 1_000_000) >> 16)
                .try_into()
                .ok();
            assert_eq!(
                ours.energy().map(|energy| energy.microjoules()),
                microjoules
            );
            assert_eq!(
                ours.pcie_rate().unwrap().transfers_per_second(),
                u64::from(theirs.pcie_link_speed) * 100_000_000
            );
        }
    }};
}

const METRICS: [&str; 2] = [
    "rsmi_dev_gpu_metrics_info_get",
    "amdsmi_get_gpu_metrics_info",
];

#[test]
fn each_version_of_the_metrics_table_is_decoded_as_the_library_does() {
    let newest = match harness::tree().name() {
        "conda-smi-5.7" => 3,
        "trixie" => 5,
        "forky" => 7,
        _ => 8,
    };
    for (revision, length) in [
        (1, 96),
        (2, 104),
        (3, 120),
        (4, 288),
        (5, 360),
        (6, 1664),
        (7, 2208),
        (8, 3872),
    ] {
        if revision > newest {
            break;
        }
        let mut table = numbered_table([1, revision], length);
        // Sums of 64 bits must be small enough to convert.
        let sums = match revision {
            ..=3 => vec![24],
            4 => [24].into_iter().chain((104..232).step_by(8)).collect(),
            5 => [88].into_iter().chain((176..304).step_by(8)).collect(),
            6 => [16].into_iter().chain((128..256).step_by(8)).collect(),
            _ => [24].into_iter().chain((136..264).step_by(8)).collect(),
        };
        sums.into_iter()
            .for_each(|at| table[at + 4..at + 8].fill(0));
        on("mi210x2")
            .edit(move |root| fs::write(file(root, 0, "gpu_metrics"), &table).unwrap())
            .run(|| {
                let (ours, room) = (
                    gpu(0).metrics().unwrap(),
                    raw(gpu(0), METRICS, &[]).unwrap(),
                );
                assert_eq!(ours.version(), (1, revision));
                // SAFETY: the room is larger than either struct, whose fields are valid as any bits.
                let (rocm, amd) = unsafe {
                    (
                        &*room.as_ptr().cast::<rocm_smi_sys::rsmi_gpu_metrics_t>(),
                        &*room.as_ptr().cast::<amd_smi_sys::amdsmi_gpu_metrics_t>(),
                    )
                };
                let residencies = if is_amd_smi() {
                    assert_same_metrics!(ours, amd);
                    [
                        amd.prochot_residency_acc,
                        amd.ppt_residency_acc,
                        amd.socket_thm_residency_acc,
                        amd.vr_thm_residency_acc,
                        amd.hbm_thm_residency_acc,
                    ]
                } else {
                    assert_same_metrics!(ours, rocm);
                    [
                        rocm.prochot_residency_acc,
                        rocm.ppt_residency_acc,
                        rocm.socket_thm_residency_acc,
                        rocm.vr_thm_residency_acc,
                        rocm.hbm_thm_residency_acc,
                    ]
                };
                if revision >= 6 {
                    let ours = gpu(0).violations().unwrap();
                    assert!(
                        ours.counts()
                            .iter()
                            .map(|(_, count)| u64::from(*count))
                            .eq(residencies)
                    );
                }
            });
    }
}

/// Of the libraries only amd-smi reads these, so elsewhere the kernel's offsets are the reference.
#[test]
fn an_apus_table_is_decoded() {
    // The offsets of the temperature, the load, the power and the average clock.
    for (version, length, [heat, load, power, clock]) in [
        ([2, 0], 120, [16, 40, 44, 68]),
        ([2, 1], 120, [4, 28, 40, 64]),
        ([2, 2], 128, [4, 28, 40, 64]),
        ([2, 3], 152, [4, 28, 40, 64]),
        ([2, 4], 168, [4, 28, 40, 64]),
        ([3, 0], 264, [4, 42, 112, 174]),
    ] {
        let mut table = numbered_table(version, length);
        let busy = if version[0] == 2 { 3700 } else { 37 };
        for (offset, value) in [
            (heat, 4875),
            (load, busy),
            (power, 15_250),
            (power + 2, 0),
            (clock, 2200_u16),
        ] {
            table[offset..offset + 2].copy_from_slice(&value.to_le_bytes());
        }
        on("laptop")
            .edit(move |root| fs::write(file(root, 1, "gpu_metrics"), &table).unwrap())
            .run(|| {
                let ours = gpu(1).metrics().unwrap();
                assert_eq!(ours.edge_temperature().unwrap().celsius(), 48.75);
                assert_eq!(ours.utilization().unwrap().percent(), 37);
                assert_eq!(ours.average_power().unwrap().watts(), 15.25);
                assert_eq!(ours.average_system_clock().unwrap().megahertz(), 2200.0);
                assert_eq!((ours.energy(), ours.junction_temperature()), (None, None));
                if is_amd_smi() && version >= [2, 4] {
                    let room = raw(gpu(1), METRICS, &[]).unwrap();
                    // SAFETY: the library has filled the struct, and points it at one of its own.
                    let theirs = unsafe {
                        &*(*room.as_ptr().cast::<amd_smi_sys::amdsmi_gpu_metrics_t>()).apu_metrics
                    };
                    assert_eq!(
                        (theirs.temperature_gfx, theirs.average_socket_power),
                        (4875, 15_250)
                    );
                    assert_eq!(
                        (theirs.average_gfx_activity, theirs.average_gfxclk_frequency),
                        (busy, 2200)
                    );
                    assert_eq!(
                        ours.average_memory_clock().unwrap().megahertz(),
                        f64::from(theirs.average_uclk_frequency)
                    );
                    if version[0] == 3 {
                        let counts = gpu(1).violations().unwrap();
                        assert_eq!(
                            counts.counts()[1],
                            (
                                smi::Violation::SustainedPower,
                                theirs.throttle_residency_spl
                            )
                        );
                    }
                }
            });
    }
}

#[test]
fn a_table_that_describes_itself_is_decoded() {
    // Each field's number, the code of its type, and its value.
    let fields = [
        (0_u64, 2_u64, 61_u64),
        (3, 2, 410),
        (6, 6, 5300),
        (7, 6, 9 << 16),
        (9, 4, 1000),
        (11, 4, 250),
        (37, 2, 1300),
    ];
    let mut table = [[0, 0, 1, 9], (fields.len() as u32).to_le_bytes()].concat();
    for (number, kind, value) in fields {
        table.extend((kind << 20 | number << 10 | 1).to_le_bytes());
        table.extend(&value.to_le_bytes()[..1 << (kind / 2)]);
    }
    table[0] = table.len() as u8;
    on("mixed")
        .edit(move |root| fs::write(file(root, MI300A, "gpu_metrics"), &table).unwrap())
        .run(|| {
            let (apu, ours) = (gpu(MI300A), gpu(MI300A).metrics().unwrap());
            assert_eq!(ours.junction_temperature().unwrap().celsius(), 61.0);
            assert_eq!(
                (
                    ours.current_power().unwrap().watts(),
                    ours.energy().unwrap().joules()
                ),
                (410.0, 9.0)
            );
            assert_eq!(ours.memory_clock().unwrap().megahertz(), 1300.0);
            assert_eq!(
                apu.violations().unwrap().counts(),
                [(smi::Violation::Power, 250)]
            );
            if is_amd_smi() {
                let room = raw(apu, METRICS, &[]).unwrap();
                // SAFETY: the room is larger than the struct, whose fields are valid as any bits.
                let theirs = unsafe { &*room.as_ptr().cast::<amd_smi_sys::amdsmi_gpu_metrics_t>() };
                assert_eq!(
                    (theirs.temperature_hotspot, theirs.current_socket_power),
                    (61, 410)
                );
                assert_eq!((theirs.ppt_residency_acc, theirs.current_uclk), (250, 1300));
            }
        });
}

//! One file of each format that the driver can write. The formats and units are those of Linux 7.2
//! (`drivers/gpu/drm/amd/pm` and `amdgpu_ras.c`), unless a comment names an older driver.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use harness::Setup;
use rocm_safe::Error;
use rocm_safe::smi::events::{EventTable, Value};
use rocm_safe::smi::*;
use rocm_safe::units::Power;

use crate::node::*;

/// The APU of the node `laptop`.
const APU: usize = 1;
const LEVEL: &str = "power_dpm_force_performance_level";

/// A node on which one GPU claims to be another chip.
fn as_chip(node: &str, index: usize, gfx_version: u32) -> Setup {
    on(node).edit(move |root| {
        let path = format!("sys/class/kfd/kfd/topology/nodes/{}/properties", index + 1);
        let text = fs::read_to_string(root.join(&path)).unwrap();
        let old = text.lines().find(|line| line.starts_with("gfx_target"));
        let new = format!("gfx_target_version {gfx_version}");
        fs::write(root.join(path), text.replace(old.unwrap(), &new)).unwrap();
    })
}

/// A metrics table that has only these 16-bit values, each at its offset.
fn table(version: [u8; 2], length: u16, values: &[(usize, u16)]) -> Vec<u8> {
    let mut table = vec![0xff; length.into()];
    table[..4].copy_from_slice(&[length.to_le_bytes(), version].concat());
    for (offset, value) in values {
        table[*offset..][..2].copy_from_slice(&value.to_le_bytes());
    }
    table
}

/// The levels in MHz, and the index of the chosen one.
fn levels(index: usize, clock: Clock) -> (Vec<u32>, Option<usize>) {
    let all = gpu(index).clock_levels(clock).unwrap();
    let megahertz = all.levels().iter().map(|level| level.megahertz() as u32);
    (megahertz.collect(), all.current_level())
}

#[test]
fn the_clock_is_the_measured_one_whatever_level_has_the_star() {
    on("mixed").run(|| {
        let card = gpu(RX_7900);
        put(RX_7900, "hwmon/freq2_input", "455000000\n");
        for (table, hertz) in [
            ("0: 350Mhz \n1: 2000Mhz \n", 12_000_000),
            ("0: 500Mhz \n1: 2410Mhz *\n2: 2600Mhz \n", 0),
            ("S: 21Mhz *\n1: 500Mhz \n2: 2600Mhz \n", 640_250_000),
        ] {
            put(RX_7900, "pp_dpm_sclk", table);
            put(RX_7900, "hwmon/freq1_input", format!("{hertz}\n"));
            assert_eq!(card.clock(Clock::System).unwrap().hertz(), hertz);
            let now = card.snapshot();
            assert_eq!(now.system_clock().unwrap().hertz(), hertz);
            assert_eq!(now.memory_clock().unwrap().megahertz(), 455.0);
        }
        // PAPI's event is the starred row, where there is one.
        let name = "gpu_clk_freq_System:device=3:current";
        let mut set = EventTable::new().unwrap().event_set([name]).unwrap();
        assert_eq!(set.read().unwrap(), [Value::Integer(21_000_000)]);
        put(RX_7900, "pp_dpm_sclk", "0: 350Mhz \n1: 2000Mhz \n");
        assert_eq!(set.read().unwrap(), [Value::Integer(640_250_000)]);

        // RDNA 3's table, with an average of 35 MHz and a "current" clock that is stuck.
        patch_metrics(RX_7900, 40, &35_u16.to_le_bytes());
        patch_metrics(RX_7900, 54, &1200_u16.to_le_bytes());
        let clock = card.metrics().unwrap().system_clock();
        assert_eq!(clock.unwrap().megahertz(), 35.0);

        fail(RADEON_VII, "hwmon/freq1_input", libc::EINVAL);
        unsupported(gpu(RADEON_VII).clock(Clock::System));
    });
}

#[test]
fn an_apus_memory_clock_is_its_starred_row_or_else_its_tables() {
    on("laptop").run(|| {
        let megahertz = || gpu(APU).clock(Clock::Memory).unwrap().megahertz();
        assert_eq!(megahertz(), 2800.0);
        put(APU, "pp_dpm_mclk", "3: 1600Mhz \n   1599Mhz *\n");
        assert_eq!(megahertz(), 1599.0);
        put(APU, "pp_dpm_mclk", "0: 400Mhz \n1: 1000Mhz \n");
        put(APU, "gpu_metrics", table([3, 0], 264, &[(186, 912)]));
        assert_eq!(megahertz(), 912.0);
    });
}

#[test]
fn each_table_of_levels_is_read_and_its_highest_can_be_chosen() {
    use Clock::{Memory, Soc, System};

    // The last of each row is the number that the driver takes for the highest level.
    type Row<'a> = (Clock, &'a str, &'a [u32], Option<usize>, &'a str);
    #[rustfmt::skip]
    let discrete: &[Row] = &[
        (System, "0: 500Mhz *\n1: 2400Mhz \n", &[500, 2400], Some(0), "1"),
        (System, "0: 500Mhz \n1: 44Mhz *\n2: 2400Mhz \n", &[500, 2400], None, "1"),
        // Navi 10 on older drivers: halfway between the two, when the clock is at either.
        (System, "0: 300Mhz \n1: 1150Mhz \n2: 2000Mhz *\n", &[300, 2000], Some(1), "1"),
        (System, "S: 30Mhz *\n1: 500Mhz \n2: 2400Mhz \n", &[500, 2400], None, "1"),
        // Older drivers number from 0 after deep sleep, or label the first level S.
        (System, "S: 30Mhz *\n0: 500Mhz\n1: 900Mhz\n2: 1200Mhz\n", &[500, 900, 1200], None, "2"),
        (System, "S: 500Mhz\n1: 700Mhz *\n2: 2400Mhz\n", &[500, 2400], None, "1"),
        (System, "0: 700Mhz * (DPM disabled)\n", &[700], Some(0), "0"),
        (Soc, "0: 400Mhz \n1: 820Mhz *\n2: 1300Mhz \n", &[400, 1300], None, "1"),
        (Memory, "0: 300Mhz \n1: 900MHz *\r\n2: 1500Mhz \n\0\0", &[300, 900, 1500], Some(1), "2"),
        (Memory, "0: 800Mhz *\n1: 800Mhz *\n", &[800, 800], Some(0), "1"),
    ];
    #[rustfmt::skip]
    let apu: &[Row] = &[
        (System, "0: 200Mhz *\n1: 700Mhz \n2: 1900Mhz \n", &[200, 1900], Some(0), "2"),
        (Soc, "0: 400Mhz \n1: 820Mhz *\n2: 1300Mhz \n", &[400, 820, 1300], Some(1), "2"),
        // Renoir leaves out its empty levels.
        (Memory, "2: 400Mhz \n3: 1600Mhz \n   1599Mhz *\n", &[400, 1600], None, "3"),
    ];
    for (node, index, tables) in [("mixed", RX_7900, discrete), ("laptop", APU, apu)] {
        on(node).run(|| {
            for &(clock, table, megahertz, chosen, highest) in tables {
                let name = match clock {
                    System => "pp_dpm_sclk",
                    Memory => "pp_dpm_mclk",
                    _ => "pp_dpm_socclk",
                };
                put(index, name, table);
                assert_eq!(
                    levels(index, clock),
                    (megahertz.to_vec(), chosen),
                    "{table}"
                );
                let last = [megahertz.len() - 1];
                gpu(index).set_clock_levels(clock, &last).unwrap();
                assert_eq!(get(index, name), highest, "{table}");
            }
            // Navi 23 on older drivers, while its clock is off.
            put(index, "pp_dpm_sclk", "0: 0Mhz *\n1: 0Mhz *\n");
            unreadable(gpu(index).clock_levels(System));
        });
    }
}

#[test]
fn each_layout_of_power_profiles_is_read_and_a_profile_can_be_chosen() {
    use PowerProfile::*;

    #[rustfmt::skip]
    let layouts: &[(&str, PowerProfile, &[PowerProfile])] = &[
        // Polaris, then Vega 10 and Raven.
        ("NUM MODE_NAME SCLK_UP_HYST\n  0   BOOTUP_DEFAULT:   -\n  3    VIDEO *:  10\n  5  COMPUTE:   0\n",
            Video, &[Video, Compute, BootDefault]),
        ("NUM MODE_NAME BUSY_SET_POINT\n  0 BOOTUP_DEFAULT : 70 60\n  5   COMPUTE*: 30 60\n",
            Compute, &[Compute, BootDefault]),
        // Vega 20 and most of RDNA.
        ("PROFILE_INDEX(NAME) FPS\n 5  COMPUTE :\n    0(  GFXCLK)  0  1\n 7  WINDOW_3D*:\n    0(  GFXCLK)  0  4\n",
            Window3d, &[Compute, Window3d]),
        // Navi 33 has a column for each.
        ("      0 BOOTUP_DEFAULT  2 POWER_SAVING  * 5 COMPUTE         \nGfx_FPS   0   0   0 \n",
            PowerSaving, &[PowerSaving, Compute, BootDefault]),
        ("      0 BOOTUP_DEFAULT* 5 COMPUTE         \nGfx_FPS   0   0 \n",
            BootDefault, &[Compute, BootDefault]),
        // Renoir and Van Gogh have no heading, and no row for the profile that they start in.
        (" 1 3D_FULL_SCREEN*\n 5        COMPUTE \n", FullScreen3d, &[Compute, FullScreen3d]),
        (" 5        COMPUTE \n 8         CAPPED \n 9       UNCAPPED \n",
            BootDefault, &[Compute, Capped, Uncapped]),
    ];
    on("mixed").run(|| {
        let (card, name) = (gpu(RX_7900), "pp_power_profile_mode");
        for &(text, current, available) in layouts {
            put(RX_7900, name, text);
            let profiles = card.power_profiles().unwrap();
            assert_eq!(
                (profiles.current(), profiles.available()),
                (current, available)
            );
            card.set_power_profile(Compute).unwrap();
            assert_eq!(get(RX_7900, name), "5");
        }
        put(RX_7900, name, " 3 VIDEO*\n 5 COMPUTE*\n");
        unreadable(card.power_profiles());
        // A profile of a later driver can still be left.
        put(RX_7900, name, " 5 COMPUTE \n10 RAY_TRACING*\n");
        unsupported(card.power_profiles());
        card.set_power_profile(Compute).unwrap();
    });
}

#[test]
fn an_apus_load_is_in_its_own_chips_unit() {
    const CLOCK: (usize, u16) = (76, 1200);
    for (gfx_version, values, percent) in [
        (90_012, [(28, 6400), CLOCK], 64),
        (90_012, [(28, 64), CLOCK], 0),
        (100_303, [(28, 64), CLOCK], 64),
        // Van Gogh's first firmware, for which the driver fills in no clocks.
        (100_303, [(28, 6400), (4, 5000)], 64),
    ] {
        as_chip("laptop", APU, gfx_version).run(|| {
            put(APU, "gpu_metrics", table([2, 2], 128, &values));
            let load = gpu(APU).metrics().unwrap().utilization();
            assert_eq!(load.unwrap().percent(), percent);
        });
    }
}

#[test]
fn averages_that_an_apu_leaves_at_zero_are_missing() {
    as_chip("laptop", APU, 100_303).run(|| {
        // The compute units can be off for a whole interval, but the memory cannot.
        for (memory, expected) in [(0, [None; 2]), (400, [Some(0.0), Some(400.0)])] {
            let values = [(64, 0), (68, memory), (76, 1100)];
            put(APU, "gpu_metrics", table([2, 2], 128, &values));
            let all = gpu(APU).metrics().unwrap();
            let averages = [all.average_system_clock(), all.average_memory_clock()];
            assert_eq!(averages.map(|it| Some(it?.megahertz())), expected);
        }
    });
}

#[test]
fn an_apus_power_is_in_watts_or_milliwatts_and_renoirs_memory_runs_with_its_fabric() {
    as_chip("laptop", APU, 90_012).run(|| {
        for (power, watts) in [(14, 14.0), (14_250, 14.25)] {
            let values = [(40, power), (80, 6), (82, 1800)];
            put(APU, "gpu_metrics", table([2, 2], 128, &values));
            let metrics = gpu(APU).metrics().unwrap();
            assert_eq!(metrics.average_power().unwrap().watts(), watts);
            assert_eq!(metrics.memory_clock().unwrap().megahertz(), 1800.0);
            // An older driver, which took the watts for milliwatts.
            put(APU, "hwmon/power1_average", "14000\n");
            assert_eq!(gpu(APU).power().unwrap().power().watts(), watts);
        }
    });
}

#[test]
fn energy_is_given_only_where_it_has_a_unit_and_never_runs_backwards() {
    let across_32_bits = |index| {
        [0xffff_0000_u64, 0x1_0001_0000, 0x1_0000].map(|ticks| {
            patch_metrics(index, 24, &ticks.to_le_bytes());
            gpu(index).energy().map(|energy| energy.joules())
        })
    };
    on("mixed").run(|| {
        let [before, after, _] = across_32_bits(MI250X).map(Result::unwrap);
        assert_eq!((before, after), (65_535.0, 65_537.0));
        _ = across_32_bits(RX_7900).map(unsupported);
        // Version 1.0 has room for only 32 bits.
        patch_metrics(RADEON_VII, 36, &77_000_u32.to_le_bytes());
        unsupported(gpu(RADEON_VII).energy());
        assert_eq!(gpu(RX_7900).metrics().unwrap().energy(), None);
        unsupported(EventTable::new().unwrap().event("energy_count:device=3"));
    });
    // An MI100.
    as_chip("mi210x2", 0, 90_008).run(|| _ = across_32_bits(0).map(unsupported));
}

#[test]
fn an_mi350_has_eight_memory_temperatures() {
    // One field: type 2 (16 bits), tag 48, eight values.
    let mut table = vec![32, 0, 1, 9, 1, 0, 0, 0];
    table.extend((2_u64 << 20 | 48 << 10 | 8).to_le_bytes());
    table.extend((50..58_u16).flat_map(u16::to_le_bytes));
    on("mixed").run(|| {
        put(MI300A, "gpu_metrics", &table);
        let metrics = gpu(MI300A).metrics().unwrap();
        let all = metrics.hbm_temperatures().iter();
        assert!(all.map(|heat| heat.unwrap().celsius() as u16).eq(50..58));
        let fourth = gpu(MI300A).temperature(TemperatureSensor::Hbm3);
        assert_eq!(fourth.unwrap().celsius(), 53.0);
    });
}

#[test]
fn errors_are_counted_in_every_block_under_each_name() {
    on("mixed").run(|| {
        let die = gpu(MI250X);
        // UMC, and bits 14 to 19.
        put(MI250X, "ras/features", "feature mask: 0xfc001\n");
        fs::remove_file(file(&root(), MI250X, "ras/umc_err_count")).unwrap();
        put(MI250X, "ras/aca_umc", "ue: 1\nce: 2\nde: 3\n");
        let names = "mca.mp0_err_count mca.mpio_err_count aca_vcn jpeg_err_count aca_ih \
                     mpio_err_count aca_mmsch";
        for name in names.split(' ') {
            put(MI250X, &format!("ras/{name}"), "ue: 10\nce: 100\n");
        }
        let parts = |all: EccCounts| (all.uncorrectable(), all.correctable(), all.deferred());
        assert_eq!(die.ecc_blocks().unwrap().len(), 7);
        assert_eq!(
            parts(die.ecc_counts(EccBlock::Umc).unwrap()),
            (1, 2, Some(3))
        );
        assert_eq!(
            parts(die.ecc_counts(EccBlock::Mca).unwrap()),
            (20, 200, None)
        );
        assert_eq!(
            parts(die.snapshot().ecc_counts().unwrap()),
            (71, 702, Some(3))
        );
        put(MI250X, "ras/aca_vcn", "Query currently inaccessible\n");
        unreadable(die.ecc_counts(EccBlock::Vcn));
        assert_eq!(die.snapshot().ecc_counts(), None);
    });
}

#[test]
fn the_drivers_ways_of_saying_none_are_not_supported_and_spoil_nothing() {
    let node = on("mixed").edit(|root| {
        for (index, name, text) in [
            (RADEON_VII, "unique_id", ""),
            (RADEON_VII, "hwmon/power1_cap_default", "\n"),
            (RADEON_VII, "fw_version/ce_fw_version", "0x00000000\n"),
            (MI300A, "available_compute_partition", "Not supported\n"),
        ] {
            fs::write(file(root, index, name), text).unwrap();
        }
    });
    node.run(|| {
        let card = gpu(RADEON_VII);
        unsupported(card.unique_id());
        unsupported(card.default_power_cap());
        unsupported(card.firmware_version(FirmwareBlock::Ce));
        assert!(card.snapshot().failures().is_empty());
        for index in [RADEON_VII, RX_7900] {
            gpu(index).set_power_cap(Power::from_watts(280)).unwrap();
            assert_eq!(get(index, "hwmon/power1_cap"), "280000000");
        }
        let mode = ComputePartition::Cpx;
        gpu(MI300A).set_compute_partition(mode).unwrap();
    });
    on("mi300x").run(|| {
        // A virtual machine's state for every link.
        patch_metrics(0, 264, bytemuck::bytes_of(&[2_u16; 8]));
        unsupported(gpu(0).xgmi_links());
    });
}

#[test]
fn a_setting_that_the_driver_refuses_or_ignores_is_not_supported_and_changes_nothing() {
    on("mixed").run(|| {
        // MI200's memory clock, and every setting in a virtual machine.
        for name in ["pp_dpm_mclk", "hwmon/power1_cap"] {
            let read_only = fs::Permissions::from_mode(0o444);
            fs::set_permissions(file(&root(), MI250X, name), read_only).unwrap();
        }
        unsupported(gpu(MI250X).set_clock_levels(Clock::Memory, &[0]));
        unsupported(gpu(MI250X).set_power_cap(Power::from_watts(300)));
        unsupported(gpu(RX_7900).set_pcie_levels(&[0]));
        unsupported(gpu(RX_7900).set_clock_levels(Clock::DisplayEngine, &[0]));
        assert_eq!(
            [MI250X, RX_7900].map(|index| get(index, LEVEL)),
            ["auto"; 2]
        );

        // A value that is refused only when it is written, as MI300 refuses its memory clock.
        fail(RX_7900, "hwmon/pwm1", libc::EINVAL);
        unsupported(gpu(RX_7900).set_fan_duty(9));
        assert_eq!(get(RX_7900, "hwmon/pwm1_enable"), "2");

        fail(MI300A, "current_compute_partition", libc::EBUSY);
        let busy = gpu(MI300A).set_compute_partition(ComputePartition::Cpx);
        assert!(matches!(busy, Err(Error::InvalidState(why)) if why.to_string().contains("kfd")));

        put(RADEON_VII, "hwmon/power1_cap", "90000000\n");
        gpu(RADEON_VII).set_power_cap(Power::from_watts(0)).unwrap();
        assert_eq!(get(RADEON_VII, "hwmon/power1_cap"), "250000000");
    });
}

#[test]
fn a_vm_fault_names_a_thread_and_gives_its_process() {
    on("mi210x2").run(|| {
        let thread = root().join("proc/4250");
        fs::create_dir(&thread).unwrap();
        fs::write(
            thread.join("status"),
            "Name:\tworker\nTgid:\t4242\nPid:\t4250\n",
        )
        .unwrap();
        let mut listener = Listener::new([gpu(0)]).unwrap();
        // The second id is above any that Linux gives, as if its process had ended.
        for (message, ids) in [
            (c"109a:worker", (4250, Some(4242))),
            (c"500000:gone", (0x50_0000, None)),
        ] {
            harness::sim::notify(11_000, 1, message);
            let news = listener.wait(std::time::Duration::ZERO).unwrap().unwrap();
            assert_eq!((news.thread_id().unwrap(), news.pid()), ids);
        }
    });
}

#[test]
fn links_are_right_after_the_driver_has_renumbered_its_nodes() {
    on("twohives").run(|| {
        let [first, second, third] = [0, 1, 2].map(gpu);
        let nodes = root().join("sys/class/kfd/kfd/topology/nodes");
        for (from, to) in [("2", "9"), ("3", "2"), ("9", "3")] {
            fs::rename(nodes.join(from), nodes.join(to)).unwrap();
        }
        let link = nodes.join("1/io_links/1/properties");
        let text = fs::read_to_string(&link).unwrap();
        fs::write(link, text.replace("node_to 2", "node_to 3")).unwrap();
        assert_eq!(second.node_id().unwrap(), 3);
        let kinds = [second, third].map(|peer| first.link_to(peer).unwrap().kind());
        assert_eq!(kinds, [LinkKind::Xgmi, LinkKind::Pcie]);
    });
}

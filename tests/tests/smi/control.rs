//! Settings, judged by what reaches the driver's files.

use rocm_safe::Error;
use rocm_safe::smi::events::EventTable;
use rocm_safe::smi::{Clock, PerformanceLevel, PowerProfile};
use rocm_safe::units::Power;

use crate::node::*;

const LEVEL: &str = "power_dpm_force_performance_level";

#[test]
fn settings_reach_the_driver() {
    on("mixed").run(|| {
        let card = gpu(RX_7900);
        card.set_power_cap(Power::from_watts(350)).unwrap();
        assert_eq!(get(RX_7900, "hwmon/power1_cap"), "350000000");
        assert_eq!(card.power_cap().unwrap().watts(), 350.0);

        card.set_performance_level(PerformanceLevel::StablePeak)
            .unwrap();
        assert_eq!(get(RX_7900, LEVEL), "profile_peak");
        assert_eq!(
            card.performance_level().unwrap(),
            PerformanceLevel::StablePeak
        );
        card.set_clock_levels(Clock::Memory, &[3, 1]).unwrap();
        assert_eq!(
            [get(RX_7900, "pp_dpm_mclk"), get(RX_7900, LEVEL)],
            ["1 3", "manual"]
        );
        let vega = gpu(RADEON_VII);
        card.set_power_profile(PowerProfile::Compute).unwrap();
        assert_eq!(get(RX_7900, "pp_power_profile_mode"), "5");

        card.set_fan_duty(255).unwrap();
        assert_eq!(
            [
                get(RX_7900, "hwmon/pwm1"),
                get(RX_7900, "hwmon/pwm1_enable")
            ],
            ["255", "1"]
        );
        card.reset_fan().unwrap();
        assert_eq!(get(RX_7900, "hwmon/pwm1_enable"), "2");
        assert_eq!(get(RADEON_VII, LEVEL), "auto");
        vega.set_pcie_levels(&[1]).unwrap();
        assert_eq!(get(RADEON_VII, "pp_dpm_pcie"), "1");
    });
}

#[test]
fn deep_sleep_is_not_a_level() {
    on("mixed").run(|| {
        let set = |level| gpu(MI300A).set_clock_levels(Clock::System, &[level]);
        invalid(set(2));
        set(1).unwrap();
        assert_eq!(get(MI300A, "pp_dpm_sclk"), "1");
    });
}

#[test]
fn values_are_checked_against_the_device() {
    on("mixed").run(|| {
        let card = gpu(RX_7900);
        for watts in [271, 351] {
            assert!(
                invalid(card.set_power_cap(Power::from_watts(watts))).ends_with("272 W to 350 W")
            );
        }
        for levels in [&[][..], &[0, 4], &[64], &[usize::MAX]] {
            assert!(invalid(card.set_clock_levels(Clock::Memory, levels)).ends_with("0 to 3"));
        }
        assert!(invalid(card.set_pcie_levels(&[3])).ends_with("0 to 2"));
        assert!(invalid(card.set_fan_duty(256)).ends_with("0 to 255"));
        let without_vr = get(RX_7900, "pp_power_profile_mode").replace(" VR ", " XR ");
        put(RX_7900, "pp_power_profile_mode", without_vr);
        assert!(invalid(card.set_power_profile(PowerProfile::Vr)).contains("video, power_saving"));
        assert_eq!(
            [get(RX_7900, "hwmon/power1_cap"), get(RX_7900, LEVEL)],
            ["303000000", "auto"]
        );

        let die = gpu(MI250X);
        unsupported(die.set_fan_duty(1));
        unsupported(die.reset_fan());
        unsupported(die.set_pcie_levels(&[0]));
        unsupported(die.set_power_profile(PowerProfile::Compute));
    });
}

#[test]
fn no_permission_is_its_own_error() {
    as_user("mixed", 1000).run(|| {
        let card = gpu(RX_7900);
        for result in [
            card.set_power_cap(Power::from_watts(300)),
            card.set_performance_level(PerformanceLevel::High),
            card.set_clock_levels(Clock::System, &[0]),
            gpu(RADEON_VII).set_pcie_levels(&[0]),
            card.set_fan_duty(9),
            card.set_power_profile(PowerProfile::Video),
            card.reset_fan(),
        ] {
            assert!(matches!(&result, Err(Error::PermissionDenied(why)) if why.to_string().contains("root")), "{result:?}");
        }
        assert_eq!(get(RX_7900, LEVEL), "auto");
    });
}

#[test]
fn events_can_be_written() {
    on("mixed").run(|| {
        let table = EventTable::new().unwrap();
        let write = |name: &str, value| {
            table
                .event(&format!("{name}:device=2"))
                .unwrap()
                .write(value)
        };
        for (name, value) in [
            ("busy_percent", 1),
            ("perf_level", 9),
            ("power_cap:sensor=0", -1),
            ("fan_speed:sensor=0", 1 << 32),
            ("power_profile_set", 3),
            ("gpu_clk_freq_Memory:mask", 8),
        ] {
            invalid(write(name, value));
        }
        for (name, value, file, text) in [
            ("perf_level", 2, LEVEL, "high"),
            (
                "power_cap:sensor=0",
                200_000_000,
                "hwmon/power1_cap",
                "200000000",
            ),
            ("fan_speed:sensor=0", 100, "hwmon/pwm1", "100"),
            ("fan_reset:sensor=0", 0, "hwmon/pwm1_enable", "2"),
            ("gpu_clk_freq_Memory:mask", 0b101, "pp_dpm_mclk", "0 2"),
            ("pci_bandwidth_rate:mask", 0b10, "pp_dpm_pcie", "1"),
            ("power_profile_set", 2, "pp_power_profile_mode", "3"),
        ] {
            write(name, value).unwrap();
            assert_eq!(get(RADEON_VII, file), text, "{name}");
        }
    });
}

//! Event names as people type them.

use rocm_safe::Error;
use rocm_safe::smi::events::{EventName, EventTable};

use crate::node::{invalid, on, unsupported};

fn refusal(text: &str) -> (String, Option<usize>) {
    match text.parse::<EventName>() {
        Err(Error::Parse(error)) => (error.to_string(), error.position()),
        other => panic!("{text:?} gave {other:?}"),
    }
}

#[test]
fn spelling_makes_no_difference() {
    for text in [
        "rocm_smi:::ecc_count_correctable:device=1:block=UMC",
        "ROCM_SMI:::ECC_COUNT_CORRECTABLE:BLOCK=umc:Device=1",
        "\u{feff} ecc_count_correctable : block = Umc : device = 01 :\r\n",
    ] {
        let name: EventName = text.parse().unwrap();
        assert_eq!(name.to_string(), "ecc_count_correctable:device=1:block=UMC");
    }
}

#[test]
fn a_misspelt_name_suggests_the_nearest() {
    for (typed, meant) in [
        ("temp_curent:device=0", "temp_current"),
        ("power_averge", "power_average"),
        ("energy", "energy_count"),
        ("mem_usage_vrma", "mem_usage_VRAM"),
        ("max_xgmi_internode_bandwidth", "max_xgmi_internode_bw"),
    ] {
        let (message, _) = refusal(typed);
        assert!(
            message.ends_with(&format!("did you mean {meant}?")),
            "{message}"
        );
    }
}

#[test]
fn a_bad_qualifier_is_named_and_placed() {
    for (text, says, position) in [
        ("busy_percent:devise=0", "it takes device", 13),
        ("busy_percent:device=0:device=1", "given twice", 22),
        ("busy_percent:device=x", "takes a number", 13),
        ("NUMDevices:device=0", "it takes none", 11),
        ("gpu_clk_freq_SOC:count=1", "takes no value", 17),
        ("gpu_clk_freq_SOC:count:idx=1", "one qualifier", 23),
        ("ecc_status:block=ROM", "UMC, SDMA, GFX", 11),
    ] {
        let (message, found) = refusal(text);
        assert!(message.contains(says), "{message}");
        assert_eq!(found, Some(position), "{text}");
    }
    assert!(refusal(" rocm_smi::: ").0.contains("empty"));
    assert!(
        refusal(&"x".repeat(1 << 24))
            .0
            .contains("at most 256 bytes")
    );
}

#[test]
fn whatever_parses_prints_as_itself() {
    let parts = [
        "rocm_smi:::",
        "temp_max",
        "pci_bandwidth_rate",
        "ecc_status",
        ":device=2",
        ":sensor=-1",
        ":block=df",
        ":mask",
        ":lane_idx=",
        "99999999999",
        ":",
        "=",
        " ",
        "é",
    ];
    let mut random = fastrand::Rng::with_seed(5);
    let texts = (0..3000).map(|_| {
        (0..random.usize(..5))
            .map(|_| random.choice(parts).unwrap())
            .collect::<String>()
    });
    let names: Vec<EventName> = texts.filter_map(|text| text.parse().ok()).collect();
    assert!(names.len() > 100);
    for name in names {
        assert_eq!(name.to_string().parse::<EventName>().unwrap(), name);
    }
}

#[test]
fn a_missing_or_out_of_range_qualifier_lists_the_valid_values() {
    on("mixed").run(|| {
        let table = EventTable::new().unwrap();
        for (name, valid) in [
            ("fan_rpms:sensor=0", "device=2, device=3"),
            ("fan_rpms:device=4:sensor=0", "device=2, device=3"),
            ("fan_rpms:device=-1:sensor=0", "device=2, device=3"),
            ("temp_current:device=1", "sensor=1, sensor=2"),
            (
                "temp_current:device=1:sensor=4294967297",
                "sensor=1, sensor=2",
            ),
            (
                "gpu_clk_freq_DataFabric:device=0:idx=2",
                "count, current, idx=0, idx=1, mask",
            ),
        ] {
            let message = invalid(table.event(name));
            assert!(message.ends_with(&format!("valid: {valid}")), "{message}");
        }
        let no_edge = unsupported(table.event("temp_current:device=1:sensor=0"));
        assert!(no_edge.contains("valid: sensor=1, sensor=2"), "{no_edge}");
        unsupported(table.event("max_xgmi_internode_bw"));
        assert!(
            invalid(table.event_set(["fan_reset:device=2:sensor=0"])).contains("only be written")
        );
    });
}

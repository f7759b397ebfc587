//! The examples, as a user runs them.

use std::process::Output;

use harness::stdout;
use serde_json::Value;

use crate::support::*;

in_each_mode! {
    profile_has_the_counts_of_its_kernels,
    presets_on_a_mixed_node,
    presets_gives_formulas_and_native_counters,
    flops_counts_saxpy,
}

fn failure(output: &Output) -> String {
    assert_eq!((output.status.code(), &*output.stdout), (Some(1), &[][..]));
    String::from_utf8_lossy(&output.stderr).into_owned()
}

fn presets_on_a_mixed_node() {
    for mixed in [harness::on("mixed"), sdk_on("mixed")] {
        let all = stdout(&mixed.example("presets", &[]));
        // gfx90a, gfx942, gfx906 and gfx1100.
        for (preset, answers) in [
            ("FP16_FMA", "yes yes no no"),
            ("FP32_FMA", "yes yes no no"),
            ("FP64_FMA", "yes yes no no"),
            ("FP_FMA", "yes yes no no"),
            ("FP8_OPS", "no yes no no"),
            ("BF16_FMA", "no no no no"),
            ("WAVES", "yes yes yes yes"),
            ("L2_HIT_RATE", "yes yes yes no"),
        ] {
            for (device, answer) in answers.split(' ').enumerate() {
                let start = format!("PAPI_ROCM_{preset}:device={device}\t{answer}\t");
                assert!(all.lines().any(|row| row.starts_with(&start)), "{start}");
            }
        }
        assert_eq!(all.lines().count(), 4 * 12);
        let available = stdout(&mixed.example("presets", &["--available"]));
        assert!(
            available
                .lines()
                .eq(all.lines().filter(|row| row.contains("\tyes\t")))
        );
    }
}

fn presets_gives_formulas_and_native_counters() {
    let details = stdout(&with_sdk().example("presets", &["--details"]));
    assert!(details.contains("\tTCC_HIT / (TCC_HIT + TCC_MISS)\n"));
    assert!(details.contains("\tgfx90a has no counter SQ_INSTS_VALU_MFMA_MOPS_F8\n"));
    let natives = stdout(&with_sdk().example("presets", &["--native", "1"]));
    assert!(natives.contains("\nTCC_HIT:device=1\t32\t"));
}

fn flops_counts_saxpy() {
    assert_eq!(
        stdout(&with_sdk().example("flops", &[])),
        "PAPI_ROCM_FP32_FMA:device=0\t16\n\
         PAPI_ROCM_FP32_FLOPS:device=0\t2048\n\
         PAPI_ROCM_WAVES:device=0\t16\n"
    );
    let second = with_sdk().env("HIP_VISIBLE_DEVICES", "1");
    let text = stdout(&second.example("flops", &["--elements", "6400"]));
    assert!(
        text.starts_with("PAPI_ROCM_FP32_FMA:device=1\t100\n"),
        "{text}"
    );
}

#[test]
fn flops_says_what_is_missing() {
    let message = failure(&harness::on("mi210x2").example("flops", &[]));
    for words in ["counting is not supported", "rocprofiler-sdk", "--sdk"] {
        assert!(message.contains(words), "{message}");
    }
}

fn assert_traces(setup: &harness::Setup, kernel: &str, backend: &str) {
    let arguments = ["--domains", "HIP_API; Kernel_Dispatch", "--kernel", kernel];
    let json: Value = serde_json::from_str(&stdout(&setup.example("trace", &arguments))).unwrap();
    let events = json["traceEvents"].as_array().unwrap();
    let find = |name: &str| events.iter().find(|event| event["name"] == name).unwrap();
    let (launch, kernel) = (find("hipModuleLaunchKernel"), find(kernel));
    assert_eq!(
        (&kernel["cat"], &kernel["ph"]),
        (&"kernel_dispatch".into(), &"X".into())
    );
    let id = |event: &Value| event["args"]["correlation_id"].as_u64().unwrap();
    assert_eq!(id(launch), id(kernel));
    assert_eq!(json["otherData"]["backend"], backend);
    assert_eq!(json["otherData"]["dropped"], 0);
}

#[test]
fn trace_has_the_launch_and_the_kernel_whatever_its_name() {
    let hook = "HIP's tracer hook";
    assert_traces(&harness::on("mi210x2"), r#"say"hi"\n\"#, hook);
    assert_traces(&with_sdk(), "twice", "rocprofiler-sdk");
}

#[test]
fn trace_refuses_a_missing_domain_before_any_gpu_work() {
    for setup in [harness::on("mi210x2"), with_sdk().env(VERSION, "0.6")] {
        // Work on a GPU would fail first, and for another reason.
        let setup = setup.env("HIP_VISIBLE_DEVICES", "-1");
        let message = failure(&setup.example("trace", &["--domains", "hip_api,rocjpeg_api"]));
        assert!(
            message.contains("tracing rocjpeg_api is not supported"),
            "{message}"
        );
    }
    let list = stdout(&with_sdk().env(VERSION, "0.7").example("trace", &["--list"]));
    assert!(list.lines().any(|name| name == "rocjpeg_api"));
}

/// A row's cells, but for the time, which must be positive.
fn untimed<'a>(row: impl IntoIterator<Item = &'a str>) -> String {
    let mut cells = Vec::from_iter(row);
    assert!(cells.remove(2).parse::<f64>().unwrap() > 0.0, "{cells:?}");
    cells.join(" ")
}

/// 4096 threads are 64 waves, and an instruction is 64 operations, or 128 for an FMA. To the
/// stand-in a load is a miss and a store a hit. A gfx90a has room for 32 waves, and 64 KiB of LDS.
fn profile_has_the_counts_of_its_kernels() {
    let table = stdout(&with_sdk().example("profile", &[]));
    let (heading, rows) = table.split_once('\n').unwrap();
    let expected = "kernel calls time_us flops l2_hit_percent occupancy_percent limiter";
    assert!(
        heading.split_whitespace().eq(expected.split(' ')),
        "{table}"
    );
    let rows: Vec<_> = rows
        .lines()
        .map(|row| untimed(row.split_whitespace()))
        .collect();
    let expected = [
        // One FMA, two loads and a store.
        format!("saxpy 3 {} 33.3 100.0 waves", 3 * 64 * 128),
        // Eight FMAs, a load and a store.
        format!("polynomial 1 {} 50.0 100.0 waves", 8 * 64 * 128),
        // One multiplication, a load and a store.
        format!("square 2 {} 50.0 100.0 waves", 2 * 64 * 64),
        // Two blocks of 32 KiB fit, with four waves each.
        "reverse 1 0 50.0 25.0 lds".to_owned(),
    ];
    assert_eq!(rows, expected);
}

#[test]
fn profile_keeps_a_name_as_text_in_csv() {
    for (name, cell) in [
        ("=1+1,\"a\"", "'=1+1,\"a\""),
        ("dec2", "'dec2"),
        ("decode2", "decode2"),
    ] {
        let arguments = [
            "--csv", "--kernel", name, "--filter", name, "--filter", "rev",
        ];
        let text = stdout(&with_sdk().example("profile", &arguments));
        let mut csv = csv::Reader::from_reader(text.as_bytes());
        assert_eq!(&csv.headers().unwrap()[3], "flops");
        let rows: Vec<_> = csv.records().map(|row| untimed(&row.unwrap())).collect();
        assert_eq!(
            rows,
            [
                &*format!("{cell} 3 24576 33.3 100.0 waves"),
                "reverse 1 0 50.0 25.0 lds"
            ]
        );
    }
}

#[test]
fn profile_says_what_is_missing() {
    let message = failure(&harness::on("mi210x2").example("profile", &[]));
    assert!(
        message.contains("counting is not supported") && message.contains("--sdk"),
        "{message}"
    );
}

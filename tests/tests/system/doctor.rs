use harness::{Setup, stdout};

use crate::starting::kfd;

/// The report, with each run of spaces as one.
fn doctor(setup: Setup, arguments: &[&str]) -> String {
    let text = stdout(&setup.example("doctor", arguments));
    let line = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n";
    text.lines().map(line).collect()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

#[test]
fn it_says_what_each_gpu_supports_and_why_not() {
    let text = doctor(harness::on("mixed").env("HIP_VISIBLE_DEVICES", "3"), &[]);
    let hip = format!(
        "HIP {}/libamdhip64.so.",
        harness::tree().lib_dir().display()
    );
    assert_has(
        &text,
        &[
            &hip,
            "amdgpu 6.8.5",
            "access yes",
            "HIP_VISIBLE_DEVICES \"3\"",
        ],
    );
    assert_has(
        &text,
        &["HIP version ", "HIP GPUs 1", "HSA GPUs 4", "SMI GPUs 4"],
    );
    assert_has(&text, &["native counters no: ", "domains, through"]);
    assert!(!text.contains("failed"), "{text}");

    let gpus: Vec<&str> = text.split("GPU at ").skip(1).collect();
    assert_has(
        gpus[1],
        &[
            "0000:31:00.0",
            "gfx942",
            "HIP no: a mask",
            "PCIe bandwidth no: ",
            "fan no: ",
        ],
    );
    assert_has(
        gpus[3],
        &[
            "HIP device 0, gfx1100",
            "compiling yes",
            "PCIe bandwidth yes",
            "fan yes",
        ],
    );
}

#[test]
fn it_is_useful_with_no_rocm() {
    let text = doctor(harness::on("mi210x2"), &["--rocm", "/no/rocm"]);
    assert_has(
        &text,
        &["HIP not found", "/no/rocm", "set ROCM_PATH", "access yes"],
    );
    assert_has(&text, &["GPU at 0000:23:00.0", "GPU at 0000:43:00.0"]);
}

#[test]
fn it_gives_the_remedy_for_a_closed_driver() {
    let text = doctor(kfd("denied"), &[]);
    assert_has(
        &text,
        &[
            "access failed: no permission to open /dev/kfd",
            "usermod",
            "power yes",
        ],
    );
}

#[test]
fn it_asks_the_sdk_where_there_is_one() {
    // No GPU is left to HIP, which spares a compilation.
    let text = doctor(
        harness::on("mi210x2")
            .sdk()
            .env("HIP_VISIBLE_DEVICES", "-1"),
        &[],
    );
    assert_has(
        &text,
        &[
            "native counters ",
            "suit this GPU",
            "through rocprofiler-sdk",
        ],
    );
    assert!(!text.contains("native counters no"), "{text}");
}

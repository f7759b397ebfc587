//! Agreement with AMD's own `rocminfo`.

use harness::{Setup, stdout};
use rocm_safe::hsa;

/// conda-forge has no rocminfo.
fn node() -> Setup {
    let node = harness::on("mixed");
    if harness::tree().prefix().join("bin/rocminfo").exists() {
        node
    } else {
        node.tree("trixie")
    }
}

/// Each value of a label in the part about agents, without its hexadecimal form.
fn values<'a>(report: &'a str, label: &str) -> Vec<&'a str> {
    let (_, agents) = report.split_once("HSA Agents").unwrap();
    let lines = agents.lines().filter_map(|line| line.strip_prefix(label));
    lines
        .map(|value| value.split("(0x").next().unwrap().trim())
        .collect()
}

#[test]
#[cfg_attr(not(debian), ignore = "needs the tree trixie, and so Debian's apt")]
fn the_example_agrees() {
    let theirs = stdout(&node().exec("rocminfo", &[]));
    let ours = stdout(&node().example("agents", &[]));
    let row = |label: &str| -> Vec<&str> {
        let rows = ours.lines().filter_map(|line| line.strip_prefix(label));
        rows.map(str::trim).collect()
    };
    let field = |label, index| -> Vec<&str> {
        let rows = row(label).into_iter();
        rows.map(|row| row.split(", ").nth(index).unwrap().trim_end_matches(" KiB"))
            .collect()
    };

    let names: Vec<_> = row("node")
        .iter()
        .map(|row| row.splitn(3, ' ').nth(2).unwrap())
        .collect();
    assert_eq!(names[1..], ["gfx90a", "gfx942", "gfx906", "gfx1100"]);
    assert_eq!(names, values(&theirs, "  Name:"));
    assert_eq!(row("  product"), values(&theirs, "  Marketing Name:"));
    assert_eq!(row("  uuid"), values(&theirs, "  Uuid:")[1..]);
    assert_eq!(row("  compute units"), values(&theirs, "  Compute Unit:"));
    assert_eq!(row("  wave size"), values(&theirs, "  Wavefront Size:"));
    assert_eq!(field("  pool", 1), values(&theirs, "      Size:"));
    assert_eq!(
        row("  isa"),
        values(
            &theirs,
            "      Name:                    amdgcn-amd-amdhsa--"
        )
    );
    let caches = values(&theirs, "    L1:")
        .into_iter()
        .zip(values(&theirs, "    L2:"));
    assert_eq!(
        field("  cache", 1),
        caches.flat_map(<[_; 2]>::from).collect::<Vec<_>>()
    );
}

#[test]
#[cfg_attr(not(debian), ignore = "needs the tree trixie, and so Debian's apt")]
fn limits_agree() {
    let print = || {
        for gpu in hsa::gpus().unwrap() {
            let limits = gpu.limits().unwrap();
            println!("\n  Max Queue Number: {}", limits.max_queues());
            println!("  Workgroup Max Size: {}", limits.max_workgroup_size());
            println!("  Grid Max Size: {}", limits.max_grid_threads());
            println!(
                "  Max Waves Per CU: {}",
                limits.max_waves_per_compute_unit()
            );
            println!("  SIMDs per CU: {}", limits.simds_per_compute_unit());
            println!(
                "  Max Clock Freq. (MHz): {}",
                gpu.max_clock().unwrap().megahertz()
            );
        }
    };
    let ours = format!("HSA Agents{}", stdout(&node().output(print).unwrap()));
    let theirs = stdout(&node().exec("rocminfo", &[]));
    for line in ours.lines().filter(|line| line.starts_with("  ")).take(6) {
        let label = line.split_inclusive(':').next().unwrap();
        assert_eq!(values(&ours, label).len(), 4);
        assert!(
            values(&theirs, label).ends_with(&values(&ours, label)),
            "{label}"
        );
    }
}

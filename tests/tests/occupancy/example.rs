use std::process::{Command, Output};

fn run(arguments: &str) -> Output {
    let mut command = Command::new(rocm_sim::build_example("occupancy").unwrap());
    command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/data/code_objects"));
    command.args(arguments.split(' ')).output().unwrap()
}

#[test]
fn it_prints_keys_and_values() {
    for (arguments, lines) in [
        (
            "--arch gfx90a --vgprs 64 --sgprs 32 --block 256 --shared 0",
            &["active_blocks\t8", "limited_by\twaves"][..],
        ),
        (
            "--arch GFX90A:xnack- --vgprs 100",
            &["active_blocks\t4", "limited_by\tvgprs", "excess_vgprs\t4"],
        ),
        (
            "kernels-v4.co reverse --shared 19488",
            &["block\t128", "active_blocks\t3", "limited_by\tlds"],
        ),
        (
            "kernels-xnack.co saxpy --arch gfx90a",
            &["active_blocks\t8"],
        ),
    ] {
        let text = harness::stdout(&run(arguments));
        assert!(text.lines().all(|line| line.split('\t').count() == 2));
        for line in lines {
            assert!(text.lines().any(|got| got == *line), "{line}:\n{text}");
        }
    }
}

#[test]
fn a_sweep_has_a_bar_for_each_block_size() {
    let text = harness::stdout(&run("--arch gfx90a --vgprs 2 --sweep"));
    let rows = text.lines().filter(|line| line.contains('%'));
    let bars: Vec<_> = rows.map(|row| row.matches('█').count()).collect();
    // One mark for each of the 32 wave slots that whole blocks fill.
    let filled: Vec<_> = (1..=16).map(|waves| 32 - 32 % waves).collect();
    assert_eq!(bars, filled);
}

#[test]
fn a_mistake_is_explained() {
    for (arguments, cause) in [
        ("--arch gfx1700 --vgprs 8", "not supported"),
        ("--arch sm_80 --vgprs 8", "not a GPU target"),
        ("--arch gfx90a --vgprs 8 --block 0", "at least one thread"),
        ("kernels-v5.co", "reverse"),
        (
            "kernels-v5.co saxpy --arch gfx942",
            "does not run on gfx942",
        ),
        ("kernels.hip saxpy", "neither an ELF"),
    ] {
        let output = run(arguments);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success() && message.contains(cause),
            "{message}"
        );
    }
}

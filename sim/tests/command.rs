//! `cargo sim`, as it is typed.

use std::process::{Command, Output};

fn sim(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cargo-rocm-sim"));
    command.args(arguments);
    command
}

#[track_caller]
fn fails_with(command: &mut Command, words: &str) {
    let Output { status, stderr, .. } = command.output().unwrap();
    let message = String::from_utf8_lossy(&stderr);
    assert!(!status.success() && message.contains(words), "{message}");
}

#[test]
fn a_program_gets_its_arguments_as_typed_and_keeps_its_status() {
    let script = r#"read id < /sys/class/drm/card3/device/device; echo "$id $0 $*"; exit 9"#;
    let words = ["exec", "sh", "-c", script, "--help", "--", "--node"];
    let output = sim(&["--node", "Mixed"]).args(words).output().unwrap();
    assert_eq!(output.status.code(), Some(9), "{output:?}");
    assert_eq!(output.stdout, b"0x744c --help -- --node\n");

    let output = sim(&["exec", "basename", "--help"]).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("SUFFIX"));
}

#[test]
fn a_mistake_is_named() {
    fails_with(&mut sim(&["--rocm", "trixy", "fetch"]), "trixie");
    fails_with(&mut sim(&["--node", "mix", "exec", "true"]), "mixed");
    fails_with(&mut sim(&["exec", "no-such-program"]), "no-such-program");
    fails_with(
        &mut sim(&["run", "--node=mixed"]),
        "put --node before `run`",
    );
}

#[test]
fn a_library_that_cannot_be_added_is_named() {
    let cache = tempfile::tempdir().unwrap();
    for tree in ["conda-6.3", "forky"] {
        let dir = cache.path().join("rocm-safe/trees").join(tree);
        std::fs::create_dir_all(&dir).unwrap();
        std::fs::write(dir.join(".complete"), "").unwrap();
    }
    let refused = |tree: &str, with: &[&str], words: &str| {
        let mut command = sim(&["--rocm", tree]);
        command.args(with).arg("fetch");
        fails_with(command.env("XDG_CACHE_HOME", cache.path()), words);
    };
    let no_rccl = "forky has no rccl: choose one of trixie, experimental";
    refused("forky", &["--with", " rocBLAS , RCCL"], no_rccl);
    refused("forky", &["--with", "rocblas,", "Rccl"], no_rccl);
    refused("forky", &["--with=rocblas", "--with=rccl"], no_rccl);
    refused("conda-6.3", &["--with=rocrand"], "has no rocrand");
    refused("trixie", &["--with=nccl"], "rocblas, rocrand, rccl");
    let directory = cache.path().to_str().unwrap();
    refused(directory, &["--with=rccl"], "only to a tree from Debian");
}

#[test]
fn with_nothing_to_fetch_with_it_says_what_to_install() {
    let empty = tempfile::tempdir().unwrap();
    let mut command = sim(&["fetch"]);
    command.env_clear().env("PATH", empty.path());
    fails_with(command.env("HOME", empty.path()), "install micromamba");
}

#[track_caller]
fn says(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn cargo_can_call_it_as_a_subcommand() {
    assert_eq!(
        says(&mut sim(&["rocm-sim", "exec", "echo", "rocm-sim"])),
        "rocm-sim\n"
    );
}

#[test]
fn grandchildren_are_on_the_node_and_know_their_own_program() {
    let script = "sh -c 'cat /sys/class/drm/card3/device/device; readlink /proc/self/exe'";
    let said = says(&mut sim(&["--node", "mixed", "exec", "sh", "-c", script]));
    assert!(
        said.starts_with("0x744c\n") && said.ends_with("/readlink\n"),
        "{said}"
    );
}

#[test]
fn a_child_can_be_rustc_or_the_program_itself() {
    let script = "rustc --version && exec /proc/self/exe -c 'echo again'";
    let said = says(&mut sim(&["exec", "sh", "-c", script]));
    assert!(
        said.starts_with("rustc 1.") && said.ends_with("again\n"),
        "{said}"
    );
}

#[test]
fn a_c_program_links_to_hip_and_runs_as_a_child() {
    let scratch = tempfile::tempdir().unwrap();
    let source = "#include <stdio.h>
        int hipGetDeviceCount(int*);
        int main(void) { int n = 0, status = hipGetDeviceCount(&n); printf(\"%d\", n); return status; }";
    std::fs::write(scratch.path().join("count.c"), source).unwrap();
    let script = "cc count.c -lamdhip64 -Wl,--allow-shlib-undefined -o count && ./count";
    let mut command = sim(&["--node", "twohives", "exec", "sh", "-c", script]);
    assert_eq!(says(command.current_dir(&scratch)), "4");
}

#[test]
fn off_a_node_the_controls_say_so() {
    let error = rocm_sim::hold_next().unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::Unsupported);
    assert!(error.to_string().contains("cargo rocm-sim"));
}

#[test]
fn a_script_on_a_users_node_fails_and_mends_a_sensor() {
    let scratch = tempfile::tempdir().unwrap();
    let node = "[[gpu]]\nboard = 'MI300X'\nsensors.utilization = 77";
    std::fs::write(scratch.path().join("Node.toml"), node).unwrap();
    let script = r#"load() { LC_ALL=C cat /sys/class/drm/card0/device/gpu_busy_percent 2>&1; }
        "$0" sensor 0 utilization EBUSY; load; "$0" sensor 0 utilization ok; load"#;
    let mut command = sim(&["--node", "Node.toml", "exec", "sh", "-c", script]);
    let said = says(
        command
            .arg(env!("CARGO_BIN_EXE_cargo-rocm-sim"))
            .current_dir(&scratch),
    );
    assert!(said.ends_with("busy\n77\n"), "{said}");
    fails_with(
        &mut sim(&["sensor", "0", "power", "EIO"]),
        "not on the simulator",
    );
}

#[test]
fn the_users_own_sdk_is_left_in_place() {
    const SDK: &str = "ROCM_SAFE_ROCPROFILER_SDK";
    let seen = |options: &[&str], file: &str| {
        let mut command = sim(options);
        let command = command.args(["exec", "printenv", SDK]).env(SDK, file);
        String::from_utf8(command.output().unwrap().stdout).unwrap()
    };
    assert_eq!(seen(&[], "/opt/sdk.so"), "/opt/sdk.so\n");
    assert_eq!(seen(&["--sdk"], "/opt/sdk.so"), "/opt/sdk.so\n");
    assert!(seen(&["--sdk"], "").contains("rocprofiler_sdk"));
}

#[test]
fn an_option_turns_the_sanitizer_off() {
    let words = ["--no-sanitizer", "exec", "printenv", "ROCM_SIM_SANITIZER"];
    assert_eq!(says(&mut sim(&words)), "0\n");
}

#[test]
fn the_users_own_cache_of_kernels_is_left_in_place() {
    const CACHE: &str = "AMD_COMGR_CACHE_DIR";
    let seen = |theirs: &str| says(sim(&["exec", "printenv", CACHE]).env(CACHE, theirs));
    assert_eq!(seen("/var/kernels"), "/var/kernels\n");
    assert!(seen("").ends_with("rocm-safe/comgr\n"));
}

#[test]
fn a_boards_name_is_a_node() {
    let script = "cat /sys/class/drm/card*/device/device";
    let mut command = sim(&["--node", "Radeon RX 9070 XT", "exec", "sh", "-c", script]);
    assert_eq!(says(&mut command), "0x7550\n");
}

#[test]
fn a_build_finds_hips_headers_and_version_through_hipconfig() {
    let scratch = tempfile::tempdir().unwrap();
    let source = r#"#include <hip/hip_runtime_api.h>
        #include <stdio.h>
        int main(void) {
            int v = 0, status = hipRuntimeGetVersion(&v);
            printf("%d.%d.%d-", v / 10000000, v / 100000 % 100, v % 100000);
            return status;
        }"#;
    std::fs::write(scratch.path().join("v.c"), source).unwrap();
    let script = "unset CPATH LIBRARY_PATH; test -f $ROCM_PATH/include/hip/hip_runtime.h &&
        cc v.c $(hipconfig --cpp_config) -L$(hipconfig -R)/lib -lamdhip64 \
        -Wl,--allow-shlib-undefined && ./a.out && echo && hipconfig --version";
    let said = says(sim(&["exec", "sh", "-c", script]).current_dir(&scratch));
    let (by_hip, by_hipconfig) = said.split_once('\n').unwrap();
    assert!(by_hipconfig.starts_with(by_hip), "{said}");
}

#[test]
fn a_download_prints_one_line_unless_it_fails() {
    let fetch = |ending: &str| {
        let home = tempfile::tempdir().unwrap();
        let client = home.path().join("micromamba");
        let script = format!("#!/bin/sh\necho solving; echo linking >&2; {ending}");
        // Written by another process: a file that one of our forks has open cannot be executed.
        let write = r#"printf %s "$1" > "$0"; chmod +x "$0""#;
        says(
            Command::new("sh")
                .args(["-c", write])
                .arg(client)
                .arg(script),
        );
        let mut command = sim(&["fetch"]);
        command.env_clear().env("PATH", home.path());
        let output = command.env("HOME", home.path()).output().unwrap();
        String::from_utf8(output.stderr).unwrap()
    };
    let said = fetch(r#"while [ "$1" != --prefix ]; do shift; done; /bin/mkdir -p "$2/include""#);
    assert!(
        said.starts_with("Fetching") && said.lines().count() == 1,
        "{said}"
    );
    assert!(fetch("exit 1").contains("solving\nlinking"));
}

//! The example `data_parallel`.

use std::fs;
use std::io::{BufRead, BufReader, Lines, Read};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdout, Command, Stdio};

use rocm_sim::Machine;

use crate::{Killed, LONG};

const LIBRARIES: &str = "rocblas,rocrand,rccl";
const LOG: &str = "rccl.log";

/// The weights on the line that starts with `label`.
fn weights(text: &str, label: &str) -> Vec<f32> {
    let line = text.lines().find_map(|line| line.strip_prefix(label));
    serde_json::from_str(line.unwrap_or_else(|| panic!("no {label} in\n{text}"))).unwrap()
}

#[track_caller]
fn assert_fitted(text: &str, rank: usize) {
    let (found, alone) = (
        weights(text, &format!("rank {rank} of 2:")),
        weights(text, "one GPU:"),
    );
    assert_eq!(found.len(), 4);
    for ((found, alone), truth) in found.iter().zip(alone).zip([2.0, -3.0, 0.5, 1.0]) {
        assert!(
            (found - alone).abs() < 2e-4 && (found - truth).abs() < 0.06,
            "{text}"
        );
    }
}

#[test]
#[ignore = "needs rocBLAS, rocRAND and RCCL: ROCM_SIM_TREE=trixie or experimental"]
fn two_gpus_find_the_weights_of_one() {
    let setup = harness::on("mi210x2").with(LIBRARIES);
    let text = harness::stdout(&setup.example("data_parallel", &[]));
    (0..2).for_each(|rank| assert_fitted(&text, rank));
}

/// The example on a node of its own, which shares no memory with the other's.
struct Rank {
    process: Killed,
    lines: Lines<BufReader<ChildStdout>>,
    node: Machine,
}

impl Rank {
    fn start(rank: &str, meet: &str, steps: &str) -> Self {
        let tree = harness::tree().clone().with(LIBRARIES).unwrap();
        let node = Machine::new(tree, "mi210x2").unwrap();
        let program = rocm_sim::build_example("data_parallel").unwrap();
        let mut command: Command = node.command(program).unwrap();
        command.args(["--rank", rank, "--meet", meet, "--steps", steps]);
        command.envs([("NCCL_DEBUG", "INFO"), ("NCCL_DEBUG_SUBSYS", "INIT")]);
        // On standard output, it would come in pieces that end within a line.
        command.env("NCCL_DEBUG_FILE", node.root().join(LOG));
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        // SAFETY: `alarm` is safe between fork and exec. It ends a rank that hangs.
        unsafe {
            command.pre_exec(|| {
                libc::alarm(LONG.as_secs() as u32);
                Ok(())
            })
        };
        let mut process = Killed(command.spawn().unwrap());
        let lines = BufReader::new(process.0.stdout.take().unwrap()).lines();
        Self {
            process,
            lines,
            node,
        }
    }

    fn pair(steps: &str) -> [Self; 2] {
        let mut first = Self::start("0", "127.0.0.1:0", steps);
        let second = Self::start("1", &first.wait_for("rank 0 waits at "), steps);
        [first, second]
    }

    /// The rest of the first line that starts so.
    fn wait_for(&mut self, start: &str) -> String {
        let rest = |line: String| Some(line.strip_prefix(start)?.to_owned());
        let found = self.lines.by_ref().flatten().find_map(rest);
        found.unwrap_or_else(|| panic!("no {start:?}: {:?}", self.finish()))
    }

    /// The exit code, the remaining output, and the errors.
    fn finish(&mut self) -> (Option<i32>, String, String) {
        let text = Vec::from_iter(self.lines.by_ref().flatten()).join("\n");
        let (child, mut errors) = (&mut self.process.0, String::new());
        child
            .stderr
            .take()
            .unwrap()
            .read_to_string(&mut errors)
            .unwrap();
        (child.wait().unwrap().code(), text, errors)
    }
}

#[test]
#[ignore = "needs rocBLAS, rocRAND and RCCL: ROCM_SIM_TREE=trixie or experimental"]
fn two_processes_find_them_over_sockets() {
    for (number, rank) in Rank::pair("12").iter_mut().enumerate() {
        let (code, text, errors) = rank.finish();
        assert_eq!(code, Some(0), "{text}\n{errors}");
        assert_fitted(&text, number);
        let log = fs::read_to_string(rank.node.root().join(LOG)).unwrap();
        let links = Vec::from_iter(log.lines().filter(|line| line.contains("] via ")));
        let are_sockets = links.iter().all(|line| line.contains("via NET/Socket"));
        assert!(!links.is_empty() && are_sockets, "{log}");
    }
}

#[test]
#[ignore = "needs rocBLAS, rocRAND and RCCL: ROCM_SIM_TREE=trixie or experimental"]
fn when_one_process_is_killed_the_other_ends_with_an_error() {
    let [mut first, mut second] = Rank::pair("100000");
    second.wait_for("step 2:");
    drop(second);
    let (code, _, errors) = first.finish();
    assert_eq!(code, Some(1), "{errors}");
    assert!(
        errors.contains("failed") && errors.contains("RCCL status"),
        "{errors}"
    );
}

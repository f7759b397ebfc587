//! RCCL. It starts slowly, so each process makes many checks.

mod absent;
mod example;
mod one_process;
mod processes;

use std::process::Child;
use std::time::Duration;

use rocm_safe::hip::{self, Stream};

/// Enough for RCCL to start on a busy machine.
const LONG: Duration = Duration::from_secs(250);
const SHORT: Duration = Duration::from_millis(300);

fn streams() -> Vec<Stream> {
    let devices = hip::devices().unwrap().into_iter();
    devices.map(|gpu| gpu.create_stream().unwrap()).collect()
}

/// RCCL spins, so a failing test must not leave a rank running.
struct Killed(Child);

impl Drop for Killed {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Asserts the variant of a result's error, and some of its words.
macro_rules! fails {
    ($result:expr, $($variant:ident)|+, $words:expr) => {
        let error = $result.unwrap_err();
        let is_expected = matches!(error, $(rocm_safe::Error::$variant(_))|+);
        assert!(is_expected && error.to_string().contains($words), "{error:?}");
    };
}
use fails;

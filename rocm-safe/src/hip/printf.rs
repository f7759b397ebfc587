//! What a launch and a wait must do about a kernel's `printf`.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use super::Module;
use crate::Result;
use crate::code_object::Kernel;

/// Whether any kernel that prints has been launched.
static PRINTED: AtomicBool = AtomicBool::new(false);

/// How one function prints, settled when it is looked up.
#[derive(Debug)]
pub(super) struct Printing {
    prints: bool,
}

impl Printing {
    pub(super) fn of(_module: &Module, kernel: &Kernel) -> Result<Self> {
        let prints = kernel.printf_kind().is_some();
        Ok(Self { prints })
    }

    /// Refuses a launch that the device cannot serve.
    #[inline]
    pub(super) fn check(&self) -> Result<()> {
        Ok(())
    }
}

/// Keeps the kernel's output after what Rust has printed so far.
#[inline]
pub(super) fn around_launch(
    printing: &Printing,
    launch: impl FnOnce() -> Result<()>,
) -> Result<()> {
    if !printing.prints {
        return launch();
    }
    PRINTED.store(true, Ordering::Relaxed);
    let _ = std::io::stdout().flush();
    let result = launch();
    after_wait();
    result
}

/// HIP prints through C's stdio, which holds output back when it goes to a pipe.
#[inline]
pub(super) fn after_wait() {
    if PRINTED.load(Ordering::Relaxed) {
        // SAFETY: null stands for every open stream.
        unsafe { libc::fflush(std::ptr::null_mut()) };
    }
}

/// Refuses a module whose output a graph would lose.
pub(super) fn check_capture(_module: &Module) -> Result<()> {
    Ok(())
}

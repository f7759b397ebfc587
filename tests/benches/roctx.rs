//! What a range costs with no profiler: `cargo sim --rocm roctx bench --bench roctx`.

use std::hint::black_box;

use harness::bench::{ratio, report, time};
use rocm_loader::LoadErrorKind;
use rocm_safe::trace;

const ROUNDS: usize = 101;
const RANGES: usize = 10_000;

fn main() -> anyhow::Result<()> {
    let roctx = match rocprofiler_sys::Roctx::load() {
        Err(error) if error.kind() == LoadErrorKind::NotFound => {
            eprintln!("range is not measured: {error}");
            eprintln!("On the simulator: cargo sim --rocm roctx bench --bench roctx");
            return Ok(());
        }
        roctx => roctx?,
    };
    let ours = || time(RANGES, || drop(trace::range(black_box("forward pass"))));
    // A Rust program that calls ROCTx itself must make a C string too.
    let raw = || {
        time(RANGES, || {
            let text = std::ffi::CString::new(black_box("forward pass")).unwrap();
            // SAFETY: the text is a C string.
            unsafe { black_box((roctx.roctxRangePushA(text.as_ptr()), roctx.roctxRangePop())) }
                .0
                .unwrap();
        })
    };
    report("range", ratio(ROUNDS, ours, raw));
    Ok(())
}

//! HIP's own cases. Each count is predicted by the calculator, and then found by running.

use rocm_safe::Error;
use rocm_safe::hip::{Device, LaunchConfig, Limit, Module};
use rocm_safe::printf::{Argument, Buffer, Format, Kind};

use crate::{load, printed};

const TEXT: &str = "Fifty-five bytes of text make a record of 68 bytes here";

/// Each thread reports how many of its calls returned 0, how many -1, and the first that failed.
fn module(arguments: &str) -> Module {
    let source = format!(
        r#"extern "C" __global__ void calls(int* out, int n) {{
            int zero = 0, minus_one = 0, first = -1;
            for (int i = 0; i < n; i++) {{
                int result = printf({arguments});
                zero += result == 0;
                if (result == -1 && minus_one++ == 0) first = i;
            }}
            out += 3 * (blockIdx.x * blockDim.x + threadIdx.x);
            out[0] = zero, out[1] = minus_one, out[2] = first;
        }}"#
    );
    load(&source, Kind::Buffered)
}

/// Launches, and checks the totals against the prediction. Gives thread 0's first failure.
fn launch(module: &Module, record: usize, (grid, block): (u32, u32), calls: u32) -> i32 {
    let (device, threads) = (module.device(), grid * block);
    let buffer = device.printf_buffer().unwrap();
    let budget = buffer.budget(record, threads.into(), calls.into()).unwrap();

    let stream = device.default_stream();
    let mut out = stream.alloc::<[i32; 3]>(threads as usize).unwrap();
    let (function, config) = (module.function("calls"), LaunchConfig::new(grid, block));
    // SAFETY: there are three counts for each thread.
    unsafe { function.unwrap().launch(&stream, config, (&mut out, calls)) }.unwrap();
    let out = stream.download(&out).unwrap();
    let total = |column: usize| out.iter().map(|row| row[column] as u64).sum::<u64>();
    assert_eq!((total(0), total(1)), (budget.succeeded(), budget.dropped()));
    out[0][2]
}

fn record(format: &str, arguments: &[Argument]) -> usize {
    Format::parse(format)
        .unwrap()
        .record_bytes(arguments)
        .unwrap()
}

/// Prints `text` through `%s`, and gives how many times it came out.
fn copies(
    text: &str,
    shape: (u32, u32),
    calls: u32,
    launches: u32,
    first_failure: Option<i32>,
) -> usize {
    let output = printed(harness::any_gpu(), || {
        let module = module(&format!(r#""%s", "{text}""#));
        for _ in 0..launches {
            let first = launch(&module, record("%s", &[text.into()]), shape, calls);
            assert!(
                first_failure.is_none_or(|expected| expected == first),
                "{first}"
            );
        }
    });
    let count = output.len() / text.len();
    assert!(output == text.repeat(count), "the output is garbled");
    count
}

#[test]
fn hello_world_returns_zero() {
    let output = printed(harness::any_gpu(), || {
        let module = module(r#""Hello World\n""#);
        assert_eq!(launch(&module, record("Hello World\n", &[]), (1, 1), 1), -1);
    });
    assert_eq!(output, "Hello World\n");
}

#[test]
fn only_the_call_past_the_end_fails() {
    assert_eq!(TEXT.len(), 55);
    assert_eq!(copies(TEXT, (1, 1), 61_681, 1, Some(61_680)), 61_680);
}

#[test]
fn two_full_blocks_lose_nothing() {
    assert_eq!(copies(TEXT, (2, 1024), 1, 1, Some(-1)), 2048);
}

#[test]
fn each_launch_has_the_whole_buffer() {
    // 12 + 2,040 bytes, of which 2,044 fill the buffer to the last byte.
    assert_eq!(2044 * 2052, Buffer::default().usable_bytes());
    let text = "x".repeat(2039);
    assert_eq!(copies(&text, (1, 1), 2044, 15, Some(-1)), 15 * 2044);
}

#[test]
fn threads_that_do_not_fit_are_dropped() {
    assert_eq!(copies(&"y".repeat(2039), (3, 1024), 1, 1, None), 2044);
}

#[test]
fn the_smallest_record_fits_one_time_fewer_than_division_says() {
    let output = printed(harness::any_gpu(), || {
        let first = launch(&module(r#"".""#), record(".", &[]), (1, 1), 349_525);
        assert_eq!(first, 349_524);
    });
    assert_eq!(output.len(), 349_524);
}

#[test]
fn the_size_changes_only_if_hip_says_so() {
    harness::any_gpu().run(|| {
        let device = Device::new(0).unwrap();
        assert_eq!(device.printf_buffer().unwrap().bytes(), 4_194_304);
        let bytes = match device.set_limit(Limit::PrintfFifoSize, 8 << 20) {
            Ok(()) => 8 << 20,
            Err(error @ Error::NotSupported(_)) => {
                assert_eq!(error.status().unwrap().code(), 215);
                4_194_304
            }
            Err(error) => panic!("{error}"),
        };
        assert_eq!(device.printf_buffer().unwrap().bytes(), bytes);
    });
}

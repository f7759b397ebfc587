//! The blocks of a `MemoryPool`, which HSA does not know of.

use rocm_safe::hip::{DeviceAddress, DeviceBuffer, LaunchConfig, MemoryPool, Stream};

use super::raw;

const SOURCE: &str = r#"extern "C" __global__ void fill(int* x) { x[threadIdx.x] = 7; }"#;

/// `body` gets a function that launches so many threads to fill the memory at an address.
fn with_pool(body: impl FnOnce(&MemoryPool, &Stream, &dyn Fn(*const i32, u32))) {
    let (module, stream) = crate::load(0, SOURCE);
    let kernel = module.function("fill").unwrap();
    let fill = |address: *const i32, threads: u32| {
        let (config, address) = (LaunchConfig::new(1, threads), DeviceAddress::new(address));
        // SAFETY: the kernel stays within the pool's memory.
        unsafe { kernel.launch(&stream, config, (address,)) }.unwrap();
    };
    body(&stream.device().create_pool().unwrap(), &stream, &fill);
    stream.synchronize().unwrap();
}

fn alloc(pool: &MemoryPool, stream: &Stream, len: usize) -> (DeviceBuffer<i32>, *const i32) {
    let buffer = pool.alloc(stream, len).unwrap();
    let address = buffer.device_ptr(stream).unwrap();
    (buffer, address)
}

fn reports(words: &str, body: impl FnOnce(&MemoryPool, &Stream, &dyn Fn(*const i32, u32))) {
    if let Some(output) = harness::on("mi210x2").output(|| with_pool(body)) {
        let report = raw::report(&output);
        assert!(
            report.contains(words) && report.contains("at kernel.hip:1\n"),
            "{report}"
        );
    }
}

#[test]
fn an_overrun_towards_the_next_block_is_reported() {
    reports(
        "0 bytes past the end of the nearest allocation, of 256 bytes",
        |pool, stream, fill| {
            let blocks = [(); 2].map(|()| alloc(pool, stream, 64));
            fill(blocks[0].1, 65);
            stream.synchronize().unwrap();
        },
    );
}

#[test]
fn a_launch_after_the_drop_is_reported() {
    reports("use after free: write", |pool, stream, fill| {
        let (_, address) = alloc(pool, stream, 64);
        fill(address, 1);
    });
}

#[test]
fn a_kernel_that_was_launched_before_the_drop_may_use_the_block() {
    harness::on("mi210x2").run(|| {
        with_pool(|pool, stream, fill| {
            let (large, address) = alloc(pool, stream, 500);
            let hold = harness::sim::hold_next();
            fill(address, 500);
            hold.wait_until_caught();
            drop(large);
            let (small, reused) = alloc(pool, stream, 3);
            assert_eq!(reused, address);
            drop(hold);
            assert_eq!(stream.download(&small).unwrap(), [7; 3]);
        })
    });
}

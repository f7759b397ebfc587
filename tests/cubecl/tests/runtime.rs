//! What CubeCL's own tests leave out: failures, waiting, streams, timing and the cache.
//!
//! They stall the GPU and measure the process, so run them with `--test-threads=1`.

mod usage;

use std::process::Command;
use std::task::{Context, Waker};
use std::time::Duration;
use std::{env, fs, thread};

use cubecl_core::future::block_on;
use cubecl_core::prelude::*;
use cubecl_core::server::{ExecutionMode, KernelArguments};
use cubecl_core::{
    self as cubecl,
    ir::{ElemType, StorageType, UIntKind},
};
use cubecl_runtime::compiler::{CompilationError, Compiler, CubeTask};
use cubecl_tests::{add, first};
use half::{bf16, f16};
use rocm_safe_cubecl::{RocmDevice, RocmRuntime};

fn gpu(index: u16) -> ComputeClient<RocmRuntime> {
    RocmRuntime::client(&RocmDevice::new(index))
}

#[track_caller]
fn fails<T>(result: Result<T, impl ToString>, words: &str) {
    let message = result.err().expect("it should fail").to_string();
    assert!(message.contains(words), "{message}");
}

/// Runs one test of this file in a new process.
fn child(test: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command
        .args([test, "--exact", "--nocapture"])
        .env("IS_CHILD", "1");
    command
}

#[test]
fn no_rocm_and_no_gpu_are_errors_at_the_first_read() {
    let read = |client: ComputeClient<RocmRuntime>| {
        let x = client.create_from_slice(&[0; 4]);
        add(&client, &x, 1);
        client.read_one(x)
    };
    if env::var_os("IS_CHILD").is_some() {
        return println!("{}", read(gpu(0)).unwrap_err());
    }
    fails(read(gpu(9)), "there is no GPU 9");
    let empty = tempfile::tempdir().unwrap();
    for (variable, value, words) in [
        ("ROCM_PATH", empty.path().to_str().unwrap(), "libamdhip64"),
        ("HIP_VISIBLE_DEVICES", "-1", "HIP_VISIBLE_DEVICES"),
    ] {
        let mut child = child("no_rocm_and_no_gpu_are_errors_at_the_first_read");
        let output = child.env(variable, value).output().unwrap();
        let said = String::from_utf8_lossy(&output.stdout);
        assert!(
            output.status.success() && said.contains(words),
            "{output:?}"
        );
    }
}

/// A kernel that is written in C++.
struct Source(&'static str);

impl KernelMetadata for Source {
    fn id(&self) -> KernelId {
        KernelId::new::<Self>().info(self.0)
    }

    fn address_type(&self) -> StorageType {
        ElemType::UInt(UIntKind::U32).into()
    }
}

impl<C: Compiler> CubeTask<C> for Source {
    fn compile(
        &self,
        _: &mut C,
        _: &C::CompilationOptions,
        _: ExecutionMode,
        _: StorageType,
    ) -> Result<CompiledKernel<C>, CompilationError> {
        Ok(CompiledKernel {
            entrypoint_name: "k".into(),
            debug_name: None,
            source: format!(r#"extern "C" __global__ void k(int* x) {{ {} }}"#, self.0),
            repr: None,
            cube_dim: CubeDim::new_single(),
            debug_info: None,
        })
    }
}

fn run(client: &ComputeClient<RocmRuntime>, body: &'static str) -> cubecl::server::Handle {
    let x = client.empty(4);
    let arguments = KernelArguments::new().with_buffer(x.clone().binding());
    client.launch(Box::new(Source(body)), CubeCount::new_single(), arguments);
    x
}

#[test]
fn a_kernel_that_does_not_compile_is_an_error_with_the_log() {
    let client = gpu(0);
    let unwritten = run(&client, "*x = no_such_name;");
    let (elsewhere, copy) = (client.clone(), unwritten.clone());
    let other_stream = thread::spawn(move || elsewhere.read_one(copy).map(drop));
    fails(other_stream.join().unwrap(), "no_such_name");
    fails(client.read_one(unwritten), "no_such_name");
    assert_eq!(first(&client, &run(&client, "*x = 7;")), 7);
}

#[test]
fn memory_that_runs_out_is_an_error_and_comes_back() {
    let client = gpu(0);
    let quarter = client.properties().memory.max_page_size as usize;
    fails(
        client.read_one(client.empty(quarter + 1)),
        "a quarter of the GPU's memory",
    );
    let all = [(); 5].map(|()| client.empty(quarter));
    fails(client.flush(), "out of memory");
    add(&client, &all[4], 1);
    fails(client.flush(), "had no room");
    drop(all);
    // These take a page of another size, for which the unused ones must be freed.
    let _held = [(); 14].map(|()| client.empty(quarter / 4));
    client.flush().unwrap();
    drop(_held);
    client.memory_cleanup();
    assert_eq!(client.memory_usage().unwrap().bytes_reserved, 0);
}

#[test]
fn a_read_awaits_and_another_stream_sees_the_write() {
    let client = gpu(0);
    let x = client.create_from_slice(u32::as_bytes(&[1]));
    add(&client, &x, 1);
    block_on(client.sync()).unwrap();

    let hold = rocm_sim::hold_next().unwrap();
    add(&client, &x, 1);
    let mut read = Box::pin(client.read_async(vec![x.clone()]));
    hold.wait_until_caught();
    let mut context = Context::from_waker(Waker::noop());
    assert!(read.as_mut().poll(&mut context).is_pending());
    thread::scope(|scope| {
        let other = scope.spawn(|| (add(&client, &x, 10), first(&client, &x)).1);
        thread::sleep(Duration::from_millis(100));
        drop(hold);
        assert_eq!(other.join().unwrap(), 13);
    });
    assert_eq!(u32::from_bytes(&block_on(read).unwrap()[0]), [3]);
}

#[test]
fn large_and_pitched_tensors_are_read_whole() {
    let client = gpu(0);
    let data = Vec::from_iter(0..(17u32 << 18));
    let x = client.create_from_slice(u32::as_bytes(&data));
    assert!(u32::from_bytes(&client.read_one_unchecked(x.clone())) == data);
    let read = |shape: [usize; 2], strides: [usize; 2]| {
        let tensor = x.clone().copy_descriptor(shape.into(), strides.into(), 4);
        let bytes = block_on(client.read_one_tensor_async(tensor));
        bytes.map(|bytes| u32::from_bytes(&bytes).to_vec())
    };
    assert_eq!(read([2, 3], [8, 1]).unwrap(), [0, 1, 2, 8, 9, 10]);
    assert_eq!(read([3, 1], [4, 1]).unwrap(), [0, 4, 8]);
    assert_eq!(read([0, 3], [3, 1]).unwrap(), [0; 0]);
    fails(read([2, 3], [1, 2]), "strides are not supported");
}

#[test]
fn two_threads_copy_between_gpus_at_once() {
    let copy = |from: u16, start: u32| {
        let (mut source, destination) = (gpu(from), gpu(1 - from));
        for value in start..start + 20 {
            let x = source.create_from_slice(u32::as_bytes(&[value]));
            let y = source.to_client(x, &destination, ElemType::UInt(UIntKind::U32));
            assert_eq!(first(&destination, &y), value);
        }
    };
    thread::scope(|scope| {
        for (from, start) in [(0, 0), (0, 100), (1, 200)] {
            scope.spawn(move || copy(from, start));
        }
    });
}

#[test]
fn a_profile_is_the_gpus_time() {
    let client = gpu(0);
    let x = client.create_from_slice(&[0; 4]);
    add(&client, &x, 1);
    block_on(client.sync()).unwrap();
    let (hold, stall) = (rocm_sim::hold_next().unwrap(), Duration::from_millis(50));
    thread::spawn(move || {
        hold.wait_until_caught();
        thread::sleep(stall);
    });
    let ((), time) = client.profile(|| add(&client, &x, 1), "add").unwrap();
    assert!(block_on(time.resolve()).duration() >= stall);
}

#[test]
fn a_second_process_needs_no_compiler_unless_the_cache_is_damaged() {
    if env::var_os("IS_CHILD").is_some() {
        let x = gpu(0).create_from_slice(&[0; 4]);
        add(&gpu(0), &x, 5);
        return assert_eq!(first(&gpu(0), &x), 5);
    }
    let directory = tempfile::tempdir().unwrap();
    let settings = "[compilation]\ncache = \"local\"";
    fs::write(directory.path().join("cubecl.toml"), settings).unwrap();
    let run = || {
        let mut child = child("a_second_process_needs_no_compiler_unless_the_cache_is_damaged");
        assert!(child.current_dir(&directory).status().unwrap().success());
        let files = fs::read_dir(directory.path().join("rocm-safe-kernels")).unwrap();
        let [file] = &Vec::from_iter(files.flatten())[..] else {
            panic!("there is one kernel")
        };
        (file.path(), file.metadata().unwrap().modified().unwrap())
    };
    let (file, written) = run();
    assert_eq!(run().1, written);
    fs::write(&file, &fs::read(&file).unwrap()[..1000]).unwrap();
    run();
    assert!(file.metadata().unwrap().len() > 1000);
}

#[cube(launch)]
fn product<F: Float>(
    a: &Array<F>,
    b: &Array<F>,
    out: &mut Array<f32>,
    #[comptime] layout: cmma::MatrixLayout,
) {
    use cmma::{Matrix, MatrixIdent, MatrixLayout};
    let a = Matrix::<F>::from_slice(
        MatrixIdent::A,
        16usize,
        16usize,
        16usize,
        layout,
        &a.to_slice(),
        16,
    );
    let b = Matrix::<F>::from_slice(
        MatrixIdent::B,
        16usize,
        16usize,
        16usize,
        layout,
        &b.to_slice(),
        16,
    );
    let c = Matrix::<f32>::from_value(
        MatrixIdent::Accumulator,
        16usize,
        16usize,
        16usize,
        MatrixLayout::Undefined,
        1.0,
    );
    cmma::execute::<F, F, f32, f32>(&a, &b, &c, &c);
    cmma::store(&mut out.to_slice_mut(), &c, 16, layout);
}

fn check_product<F: Float + CubeElement>() {
    let client = gpu(0);
    let (a, b) = (
        |r: usize, c: usize| (r * 7 + c * 3) % 11,
        |r: usize, c: usize| (r * 5 + c * c) % 13,
    );
    for layout in [cmma::MatrixLayout::RowMajor, cmma::MatrixLayout::ColMajor] {
        let matrix = |element: &dyn Fn(usize, usize) -> usize| {
            Vec::from_iter((0..256).map(|at| match layout {
                cmma::MatrixLayout::RowMajor => element(at / 16, at % 16) as f32,
                _ => element(at % 16, at / 16) as f32,
            }))
        };
        let upload = |values: Vec<f32>| {
            let values = Vec::from_iter(values.into_iter().map(F::new));
            client.create_from_slice(F::as_bytes(&values))
        };
        let (out, lanes) = (
            client.empty(1024),
            client.properties().hardware.plane_size_max,
        );
        // SAFETY: each has 256 elements.
        let [x, y, z] = [upload(matrix(&a)), upload(matrix(&b)), out.clone()]
            .map(|it| unsafe { ArrayArg::from_raw_parts(it, 256) });
        product::launch::<F, _>(
            &client,
            CubeCount::new_single(),
            CubeDim::new_1d(lanes),
            x,
            y,
            z,
            layout,
        );
        let expected = matrix(&|r, c| 1 + (0..16).map(|k| a(r, k) * b(k, c)).sum::<usize>());
        assert_eq!(f32::from_bytes(&client.read_one_unchecked(out)), expected);
    }
}

#[test]
fn matrix_instructions_give_the_product() {
    check_product::<f16>();
    check_product::<bf16>();
}

#[test]
fn ten_thousand_steps_leave_the_process_flat() {
    let (client, mut step) = (gpu(0), 0);
    usage::assert_flat(10, || {
        for _ in 0..1000 {
            step += 1;
            let x = client.create_from_slice(u32::as_bytes(&[step]));
            add(&client, &x, step);
            assert_eq!(first(&client, &x), 2 * step);
        }
    });
}

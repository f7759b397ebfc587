//! The cost of our `gemm` divided by that of the raw C call, on the real rocBLAS:
//! `cargo sim --rocm experimental --with rocblas bench --bench blas`.

use std::ptr;
use std::time::Duration;

use harness::baseline::LAUNCHES;
use harness::bench::{ratio, report, time};
use rocblas_sys::{rocblas_datatype, rocblas_gemm_algo, rocblas_operation, rocblas_status};
use rocm_safe::Error;
use rocm_safe::blas::{Blas, Layout, Matrix, MatrixMut};
use rocm_safe::hip::Device;

const ROUNDS: usize = 301;
/// Small, so that the host's share is as large as it gets.
const SIDE: usize = 8;

fn main() -> anyhow::Result<()> {
    let device = Device::new(0)?;
    let blas = match Blas::new(device) {
        Err(error @ Error::LibraryNotFound(_)) => {
            eprintln!("gemm is not measured: {error}");
            eprintln!("On the simulator: cargo sim --rocm experimental --with rocblas bench");
            return Ok(());
        }
        blas => blas?,
    };
    let stream = device.create_stream()?;
    let [a, b, mut c] = [(); 3].map(|()| stream.alloc_zeroed::<f32>(SIDE * SIDE).unwrap());
    let [raw_a, raw_b] = [&a, &b].map(|it| it.device_ptr(&stream).unwrap().cast());
    let raw_c = c.device_ptr_mut(&stream)?.cast();
    let round = |call: &mut dyn FnMut()| -> Duration {
        let time = time(LAUNCHES, call);
        stream.synchronize().unwrap();
        time
    };

    let (library, mut handle) = (rocblas_sys::load()?, ptr::null_mut());
    let success = Ok(rocblas_status::rocblas_status_success);
    // As large as ours, since rocBLAS looks its kernel up by that too.
    let mut workspace = stream.alloc::<u8>(33 << 20)?;
    let (start, bytes) = (workspace.device_ptr_mut(&stream)?.cast(), workspace.len());
    // SAFETY: the pointer is to a local, and the stream and the workspace live to the end.
    unsafe {
        assert_eq!(library.rocblas_create_handle(&mut handle), success);
        assert_eq!(library.rocblas_set_stream(handle, stream.as_raw()), success);
        assert_eq!(library.rocblas_set_workspace(handle, start, bytes), success);
    }
    let mut raw = || {
        let (plain, single) = (
            rocblas_operation::rocblas_operation_none,
            rocblas_datatype::rocblas_datatype_f32_r,
        );
        let [alpha, beta] = [&1.0f32, &0.0].map(|it| ptr::from_ref(it).cast());
        let (n, algorithm) = (SIDE as i32, rocblas_gemm_algo::rocblas_gemm_algo_standard);
        // SAFETY: the buffers hold such matrices, and have work on this stream only.
        let status = unsafe {
            library.rocblas_gemm_ex(
                handle, plain, plain, n, n, n, alpha, raw_a, single, n, raw_b, single, n, beta,
                raw_c, single, n, raw_c, single, n, single, algorithm, 0, 0,
            )
        };
        assert_eq!(status, success);
    };

    // The layouts are checked anew for each call.
    let mut ours = || {
        let layout = std::hint::black_box(Layout::column_major(SIDE, SIDE));
        let a = Matrix::new(&a, layout).unwrap();
        let b = Matrix::new(&b, layout).unwrap();
        let c = MatrixMut::new(&mut c, layout).unwrap();
        blas.gemm(&stream, 1.0, a, b, 0.0, c).unwrap();
    };
    report(
        "gemm",
        ratio(ROUNDS, || round(&mut ours), || round(&mut raw)),
    );
    Ok(())
}

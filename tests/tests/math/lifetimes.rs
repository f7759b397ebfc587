//! The libraries' work among ours: other streams, threads and GPUs, captures, and an exit.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use harness::sim;
use rocm_safe::Result;
use rocm_safe::blas::{Blas, Layout, Matrix, MatrixMut};
use rocm_safe::hip::{DeviceBuffer, Stream};
use rocm_safe::rand::Generator;

use crate::support::{LIBRARIES, refused, start};

const A: [f32; 4] = [1.0, 2.0, 3.0, 4.0];
const SQUARED: [f32; 4] = [7.0, 10.0, 15.0, 22.0];

pub fn square(
    blas: &Blas,
    stream: &Stream,
    a: &DeviceBuffer<f32>,
    c: &mut DeviceBuffer<f32>,
) -> Result<()> {
    let layout = Layout::row_major(2, 2);
    let a = Matrix::new(a, layout)?;
    blas.gemm(stream, 1.0, a, a, 0.0, MatrixMut::new(c, layout)?)
}

#[test]
#[ignore = "needs rocBLAS: ROCM_SIM_TREE=trixie or experimental"]
fn products_are_captured_ordered_and_waited_for() {
    let output = harness::on("mi210x2").with(LIBRARIES).output(|| {
        // First, so that rocBLAS reads its kernels in the capture.
        a_graph_outlives_the_handle();
        let (blas, stream) = start(0);
        another_stream_waits(&blas, &stream);
        threads_share_a_handle(&blas);
        a_graph_keeps_its_own_arguments(&blas, &stream);
        each_gpu_has_its_own(&blas, &stream);
        crate::wide::strides_reach_past_32_bits(&blas, &stream);
        leave_work_for_the_exit(blas, stream);
    });
    let text = harness::stdout(&output.unwrap());
    assert!(text.contains("done by then: true"), "{text}");
}

fn a_graph_outlives_the_handle() {
    let (blas, stream) = start(0);
    let [mut a, mut c, mut sums] = [4, 4, 2].map(|len| stream.alloc_zeroed::<f32>(len).unwrap());
    let graph = stream.device().capture(|stream| {
        square(&blas, stream, &a, &mut c)?;
        blas.axpy(stream, -1.0, &a, &mut c)?;
        blas.dot(stream, &a, &c, sums.slice_mut(..1)?)?;
        blas.nrm2(stream, c.slice(..2)?, sums.slice_mut(1..)?)
    });
    let mut graph = graph.unwrap();
    stream.copy_to_device(&A, &mut a).unwrap();
    assert_eq!(stream.download(&c).unwrap(), [0.0; 4]);
    // The handle goes on from the capture's stream.
    square(&blas, &stream, &a, &mut c).unwrap();
    assert_eq!(stream.download(&c).unwrap(), SQUARED);

    let held = sim::stats().bytes;
    drop(blas);
    assert!(
        sim::stats().bytes > held - (32 << 20),
        "the workspace is gone"
    );
    // SAFETY: no other thread uses the buffers.
    unsafe { graph.launch(&stream) }.unwrap();
    assert_eq!(stream.download(&c).unwrap(), [6.0, 8.0, 12.0, 18.0]);
    assert_eq!(stream.download(&sums).unwrap(), [130.0, 10.0]);
    drop(graph);
    assert!(
        sim::stats().bytes < held - (30 << 20),
        "the workspace is left"
    );
}

fn another_stream_waits(blas: &Blas, stream: &Stream) {
    let [before, after] = [(); 2].map(|()| stream.device().create_stream().unwrap());
    let source = stream.upload(&A).unwrap();
    let [mut a, mut c, mut copy] = [(); 3].map(|()| stream.alloc_zeroed::<f32>(4).unwrap());
    let mut sum = stream.alloc::<f32>(1).unwrap();
    stream.synchronize().unwrap();

    let hold = sim::hold_next();
    before.copy(&source, &mut a).unwrap();
    hold.wait_until_caught();
    square(blas, stream, &a, &mut c).unwrap();
    after.copy(&c, &mut copy).unwrap();
    // This shares nothing with those but the workspace.
    let last = stream.device().create_stream().unwrap();
    blas.dot(&last, &source, &source, &mut sum).unwrap();
    std::thread::sleep(Duration::from_millis(300));
    assert!(
        [stream, &after, &last]
            .iter()
            .all(|it| !it.is_complete().unwrap())
    );
    drop(hold);
    assert_eq!(after.download(&copy).unwrap(), SQUARED);
    assert_eq!(last.download(&sum).unwrap(), [30.0]);
}

/// Each stream is dropped while the handle is still on it.
fn threads_share_a_handle(blas: &Blas) {
    let requests = |scale: f32| {
        for _ in 0..4 {
            let stream = blas.device().create_stream().unwrap();
            let mut x = stream.upload(&A).unwrap();
            let mut sum = stream.alloc::<f32>(1).unwrap();
            blas.scal(&stream, scale, &mut x).unwrap();
            blas.dot(&stream, &x, &x, &mut sum).unwrap();
            assert_eq!(stream.download(&sum).unwrap(), [30.0 * scale * scale]);
        }
    };
    std::thread::scope(|scope| {
        [1.0, 2.0, 3.0].map(|scale| drop(scope.spawn(move || requests(scale))))
    });
}

/// Old HIPs pass the arguments of one kernel through one place, which a graph does not lock.
fn a_graph_keeps_its_own_arguments(blas: &Blas, stream: &Stream) {
    const CALLS: usize = 2000;
    let (other, ours) = start(0);
    let mut x = ours.upload(&[1.0f32]).unwrap();
    let mut y = stream.upload(&[1.0f32; CALLS]).unwrap();
    let negate = |on: &Stream| (0..20).try_for_each(|_| other.scal(on, -1.0, &mut x));
    let mut graph = ours.device().capture(negate).unwrap();
    std::thread::scope(|scope| {
        let live = scope
            .spawn(|| (0..CALLS).try_for_each(|i| blas.scal(stream, 2.0, y.slice_mut(i..=i)?)));
        while !live.is_finished() {
            // SAFETY: the other thread has its own handle and buffer.
            unsafe { graph.launch(&ours) }.unwrap();
            ours.synchronize().unwrap();
        }
        live.join().unwrap().unwrap();
    });
    assert_eq!(stream.download(&y).unwrap(), [2.0; CALLS]);
    assert_eq!(ours.download(&x).unwrap(), [1.0]);
}

fn each_gpu_has_its_own(first: &Blas, here: &Stream) {
    let (second, there) = start(1);
    let (a, mut c) = (there.upload(&A).unwrap(), there.alloc_zeroed(4).unwrap());
    refused(square(first, &there, &a, &mut c), "handle is on GPU 0");
    refused(square(first, here, &a, &mut c), "buffer is on GPU 1");
    assert_eq!(there.download(&c).unwrap(), [0.0; 4]);
    second.axpy(&there, 1.0, &a, &mut c).unwrap();
    assert_eq!(there.download(&c).unwrap(), A);
}

/// Leaves a product queued, and a handler that stands for the destructor of a static that rocBLAS
/// makes late, when every place in our code has called it before.
fn leave_work_for_the_exit(blas: Blas, stream: Stream) {
    static DONE: AtomicU64 = AtomicU64::new(0);
    extern "C" fn report() {
        println!(
            "done by then: {}",
            sim::stats().dispatches >= DONE.load(Ordering::SeqCst)
        );
    }
    let generator = Generator::philox(stream.device(), 1).unwrap();
    let (a, mut c) = (stream.upload(&A).unwrap(), stream.alloc(4).unwrap());
    stream.synchronize().unwrap();
    DONE.store(sim::stats().dispatches + 1, Ordering::SeqCst);
    let hold = sim::hold_next();
    square(&blas, &stream, &a, &mut c).unwrap();
    hold.wait_until_caught();
    // SAFETY: the handler takes nothing.
    unsafe { libc::atexit(report) };
    std::thread::spawn(|| {
        std::thread::sleep(Duration::from_millis(300));
        drop(hold);
    });
    std::mem::forget((blas, generator, stream, a, c));
}

//! Launches whose Rust types do not suit the kernel's C++ types are refused.

use bytemuck::{Pod, Zeroable};
use half::{bf16, f16};
use harness::sim;
use rocm_safe::hip::{self, ArgumentList, DeviceAddress, LaunchConfig};
use rocm_safe::{Result, hsa};

use crate::support::*;

const SOURCE: &str = r#"
#include <hip/hip_bfloat16.h>
typedef int count;
enum class Mode : int { Fast, Exact };
struct Pair { float weight; int index; };
struct Wrapped { const float* data; };
#define TAKES(NAME, TYPE) extern "C" __global__ void NAME(TYPE it) {}
TAKES(integer, count) TAKES(mode, Mode) TAKES(flag, bool) TAKES(half_value, __half)
TAKES(pair, Pair) TAKES(vector, float2) TAKES(wrapped, Wrapped)
TAKES(floats, const float* __restrict__) TAKES(anything, const void*) TAKES(raw, const char*)
TAKES(vectors, const float4*) TAKES(halves, const __half*) TAKES(half_pairs, const __half2*)
TAKES(brains, const hip_bfloat16*) TAKES(shorts, const unsigned short*) TAKES(pairs, const Pair*)
TAKES(bytes, const uint8_t*) TAKES(table, float* const*)
extern "C" __global__ void scale(const float* x, double by, size_t n) {}
extern "C" __global__ void nothing() {}
extern "C" __global__ void set(int* x) { *x = 7; }"#;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Pair(f32, i32);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Triple(f32, f32, f32);

fn one() -> LaunchConfig {
    LaunchConfig::new(1, 1)
}

#[test]
fn only_what_would_mislead_is_refused() {
    harness::any_gpu().run(|| {
        let [stream] = streams(gpu(0));
        let module = gpu(0).load_module_file(image_of(SOURCE, gpu(0))).unwrap();
        let memory = stream.alloc_zeroed::<u8>(96).unwrap();
        macro_rules! buffer {
            ($type:ty) => {
                memory.view().cast::<$type>().unwrap()
            };
        }
        macro_rules! check {
            ($kernel:ident: [$($right:expr),*] but not [$($wrong:expr),*]) => {
                let kernel = module.function(stringify!($kernel)).unwrap();
                // SAFETY: the kernel is empty.
                $(unsafe { kernel.launch(&stream, one(), ($right,)) }.expect(stringify!($right));)*
                // SAFETY: as above.
                $(refused(unsafe { kernel.launch(&stream, one(), ($wrong,)) }, "`it` is `");)*
            };
        }
        check!(integer: [3i32, 3u32] but not [3.0f32, 3u64, [0u16; 2]]);
        check!(mode: [1i32, 1u32] but not [1.0f32, 1u8]);
        check!(flag: [true, 1u8] but not [1i32]);
        check!(half_value: [f16::ONE, 1u16] but not [bf16::ONE, 1.0f32]);
        check!(pair: [Pair(1.0, 1), [0u8; 8]] but not [1.0f64, Triple::zeroed()]);
        check!(vector: [[1.0f32; 2], Pair(1.0, 1)] but not [[1i32; 2], 1.0f64]);
        check!(wrapped: [Pair(0.0, 0), DeviceAddress::NULL, buffer!(f32)] but not [0u64]);
        check!(floats: [buffer!(f32), buffer!(u8), buffer!([f32; 3]), buffer!(Triple), DeviceAddress::NULL]
            but not [buffer!(u32), buffer!(f64), buffer!(f16), buffer!([i32; 2]), Some(buffer!(i32))]);
        check!(anything: [buffer!(f64), buffer!(Triple)] but not [0usize]);
        check!(raw: [buffer!(f64), buffer!(Triple)] but not []);
        check!(bytes: [buffer!(i8), buffer!(Triple)] but not [buffer!(f32)]);
        check!(vectors: [buffer!(f32), buffer!([f32; 4])] but not [buffer!(u32), buffer!(Triple)]);
        check!(halves: [buffer!(f16), buffer!(u16)] but not [buffer!(bf16), buffer!(f32)]);
        check!(half_pairs: [buffer!(f16), buffer!(u16), buffer!(u32)] but not [buffer!(f32)]);
        check!(brains: [buffer!(bf16), buffer!(u16)] but not [buffer!(f16)]);
        check!(shorts: [buffer!(i16), buffer!(f16), buffer!(bf16)] but not [buffer!(u32)]);
        check!(pairs: [buffer!(Pair), buffer!(u8)] but not [buffer!(Triple), buffer!(f64)]);
        check!(table: [buffer!(DeviceAddress), buffer!(u64)] but not [buffer!(f32)]);
        stream.synchronize().unwrap();
    });
}

#[test]
fn every_way_to_launch_checks_and_names_the_types() {
    const SWAPPED: &str =
        "`scale`: argument 2 has the wrong type: `by` is `double`, and was given `usize`";
    const ELEMENTS: &str = "`x` is `const float*`, and was given a buffer of `u32`";
    harness::any_gpu().run(|| {
        let (image, [stream]) = (
            std::fs::read(image_of(SOURCE, gpu(0))).unwrap(),
            streams(gpu(0)),
        );
        let scale = gpu(0)
            .load_module(&image)
            .unwrap()
            .function("scale")
            .unwrap();
        let (x, wrong) = (
            stream.upload(&[0f32]).unwrap(),
            stream.upload(&[0u32]).unwrap(),
        );
        let agent = &hsa::gpus().unwrap()[0];
        let direct = agent
            .load_executable(&image)
            .unwrap()
            .function("scale")
            .unwrap();
        let (queue, pool) = (agent.create_queue(64).unwrap(), agent.local_pool().unwrap());
        let (y, wrong_y) = (pool.upload(&[0f32]).unwrap(), pool.upload(&[0u32]).unwrap());

        macro_rules! check {
            ($right:expr, $wrong:expr, |$arguments:ident| $launch:expr) => {
                let ($arguments, mut list) = (($right, 1usize, 2.0f64), ArgumentList::new());
                refused($launch, SWAPPED);
                let $arguments = list.push($wrong).push(2.0f64).push(1usize);
                refused($launch, ELEMENTS);
                let $arguments = ($right, 2.0f64, 1usize);
                Result::unwrap($launch);
            };
        }
        // SAFETY: the kernel is empty.
        unsafe {
            let launch = |stream: &hip::Stream| scale.launch(stream, one(), (&x, 1.0f64, 1usize));
            let (mut graph, mut batch) = (stream.capture(launch).unwrap(), queue.create_batch());
            check!(&x, &wrong, |it| scale.launch(&stream, one(), it));
            check!(&x, &wrong, |it| scale.launch_cooperative(
                &stream,
                one(),
                it
            ));
            check!(&x, &wrong, |it| graph.set_launch(0, &scale, one(), it));
            check!(&y, &wrong_y, |it| queue.dispatch(&direct, one(), it));
            check!(&y, &wrong_y, |it| batch.push(&direct, one(), it));
        }
    });
}

#[test]
fn a_shared_borrow_for_a_pointer_that_is_not_const_is_ordered_as_a_write() {
    simulated().run(|| {
        let image = std::fs::read(image_of(SOURCE, gpu(0))).unwrap();
        let module = gpu(0).load_module(&image).unwrap();
        let [set, nothing] = ["set", "nothing"].map(|name| module.function(name).unwrap());
        let [writer, reader] = streams(gpu(0));
        let x = reader.upload(&[0i32]).unwrap();
        let hold = stall(&writer, &nothing);
        // SAFETY: the kernel writes one `int`, and nothing else is using it.
        unsafe { set.launch(&writer, one(), (&x,)) }.unwrap();
        assert_eq!(blocked_by([hold], || reader.download(&x).unwrap()), [7]);

        let untyped = hip::Program::new(SOURCE).option("-g0");
        let untyped = untyped.compile(gpu(0).target().unwrap()).unwrap();
        let untyped = gpu(0).load_module(untyped).unwrap();
        let untyped = untyped.function("set").unwrap();
        let (x, mut list) = (reader.upload(&[0i32]).unwrap(), ArgumentList::new());
        let hold = stall(&writer, &nothing);
        // SAFETY: as above.
        unsafe { untyped.launch(&writer, one(), list.push_written(&x)) }.unwrap();
        assert_eq!(blocked_by([hold], || reader.download(&x).unwrap()), [7]);

        let agent = &hsa::gpus().unwrap()[0];
        let set = agent
            .load_executable(&image)
            .unwrap()
            .function("set")
            .unwrap();
        let (queue, pool) = (agent.create_queue(64).unwrap(), agent.local_pool().unwrap());
        let y = pool.upload(&[0i32]).unwrap();
        assert_eq!(y.to_vec().unwrap(), [0]);
        let hold = sim::hold_next();
        // SAFETY: as above.
        unsafe { queue.dispatch(&set, one(), (&y,)) }.unwrap();
        hold.wait_until_caught();
        assert_eq!(blocked_by([hold], || y.to_vec().unwrap()), [7]);
    });
}

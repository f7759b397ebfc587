//! Elements that are further apart than 32 bits reach. The simulator pays only for touched pages.

use rocm_safe::blas::{Blas, Layout, Matrix, MatrixMut, Vector, VectorMut};
use rocm_safe::hip::{self, DeviceBuffer, Stream};
use rocm_safe::rand::Generator;

pub fn strides_reach_past_32_bits(blas: &Blas, stream: &Stream) {
    let [mut from, mut to] = [(); 2].map(|()| stream.alloc::<f32>((1 << 32) + 4096).unwrap());
    let put = |buffer: &mut DeviceBuffer<f32>, step: usize, values: &[f32]| {
        for (at, pair) in (0..).step_by(step).zip(values.chunks(2)) {
            stream
                .copy_to_device(pair, buffer.slice_mut(at..at + 2).unwrap())
                .unwrap();
        }
    };
    let get = |buffer: &DeviceBuffer<f32>, step: usize, pairs: usize| -> Vec<f32> {
        let pair = |n| {
            stream
                .download(buffer.slice(n * step..n * step + 2).unwrap())
                .unwrap()
        };
        (0..pairs).flat_map(pair).collect()
    };
    let values = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];
    let identity = stream.upload(&[1.0f32, 0.0, 0.0, 1.0]).unwrap();
    let identity = Matrix::new(&identity, Layout::row_major(2, 2)).unwrap();

    for (matrices, step) in [(3, (1 << 31) + 64), (2, (1 << 32) + 64)] {
        let values = &values[..2 * matrices];
        put(&mut from, step, values);
        put(&mut to, step, &[0.0; 6][..2 * matrices]);
        let layout = Layout::row_major(1, 2).batched(matrices, step);
        let (a, c) = (
            Matrix::new(&from, layout).unwrap(),
            MatrixMut::new(&mut to, layout).unwrap(),
        );
        blas.gemm(stream, 1.0, a, identity, 0.0, c).unwrap();
        assert_eq!(get(&to, step, matrices), values, "{layout}");
    }

    // Each factor in turn has 17 terms of the sum, 256 MiB apart.
    let step = (1 << 26) + 64;
    let terms: Vec<f32> = (1..=17).flat_map(|n| [n as f32, 1.0]).collect();
    put(&mut from, step, &terms);
    let far = Layout::strided([2, 17], [1, step]);
    let ones = stream.upload(&[1.0f32; 34]).unwrap();
    let near = Layout::column_major(17, 2);
    for (a, b, wanted) in [
        ((&from, far), (&ones, near), [156.0, 20.0, 156.0, 20.0]),
        (
            (&ones, near.transposed()),
            (&from, far.transposed()),
            [156.0, 156.0, 20.0, 20.0],
        ),
    ] {
        let [a, b] = [a, b].map(|(data, layout)| Matrix::new(data, layout).unwrap());
        let mut out = stream.upload(&[1.0f32; 4]).unwrap();
        let c = MatrixMut::new(&mut out, Layout::column_major(2, 2)).unwrap();
        blas.gemm(stream, 1.0, a, b, 3.0, c).unwrap();
        assert_eq!(stream.download(&out).unwrap(), wanted);
    }

    let step = (1 << 30) + 64;
    put(&mut from, step, &values);
    put(&mut to, step, &[0.0; 6]);
    let a = Matrix::new(&from, Layout::strided([2, 3], [1, step])).unwrap();
    let x = Vector::strided(&from, 3, step);
    let result = blas.gemv(stream, 1.0, a, x, 0.0, VectorMut::strided(&mut to, 2, step));
    if hip::version().unwrap().major() == 5 {
        assert!(result.unwrap_err().is_not_supported());
        assert_eq!(get(&to, step, 2), [0.0; 4]);
    } else {
        result.unwrap();
        assert_eq!(get(&to, step, 2), [35.0, 0.0, 44.0, 0.0]);
    }
}

/// On a Radeon rocBLAS gives each row 256 threads, which are more than one launch can have.
pub fn a_refused_launch_is_its_own_calls_error((blas, stream): &(Blas, Stream)) {
    let mut generator = Generator::philox(stream.device(), 0).unwrap();
    let [a, x, mut y] = [1 << 31, 128, 1 << 24].map(|len| stream.alloc::<f32>(len).unwrap());
    let mut first = stream.alloc::<u32>(1).unwrap();
    let a = Matrix::new(&a, Layout::row_major(1 << 24, 128)).unwrap();
    for _ in 0..2 {
        blas.gemv(stream, 1.0, a, &x, 0.0, &mut y).unwrap_err();
    }
    generator.fill_integers(stream, &mut first).unwrap();
    assert_eq!(stream.download(&first).unwrap(), [0x6627e8d5]);
}

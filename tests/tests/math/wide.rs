//! Elements that are further apart than 32 bits reach. The simulator pays only for touched pages.

use rocm_safe::blas::{Blas, Layout, Matrix, MatrixMut, Vector, VectorMut};
use rocm_safe::hip::{self, DeviceBuffer, Stream};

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

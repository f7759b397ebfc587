//! Matrix products against a CPU's.

use std::any::type_name;

use fastrand::Rng;
use rocm_safe::blas::{Blas, Layout, Matrix, MatrixMut, Output, bf16, f16};
use rocm_safe::hip::Stream;

use crate::support::{LIBRARIES, Number, assert_same, numbers, refused, start};

/// A batch of matrices on the host, after `offset` elements and with gaps.
#[derive(Debug)]
pub struct Operand {
    shape: [usize; 3],
    strides: [usize; 3],
    pub offset: usize,
}

impl Operand {
    pub fn random(random: &mut Rng, shape: [usize; 3]) -> Self {
        // The axes from the innermost out. With the batch in the middle, its matrices interleave.
        let order = [[1, 2, 0], [2, 1, 0], [1, 0, 2], [2, 0, 1]][random.usize(..4)];
        let (mut strides, mut stride) = ([0; 3], 1);
        for axis in order {
            strides[axis] = stride;
            stride = stride * shape[axis].max(1) + [0, 0, 1, 3][random.usize(..4)];
        }
        let offset = random.usize(..3);
        Self {
            shape,
            strides,
            offset,
        }
    }

    pub fn layout(&self) -> Layout {
        let ([matrices, rows, columns], [batch, row, column]) = (self.shape, self.strides);
        Layout::strided([rows, columns], [row, column]).batched(matrices, batch)
    }

    pub fn at(&self, [matrix, row, column]: [usize; 3]) -> usize {
        let matrix = if self.shape[0] == 1 { 0 } else { matrix };
        self.offset + matrix * self.strides[0] + row * self.strides[1] + column * self.strides[2]
    }

    fn indices(&self) -> impl Iterator<Item = [usize; 3]> + use<> {
        let [matrices, rows, columns] = self.shape;
        (0..matrices * rows * columns)
            .map(move |n| [n / columns / rows, n / columns % rows, n % columns])
    }

    pub fn values(&self, random: &mut Rng) -> Vec<Option<i32>> {
        let end = self.indices().map(|index| self.at(index) + 1).max();
        let mut values = vec![None; end.unwrap_or(self.offset) + 2];
        for index in self.indices() {
            values[self.at(index)] = Some(random.i32(-2..=2));
        }
        values
    }
}

/// With `k` up to 30, every result is an integer that `bf16` holds.
fn check<T: Number<Sum: Number>, O: Number + Output<T>>(
    (blas, stream): &(Blas, Stream),
    random: &mut Rng,
    [matrices, m, n, k]: [usize; 4],
    [alpha, beta]: [i32; 2],
) {
    let mut factor = |rows, columns| {
        let matrices = if random.u8(..4) == 0 { 1 } else { matrices };
        Operand::random(random, [matrices, rows, columns])
    };
    let (a, b) = (factor(m, k), factor(k, n));
    let c = Operand::random(random, [matrices, m, n]);
    let [left, right, mut before] = [&a, &b, &c].map(|it| it.values(random));
    let mut wanted = before.clone();
    for [matrix, row, column] in c.indices() {
        let term =
            |i| left[a.at([matrix, row, i])].unwrap() * right[b.at([matrix, i, column])].unwrap();
        let at = c.at([matrix, row, column]);
        wanted[at] = before[at].map(|old| alpha * (0..k).map(term).sum::<i32>() + beta * old);
    }
    if beta == 0 {
        before.fill(None);
    }

    let case = (type_name::<T>(), alpha, &a, &b, beta, &c);
    let [left, right] = [left, right].map(|it| stream.upload(&numbers::<T>(&it)).unwrap());
    let mut out = stream.upload(&numbers::<O>(&before)).unwrap();
    let result = blas.gemm(
        stream,
        Number::of(alpha),
        Matrix::new(left.slice(a.offset..).unwrap(), a.layout()).unwrap(),
        Matrix::new(right.slice(b.offset..).unwrap(), b.layout()).unwrap(),
        Number::of(beta),
        MatrixMut::new(out.slice_mut(c.offset..).unwrap(), c.layout()).unwrap(),
    );
    result.unwrap_or_else(|error| panic!("{error} in {case:?}"));
    assert_same(&stream.download(&out).unwrap(), &wanted, case);
}

type Check = fn(&(Blas, Stream), &mut Rng, [usize; 4], [i32; 2]);

const TYPES: [Check; 7] = [
    check::<f32, f32>,
    check::<f64, f64>,
    check::<f16, f16>,
    check::<f16, f32>,
    check::<bf16, bf16>,
    check::<bf16, f32>,
    check::<i8, i32>,
];

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.trim().parse().unwrap())
}

#[test]
#[cfg_attr(
    not(hardware),
    ignore = "needs rocBLAS: ROCM_SIM_TREE=trixie or experimental"
)]
fn products_equal_a_cpus() {
    harness::any_gpu().with(LIBRARIES).run(|| {
        let gpu = start(0);
        let random = &mut Rng::with_seed(setting("ROCM_SAFE_BLAS_SEED", 1));
        for check in TYPES {
            for empty in 0..4 {
                let mut sizes = [2, 3, 4, 5];
                sizes[empty] = 0;
                check(&gpu, random, sizes, [1, 2]);
            }
            check(&gpu, random, [1, 3, 2, 0], [1, 0]);
            for _ in 0..setting("ROCM_SAFE_BLAS_CASES", 24) {
                let mut side = |most| {
                    [1, random.usize(1..9), random.usize(1..=most)][random.usize(..6).min(2)]
                };
                let (m, n, k) = (side(70), side(70), side(30));
                let sizes = [[1, 1, 2, 3][random.usize(..4)], m, n, k];
                let scalars = [[1, 1, 2, -1, 0][random.usize(..5)], random.i32(-1..=2)];
                check(&gpu, random, sizes, scalars);
            }
        }
        sums_have_32_bits(&gpu);
        what_does_not_fit_writes_nothing(&gpu);
        crate::vectors::equal_a_cpus(&gpu, random);
    });
}

#[test]
#[ignore = "needs rocBLAS: ROCM_SIM_TREE=trixie or experimental"]
fn each_type_runs_on_a_radeon() {
    let radeon = harness::on("mixed").env("ROCR_VISIBLE_DEVICES", "3");
    radeon.with(LIBRARIES).run(|| {
        let (gpu, random) = (start(0), &mut Rng::with_seed(2));
        assert_eq!(gpu.0.device().target().unwrap().processor(), "gfx1100");
        for check in TYPES {
            check(&gpu, random, [1, 33, 18, 21], [2, -1]);
            check(&gpu, random, [2, 5, 7, 3], [1, 0]);
        }
        crate::vectors::equal_a_cpus(&gpu, random);
        crate::wide::a_refused_launch_is_its_own_calls_error(&gpu);
    });
}

/// Sums of 16 bits would stop growing at 2048 and at 256, and sums of 8 would wrap.
fn sums_have_32_bits(gpu: &(Blas, Stream)) {
    fn sum<T: Number<Sum: Number>, O: Number + Output<T>>(
        (blas, stream): &(Blas, Stream),
        k: usize,
    ) {
        let ones = stream.upload(&vec![T::of(1); 2 * k]).unwrap();
        let layout = Layout::row_major(2, k);
        let [a, b] = [layout, layout.transposed()].map(|it| Matrix::new(&ones, it).unwrap());
        let mut out = stream.alloc::<O>(4).unwrap();
        let c = MatrixMut::new(&mut out, Layout::row_major(2, 2)).unwrap();
        blas.gemm(stream, Number::of(1), a, b, Number::of(0), c)
            .unwrap();
        assert_eq!(stream.download(&out).unwrap(), [O::of(k as i32); 4]);
    }
    sum::<f16, f32>(gpu, 2051);
    sum::<f16, f16>(gpu, 2100);
    sum::<bf16, f32>(gpu, 301);
    sum::<bf16, bf16>(gpu, 320);
    sum::<i8, i32>(gpu, 301);
}

fn what_does_not_fit_writes_nothing((blas, stream): &(Blas, Stream)) {
    let ones = stream.upload(&[1.0f32; 12]).unwrap();
    let mut out = stream.upload(&[7.0f32; 12]).unwrap();
    let mut gemm = |a, b, c| {
        let (a, b) = (Matrix::new(&ones, a)?, Matrix::new(&ones, b)?);
        blas.gemm(stream, 1.0, a, b, 0.0, MatrixMut::new(&mut out, c)?)
    };
    let rows = Layout::row_major;
    let square = rows(2, 2);
    refused(gemm(rows(2, 3), square, square), "a (2 × 3) and b (2 × 2)");
    refused(gemm(square, square, rows(2, 3)), "c (2 × 3)");
    refused(gemm(square, square, rows(3, 2)), "c (3 × 2)");
    refused(
        gemm(square.batched(2, 4), square, square.batched(3, 4)),
        "a (2 × 2 × 2)",
    );
    refused(gemm(square, square.batched(2, 4), square), "b (2 × 2 × 2)");
    refused(
        gemm(rows(4, 4), rows(4, 1), rows(4, 1)),
        "needs 16 elements, and its buffer has 12",
    );
    refused(
        gemm(square, square, Layout::strided([2, 2], [11, 1])),
        "needs 13 elements",
    );
    refused(
        gemm(square, square, Layout::strided([2, 2], [1, 1])),
        "stride of 1",
    );
    refused(gemm(square, square, square.batched(2, 3)), "overlap");
    refused(gemm(square, square, square.batched(2, 0)), "overlap");
    refused(
        gemm(square, square, square.batched(3, usize::MAX / 2 + 1)),
        "overflows",
    );
    assert_eq!(stream.download(&out).unwrap(), [7.0; 12]);
}

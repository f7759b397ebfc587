//! The calls on vectors against a CPU's.

use fastrand::Rng;
use rocm_safe::blas::{Blas, Layout, Matrix, MatrixMut, Real, Vector, VectorMut};
use rocm_safe::hip::Stream;

use crate::products::Operand;
use crate::support::{Number, assert_same, numbers, refused};

pub fn equal_a_cpus(gpu: &(Blas, Stream), random: &mut Rng) {
    for sizes in [
        [0, 3],
        [3, 0],
        [1, 1],
        [1, 9],
        [9, 1],
        [7, 5],
        [33, 70],
        [1100, 3],
    ] {
        check::<f32>(gpu, random, sizes);
        check::<f64>(gpu, random, sizes);
    }
    what_does_not_fit_writes_nothing(gpu);
    special_values_act_as_in_reference_blas(gpu);
    norms_span_the_whole_range(gpu, random);
}

/// Reference BLAS multiplies in `scal`, and elsewhere reads no operand whose factor is 0.
fn special_values_act_as_in_reference_blas((blas, stream): &(Blas, Stream)) {
    let bad = stream.upload(&[f32::NAN, f32::INFINITY, 1.0, 1.0]).unwrap();
    let mut y = stream.upload(&[1.0f32, 2.0, 3.0, 4.0]).unwrap();
    let square = Layout::row_major(2, 2);
    let (a, x) = (Matrix::new(&bad, square).unwrap(), bad.slice(..2).unwrap());
    blas.axpy(stream, 0.0, &bad, &mut y).unwrap();
    (blas.gemv(stream, 0.0, a, x, 2.0, y.slice_mut(..2).unwrap())).unwrap();
    let c = MatrixMut::new(&mut y, square).unwrap();
    blas.gemm(stream, 0.0, a, a, 10.0, c).unwrap();
    assert_eq!(stream.download(&y).unwrap(), [20.0, 40.0, 30.0, 40.0]);

    stream.copy(&bad, &mut y).unwrap();
    blas.scal(stream, 0.0, &mut y).unwrap();
    let scaled = stream.download(&y).unwrap();
    assert_eq!(format!("{scaled:?}"), "[NaN, NaN, 0.0, 0.0]");
}

/// The squares of these overflow or underflow, but their norms do not. `hypot` is the reference.
fn norms_span_the_whole_range(gpu: &(Blas, Stream), random: &mut Rng) {
    fn check<T: Real + Into<f64>>((blas, stream): &(Blas, Stream), x: &[T], error: f64) {
        let mut result = stream.alloc::<T>(1).unwrap();
        (blas.nrm2(stream, &stream.upload(x).unwrap(), &mut result)).unwrap();
        let got: f64 = stream.download(&result).unwrap()[0].into();
        let norm = x.iter().fold(0.0, |norm: f64, &x| norm.hypot(x.into()));
        assert!(
            got == norm || (got / norm - 1.0).abs() < error || got.is_nan() && norm.is_nan(),
            "{got:e} is not {norm:e}"
        );
    }
    let tiny = f32::from_bits(1);
    for x in [
        [3e19, 4e19],
        [3e-24, -4e-24],
        [3.0 * tiny, 4.0 * tiny],
        [f32::MAX, 1.0],
    ] {
        check(gpu, &x, 2e-7);
    }
    let (tiny, infinite, nan) = (f64::from_bits(1), f64::INFINITY, f64::NAN);
    for x in [
        [3.0 * tiny, 4.0 * tiny],
        [f64::MAX, 1.0],
        [f64::MAX; 2],
        [0.0; 2],
    ] {
        check(gpu, &x, 1e-15);
    }
    for other in [1e-300, 1.0, 1e300] {
        check(gpu, &[other, -infinite], 0.0);
        check(gpu, &[other, nan], 0.0);
    }
    // Some of these lie on both sides of the sizes at which the kernel begins to scale.
    for exponent in [-1000, -520, -511, 0, 486, 495, 1000] {
        let mut value = || (random.f64() - 0.5) * 2f64.powi(exponent + random.i32(-4..=4));
        check(gpu, &Vec::from_iter((0..40).map(|_| value())), 1e-14);
    }
    // This takes more blocks than the last step has threads.
    let long = Vec::from_iter((0..1_100_000).map(|_| random.f32() * 1e30));
    check(gpu, &long, 2e-7);
}

fn spread(values: impl IntoIterator<Item = i32>, stride: usize) -> Vec<Option<i32>> {
    let gap = || std::iter::repeat_n(None, stride - 1);
    let spread = values
        .into_iter()
        .flat_map(|it| [Some(it)].into_iter().chain(gap()));
    spread.chain([None]).collect()
}

fn check<T: Number + Real + Into<f64>>(
    (blas, stream): &(Blas, Stream),
    random: &mut Rng,
    [m, n]: [usize; 2],
) {
    let mut vector = |len| -> (Vec<i32>, usize) {
        (
            (0..len).map(|_| random.i32(-2..=2)).collect(),
            random.usize(1..4),
        )
    };
    let [(x, x_step), (y, y_step), (z, z_step)] = [n, m, m].map(&mut vector);
    let upload = |values: &[Option<i32>]| stream.upload(&numbers::<T>(values)).unwrap();
    let [xs, mut ys, zs] = [(&x, x_step), (&y, y_step), (&z, z_step)]
        .map(|(values, step)| upload(&spread(values.clone(), step)));
    let case = (m, n, x_step, y_step, z_step);

    let (left, right) = (
        Vector::strided(&ys, m, y_step),
        Vector::strided(&zs, m, z_step),
    );
    let mut results = upload(&[None; 2]);
    blas.dot(stream, left, right, results.slice_mut(..1).unwrap())
        .unwrap();
    blas.nrm2(stream, left, results.slice_mut(1..).unwrap())
        .unwrap();
    let dot = |z: &[i32]| y.iter().zip(z).map(|(y, z)| y * z).sum::<i32>();
    let results = stream.download(&results).unwrap();
    assert_eq!(results[0], T::of(dot(&z)), "{case:?}");
    let (got, norm) = (results[1].into(), f64::from(dot(&y)).sqrt());
    assert!(
        (got - norm).abs() <= norm * 1e-6,
        "{got} is not {norm} in {case:?}"
    );

    blas.axpy(
        stream,
        T::of(3),
        right,
        VectorMut::strided(&mut ys, m, y_step),
    )
    .unwrap();
    blas.scal(stream, T::of(-2), VectorMut::strided(&mut ys, m, y_step))
        .unwrap();
    let y: Vec<_> = y.iter().zip(&z).map(|(y, z)| -2 * (3 * z + y)).collect();
    assert_same(
        &stream.download(&ys).unwrap(),
        &spread(y.clone(), y_step),
        case,
    );

    for beta in [2, 0] {
        let a = Operand::random(random, [1, m, n]);
        let values = a.values(random);
        let row = |row| {
            (0..n)
                .map(|i| values[a.at([0, row, i])].unwrap() * x[i])
                .sum::<i32>()
        };
        let wanted = spread((0..m).map(|i| -row(i) + beta * y[i]), y_step);
        if beta == 0 {
            stream.fill(&mut ys, T::POISON).unwrap();
        }
        let elements = upload(&values);
        let matrix = Matrix::new(elements.slice(a.offset..).unwrap(), a.layout()).unwrap();
        let (x, y) = (
            Vector::strided(&xs, n, x_step),
            VectorMut::strided(&mut ys, m, y_step),
        );
        blas.gemv(stream, T::of(-1), matrix, x, T::of(beta), y)
            .unwrap();
        assert_same(&stream.download(&ys).unwrap(), &wanted, (case, beta, a));
    }
}

fn what_does_not_fit_writes_nothing((blas, stream): &(Blas, Stream)) {
    let x = stream.upload(&[1.0f32; 4]).unwrap();
    let mut y = stream.upload(&[7.0f32; 3]).unwrap();
    refused(
        blas.axpy(stream, 1.0, &x, &mut y),
        "x has 4 elements, and y has 3",
    );
    refused(
        blas.axpy(stream, 1.0, Vector::strided(&x, 3, 2), &mut y),
        "a buffer of 4",
    );
    refused(
        blas.axpy(
            stream,
            1.0,
            Vector::strided(&x, 3, -1isize as usize),
            &mut y,
        ),
        "limit",
    );
    refused(
        blas.scal(stream, 2.0, VectorMut::strided(&mut y, 2, 3)),
        "a buffer of 3",
    );
    refused(
        blas.scal(stream, 2.0, VectorMut::strided(&mut y, 2, 0)),
        "several times",
    );
    refused(blas.dot(stream, &x, &x, &mut y), "has 3");
    refused(blas.nrm2(stream, &x, y.slice_mut(..0).unwrap()), "has 0");
    for layout in [
        Layout::row_major(1, 4),
        Layout::row_major(3, 1),
        Layout::row_major(3, 4).batched(0, 0),
    ] {
        let a = Matrix::new(&x, layout).unwrap();
        refused(
            blas.gemv(stream, 1.0, a, &x, 0.0, &mut y),
            "x (4) is not of the length of y (3)",
        );
    }
    assert_eq!(stream.download(&y).unwrap(), [7.0; 3]);
}

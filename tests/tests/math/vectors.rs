//! The calls on vectors against a CPU's.

use fastrand::Rng;
use rocm_safe::blas::{Blas, Layout, Matrix, Real, Vector, VectorMut};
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

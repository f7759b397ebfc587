//! What the tests share.

use std::fmt::Debug;

use rocm_safe::blas::{Blas, Element, bf16, f16};
use rocm_safe::hip::{Device, Stream};
use rocm_safe::{Error, Result};

/// A tree with both serves every test, so that only one is made.
pub const LIBRARIES: &str = "rocblas,rocrand";

pub fn start(ordinal: usize) -> (Blas, Stream) {
    let device = Device::new(ordinal).unwrap();
    (Blas::new(device).unwrap(), device.create_stream().unwrap())
}

#[track_caller]
pub fn refused<T: Debug>(result: Result<T>, words: &str) {
    match result {
        Err(Error::InvalidArgument(why)) if why.to_string().contains(words) => {}
        other => panic!("expected a refusal with {words:?}, and got {other:?}"),
    }
}

/// An element that holds small integers exactly, so that no order of sums changes a result.
pub trait Number: Element + Debug + PartialEq {
    /// Spoils any sum that it gets into.
    const POISON: Self;
    fn of(value: i32) -> Self;
}

macro_rules! numbers {
    ($($type:ty: $poison:expr, $of:expr;)*) => {$(
        impl Number for $type {
            const POISON: Self = $poison;
            fn of(value: i32) -> Self {
                $of(value)
            }
        }
    )*};
}

numbers! {
    f32: f32::NAN, |value| value as f32;
    f64: f64::NAN, f64::from;
    f16: f16::NAN, |value| f16::from_f32(value as f32);
    bf16: bf16::NAN, |value| bf16::from_f32(value as f32);
    i8: 99, |value| value as i8;
    i32: 9999, |value| value;
}

/// `None` is an element that must not be used.
pub fn numbers<T: Number>(values: &[Option<i32>]) -> Vec<T> {
    values
        .iter()
        .map(|it| it.map_or(T::POISON, T::of))
        .collect()
}

#[track_caller]
pub fn assert_same<T: Number>(got: &[T], wanted: &[Option<i32>], case: impl Debug) {
    assert_eq!(got.len(), wanted.len());
    for (at, (got, wanted)) in got.iter().zip(wanted).enumerate() {
        let is_same = match wanted {
            Some(value) => *got == T::of(*value),
            None => bytemuck::bytes_of(got) == bytemuck::bytes_of(&T::POISON),
        };
        let name = std::any::type_name::<T>();
        assert!(
            is_same,
            "{name} element {at} is {got:?}, not {wanted:?}, in {case:?}"
        );
    }
}

//! The types that a generator fills, and the function of rocRAND for each.

use bytemuck::Pod;
use rocrand_sys::{Rocrand, rocrand_generator};

use crate::Result;
use crate::runtime::call::call;

/// `f32` or `f64`.
pub trait Real: Pod + Sealed {}

#[derive(Clone, Copy, Debug)]
pub enum Distribution<T> {
    Uniform,
    /// With a mean and a standard deviation.
    Normal(T, T),
    LogNormal(T, T),
}

pub trait Sealed: Sized {
    /// # Safety
    /// The generator is alive and in no other call. Its stream may write `len` elements at `to`.
    unsafe fn generate(
        library: &Rocrand,
        generator: rocrand_generator,
        to: *mut Self,
        len: usize,
        distribution: Distribution<Self>,
    ) -> Result<()>;
}

macro_rules! real {
    ($type:ty: $uniform:ident, $normal:ident, $log_normal:ident) => {
        impl Real for $type {}

        impl Sealed for $type {
            unsafe fn generate(
                library: &Rocrand,
                generator: rocrand_generator,
                to: *mut Self,
                len: usize,
                distribution: Distribution<Self>,
            ) -> Result<()> {
                // SAFETY: the caller's promise.
                unsafe {
                    match distribution {
                        Distribution::Uniform => call!(library.$uniform(generator, to, len)),
                        Distribution::Normal(mean, deviation) => {
                            call!(library.$normal(generator, to, len, mean, deviation))
                        }
                        Distribution::LogNormal(mean, deviation) => {
                            call!(library.$log_normal(generator, to, len, mean, deviation))
                        }
                    }
                }
            }
        }
    };
}

real!(f32: rocrand_generate_uniform, rocrand_generate_normal, rocrand_generate_log_normal);
real!(f64: rocrand_generate_uniform_double, rocrand_generate_normal_double, rocrand_generate_log_normal_double);

//! The model's matrix products, by rocBLAS.

use anyhow::Result;
use rocm_safe::blas::{Blas, Layout, Matrix, MatrixMut};
use rocm_safe::hip::DeviceBuffer;

use crate::MAX_TOKENS;
use crate::kernels::{Affine, Products};
use crate::stream::OnStream;

pub struct WithBlas {
    blas: Blas,
    /// A column of these, times the bias, is the bias in every row.
    ones: DeviceBuffer<f32>,
}

impl WithBlas {
    pub fn new(on: &OnStream) -> Result<Self> {
        Ok(Self {
            blas: Blas::new(on.stream.device())?,
            ones: on.stream.upload(&[1.0; MAX_TOKENS])?,
        })
    }
}

impl Products<OnStream> for WithBlas {
    fn linear(
        &self,
        on: &OnStream,
        x: &DeviceBuffer<f32>,
        layer: &Affine<OnStream>,
        out: &mut DeviceBuffer<f32>,
    ) -> Result<()> {
        let outputs = layer.bias.len();
        let inputs = layer.weights.len() / outputs;
        let rows = x.len() / inputs;
        let mut add = |a, b, inner, beta| {
            let a = Matrix::new(a, Layout::row_major(rows, inner))?;
            let b = Matrix::new(b, Layout::row_major(inner, outputs))?;
            let c = MatrixMut::new(&mut *out, Layout::row_major(rows, outputs))?;
            self.blas.gemm(&on.stream, 1.0, a, b, beta, c)
        };
        add(&self.ones, &layer.bias, 1, 0.0)?;
        Ok(add(x, &layer.weights, inputs, 1.0)?)
    }
}

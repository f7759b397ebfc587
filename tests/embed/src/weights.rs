//! Checks the tensors of `model.safetensors`, and uploads them.

use anyhow::{Result, ensure};
use safetensors::{Dtype, SafeTensors};

use crate::backend::{Backend, Buffer};
use crate::generated::WIDTH;
use crate::kernels::Affine;

/// The width of a layer's feed-forward part.
pub const INNER_WIDTH: usize = 1536;
const WORDS: usize = 30522;
const POSITIONS: usize = 512;

pub struct Layer<B: Backend> {
    pub query_key_value: [Affine<B>; 3],
    pub mix: Affine<B>,
    pub mix_norm: Affine<B>,
    pub widen: Affine<B>,
    pub narrow: Affine<B>,
    pub narrow_norm: Affine<B>,
}

pub struct Weights<B: Backend> {
    pub words: Buffer<B>,
    /// With the embedding of the first token type added, as every token has that type.
    pub positions: Buffer<B>,
    pub norm: Affine<B>,
    pub layers: Vec<Layer<B>>,
}

impl<B: Backend> Weights<B> {
    pub fn upload(tensors: &SafeTensors<'_>, backend: &B) -> Result<Self> {
        let loader = Loader { tensors, backend };
        let table = |name: &str, rows| {
            loader.read(
                &format!("embeddings.{name}_embeddings.weight"),
                &[rows, WIDTH],
            )
        };
        let (mut positions, types) = (table("position", POSITIONS)?, table("token_type", 2)?);
        for (position, addend) in positions.iter_mut().zip(types[..WIDTH].iter().cycle()) {
            *position += addend;
        }
        let number = |name: &str| {
            let (number, _) = name.strip_prefix("encoder.layer.")?.split_once('.')?;
            number.parse::<usize>().ok()
        };
        let last = tensors.names().into_iter().filter_map(number).max();
        let layers = (0..=last.unwrap_or(0)).map(|n| loader.layer(&format!("encoder.layer.{n}")));
        Ok(Self {
            words: backend.upload(&table("word", WORDS)?)?,
            positions: backend.upload(&positions)?,
            norm: loader.norm("embeddings")?,
            layers: layers.collect::<Result<_>>()?,
        })
    }
}

struct Loader<'a, B> {
    tensors: &'a SafeTensors<'a>,
    backend: &'a B,
}

impl<B: Backend> Loader<'_, B> {
    fn read(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        let tensor = self.tensors.tensor(name)?;
        ensure!(
            tensor.dtype() == Dtype::F32 && tensor.shape() == shape,
            "{name} is {} {:?}, and should be F32 {shape:?}",
            tensor.dtype(),
            tensor.shape()
        );
        let numbers: Vec<f32> = bytemuck::pod_collect_to_vec(tensor.data());
        ensure!(
            numbers.iter().all(|number| number.is_finite()),
            "{name} has numbers that are not finite"
        );
        Ok(numbers)
    }

    fn affine(&self, name: &str, weights: &[f32], outputs: usize) -> Result<Affine<B>> {
        let bias = self.read(&format!("{name}.bias"), &[outputs])?;
        Ok(Affine {
            weights: self.backend.upload(weights)?,
            bias: self.backend.upload(&bias)?,
        })
    }

    fn norm(&self, part: &str) -> Result<Affine<B>> {
        let name = format!("{part}.LayerNorm");
        self.affine(
            &name,
            &self.read(&format!("{name}.weight"), &[WIDTH])?,
            WIDTH,
        )
    }

    /// Transposes the weights, so that neighbouring threads read neighbouring numbers.
    fn linear(&self, name: &str, inputs: usize, outputs: usize) -> Result<Affine<B>> {
        let stored = self.read(&format!("{name}.weight"), &[outputs, inputs])?;
        let column = |input: usize| stored[input..].iter().step_by(inputs).copied();
        let transposed: Vec<f32> = (0..inputs).flat_map(column).collect();
        self.affine(name, &transposed, outputs)
    }

    fn layer(&self, name: &str) -> Result<Layer<B>> {
        let square = |part: &str| self.linear(&format!("{name}.attention.{part}"), WIDTH, WIDTH);
        Ok(Layer {
            query_key_value: [
                square("self.query")?,
                square("self.key")?,
                square("self.value")?,
            ],
            mix: square("output.dense")?,
            mix_norm: self.norm(&format!("{name}.attention.output"))?,
            widen: self.linear(&format!("{name}.intermediate.dense"), WIDTH, INNER_WIDTH)?,
            narrow: self.linear(&format!("{name}.output.dense"), INNER_WIDTH, WIDTH)?,
            narrow_norm: self.norm(&format!("{name}.output"))?,
        })
    }
}

//! The kernels of `kernels.hip`, as safe functions that check their buffers' lengths.

use anyhow::{Result, ensure};
use rocm_safe::hip::LaunchConfig;

use crate::backend::{Backend, Buffer};
use crate::generated::{self, HEADS, TILE, WIDTH};

/// The matrices are narrow, so larger blocks would be mostly idle.
const BLOCK: u32 = 128;

/// A layer's weights, and the bias that is added afterwards.
pub struct Affine<B: Backend> {
    pub weights: Buffer<B>,
    pub bias: Buffer<B>,
}

/// Another way to do [`Kernels::linear`].
pub trait Products<B: Backend> {
    fn linear(&self, on: &B, x: &Buffer<B>, layer: &Affine<B>, out: &mut Buffer<B>) -> Result<()>;
}

pub struct Kernels<B: Backend> {
    pub backend: B,
    /// What replaces our own kernel `linear`, if anything.
    pub products: Option<Box<dyn Products<B>>>,
    typed: generated::Kernels<B::Gpu>,
}

impl<B: Backend> Kernels<B> {
    pub fn new(backend: B) -> Result<Self> {
        Ok(Self {
            typed: generated::Kernels::load(backend.gpu())?,
            products: None,
            backend,
        })
    }

    /// Copies the row of `words` for each id.
    pub fn look_up(&self, ids: &[u32], words: &Buffer<B>, out: &mut Buffer<B>) -> Result<()> {
        ensure!(
            ids.iter().all(|&id| (id as usize) < B::len(words) / WIDTH),
            "the tokenizer has more words than the model"
        );
        ensure!(ids.len() * WIDTH <= B::len(out));
        let config = LaunchConfig::for_elements(ids.len() * WIDTH, BLOCK)?;
        let (on, tokens, ids) = (
            self.backend.stream(),
            ids.len() as u32,
            self.backend.upload(ids)?,
        );
        // SAFETY: each id is a row of `words`, and `out` has a row for each id.
        Ok(unsafe { self.typed.look_up(on, config, &ids, words, out, tokens) }?)
    }

    /// Adds `addend` to `x`, and normalises each row.
    pub fn add_and_normalise(
        &self,
        x: &mut Buffer<B>,
        addend: &Buffer<B>,
        norm: &Affine<B>,
    ) -> Result<()> {
        let Affine { weights, bias } = norm;
        ensure!(B::len(addend) >= B::len(x) && [weights, bias].map(B::len) == [WIDTH; 2]);
        let (on, rows) = (self.backend.stream(), u32::try_from(B::len(x) / WIDTH)?);
        let config = LaunchConfig::new(rows, BLOCK);
        // SAFETY: each block reads one row of each buffer, and writes its row of `x`.
        Ok(unsafe { (self.typed).add_and_normalise(on, config, x, addend, weights, bias) }?)
    }

    /// Multiplies by weights that have a row for each input, and adds the bias.
    pub fn linear(&self, x: &Buffer<B>, layer: &Affine<B>, out: &mut Buffer<B>) -> Result<()> {
        if let Some(products) = &self.products {
            return products.linear(&self.backend, x, layer, out);
        }
        let (on, Affine { weights, bias }) = (self.backend.stream(), layer);
        let (inputs, outputs) = (B::len(weights) / B::len(bias), B::len(bias));
        let rows = B::len(x) / inputs;
        ensure!(rows.is_multiple_of(TILE) && B::len(out) == rows * outputs);
        let (inputs, outputs) = (inputs as u32, outputs as u32);
        let config = LaunchConfig::new((outputs.div_ceil(BLOCK), (rows / TILE) as u32), BLOCK);
        // SAFETY: the shapes come from the buffers' lengths, and the rows are whole tiles.
        Ok(unsafe { (self.typed).linear(on, config, x, weights, bias, out, inputs, outputs) }?)
    }

    pub fn gelu(&self, x: &mut Buffer<B>) -> Result<()> {
        let (on, count) = (self.backend.stream(), B::len(x));
        let config = LaunchConfig::for_elements(count, BLOCK)?;
        // SAFETY: the kernel stays within `count` elements.
        Ok(unsafe { self.typed.gelu(on, config, x, count as u32) }?)
    }

    /// Self-attention among the first `tokens` rows of the queries, keys and values.
    pub fn attend(
        &self,
        [q, k, v]: &[Buffer<B>; 3],
        out: &mut Buffer<B>,
        tokens: usize,
    ) -> Result<()> {
        ensure!([q, k, v, out].iter().all(|b| B::len(b) >= tokens * WIDTH));
        let on = self.backend.stream();
        let config = LaunchConfig::for_elements(tokens * HEADS, BLOCK)?;
        // SAFETY: every buffer has `tokens` rows.
        Ok(unsafe { self.typed.attend(on, config, q, k, v, out, tokens as u32) }?)
    }

    /// The mean of the first `tokens` rows, scaled to length 1.
    pub fn pool(&self, x: &Buffer<B>, tokens: usize) -> Result<Vec<f32>> {
        ensure!(B::len(x) >= tokens * WIDTH);
        let (on, mut out) = (self.backend.stream(), self.backend.zeroed(WIDTH)?);
        let config = LaunchConfig::new(1, BLOCK);
        // SAFETY: `x` has `tokens` rows, and `out` has one.
        unsafe { self.typed.pool(on, config, x, &mut out, tokens as u32) }?;
        self.backend.download(&out)
    }
}

//! The kernels of `kernels.hip`, as safe functions that check their buffers' lengths.

use anyhow::{Result, ensure};
use rocm_safe::hip::{Compiled, Device, LaunchConfig, Program};

use crate::backend::Argument::{Count, Ids, Read, Write};
use crate::backend::{Backend, Buffer};

/// Numbers for each token.
pub const WIDTH: usize = 384;
const HEADS: usize = 12;
/// [`Kernels::linear`] takes rows this many at a time.
pub const TILE: usize = 4;
/// The matrices are narrow, so larger blocks would be mostly idle.
const BLOCK_LIMIT: u32 = 128;

/// A layer's weights, and the bias that is added afterwards.
pub struct Affine<B: Backend> {
    pub weights: Buffer<B>,
    pub bias: Buffer<B>,
}

/// A way to do [`Kernels::linear`].
pub trait Products<B: Backend> {
    fn linear(&self, on: &B, x: &Buffer<B>, layer: &Affine<B>, out: &mut Buffer<B>) -> Result<()>;
}

struct Kernel<B: Backend> {
    function: B::Function,
    block_size: u32,
}

impl<B: Backend> Kernel<B> {
    fn threads(&self, count: usize) -> Result<LaunchConfig> {
        Ok(LaunchConfig::for_elements(count, self.block_size)?)
    }

    fn blocks(&self, count: usize) -> Result<LaunchConfig> {
        Ok(LaunchConfig::new(u32::try_from(count)?, self.block_size))
    }
}

/// The kernel `linear`.
struct Tiled<B: Backend>(Kernel<B>);

impl<B: Backend> Products<B> for Tiled<B> {
    fn linear(&self, on: &B, x: &Buffer<B>, layer: &Affine<B>, out: &mut Buffer<B>) -> Result<()> {
        let outputs = B::len(&layer.bias);
        let inputs = B::len(&layer.weights) / outputs;
        let rows = B::len(x) / inputs;
        ensure!(rows.is_multiple_of(TILE) && B::len(out) == rows * outputs);
        let block_size = self.0.block_size;
        let grid = ((outputs as u32).div_ceil(block_size), (rows / TILE) as u32);
        let config = LaunchConfig::new(grid, block_size);
        let (weights, bias) = (Read(&layer.weights), Read(&layer.bias));
        let (inputs, outputs) = (Count(inputs as u32), Count(outputs as u32));
        let arguments = [Read(x), weights, bias, Write(out), inputs, outputs];
        // SAFETY: the shapes come from the buffers' lengths, and the rows are whole tiles.
        unsafe { on.launch(&self.0.function, config, arguments) }
    }
}

pub fn compile(device: Device) -> Result<Compiled> {
    Ok(Program::new(include_str!("kernels.hip"))
        .file_name("kernels.hip")
        .define("WIDTH", WIDTH)
        .define("HEADS", HEADS)
        .define("TILE", TILE)
        .compile(device.target()?)?)
}

pub struct Kernels<B: Backend> {
    pub backend: B,
    /// Our own kernel, unless it is replaced.
    pub products: Box<dyn Products<B>>,
    look_up: Kernel<B>,
    add_and_normalise: Kernel<B>,
    gelu: Kernel<B>,
    attend: Kernel<B>,
    pool: Kernel<B>,
}

impl<B: Backend + 'static> Kernels<B> {
    pub fn new(backend: B) -> Result<Self> {
        let kernel = |name: &str| -> Result<Kernel<B>> {
            let (function, block_size) = backend.function(name, BLOCK_LIMIT)?;
            Ok(Kernel {
                function,
                block_size,
            })
        };
        Ok(Self {
            products: Box::new(Tiled(kernel("linear")?)),
            look_up: kernel("look_up")?,
            add_and_normalise: kernel("add_and_normalise")?,
            gelu: kernel("gelu")?,
            attend: kernel("attend")?,
            pool: kernel("pool")?,
            backend,
        })
    }
}

impl<B: Backend> Kernels<B> {
    /// Copies the row of `words` for each id.
    pub fn look_up(&self, ids: &[u32], words: &Buffer<B>, out: &mut Buffer<B>) -> Result<()> {
        ensure!(
            ids.iter().all(|&id| (id as usize) < B::len(words) / WIDTH),
            "the tokenizer has more words than the model"
        );
        ensure!(ids.len() * WIDTH <= B::len(out));
        let config = self.look_up.threads(ids.len() * WIDTH)?;
        let (tokens, ids) = (Count(ids.len() as u32), self.backend.upload(ids)?);
        let arguments = [Ids(&ids), Read(words), Write(out), tokens];
        // SAFETY: each id is a row of `words`, and `out` has a row for each id.
        unsafe { (self.backend).launch(&self.look_up.function, config, arguments) }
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
        let kernel = &self.add_and_normalise;
        let config = kernel.blocks(B::len(x) / WIDTH)?;
        let arguments = [Write(x), Read(addend), Read(weights), Read(bias)];
        // SAFETY: each block reads one row of each buffer, and writes its row of `x`.
        unsafe { self.backend.launch(&kernel.function, config, arguments) }
    }

    /// Multiplies by weights that have a row for each input, and adds the bias.
    pub fn linear(&self, x: &Buffer<B>, layer: &Affine<B>, out: &mut Buffer<B>) -> Result<()> {
        self.products.linear(&self.backend, x, layer, out)
    }

    pub fn gelu(&self, x: &mut Buffer<B>) -> Result<()> {
        let (config, count) = (self.gelu.threads(B::len(x))?, Count(B::len(x) as u32));
        // SAFETY: the kernel stays within `count` elements.
        unsafe { (self.backend).launch(&self.gelu.function, config, [Write(x), count]) }
    }

    /// Self-attention among the first `tokens` rows of the queries, keys and values.
    pub fn attend(
        &self,
        [q, k, v]: &[Buffer<B>; 3],
        out: &mut Buffer<B>,
        tokens: usize,
    ) -> Result<()> {
        ensure!([q, k, v, out].iter().all(|b| B::len(b) >= tokens * WIDTH));
        let config = self.attend.threads(tokens * HEADS)?;
        let arguments = [Read(q), Read(k), Read(v), Write(out), Count(tokens as u32)];
        // SAFETY: every buffer has `tokens` rows.
        unsafe { (self.backend).launch(&self.attend.function, config, arguments) }
    }

    /// The mean of the first `tokens` rows, scaled to length 1.
    pub fn pool(&self, x: &Buffer<B>, tokens: usize) -> Result<Vec<f32>> {
        ensure!(B::len(x) >= tokens * WIDTH);
        let (mut out, config) = (self.backend.zeroed(WIDTH)?, self.pool.blocks(1)?);
        let arguments = [Read(x), Write(&mut out), Count(tokens as u32)];
        // SAFETY: `x` has `tokens` rows, and `out` has one.
        unsafe { self.backend.launch(&self.pool.function, config, arguments) }?;
        self.backend.download(&out)
    }
}

//! The kernels of `kernels.hip`, as safe functions that check their buffers' lengths.

use anyhow::{Result, ensure};
use rocm_safe::hip::{Device, DeviceBuffer, Function, LaunchConfig, Program, Stream};

/// Numbers for each token.
pub const WIDTH: usize = 384;
const HEADS: usize = 12;
/// [`Kernels::linear`] takes rows this many at a time.
pub const TILE: usize = 4;
/// The matrices are narrow, so larger blocks would be mostly idle.
const BLOCK_LIMIT: u32 = 128;

pub type Buffer = DeviceBuffer<f32>;

/// A layer's weights, and the bias that is added afterwards.
pub struct Affine {
    pub weights: Buffer,
    pub bias: Buffer,
}

struct Kernel {
    function: Function,
    block_size: u32,
}

impl Kernel {
    fn threads(&self, count: usize) -> Result<LaunchConfig> {
        Ok(LaunchConfig::for_elements(count, self.block_size)?)
    }

    fn blocks(&self, count: usize) -> Result<LaunchConfig> {
        Ok(LaunchConfig::new(u32::try_from(count)?, self.block_size))
    }
}

pub struct Kernels {
    pub stream: Stream,
    look_up: Kernel,
    add_and_normalise: Kernel,
    linear: Kernel,
    gelu: Kernel,
    attend: Kernel,
    pool: Kernel,
}

impl Kernels {
    pub fn compile(device: Device) -> Result<Self> {
        let compiled = Program::new(include_str!("kernels.hip"))
            .file_name("kernels.hip")
            .define("WIDTH", WIDTH)
            .define("HEADS", HEADS)
            .define("TILE", TILE)
            .compile(device.target()?)?;
        let module = device.load_module(&compiled)?;
        let kernel = |name: &str| -> Result<Kernel> {
            let function = module.function(name)?;
            let block_size = function.best_block_size(0, Some(BLOCK_LIMIT))?.block_size();
            Ok(Kernel {
                function,
                block_size,
            })
        };
        Ok(Self {
            stream: device.create_stream()?,
            look_up: kernel("look_up")?,
            add_and_normalise: kernel("add_and_normalise")?,
            linear: kernel("linear")?,
            gelu: kernel("gelu")?,
            attend: kernel("attend")?,
            pool: kernel("pool")?,
        })
    }

    /// Copies the row of `words` for each id.
    pub fn look_up(&self, ids: &[u32], words: &Buffer, out: &mut Buffer) -> Result<()> {
        ensure!(
            ids.iter().all(|&id| (id as usize) < words.len() / WIDTH),
            "the tokenizer has more words than the model"
        );
        ensure!(ids.len() * WIDTH <= out.len());
        let config = self.look_up.threads(ids.len() * WIDTH)?;
        let arguments = (&self.stream.upload(ids)?, words, out, ids.len() as u32);
        // SAFETY: each id is a row of `words`, and `out` has a row for each id.
        Ok(unsafe { (self.look_up.function).launch(&self.stream, config, arguments) }?)
    }

    /// Adds `addend` to `x`, and normalises each row.
    pub fn add_and_normalise(&self, x: &mut Buffer, addend: &Buffer, norm: &Affine) -> Result<()> {
        ensure!(addend.len() >= x.len() && norm.weights.len() == WIDTH && norm.bias.len() == WIDTH);
        let kernel = &self.add_and_normalise;
        let config = kernel.blocks(x.len() / WIDTH)?;
        let arguments = (x, addend, &norm.weights, &norm.bias);
        // SAFETY: each block reads one row of each buffer, and writes its row of `x`.
        Ok(unsafe { kernel.function.launch(&self.stream, config, arguments) }?)
    }

    /// Multiplies by weights that have a row for each input, and adds the bias.
    pub fn linear(&self, x: &Buffer, layer: &Affine, out: &mut Buffer) -> Result<()> {
        let outputs = layer.bias.len();
        let inputs = layer.weights.len() / outputs;
        let rows = x.len() / inputs;
        ensure!(rows.is_multiple_of(TILE) && out.len() == rows * outputs);
        let block_size = self.linear.block_size;
        let grid = ((outputs as u32).div_ceil(block_size), (rows / TILE) as u32);
        let config = LaunchConfig::new(grid, block_size);
        let (inputs, outputs) = (inputs as u32, outputs as u32);
        let arguments = (x, &layer.weights, &layer.bias, out, inputs, outputs);
        // SAFETY: the shapes come from the buffers' lengths, and the rows are whole tiles.
        Ok(unsafe { self.linear.function.launch(&self.stream, config, arguments) }?)
    }

    pub fn gelu(&self, x: &mut Buffer) -> Result<()> {
        let (config, count) = (self.gelu.threads(x.len())?, x.len() as u32);
        // SAFETY: the kernel stays within `count` elements.
        Ok(unsafe { self.gelu.function.launch(&self.stream, config, (x, count)) }?)
    }

    /// Self-attention among the first `tokens` rows of the queries, keys and values.
    pub fn attend(&self, [q, k, v]: &[Buffer; 3], out: &mut Buffer, tokens: usize) -> Result<()> {
        ensure!([q, k, v, out].iter().all(|b| b.len() >= tokens * WIDTH));
        let config = self.attend.threads(tokens * HEADS)?;
        let arguments = (q, k, v, out, tokens as u32);
        // SAFETY: every buffer has `tokens` rows.
        Ok(unsafe { self.attend.function.launch(&self.stream, config, arguments) }?)
    }

    /// The mean of the first `tokens` rows, scaled to length 1.
    pub fn pool(&self, x: &Buffer, tokens: usize) -> Result<Vec<f32>> {
        ensure!(x.len() >= tokens * WIDTH);
        let mut out: Buffer = self.stream.alloc(WIDTH)?;
        let (config, arguments) = (self.pool.blocks(1)?, (x, &mut out, tokens as u32));
        // SAFETY: `x` has `tokens` rows, and `out` has one.
        unsafe { self.pool.function.launch(&self.stream, config, arguments) }?;
        Ok(self.stream.download(&out)?)
    }
}

//! Fits a linear model on several GPUs, and compares its weights with those that one GPU finds.
//!
//! rocRAND makes the samples, rocBLAS computes each GPU's share of the gradient, and RCCL sums the
//! shares. With `--rank`, each rank is a process, as it would be on a machine of its own:
//!
//! ```text
//! export ROCM_SIM_TREE=trixie ROCM_SIM_WITH=rocblas,rocrand,rccl
//! cargo sim run --example data_parallel
//! cargo sim run --example data_parallel -- --rank 0 &
//! cargo sim run --example data_parallel -- --rank 1
//! ```

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use rocm_safe::blas::{Blas, Layout, Matrix};
use rocm_safe::hip::{self, DeviceBuffer, Stream};
use rocm_safe::rand::Generator;
use rocm_safe::rccl::{self, Communicator, Reduction, UniqueId};

const SAMPLES: usize = 64;
const FEATURES: usize = 4;
const TRUTH: [f32; FEATURES] = [2.0, -3.0, 0.5, 1.0];
const NOISE: f32 = 0.1;
const RATE: f32 = 0.6;

/// Fits a linear model on several GPUs.
#[derive(Parser)]
struct Options {
    /// Run only this rank, and connect to the others over the network [default: every GPU is a
    /// rank]
    #[arg(long)]
    rank: Option<usize>,
    /// How many processes there are
    #[arg(long, default_value_t = 2, requires = "rank")]
    ranks: usize,
    /// The address at which rank 0 gives the other ranks the unique id
    #[arg(long, default_value = "127.0.0.1:29500", requires = "rank")]
    meet: SocketAddr,
    /// Steps of gradient descent
    #[arg(long, default_value_t = 12)]
    steps: u32,
    /// Seconds to wait for another rank
    #[arg(long, default_value_t = 300, value_parser = clap::value_parser!(u64).range(1..))]
    timeout: u64,
}

/// One GPU's samples, and its copy of the model.
struct Shard {
    stream: Stream,
    blas: Blas,
    inputs: DeviceBuffer<f32>,
    targets: DeviceBuffer<f32>,
    errors: DeviceBuffer<f32>,
    weights: DeviceBuffer<f32>,
    gradient: DeviceBuffer<f32>,
}

impl Shard {
    /// Takes every `ranks`th sample. A sample is `FEATURES` inputs followed by one noise value.
    fn new(stream: &Stream, samples: &[f32], rank: usize, ranks: usize) -> Result<Self> {
        let (mut inputs, mut targets) = (Vec::new(), Vec::new());
        for sample in samples.chunks(FEATURES + 1).skip(rank).step_by(ranks) {
            let exact: f32 = sample.iter().zip(TRUTH).map(|(x, weight)| x * weight).sum();
            inputs.extend(&sample[..FEATURES]);
            targets.push(exact + NOISE * sample[FEATURES]);
        }
        Ok(Self {
            stream: stream.clone(),
            blas: Blas::new(stream.device())?,
            inputs: stream.upload(&inputs)?,
            targets: stream.upload(&targets)?,
            errors: stream.alloc(targets.len())?,
            weights: stream.alloc_zeroed(FEATURES)?,
            gradient: stream.alloc_zeroed(FEATURES)?,
        })
    }

    /// This shard's part of the gradient of the mean squared error.
    fn find_gradient(&mut self) -> rocm_safe::Result<()> {
        let (stream, blas) = (&self.stream, &self.blas);
        let layout = Layout::row_major(self.targets.len(), FEATURES);
        stream.copy(&self.targets, &mut self.errors)?;
        let inputs = Matrix::new(&self.inputs, layout)?;
        blas.gemv(stream, 1.0, inputs, &self.weights, -1.0, &mut self.errors)?;
        let (inputs, share) = (
            Matrix::new(&self.inputs, layout.transposed())?,
            1.0 / SAMPLES as f32,
        );
        blas.gemv(stream, share, inputs, &self.errors, 0.0, &mut self.gradient)
    }

    fn descend(&mut self) -> rocm_safe::Result<()> {
        (self.blas).axpy(&self.stream, -RATE, &self.gradient, &mut self.weights)
    }
}

/// One training step on this process's shards. With no communicators, one shard has all the
/// samples.
fn step(shards: &mut [Shard], ranks: &[Communicator]) -> rocm_safe::Result<()> {
    shards.iter_mut().try_for_each(Shard::find_gradient)?;
    rccl::group(|group| {
        for (rank, shard) in ranks.iter().zip(&mut *shards) {
            group.all_reduce_in_place(rank, &mut shard.gradient, Reduction::Sum)?;
        }
        Ok(())
    })?;
    shards.iter_mut().try_for_each(Shard::descend)?;
    // Unlike `Stream::synchronize`, this returns an error if a rank has died.
    ranks.iter().try_for_each(Communicator::synchronize)
}

/// Repeats `attempt` until it succeeds, or the time is up.
fn patiently<T>(timeout: Duration, attempt: impl Fn() -> std::io::Result<T>) -> std::io::Result<T> {
    let began = Instant::now();
    loop {
        match attempt() {
            Err(_) if began.elapsed() < timeout => thread::sleep(Duration::from_millis(50)),
            result => return result,
        }
    }
}

/// Rank 0 makes the id, and the others fetch it. A cluster might use MPI or a shared file.
fn share_id(options: &Options, rank: usize, timeout: Duration) -> Result<UniqueId> {
    let meet = options.meet;
    if rank > 0 {
        let socket = patiently(timeout, || TcpStream::connect_timeout(&meet, timeout));
        let mut socket = socket.with_context(|| format!("cannot reach rank 0 at {meet}"))?;
        socket.set_read_timeout(Some(timeout))?;
        let mut bytes = [0; UniqueId::LEN];
        socket.read_exact(&mut bytes).context("rank 0 sent no id")?;
        return Ok(UniqueId::from_bytes(&bytes)?);
    }
    let listener = TcpListener::bind(meet).with_context(|| format!("cannot listen at {meet}"))?;
    listener.set_nonblocking(true)?;
    println!("rank 0 waits at {}", listener.local_addr()?);
    let id = UniqueId::new()?;
    for _ in 1..options.ranks {
        let (mut socket, _) =
            patiently(timeout, || listener.accept()).context("a rank did not connect")?;
        socket.write_all(&id.to_bytes())?;
    }
    Ok(id)
}

fn connect(options: &Options) -> Result<Vec<Communicator>> {
    let (gpus, timeout) = (hip::devices()?, Duration::from_secs(options.timeout));
    let Some(rank) = options.rank else {
        let streams: Result<Vec<_>, _> = gpus.iter().map(|gpu| gpu.create_stream()).collect();
        return Ok(Communicator::for_streams(&streams?, timeout)?);
    };
    let stream = gpus[rank % gpus.len()].create_stream()?;
    let id = share_id(options, rank, timeout)?;
    // SAFETY: every rank runs this program, whose only call is an all-reduce of one length.
    Ok(vec![unsafe {
        Communicator::join(&stream, &id, rank, options.ranks, timeout)?
    }])
}

fn main() -> Result<()> {
    let options = Options::parse();
    if let Some(rank) = options.rank {
        let count = options.ranks;
        ensure!(
            rank < count,
            "there is no rank {rank} of {count}: they count from 0"
        );
        if options.meet.ip().is_loopback() {
            // Distinct host ids make RCCL treat the ranks as separate machines, and use sockets.
            // SAFETY: there is no other thread yet.
            unsafe {
                env::set_var("NCCL_HOSTID", format!("rank-{rank}"));
                env::set_var("NCCL_SOCKET_IFNAME", "lo");
            }
        }
    }
    let ranks = connect(&options)?;
    let (stream, count) = (ranks[0].stream(), ranks[0].rank_count());

    // One seed gives every process the same samples.
    let mut samples = stream.alloc::<f32>(SAMPLES * (FEATURES + 1))?;
    Generator::philox(stream.device(), 7)?.fill_normal(stream, &mut samples, 0.0, 1.0)?;
    let samples = stream.download(&samples)?;

    let shard = |it: &Communicator| Shard::new(it.stream(), &samples, it.rank(), count);
    let mut shards = ranks.iter().map(shard).collect::<Result<Vec<_>>>()?;
    for number in 1..=options.steps {
        step(&mut shards, &ranks).with_context(|| format!("step {number} failed"))?;
        if number.is_power_of_two() {
            println!(
                "step {number}: {:.3?}",
                stream.download(&shards[0].weights)?
            );
        }
    }

    let mut whole = [Shard::new(stream, &samples, 0, 1)?];
    (0..options.steps).try_for_each(|_| step(&mut whole, &[]))?;
    let expected = stream.download(&whole[0].weights)?;
    println!("one GPU: {expected:.4?}");
    for (it, shard) in ranks.iter().zip(&shards) {
        let weights = it.stream().download(&shard.weights)?;
        println!("rank {} of {count}: {weights:.4?}", it.rank());
        let is_close = |(a, b): (&f32, &f32)| (a - b).abs() < 1e-4;
        ensure!(
            weights.iter().zip(&expected).all(is_close),
            "the weights differ"
        );
    }
    Ok(())
}

//! What a launch must satisfy, whether it goes through HIP or HSA, or into a graph.

use std::fmt;

use super::arguments::{Buffer, Packed};
use super::code_object::Kernel;
use super::dimensions::{Dim3, LaunchConfig, MAX_GRID};
use super::signature::{self, Parameter};
use crate::types::view::{Access, Memory, Region};
use crate::{Error, Result};

/// What one GPU allows any kernel.
pub(crate) struct DeviceLimits {
    pub(crate) max_block: Dim3,
    pub(crate) max_block_size: u32,
    pub(crate) max_shared_bytes: usize,
}

/// What one kernel allows on one GPU.
pub(crate) struct Checks {
    pub(crate) kernel: Kernel,
    pub(crate) static_shared_bytes: usize,
    /// "launch" or "dispatch", for error messages.
    verb: &'static str,
    parameters: Vec<Parameter>,
    limits: DeviceLimits,
}

impl Checks {
    pub(crate) fn new(kernel: &Kernel, verb: &'static str, mut limits: DeviceLimits) -> Self {
        limits.max_block_size = limits.max_block_size.min(kernel.max_block_size());
        Self {
            kernel: kernel.clone(),
            static_shared_bytes: kernel.static_shared_bytes(),
            verb,
            parameters: kernel.arguments().iter().map(Parameter::new).collect(),
            limits,
        }
    }

    #[cold]
    pub(crate) fn refuse(&self, problem: impl fmt::Display) -> Error {
        let (verb, name) = (self.verb, self.kernel.name());
        Error::invalid_argument(format!("cannot {verb} `{name}`: {problem}"))
    }

    /// Checks the grid, the block and the shared memory. We do not leave this to HIP, because its
    /// releases disagree on the limits, and some silently truncate a size.
    #[inline(always)]
    pub(crate) fn config(&self, config: &LaunchConfig) -> Result<()> {
        let (grid, block, limits) = (config.grid(), config.block(), &self.limits);
        let [blocks, threads, most_blocks, most_threads] =
            [grid, block, MAX_GRID, limits.max_block].map(<[u32; 3]>::from);
        let required = self.kernel.required_block_size().map(Dim3::from);
        let (dynamic, fixed) = (config.shared_bytes(), self.static_shared_bytes);
        // The closure copies what it prints, so that a launch which passes stores none of it.
        macro_rules! refuse {
            ($($message:tt)*) => {
                Err(rarely(move || self.refuse(format_args!($($message)*))))
            };
        }
        if (0..3).any(|axis| blocks[axis] == 0 || threads[axis] == 0) {
            refuse!("a dimension is 0 in grid {grid}, block {block}")
        } else if (0..3).any(|axis| threads[axis] > most_threads[axis]) {
            refuse!("block {block} is over the limit of {}", limits.max_block)
        } else if (0..3).any(|axis| blocks[axis] > most_blocks[axis]) {
            refuse!("grid {grid} is over the limit of {MAX_GRID}")
        } else if (0..3).any(|axis| blocks[axis].checked_mul(threads[axis]).is_none()) {
            let most = u32::MAX;
            refuse!("grid {grid} of block {block} has over {most} threads along one dimension")
        } else if block.volume() > limits.max_block_size.into() {
            let most = limits.max_block_size;
            refuse!("block {block} is over the kernel's limit of {most} threads")
        } else if let Some(required) = required.filter(|&required| required != block) {
            refuse!("the block is {block}, but the kernel requires {required}")
        } else if dynamic.saturating_add(fixed) > limits.max_shared_bytes {
            refuse!(
                "{dynamic} dynamic and {fixed} static bytes of shared memory are over the limit of {}",
                limits.max_shared_bytes
            )
        } else {
            Ok(())
        }
    }

    /// Every buffer that the kernel uses, where `M` is HIP's or HSA's allocation type. One that is
    /// passed with `&` counts as written if its parameter is not `const`.
    #[inline]
    pub(crate) fn buffers<'a, M: Memory>(
        &self,
        packed: &Packed<'a>,
    ) -> impl Iterator<Item = (Region<'a, M>, Access)> {
        let direct = packed.arguments.iter().zip(&self.parameters);
        let direct = direct.filter_map(|(given, wanted)| Some((given.buffer?, wanted.may_write)));
        let all = direct.chain(packed.indirect.iter().map(|&buffer| (buffer, false)));
        all.filter_map(|(buffer, may_write)| match buffer.access {
            Access::Read if may_write => Some((buffer.region()?, Access::SharedWrite)),
            access => Some((buffer.region()?, access)),
        })
    }

    /// Checks the arguments' number and types, and that the GPU can access each buffer. If it
    /// cannot, `unreachable` returns the reason, as words that follow "argument 2".
    #[inline(always)]
    pub(crate) fn arguments<M: Memory>(
        &self,
        packed: &Packed<'_>,
        unreachable: impl Fn(Region<'_, M>) -> Option<String>,
    ) -> Result<()> {
        let shapes = packed.arguments.iter().map(|argument| argument.shape);
        if let Some(problem) = signature::mismatch(&self.kernel, &self.parameters, shapes) {
            return Err(self.refuse(problem));
        }
        for (number, argument) in (1_usize..).zip(packed.arguments) {
            if let Some(buffer) = &argument.buffer
                && let Some(problem) = problem(buffer, &unreachable)
            {
                return Err(rarely(move || {
                    self.refuse(format_args!("argument {number} {problem}"))
                }));
            }
        }
        match (packed.indirect.iter()).find_map(|buffer| problem(buffer, &unreachable)) {
            Some(it) => Err(self.refuse(format_args!("a buffer given to `address_of` {it}"))),
            None => Ok(()),
        }
    }
}

#[inline(always)]
fn problem<M: Memory>(
    buffer: &Buffer<'_>,
    unreachable: impl Fn(Region<'_, M>) -> Option<String>,
) -> Option<String> {
    match buffer.region() {
        Some(region) => unreachable(region),
        None => Some("is a buffer of the other of HIP and HSA: pass its `DeviceAddress`".into()),
    }
}

#[cold]
#[inline(never)]
fn rarely(make: impl FnOnce() -> Error) -> Error {
    make()
}

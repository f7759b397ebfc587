//! Turns a typed function of one lane, such as `|a: f32, b: f32| a + b`, into an operation on the
//! registers of a wave.

use crate::gpu::execution::simd::is_wide;
use crate::gpu::execution::wave::{Pair, join, lanes};
use crate::gpu::instructions::value::{Type, Value};

/// A value, or a value and a carry.
pub trait Outcome {
    const TYPE: Type;
    const CARRIES: bool;
    /// The bits for the lane's registers, and its bit of a mask.
    fn split(self) -> (u64, bool);
}

impl<T: Value> Outcome for T {
    const TYPE: Type = <T as Value>::TYPE;
    const CARRIES: bool = false;
    #[inline(always)]
    fn split(self) -> (u64, bool) {
        let is_bit = matches!(<T as Value>::TYPE, Type::Bit);
        (self.store(), is_bit && self.store() != 0)
    }
}

impl<T: Value> Outcome for (T, bool) {
    const TYPE: Type = <T as Value>::TYPE;
    const CARRIES: bool = true;
    #[inline(always)]
    fn split(self) -> (u64, bool) {
        (self.0.store(), self.1)
    }
}

pub struct Sources<'a> {
    pub registers: [&'a Pair; 3],
    /// What a source of the type `bool` reads.
    pub mask: u64,
}

/// Fills at least the active lanes with results, and gives their mask of carries or comparisons.
type Compute = Box<dyn Fn(&Sources, &mut Pair, u64) -> u64 + Send + Sync>;

pub struct Operation {
    pub sources: Vec<Type>,
    pub result: Type,
    pub carries: bool,
    pub compute: Compute,
}

impl Operation {
    /// An operation that has only the first `count` of its function's sources.
    pub fn new<A: Value, B: Value, C: Value, R: Outcome>(
        count: usize,
        function: impl Fn(A, B, C) -> R + Send + Sync + 'static,
    ) -> Self {
        let compute = move |sources: &Sources, results: &mut Pair, active: u64| {
            if active & active.wrapping_sub(1) != 0 && is_wide() {
                // SAFETY: the host has the features.
                return unsafe { by_halves(&function, sources, results, active) };
            }
            lanes(active).fold(0, |mask, lane| {
                let selected = sources.mask >> lane & 1 != 0;
                mask | u64::from(one(&function, sources, selected, results, lane)) << lane
            })
        };
        let types = [<A as Value>::TYPE, <B as Value>::TYPE, <C as Value>::TYPE];
        Self::boxed(&types[..count], R::TYPE, R::CARRIES, Box::new(compute))
    }

    /// Apart from `new`, so that it is compiled once.
    #[inline(never)]
    fn boxed(sources: &[Type], result: Type, carries: bool, compute: Compute) -> Self {
        Self {
            sources: sources.to_vec(),
            result,
            carries,
            compute,
        }
    }
}

/// Computes 32 lanes at a time, idle ones too, in a loop that the compiler vectorises.
#[target_feature(enable = "avx2,fma")]
fn by_halves<A: Value, B: Value, C: Value, R: Outcome>(
    function: &impl Fn(A, B, C) -> R,
    sources: &Sources,
    results: &mut Pair,
    mut active: u64,
) -> u64 {
    let mut mask = 0;
    while active != 0 {
        let first = if active as u32 == 0 { 32 } else { 0 };
        let (selectors, mut bits) = ((sources.mask >> first) as u32, 0u32);
        for lane in 0..32u32 {
            let selected = selectors >> lane & 1 != 0;
            let bit = one(function, sources, selected, results, first + lane as usize);
            bits |= u32::from(bit) << lane;
        }
        mask |= u64::from(bits) << first;
        active &= !(0xffff_ffff << first);
    }
    mask
}

#[inline(always)]
fn one<A: Value, B: Value, C: Value, R: Outcome>(
    function: &impl Fn(A, B, C) -> R,
    sources: &Sources,
    selected: bool,
    [low, high]: &mut Pair,
    lane: usize,
) -> bool {
    #[inline(always)]
    fn read<T: Value>([low, high]: &Pair, selected: bool, lane: usize) -> T {
        T::load(match T::TYPE {
            Type::Bit => selected.into(),
            _ if const { T::TYPE.bits() == 64 } => join(high[lane], low[lane]),
            _ => low[lane].into(),
        })
    }
    let [a, b, c] = sources.registers;
    let (bits, bit) = function(
        read(a, selected, lane),
        read(b, selected, lane),
        read(c, selected, lane),
    )
    .split();
    if const { !matches!(R::TYPE, Type::Bit) } {
        low[lane] = bits as u32;
        if const { R::TYPE.bits() == 64 } {
            high[lane] = (bits >> 32) as u32;
        }
    }
    bit
}

/// A function of one to three values.
pub trait Function<Arguments> {
    fn into_operation(self) -> Operation;
}

impl<F: Fn(A) -> R + Send + Sync + 'static, A: Value, R: Outcome> Function<(A,)> for F {
    fn into_operation(self) -> Operation {
        Operation::new(1, move |a: A, _: u32, _: u32| self(a))
    }
}

impl<F, A: Value, B: Value, R: Outcome> Function<(A, B)> for F
where
    F: Fn(A, B) -> R + Send + Sync + 'static,
{
    fn into_operation(self) -> Operation {
        Operation::new(2, move |a: A, b: B, _: u32| self(a, b))
    }
}

impl<F, A: Value, B: Value, C: Value, R: Outcome> Function<(A, B, C)> for F
where
    F: Fn(A, B, C) -> R + Send + Sync + 'static,
{
    fn into_operation(self) -> Operation {
        Operation::new(3, self)
    }
}

pub fn op<Arguments>(function: impl Function<Arguments>) -> Operation {
    function.into_operation()
}

//! The barriers between workgroups that AMD calls global wave sync.

use super::value::Type;
use crate::gpu::Action;
use crate::gpu::decode::syntax::Syntax;
use crate::gpu::execution::wave::{M0, State, lanes};

#[derive(Clone, Copy, Default)]
struct Barrier {
    /// The waves still to come, less one.
    missing: u32,
    openings: u32,
}

/// A queue's barriers. They outlast a dispatch, since HIP sets one up with a kernel of its own.
pub struct GridBarriers([Barrier; 64]);

/// The barrier at which a wave waits, and how often that had opened when the wave came.
#[derive(Clone, Copy, PartialEq)]
pub struct Ticket(u8, u32);

impl GridBarriers {
    pub fn new() -> Self {
        Self([Barrier::default(); 64])
    }

    pub fn lets_pass(&self, Ticket(index, openings): Ticket) -> bool {
        self.0[usize::from(index)].openings != openings
    }
}

pub fn decode(syntax: &Syntax) -> Option<Action> {
    let waits = match syntax.mnemonic {
        "ds_gws_init" => false,
        "ds_gws_barrier" => true,
        _ => return None,
    };
    let [count] = syntax.places(Type::WORD)?;
    let offset = syntax.number("offset").unwrap_or(0) as u32;
    Some(Box::new(move |wave, unit| {
        let count = wave.read(count, lanes(wave.exec()).next().unwrap_or(0)) as u32;
        let index = ((wave.sgprs[M0] >> 16) + offset) as u8 % 64;
        let barrier = &mut unit.grid_barriers.0[usize::from(index)];
        if waits && barrier.missing != 0 {
            barrier.missing -= 1;
            wave.state = State::AtGridBarrier(Ticket(index, barrier.openings));
        } else {
            barrier.missing = count;
            barrier.openings = barrier.openings.wrapping_add(waits.into());
            unit.memories.checker.open_grid_barrier();
        }
        Ok(())
    }))
}

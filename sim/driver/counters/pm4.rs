//! PM4, the command processor's own packet format. A vendor packet of AQL points to a buffer of
//! these commands.

use super::registers;
use crate::pages::{Access, Fault, Tlb};

const PRED_EXEC: u8 = 0x23;
const INDIRECT_BUFFER: u8 = 0x3f;
const COPY_DATA: u8 = 0x40;
const SET_UCONFIG_REG: u8 = 0x79;

/// The address from which `SET_UCONFIG_REG` numbers the registers.
const UCONFIG: u32 = 0xc000;

// The sources and destinations of `COPY_DATA`.
const REGISTER: u32 = 0;
const L2: u32 = 2;
const PRIVILEGED_REGISTER: u32 = 4;
const MEMORY: u32 = 5;

/// Runs the commands of the AQL packet at `packet` that concern counters. Most others flush caches
/// or wait for kernels, and the simulator has no caches and one kernel at a time in a queue.
pub fn run(memory: &mut Tlb, packet: u64) -> Result<(), Fault> {
    let [_, header, low, high, size]: [u32; 5] = memory.read(packet)?;
    if opcode(header) != Some(INDIRECT_BUFFER) {
        return Ok(());
    }
    let mut next = address(low, high);
    let end = next.saturating_add(4 * u64::from(size & 0xf_ffff));
    // The die (XCC) that alone runs the commands before this address.
    let (mut only_die, mut only_until) = (0, 0);
    while next < end {
        let header = memory.read(next)?;
        let (body, length) = (next + 4, body_length(header));
        let die = if next < only_until { only_die } else { 0 };
        next = body + 4 * length;
        match (opcode(header), length) {
            (Some(PRED_EXEC), 1) => {
                let word: u32 = memory.read(body)?;
                only_die = (word >> 24).trailing_zeros();
                only_until = next + 4 * u64::from(word & 0x3fff);
            }
            (Some(SET_UCONFIG_REG), 2..) => {
                let first = UCONFIG + (memory.read::<u32>(body)? & 0xffff);
                for (register, at) in (first..).zip((body + 4..next).step_by(4)) {
                    let value = memory.read(at)?;
                    registers::with(memory.gpu, |all| all.write(register, value));
                }
            }
            (Some(COPY_DATA), 5) => copy(memory.read(body)?, memory, die)?,
            _ => {}
        }
    }
    Ok(())
}

/// Copies one or two registers to memory. Other copies program blocks that are not simulated.
fn copy([control, from, _, low, high]: [u32; 5], memory: &mut Tlb, die: u32) -> Result<(), Fault> {
    let (REGISTER | PRIVILEGED_REGISTER, L2 | MEMORY) = (control & 15, control >> 8 & 15) else {
        return Ok(());
    };
    for word in 0..=control >> 16 & 1 {
        let register = from.wrapping_add(word);
        let value = registers::with(memory.gpu, |all| all.read(register, die));
        let to = address(low, high).wrapping_add(4 * u64::from(word));
        let host = memory.window(to, 4, Access::Write)?.host(to);
        // SAFETY: the four bytes are mapped, and writable.
        unsafe { host.cast::<u32>().write_unaligned(value) };
    }
    Ok(())
}

/// `None` unless this is the header of a command, which is a packet of type 3.
fn opcode(header: u32) -> Option<u8> {
    (header >> 30 == 3).then_some((header >> 8) as u8)
}

/// In words. The greatest count means a header alone, which is used as padding.
fn body_length(header: u32) -> u64 {
    opcode(header).map_or(0, |_| u64::from(((header >> 16) + 1) & 0x3fff))
}

fn address(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low & !3)
}

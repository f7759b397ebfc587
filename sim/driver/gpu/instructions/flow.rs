//! Control flow, waits, messages and the wave's own state.

use std::sync::atomic::{Ordering::SeqCst, fence};

use super::arithmetic::unsigned_field;
use super::mode::Mode;
use super::value::Type;
use crate::gpu::decode::syntax::{Place, Syntax};
use crate::gpu::execution::wave::{M0, State, VCC, Wave};
use crate::gpu::{Action, LDS_APERTURE, PRIVATE_APERTURE, on_wave, ticks};
use crate::pages::Fault;

pub fn decode(syntax: &Syntax) -> Option<Action> {
    let operand = |index: usize| Some(syntax.operands.get(index)?.place(Type::Unsigned(64)));
    let enter = |state: State| on_wave(move |wave| wave.state = state);
    let branch = |taken: fn(&Wave) -> bool| {
        let Place::Constant(words) = operand(0)? else {
            return None;
        };
        on_wave(move |wave| {
            if taken(wave) {
                wave.pc = wave.pc.wrapping_add_signed(4 * i64::from(words as i16));
            }
        })
    };
    match syntax.mnemonic {
        // Every instruction is complete before the next starts, and there are no caches.
        name if name.starts_with("s_wait") || name.contains("_prefetch") => on_wave(|_| {}),
        "s_nop" | "v_nop" | "s_gl1_inv" | "s_clause" | "s_delay_alu" | "s_singleuse_vdst"
        | "s_setprio" | "s_icache_inv" | "s_dcache_inv" | "s_dcache_wb" => on_wave(|_| {}),
        // A sleep lasts one turn, and subnormals are always kept.
        "s_wakeup" | "s_denorm_mode" => on_wave(|_| {}),
        "s_round_mode" => set_mode(operand(0)?, 0, 4),
        "s_setreg_b32" | "s_setreg_imm32_b32" => {
            match hardware_register(syntax.modifiers.first()?)? {
                ("MODE", offset, width) => set_mode(operand(0)?, offset, width),
                _ => None,
            }
        }
        "buffer_wbl2" | "buffer_invl2" | "buffer_inv" | "buffer_wbinvl1" | "buffer_wbinvl1_vol"
        | "buffer_gl0_inv" | "buffer_gl1_inv" | "global_inv" | "global_wb" | "global_wbinv" => {
            on_wave(|_| fence(SeqCst))
        }

        "s_endpgm" => enter(State::Ended),
        // gfx12 splits the barrier in two. Here a wave arrives only when it comes to wait.
        "s_barrier_signal" if operand(0)? == Place::Constant(u64::MAX) => on_wave(|_| {}),
        "s_barrier" | "s_barrier_wait" => enter(State::AtBarrier),
        "s_sleep" | "s_sleep_var" => enter(State::Sleeping),
        "s_trap" => Some(Box::new(|_, _| {
            Err(Fault::from("the kernel trapped").into())
        })),
        "s_sendmsg" if syntax.has("sendmsg(MSG_INTERRUPT)") => {
            on_wave(|wave| crate::events::interrupt(wave.sgprs[M0]))
        }
        "s_sendmsg" if syntax.has("sendmsg(MSG_DEALLOC_VGPRS)") => on_wave(|_| {}),
        "s_getreg_b32" => {
            let (to, (name, offset, width)) =
                (operand(0)?, hardware_register(syntax.modifiers.first()?)?);
            let value: fn(&Wave) -> u64 = match name {
                // Every wave is the first of the first compute unit.
                "HW_ID" | "HW_ID1" | "XCC_ID" => |_| 0,
                // Keep subnormals, and follow IEEE 754.
                "MODE" => |wave| (0x3f0 | wave.mode.0).into(),
                "SH_MEM_BASES" => |_| LDS_APERTURE >> 32 | PRIVATE_APERTURE >> 48,
                "SHADER_CYCLES" => |_| ticks() & 0xf_ffff,
                "SHADER_CYCLES_LO" => |_| ticks(),
                "SHADER_CYCLES_HI" => |_| ticks() >> 32,
                _ => return None,
            };
            on_wave(move |wave| wave.write(to, 0, unsigned_field(value(wave), offset, width)))
        }
        "s_sendmsg_rtn_b64" if syntax.has("sendmsg(MSG_RTN_GET_REALTIME)") => {
            let to = operand(0)?;
            on_wave(move |wave| wave.write(to, 0, ticks()))
        }
        "s_memtime" | "s_memrealtime" => {
            let to = operand(0)?;
            on_wave(move |wave| wave.write(to, 0, ticks()))
        }

        "s_branch" => branch(|_| true),
        "s_cbranch_scc0" => branch(|wave| !wave.scc),
        "s_cbranch_scc1" => branch(|wave| wave.scc),
        "s_cbranch_vccz" => branch(|wave| wave.mask(VCC) == 0),
        "s_cbranch_vccnz" => branch(|wave| wave.mask(VCC) != 0),
        "s_cbranch_execz" => branch(|wave| wave.exec() == 0),
        "s_cbranch_execnz" => branch(|wave| wave.exec() != 0),
        "s_getpc_b64" => {
            let to = operand(0)?;
            on_wave(move |wave| wave.write(to, 0, wave.pc))
        }
        "s_setpc_b64" => {
            let target = operand(0)?;
            on_wave(move |wave| wave.pc = wave.read(target, 0))
        }
        "s_swappc_b64" => {
            let (link, target) = (operand(0)?, operand(1)?);
            on_wave(move |wave| {
                let target = wave.read(target, 0);
                wave.write(link, 0, wave.pc);
                wave.pc = target;
            })
        }

        "s_set_gpr_idx_on" => {
            let (index, names) = (operand(0)?, syntax.modifiers.first()?);
            let bits = ["SRC0", "SRC1", "SRC2", "DST"].into_iter().enumerate();
            let indexed = bits
                .map(|(bit, name)| u8::from(names.contains(name)) << bit)
                .sum();
            on_wave(move |wave| {
                (wave.sgprs[M0], wave.indexed) = (wave.read(index, 0) as u32, indexed)
            })
        }
        "s_set_gpr_idx_idx" => {
            let index = operand(0)?;
            on_wave(move |wave| wave.sgprs[M0] = wave.read(index, 0) as u32)
        }
        "s_set_gpr_idx_off" => on_wave(|wave| wave.indexed = 0),
        _ => None,
    }
}

/// The name, first bit and width in `hwreg(HW_REG_MODE, 4, 2)`.
fn hardware_register(text: &str) -> Option<(&str, u32, u32)> {
    let inside = text.strip_prefix("hwreg(HW_REG_")?.strip_suffix(')')?;
    let inside = inside.strip_prefix("WAVE_").unwrap_or(inside);
    match inside.split(", ").collect::<Vec<_>>()[..] {
        [name] => Some((name, 0, 32)),
        [name, offset, width] => Some((name, offset.parse().ok()?, width.parse().ok()?)),
        _ => None,
    }
}

/// Writes a field of `MODE`. The bits for subnormals are accepted, and have no effect.
fn set_mode(value: Place, offset: u32, width: u32) -> Option<Action> {
    const SUBNORMALS: u32 = 0xf0;
    let field = !u32::MAX.unbounded_shl(width) << offset;
    if field & !(Mode::KNOWN | SUBNORMALS) != 0 {
        return None;
    }
    on_wave(move |wave| {
        let bits = (wave.read(value, 0) as u32) << offset;
        wave.mode = Mode((wave.mode.0 & !field | bits & field) & Mode::KNOWN);
    })
}

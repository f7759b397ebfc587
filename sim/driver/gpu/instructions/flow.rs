//! Control flow, waits, messages and the wave's own state.

use std::sync::atomic::{Ordering::SeqCst, fence};

use super::arithmetic::unsigned_field;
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
        "s_nop"
        | "v_nop"
        | "s_waitcnt"
        | "s_waitcnt_vscnt"
        | "s_waitcnt_vmcnt"
        | "s_waitcnt_lgkmcnt"
        | "s_waitcnt_expcnt"
        | "s_waitcnt_depctr"
        | "s_wait_idle"
        | "s_gl1_inv"
        | "s_inst_prefetch"
        | "s_clause"
        | "s_delay_alu"
        | "s_setprio"
        | "s_icache_inv"
        | "s_dcache_inv"
        | "s_dcache_wb"
        | "s_set_inst_prefetch_distance" => on_wave(|_| {}),
        // A sleep lasts one turn, and subnormals are always kept.
        "s_wakeup" | "s_denorm_mode" => on_wave(|_| {}),
        "s_setreg_b32" | "s_setreg_imm32_b32" if syntax.modifiers.iter().any(is_subnormal_mode) => {
            on_wave(|_| {})
        }
        "buffer_wbl2" | "buffer_invl2" | "buffer_inv" | "buffer_wbinvl1" | "buffer_wbinvl1_vol"
        | "buffer_gl0_inv" | "buffer_gl1_inv" => on_wave(|_| fence(SeqCst)),

        "s_endpgm" => enter(State::Ended),
        "s_barrier" => enter(State::AtBarrier),
        "s_sleep" => enter(State::Sleeping),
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
            let value: fn() -> u64 = match name {
                // Every wave is the first of the first compute unit.
                "HW_ID" | "HW_ID1" | "XCC_ID" => || 0,
                // Round to nearest, keep subnormals, and follow IEEE 754.
                "MODE" => || 0x3f0,
                "SH_MEM_BASES" => || LDS_APERTURE >> 32 | PRIVATE_APERTURE >> 48,
                "SHADER_CYCLES" => || ticks() & 0xf_ffff,
                _ => return None,
            };
            on_wave(move |wave| wave.write(to, 0, unsigned_field(value(), offset, width)))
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
    match inside.split(", ").collect::<Vec<_>>()[..] {
        [name] => Some((name, 0, 32)),
        [name, offset, width] => Some((name, offset.parse().ok()?, width.parse().ok()?)),
        _ => None,
    }
}

fn is_subnormal_mode(text: &&str) -> bool {
    matches!(hardware_register(text), Some(("MODE", offset @ 4.., width)) if offset + width <= 8)
}

//! Finds out whether a kernel has a grid-wide barrier, which works only in a cooperative launch.
//!
//! The metadata does not say, so this reads the code of the kernel and of every function that it
//! calls. Up to gfx90a, and on gfx10, the barrier is the instruction `ds_gws_barrier`. Elsewhere it
//! is a loop that sleeps until a counter changes, which a hidden argument points at.

// cargo-fuzz sets `fuzzing`.
#![allow(unexpected_cfgs)]

use std::collections::BTreeMap;

use object::elf::{SHT_SYMTAB, STT_FUNC, Sym64};
use object::{LittleEndian, U32};

use super::kernel::Hidden;
use super::layout::{LE, Layout};
use super::{CodeObject, Kernel};

/// The last block to arrive at the barrier adds this to the counter.
const GENERATION: u32 = 0x1_0000;
/// How many words that constant can be from the barrier's `s_sleep`.
const NEARBY: usize = 48;

impl CodeObject {
    /// The entry point for `fuzz/`. Only fuzzing builds have it.
    #[cfg(fuzzing)]
    pub fn fuzz_syncs_grid(&self, kernel: &Kernel) -> bool {
        self.syncs_grid(kernel)
    }

    /// Whether the kernel, or a function that it calls, has a grid-wide barrier.
    pub(crate) fn syncs_grid(&self, kernel: &Kernel) -> bool {
        let mut unvisited = functions(self.bytes()).unwrap_or_default();
        let opcodes = Opcodes::of(self.target().major());
        let lists = |wanted| kernel.hidden().iter().any(|&(kind, _)| kind == wanted);
        // The compiler lists every hidden argument for a kernel that it cannot analyse, as at `-O0`.
        // Host calls sleep too, so then a sleep alone proves nothing.
        let is_exact =
            !lists(Hidden::HostcallBuffer) || self.version() >= 5 && !lists(Hidden::Heap);
        let has_barrier = |function: &Function<'_>| {
            let sleeps = || function.positions(opcodes.sleep | 1);
            function.has_gws_barrier(opcodes)
                || lists(Hidden::GridSync)
                    && sleeps().any(|at| is_exact || function.counts_near(at))
        };

        let is_kernel = |function: &Function<'_>| function.name == kernel.name().as_bytes();
        let mut pending = Vec::from_iter(unvisited.values().copied().find(is_kernel));
        // A corrupt image's functions may overlap, and must not take quadratic time.
        let mut unread = self.bytes().len();
        while let Some(function) = pending.pop().filter(|it| it.code.len() <= unread) {
            unread -= function.code.len();
            let callees: Vec<_> = function.references(opcodes).collect();
            let calls = |name: &[u8]| {
                (callees.iter()).any(|at| unvisited.get(at).is_some_and(|it| it.name == name))
            };
            // `thread_group::sync` contains the barrier of every kind of group, and picks one at
            // run time. It is usually called for a block, so its grid barrier must not count. We
            // recognize it by its multi-GPU barrier.
            let syncs_any_group = calls(b"__ockl_multi_grid_sync")
                || function.positions(opcodes.sleep | 2).next().is_some();
            if function.name == b"__ockl_grid_sync"
                || (is_kernel(&function) || !syncs_any_group) && has_barrier(&function)
            {
                return true;
            }
            for address in callees {
                let is_followed =
                    |it: &Function<'_>| !(syncs_any_group && it.name.starts_with(b"__ockl_"));
                if unvisited.get(&address).is_some_and(is_followed) {
                    pending.extend(unvisited.remove(&address));
                }
            }
        }
        false
    }
}

/// The first word of each instruction that is looked for, with zero for its operands.
#[derive(Clone, Copy)]
struct Opcodes {
    gws_barrier: u32,
    sleep: u32,
    get_pc: u32,
}

impl Opcodes {
    fn of(major: u32) -> Self {
        let (gws_barrier, sleep, get_pc) = match major {
            ..=9 => (0xd93b_0000, 0xbf8e_0000, 0xbe80_1c00),
            11 | 12 => (0xd876_0000, 0xbf83_0000, 0xbe80_4700),
            _ => (0xd876_0000, 0xbf8e_0000, 0xbe80_1f00),
        };
        Self {
            gws_barrier,
            sleep,
            get_pc,
        }
    }
}

#[derive(Clone, Copy)]
struct Function<'a> {
    name: &'a [u8],
    address: u64,
    code: &'a [U32<LittleEndian>],
}

impl Function<'_> {
    fn words(&self, start: usize) -> impl Iterator<Item = u32> {
        self.code.iter().skip(start).map(|word| word.get(LE))
    }

    fn positions(&self, wanted: u32) -> impl Iterator<Item = usize> {
        let words = self.words(0).enumerate();
        words.filter_map(move |(at, word)| (word == wanted).then_some(at))
    }

    /// Whether the code has a `ds_gws_barrier`. That instruction's second word holds only a
    /// register's number, which distinguishes it from a constant with the same bits.
    fn has_gws_barrier(&self, opcodes: Opcodes) -> bool {
        let mut found = self.positions(opcodes.gws_barrier);
        found.any(|at| self.words(at + 1).next().is_some_and(|word| word <= 0xff))
    }

    /// Whether the code around word `at` advances the barrier's counter.
    fn counts_near(&self, at: usize) -> bool {
        let mut around = self.words(at.saturating_sub(NEARBY)).take(2 * NEARBY);
        around.any(|word| word == GENERATION)
    }

    /// The addresses of the functions that it may call. The compiler computes each with
    /// `s_getpc_b64`, and adds an offset that is stored in the second or third word after that
    /// instruction.
    fn references(&self, opcodes: Opcodes) -> impl Iterator<Item = u64> {
        const DESTINATION: u32 = 0x7f << 16;
        let words = self.words(0).enumerate();
        let reads = words.filter(move |(_, word)| word & !DESTINATION == opcodes.get_pc);
        reads.flat_map(|(at, _)| {
            let pc = self.address.wrapping_add(4 * (at as u64 + 1));
            let offsets = self.words(at + 2).take(2);
            offsets.map(move |offset| pc.wrapping_add_signed(offset.cast_signed().into()))
        })
    }
}

/// The image's kernels and functions, by address.
fn functions(file: &[u8]) -> Option<BTreeMap<u64, Function<'_>>> {
    let layout = Layout::parse(file).ok()?;
    let table = layout.sections.iter().find(|it| it.kind == SHT_SYMTAB)?;
    let names = layout.section(table.header.sh_link.get(LE)).ok()?;
    let symbols: &[Sym64<LittleEndian>] = table.table().ok()?;
    let function = |symbol: &Sym64<_>| {
        let (address, name) = (symbol.st_value.get(LE), symbol.st_name.get(LE));
        let text = layout.section(symbol.st_shndx.get(LE).0.into()).ok()?;
        let start = address.checked_sub(text.header.sh_addr.get(LE))?;
        let words = symbol.st_size.get(LE) as usize / 4;
        let (code, _) = object::slice_from_bytes(text.bytes.get(start as usize..)?, words).ok()?;
        let name = names.string(name).ok()?;
        Some(Function {
            name,
            address,
            code,
        })
    };
    let symbols = symbols.iter().filter(|symbol| symbol.st_type() == STT_FUNC);
    let functions = symbols.filter_map(function);
    Some(functions.map(|it| (it.address, it)).collect())
}

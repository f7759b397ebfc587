//! Finds the barrier that waits for a whole grid, which only a cooperative launch provides.
//!
//! The metadata alone does not tell. Up to gfx10 the barrier is one instruction, and needs no hidden
//! argument. Where it needs one, the compiler also lists that for a kernel that only asks
//! `is_valid()`, and for any kernel that it cannot see through, as at `-O0`.

// cargo-fuzz sets `fuzzing`.
#![allow(unexpected_cfgs)]

use object::LittleEndian;
use object::elf::{SHT_DYNSYM, Sym64};

use super::kernel::Hidden;
use super::layout::{LE, Layout};
use super::{CodeObject, Kernel};

impl CodeObject {
    /// The way in for `fuzz/`. No ordinary build has it.
    #[cfg(fuzzing)]
    pub fn fuzz_syncs_grid(&self, kernel: &Kernel) -> bool {
        self.syncs_grid(kernel)
    }

    /// Whether the kernel's own code, leaving out functions that it calls, has such a barrier.
    pub(crate) fn syncs_grid(&self, kernel: &Kernel) -> bool {
        let words = instructions(self.bytes(), kernel.name()).unwrap_or_default();
        let word = |bytes: &[u8]| bytes.first_chunk().copied().map(u32::from_le_bytes);
        let words = || words.chunks(4).filter_map(word);
        // `ds_gws_barrier` and `s_sleep 1`.
        let (barrier, sleep) = match self.target().major() {
            ..=9 => (0xd93b_0000, 0xbf8e_0001),
            10 => (0xd876_0000, 0xbf8e_0001),
            _ => (0xd876_0000, 0xbf83_0001),
        };
        // Its second word names one register, which tells it from a constant of the same bits.
        let mut pairs = words().zip(words().skip(1));
        if pairs.any(|(first, second)| first == barrier && second <= 0xff) {
            return true;
        }
        // Otherwise blocks sleep until a counter that the hidden argument points at changes. A host
        // call sleeps too, so with one the list must be known to be exact.
        let lists = |wanted| kernel.hidden().iter().any(|&(kind, _)| kind == wanted);
        let is_exact =
            !lists(Hidden::HostcallBuffer) || self.version() >= 5 && !lists(Hidden::Heap);
        lists(Hidden::GridSync) && is_exact && words().any(|word| word == sleep)
    }
}

fn instructions<'a>(file: &'a [u8], function: &str) -> Option<&'a [u8]> {
    let layout = Layout::parse(file).ok()?;
    let table = layout.sections.iter().find(|it| it.kind == SHT_DYNSYM)?;
    let names = layout.section(table.header.sh_link.get(LE)).ok()?;
    let symbols: &[Sym64<LittleEndian>] = table.table().ok()?;
    let name = |symbol: &Sym64<_>| names.string(symbol.st_name.get(LE)).ok();
    let symbol = (symbols.iter()).find(|symbol| name(symbol) == Some(function.as_bytes()))?;
    let text = layout.section(symbol.st_shndx.get(LE).0.into()).ok()?;
    let start = (symbol.st_value.get(LE)).checked_sub(text.header.sh_addr.get(LE))?;
    (text.bytes.get(start as usize..)?).get(..symbol.st_size.get(LE) as usize)
}

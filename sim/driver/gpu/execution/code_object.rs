//! What the running kernel's code object says, read from where HSA has loaded it.
//!
//! Only its segments are in memory, with no section table, so an ELF reader would refuse it.

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Sym, PT_DYNAMIC};

use crate::pages::Tlb;

const PAGE: u64 = 4096;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;

/// In `e_flags`, this is set unless the code is only for a GPU whose memory has no ECC.
const ALLOWS_SRAM_ECC: u32 = 0x400;

/// The kernel that is running. Its code object is looked for only when needed.
#[derive(Default)]
pub struct Kernel {
    descriptor: u64,
    flags: Option<u32>,
}

impl Kernel {
    pub fn new(descriptor: u64) -> Self {
        let flags = None;
        Self { descriptor, flags }
    }

    /// Whether a load into half a register clears the other half, as it does under ECC.
    ///
    /// The nodes report no ECC, so hiprtc's code counts on the half being kept. But AMD's assembly
    /// kernels claim to suit either mode, and count on the ECC that real Instinct boards have.
    pub fn loads_whole_registers(&mut self, memory: &mut Tlb) -> bool {
        let read = || header(memory, self.descriptor).map_or(0, |(_, header)| header.e_flags);
        *self.flags.get_or_insert_with(read) & ALLOWS_SRAM_ECC != 0
    }

    /// `None` for the kernels with which HSA itself copies, which have no code object.
    pub fn name(&self, memory: &mut Tlb) -> Option<String> {
        symbol_name(memory, self.descriptor)
    }
}

/// The start of the code object that has this address, and the header there.
fn header(memory: &mut Tlb, address: u64) -> Option<(u64, Elf64_Ehdr)> {
    let mut base = address / PAGE * PAGE;
    while memory.read::<[u8; 4]>(base).ok()? != *b"\x7fELF" {
        base = base.checked_sub(PAGE)?;
    }
    Some((base, memory.read(base).ok()?))
}

fn symbol_name(memory: &mut Tlb, descriptor: u64) -> Option<String> {
    let (base, header) = header(memory, descriptor)?;
    let dynamic = table::<Elf64_Phdr>(memory, base.wrapping_add(header.e_phoff))
        .take(header.e_phnum.into())
        .find(|segment| segment.p_type == PT_DYNAMIC)?;
    let mut find = |wanted: u64| {
        table::<[u64; 2]>(memory, base.wrapping_add(dynamic.p_vaddr))
            .take_while(|&[tag, _]| tag != 0)
            .find_map(|[tag, offset]| (tag == wanted).then_some(base.wrapping_add(offset)))
    };
    let (symbols, names) = (find(DT_SYMTAB)?, find(DT_STRTAB)?);
    // The linker puts the names after the symbols.
    let symbol = table::<Elf64_Sym>(memory, symbols)
        .take(names.checked_sub(symbols)? as usize / size_of::<Elf64_Sym>())
        .find(|symbol| symbol.st_value == descriptor - base)?;
    let name = table::<u8>(memory, names.wrapping_add(symbol.st_name.into()));
    let name = String::from_utf8(name.take_while(|&byte| byte != 0).collect()).ok()?;
    Some(name.strip_suffix(".kd")?.to_owned())
}

/// The values from `start` on, as far as memory is mapped.
fn table<T: Copy>(memory: &mut Tlb, start: u64) -> impl Iterator<Item = T> {
    (start..u64::MAX)
        .step_by(size_of::<T>())
        .map_while(|address| memory.read(address).ok())
}

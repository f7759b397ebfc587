//! The name of a kernel, from the code object as HSA has loaded it.
//!
//! Only its segments are in memory, with no section table, so an ELF reader would refuse it.

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Sym, PT_DYNAMIC};

use crate::pages::Tlb;

const PAGE: u64 = 4096;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;

/// `None` for the kernels with which HSA itself copies, which have no code object.
pub fn kernel_name(memory: &mut Tlb, descriptor: u64) -> Option<String> {
    let mut base = descriptor / PAGE * PAGE;
    while memory.read::<[u8; 4]>(base).ok()? != *b"\x7fELF" {
        base = base.checked_sub(PAGE)?;
    }
    let header: Elf64_Ehdr = memory.read(base).ok()?;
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

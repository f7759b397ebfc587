//! Symbols, and what points at them: relocations and kernel descriptors.

use std::collections::HashMap;

use object::LittleEndian;
use object::elf::{self, Rela64, Sym64};

use super::kernel::Kernel;
use super::layout::{LE, Layout, Section};
use super::refusal::{malformed, require};
use crate::Result;

type Symbol = Sym64<LittleEndian>;
/// In the order of their names.
type Exported<'a> = Vec<(&'a str, &'a Symbol)>;

const DESCRIPTOR_SUFFIX: &str = ".kd";
const DESCRIPTOR_BYTES: u64 = 64;
/// GPUs round shared memory up to at least this. Some of hipBLASLt's kernels rely on the rounding.
const LDS_GRANULE: usize = 512;
/// The symbol `x.managed` holds the initial value of the `__managed__` variable `x`.
const MANAGED_SUFFIX: &str = ".managed";

const NAME_PREFIX: &str = "__rocm_safe_name_";

/// The name of the variable that we add to the source for a name expression. It is initialized with
/// the address of what `expression` names, so its relocation tells us the mangled symbol.
#[cfg(feature = "hip")]
pub(crate) fn name_variable(expression: &str) -> String {
    let digits: String = (expression.bytes().map(|byte| format!("{byte:02x}"))).collect();
    format!("{NAME_PREFIX}{digits}")
}

/// The inverse of [`name_variable`].
fn name_expression(variable: &str) -> Option<String> {
    let pairs = variable.strip_prefix(NAME_PREFIX)?.as_bytes().chunks(2);
    let bytes = pairs.map(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok());
    String::from_utf8(bytes.collect::<Option<_>>()?).ok()
}

/// A variable that lives as long as its module.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Global {
    name: String,
    size: usize,
    read_only: bool,
    managed: bool,
}

impl Global {
    /// The symbol's name, which is mangled for a variable in a namespace.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its size in bytes.
    pub fn size_bytes(&self) -> usize {
        self.size
    }

    /// Whether it is in a section that kernels cannot write. The host can.
    ///
    /// HIP 7.2 puts a `__constant__` variable there, and 5.7 and 6.3 do not.
    pub fn is_read_only(&self) -> bool {
        self.read_only
    }

    /// Whether it is `__managed__`.
    pub fn is_managed(&self) -> bool {
        self.managed
    }
}

/// The symbols that the image defines and exports.
pub(super) struct Symbols<'a> {
    exported: Exported<'a>,
    writable_sections: Vec<bool>,
    /// The address of each pointer that the loader fills in, and the address that it points at.
    pointers: HashMap<u64, u64>,
}

fn section_of<'l, 'a>(layout: &'l Layout<'a>, symbol: &Symbol) -> Result<&'l Section<'a>> {
    layout.section(symbol.st_shndx.get(LE).0.into())
}

/// Checks one symbol table, and gives its exported variables and functions.
fn read_table<'a>(layout: &Layout<'a>, table: &Section<'a>) -> Result<Exported<'a>> {
    let names = layout.section(table.header.sh_link.get(LE))?;
    let symbols: &[Symbol] = table.table()?;
    let first_global = table.header.sh_info.get(LE) as usize;
    require!(
        (1..=symbols.len()).contains(&first_global)
            && (table.kind == elf::SHT_SYMTAB || first_global == 1)
            && object::bytes_of(&symbols[0]).iter().all(|&byte| byte == 0),
        "a symbol table is corrupt"
    );
    let mut exported = Exported::new();
    // Names may overlap in the string table. The limit keeps a corrupt one from taking quadratic time.
    let mut allowance = (names.bytes.len() + table.bytes.len()).saturating_mul(16);
    for (index, symbol) in symbols.iter().enumerate() {
        let name = names.string(symbol.st_name.get(LE))?;
        require!(name.len() <= allowance, "its symbols' names overlap");
        allowance -= name.len();
        let shown = name.escape_ascii();
        let (kind, section) = (symbol.st_type(), symbol.st_shndx.get(LE));
        let local = index < first_global;
        require!(
            match symbol.st_bind() {
                elf::STB_LOCAL => local,
                elf::STB_GLOBAL | elf::STB_WEAK => !local,
                _ => false,
            },
            "symbol {shown} has an odd binding"
        );
        if section != elf::SHN_ABS {
            section_of(layout, symbol)?;
        }
        match kind {
            elf::STT_NOTYPE => continue,
            elf::STT_OBJECT | elf::STT_FUNC | elf::STT_SECTION | elf::STT_FILE if local => continue,
            elf::STT_OBJECT | elf::STT_FUNC => {}
            _ => return Err(malformed(format_args!("symbol {shown} has an odd type"))),
        }
        require!(
            section != elf::SHN_UNDEF,
            "symbol {shown} is declared but not defined"
        );
        let (address, size) = (symbol.st_value.get(LE), symbol.st_size.get(LE));
        let owner = section_of(layout, symbol)?;
        require!(
            matches!(owner.kind, elf::SHT_PROGBITS | elf::SHT_NOBITS)
                && owner.holds(address, size)
                && address < layout.loaded_end,
            "symbol {shown} is outside its section"
        );
        // HSA truncates a name at a colon, so HIP would not find the symbol.
        let name = str::from_utf8(name).unwrap_or_default();
        require!(
            !name.is_empty() && !name.contains(':'),
            "symbol \"{shown}\" has an unusable name"
        );
        exported.push((name, symbol));
    }
    exported.sort_by_key(|&(name, _)| name);
    for pair in exported.windows(2) {
        let name = pair[0].0;
        require!(name != pair[1].0, "symbol {name:?} has a repeated name");
    }
    Ok(exported)
}

fn read_relocations(
    layout: &Layout<'_>,
    section: &Section<'_>,
    pointers: &mut HashMap<u64, u64>,
) -> Result<()> {
    let table = layout.section(section.header.sh_link.get(LE))?;
    let subject = section.header.sh_info.get(LE);
    if subject != 0 {
        // These relocate debug sections. The loader reads only their section headers.
        require!(
            table.kind == elf::SHT_SYMTAB && layout.section(subject)?.addresses.is_none(),
            "it has static relocations; link without --emit-relocs"
        );
        return Ok(());
    }
    require!(table.kind == elf::SHT_DYNSYM, "relocations lack symbols");
    let symbols: &[Symbol] = table.table()?;
    let mut data: Vec<&Section<'_>> = layout.sections.iter().collect();
    data.retain(|s| s.addresses.is_some() && s.has(elf::SHF_WRITE) && !s.bytes.is_empty());
    data.sort_by_key(|section| section.header.sh_addr.get(LE));

    for relocation in section.table::<Rela64<LittleEndian>>()? {
        let width = match relocation.r_type(LE, false).0 {
            // ABS32_LO, ABS32_HI and ABS32; then ABS64 and RELATIVE64.
            1 | 2 | 6 => 4,
            3 | 13 => 8,
            other => return Err(malformed(format_args!("a relocation has type {other}"))),
        };
        let address = relocation.r_offset.get(LE);
        let after = data.partition_point(|section| section.header.sh_addr.get(LE) <= address);
        require!(
            data[..after]
                .last()
                .is_some_and(|s| s.holds(address, width)),
            "a relocation writes outside its data"
        );
        let symbol = symbols.get(relocation.r_sym(LE, false) as usize);
        let symbol = symbol.ok_or_else(|| malformed("a relocation has no symbol"))?;
        let addend = relocation.r_addend.get(LE);
        pointers.insert(address, symbol.st_value.get(LE).wrapping_add_signed(addend));
    }
    Ok(())
}

impl<'a> Symbols<'a> {
    pub fn parse(layout: &Layout<'a>) -> Result<Self> {
        let of_kind = |kind| layout.sections.iter().filter(move |s| s.kind == kind);
        let only = |kind| {
            let mut tables = of_kind(kind);
            match (tables.next(), tables.next()) {
                (Some(table), None) => read_table(layout, table),
                _ => Err(malformed("it needs one .symtab and one .dynsym")),
            }
        };
        // HIP lists one table and HSA loads the other; a symbol that is in one only aborts HIP.
        let (exported, linked) = (only(elf::SHT_DYNSYM)?, only(elf::SHT_SYMTAB)?);
        let facts = |(name, symbol): &(&'a str, &Symbol)| {
            let place = (symbol.st_shndx, symbol.st_value, symbol.st_size);
            (*name, symbol.st_type(), place)
        };
        require!(
            exported.iter().map(facts).eq(linked.iter().map(facts)),
            "its two symbol tables disagree"
        );
        let mut pointers = HashMap::new();
        for section in of_kind(elf::SHT_RELA) {
            read_relocations(layout, section, &mut pointers)?;
        }

        let writable = layout.sections.iter().map(|s| s.has(elf::SHF_WRITE));
        let symbols = Self {
            exported,
            writable_sections: writable.collect(),
            pointers,
        };
        for (name, _) in symbols.variables() {
            if name.ends_with(DESCRIPTOR_SUFFIX) {
                symbols.descriptor(layout, name)?;
            }
            // While it loads, HIP copies a host pointer of this size into the variable.
            let pointer = name.strip_suffix(MANAGED_SUFFIX);
            let pointer = pointer.and_then(|name| symbols.variable(name));
            require!(
                !name.contains(MANAGED_SUFFIX) || pointer.is_some_and(|p| p.st_size.get(LE) == 8),
                "{name} belongs to no managed variable"
            );
        }
        Ok(symbols)
    }

    fn variables(&self) -> impl Iterator<Item = (&'a str, &'a Symbol)> {
        let all = self.exported.iter().copied();
        all.filter(|(_, symbol)| symbol.st_type() == elf::STT_OBJECT)
    }

    fn named(&self, name: &str) -> Option<&'a Symbol> {
        let at = self.exported.binary_search_by_key(&name, |&(name, _)| name);
        Some(self.exported[at.ok()?].1)
    }

    fn variable(&self, name: &str) -> Option<&'a Symbol> {
        let symbol = self.named(name);
        symbol.filter(|symbol| symbol.st_type() == elf::STT_OBJECT)
    }

    /// A kernel descriptor's address and bytes.
    fn descriptor(&self, layout: &Layout<'a>, name: &str) -> Result<(u64, &'a [u8; 64])> {
        let missing = || {
            malformed(format_args!(
                "kernel descriptor {name} is missing or corrupt"
            ))
        };
        let symbol = self.variable(name).ok_or_else(missing)?;
        let (section, address) = (section_of(layout, symbol)?, symbol.st_value.get(LE));
        let offset = address - section.header.sh_addr.get(LE);
        let bytes = section.bytes.get(offset as usize..);
        let bytes = bytes.and_then(<[u8]>::first_chunk).filter(|_| {
            name.ends_with(DESCRIPTOR_SUFFIX)
                && symbol.st_size.get(LE) == DESCRIPTOR_BYTES
                && address.is_multiple_of(DESCRIPTOR_BYTES)
        });
        Ok((address, bytes.ok_or_else(missing)?))
    }

    /// HIP allocates the memory that the metadata states, so the descriptor must not use more. Returns the
    /// descriptor's `COMPUTE_PGM_RSRC1`.
    pub fn check_kernel(&self, layout: &Layout<'a>, kernel: &Kernel) -> Result<u32> {
        let name = kernel.name();
        let (address, descriptor) = self.descriptor(layout, &kernel.descriptor)?;
        let word = |at: usize| u32::from_le_bytes(std::array::from_fn(|i| descriptor[at + i]));
        let entry = address.wrapping_add(u64::from(word(16)) | u64::from(word(20)) << 32);
        let wave_size = if word(56) & 1 << 10 == 0 { 64 } else { 32 };
        require!(
            word(0) as usize <= kernel.static_shared_bytes().next_multiple_of(LDS_GRANULE)
                && word(4) as usize <= kernel.private_bytes()
                && word(8) as usize <= kernel.kernarg_bytes()
                && wave_size == kernel.wave_size(),
            "the descriptor and the metadata of kernel {name} disagree"
        );
        let code = self.named(name);
        let code = code.ok_or_else(|| malformed(format_args!("kernel {name} has no symbol")))?;
        let text = section_of(layout, code)?;
        require!(
            code.st_type() == elf::STT_FUNC
                && code.st_value.get(LE) == entry
                && text.has(elf::SHF_EXECINSTR)
                && text.holds(entry, 4),
            "the descriptor of kernel {name} does not point at its code"
        );
        Ok(word(48))
    }

    /// Each name expression, with the symbol that its [`name_variable`] points at.
    pub fn name_expressions(&self) -> Vec<(String, String)> {
        let address = |symbol: &Symbol| symbol.st_value.get(LE);
        let names = self.exported.iter().map(|it| (address(it.1), it.0));
        let names: HashMap<u64, &str> = names.collect();
        let resolve = |(variable, symbol): (&str, &Symbol)| {
            let expression = name_expression(variable)?;
            let name = names.get(self.pointers.get(&address(symbol))?)?;
            Some((expression, name.to_string()))
        };
        self.variables().filter_map(resolve).collect()
    }

    pub fn globals(&self) -> Vec<Global> {
        let internal = |name: &str| {
            name.ends_with(DESCRIPTOR_SUFFIX)
                || name.ends_with(MANAGED_SUFFIX)
                || name.starts_with(NAME_PREFIX)
                || name.starts_with("__hip_cuid_")
                || name.starts_with("_ZN17__HIP_Coordinates")
        };
        let global = |(name, symbol): (&str, &'a Symbol)| {
            let managed = self.variable(&format!("{name}{MANAGED_SUFFIX}"));
            let storage = managed.unwrap_or(symbol);
            Global {
                name: name.to_owned(),
                size: storage.st_size.get(LE) as usize,
                read_only: !self.writable_sections[usize::from(storage.st_shndx.get(LE).0)],
                managed: managed.is_some(),
            }
        };
        let variables = self.variables().filter(|(name, _)| !internal(name));
        variables.map(global).collect()
    }
}

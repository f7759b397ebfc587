//! The ELF container: header, sections, segments and notes.
//!
//! Three parsers read an image that HIP loads: HIP's own, comgr's and the HSA loader's. Each
//! trusts different parts, so we accept only the layouts that a linker emits.

use std::ops::Range;

use object::elf::{self, FileHeader64, ProgramHeader64, SectionHeader64};
use object::read::elf::NoteIterator;
use object::{LittleEndian, Pod, ReadRef};

use super::refusal::{malformed, require};
use crate::error::Reason;
use crate::{Error, Result};

pub(super) const LE: LittleEndian = LittleEndian;
pub(super) type Header = FileHeader64<LittleEndian>;
pub(super) type SectionHeader = SectionHeader64<LittleEndian>;
type SegmentHeader = ProgramHeader64<LittleEndian>;

const MAX_HEADERS: usize = 4096;
const MAX_LOADED_BYTES: u64 = 4 << 30;
const MAX_NAME: usize = 64 << 10;
/// How far a linker may pad a segment past its last section.
const MAX_PADDING: u64 = 64 << 10;
const ELFOSABI_AMDGPU_HSA: u8 = 64;
const NT_AMDGPU_METADATA: u32 = 32;
/// LLVM's own section types, which loaders ignore.
const SHT_LLVM: Range<u32> = 0x6fff_4c00..0x6fff_4d00;

pub(super) struct Section<'a> {
    pub name: &'a [u8],
    pub header: &'a SectionHeader,
    pub kind: elf::SectionType,
    /// Empty for a section that takes no room in the file.
    pub bytes: &'a [u8],
    /// Where it is in memory, if it is loaded.
    pub addresses: Option<Range<u64>>,
}

impl<'a> Section<'a> {
    pub fn has(&self, flag: elf::SectionFlags) -> bool {
        self.header.sh_flags.get(LE).0 & flag.0 != 0
    }

    pub fn table<T: Pod>(&self) -> Result<&'a [T]> {
        object::pod::slice_from_all_bytes(self.bytes)
            .map_err(|()| malformed("a table ends in the middle of an entry"))
    }

    pub fn string(&self, offset: u32) -> Result<&'a [u8]> {
        require!(self.kind == elf::SHT_STRTAB, "a string table is missing");
        let rest = self.bytes.get(offset as usize..).unwrap_or_default();
        let rest = &rest[..rest.len().min(MAX_NAME + 1)];
        let name = std::ffi::CStr::from_bytes_until_nul(rest)
            .map_err(|_| malformed("a name is outside its table, or longer than 64 KiB"))?;
        Ok(name.to_bytes())
    }

    /// Whether these addresses are all in the section.
    pub fn holds(&self, address: u64, size: u64) -> bool {
        let inside = self.addresses.as_ref().zip(span(address, size));
        inside.is_some_and(|(outer, inner)| encloses(outer, &inner))
    }
}

pub(super) struct Layout<'a> {
    pub version: u32,
    /// The header's flags, which give the target.
    pub flags: u32,
    pub sections: Vec<Section<'a>>,
    /// The image takes the addresses from 0 up to this.
    pub loaded_end: u64,
    file: &'a [u8],
    segments: &'a [SegmentHeader],
}

/// Where `part`, a slice of `whole`, lies in it.
pub(super) fn place(whole: &[u8], part: &[u8]) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

fn span(start: u64, size: u64) -> Option<Range<u64>> {
    Some(start..start.checked_add(size)?)
}

fn encloses(outer: &Range<u64>, inner: &Range<u64>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

fn slice(file: &[u8], offset: u64, size: u64) -> Result<&[u8]> {
    let range = span(offset, size)
        .and_then(|range| Some(range.start.try_into().ok()?..range.end.try_into().ok()?));
    range
        .and_then(|range: Range<usize>| file.get(range))
        .ok_or_else(|| {
            malformed(format_args!(
                "it is truncated: {size} bytes at offset {offset} lie past its end at {}",
                file.len()
            ))
        })
}

fn headers<T: Pod>(file: &[u8], offset: u64, count: u16, entry_size: u16) -> Result<&[T]> {
    require!(
        (1..=MAX_HEADERS).contains(&count.into()),
        "it has {count} sections or segments, and 1 to {MAX_HEADERS} are allowed"
    );
    require!(
        usize::from(entry_size) == size_of::<T>() && offset.is_multiple_of(8),
        "a table of headers has the wrong entry size or alignment"
    );
    let bytes = slice(file, offset, u64::from(count) * u64::from(entry_size))?;
    object::pod::slice_from_all_bytes(bytes)
        .map_err(|()| malformed("a table ends in the middle of an entry"))
}

/// Checks the file header, and gives the code object version.
fn identify(file: &[u8]) -> Result<(&Header, u32)> {
    require!(
        !file.starts_with(b"BC\xc0\xde"),
        "this is LLVM bitcode; link it, or compile without -fgpu-rdc"
    );
    require!(
        file.starts_with(&elf::ELFMAG),
        "it is neither an ELF file nor an offload bundle"
    );
    let header: &Header = file.read_at(0).map_err(|()| malformed("it is truncated"))?;
    let ident = &header.e_ident;
    require!(
        ident.class == elf::ELFCLASS64
            && ident.data == elf::ELFDATA2LSB
            && ident.os_abi.0 == ELFOSABI_AMDGPU_HSA
            && header.e_machine.get(LE) == elf::EM_AMDGPU,
        "this ELF file is for another machine; compile with hiprtc or hipcc --genco"
    );
    require!(
        header.e_type.get(LE) == elf::ET_DYN,
        "it has not been linked into a shared object"
    );
    require!(
        ident.version == elf::EV_CURRENT
            && header.e_version.get(LE) == 1
            && usize::from(header.e_ehsize.get(LE)) == size_of::<Header>(),
        "its ELF header is corrupt"
    );
    let version = u32::from(ident.abi_version) + 2;
    if !(4..=6).contains(&version) {
        return Err(Error::not_supported(
            format!("code object version {version}"),
            Reason::LibraryVersion,
            "versions 4 to 6 are read; compile with -mcode-object-version=5",
        ));
    }
    Ok((header, version))
}

/// The length that HIP and HSA assume for an image. They are given only a pointer, and use the end
/// of the section that starts last.
fn guessed_length(table_offset: u64, sections: &[SectionHeader]) -> u64 {
    let mut last = (table_offset, size_of_val(sections) as u64);
    for section in sections {
        if section.sh_offset.get(LE) > last.0 {
            let stored = section.sh_type.get(LE) != elf::SHT_NOBITS;
            let size = if stored { section.sh_size.get(LE) } else { 0 };
            last = (section.sh_offset.get(LE), size);
        }
    }
    last.0.saturating_add(last.1)
}

fn section<'a>(file: &'a [u8], index: usize, header: &'a SectionHeader) -> Result<Section<'a>> {
    let kind = header.sh_type.get(LE);
    let (offset, size) = (header.sh_offset.get(LE), header.sh_size.get(LE));
    let (entry_size, least_alignment) = match kind {
        elf::SHT_NULL if index == 0 => (None, 1),
        elf::SHT_SYMTAB | elf::SHT_DYNSYM | elf::SHT_RELA => (Some(24), 8),
        elf::SHT_DYNAMIC => (Some(16), 8),
        elf::SHT_HASH => (Some(4), 4),
        elf::SHT_NOTE => (None, 4),
        elf::SHT_GNU_HASH | elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY => (None, 8),
        elf::SHT_PROGBITS | elf::SHT_NOBITS | elf::SHT_STRTAB => (None, 1),
        _ if SHT_LLVM.contains(&kind.0) => (None, 1),
        _ => return Err(malformed(format_args!("section {index} has an odd type"))),
    };
    let alignment = header.sh_addralign.get(LE).max(1);
    let stored = if kind == elf::SHT_NOBITS { 0 } else { size };
    let mut section = Section {
        name: b"",
        header,
        kind,
        bytes: slice(file, offset, stored)?,
        addresses: None,
    };
    require!(
        alignment.is_power_of_two()
            && alignment < MAX_LOADED_BYTES
            && offset.is_multiple_of(least_alignment)
            && (kind != elf::SHT_NOTE || (alignment == 4 && size.is_multiple_of(4))),
        "section {index} is misaligned"
    );
    require!(
        entry_size.is_none_or(|entry| {
            header.sh_entsize.get(LE) == entry && size > 0 && size.is_multiple_of(entry)
        }),
        "section {index} is not a whole table"
    );
    require!(
        kind != elf::SHT_STRTAB || matches!(section.bytes, [0] | [0, .., 0]),
        "the strings of section {index} are not terminated"
    );
    require!(
        !section.has(elf::SHF_COMPRESSED)
            || (kind == elf::SHT_PROGBITS && !section.has(elf::SHF_ALLOC)),
        "section {index} is compressed"
    );
    if section.has(elf::SHF_ALLOC) {
        section.addresses = span(header.sh_addr.get(LE), size);
        require!(section.addresses.is_some(), "section {index} wraps around");
    }
    Ok(section)
}

impl<'a> Layout<'a> {
    pub fn parse(file: &'a [u8]) -> Result<Self> {
        let (header, version) = identify(file)?;
        let (sections_at, segments_at) = (header.e_shoff.get(LE), header.e_phoff.get(LE));
        let (count, size) = (header.e_shnum.get(LE), header.e_shentsize.get(LE));
        let table: &[SectionHeader] = headers(file, sections_at, count, size)?;
        // The runtime copies only this much, so nothing may lie beyond it.
        let file = slice(file, 0, guessed_length(sections_at, table))?;
        slice(file, sections_at, size_of_val(table) as u64)?;
        let (count, size) = (header.e_phnum.get(LE), header.e_phentsize.get(LE));
        let segments: &[SegmentHeader] = headers(file, segments_at, count, size)?;

        require!(
            object::bytes_of(&table[0]).iter().all(|&byte| byte == 0),
            "its first section is not the null section"
        );
        let sections = table.iter().enumerate();
        let sections = sections.map(|(index, header)| section(file, index, header));
        let mut layout = Self {
            version,
            flags: header.e_flags.get(LE).0,
            sections: sections.collect::<Result<_>>()?,
            loaded_end: 0,
            file,
            segments,
        };

        layout.read_names(header.e_shstrndx.get(LE).0.into())?;
        let mut parts = vec![
            (0, size_of::<Header>()),
            (sections_at, size_of_val(table)),
            (segments_at, size_of_val(segments)),
        ];
        for section in &layout.sections {
            layout.section(section.header.sh_link.get(LE))?;
            parts.push((section.header.sh_offset.get(LE), section.bytes.len()));
        }
        parts.retain(|&(_, size)| size > 0);
        parts.sort();
        require!(
            parts.is_sorted_by(|a, b| a.0 + a.1 as u64 <= b.0),
            "its sections overlap"
        );
        layout.loaded_end = layout.check_segments()?;
        Ok(layout)
    }

    pub fn section(&self, index: u32) -> Result<&Section<'a>> {
        let section = self.sections.get(index as usize);
        section.ok_or_else(|| malformed(format_args!("there is no section {index}")))
    }

    /// The contents of the section of this name. A compressed section counts as absent.
    pub fn named(&self, name: &str) -> Option<&'a [u8]> {
        let mut sections = self.sections.iter();
        let found = sections.find(|it| it.name == name.as_bytes() && !it.has(elf::SHF_COMPRESSED));
        found.map(|section| section.bytes)
    }

    /// HIP looks the symbol and string tables up by name, and crashes if one is not found.
    fn read_names(&mut self, names_index: u32) -> Result<()> {
        let symbols = (0..)
            .zip(&self.sections)
            .find(|(_, s)| s.kind == elf::SHT_SYMTAB);
        let (symbols_index, symbols) =
            symbols.ok_or_else(|| malformed("it has no .symtab; do not strip it"))?;
        let tables = [
            (".shstrtab", names_index),
            (".symtab", symbols_index),
            (".strtab", symbols.header.sh_link.get(LE)),
        ];
        for index in 0..self.sections.len() {
            let offset = self.sections[index].header.sh_name.get(LE);
            let name = self.section(names_index)?.string(offset)?;
            self.sections[index].name = name;
            for (table, place) in tables {
                require!(
                    (name == table.as_bytes()) == (index == place as usize),
                    "its {table} section is misnamed"
                );
            }
        }
        Ok(())
    }

    /// The loader allocates from the first segment to the last, and copies each one in unchecked.
    fn check_segments(&self) -> Result<u64> {
        let mut loads: Vec<(Range<u64>, &SegmentHeader)> = Vec::new();
        for segment in self.segments {
            let (stored, size) = (segment.p_filesz.get(LE), segment.p_memsz.get(LE));
            slice(self.file, segment.p_offset.get(LE), stored)?;
            if segment.p_type.get(LE) != elf::PT_LOAD {
                continue;
            }
            let addresses = span(segment.p_vaddr.get(LE), size)
                .filter(|addresses| addresses.end <= MAX_LOADED_BYTES)
                .ok_or_else(|| malformed("it takes more than the limit of 4 GiB when loaded"))?;
            let in_order = match loads.last() {
                Some((previous, _)) => previous.end <= addresses.start,
                None => addresses.start == 0,
            };
            require!(in_order && stored <= size, "its segments overlap");
            loads.push((addresses, segment));
        }

        let mut used_end = 0;
        for (index, section) in self.sections.iter().enumerate() {
            let Some(addresses) = section.addresses.as_ref().filter(|at| !at.is_empty()) else {
                continue;
            };
            let after = loads.partition_point(|(load, _)| load.start <= addresses.start);
            let mapped = loads[..after].last().is_some_and(|(load, segment)| {
                let skipped = addresses.start - load.start;
                let offset = segment.p_offset.get(LE) + skipped;
                encloses(load, addresses)
                    && (section.bytes.is_empty()
                        || (section.header.sh_offset.get(LE) == offset
                            && addresses.end - load.start <= segment.p_filesz.get(LE)))
            });
            require!(mapped, "section {index} is not where its segment puts it");
            used_end = used_end.max(addresses.end);
        }
        let end = loads.last().map_or(0, |(load, _)| load.end);
        require!(
            used_end > 0 && end - used_end <= MAX_PADDING,
            "its segments do not match its sections"
        );
        Ok(end)
    }

    /// The MessagePack documents. A link of several objects leaves one for each.
    pub fn metadata_notes(&self) -> Result<Vec<&'a [u8]>> {
        let mut by_section = Vec::new();
        for section in self.sections.iter().filter(|s| s.kind == elf::SHT_NOTE) {
            read_notes(section.bytes, &mut by_section)?;
        }
        // comgr reads the notes through the segments, and HSA through the sections.
        let mut by_segment = Vec::new();
        let mut end = 0;
        for segment in self.segments {
            if segment.p_type.get(LE) == elf::PT_NOTE {
                let (offset, size) = (segment.p_offset.get(LE), segment.p_filesz.get(LE));
                require!(
                    segment.p_align.get(LE) == 4 && (offset | size) % 4 == 0 && offset >= end,
                    "a note segment is misplaced"
                );
                read_notes(slice(self.file, offset, size)?, &mut by_segment)?;
                end = offset + size;
            }
        }
        let place = |note: &&[u8]| note.as_ptr_range();
        require!(
            by_section
                .iter()
                .map(place)
                .eq(by_segment.iter().map(place)),
            "its note segments do not match its note sections"
        );
        Ok(by_section)
    }
}

fn read_notes<'a>(bytes: &'a [u8], metadata: &mut Vec<&'a [u8]>) -> Result<()> {
    for note in NoteIterator::<Header>::new(LE, 4, bytes).map_err(malformed)? {
        let note = note.map_err(malformed)?;
        if note.name_bytes() == b"AMDGPU\0" && note.n_type(LE).0 == NT_AMDGPU_METADATA {
            metadata.push(note.desc());
        } else {
            // The runtime would act on a note of an older code object version.
            require!(!note.name().starts_with(b"AMD"), "it has an odd AMD note");
        }
    }
    Ok(())
}

//! Reads the types of functions' parameters from DWARF debug information.
//!
//! The runtime never reads DWARF, so what is damaged or unfamiliar only leaves a kernel untyped.

use std::collections::HashMap;
use std::convert::Infallible;

use gimli::{AttributeValue, DebugInfoOffset, DwAt, EndianSlice, LittleEndian, SectionId};

use super::layout::Layout;
use super::types::{Field, Parameter, Signatures, Type, TypeKind};

type Slice<'a> = EndianSlice<'a, LittleEndian>;
type Unit<'a> = gimli::Unit<Slice<'a>>;
type Entry<'a> = gimli::DebuggingInformationEntry<Slice<'a>>;

// These limits bound the time and memory that corrupt or cyclic types can take.
const MAX_DEPTH: u32 = 64;
const MAX_PARTS: usize = 1024;
const MAX_NAME: usize = 256;

/// Where a type is used. Structs are not followed through the pointers of other structs, since
/// those may form a cycle.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Position {
    Parameter,
    Field,
    FieldPointee,
}

struct Reader<'u, 'a> {
    dwarf: &'u gimli::Dwarf<Slice<'a>>,
    units: &'u [Unit<'a>],
    known: HashMap<(DebugInfoOffset, Position), Option<Type>>,
    depth: u32,
}

pub(super) fn read(layout: &Layout<'_>) -> Signatures {
    let section = |id: SectionId| layout.named(id.name()).unwrap_or_default();
    let Ok(dwarf) =
        gimli::Dwarf::load(|id| Ok::<_, Infallible>(Slice::new(section(id), LittleEndian)));
    let headers = dwarf.units().map_while(Result::ok);
    let units: Vec<Unit<'_>> = headers.map_while(|it| dwarf.unit(it).ok()).collect();
    let mut reader = Reader {
        dwarf: &dwarf,
        units: &units,
        known: HashMap::new(),
        depth: 0,
    };
    let mut signatures = Signatures::new();
    for unit in &units {
        let mut entries = unit.entries();
        while let Ok(Some(entry)) = entries.next_dfs() {
            if entry.tag() == gimli::DW_TAG_subprogram && !entry.has_attr(gimli::DW_AT_declaration)
            {
                signatures.extend(reader.function(unit, entry));
            }
        }
    }
    signatures
}

fn number(entry: &Entry<'_>, name: DwAt) -> Option<usize> {
    entry.attr(name)?.udata_value()?.try_into().ok()
}

fn children<'a>(unit: &Unit<'a>, parent: &Entry<'a>) -> Option<Vec<Entry<'a>>> {
    let mut tree = unit.entries_tree(Some(parent.offset())).ok()?;
    let (mut nodes, mut all) = (tree.root().ok()?.children(), Vec::new());
    while let Some(node) = nodes.next().ok()? {
        all.push(node.entry().clone());
    }
    Some(all)
}

/// The number of types that make up `kind`, itself included.
fn parts(kind: &TypeKind) -> usize {
    1 + match kind {
        TypeKind::Pointer(inner) | TypeKind::Array(inner) => parts(&inner.kind),
        TypeKind::Struct(all) | TypeKind::Union(all) => all.iter().map(|f| parts(&f.ty.kind)).sum(),
        _ => 0,
    }
}

impl<'a> Reader<'_, 'a> {
    fn text(&self, unit: &Unit<'a>, entry: &Entry<'a>, name: DwAt) -> Option<&'a str> {
        let text = self.dwarf.attr_string(unit, entry.attr_value(name)?);
        text.ok()?.to_string().ok()
    }

    fn name(&self, unit: &Unit<'a>, entry: &Entry<'a>) -> Option<String> {
        let name = self.text(unit, entry, gimli::DW_AT_name)?;
        Some(name.chars().take(MAX_NAME).collect())
    }

    fn function(&mut self, unit: &Unit<'a>, entry: &Entry<'a>) -> Option<(String, Vec<Parameter>)> {
        let symbol = self.text(unit, entry, gimli::DW_AT_linkage_name);
        let symbol = symbol.or_else(|| self.text(unit, entry, gimli::DW_AT_name))?;
        let mut parameters = Vec::new();
        for child in children(unit, entry)? {
            if child.tag() == gimli::DW_TAG_formal_parameter {
                let ty = self.type_of(unit, &child, Position::Parameter)?;
                parameters.push((self.name(unit, &child), ty));
            }
        }
        Some((symbol.to_owned(), parameters))
    }

    /// The type that an entry refers to, which is `void` if it refers to none.
    fn type_of(&mut self, unit: &Unit<'a>, entry: &Entry<'a>, at: Position) -> Option<Type> {
        let offset = match entry.attr_value(gimli::DW_AT_type) {
            Some(AttributeValue::UnitRef(offset)) if offset.is_in_bounds(&unit.header) => {
                offset.to_debug_info_offset(&unit.header)?
            }
            Some(AttributeValue::DebugInfoRef(offset)) => offset,
            Some(_) => return None,
            None => return Some(Type::new("void".into(), 0, TypeKind::Opaque)),
        };
        if !self.known.contains_key(&(offset, at)) && self.depth < MAX_DEPTH {
            let units = self.units;
            let after = units.partition_point(|unit| unit.header.offset().0 <= offset.0);
            let unit = units[..after].last()?;
            let entry = unit.entry(offset.to_unit_offset(&unit.header)?).ok()?;
            self.depth += 1;
            let ty = self.read_type(unit, &entry, at);
            self.depth -= 1;
            self.known.insert((offset, at), ty);
        }
        self.known.get(&(offset, at))?.clone()
    }

    fn read_type(&mut self, unit: &Unit<'a>, entry: &Entry<'a>, at: Position) -> Option<Type> {
        let name = self.name(unit, entry).unwrap_or_default();
        let size = number(entry, gimli::DW_AT_byte_size).unwrap_or(0);
        let mut ty = match entry.tag() {
            gimli::DW_TAG_const_type => Type {
                is_const: true,
                ..self.type_of(unit, entry, at)?
            },
            gimli::DW_TAG_volatile_type
            | gimli::DW_TAG_restrict_type
            | gimli::DW_TAG_atomic_type => self.type_of(unit, entry, at)?,
            gimli::DW_TAG_typedef => Type {
                name,
                ..self.type_of(unit, entry, at)?
            },
            gimli::DW_TAG_enumeration_type => {
                Type::new(name, size, self.type_of(unit, entry, at)?.kind)
            }
            gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type => {
                let at = match at {
                    Position::Parameter => at,
                    Position::Field | Position::FieldPointee => Position::FieldPointee,
                };
                let pointee = self.type_of(unit, entry, at)?;
                let is_pointer = entry.tag() == gimli::DW_TAG_pointer_type;
                let name = format!("{pointee}{}", if is_pointer { '*' } else { '&' });
                Type::new(name, 8, TypeKind::Pointer(pointee.into()))
            }
            gimli::DW_TAG_array_type => {
                let mut array = self.type_of(unit, entry, at)?;
                for dimension in children(unit, entry)?.iter().rev().take(MAX_DEPTH as usize) {
                    let count = number(dimension, gimli::DW_AT_count).unwrap_or(0);
                    let (stem, inner) = array
                        .name
                        .split_at(array.name.find('[').unwrap_or(array.name.len()));
                    array = Type {
                        name: format!("{stem}[{count}]{inner}"),
                        size: array.size.checked_mul(count)?,
                        is_const: array.is_const,
                        kind: TypeKind::Array(array.into()),
                    };
                }
                // A vector of three elements is padded to four.
                array.size = array.size.max(size);
                array
            }
            _ => {
                let kind = self.kind(unit, entry, &name, at)?;
                Type::new(name, size, kind)
            }
        };
        if parts(&ty.kind) > MAX_PARTS {
            ty.kind = TypeKind::Opaque;
        }
        Some(ty)
    }

    /// The kind of a built-in type, a struct or a union.
    fn kind(
        &mut self,
        unit: &Unit<'a>,
        entry: &Entry<'a>,
        name: &str,
        at: Position,
    ) -> Option<TypeKind> {
        let pair_of = |name: &str, kind| TypeKind::Array(Type::new(name.into(), 2, kind).into());
        // HIP's headers define these numbers as structs.
        match name {
            "char" => return Some(TypeKind::Char),
            "__half" => return Some(TypeKind::Float),
            "__bf16" | "__hip_bfloat16" | "hip_bfloat16" => return Some(TypeKind::Bfloat16),
            "__half2" => return Some(pair_of("__half", TypeKind::Float)),
            "__hip_bfloat162" => return Some(pair_of("__hip_bfloat16", TypeKind::Bfloat16)),
            _ => {}
        }
        if let Some(AttributeValue::Encoding(encoding)) = entry.attr_value(gimli::DW_AT_encoding) {
            return Some(match encoding {
                gimli::DW_ATE_boolean => TypeKind::Bool,
                gimli::DW_ATE_float => TypeKind::Float,
                gimli::DW_ATE_signed | gimli::DW_ATE_signed_char => TypeKind::Signed,
                gimli::DW_ATE_unsigned | gimli::DW_ATE_unsigned_char | gimli::DW_ATE_UTF => {
                    TypeKind::Unsigned
                }
                _ => TypeKind::Opaque,
            });
        }
        if at == Position::FieldPointee || !entry.has_attr(gimli::DW_AT_byte_size) {
            return Some(TypeKind::Opaque);
        }
        let mut fields = Vec::new();
        for child in children(unit, entry)? {
            if child.tag() == gimli::DW_TAG_template_type_parameter
                && name.starts_with("HIP_vector_type<")
            {
                return Some(TypeKind::Array(self.type_of(unit, &child, at)?.into()));
            }
            // Methods and static members have no offset.
            if let Some(offset) = number(&child, gimli::DW_AT_data_member_location)
                && !child.has_attr(gimli::DW_AT_bit_size)
            {
                let name = self.name(unit, &child).unwrap_or_default();
                let ty = self.type_of(unit, &child, Position::Field)?;
                fields.push(Field { name, offset, ty });
            }
        }
        Some(match entry.tag() {
            gimli::DW_TAG_union_type => TypeKind::Union(fields.into()),
            _ => TypeKind::Struct(fields.into()),
        })
    }
}

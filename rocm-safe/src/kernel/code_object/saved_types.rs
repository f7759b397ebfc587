//! The ELF section that holds the types of kernels that this crate compiled. It is not loaded on
//! the GPU, and leaves the `.debug_*` sections free for line tables.
//!
//! It is one MessagePack array of `[symbol, [[name, type], ...]]`. A type is
//! `[name, size, is_const, kind, inner]`, where `inner` is nil, a type, or `[[name, offset, type], ...]`.

use std::sync::Arc;

use rmpv::ValueRef as Value;

use super::layout::Layout;
use super::types::{Field, Signatures, Type, TypeKind};
#[cfg(feature = "hip")]
pub(super) use writing::write;

const SECTION: &str = ".rocm_safe.types";
/// rmpv counts two for each array, and a nested struct takes three arrays.
const MAX_DEPTH: usize = 256;
/// A kind that has no inner type is saved as its index here.
const SIMPLE: [TypeKind; 7] = [
    TypeKind::Opaque,
    TypeKind::Bool,
    TypeKind::Char,
    TypeKind::Signed,
    TypeKind::Unsigned,
    TypeKind::Float,
    TypeKind::Bfloat16,
];
const POINTER: usize = 64;
const ARRAY: usize = 65;
const STRUCT: usize = 66;
const UNION: usize = 67;

/// A kernel that a later version of this crate saved in a way that we do not know is left out.
pub(super) fn read(layout: &Layout<'_>) -> Option<Signatures> {
    let mut bytes = layout.named(SECTION)?;
    let all = rmpv::decode::value_ref::read_value_ref_with_max_depth(&mut bytes, MAX_DEPTH).ok()?;
    let parameter = |value: &Value<'_>| {
        let [name, ty] = items(value)?;
        Some((text(name), read_type(ty)?))
    };
    let kernel = |value: &Value<'_>| {
        let [symbol, parameters] = items(value)?;
        let parameters = parameters.as_array()?.iter().map(parameter);
        Some((text(symbol)?, parameters.collect::<Option<_>>()?))
    };
    Some(all.as_array()?.iter().filter_map(kernel).collect())
}

fn items<'v, const N: usize>(value: &'v Value<'_>) -> Option<&'v [Value<'v>; N]> {
    value.as_array()?.first_chunk()
}

fn text(value: &Value<'_>) -> Option<String> {
    match value {
        Value::String(text) => text.as_str().map(str::to_owned),
        _ => None,
    }
}

fn read_type(value: &Value<'_>) -> Option<Type> {
    let number = |value: &Value<'_>| usize::try_from(value.as_u64()?).ok();
    let field = |value: &Value<'_>| {
        let [name, offset, ty] = items(value)?;
        let (name, offset, ty) = (text(name)?, number(offset)?, read_type(ty)?);
        Some(Field { name, offset, ty })
    };
    let [name, size, is_const, kind, inner] = items(value)?;
    let fields = || -> Option<Arc<[Field]>> { inner.as_array()?.iter().map(field).collect() };
    Some(Type {
        name: text(name)?,
        size: number(size)?,
        is_const: *is_const == Value::Boolean(true),
        kind: match number(kind)? {
            POINTER => TypeKind::Pointer(read_type(inner)?.into()),
            ARRAY => TypeKind::Array(read_type(inner)?.into()),
            STRUCT => TypeKind::Struct(fields()?),
            UNION => TypeKind::Union(fields()?),
            simple => SIMPLE.get(simple)?.clone(),
        },
    })
}

#[cfg(feature = "hip")]
mod writing {
    use object::{ReadRef, bytes_of, bytes_of_slice, elf};

    use super::*;
    use crate::Result;
    use crate::code_object::kernel::{Argument, Kernel};
    use crate::code_object::layout::{Header, LE, SectionHeader};
    use crate::code_object::refusal::malformed;

    /// Copies `image`, with the types of `kernels` in a new section.
    pub(in crate::kernel) fn write(kernels: &[Kernel], image: &[u8]) -> Result<Vec<u8>> {
        let kernels = Value::Array(kernels.iter().filter_map(kernel).collect());
        let mut contents = Vec::new();
        rmpv::encode::write_value_ref(&mut contents, &kernels).map_err(malformed)?;
        append_section(image, &contents)
    }

    fn kernel(kernel: &Kernel) -> Option<Value<'_>> {
        let parameters = kernel.arguments().iter().map(parameter);
        let parameters = Value::Array(parameters.collect::<Option<_>>()?);
        Some(vec![kernel.name().into(), parameters].into())
    }

    fn parameter(argument: &Argument) -> Option<Value<'_>> {
        let name = argument.name().map_or(Value::Nil, Value::from);
        Some(vec![name, type_value(argument.ty()?)].into())
    }

    fn field(field: &Field) -> Value<'_> {
        let Field { name, offset, ty } = field;
        vec![name.as_str().into(), (*offset).into(), type_value(ty)].into()
    }

    fn type_value(ty: &Type) -> Value<'_> {
        let (kind, inner) = match &ty.kind {
            TypeKind::Pointer(inner) => (POINTER, type_value(inner)),
            TypeKind::Array(inner) => (ARRAY, type_value(inner)),
            TypeKind::Struct(all) => (STRUCT, Value::Array(all.iter().map(field).collect())),
            TypeKind::Union(all) => (UNION, Value::Array(all.iter().map(field).collect())),
            simple => (
                SIMPLE.iter().take_while(|it| *it != simple).count(),
                Value::Nil,
            ),
        };
        let is_const = Value::Boolean(ty.is_const);
        vec![
            ty.name().into(),
            ty.size.into(),
            is_const,
            kind.into(),
            inner,
        ]
        .into()
    }

    /// No existing byte moves: the section, a longer table of section names and a longer table of
    /// section headers go after the end of the file, and the ELF header is pointed at them.
    fn append_section(image: &[u8], contents: &[u8]) -> Result<Vec<u8>> {
        let layout = Layout::parse(image)?;
        let header = image.read_at::<Header>(0);
        let mut header = *header.map_err(|()| malformed("it is truncated"))?;
        let mut table: Vec<SectionHeader> = layout.sections.iter().map(|it| *it.header).collect();
        let mut file = image.to_vec();
        let mut append = |section: &mut SectionHeader, bytes: &[u8]| {
            section.sh_offset.set(LE, file.len() as u64);
            section.sh_size.set(LE, bytes.len() as u64);
            file.extend(bytes);
        };

        let names_index = usize::from(header.e_shstrndx.get(LE).0);
        let names = layout.sections[names_index].bytes;
        let longer = [names, SECTION.as_bytes(), b"\0"].concat();
        append(&mut table[names_index], &longer);
        let mut section = table[0];
        section.sh_name.set(LE, names.len() as u32);
        section.sh_type.set(LE, elf::SHT_PROGBITS);
        append(&mut section, contents);
        table.push(section);

        file.resize(file.len().next_multiple_of(8), 0);
        header.e_shoff.set(LE, file.len() as u64);
        header.e_shnum.set(LE, table.len() as u16);
        file.extend(bytes_of_slice(&table));
        file[..size_of::<Header>()].copy_from_slice(bytes_of(&header));
        Ok(file)
    }
}

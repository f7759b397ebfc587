//! Translates C++ types to Rust, and defines a struct for each C++ struct on the way.

use std::fmt::Write;

use heck::ToUpperCamelCase;
use rocm_safe::code_object::{Field, Type, TypeKind};

use crate::names::{Names, identifier};

/// The structs that a module defines.
pub(crate) struct Types {
    names: Names,
    known: Vec<(Type, Rust)>,
    pub definitions: String,
}

/// A Rust type that is `Pod`.
#[derive(Clone)]
struct Rust {
    text: String,
    alignment: usize,
}

fn bytes(count: usize) -> Rust {
    let (text, alignment) = (format!("[u8; {count}]"), 1);
    Rust { text, alignment }
}

impl Types {
    pub fn new() -> Self {
        Self {
            names: Names::new(&[
                "B",
                "Backend",
                "ConstPointer",
                "Kernel",
                "Kernels",
                "LaunchConfig",
                "MutPointer",
                "Ok",
            ]),
            known: Vec::new(),
            definitions: String::new(),
        }
    }

    /// The type of a method's parameter.
    pub fn parameter(&mut self, ty: &Type) -> String {
        let pointee = match ty.kind() {
            TypeKind::Bool => return "bool".into(),
            TypeKind::Pointer(pointee) => pointee,
            _ => return self.value(ty).text,
        };
        let element = match pointee.kind() {
            TypeKind::Opaque | TypeKind::Char => String::new(),
            _ => format!("<Element = {}>", self.value(pointee).text),
        };
        match pointee.is_const() {
            true => format!("&impl ConstPointer{element}"),
            false => format!("&mut impl MutPointer{element}"),
        }
    }

    fn value(&mut self, ty: &Type) -> Rust {
        let (size, bits) = (ty.size_bytes(), ty.size_bytes() * 8);
        let text = match (ty.kind(), ty.name(), size) {
            (TypeKind::Unsigned, "size_t" | "uintptr_t", 8) => "usize".into(),
            (TypeKind::Signed, "ptrdiff_t" | "intptr_t", 8) => "isize".into(),
            (TypeKind::Unsigned | TypeKind::Bool, _, 1 | 2 | 4 | 8 | 16) => format!("u{bits}"),
            (TypeKind::Signed | TypeKind::Char, _, 1 | 2 | 4 | 8 | 16) => format!("i{bits}"),
            (TypeKind::Float, _, 4 | 8) => format!("f{bits}"),
            (TypeKind::Float, _, 2) => "::half::f16".into(),
            (TypeKind::Bfloat16, _, 2) => "::half::bf16".into(),
            (TypeKind::Pointer(_), ..) => "::rocm_safe::hip::DeviceAddress".into(),
            (TypeKind::Array(element), ..) if element.size_bytes() > 0 => {
                let Rust { text, alignment } = self.value(element);
                let text = format!("[{text}; {}]", size / element.size_bytes());
                return Rust { text, alignment };
            }
            (TypeKind::Struct(fields), ..) => return self.structure(ty, fields),
            _ => return bytes(size),
        };
        let alignment = size;
        Rust { text, alignment }
    }

    /// Padding is spelt out, since a `Pod` may have none that is hidden.
    fn structure(&mut self, ty: &Type, fields: &[Field]) -> Rust {
        let is_same = |other: &Type| (other.name(), other.kind()) == (ty.name(), ty.kind());
        if let Some((_, known)) = self.known.iter().find(|(other, _)| is_same(other)) {
            return known.clone();
        }
        let size = ty.size_bytes();
        let (mut members, mut names, mut end) = (Vec::new(), Names::new(&[]), 0);
        let mut flat = Vec::new();
        flatten(fields, 0, &mut flat);
        flat.sort_by_key(|&(offset, _)| offset);
        for (offset, field) in flat
            .into_iter()
            .map(|(at, it)| (at, Some(it)))
            .chain([(size, None)])
        {
            if offset > end {
                members.push((
                    names.claim(format!("_bytes_at_{end}")),
                    end,
                    bytes(offset - end),
                ));
                end = offset;
            }
            // An empty member may share its offset with the next one.
            if let Some(field) = field.filter(|_| offset == end) {
                let name = match field.name() {
                    "" => format!("union_at_{offset}"),
                    name => identifier(name),
                };
                members.push((names.claim(name), offset, self.value(field.ty())));
                end += field.ty().size_bytes();
            }
        }
        let natural = members.iter().map(|it| it.2.alignment).max().unwrap_or(1);
        let is_packed =
            !size.is_multiple_of(natural) || members.iter().any(|it| it.1 % it.2.alignment != 0);
        let (repr, alignment) = if is_packed {
            ("C, packed", 1)
        } else {
            ("C", natural)
        };

        let name = match identifier(ty.name()) {
            name if name.is_empty() => "Anonymous".to_owned(),
            name if name == ty.name() && name.starts_with(char::is_uppercase) => name,
            name => name.to_upper_camel_case(),
        };
        let name = self.names.claim(name);
        let (mut declarations, mut offsets) = (String::new(), String::new());
        for (member, offset, Rust { text, .. }) in &members {
            let _ = writeln!(declarations, "        pub {member}: {text},");
            let _ = writeln!(
                offsets,
                "        assert!(::core::mem::offset_of!({name}, {member}) == {offset});"
            );
        }
        let cpp_name = ty.name();
        let _ = write!(
            self.definitions,
            "
    /// The C++ type `{cpp_name}`. `Default` fills it with zeros.
    #[derive(Clone, Copy, Debug, PartialEq)]
    #[repr({repr})]
    pub struct {name} {{
{declarations}    }}

    const _: () = {{
        assert!(::core::mem::size_of::<{name}>() == {size});
{offsets}    }};

    // SAFETY: every field is `Pod`, and the assertions leave no room for padding.
    unsafe impl ::rocm_safe::typed::bytemuck::Pod for {name} {{}}
    // SAFETY: as above.
    unsafe impl ::rocm_safe::typed::bytemuck::Zeroable for {name} {{}}

    impl ::core::default::Default for {name} {{
        fn default() -> Self {{
            ::rocm_safe::typed::bytemuck::Zeroable::zeroed()
        }}
    }}
"
        );
        let rust = Rust {
            text: name,
            alignment,
        };
        self.known.push((ty.clone(), rust.clone()));
        rust
    }
}

/// Lists the fields with their offsets. Those of base classes and anonymous structs count as the
/// struct's own, as they do in C++.
fn flatten<'a>(fields: &'a [Field], start: usize, flat: &mut Vec<(usize, &'a Field)>) {
    for field in fields.iter().filter(|field| field.ty().size_bytes() > 0) {
        let offset = start + field.offset();
        match field.ty().kind() {
            TypeKind::Struct(inner) if field.name().is_empty() || inner.is_empty() => {
                flatten(inner, offset, flat);
            }
            _ => flat.push((offset, field)),
        }
    }
}

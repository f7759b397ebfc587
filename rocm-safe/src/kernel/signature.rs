//! Which Rust arguments suit a kernel's parameters. docs/kernels.md has the rules as a table.

use std::any::{TypeId, type_name};
use std::fmt;

use super::code_object::{Argument, ArgumentKind, Kernel, Type, TypeKind};
use crate::types::address::DeviceAddress;

bitflags::bitflags! {
    /// Kinds of numbers. Signedness is left out, since a mismatch of it is harmless.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    struct Numbers: u16 {
        // An integer's bit is its size in bytes.
        const INT8 = 1;
        const INT16 = 2;
        const INT32 = 4;
        const INT64 = 8;
        const INT128 = 16;
        const F16 = 32;
        const BF16 = 64;
        const F32 = 128;
        const F64 = 256;
    }
}

impl Numbers {
    /// The number that a Rust type is, or is an array of. Empty for a struct or an enum.
    ///
    /// Matching on the type's name recognizes `half`'s types without depending on that crate. An
    /// unknown name only makes the check more lenient.
    #[inline(always)]
    fn of_rust(name: &str) -> Self {
        match name {
            "u8" | "i8" | "bool" => Self::INT8,
            "u16" | "i16" => Self::INT16,
            "u32" | "i32" => Self::INT32,
            "u64" | "i64" | "usize" | "isize" => Self::INT64,
            "u128" | "i128" => Self::INT128,
            "f32" => Self::F32,
            "f64" => Self::F64,
            "half::binary16::f16" => Self::F16,
            "half::bfloat::bf16" => Self::BF16,
            _ if name.starts_with('[') => Self::of_rust_array(name),
            _ => Self::empty(),
        }
    }

    #[inline(never)]
    fn of_rust_array(name: &str) -> Self {
        let element = name.trim_start_matches('[').split(';').next();
        element.map_or(Self::empty(), Self::of_rust)
    }

    /// The Rust numbers that can stand for a C++ type, or for any of its members.
    fn suiting(ty: &Type) -> Self {
        let integer = Self::from_bits_truncate(ty.size_bytes().min(32) as u16 & 31);
        let of_members = match (ty.kind(), ty.size_bytes()) {
            (TypeKind::Opaque, _) => return Self::all(),
            (TypeKind::Float, 2) => return Self::F16 | Self::INT16,
            (TypeKind::Float, 4) => return Self::F32,
            (TypeKind::Float, _) => return Self::F64,
            (TypeKind::Bfloat16, _) => return Self::BF16 | Self::INT16,
            // Kernels often declare 16-bit floats as 16-bit integers.
            (TypeKind::Signed | TypeKind::Unsigned, 2) => return integer | Self::F16 | Self::BF16,
            (TypeKind::Array(element), _) => Self::suiting(element),
            (TypeKind::Struct(fields) | TypeKind::Union(fields), _) => {
                fields.iter().map(|it| Self::suiting(it.ty())).collect()
            }
            _ => return integer,
        };
        if of_members.is_empty() {
            Self::all()
        } else if of_members.intersects(Self::F32 | Self::F64) || integer.bits().count_ones() != 1 {
            of_members
        } else {
            // Small numbers may come packed in one integer, as in a `u32` for a `uchar4`.
            of_members | integer
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Passed {
    Value,
    Buffer,
    /// A `DeviceAddress` or a null pointer, which suits every pointer.
    Address,
}

/// What the check needs to know of an argument's Rust type.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    passed: Passed,
    /// These three describe the value, or one element of the buffer.
    number: Numbers,
    bytes: u32,
    name: fn() -> &'static str,
}

impl Shape {
    /// The shape of a value. `DeviceAddress` is recognized by its `TypeId`, because it is `Pod` and
    /// so cannot have a trait `impl` apart from the blanket one.
    #[inline(always)]
    pub(crate) fn of<T: 'static>() -> Self {
        let (passed, number) = match TypeId::of::<T>() == TypeId::of::<DeviceAddress>() {
            true => (Passed::Address, Numbers::INT64),
            false => (Passed::Value, Numbers::of_rust(type_name::<T>())),
        };
        Self {
            passed,
            number,
            bytes: size_of::<T>().try_into().unwrap_or(u32::MAX),
            name: type_name::<T>,
        }
    }

    #[inline]
    pub(crate) fn of_buffer<T: 'static>() -> Self {
        let passed = Passed::Buffer;
        Self {
            passed,
            ..Self::of::<T>()
        }
    }

    /// The bytes that an argument of this shape has.
    #[inline]
    pub(crate) fn size(self) -> usize {
        match self.passed {
            Passed::Value => self.bytes as usize,
            Passed::Buffer | Passed::Address => size_of::<usize>(),
        }
    }

    /// Whether this is a value that does not fit in 8 bytes.
    #[inline]
    pub(crate) fn is_wide(self) -> bool {
        self.size() > size_of::<usize>()
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.passed {
            Passed::Value => write!(f, "`{}`", (self.name)()),
            Passed::Buffer => write!(f, "a buffer of `{}`", (self.name)()),
            Passed::Address => f.write_str("an address"),
        }
    }
}

/// What one parameter accepts. Where its type is unknown, that is anything of its kind and size.
#[derive(Debug)]
pub(super) struct Parameter {
    kind: ArgumentKind,
    bytes: usize,
    /// What a value, or the elements of a buffer, may be if they are numbers.
    numbers: Numbers,
    /// The size that a buffer's elements must have if they are structs, or 0 for any.
    element_bytes: usize,
    /// Whether it points at plain numbers. A buffer of structs that each hold several is then
    /// accepted too.
    points_at_numbers: bool,
    /// The compiler passes a struct that holds only a pointer as that pointer.
    is_struct: bool,
    /// Whether it is known to point at something that is not `const`.
    pub(super) may_write: bool,
}

impl Parameter {
    pub(super) fn new(argument: &Argument) -> Self {
        let kind = argument.ty().map(Type::kind);
        let mut this = Self {
            kind: argument.kind(),
            bytes: argument.size_bytes(),
            numbers: Numbers::all(),
            element_bytes: 0,
            points_at_numbers: false,
            is_struct: matches!(kind, Some(TypeKind::Struct(_) | TypeKind::Union(_))),
            may_write: false,
        };
        if let Some(TypeKind::Pointer(pointee)) = kind {
            this.may_write = !pointee.is_const();
            if *pointee.kind() != TypeKind::Char {
                this.numbers = Numbers::suiting(pointee) | Numbers::INT8;
                this.element_bytes = pointee.size_bytes();
                this.points_at_numbers = !matches!(
                    pointee.kind(),
                    TypeKind::Struct(_) | TypeKind::Union(_) | TypeKind::Opaque
                );
            }
        } else if let Some(ty) = argument.ty().filter(|_| this.kind == ArgumentKind::Value) {
            // An array of bytes will do for any value of its size.
            this.numbers = Numbers::suiting(ty) | Numbers::INT8;
        }
        this
    }

    #[inline]
    fn accepts(&self, given: Shape) -> bool {
        let bytes = given.bytes as usize;
        let is_struct = given.number.is_empty();
        match (self.kind, given.passed) {
            (ArgumentKind::Value, Passed::Value) => {
                bytes == self.bytes && self.numbers.contains(given.number)
            }
            (ArgumentKind::Pointer, Passed::Buffer) if is_struct => {
                [0, bytes].contains(&self.element_bytes)
                    || self.points_at_numbers && bytes.is_multiple_of(self.element_bytes)
            }
            (ArgumentKind::Pointer, Passed::Buffer) => self.numbers.contains(given.number),
            (ArgumentKind::Pointer, Passed::Address) => true,
            (ArgumentKind::Pointer, Passed::Value) => {
                self.is_struct && is_struct && bytes == self.bytes
            }
            _ => false,
        }
    }
}

/// Says why the arguments do not suit the kernel's `parameters`, if they do not.
#[inline]
pub(super) fn mismatch(
    kernel: &Kernel,
    parameters: &[Parameter],
    given: impl ExactSizeIterator<Item = Shape>,
) -> Option<String> {
    if given.len() != parameters.len() {
        let (wanted, given) = (parameters.len(), given.len());
        return Some(format!("it takes {wanted} arguments, but got {given}"));
    }
    let mut pairs = given.zip(parameters).enumerate();
    let (index, (given, _)) = pairs.find(|(_, (given, wanted))| !wanted.accepts(*given))?;
    Some(explain(index + 1, &kernel.arguments()[index], given))
}

#[cold]
fn explain(number: usize, parameter: &Argument, given: Shape) -> String {
    let wanted = match parameter.kind() {
        ArgumentKind::Pointer => "a buffer".to_owned(),
        ArgumentKind::Value => format!("a value of {} bytes", parameter.size_bytes()),
        ArgumentKind::Other => "an OpenCL object".to_owned(),
    };
    let found = match given.passed {
        Passed::Value => format!("a value of {} bytes", given.bytes),
        Passed::Buffer | Passed::Address => "a buffer".to_owned(),
    };
    let mut message = match wanted == found {
        true => format!("argument {number} has the wrong type"),
        false => format!("argument {number} must be {wanted}, but is {found}"),
    };
    if let Some(ty) = parameter.ty() {
        let name = parameter.name().map_or("it".into(), |it| format!("`{it}`"));
        message += &format!(": {name} is `{ty}`, and was given {given}");
        if let (TypeKind::Pointer(pointee), Passed::Buffer) = (ty.kind(), given.passed)
            && given.number.is_empty()
        {
            let (wanted, found) = (pointee.size_bytes(), given.bytes);
            message += &format!(", whose size is {found} and not {wanted}");
        }
    }
    message
}

//! The C++ types of a kernel's parameters.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

/// A parameter's name, if it has one, and its type.
pub(super) type Parameter = (Option<String>, Type);
/// The parameters of functions, by symbol.
pub(super) type Signatures = HashMap<String, Vec<Parameter>>;

/// A C++ type. It is displayed as the source spells it, and its [`kind`](Self::kind) looks through
/// typedefs and enums.
///
/// ```no_run
/// use rocm_safe::code_object::TypeKind;
///
/// let source = r#"extern "C" __global__ void sum(const float4* x, float* out, size_t n) {}"#;
/// let compiled = rocm_safe::hip::compile(source, &"gfx90a".parse()?)?;
/// let sum = compiled.code_object().kernel("sum")?;
/// assert_eq!(sum.signature().unwrap(), "sum(const float4* x, float* out, size_t n)");
///
/// let n = sum.arguments()[2].ty().unwrap();
/// assert_eq!((n.kind(), n.size_bytes()), (&TypeKind::Unsigned, 8));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Type {
    pub(super) name: String,
    pub(super) size: usize,
    pub(super) is_const: bool,
    pub(super) kind: TypeKind,
}

/// What a [`Type`] is. An enum is the integer type that it is stored as.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub enum TypeKind {
    /// `void`, or a type whose contents are not recorded: one that is only declared, one with over
    /// a thousand fields, or a struct that a field of a struct points at.
    Opaque,
    /// `bool`.
    Bool,
    /// Plain `char`, which C++ uses for raw memory.
    Char,
    /// A signed integer.
    Signed,
    /// An unsigned integer.
    Unsigned,
    /// `double`, `float`, `__half` or `_Float16`, by its size.
    Float,
    /// `__hip_bfloat16`, `hip_bfloat16` or `__bf16`.
    Bfloat16,
    /// A pointer or a reference to this type.
    Pointer(Arc<Type>),
    /// An array of this type, or a vector such as `float4`. The two sizes give its length.
    Array(Arc<Type>),
    /// A struct or a class, with its base classes first. Bit fields are left out.
    Struct(Arc<[Field]>),
    /// A union.
    Union(Arc<[Field]>),
}

/// A member of a struct or a union.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Field {
    pub(super) name: String,
    pub(super) offset: usize,
    pub(super) ty: Type,
}

impl Type {
    pub(super) fn new(name: String, size: usize, kind: TypeKind) -> Self {
        Self {
            name,
            size,
            is_const: false,
            kind,
        }
    }

    /// Its name, without its namespace and without a `const` of its own.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its `sizeof`, or 0 if it has none.
    pub fn size_bytes(&self) -> usize {
        self.size
    }

    /// Whether it is `const`. For `const float*` that is true of the pointee, not of the pointer.
    pub fn is_const(&self) -> bool {
        self.is_const
    }

    /// What it is.
    pub fn kind(&self) -> &TypeKind {
        &self.kind
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.is_const, &self.kind) {
            (false, _) => f.write_str(&self.name),
            (true, TypeKind::Pointer(_)) => write!(f, "{} const", self.name),
            (true, _) => write!(f, "const {}", self.name),
        }
    }
}

impl Field {
    /// Its name. A base class or an anonymous member has an empty one.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where it starts in its struct, in bytes.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// Its type.
    pub fn ty(&self) -> &Type {
        &self.ty
    }
}

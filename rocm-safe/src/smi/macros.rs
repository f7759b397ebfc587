//! Macros that define this module's plain structs and enums.

/// A struct of private `Copy` fields, each with a getter. Fields after `..` get none.
macro_rules! record {
    (
        $(#[$attribute:meta])*
        $name:ident {
            $($(#[$doc:meta])* $field:ident: $type:ty,)*
            $(.. $($(#[$other_attribute:meta])* $other:ident: $other_type:ty,)*)?
        }
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
        pub struct $name {
            $(pub(in crate::smi) $field: $type,)*
            $($($(#[$other_attribute])* pub(in crate::smi) $other: $other_type,)*)?
        }

        impl $name {$(
            $(#[$doc])*
            pub fn $field(&self) -> $type {
                self.$field
            }
        )*}
    };
}

/// An enum whose variants are listed in `ALL`, and that displays, parses and serializes by name.
///
/// Variants are in the order of the C enum where there is one, since PAPI's events use its values.
macro_rules! kind {
    ($(#[$attribute:meta])* $name:ident { $($variant:ident $text:literal $doc:literal,)* }) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
        #[non_exhaustive]
        pub enum $name {$(
            #[doc = $doc]
            #[cfg_attr(feature = "serde", serde(rename = $text))]
            $variant,
        )*}

        impl $name {
            /// Every variant.
            pub const ALL: &'static [Self] = &[$(Self::$variant),*];

            /// The name that `Display` and serde write.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        /// Reads the [name](Self::name) or the variant's own, in any letter case, and with spaces,
        /// `-`, `_` or nothing between words. The error lists the names.
        impl std::str::FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                find(text, &[$([$text, stringify!($variant)]),*]).map(|place| Self::ALL[place])
            }
        }
    };
}

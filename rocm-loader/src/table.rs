//! Tables of C functions, each resolved once.

use std::ffi::c_void;
use std::fmt;
use std::ptr::NonNull;

use crate::{Loaded, MissingSymbol};

/// The addresses behind a `function_table!`. Only that macro uses it.
pub struct Symbols<const N: usize> {
    loaded: &'static Loaded,
    names: &'static [&'static str],
    addresses: [Option<NonNull<c_void>>; N],
}

// SAFETY: the addresses are those of functions in a library that is never closed.
unsafe impl<const N: usize> Send for Symbols<N> {}
// SAFETY: as above, and they never change.
unsafe impl<const N: usize> Sync for Symbols<N> {}

#[doc(hidden)]
impl<const N: usize> Symbols<N> {
    pub fn resolve(loaded: &'static Loaded, names: &'static [&'static str]) -> Self {
        Self {
            loaded,
            names,
            addresses: std::array::from_fn(|index| loaded.symbol(names[index])),
        }
    }

    pub fn loaded(&self) -> &'static Loaded {
        self.loaded
    }

    pub fn has(&self, name: &str) -> bool {
        let index = self.names.iter().position(|known| *known == name);
        index.is_some_and(|index| self.addresses[index].is_some())
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Result<NonNull<c_void>, MissingSymbol> {
        match self.addresses[index] {
            Some(address) => Ok(address),
            None => Err(self.missing(index)),
        }
    }

    #[cold]
    fn missing(&self, index: usize) -> MissingSymbol {
        MissingSymbol {
            library: self.loaded.library(),
            name: self.names[index],
        }
    }
}

impl<const N: usize> fmt::Debug for Symbols<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.loaded.path().fmt(f)
    }
}

/// Declares a table of C functions that live in one [`Library`](crate::Library).
///
/// Each function becomes an `unsafe` method of the same name, which gives the C function's result
/// or [`MissingSymbol`]. The table also gets `load`, `library`, `has` and `FUNCTIONS`.
///
/// ```no_run
/// rocm_loader::function_table! {
///     /// A little of HIP.
///     pub struct Mini(rocm_loader::Library::Hip);
///
///     pub fn hipRuntimeGetVersion(version: *mut i32) -> u32;
///     pub fn hipFromTheFuture();
/// }
///
/// let hip = Mini::load()?;
/// let mut version = 0;
/// // SAFETY: the declaration matches the C function, and the pointer is valid.
/// assert_eq!(unsafe { hip.hipRuntimeGetVersion(&mut version) }, Ok(0));
/// assert!(!hip.has("hipFromTheFuture"));
/// # Ok::<(), rocm_loader::LoadError>(())
/// ```
#[macro_export]
macro_rules! function_table {
    (
        $(#[$table_attribute:meta])*
        $visibility:vis struct $table:ident($library:expr);
        $(
            $(#[$attribute:meta])*
            pub fn $name:ident($($argument:ident: $type:ty),* $(,)?) $(-> $output:ty)?;
        )*
    ) => {
        $(#[$table_attribute])*
        #[derive(Debug)]
        $visibility struct $table($crate::Symbols<{ $table::FUNCTIONS.len() }>);

        impl $table {
            /// The name of every function in this table.
            pub const FUNCTIONS: &'static [&'static str] = &[$(stringify!($name)),*];

            /// Opens the library and resolves its functions, once for the process.
            ///
            /// # Errors
            /// The library is absent or does not load. A later call tries again.
            #[inline]
            pub fn load() -> ::core::result::Result<&'static Self, $crate::LoadError> {
                static TABLE: ::std::sync::OnceLock<$table> = ::std::sync::OnceLock::new();
                #[cold]
                fn first() -> ::core::result::Result<&'static $table, $crate::LoadError> {
                    let loaded = $crate::open($library)?;
                    let resolve = || $table($crate::Symbols::resolve(loaded, $table::FUNCTIONS));
                    Ok(TABLE.get_or_init(resolve))
                }
                TABLE.get().map_or_else(first, Ok)
            }

            /// The open library.
            pub fn library(&self) -> &'static $crate::Loaded {
                self.0.loaded()
            }

            /// Whether this table has the function and the installed release exports it.
            pub fn has(&self, function: &str) -> bool {
                self.0.has(function)
            }
        }

        #[allow(missing_docs, non_camel_case_types, non_snake_case)]
        #[allow(clippy::missing_safety_doc, clippy::too_many_arguments)]
        const _: () = {
            enum __Index { $($name),* }

            impl $table {$(
                $(#[$attribute])*
                #[inline]
                pub unsafe fn $name(
                    &self,
                    $($argument: $type),*
                ) -> ::core::result::Result<$crate::__output!($($output)?), $crate::MissingSymbol> {
                    match self.0.get(__Index::$name as usize) {
                        // SAFETY: the address is that of the C function declared here, and the
                        // caller keeps its contract.
                        Ok(address) => Ok(unsafe {
                            ::core::mem::transmute::<
                                ::core::ptr::NonNull<::core::ffi::c_void>,
                                unsafe extern "C" fn($($type),*) $(-> $output)?,
                            >(address)($($argument),*)
                        }),
                        Err(missing) => Err(missing),
                    }
                }
            )*}
        };
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __output {
    () => {
        ()
    };
    ($output:ty) => {
        $output
    };
}

//! What can be known about a kernel without a GPU: its code object, its arguments, the checks of
//! a launch, its occupancy and its printf output.

#[cfg(any(feature = "hip", feature = "hsa"))]
pub(crate) mod argument_list;
#[cfg(any(feature = "hip", feature = "hsa"))]
pub(crate) mod arguments;
#[cfg(any(feature = "hip", feature = "hsa"))]
pub(crate) mod checks;
pub mod code_object;
#[cfg(any(feature = "hip", feature = "hsa"))]
pub(crate) mod dimensions;
pub mod occupancy;
pub mod printf;
#[cfg(any(feature = "hip", feature = "hsa"))]
mod signature;

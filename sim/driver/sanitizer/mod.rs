//! Finds bugs in kernels as they run: accesses out of bounds or after a free, reads of shared
//! memory that was never written, and data races.
//!
//! | File | Job |
//! |---|---|
//! | `hsa_tool` | Wraps HSA's calls, to learn of `allocations` and `code` objects |
//! | `checker` | Checks each access of a dispatch, and keeps its first `finding` |
//! | `role` | Tells from an instruction's text whether it is plain or atomic |
//! | `order` | Knows which earlier accesses a wave has synchronized with |
//! | `shadow` | Remembers who last read and wrote each place |
//! | `lines` | Finds an instruction's source line |

pub mod allocations;
pub mod checker;
pub mod code;
pub mod finding;
mod hsa_tool;
pub mod lines;
pub mod order;
pub mod role;
mod shadow;

pub use hsa_tool::is_wanted;

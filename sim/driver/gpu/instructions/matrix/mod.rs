//! The matrix instructions, `D = A × B + C`: MFMA and WMMA, and their sparse forms SMFMAC and SWMMAC.

mod forms;
mod layout;
mod product;

pub use forms::decode;

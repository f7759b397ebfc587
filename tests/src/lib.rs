//! What the integration tests and benchmarks share.
//!
//! ROCm can start only once in a process, so each test runs its body in a child process:
//!
//! ```text
//! #[test]
//! fn four_gpus() {
//!     harness::on("mixed").run(|| assert_eq!(hip::devices().unwrap().len(), 4));
//! }
//! ```

pub mod baseline;
pub mod bench;
pub mod exit;
mod setup;
pub mod sim;

pub use setup::{Setup, any_gpu, on, stdout, tree};

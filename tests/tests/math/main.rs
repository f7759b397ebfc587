//! rocBLAS and rocRAND. Each body has many checks, as the libraries take seconds to start.

mod lifetimes;
mod missing;
mod products;
mod random;
mod support;
mod vectors;
mod wide;

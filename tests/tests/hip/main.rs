//! `rocm_safe::hip`, on the real HIP.

mod advice;
mod arguments;
mod blocking;
mod capturing;
mod compiling;
mod costs;
mod devices;
mod examples;
mod graphs;
mod growing;
mod includes;
mod launches;
mod memory;
mod model;
mod modules;
mod ordering;
mod pools;
mod process;
mod raw;
mod server;
mod sharing;
mod staging;
mod streams;
mod support;
mod threads;
mod values;

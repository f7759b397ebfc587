//! Keeps launches' scalars, shapes and strides on the GPU.
//!
//! CubeCL's kernels read these through a pointer. A training loop repeats the same ones at every
//! step, so most launches find theirs here and need no copy.

use std::collections::HashMap;

use rocm_safe::Result;
use rocm_safe::hip::{DeviceBuffer, DeviceView, Stream, Uploader};

const WORDS: usize = 32 << 10;
/// Each entry starts a cache line, so that writing one leaves its neighbours' lines alone.
const LINE_WORDS: usize = 8;

pub(crate) struct Metadata {
    buffer: DeviceBuffer<u64>,
    used: usize,
    starts: HashMap<Vec<u64>, usize>,
}

impl Metadata {
    pub fn new(stream: &Stream) -> Result<Self> {
        Ok(Self {
            buffer: stream.alloc(WORDS)?,
            used: 0,
            starts: HashMap::new(),
        })
    }

    pub fn place(
        &mut self,
        words: Vec<u64>,
        uploader: &mut Uploader,
    ) -> Result<DeviceView<'_, u64>> {
        let len = words.len();
        if let Some(&start) = self.starts.get(&words) {
            return self.buffer.slice(start..start + len);
        }
        if self.used + len > WORDS {
            // The stream's earlier kernels run before the copies that overwrite their entries.
            self.starts.clear();
            self.used = 0;
        }
        let start = self.used;
        uploader.copy(&words, self.buffer.slice_mut(start..start + len)?)?;
        self.used += len.next_multiple_of(LINE_WORDS);
        self.starts.insert(words, start);
        self.buffer.slice(start..start + len)
    }
}

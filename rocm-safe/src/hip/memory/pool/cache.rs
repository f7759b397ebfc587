//! A pool's memory: getting it from HIP, lending it to buffers, and giving it back.
//!
//! No HIP call is made under the pool's lock, since a host callback may drop a buffer while
//! `hipFree` waits for that callback.

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use super::blocks::{self, Block, Blocks, Unused};
use crate::hip::memory::heap;
use crate::hip::runtime::device::Device;
use crate::hip::runtime::start::Handle;
use crate::hip::stream::handle::Stream;
use crate::hip::stream::order::{Access, Order};
use crate::hip::stream::queue::Listed;
use crate::runtime::{self, Guard, Lock, Place, Rank, sanitizer};
use crate::{Error, Result};

/// Every pool, so that any allocation that fails can empty those of its GPU.
static CACHES: Lock<Vec<Weak<Cache>>> = Lock::new(Rank::Pool, Vec::new());

pub(super) struct Cache {
    pub(super) device: Device,
    blocks: Lock<Blocks>,
    pub(super) release_threshold: AtomicUsize,
    /// The pool's private stream. It takes the blocks of a borrowed stream ([`Cache::lend`]), and
    /// those that are freed while their stream is being captured ([`Lease::end`]).
    own_stream: OnceLock<Stream>,
}

/// Runs `allocate`. If `device` is out of memory, runs it again after emptying that GPU's pools.
#[inline]
pub(in crate::hip::memory) fn making_room<R>(
    device: Device,
    mut allocate: impl FnMut() -> Result<R>,
) -> Result<R> {
    match allocate() {
        Err(Error::OutOfMemory(_)) => {
            let caches: Vec<_> = CACHES.lock().iter().filter_map(Weak::upgrade).collect();
            let mut caches = caches.iter().filter(|cache| cache.device == device);
            caches.try_for_each(|cache| cache.trim_to(0))?;
            allocate()
        }
        other => other,
    }
}

impl Cache {
    pub(super) fn new(device: Device) -> Result<Arc<Self>> {
        runtime::check_not_forked()?;
        let cache = Arc::new(Self {
            device,
            blocks: Lock::new(Rank::Pool, Blocks::default()),
            release_threshold: AtomicUsize::new(usize::MAX),
            own_stream: OnceLock::new(),
        });
        let mut caches = CACHES.lock();
        caches.retain(|cache| cache.strong_count() > 0);
        caches.push(Arc::downgrade(&cache));
        Ok(cache)
    }

    #[inline]
    pub(super) fn blocks(&self) -> Result<Guard<'_, Blocks>> {
        runtime::check_not_forked()?;
        Ok(self.blocks.lock())
    }

    fn own_stream(&self) -> Result<&Stream> {
        if let Some(stream) = self.own_stream.get() {
            return Ok(stream);
        }
        let stream = self.device.create_stream()?;
        Ok(self.own_stream.get_or_init(|| stream))
    }

    /// Lends at least `bytes`, which are not 0, for work on `stream`.
    #[inline(always)]
    pub(super) fn lend(self: &Arc<Self>, stream: &Stream, bytes: usize) -> Result<Lease> {
        // Other code may destroy its stream while the pool still has blocks that belong to it.
        let stream = match stream.is_borrowed() {
            true => self.own_stream()?,
            false => stream,
        };
        let rounded = bytes.next_multiple_of(blocks::ALIGNMENT);
        let cached = self.blocks()?.take(stream.id(), rounded);
        let block = cached.map_or_else(|| self.find_more(stream, rounded), Ok)?;
        if let Some(sanitizer) = sanitizer::get() {
            (sanitizer.pool_alloc)(block.start, bytes);
        }
        Ok(Lease {
            block,
            cache: Arc::clone(self),
            stream: stream.clone(),
        })
    }

    /// Finds a block when `stream` has no free one that fits. From the cheapest option on, it
    /// tries: the blocks of streams that have finished, `hipMalloc`, waiting for the other streams,
    /// and `hipMalloc` again after emptying the GPU's pools.
    #[cold]
    fn find_more(&self, stream: &Stream, bytes: usize) -> Result<Block> {
        let reclaim = |wait: bool| {
            self.reclaim(wait)?;
            self.blocks()
                .map(|mut blocks| blocks.take(stream.id(), bytes))
        };
        let allocate = || {
            let base = heap::allocate(self.device, blocks::segment_size(bytes))?;
            Ok((self.blocks()?).take_new(base.get().expose_provenance(), bytes))
        };
        if let Some(block) = reclaim(false)? {
            return Ok(block);
        }
        match allocate() {
            Err(Error::OutOfMemory(_)) => {
                reclaim(true)?.map_or_else(|| making_room(self.device, allocate), Ok)
            }
            other => other,
        }
    }

    /// Makes the free blocks of streams that have finished available to every stream. With `wait`,
    /// it first waits for those streams.
    fn reclaim(&self, wait: bool) -> Result<()> {
        let (streams, frees) = self.blocks()?.streams();
        for stream in streams {
            // A stream that has failed keeps its blocks, and the failure is for its own calls.
            let has_finished = stream.get().is_none_or(|queue| match wait {
                true => queue.synchronize().is_ok(),
                false => matches!(queue.enter().and_then(|it| it.is_complete()), Ok(true)),
            });
            if has_finished {
                self.blocks()?.mark_idle(&stream, frees);
            }
        }
        Ok(())
    }

    pub(super) fn trim_to(&self, bytes: usize) -> Result<()> {
        // Where HIP cannot be called, fail before any segment has left the pool.
        drop(self.device.enter()?);
        let unused = self.blocks()?.trim_to(bytes);
        // SAFETY: the segment has left the pool, and only these streams may have work on it.
        let free = |it: Unused| unsafe { heap::free(self.device, handle(it.start), &it.users) };
        unused.into_iter().map(free).fold(Ok(()), Result::and)
    }

    /// Takes back a block, on which only `stream` may have work.
    #[inline]
    fn put(&self, block: Block, stream: Listed) {
        if let Some(sanitizer) = sanitizer::get() {
            (sanitizer.pool_free)(block.start);
        }
        let mut blocks = self.blocks.lock();
        blocks.put(block, stream);
        if blocks.reserved > self.release_threshold.load(Ordering::Relaxed)
            && let Some(unused) = blocks.remove_segment(block.segment)
        {
            drop(blocks);
            dispose(self.device, unused);
        }
    }
}

fn handle(address: usize) -> Handle<c_void> {
    Handle::new(ptr::with_exposed_provenance_mut(address))
}

fn dispose(device: Device, Unused { start, users }: Unused) {
    // SAFETY: the segment has left its pool, and only these streams may have work on it.
    heap::dispose(device, users, move |users| unsafe {
        heap::free(device, handle(start), users)
    });
}

impl Drop for Cache {
    fn drop(&mut self) {
        if !runtime::is_forked() {
            for unused in self.blocks.get_mut().trim_to(0) {
                dispose(self.device, unused);
            }
        }
    }
}

/// A block that is lent to a buffer. Any unfinished work from its earlier use is on `stream`.
pub(in crate::hip) struct Lease {
    cache: Arc<Cache>,
    block: Block,
    pub(super) stream: Stream,
}

impl Lease {
    #[inline]
    pub(super) fn address(&self) -> *mut c_void {
        handle(self.block.start).get()
    }

    /// Gives the block back without blocking. `order` lists the streams that used it.
    #[inline]
    pub(in crate::hip::memory) fn end(self, order: &Order) {
        if order.is_sole_stream(self.stream.id()) {
            // Dropping the last clone of the stream or of the pool must not wait either.
            return Place::without_waiting(move || {
                let lease = self;
                lease.cache.put(lease.block, lease.stream.listed());
            });
        }
        let users = order.before(Access::Write);
        runtime::dispose_without_waiting(move || {
            // A stream that is being captured would put the waits into its graph.
            let is_back = self.put_after(&self.stream, &users)?;
            Ok(is_back || self.put_after(self.cache.own_stream()?, &users)?)
        });
    }

    /// Makes `heir` wait on the GPU for `users`, and returns the block to the pool as `heir`'s.
    /// Does nothing and returns `false` if `heir` is being captured.
    fn put_after(&self, heir: &Stream, users: &[Listed]) -> Result<bool> {
        let hip = heir.enter()?;
        if !hip.is_live() {
            return Ok(false);
        }
        (users.iter().filter_map(Listed::get)).try_for_each(|user| hip.wait_for(&user))?;
        drop(hip);
        self.cache.put(self.block, heir.listed());
        Ok(true)
    }
}

//! Streams whose work goes into a graph, and what that work refers to.
//!
//! We wait for a stream before it enters a capture. Its earlier work and events are then known to be
//! complete, so we never ask HIP about them during the capture (`Workaround::EventSpoilsCapture`).

mod holdings;

use std::any::Any;
use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, RwLockWriteGuard};
use std::thread::{self, ThreadId};
use std::{mem, ptr, slice};

use hip_sys::{
    Hip, hipGraphNode, hipGraphNode_t, hipStreamCaptureMode, hipStreamCaptureStatus, ihipGraph,
};

pub(in crate::hip) use self::holdings::{Claim, Holdings, KeepAlive, Ordered};
use super::handle::Stream;
use super::order::Access;
use super::queue::{self, Entered, Mode, Queue};
use crate::hip::runtime::start::Handle;
use crate::hip::runtime::status;
use crate::runtime::call::call;
use crate::runtime::{Lock, Rank};
use crate::{Error, Result};

thread_local! {
    /// Whether this thread has put work on a stream that is not captured, since its capture began.
    pub(super) static WORKED_LIVE: Cell<bool> = const { Cell::new(false) };
}

/// The one capture that is under way.
pub(super) static RECORDING: Lock<Option<Recording>> = Lock::new(Rank::Recording, None);

pub(in crate::hip) struct Recording {
    /// The stream that began the capture, followed by those that have joined it.
    streams: Vec<Stream>,
    thread: ThreadId,
    /// `Workaround::BranchesFail`: all work goes into one chain of nodes. This stream added the last.
    last: Stream,
    /// The addresses of nodes that are already in the chain.
    passed: HashSet<usize>,
    /// What pools have allocated in the capture.
    temporaries: Vec<Temporary>,
    holdings: Holdings,
    /// The memory that the current operation uses.
    claims: Vec<Claim>,
    launches: Vec<Launched>,
}

struct Temporary {
    pool: usize,
    /// Its key in the holdings.
    key: usize,
    /// The value of [`Order::sole_stream`](super::order::Order::sole_stream) when it was allocated.
    sole_stream: usize,
}

/// A captured launch of one of our functions.
pub(in crate::hip) struct Launched {
    pub(in crate::hip) node: Handle<hipGraphNode>,
    pub(in crate::hip) name: String,
    pub(in crate::hip) claims: Vec<Claim>,
}

impl Recording {
    pub(in crate::hip) fn add_memory<M: Ordered>(
        &mut self,
        memory: &Arc<M>,
        range: Range<usize>,
        access: Access,
    ) {
        if access == Access::Write {
            memory.order().add_captured_write(range.clone());
        }
        (self.claims).push(self.holdings.claim(memory.clone(), range, access));
    }

    /// Records that the current operation launched the kernel `name`, with its node and the memory
    /// that it uses.
    pub(in crate::hip) fn add_launch(&mut self, name: &str) -> Result<()> {
        if let [node] = last_nodes(&*self.last.device().enter()?, &self.last.queue)?[..] {
            self.launches.push(Launched {
                node: Handle::new(node),
                name: name.to_owned(),
                claims: mem::take(&mut self.claims),
            });
        }
        Ok(())
    }

    /// Makes the next node captured on `stream` depend on everything captured so far, on any
    /// stream.
    pub(super) fn turn_to(&mut self, stream: &Stream) -> Result<()> {
        // `hipStreamSetCaptureDependencies`. Adding to the dependencies instead would leave a
        // second edge, which HIP treats as a branch.
        const REPLACE: u32 = 1;
        self.claims.clear();
        if self.last == *stream {
            return Ok(());
        }
        let hip = stream.device().enter()?;
        let mut nodes = last_nodes(&hip, &self.last.queue)?;
        self.passed.extend(nodes.iter().map(|node| node.addr()));
        // Nodes that another library has added through the raw handle join the chain here.
        let own = last_nodes(&hip, &stream.queue)?.into_iter();
        nodes.extend(own.filter(|node| self.passed.insert(node.addr())));
        self.last = stream.clone();
        if nodes.is_empty() {
            return Ok(());
        }
        let (raw, count) = (stream.queue.raw(), nodes.len());
        let nodes = nodes.as_mut_ptr();
        // SAFETY: the stream is alive, and the nodes are of its graph.
        unsafe { call!(hip.hipStreamUpdateCaptureDependencies(raw, nodes, count, REPLACE)) }
    }

    /// Has the graph keep `value` alive.
    pub(in crate::hip) fn keep(&mut self, value: KeepAlive) {
        self.holdings.keep(value);
    }

    /// Finds memory to reuse: the smallest allocation that `pool` made in this capture which holds
    /// `bytes`, and whose buffer has been dropped.
    ///
    /// A buffer that a stream outside the capture has used is never reused, because every replay
    /// needs what that stream wrote to it.
    pub(in crate::hip) fn spare<M: Ordered>(&self, pool: usize, bytes: usize) -> Option<Arc<M>> {
        let spare = (self.temporaries.iter())
            .filter(|it| it.pool == pool)
            .filter_map(|it| {
                (self.holdings.get(it.key)).filter(|m| m.order().is_sole_stream(it.sole_stream))
            })
            .filter(|memory| Arc::strong_count(memory) == 1 && memory.order().bytes() >= bytes)
            .min_by_key(|memory| memory.order().bytes())?;
        let spare: Arc<dyn Any + Send + Sync> = spare.clone();
        spare.downcast().ok()
    }

    pub(in crate::hip) fn add_temporary<M: Ordered>(&mut self, pool: usize, memory: &Arc<M>) {
        let (key, sole_stream) = (
            self.holdings.hold(memory.clone()),
            memory.order().sole_stream(),
        );
        self.temporaries.push(Temporary {
            pool,
            key,
            sole_stream,
        });
    }
}

impl Entered<'_> {
    /// Call this after a copy. `Workaround::UpdateConfusesCopies`: HIP has no call that tells a
    /// graph's linear copies from its 2D ones, so a capture remembers which is which.
    pub(in crate::hip) fn note_copy(&self, is_2d: bool) -> Result<()> {
        if !self.is_live()
            && let [node] = last_nodes(self, self.queue)?[..]
        {
            let copies = &mut self.queue.events.lock().captured_copies;
            copies.push((node.addr(), is_2d));
        }
        Ok(())
    }
}

/// The nodes that the next work on `queue` will follow.
fn last_nodes(hip: &Hip, queue: &Queue) -> Result<Vec<hipGraphNode_t>> {
    let mut status = hipStreamCaptureStatus::hipStreamCaptureStatusNone;
    let (mut id, mut graph, mut nodes, mut count) = (0, ptr::null_mut(), ptr::null(), 0);
    // SAFETY: the pointers are to locals. HIP's list lasts until the stream's next work, which the
    // recording's lock keeps away.
    unsafe {
        call!(hip.hipStreamGetCaptureInfo_v2(
            queue.raw(),
            &mut status,
            &mut id,
            &mut graph,
            &mut nodes,
            &mut count,
        ))?;
        Ok(match nodes.is_null() {
            true => Vec::new(),
            false => slice::from_raw_parts(nodes, count).to_vec(),
        })
    }
}

/// What a capture has made.
pub(in crate::hip) struct Captured {
    pub(in crate::hip) graph: Handle<ihipGraph>,
    pub(in crate::hip) holdings: Holdings,
    /// In the order of their nodes.
    pub(in crate::hip) launches: Vec<Launched>,
    /// For the address of each node that is one of our copies, whether the copy is 2D.
    pub(in crate::hip) copies: HashMap<usize, bool>,
    /// Whether the capturing thread has meanwhile given work to streams outside the capture.
    pub(in crate::hip) worked_elsewhere: bool,
}

impl Stream {
    /// Waits until this stream is idle, and then calls `start` to put it into the capture. No other
    /// call on the stream can come between the two.
    fn enlist(&self, start: impl FnOnce(&Hip, &mut Option<Recording>) -> Result<()>) -> Result<()> {
        if self.queue.raw().is_null() {
            let message = "HIP cannot capture the default stream: create a stream";
            return Err(Error::invalid_argument(message));
        }
        let hip = self.device().enter()?;
        let _no_calls = self.exclude_calls_when_idle(&hip)?;
        let mut recording = RECORDING.lock();
        let _no_events = self.queue.events.lock();
        start(&hip, &mut recording)?;
        self.queue.set_mode(Mode::Capturing);
        Ok(())
    }

    /// Takes the stream's write lock at a moment when the stream is idle. It waits without the
    /// lock, so that other threads' calls can go on.
    fn exclude_calls_when_idle(&self, hip: &Hip) -> Result<RwLockWriteGuard<'_, ()>> {
        let (raw, mut tries) = (self.queue.raw(), 0);
        loop {
            self.queue.synchronize()?;
            let no_calls = self.queue.calls.write();
            if self.queue.mode() != Mode::Live {
                return Err(Error::invalid_state("the stream is in a capture already"));
            }
            tries += 1;
            // SAFETY: the stream is alive.
            let idle = unsafe {
                match tries {
                    ..8 => status::is_ready(call!(hip.hipStreamQuery(raw)))?,
                    // Another thread may go on adding work for ever.
                    8.. => call!(hip.hipStreamSynchronize(raw)).map(|()| true)?,
                }
            };
            if idle {
                return Ok(no_calls);
            }
        }
    }

    /// The caller has the [`CaptureTurn`](super::idle::CaptureTurn).
    pub(in crate::hip) fn start_recording(&self) -> Result<()> {
        self.enlist(|hip, recording| {
            // In the other modes, an allocation on any thread would spoil the capture.
            let mode = hipStreamCaptureMode::hipStreamCaptureModeRelaxed;
            // SAFETY: the stream is alive, and in no other call.
            unsafe { call!(hip.hipStreamBeginCapture(self.queue.raw(), mode))? };
            WORKED_LIVE.set(false);
            *recording = Some(Recording {
                streams: vec![self.clone()],
                thread: thread::current().id(),
                last: self.clone(),
                passed: HashSet::new(),
                temporaries: Vec::new(),
                holdings: Holdings::default(),
                claims: Vec::new(),
                launches: Vec::new(),
            });
            Ok(())
        })
    }

    /// Adds this stream to the capture that `other` is in, so that its work goes into the same graph.
    ///
    /// It first waits for this stream's own work. When the capture ends, the stream runs work as
    /// usual again. The graph runs the work of all its streams one piece after another, in the
    /// order of your calls, because most releases of HIP give wrong results or crash when parallel
    /// branches depend on each other.
    ///
    /// ```no_run
    /// let device = rocm_safe::hip::Device::new(0)?;
    /// let (main, side) = (device.create_stream()?, device.create_stream()?);
    /// let mut x = main.alloc_zeroed::<u32>(2)?;
    /// let mut graph = main.capture(|main| {
    ///     side.join_capture(main)?;
    ///     main.fill(x.slice_mut(..1)?, 1)?;
    ///     side.fill(x.slice_mut(1..)?, 2)
    /// })?;
    /// // SAFETY: the graph has no kernel, and no other thread uses its buffer.
    /// unsafe { graph.launch(&main)? };
    /// assert_eq!(main.download(&x)?, [1, 2]);
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidState`] when `other` is in no capture. [`Error::InvalidArgument`] for the
    /// default stream, or one of another GPU.
    #[doc(alias = "hipStreamGetCaptureInfo_v2")]
    #[doc(alias = "fork", alias = "hipStreamUpdateCaptureDependencies")]
    pub fn join_capture(&self, other: &Self) -> Result<()> {
        self.check_device("the capture", other.device())?;
        if self.is_capturing() && other.is_capturing() {
            return self.wait_for(other);
        }
        self.enlist(|hip, recording| {
            let recording = recording.as_mut().filter(|_| other.is_capturing());
            let recording = recording
                .ok_or_else(|| Error::invalid_state("the stream to join is in no capture"))?;
            let event = queue::create_event(hip, queue::DISABLE_TIMING)?.get();
            // SAFETY: the streams are alive, and the event is ours alone. Waiting for an event of
            // a capture is how HIP adds a stream to it.
            unsafe {
                let joined = call!(hip.hipEventRecord(event, recording.streams[0].queue.raw()))
                    .and_then(|()| call!(hip.hipStreamWaitEvent(self.queue.raw(), event, 0)));
                let _ = call!(hip.hipEventDestroy(event));
                joined?;
            }
            recording.streams.push(self.clone());
            Ok(())
        })?;
        self.wait_for(other)
    }

    /// Ends the capture that this stream began.
    pub(in crate::hip) fn end_recording(&self) -> Result<Captured> {
        let hip = self.device().enter()?;
        let mut current = RECORDING.lock();
        let recording = current.take();
        let mut recording =
            recording.ok_or_else(|| Error::invalid_state("the capture has ended"))?;
        // HIP needs every stream joined back into the one that began the capture. That is this
        // stream, so it comes last.
        let mut streams = recording.streams.clone().into_iter().rev();
        let joined = streams.try_for_each(|stream| recording.turn_to(&stream));
        let mut graph = ptr::null_mut();
        // SAFETY: the stream is alive, the lock keeps its calls away, and the pointer is to a local.
        let ended = unsafe { call!(hip.hipStreamEndCapture(self.queue.raw(), &mut graph)) };
        recording.holdings.end_capture();
        let mut copies = HashMap::new();
        for stream in &recording.streams {
            copies.extend(mem::take(&mut stream.queue.events.lock().captured_copies));
            let spent = ended.is_err() && !has_left(&hip, stream);
            (stream.queue).set_mode(if spent { Mode::Spent } else { Mode::Live });
        }
        // The recording's drops take other locks.
        drop(current);
        if ended.is_err() && recording.streams.len() > 1 {
            // HIP's streams still point at each other.
            mem::forget(recording.streams);
        }
        ended.and(joined)?;
        Ok(Captured {
            graph: Handle::new(graph),
            holdings: recording.holdings,
            launches: recording.launches,
            copies,
            worked_elsewhere: recording.thread == thread::current().id() && WORKED_LIVE.get(),
        })
    }
}

/// Whether `stream` has left capture mode. After a failed capture, some releases keep it there for
/// ever.
fn has_left(hip: &Hip, stream: &Stream) -> bool {
    let mut status = hipStreamCaptureStatus::hipStreamCaptureStatusActive;
    // SAFETY: the stream is alive, and the pointer is to a local.
    let _ = unsafe { call!(hip.hipStreamIsCapturing(stream.queue.raw(), &mut status)) };
    status == hipStreamCaptureStatus::hipStreamCaptureStatusNone
}

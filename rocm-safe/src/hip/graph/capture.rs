//! The ways to begin and end a capture.

use super::executable::Graph;
use super::template::Template;
use crate::hip::runtime::device::Device;
use crate::hip::stream::handle::Stream;
use crate::hip::stream::idle::CaptureTurn;
use crate::{Error, Result};

/// A capture that is under way. Made by [`Stream::begin_capture`].
///
/// Dropping it discards the captured work, and the stream runs work as usual again.
///
/// ```no_run
/// let stream = rocm_safe::hip::Device::new(0)?.create_stream()?;
/// let mut x = stream.alloc_zeroed::<u32>(2)?;
/// let capture = stream.begin_capture()?;
/// stream.fill(&mut x, 7)?;
/// assert_eq!(capture.end()?.nodes().len(), 1);
/// assert!(!stream.is_capturing());
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "dropping a capture ends it, and throws its work away"]
pub struct Capture {
    stream: Stream,
    /// `None` once the capture has ended.
    turn: Option<CaptureTurn>,
}

impl Device {
    /// As [`Stream::capture`], on a new stream.
    ///
    /// ```no_run
    /// let device = rocm_safe::hip::Device::new(0)?;
    /// let stream = device.create_stream()?;
    /// let mut from = stream.alloc_zeroed::<u32>(2)?;
    /// let mut to = stream.alloc_zeroed::<u32>(2)?;
    /// let mut graph = device.capture(|stream| stream.copy(&from, &mut to))?;
    ///
    /// stream.copy_to_device(&[1, 2], &mut from)?;
    /// // SAFETY: the graph has no kernel, and no other thread uses its buffers.
    /// unsafe { graph.launch(&stream)? };
    /// assert_eq!(stream.download(&to)?, [1, 2]);
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of [`Stream::capture`].
    pub fn capture(self, record: impl FnOnce(&Stream) -> Result<()>) -> Result<Graph> {
        self.create_stream()?.capture(record)
    }
}

impl Stream {
    /// Captures the work that `record` puts on this stream. None of it runs.
    ///
    /// Short for [`begin_capture`](Self::begin_capture), `record`, and [`Capture::end`].
    ///
    /// ```no_run
    /// let stream = rocm_safe::hip::Device::new(0)?.create_stream()?;
    /// let mut x = stream.alloc_zeroed::<u32>(2)?;
    /// let graph = stream.capture(|stream| stream.fill(&mut x, 7))?;
    /// assert_eq!((graph.nodes().len(), stream.download(&x)?), (1, vec![0, 0]));
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of `begin_capture`, `record` and `end`, converted to the error type of `record`.
    pub fn capture<E: From<Error>>(
        &self,
        record: impl FnOnce(&Self) -> Result<(), E>,
    ) -> Result<Graph, E> {
        let capture = self.begin_capture()?;
        // A drop that waited for the GPU would hold up every other capture.
        crate::runtime::Place::without_waiting(|| record(self))?;
        Ok(capture.end()?)
    }

    /// Waits for this stream. From then on its work, from any thread, goes into a graph.
    ///
    /// Launches, fills, copies between device buffers and allocations from a
    /// [`MemoryPool`](crate::hip::MemoryPool) can be captured, and so can a library's calls on
    /// [`Stream::as_raw`]. What involves the host cannot. Other streams keep running as usual, but
    /// using a buffer that the capture writes is an error unless they [join](Self::join_capture).
    ///
    /// Only one capture runs at a time. On other threads, `begin_capture` and
    /// [`Device::synchronize`] block until it ends, so do not wait for such a thread while you
    /// capture. On the thread that began the capture they return an error.
    ///
    /// ```no_run
    /// let stream = rocm_safe::hip::Device::new(0)?.create_stream()?;
    /// let mut x = stream.alloc_zeroed::<u32>(2)?;
    ///
    /// let capture = stream.begin_capture()?;
    /// stream.fill(&mut x, 7)?;
    /// let mut graph = capture.end()?;
    /// assert_eq!(stream.download(&x)?, [0, 0]);
    ///
    /// // SAFETY: the graph has no kernel, and no other thread uses its buffer.
    /// unsafe { graph.launch(&stream)? };
    /// assert_eq!(stream.download(&x)?, [7, 7]);
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidState`] when this thread has begun another capture,
    /// [`Error::InvalidArgument`] for the [default stream](Device::default_stream).
    #[doc(alias = "hipStreamBeginCapture")]
    pub fn begin_capture(&self) -> Result<Capture> {
        // Wait before taking the `CaptureTurn`, so that other captures do not wait for this
        // stream's work.
        self.enter()?.synchronize()?;
        let turn = Some(CaptureTurn::take()?);
        self.start_recording()?;
        let stream = self.clone();
        Ok(Capture { stream, turn })
    }
}

impl Capture {
    /// Ends the capture and instantiates its graph. The streams run work as usual again. Any thread
    /// may end a capture.
    ///
    /// # Errors
    /// [`Error::InvalidState`] if nothing was recorded but this thread used another stream, since the
    /// work probably went to the wrong one. [`Error::Call`] when another library's call has invalidated the capture;
    /// on most releases of HIP the stream is then unusable.
    #[doc(alias = "hipStreamEndCapture", alias = "end_capture")]
    #[doc(alias = "hipGraphInstantiate", alias = "hipGraphInstantiateWithFlags")]
    pub fn end(self) -> Result<Graph> {
        Graph::new(self.into_template()?)
    }

    pub(super) fn device(&self) -> Device {
        self.stream.device()
    }

    pub(super) fn into_template(mut self) -> Result<Template> {
        // If this thread may not call HIP, fail while `self.turn` is still set, so that dropping
        // `self` has the worker thread end the capture.
        drop(self.stream.device().enter()?);
        let turn = self.turn.take();
        let captured = self.stream.end_recording()?;
        drop(turn);
        let worked_elsewhere = captured.worked_elsewhere;
        let template = Template::new(self.device(), captured)?;
        if worked_elsewhere && template.nodes.is_empty() {
            return Err(Error::invalid_state(
                "the capture is empty, as the work was put on another stream and has run there: \
                 use the stream that is being captured, or capture yours with `Stream::capture`",
            ));
        }
        Ok(template)
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        let stream = self.stream.clone();
        if let Some(turn) = self.turn.take() {
            let mut turn = Some(turn);
            crate::runtime::dispose_without_waiting(move || {
                let captured = stream.end_recording();
                turn.take();
                Template::new(stream.device(), captured?).map(|_| true)
            });
        }
    }
}

//! The Trace Event Format, which Perfetto and `chrome://tracing` read.

use std::collections::HashMap;
use std::fmt;
use std::io::{BufWriter, Write};

use nojson::{DisplayJson, JsonArrayFormatter, JsonFormatter, JsonObjectFormatter};

use super::ranges::{MARK, PROCESS_RANGE, START};
use super::{Activity, Record, Trace};
use crate::{Error, Result};

/// Linux's thread ids are below this, so tracks numbered from here clash with none.
const FIRST_TRACK: u64 = 1 << 22;

type Members<'a, 'b, 'c> = JsonObjectFormatter<'a, 'b, 'c>;

impl Trace {
    /// Writes the trace as Chrome trace JSON, which [Perfetto](https://ui.perfetto.dev) opens.
    ///
    /// Each thread and each GPU queue is a track. A ROCTx range is a slice that is named by its
    /// text. A range or a call that does not nest in its thread's others gets a track of its own.
    /// `otherData` has the back end and the number of dropped records. Writes are buffered.
    ///
    /// ```no_run
    /// use rocm_safe::trace::{self, Session};
    ///
    /// let session = Session::start("marker_api")?;
    /// trace::mark("data loaded");
    ///
    /// let mut json = Vec::new(); // Or a `File`.
    /// session.stop()?.write_chrome_json(&mut json)?;
    /// assert!(String::from_utf8_lossy(&json).contains(r#""name":"data loaded""#));
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Io`] if `writer` fails.
    pub fn write_chrome_json(&self, writer: impl Write) -> Result<()> {
        let other = nojson::object(|other| {
            other.member("backend", self.backend.to_string())?;
            other.member("dropped", self.dropped)
        });
        let document = nojson::object(|document| {
            document.member("displayTimeUnit", "ns")?;
            document.member(
                "traceEvents",
                nojson::array(|events| self.write_events(events)),
            )?;
            document.member("otherData", &other)
        });
        let mut out = BufWriter::new(writer);
        writeln!(out, "{document}")
            .and_then(|()| out.flush())
            .map_err(|cause| Error::io("cannot write the trace", cause))
    }

    fn write_events(&self, events: &mut JsonArrayFormatter) -> fmt::Result {
        let pid = std::process::id();
        let mut write = |tid: u64, rest: &dyn Fn(&mut Members) -> fmt::Result| {
            events.element(nojson::object(|event| {
                event.member("pid", pid)?;
                event.member("tid", tid)?;
                rest(event)
            }))
        };
        let (mut tracks, mut nesting) = (Vec::new(), Nesting::default());
        for (index, record) in self.records.iter().enumerate() {
            let track = || track_number(&mut tracks, track_name(record));
            let tid = record.thread_id().unwrap_or_else(track);
            if nesting.admits(tid, record) {
                write(tid, &|event| write_slice(event, record))?;
                continue;
            }
            for (phase, time) in [("b", record.start_ns), ("e", record.end_ns)] {
                write(tid, &|event| {
                    event.member("id", index)?;
                    write_common(event, record, phase, time)
                })?;
            }
        }
        tracks.sort();
        for (name, tid) in &tracks {
            write(*tid, &|event| {
                event.member("ph", "M")?;
                event.member("name", "thread_name")?;
                event.member("args", nojson::object(|args| args.member("name", name)))
            })?;
        }
        Ok(())
    }
}

/// The end times of the slices that are open on each thread. Slices on one track must nest: Perfetto
/// drops one that partly overlaps another.
#[derive(Default)]
struct Nesting(HashMap<u64, Vec<u64>>);

impl Nesting {
    /// Whether a record can be a slice of its thread. Records come in the order of their starts.
    fn admits(&mut self, tid: u64, record: &Record) -> bool {
        if record.thread_id.is_none() {
            return true;
        }
        let ends = self.0.entry(tid).or_default();
        while ends.pop_if(|end| *end <= record.start_ns).is_some() {}
        let is_inside = ends.last().is_none_or(|&end| record.end_ns <= end);
        let nests = is_inside && ![START, PROCESS_RANGE].contains(&record.name());
        ends.extend(nests.then_some(record.end_ns));
        nests
    }
}

fn place(device: Option<usize>) -> String {
    device.map_or_else(|| "host".to_owned(), |device| format!("GPU {device}"))
}

/// The number of the track of this name, which is added if it is new.
fn track_number(tracks: &mut Vec<(String, u64)>, name: String) -> u64 {
    if let Some(&(_, number)) = tracks.iter().find(|(known, _)| *known == name) {
        return number;
    }
    let number = FIRST_TRACK + tracks.len() as u64;
    tracks.push((name, number));
    number
}

fn track_name(record: &Record) -> String {
    match record.activity() {
        Activity::Dispatch(kernel) if kernel.hsa_index.is_some() => {
            format!("{} queue {}", place(kernel.hsa_index), kernel.queue)
        }
        Activity::MemoryCopy(copy) => {
            let (from, to) = (copy.source_hsa_index, copy.destination_hsa_index);
            format!("{} to {}", place(from), place(to))
        }
        _ => record.domain.to_owned(),
    }
}

fn write_slice(event: &mut Members, record: &Record) -> fmt::Result {
    let length = record.end_ns.saturating_sub(record.start_ns);
    if length == 0 && (record.activity == Activity::Event || record.name() == MARK) {
        return write_common(event, record, "i", record.start_ns);
    }
    event.member("dur", Microseconds(length))?;
    write_common(event, record, "X", record.start_ns)
}

fn write_common(event: &mut Members, record: &Record, phase: &str, time: u64) -> fmt::Result {
    // Another library's mark is a call with a length, and is named as other calls are.
    let is_call = record.name() == MARK && record.end_ns > record.start_ns;
    let name = match record.activity() {
        Activity::Marker(text) if !is_call => text,
        _ => record.name(),
    };
    event.member("name", name)?;
    event.member("cat", record.domain)?;
    event.member("ph", phase)?;
    event.member("ts", Microseconds(time))?;
    event.member("args", nojson::object(|args| write_arguments(args, record)))
}

fn write_arguments(args: &mut Members, record: &Record) -> fmt::Result {
    args.members(record.correlation_id().map(|id| ("correlation_id", id)))?;
    match record.activity() {
        Activity::Marker(message) => args.member("message", message),
        Activity::MemoryCopy(copy) => args.member("bytes", copy.bytes),
        Activity::Dispatch(kernel) => {
            args.members(kernel.hsa_index.map(|index| ("hsa_index", index)))?;
            args.members(kernel.grid_threads.map(|size| ("grid_threads", size)))?;
            args.members(kernel.block_threads.map(|size| ("block_threads", size)))
        }
        Activity::Call | Activity::Event => Ok(()),
    }
}

/// Nanoseconds, written exactly in the format's unit. An `f64` would round them after 100 days.
struct Microseconds(u64);

impl DisplayJson for Microseconds {
    fn fmt(&self, f: &mut JsonFormatter) -> fmt::Result {
        write!(f.inner_mut(), "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_that_outlasts_its_range_is_not_a_slice() {
        let record = |activity, start_ns, end_ns| Record {
            domain: "test",
            name: "name".into(),
            start_ns,
            end_ns,
            correlation_id: None,
            thread_id: 7.try_into().ok(),
            activity,
        };
        let mut nesting = Nesting::default();
        let records = [
            record(Activity::Marker("cut at stop".into()), 10, 50),
            record(Activity::Call, 20, 30),
            record(Activity::Call, 40, 60),
            record(Activity::Call, 60, 80),
            record(Activity::Marker("begun in a call".into()), 70, 90),
        ];
        let slices = records.map(|record| nesting.admits(7, &record));
        assert_eq!(slices, [true, true, false, true, false]);
    }

    #[test]
    fn times_are_written_exactly() {
        let json = nojson::Json([1_000_007, u64::MAX].map(Microseconds));
        assert_eq!(json.to_string(), "[1000.007,18446744073709551.615]");
    }
}

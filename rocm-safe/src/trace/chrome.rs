//! The Trace Event Format, which Perfetto and `chrome://tracing` read.

use std::collections::BTreeMap;
use std::fmt::{self, Write as _};
use std::io::{self, BufWriter, Write};

use super::{Activity, Record, Trace};
use crate::{Error, Result};

/// Linux's thread ids are below this, so tracks numbered from here clash with none.
const FIRST_TRACK: u64 = 1 << 22;

impl Trace {
    /// Writes the trace as Chrome trace JSON, which [Perfetto](https://ui.perfetto.dev) opens.
    ///
    /// Each thread and each GPU queue is a track. `otherData` has the back end and the number of
    /// dropped records. Writes are buffered.
    ///
    /// # Errors
    /// [`Error::Io`] if `writer` fails.
    pub fn write_chrome_json(&self, writer: impl Write) -> Result<()> {
        self.write(BufWriter::new(writer))
            .map_err(|cause| Error::io("cannot write the trace", &cause))
    }

    fn write(&self, mut out: impl Write) -> io::Result<()> {
        let pid = std::process::id();
        let mut tracks = BTreeMap::new();
        let mut separator = "";
        write!(out, r#"{{"displayTimeUnit":"ns","traceEvents":["#)?;
        for record in &self.records {
            let next = FIRST_TRACK + tracks.len() as u64;
            let track = || *tracks.entry(track_name(record)).or_insert(next);
            let tid = record.thread_id().unwrap_or_else(track);
            write!(out, "{separator}\n{{\"pid\":{pid},\"tid\":{tid},")?;
            write_event(&mut out, record)?;
            separator = ",";
        }
        for (name, tid) in &tracks {
            let name = Quoted(name);
            write!(out, ",\n{{\"pid\":{pid},\"tid\":{tid},")?;
            write!(
                out,
                r#""ph":"M","name":"thread_name","args":{{"name":{name}}}}}"#
            )?;
        }
        let (backend, dropped) = (self.backend.to_string(), self.dropped);
        let backend = Quoted(&backend);
        write!(out, "\n],\"otherData\":")?;
        writeln!(out, r#"{{"backend":{backend},"dropped":{dropped}}}}}"#)?;
        out.flush()
    }
}

fn place(device: Option<usize>) -> String {
    device.map_or_else(|| "host".to_owned(), |device| format!("GPU {device}"))
}

fn track_name(record: &Record) -> String {
    match record.activity() {
        Activity::Dispatch(kernel) if kernel.hsa_index.is_some() => {
            format!("{} queue {}", place(kernel.hsa_index), kernel.queue)
        }
        Activity::MemoryCopy(copy) => {
            format!(
                "{} to {}",
                place(copy.source_hsa_index),
                place(copy.destination_hsa_index)
            )
        }
        _ => record.domain.to_owned(),
    }
}

fn write_event(out: &mut impl Write, record: &Record) -> io::Result<()> {
    let (name, domain) = (Quoted(&record.name), Quoted(record.domain));
    let start = Microseconds(record.start_ns);
    write!(out, r#""name":{name},"cat":{domain},"ts":{start},"#)?;
    match record.end_ns.saturating_sub(record.start_ns) {
        0 if record.activity == Activity::Event => write!(out, r#""ph":"i","#)?,
        length => write!(out, r#""ph":"X","dur":{},"#, Microseconds(length))?,
    }
    let mut arguments = Vec::new();
    let mut add = |key, value: Option<String>| {
        arguments.extend(value.map(|value| format!("\"{key}\":{value}")));
    };
    let correlation = record.correlation_id();
    add("correlation_id", correlation.map(|id| id.to_string()));
    match record.activity() {
        Activity::Marker(message) => add("message", Some(Quoted(message).to_string())),
        Activity::MemoryCopy(copy) => add("bytes", Some(copy.bytes.to_string())),
        Activity::Dispatch(kernel) => {
            let array = |[x, y, z]: [u32; 3]| format!("[{x},{y},{z}]");
            add(
                "hsa_index",
                kernel.hsa_index.map(|device| device.to_string()),
            );
            add("grid_threads", kernel.grid_threads().map(array));
            add("block_threads", kernel.block_threads().map(array));
        }
        Activity::Call | Activity::Event => {}
    }
    write!(out, r#""args":{{{}}}}}"#, arguments.join(","))
}

/// Nanoseconds, written exactly in the format's unit.
struct Microseconds(u64);

impl fmt::Display for Microseconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

/// A JSON string.
struct Quoted<'a>(&'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        for c in self.0.chars() {
            match c {
                '"' | '\\' => write!(f, "\\{c}")?,
                ..' ' => write!(f, "\\u{:04x}", u32::from(c))?,
                _ => f.write_char(c)?,
            }
        }
        f.write_char('"')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_and_times_are_written_exactly() {
        let quoted = Quoted("a\"b\\c\n\0\u{1f} é").to_string();
        assert_eq!(quoted, r#""a\"b\\c\u000a\u0000\u001f é""#);
        assert_eq!(Microseconds(1_000_007).to_string(), "1000.007");
    }
}

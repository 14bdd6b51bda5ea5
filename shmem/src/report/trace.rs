//! The timeline as a file in the JSON trace event format, which Perfetto opens.
//!
//! A PE is a process there, and each of its logs is a thread. Each PE formats its own events.

use super::clock::Alignment;
use super::record::Log;
use super::stats::duration;
use super::timeline::Span;
use serde_json::{Value, json};
use std::fmt::{self, Display};
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

/// The events of `pe`, each followed by a comma.
pub(super) fn part(pe: usize, n_pes: usize, host: &str, logs: &[Log], alignment: &Alignment) -> String {
    // Perfetto keeps process 0 and thread 0 for the kernel's idle task.
    let pid = pe + 1;
    let metadata = |name: &str, tid: usize, args: Value| {
        format!("{},\n", json!({"ph": "M", "name": name, "pid": pid, "tid": tid, "args": args}))
    };
    let clock = match alignment.error {
        0 => String::new(),
        error => format!(" (clock within {})", duration(error as u64)),
    };
    let mut events = metadata("process_name", pid, json!({"name": format!("PE {pe} on {host}{clock}")}));
    events += &metadata("process_sort_index", pid, json!({"sort_index": pe}));
    for (thread, log) in logs.iter().enumerate() {
        // As in Linux, no two threads have one number, and a process has that of its first.
        let (tid, timeline) = (pid + thread * n_pes, &log.timeline);
        let merged = match timeline.grain {
            0 => String::new(),
            grain => format!(" (calls within {} are merged)", duration(grain as u64)),
        };
        events += &metadata("thread_name", tid, json!({"name": format!("thread {thread}{merged}")}));
        events.extend(timeline.spans.iter().map(|span| event(pid, tid, span, alignment)));
    }
    events
}

fn event(pid: usize, tid: usize, span: &Span, alignment: &Alignment) -> String {
    let [start, end] = [span.start, span.end].map(|time| alignment.job_time(time));
    let (ts, dur, waited) = (Micros(start), Micros(end - start), Micros(span.tally.waited as i64));
    let name = match (span.name, span.tally.calls) {
        (Some(name), 1) => Value::from(name),
        (name, _) => Value::from(format!("{} (merged)", name.unwrap_or("several routines"))),
    };
    let mut args = format!(r#""bytes":{},"waited_us":{waited}"#, span.tally.bytes);
    args.extend(span.peer.map(|peer| format!(r#","target":{peer}"#)));
    if span.tally.calls > 1 {
        args += &format!(r#","calls":{},"in_calls_us":{}"#, span.tally.calls, Micros(span.tally.time as i64));
    }
    format!(r#"{{"ph":"X","name":{name},"pid":{pid},"tid":{tid},"ts":{ts},"dur":{dur},"args":{{{args}}}}},"#)
        + "\n"
}

/// Nanoseconds, shown as the format's microseconds.
struct Micros(i64);

impl Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

/// The file, or its first error. The other PEs go on sending their parts regardless.
pub(super) struct Writer(io::Result<File>);

impl Writer {
    pub fn create(path: &Path) -> Writer {
        let mut writer = Writer(File::create(path));
        writer.add(b"{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n");
        writer
    }

    pub fn add(&mut self, part: &[u8]) {
        if let Ok(Err(error)) = self.0.as_mut().map(|file| file.write_all(part)) {
            self.0 = Err(error);
        }
    }

    pub fn close(self) -> io::Result<()> {
        let origin = json!({"ph": "i", "s": "g", "name": format!("start of {}", crate::NAME), "pid": 1, "tid": 1, "ts": 0});
        writeln!(self.0?, "{origin}\n]}}")
    }
}

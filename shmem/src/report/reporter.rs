//! The start and the end of the reports.
//!
//! A report is on if any PE asks for it, and the lowest PE that asks makes it. So PEs may disagree about
//! the variables, and no file system need be shared.

use super::clock::{self, Alignment, Offset};
use super::record::{self, Log};
use super::stats::{self, Summary};
use super::{timeline, trace};
use crate::config::{self, Config, Stats};
use bytemuck::{Pod, Zeroable};
use pmi::{Hosts, Joining};
use scoll::{Call, Element, Kind, Site, Team};
use std::fs::File;
use std::io::{self, Write};
use std::path::{self, Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

const SITE: Site = Site::named("finalize");
/// A batch of the PEs' parts ends once it has this many bytes.
const BATCH: usize = 2 << 20;

/// `None` while there is nothing to report.
static REPORTER: Mutex<Option<Reporter>> = Mutex::new(None);

/// What a PE has to say or asks for. Each field is zero or one.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Wishes {
    warning: u8,
    stats: u8,
    trace: u8,
}

struct Reporter {
    /// The PE that prints the statistics.
    printer: Option<usize>,
    detail: Stats,
    tracing: Option<Tracing>,
    /// How many outermost finalizes there have been.
    ends: u64,
    /// What the latest of them had to say, unless that was the first.
    held: String,
}

struct Tracing {
    /// Only on the PE that writes the file. It is absolute, since the program may change its directory.
    path: Option<PathBuf>,
    hosts: Arc<Hosts>,
    first: Offset,
}

fn reporter() -> MutexGuard<'static, Option<Reporter>> {
    REPORTER.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A closed standard error is no reason to fail.
fn say(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Warns of misspelt variables, and starts recording if any PE wants a report. It is collective, and must
/// come before the first context.
pub(crate) fn start(config: &Config, joining: &mut Joining) -> spml::Result<()> {
    let slips = config::strangers().into_iter().filter(|stranger| stranger.nearest.is_some());
    let warnings: String = slips.map(|slip| format!("oxshmem: warning: {slip}\n")).collect();
    let all = joining.allgather(Wishes {
        warning: (!warnings.is_empty()).into(),
        stats: (config.stats != Stats::Off).into(),
        trace: config.trace.is_some().into(),
    })?;
    let lowest = |wish: fn(&Wishes) -> u8| all.iter().position(|wishes| wish(wishes) != 0);
    if lowest(|wishes| wishes.warning) == Some(joining.rank()) {
        say(&warnings);
    }
    let printer = lowest(|wishes| wishes.stats);
    let tracing = lowest(|wishes| wishes.trace).map(|writer| Tracing::start(config, joining, writer));
    let tracing = tracing.transpose()?;
    if printer.is_some() || tracing.is_some() {
        record::start(tracing.as_ref().map(|_| timeline::capacity(joining.size())));
        *reporter() = Some(Reporter { printer, detail: config.stats, tracing, ends: 0, held: String::new() });
    }
    Ok(())
}

/// Reports everything since the first init. It is collective, and follows the outermost finalize's barrier.
///
/// No finalize knows that it is the last. The first speaks at once, and what later ones have to say waits
/// for [`at_exit`], so a program that initializes in a loop does not print in a loop.
pub(crate) fn finish(world: &Team) {
    let Some(reporter) = &mut *reporter() else { return };
    let (logs, run) = record::snapshot();
    reporter.ends += 1;
    let text = record::unseen(|| {
        let stats = reporter.printer.map(|printer| reporter.statistics(world, printer, &logs, run));
        let trace = reporter.tracing.as_ref().map(|tracing| tracing.finish(world, &logs));
        stats.into_iter().chain(trace).collect::<String>()
    });
    if reporter.ends == 1 { say(&text) } else { reporter.held = text }
}

/// Prints what [`finish`] held back.
pub(crate) fn at_exit() {
    // Another thread may be inside `finish`, which only the other PEs can end.
    if let Ok(Some(reporter)) = REPORTER.try_lock().as_deref() {
        say(&reporter.held);
    }
}

impl Reporter {
    /// The tables on the printer, and nothing elsewhere.
    fn statistics(&self, world: &Team, printer: usize, logs: &[Log], run: u64) -> String {
        let n_pes = world.members().len();
        let mut summary =
            (world.rank() == printer).then(|| Summary::new(n_pes, self.detail == Stats::EveryPe, self.ends));
        let mine = stats::part(logs, run, world.rank(), n_pes);
        each_part(world, &mine, |part| summary.iter_mut().for_each(|summary| summary.add(part)));
        summary.as_ref().map_or_else(String::new, Summary::to_string)
    }
}

impl Tracing {
    fn start(config: &Config, joining: &mut Joining, writer: usize) -> spml::Result<Tracing> {
        let (me, hosts) = (joining.rank(), joining.hosts().clone());
        let create = |path: &Path| {
            File::create(path).and_then(|_| path::absolute(path)).map_err(|error| {
                format!(
                    "cannot write the trace to {path:?}: {error}; set SHMEM_TRACE to a file that {} can write",
                    hosts.name(me)
                )
            })
        };
        let path = config.trace.as_deref().filter(|_| me == writer).map(create).transpose();
        if let Some((pe, reason)) = joining.vote(path.as_ref().err().map(String::as_str))? {
            return Err(spml::Error::OnPe { pe, reason });
        }
        let first = clock::measure(me, |pe| hosts.host_of(pe), |mine| joining.allgather(mine))?;
        Ok(Tracing { path: path.unwrap_or_default(), hosts, first })
    }

    /// Writes the file. Returns a line about it on the writer, and nothing elsewhere.
    fn finish(&self, world: &Team, logs: &[Log]) -> String {
        let (me, host) = (world.rank(), self.hosts.name(world.rank()));
        let exchange = |mine| Ok::<_, std::convert::Infallible>(world.exchange(step(), mine));
        let Ok(last) = clock::measure(me, |pe| self.hosts.host_of(pe), exchange);
        let part = trace::part(me, world.members().len(), host, logs, &Alignment::new(self.first, last));

        let mut file = self.path.as_deref().map(trace::Writer::create);
        each_part(world, part.as_bytes(), |part| file.iter_mut().for_each(|file| file.add(part)));
        match self.path.as_ref().zip(file).map(|(path, file)| (path.display(), file.close())) {
            None => String::new(),
            Some((path, Ok(()))) => format!("oxshmem: wrote the trace to {path} on {host}\n"),
            Some((path, Err(error))) => {
                format!("oxshmem: the trace {path} on {host} is incomplete: {error}\n")
            }
        }
    }
}

fn step() -> Call {
    Call::new(SITE, Kind::Collect, 0, 0)
}

/// Calls `take` with each PE's bytes in turn. They come in batches, which bounds both the memory and the
/// number of steps, and no connection is opened that a barrier would not use. Collective.
fn each_part(world: &Team, mine: &[u8], mut take: impl FnMut(&[u8])) {
    let (lens, mut batch, mut first) = (world.exchange(step(), mine.len()), Vec::new(), 0);
    while first < lens.len() {
        let (mut end, mut total) = (first, 0);
        while end < lens.len() && total < BATCH {
            (end, total) = (end + 1, total + lens[end]);
        }
        let len = if (first..end).contains(&world.rank()) { mine.len() } else { 0 };
        let dest = |total| {
            batch.resize(total, 0);
            batch.as_mut_ptr()
        };
        // SAFETY: `mine` has at least `len` bytes, and `dest` makes room.
        unsafe { world.collect(SITE, Element::UNTYPED, dest, mine.as_ptr(), len) };
        lens[first..end].iter().fold(&*batch, |rest, &len| {
            take(&rest[..len]);
            &rest[len..]
        });
        first = end;
    }
}

//! The tables that `SHMEM_STATS` prints. Their size does not grow with the job: beyond [`GROUPS`] PEs, a
//! row or a column stands for a run of consecutive PEs.

use super::record::{Log, Tally};
use bytemuck::{Pod, Zeroable};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

const GROUPS: usize = 16;
/// How many of the heaviest pairs of PEs are listed.
const PAIRS: usize = 5;

/// The start of a PE's part. A [`Tally`] for each of its routines follows, and then their names, a line each.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Head {
    /// Nanoseconds since the first init.
    run: u64,
    routines: u64,
    /// How many other PEs it addressed.
    peers: u64,
    /// Bytes, by the target's group.
    traffic: [u64; GROUPS],
    /// The bytes, calls and number of the other PEs that it moved most with.
    heaviest: [[u64; 3]; PAIRS],
}

/// The PEs in a group.
fn group_size(n_pes: usize) -> usize {
    n_pes.div_ceil(GROUPS)
}

fn sum(tallies: impl IntoIterator<Item = Tally>) -> Tally {
    let mut total = Tally::default();
    tallies.into_iter().for_each(|tally| total += tally);
    total
}

/// What PE `me` contributes, `run` nanoseconds after its first init.
pub(super) fn part(logs: &[Log], run: u64, me: usize, n_pes: usize) -> Vec<u8> {
    let (mut routines, mut peers) = (BTreeMap::<_, Tally>::new(), BTreeMap::<_, Tally>::new());
    for log in logs {
        log.routines.iter().for_each(|(&name, &tally)| *routines.entry(name).or_default() += tally);
        log.peers.iter().for_each(|(&peer, &tally)| *peers.entry(peer).or_default() += tally);
    }
    let mut head = Head { run, routines: routines.len() as u64, ..Head::zeroed() };
    peers.iter().for_each(|(peer, tally)| head.traffic[peer / group_size(n_pes)] += tally.bytes);
    peers.remove(&me);
    head.peers = peers.len() as u64;
    let mut peers: Vec<_> =
        peers.iter().map(|(&peer, tally)| [tally.bytes, tally.calls, peer as u64]).collect();
    peers.sort_by_key(|&[bytes, ..]| Reverse(bytes));
    head.heaviest.iter_mut().zip(peers).for_each(|(place, peer)| *place = peer);

    let (names, tallies): (Vec<&str>, Vec<Tally>) = routines.into_iter().unzip();
    [bytemuck::bytes_of(&head), bytemuck::cast_slice(&tallies), names.join("\n").as_bytes()].concat()
}

/// The parts of all PEs.
#[derive(Default)]
pub(super) struct Summary {
    n_pes: usize,
    /// The PEs that a row of the first table stands for.
    row_size: usize,
    inits: u64,
    run: u64,
    /// Each PE's total, and how many other PEs it addressed.
    pes: Vec<(Tally, u64)>,
    routines: BTreeMap<String, Tally>,
    /// Bytes, by the caller's group and the target's.
    traffic: [[u64; GROUPS]; GROUPS],
    /// A caller and one of its `heaviest`.
    pairs: Vec<(usize, [u64; 3])>,
}

impl Summary {
    /// For a job that has been initialized `inits` times.
    pub fn new(n_pes: usize, every_pe: bool, inits: u64) -> Summary {
        Summary { n_pes, row_size: if every_pe { 1 } else { group_size(n_pes) }, inits, ..Summary::default() }
    }

    /// Adds the next PE's [`part`].
    pub fn add(&mut self, part: &[u8]) {
        let (pe, (head, rest)) = (self.pes.len(), part.split_at(size_of::<Head>()));
        let head: Head = bytemuck::pod_read_unaligned(head);
        let (tallies, names) = rest.split_at(head.routines as usize * size_of::<Tally>());
        let tallies: Vec<Tally> = bytemuck::pod_collect_to_vec(tallies);
        for (name, &tally) in String::from_utf8_lossy(names).lines().zip(&tallies) {
            *self.routines.entry(name.to_owned()).or_default() += tally;
        }
        self.pes.push((sum(tallies), head.peers));
        self.run = self.run.max(head.run);
        let row = &mut self.traffic[pe / group_size(self.n_pes)];
        row.iter_mut().zip(head.traffic).for_each(|(cell, bytes)| *cell += bytes);
        self.pairs.extend(head.heaviest.iter().filter(|&&[bytes, ..]| bytes > 0).map(|&peer| (pe, peer)));
        self.pairs.sort_by_key(|&(_, [bytes, ..])| Reverse(bytes));
        self.pairs.truncate(PAIRS);
    }

    /// The name of run number `index` of `size` PEs.
    fn label(&self, index: usize, size: usize) -> String {
        let (first, last) = (index * size, self.n_pes.min((index + 1) * size) - 1);
        if first == last { first.to_string() } else { format!("{first}-{last}") }
    }

    fn by_pe(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let rows = self.pes.chunks(self.row_size).enumerate().map(|(index, pes)| {
            let (total, count) = (sum(pes.iter().map(|pe| pe.0)), pes.len() as u64);
            let mean = bytemuck::cast::<_, [u64; 4]>(total).map(|figure| figure / count);
            let mut row = figures(&self.label(index, self.row_size), bytemuck::cast(mean));
            row.push(format!("{}%", total.waited / count * 100 / self.run.max(1)));
            row.push((pes.iter().map(|pe| pe.1).sum::<u64>() / count).to_string());
            row
        });
        if self.row_size > 1 {
            writeln!(f, "\nEach row is the mean of its PEs. SHMEM_STATS=all gives every PE a row.")?;
        }
        table(f, ["PE", "calls", "bytes", "in calls", "waiting", "of run", "peers"].map(String::from), rows)?;
        if self.row_size > 1 {
            self.extremes(f, "calls", |tally| tally.calls, |calls| calls.to_string())?;
            self.extremes(f, "bytes", |tally| tally.bytes, size)?;
            self.extremes(f, "waiting", |tally| tally.waited, duration)?;
        }
        Ok(())
    }

    fn extremes(
        &self,
        f: &mut Formatter<'_>,
        name: &str,
        figure: fn(&Tally) -> u64,
        show: fn(u64) -> String,
    ) -> fmt::Result {
        let all = || self.pes.iter().map(|pe| figure(&pe.0)).zip(0..);
        let [least, most] = [all().min(), all().max()].map(Option::unwrap_or_default);
        writeln!(f, "{name}: from {} on PE {} to {} on PE {}", show(least.0), least.1, show(most.0), most.1)
    }

    fn by_routine(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut routines: Vec<_> = self.routines.iter().collect();
        routines.sort_by_key(|(_, tally)| Reverse(tally.time));
        let rows = routines.into_iter().map(|(name, &tally)| figures(name, tally));
        table(f, ["routine, on all PEs", "calls", "bytes", "in calls", "waiting"].map(String::from), rows)
    }

    fn by_target(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let width = group_size(self.n_pes);
        let groups = 0..self.n_pes.div_ceil(width);
        let rows = groups.clone().map(|from| {
            let cells = self.traffic[from][groups.clone()].iter();
            let cells = cells.map(|&bytes| if bytes == 0 { ".".to_owned() } else { size(bytes) });
            [self.label(from, width)].into_iter().chain(cells).collect()
        });
        let columns = groups.clone().map(|to| format!("{}{}", to * width, if width > 1 { "+" } else { "" }));
        write!(f, "\nBytes of puts, gets and atomics, by caller (down) and target (across):")?;
        table(f, ["PE".to_owned()].into_iter().chain(columns), rows)?;
        let pairs = self.pairs.iter().map(|&(from, [bytes, calls, to])| {
            vec![format!("{from} -> {to}"), calls.to_string(), size(bytes)]
        });
        if self.pairs.is_empty() {
            return Ok(());
        }
        table(f, ["heaviest pairs", "calls", "bytes"].map(String::from), pairs)
    }
}

impl Display for Summary {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (n_pes, run, plural) = (self.n_pes, duration(self.run), if self.n_pes == 1 { "" } else { "s" });
        let inits = if self.inits == 1 { String::new() } else { format!(", in all {} inits", self.inits) };
        writeln!(f, "oxshmem: statistics of {n_pes} PE{plural} over {run}{inits}")?;
        self.by_pe(f)?;
        self.by_routine(f)?;
        if self.traffic.as_flattened().iter().any(|&bytes| bytes > 0) {
            self.by_target(f)?;
        }
        Ok(())
    }
}

fn figures(name: &str, tally: Tally) -> Vec<String> {
    let Tally { calls, bytes, time, waited } = tally;
    vec![name.to_owned(), calls.to_string(), size(bytes), duration(time), duration(waited)]
}

/// Writes a line end, and then the rows with all columns but the first set to the right.
fn table(
    f: &mut Formatter<'_>,
    heading: impl IntoIterator<Item = String>,
    rows: impl Iterator<Item = Vec<String>>,
) -> fmt::Result {
    let rows: Vec<_> = [Vec::from_iter(heading)].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
    for row in &rows {
        write!(f, "\n{:<1$}", row[0], widths[0])?;
        row.iter().zip(&widths).skip(1).try_for_each(|(cell, width)| write!(f, "  {cell:>width$}"))?;
    }
    writeln!(f)
}

/// `value` to about three digits, in the first of `units` that keeps it below 1000.
fn scaled(value: u64, step: f64, units: &[&str]) -> String {
    let (mut scaled, mut unit) = (value as f64, 0);
    while scaled >= 999.5 && unit + 1 < units.len() {
        (scaled, unit) = (scaled / step, unit + 1);
    }
    let decimals = if unit == 0 { 0 } else { usize::from(scaled < 99.95) + usize::from(scaled < 9.995) };
    format!("{scaled:.decimals$}{}", units[unit])
}

fn size(bytes: u64) -> String {
    scaled(bytes, 1024.0, &["", "K", "M", "G", "T", "P"])
}

pub(super) fn duration(nanoseconds: u64) -> String {
    scaled(nanoseconds, 1000.0, &["ns", "us", "ms", "s"])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each PE puts 1 KiB to the next. PE 617 puts a thousand times as much, and never waits.
    fn ring(n_pes: usize, every_pe: bool) -> String {
        let mut summary = Summary::new(n_pes, every_pe, 1);
        for pe in 0..n_pes {
            let (calls, waited) = if pe == 617 { (1000, 0) } else { (1, 500_000_000) };
            let tally = Tally { calls, bytes: 1024 * calls, time: waited + 10, waited };
            let (routines, peers) = ([("put", tally)].into(), [((pe + 1) % n_pes, tally)].into());
            summary.add(&part(&[Log { routines, peers, ..Log::default() }], 1_000_000_000, pe, n_pes));
        }
        summary.to_string()
    }

    #[test]
    fn a_thousand_pes_fit_on_a_page_that_names_the_odd_one() {
        let text = ring(1000, false);
        assert!(text.lines().count() < 60 && text.lines().all(|line| line.len() <= 120), "{text}");
        for expected in
            ["waiting: from 0ns on PE 617 to 500ms", "to 1000 on PE 617", "\n617 -> 618 ", "\n945-999 "]
        {
            assert!(text.contains(expected), "{expected}: {text}");
        }
        let text = ring(1000, true);
        assert_eq!(text.lines().filter(|line| line.contains('%')).count(), 1000);
    }

    #[test]
    fn figures_keep_three_digits() {
        assert_eq!([0, 999, 1000, 10 << 10, 300 << 20].map(size), ["0", "999", "0.98K", "10.0K", "300M"]);
        assert_eq!([999_600, 7_200_000_000_000].map(duration), ["1.00ms", "7200s"]);
    }
}

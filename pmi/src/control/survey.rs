//! What PEs are doing: one PE's status, the sum over many, and how it reads.

use std::collections::BTreeMap;

use crate::wire::wire_struct;

/// What a PE is doing.
#[derive(Clone, Debug)]
pub struct Status {
    /// For people, such as `barrier_all #812` or `computing`. PEs with equal texts are listed together.
    pub text: String,
    /// `None` while the PE might still act, or anything that it sent might still be on its way.
    pub waiting: Option<Waiting>,
}

/// A wait that only another PE can end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Waiting {
    /// Differs for each wait.
    pub id: u64,
    /// Grows while the PE rechecks its condition, which tells it from one that is stopped.
    pub polls: u64,
    /// What it waits for.
    pub kind: WaitKind,
}

/// What a PE waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitKind {
    /// The others to finalize, having returned or finalized itself.
    Leaving,
    /// Another PE to make a call: the same collective, or the release of a lock.
    Collective,
    /// A value in memory.
    Memory,
}

/// The first and last PE of each run.
type Ranges = Vec<(usize, usize)>;

/// The answers of a subtree. PEs that do the same thing share an entry, so it stays small.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tally {
    groups: Vec<(String, Ranges)>,
    /// How many PEs answered.
    pub answered: usize,
    /// How many of them have been rechecking one wait since the survey before.
    blocked: usize,
    on_memory: bool,
    /// The texts of the PEs that are leaving.
    leaving: Vec<String>,
}
wire_struct!(Tally { groups, answered, blocked, on_memory, leaving });

/// What a survey makes of a job in which every PE waits.
pub enum Verdict {
    /// It can never go on.
    Stuck(String),
    /// Only a signal handler or another process could still write what some PE waits for.
    Doubtful(String),
}

impl Tally {
    /// One PE's answer, given its wait at the survey before.
    pub fn of(pe: usize, status: Status, before: Option<Waiting>) -> Self {
        let kind = status.waiting.map(|wait| wait.kind);
        let blocked = status
            .waiting
            .zip(before)
            .is_some_and(|(now, then)| now.id == then.id && now.polls != then.polls);
        Self {
            answered: 1,
            blocked: blocked.into(),
            on_memory: kind == Some(WaitKind::Memory),
            leaving: Vec::from_iter((kind == Some(WaitKind::Leaving)).then(|| status.text.clone())),
            groups: vec![(status.text, vec![(pe, pe)])],
        }
    }

    pub fn merge(&mut self, other: Self) {
        let mut groups: BTreeMap<String, Ranges> = BTreeMap::new();
        for (text, ranges) in self.groups.drain(..).chain(other.groups) {
            groups.entry(text).or_default().extend(ranges);
        }
        self.groups = groups.into_iter().map(|(text, ranges)| (text, joined(ranges))).collect();
        self.answered += other.answered;
        self.blocked += other.blocked;
        self.on_memory |= other.on_memory;
        self.leaving.extend(other.leaving);
        self.leaving.sort_unstable();
        self.leaving.dedup();
    }

    /// The groups of a job of `size` PEs, the largest first, and then the PEs that did not answer.
    pub fn describe(&self, size: usize) -> String {
        let mut parts = listed(self.groups.iter());
        let heard = joined(self.groups.iter().flat_map(|(_, ranges)| ranges).copied().collect());
        let starts = [0].into_iter().chain(heard.iter().map(|range| range.1 + 1));
        let ends = heard.iter().map(|range| range.0).chain([size]);
        let silent: Ranges = starts
            .zip(ends)
            .filter(|(start, end)| start < end)
            .map(|(start, end)| (start, end - 1))
            .collect();
        if !silent.is_empty() {
            parts.push(format!("{}: no answer (stopped, or reached through a stopped PE)", name(&silent)));
        }
        sentence(parts)
    }

    /// Why the job does not go on, if every PE waits. Waits on memory are hopeless only once a PE is leaving.
    pub fn verdict(&self, size: usize) -> Option<Verdict> {
        let (leavers, others): (Vec<_>, Vec<_>) =
            self.groups.iter().partition(|(text, _)| self.leaving.contains(text));
        if self.blocked < size || others.is_empty() {
            return None;
        }
        let waits = sentence(listed(others.into_iter()));
        let gone = joined(leavers.iter().flat_map(|(_, ranges)| ranges).copied().collect());
        let (verb, object) = if count(&gone) == 1 { ("has", "it") } else { ("have", "them") };
        Some(match (gone.is_empty(), self.on_memory) {
            (false, _) => Verdict::Stuck(format!(
                "{} {verb} left ({}) while others wait for {object}: {waits}",
                name(&gone),
                self.leaving.join(", or ")
            )),
            (true, false) => Verdict::Stuck(format!("every PE waits for another: {waits}")),
            (true, true) => Verdict::Doubtful(format!(
                "warning: the job seems stuck, as every PE has waited for seconds: {waits}"
            )),
        })
    }
}

/// A few parts share a line. More get a line each.
fn sentence(parts: Vec<String>) -> String {
    parts.join(if parts.len() <= 4 { "; " } else { ";\n    " })
}

fn joined(mut ranges: Ranges) -> Ranges {
    ranges.sort_unstable();
    ranges.dedup_by(|next, run| {
        let adjacent = next.0 == run.1 + 1;
        if adjacent {
            run.1 = next.1;
        }
        adjacent
    });
    ranges
}

fn count(ranges: &Ranges) -> usize {
    ranges.iter().map(|(first, last)| last - first + 1).sum()
}

fn name(ranges: &Ranges) -> String {
    let run = |&(first, last): &(usize, usize)| {
        if first == last { first.to_string() } else { format!("{first}-{last}") }
    };
    format!(
        "PE{} {}",
        if count(ranges) == 1 { "" } else { "s" },
        ranges.iter().map(run).collect::<Vec<_>>().join(",")
    )
}

fn listed<'a>(groups: impl Iterator<Item = &'a (String, Ranges)>) -> Vec<String> {
    let mut groups: Vec<_> = groups.collect();
    groups.sort_by_key(|(_, ranges)| (std::cmp::Reverse(count(ranges)), ranges.first()));
    groups.iter().map(|(text, ranges)| format!("{}: {text}", name(ranges))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::Wire;

    /// The sum of `(pe, text, kind, polls)`, where each PE was at poll 0 of wait 1 before.
    fn tally(pes: impl IntoIterator<Item = (usize, &'static str, WaitKind, u64)>) -> Tally {
        let mut all = Tally::default();
        for (pe, text, kind, polls) in pes {
            let status = Status { text: text.into(), waiting: Some(Waiting { id: 1, polls, kind }) };
            all.merge(Tally::of(pe, status, Some(Waiting { id: 1, polls: 0, kind })));
        }
        Tally::decode(&all.encode()).unwrap()
    }

    #[test]
    fn pes_are_grouped_in_ranges() {
        let text = |pe| if pe == 0 { "wait_until" } else { "barrier" };
        let all = tally([5, 0, 2, 1, 7, 4].map(|pe| (pe, text(pe), WaitKind::Memory, 1)));
        assert!(
            all.describe(10).starts_with("PEs 1-2,4-5,7: barrier; PE 0: wait_until; PEs 3,6,8-9: no answer")
        );
    }

    #[test]
    fn only_a_job_that_cannot_go_on_is_stuck() {
        use WaitKind::*;
        let stuck = |first, second, polls, size| {
            let all = tally([(0, "a", first, 1), (1, "b", second, polls)]);
            matches!(all.verdict(size), Some(Verdict::Stuck(_)))
        };
        assert!(stuck(Collective, Collective, 1, 2) && stuck(Memory, Leaving, 1, 2));
        assert!(!stuck(Collective, Memory, 1, 2), "memory may yet change");
        assert!(!stuck(Collective, Leaving, 0, 2), "PE 1 has not looked again");
        assert!(!stuck(Collective, Leaving, 1, 3), "PE 2 did not answer");
    }
}

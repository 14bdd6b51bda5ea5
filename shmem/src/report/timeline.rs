//! Any number of calls in a fixed number of spans.
//!
//! A full timeline doubles its *grain*, and merges neighbours that lie within one grain. So the whole run
//! stays covered, every call stays counted, and a call that is longer than the grain stays itself.

use super::record::Tally;

/// The spans of a whole job, which make a file of about 60 MB.
const JOB_SPANS: usize = 1 << 19;
const MOST_PE_SPANS: usize = 1 << 16;
const LEAST_THREAD_SPANS: usize = 64;

/// The spans that each of `n_pes` may hold.
pub(super) fn capacity(n_pes: usize) -> usize {
    (JOB_SPANS / n_pes).min(MOST_PE_SPANS)
}

/// One call, or several in a row. Times are nanoseconds on the host's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Span {
    /// `None` if the calls are of different routines.
    pub name: Option<&'static str>,
    /// `None` unless all the calls have one target.
    pub peer: Option<usize>,
    pub start: i64,
    pub end: i64,
    pub tally: Tally,
}

impl Span {
    /// Takes in the span that follows, if the two lie within `grain`. Returns whether they did.
    fn absorb(&mut self, next: &Span, grain: i64) -> bool {
        let near = next.end - self.start < grain;
        if near {
            self.name = self.name.filter(|_| self.name == next.name);
            self.peer = self.peer.filter(|_| self.peer == next.peer);
            self.end = next.end;
            self.tally += next.tally;
        }
        near
    }
}

/// One thread's calls, in order.
#[derive(Clone, Default)]
pub(super) struct Timeline {
    pub spans: Vec<Span>,
    /// No merged span is as long as this. It is zero until the timeline first fills.
    pub grain: i64,
}

impl Timeline {
    /// Adds a call, and stays within `capacity`.
    pub fn push(&mut self, span: Span, capacity: usize) {
        if self.spans.last_mut().is_some_and(|last| last.absorb(&span, self.grain)) {
            return;
        }
        if self.spans.len() >= capacity.max(LEAST_THREAD_SPANS) {
            self.shrink_to(capacity / 2);
        }
        self.spans.push(span);
    }

    /// Merges spans until there are at most `len`, or half of the least capacity.
    pub fn shrink_to(&mut self, len: usize) {
        while self.spans.len() > len.max(LEAST_THREAD_SPANS / 2) {
            self.grain = (2 * self.grain).max(1000);
            self.spans.dedup_by(|next, span| span.absorb(next, self.grain));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_fits_and_keeps_its_totals_and_its_long_calls() {
        let (mut timeline, mut total, mut now) = (Timeline::default(), Tally::default(), 0);
        for call in 0..200_000 {
            let (name, time) = if call == 777 { ("slow", 5_000_000) } else { (["put", "get"][call % 2], 90) };
            let tally = Tally { calls: 1, bytes: 8, time, waited: 1 };
            let end = now + time as i64;
            timeline.push(Span { name: Some(name), peer: Some(3), start: now, end, tally }, 256);
            assert!(timeline.spans.len() <= 256);
            total += tally;
            now = end + 10;
        }
        let Timeline { spans, grain } = timeline;
        let mut kept = Tally::default();
        spans.iter().for_each(|span| kept += span.tally);
        assert_eq!((kept, spans[0].start, spans[spans.len() - 1].end), (total, 0, now - 10));
        assert!(spans.len() > 64 && spans.windows(2).all(|pair| pair[0].end <= pair[1].start));
        assert!(spans.iter().any(|span| span.name == Some("slow") && span.tally.calls == 1));
        for span in spans.iter().filter(|span| span.tally.calls > 1) {
            assert!(span.end - span.start < grain && span.name.is_none() && span.peer == Some(3));
        }
    }
}

//! Carries the wire protocol to one peer in SENDs, under credits. There is no I/O in it.
//!
//! A frame is a header and a piece of the stream. The receiver keeps a *window* of buffers for the
//! sender, which spends a credit on each frame and gets it back in the header of a frame going the
//! other way. If there is none, a bare header is sent. That costs no credit, so two PEs that have both
//! run out cannot deadlock. It returns over half a window, so only one can be under way, and one more
//! buffer is kept for it.

use crate::wire::{Endpoint, Malformed, Message};

/// The size of a send or receive buffer.
pub const FRAME: usize = 4096;
/// The sender's PE and the credits returned, as two `u32`.
const HEADER: usize = 8;

/// The window of the peer that is number `nth` to connect. The first are neighbours in collectives.
pub fn window(nth: usize) -> u32 {
    if nth < 16 { 16 } else { 2 }
}

/// The receive buffers that a peer with this window can fill.
pub fn buffers(window: u32) -> usize {
    window as usize + 1
}

fn header(frame: &[u8]) -> [u32; 2] {
    bytemuck::pod_read_unaligned(&frame[..HEADER])
}

/// The PE that sent a frame.
pub fn sender(frame: &[u8]) -> usize {
    header(frame)[0] as usize
}

pub struct Stream {
    pub endpoint: Endpoint,
    /// The frames that we may send. It starts as the window that the peer gives us.
    pub credits: u32,
    /// The window that we gave the peer.
    pub window: u32,
    /// The credits to return.
    owed: u32,
}

impl Stream {
    pub fn new(endpoint: Endpoint) -> Stream {
        Stream { endpoint, credits: 0, window: 0, owed: 0 }
    }

    fn must_return_credits(&self) -> bool {
        self.owed > self.window / 2
    }

    /// Whether there is something to send, now or when credits come.
    pub fn has_output(&self) -> bool {
        self.endpoint.pending() > 0 || self.must_return_credits()
    }

    /// Writes the next frame, if one can go, and gives its length.
    pub fn next_frame(&mut self, my_pe: u32, frame: &mut [u8]) -> Option<usize> {
        let len = if self.credits > 0 { self.endpoint.fill(&mut frame[HEADER..]) } else { 0 };
        if len == 0 && !self.must_return_credits() {
            return None;
        }
        self.credits -= u32::from(len > 0);
        frame[..HEADER].copy_from_slice(bytemuck::bytes_of(&[my_pe, std::mem::take(&mut self.owed)]));
        Some(HEADER + len)
    }

    /// Takes in a frame. Its buffer must be posted again before the next frame is sent.
    pub fn receive(&mut self, frame: &[u8], deliver: &mut impl FnMut(Message)) -> Result<(), Malformed> {
        self.credits += header(frame)[1];
        self.owed += u32::from(frame.len() > HEADER);
        self.endpoint.receive(&frame[HEADER..], deliver)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use std::collections::VecDeque;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 100, ..Default::default() })]

        #[test]
        fn two_floods_arrive_and_never_overrun_the_receive_buffers(
            nth in [0..32usize, 0..32usize],
            sizes in prop::collection::vec((0..2usize, 0..12_000usize), 1..60),
            turns in prop::collection::vec((0..2usize, prop::bool::weighted(0.7)), 0..300),
        ) {
            let segments = Box::leak(Box::default());
            let mut streams = [0, 1].map(|side| {
                // SAFETY: there are no segments.
                let stream = Stream::new(unsafe { Endpoint::new(segments) });
                Stream { window: window(nth[side]), credits: window(nth[1 - side]), ..stream }
            });
            let (mut sent, mut received) = ([vec![], vec![]], [vec![], vec![]]);
            for (fill, &(side, len)) in (0..).zip(&sizes) {
                let bytes = vec![fill; len];
                // SAFETY: a part of this size is copied at once.
                unsafe { streams[side].endpoint.submit_message(0, &[&bytes]) };
                sent[1 - side].push(bytes);
            }
            let mut arrived = [VecDeque::<Vec<u8>>::new(), VecDeque::new()];
            let fair = [(0, true), (1, true), (0, false), (1, false)].into_iter().cycle().take(2000);
            for (side, sends) in turns.into_iter().chain(fair) {
                let mut frame = [0; FRAME];
                if sends && let Some(len) = streams[side].next_frame(side.try_into()?, &mut frame) {
                    arrived[1 - side].push_back(frame[..len].to_vec());
                    prop_assert!(arrived[1 - side].len() <= buffers(streams[1 - side].window));
                } else if !sends && let Some(frame) = arrived[side].pop_front() {
                    prop_assert_eq!(sender(&frame), 1 - side);
                    streams[side].receive(&frame, &mut |message| received[side].push(message.bytes))?;
                }
            }
            prop_assert!(received == sent);
            prop_assert!(arrived.iter().all(VecDeque::is_empty), "credits go back and forth for ever");
        }
    }
}

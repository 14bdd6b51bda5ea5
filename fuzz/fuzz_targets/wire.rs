//! Whatever a peer sends, an endpoint never panics, stays inside its segments and the buffers that it was lent,
//! and does the same however the bytes are cut.

#![no_main]

use memheap::Segments;
use spml::Strides;
use spml::wire::{COPY_LIMIT, Endpoint, Malformed, Message, Request};
use std::sync::LazyLock;

const LEN: usize = 3 * COPY_LIMIT;
/// The segment is between two guards. The buffer for replies is last, and has a guard too.
const GUARD: usize = 64;
const REPLIES: usize = LEN + 2 * GUARD;

static SEGMENTS: LazyLock<Segments> = LazyLock::new(Segments::default);

fn run(bytes: &[u8], step: usize) -> (Result<(), Malformed>, Vec<Message>, Vec<u64>) {
    let mut memory = vec![0u64; (REPLIES + LEN + GUARD) / 8];
    let base = memory.as_mut_ptr().cast::<u8>();
    SEGMENTS.push(0, LEN, base.wrapping_add(GUARD));
    let (dest, strides) = (base.wrapping_add(REPLIES), Strides { dest: 5, source: 3, block: 2, count: 4 });
    // SAFETY: the memory outlives the endpoint, and holds the segment and each request's buffer.
    let mut endpoint = unsafe {
        let mut endpoint = Endpoint::new(&SEGMENTS);
        endpoint.submit(Request::Get { at: 0, dest, len: 8 });
        endpoint.submit(Request::GetStrided { at: 0, dest, strides });
        endpoint.submit(Request::Get { at: 0, dest, len: LEN });
        endpoint
    };
    let mut messages = Vec::new();
    let result = bytes.chunks(step).try_for_each(|piece| endpoint.receive(piece, &mut |m| messages.push(m)));
    while endpoint.fill(&mut [0; COPY_LIMIT]) > 0 {}
    SEGMENTS.pop();
    for guard in [0, GUARD + LEN, REPLIES + LEN] {
        assert_eq!(memory[guard / 8..][..GUARD / 8], [0; GUARD / 8]);
    }
    (result, messages, memory)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some((&step, bytes)) = bytes.split_first() {
        assert!(run(bytes, usize::from(step) + 1) == run(bytes, usize::MAX));
    }
});

//! The PMI-1 parser never panics, and reads the same lines however the bytes arrive.

#![no_main]

use pmi::protocol::{Line, Malformed, Parser};

fn parse(bytes: &[u8], step: usize) -> Result<Vec<Line>, Malformed> {
    let (mut parser, mut lines) = (Parser::default(), Vec::new());
    for piece in bytes.chunks(step) {
        parser.feed(piece);
        while let Some(line) = parser.next_line()? {
            assert!(line.text().contains(&format!("cmd={}", line.command())));
            assert!(line.succeeded() || line.text().contains("rc="));
            lines.push(line);
        }
    }
    Ok(lines)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some((&step, bytes)) = bytes.split_first() {
        assert_eq!(parse(bytes, usize::from(step) + 1), parse(bytes, usize::MAX));
    }
});

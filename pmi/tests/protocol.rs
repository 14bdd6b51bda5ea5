//! Properties of the PMI-1 parser.

use oxshmem_pmi::protocol::{Line, MAX_LINE, Malformed, Parser};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// The lines up to the first error, when `bytes` arrive `step` at a time.
fn parse(bytes: &[u8], step: usize) -> (Vec<Line>, Option<Malformed>) {
    let (mut parser, mut lines) = (Parser::default(), Vec::new());
    for piece in bytes.chunks(step) {
        parser.feed(piece);
        while let Some(line) = parser.next_line().transpose() {
            match line {
                Ok(line) => lines.push(line),
                Err(error) => return (lines, Some(error)),
            }
        }
    }
    (lines, None)
}

fn fragment() -> impl Strategy<Value = Vec<u8>> {
    let words = prop::sample::select(vec!["\ncmd=get ", "cmd=", "rc=0", " ", "=", "\r\ncmd=x"]);
    prop_oneof![4 => words.prop_map(Vec::from), 1 => vec(any::<u8>(), 0..8)]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(13), failure_persistence: None, ..Default::default() })]

    #[test]
    fn fields_are_found_in_any_order(
        fields in btree_map("[a-b_]{1,4}", "[!-~]{0,20}", 0..6),
        place: prop::sample::Index,
        gap in " {1,3}",
        end in " ?\r?\n",
    ) {
        let mut words: Vec<_> = fields.iter().map(|(key, value)| format!("{key}={value}")).collect();
        words.insert(place.index(words.len() + 1), "cmd=put".into());
        let (lines, error) = parse((words.join(&gap) + &end).as_bytes(), 7);
        prop_assert_eq!((lines.len(), error), (1, None));
        prop_assert_eq!(lines[0].command(), "put");
        prop_assert_eq!(lines[0].get("cm"), None);
        for (key, value) in &fields {
            prop_assert_eq!(lines[0].get(key), Some(value.as_str()));
        }
    }

    #[test]
    fn how_bytes_arrive_changes_nothing(fragments in vec(fragment(), 0..40), step in 1..50usize) {
        let bytes = [b"cmd=init ".to_vec(), fragments.concat()].concat();
        prop_assert_eq!(parse(&bytes, step), parse(&bytes, usize::MAX));
    }
}

#[test]
fn a_line_has_a_limit() {
    let line = |length: usize| format!("cmd={}\n", "x".repeat(length - 4)).into_bytes();
    for step in [100, usize::MAX] {
        assert_eq!(parse(&line(MAX_LINE), step).0.len(), 1);
        assert_eq!(parse(&line(MAX_LINE + 1), step).1, Some(Malformed::TooLong));
    }
}

#[test]
fn replies_succeed_unless_rc_says_otherwise() {
    let (lines, _) =
        parse(b"cmd=barrier_out\ncmd=put_result rc=0\ncmd=get_result rc=-1 msg=no such key\n", 5);
    assert_eq!(lines.iter().map(Line::succeeded).collect::<Vec<_>>(), [true, true, false]);
}

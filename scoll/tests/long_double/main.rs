//! `LongDouble` against the `long double` of the target's C compiler, `$CC`.

use std::process::Command;

use bytemuck::{bytes_of, pod_collect_to_vec};
use oxshmem_scoll::op::{LongDouble, Max, Min, Operator, Prod, Sum};

/// What `reference.c` writes.
fn reference() -> Vec<u8> {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/long_double/reference.c");
    let program = concat!(env!("CARGO_TARGET_TMPDIR"), "/long-double");
    let cc = std::env::var_os("CC").unwrap_or("cc".into());
    assert!(Command::new(cc).args([source, "-o", program]).status().unwrap().success());
    let output = Command::new(program).output().unwrap();
    assert!(output.status.success());
    output.stdout
}

/// Equal in every bit that counts, or both NaN.
fn same(ours: LongDouble, theirs: LongDouble) -> bool {
    let x87 = cfg!(any(target_arch = "x86", target_arch = "x86_64"));
    let len = if x87 { 10 } else { size_of::<LongDouble>() };
    let both_nan = ours.to_f64().is_nan() && theirs.to_f64().is_nan();
    both_nan || bytes_of(&ours)[..len] == bytes_of(&theirs)[..len]
}

/// Double-double arithmetic is not correctly rounded, so two right answers may differ near bit 104
/// of `scale`.
fn agree(ours: LongDouble, theirs: LongDouble, scale: f64) -> bool {
    let error = (ours + theirs * LongDouble::from_f64(-1.0)).to_f64().abs();
    let near = ours.to_f64().to_bits() == theirs.to_f64().to_bits() && error <= scale * 2f64.powi(-104);
    same(ours, theirs) || cfg!(target_arch = "powerpc64") && near
}

#[test]
fn layout_and_arithmetic_match_c() {
    let output = reference();
    let (layout, records) = output.split_at(2);
    assert_eq!([layout[0], layout[1]].map(usize::from), [size_of::<LongDouble>(), align_of::<LongDouble>()]);
    let records: Vec<[LongDouble; 7]> = pod_collect_to_vec(records);
    assert_eq!(records.len(), 60 * 60);
    for [a, b, sum, product, lesser, greater, rounded] in records {
        let [x, y] = [a, b].map(|operand| operand.to_f64().abs());
        assert!(agree(Sum.apply(a, b), sum, x.max(y)), "{a:?} + {b:?}");
        assert!(agree(Prod.apply(a, b), product, x * y), "{a:?} * {b:?}");
        assert!(same(Min.apply(a, b), lesser), "min({a:?}, {b:?})");
        assert!(same(Max.apply(a, b), greater), "max({a:?}, {b:?})");
        assert!(same(LongDouble::from_f64(a.to_f64()), rounded), "{a:?} as a double");
    }
}

//! Figures for people: three digits and a unit.

fn scaled(mut value: f64, prefixes: &[&str], unit: &str) -> String {
    let mut prefix = 0;
    while value >= 999.5 && prefix + 1 < prefixes.len() {
        (value, prefix) = (value / 1000.0, prefix + 1);
    }
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$} {}{unit}", prefixes[prefix])
}

pub fn time(nanoseconds: f64) -> String {
    scaled(nanoseconds, &["n", "µ", "m", ""], "s")
}

pub fn rate(per_second: f64, unit: &str) -> String {
    scaled(per_second, &["", "k", "M", "G", "T"], unit)
}

/// Exact, in the largest unit that divides it.
pub fn size(bytes: usize) -> String {
    let unit = (bytes.trailing_zeros() as usize / 10).min(3);
    format!("{} {}", bytes >> (10 * unit), ["B", "KiB", "MiB", "GiB"][unit])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_never_makes_a_fourth_digit() {
        assert_eq!(
            [0.5, 9.996, 999.4, 999.6, 2.5e9].map(time),
            ["0.50 ns", "10.0 ns", "999 ns", "1.00 µs", "2.50 s"]
        );
        assert_eq!(rate(1.234e10, "B/s"), "12.3 GB/s");
        assert_eq!([1000, 4096, 3 << 20].map(size), ["1000 B", "4 KiB", "3 MiB"]);
    }
}

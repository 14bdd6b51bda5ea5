//! Sizes, as the standard spells them.

/// Parses `number[suffix[anything]]`, rounding up.
pub fn parse(text: &str) -> Option<u64> {
    let is_exponent =
        |at: usize| text[at + 1..].starts_with(|next: char| next.is_ascii_digit() || "+-".contains(next));
    let suffix = text.char_indices().find(|&(at, letter)| match letter {
        'e' | 'E' => !is_exponent(at),
        _ => letter.is_alphabetic(),
    });
    let power = suffix.map_or(Some(0), |(_, letter)| Some("kmgt".find(letter.to_ascii_lowercase())? + 1))?;
    let number: f64 = text[..suffix.map_or(text.len(), |(at, _)| at)].trim_end().parse().ok()?;
    let bytes = (number * (1u64 << (10 * power)) as f64).ceil();
    (number >= 0.0 && bytes < u64::MAX as f64).then_some(bytes as u64)
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn the_standards_examples_parse() {
        for (text, bytes) in [
            ("20m", 20_971_520),
            ("3.1M", 3_250_586),
            (".5m", 524_288),
            ("20kk", 20_480),
            ("2 GiB", 2 << 30),
            ("1e3", 1000),
            ("1t", 1 << 40),
            ("0", 0),
        ] {
            assert_eq!(parse(text), Some(bytes), "{text}");
        }
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", "m", "-1", "-0.1", "12x", "12e", "NaN", "inf", "1e30", "99999999t", "1,5g", "1é"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}

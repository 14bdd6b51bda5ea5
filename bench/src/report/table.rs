//! The report as text.

use super::{Report, units};
use std::fmt::{self, Display};

/// Displays a report as a table.
pub struct Table<'a>(pub &'a Report);

impl Display for Table<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Table(report) = self;
        let has_plain = report.results.iter().any(|row| row.plain_ns.is_some());
        writeln!(f, "{}\n{}", report.title, report.setting())?;
        for rows in report.results.chunk_by(|a, b| a.family == b.family) {
            write!(f, "\n{:20}{:>11}{:>11}{:>11}{:>13}", rows[0].family, "size", "median", "p99", "rate")?;
            if has_plain {
                write!(f, "{:>12}{:>7}", "plain loop", "ratio")?;
            }
            for row in rows {
                let (size, rate) = (row.bytes.map(units::size).unwrap_or_default(), row.achievement());
                let [median, tail] = [row.median_ns, row.p99_ns].map(units::time);
                write!(f, "\n  {:18}{size:>11}{median:>11}{tail:>11}{rate:>13}", row.case)?;
                if let Some(plain) = row.plain_ns {
                    write!(f, "{:>12}{:>7.2}", units::time(plain), row.median_ns / plain)?;
                }
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

//! The report as an SVG picture: a row for each case that has one figure, and a panel for each that has
//! several sizes. Every axis is logarithmic.

use super::{Report, Row, units};
use std::fmt::{self, Display, Formatter, Write};

const WIDTH: f64 = 1120.0;
const MARGIN: f64 = 20.0;
const HEADING: f64 = 100.0;
const LINE: f64 = 19.0;
const COLUMNS: usize = 4;
const PANEL_WIDTH: f64 = (WIDTH - 2.0 * MARGIN) / COLUMNS as f64;
const PANEL_HEIGHT: f64 = 200.0;

const STYLE: &str = "text{font:11px sans-serif;fill:#555} .title{font-size:20px;fill:#111} \
    .name{font-weight:bold;font-size:12px;fill:#111} .end{text-anchor:end} .middle{text-anchor:middle} \
    polyline{fill:none;stroke-width:2;stroke-linecap:round;stroke-linejoin:round} \
    .grid{stroke:#e2e2e2;stroke-width:1} .median{stroke:#1763a6} .p99{stroke:#a9cbe8} .plain{stroke:#d9730d} \
    circle{fill:#fff;stroke-width:2}";

/// A style class, the words for it, and a row's figure.
type Series = (&'static str, &'static str, fn(&Row) -> Option<f64>);
const SERIES: [Series; 3] = [
    ("p99", "99th percentile", |row| Some(row.p99_ns)),
    ("plain", "plain loop", |row| row.plain_ns),
    ("median", "median time of a call", |row| Some(row.median_ns)),
];

/// Displays a report as SVG.
pub struct Plot<'a>(pub &'a Report);

/// Maps values to a coordinate.
struct Axis {
    values: [f64; 2],
    pixels: [f64; 2],
}

impl Axis {
    /// The whole decades that hold the times of `rows`.
    fn of_times<'a>(rows: impl IntoIterator<Item = &'a Row>, pixels: [f64; 2]) -> Axis {
        let times = rows.into_iter().flat_map(|row| SERIES.iter().filter_map(|(.., figure)| figure(row)));
        let (least, most) =
            times.fold((f64::MAX, 0.0_f64), |(least, most), ns| (least.min(ns), most.max(ns)));
        Axis { values: [least.log10().floor(), most.log10().floor() + 1.0].map(|e| 10_f64.powf(e)), pixels }
    }

    fn at(&self, value: f64) -> f64 {
        let share = (value / self.values[0]).ln() / (self.values[1] / self.values[0]).ln();
        self.pixels[0] + share * (self.pixels[1] - self.pixels[0])
    }

    /// Each power of ten's place and label.
    fn decades(&self) -> impl Iterator<Item = (f64, String)> {
        let [first, last] = self.values.map(|value| value.log10().round() as i32);
        (first..=last)
            .map(|e| 10_f64.powi(e))
            .map(|ns| (self.at(ns), units::time(ns).replace(".00", "").replace(".0", "")))
    }
}

fn text(f: &mut Formatter, class: &str, (x, y): (f64, f64), words: &str) -> fmt::Result {
    write!(f, r#"<text class="{class}" x="{x:.1}" y="{y:.1}">"#)?;
    for letter in words.chars() {
        match letter {
            '<' | '>' | '&' => write!(f, "&#{};", u32::from(letter))?,
            // XML cannot hold these at all.
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => f.write_char(' ')?,
            _ => f.write_char(letter)?,
        }
    }
    writeln!(f, "</text>")
}

fn line(f: &mut Formatter, class: &str, points: impl IntoIterator<Item = (f64, f64)>) -> fmt::Result {
    let points: Vec<_> = points.into_iter().map(|(x, y)| format!("{x:.1},{y:.1}")).collect();
    writeln!(f, r#"<polyline class="{class}" points="{}"/>"#, points.join(" "))
}

fn dot(f: &mut Formatter, class: &str, (x, y): (f64, f64)) -> fmt::Result {
    writeln!(f, r#"<circle class="{class}" cx="{x:.1}" cy="{y:.1}" r="3"/>"#)
}

fn heading(f: &mut Formatter, report: &Report) -> fmt::Result {
    text(f, "title", (MARGIN, 36.0), &report.title)?;
    text(f, "", (MARGIN, 56.0), &report.setting())?;
    let shown =
        SERIES.iter().rev().filter(|(.., figure)| report.results.iter().any(|row| figure(row).is_some()));
    for (place, (class, words, _)) in shown.enumerate() {
        let x = MARGIN + 180.0 * place as f64;
        line(f, class, [(x, 74.0), (x + 24.0, 74.0)])?;
        text(f, "", (x + 30.0, 78.0), words)?;
    }
    Ok(())
}

/// The cases with one figure each, on one axis.
fn list(f: &mut Formatter, rows: &[&Row]) -> fmt::Result {
    let axis = Axis::of_times(rows.iter().copied(), [MARGIN + 380.0, WIDTH - 2.0 * MARGIN]);
    for (x, label) in axis.decades() {
        text(f, "middle", (x, HEADING), &label)?;
        line(f, "grid", [(x, HEADING + 6.0), (x, HEADING + LINE * (rows.len() as f64 + 0.5))])?;
    }
    for (place, row) in rows.iter().enumerate() {
        let y = HEADING + LINE * (place + 1) as f64;
        let size = row.bytes.map(units::size).unwrap_or_default();
        text(f, "name", (MARGIN, y + 4.0), &format!("{} {size}", row.case))?;
        text(f, "end", (MARGIN + 260.0, y + 4.0), &units::time(row.median_ns))?;
        text(f, "end", (MARGIN + 360.0, y + 4.0), &row.achievement())?;
        line(f, "grid", axis.pixels.map(|x| (x, y)))?;
        line(f, "p99", [row.median_ns, row.p99_ns].map(|ns| (axis.at(ns), y)))?;
        for (class, _, figure) in SERIES {
            figure(row).map_or(Ok(()), |ns| dot(f, class, (axis.at(ns), y)))?;
        }
    }
    Ok(())
}

/// One case's time against its size.
fn panel(f: &mut Formatter, rows: &[Row], (left, top): (f64, f64)) -> fmt::Result {
    let (first, last, bytes) = (&rows[0], &rows[rows.len() - 1], |row: &Row| row.bytes.unwrap_or(1));
    let values = [first, last].map(|row| bytes(row) as f64);
    let sizes = Axis { values, pixels: [left + 48.0, left + PANEL_WIDTH - 24.0] };
    let times = Axis::of_times(rows, [top + PANEL_HEIGHT - 40.0, top + 26.0]);
    let best = rows.iter().max_by(|a, b| a.overlap.unwrap_or(a.rate).total_cmp(&b.overlap.unwrap_or(b.rate)));
    text(f, "name", (left, top + 12.0), first.case)?;
    text(f, "end", (sizes.pixels[1], top + 12.0), &format!("up to {}", best.unwrap_or(last).achievement()))?;
    for (y, label) in times.decades() {
        text(f, "end", (sizes.pixels[0] - 7.0, y + 4.0), &label)?;
        line(f, "grid", sizes.pixels.map(|x| (x, y)))?;
    }
    let (place, mut free_from) = (|row: &Row| sizes.at(bytes(row) as f64), 0.0);
    for row in rows {
        if place(row) >= free_from {
            text(f, "middle", (place(row), times.pixels[0] + 16.0), &units::size(bytes(row)))?;
            free_from = place(row) + 60.0;
        }
    }
    for (class, _, figure) in SERIES.iter().filter(|(.., figure)| figure(first).is_some()) {
        line(f, class, rows.iter().filter_map(|row| Some((place(row), times.at(figure(row)?)))))?;
    }
    rows.iter().try_for_each(|row| dot(f, "median", (place(row), times.at(row.median_ns))))
}

impl Display for Plot<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let (single, curves): (Vec<_>, Vec<_>) =
            self.0.results.chunk_by(|a, b| a.case == b.case).partition(|rows| rows.len() == 1);
        let panels_top = HEADING + if single.is_empty() { 0.0 } else { LINE * (single.len() + 2) as f64 };
        let height = panels_top + PANEL_HEIGHT * curves.len().div_ceil(COLUMNS) as f64;

        writeln!(
            f,
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}">"#
        )?;
        writeln!(f, r#"<style>{STYLE}</style><rect width="100%" height="100%" fill="white"/>"#)?;
        heading(f, self.0)?;
        if !single.is_empty() {
            list(f, &Vec::from_iter(single.into_iter().flatten()))?;
        }
        for (place, rows) in curves.into_iter().enumerate() {
            let (column, row) = ((place % COLUMNS) as f64, (place / COLUMNS) as f64);
            panel(f, rows, (MARGIN + PANEL_WIDTH * column, panels_top + PANEL_HEIGHT * row))?;
        }
        writeln!(f, "</svg>")
    }
}

//! The lines of PMI-1, as both a PE and our launcher read them. No I/O happens here.
//!
//! A line is `key=value` words between spaces, in any order, one of which is `cmd`.

/// The longest line accepted, without its line end.
pub const MAX_LINE: usize = 4096;

/// Why bytes are not a PMI-1 line.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    /// No line end came within [`MAX_LINE`] bytes.
    #[error("a PMI line is longer than {MAX_LINE} bytes")]
    TooLong,
    /// The line has no `cmd` field.
    #[error("the PMI line {0:?} has no cmd field")]
    NoCommand(String),
}

/// One request or reply.
#[derive(Debug, PartialEq, Eq)]
pub struct Line(String);

impl Line {
    /// The value of the first field called `key`. Words that are not fields are skipped, since some
    /// launchers put spaces in their error texts.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.split_ascii_whitespace().find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
    }

    /// The value of `cmd`.
    pub fn command(&self) -> &str {
        self.get("cmd").unwrap_or_default()
    }

    /// Whether a reply reports success. Hydra leaves `rc` out of some.
    pub fn succeeded(&self) -> bool {
        self.get("rc").is_none_or(|code| code == "0")
    }

    /// The whole line, without its line end.
    pub fn text(&self) -> &str {
        &self.0
    }
}

/// Cuts a byte stream into lines.
#[derive(Debug, Default)]
pub struct Parser(Vec<u8>);

impl Parser {
    /// Adds bytes as they arrive.
    pub fn feed(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    /// The next whole line, if one has arrived. After an error the stream is of no more use.
    pub fn next_line(&mut self) -> Result<Option<Line>, Malformed> {
        let Some(end) = self.0.iter().take(MAX_LINE + 1).position(|&byte| byte == b'\n') else {
            return if self.0.len() > MAX_LINE { Err(Malformed::TooLong) } else { Ok(None) };
        };
        let line = Line(String::from_utf8_lossy(&self.0[..end]).into_owned());
        self.0.drain(..=end);
        if line.command().is_empty() { Err(Malformed::NoCommand(line.0)) } else { Ok(Some(line)) }
    }
}

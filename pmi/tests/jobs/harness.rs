//! Starting scenarios, and checking how they ended.

use std::process::Command;
use std::time::Duration;

use oxshmem_pmi::launch::Launch;

use crate::pe::SCENARIO;

/// How a job ended, as text.
#[derive(Debug)]
pub struct Ended {
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl Ended {
    pub fn new(status: i32, out: &[u8], err: &[u8]) -> Self {
        Self { status, out: String::from_utf8_lossy(out).into(), err: String::from_utf8_lossy(err).into() }
    }

    /// The job ended with `status` and one message of ours, which holds `text`. `HOST` stands for this host.
    #[track_caller]
    pub fn says(&self, status: i32, text: &str) {
        assert_eq!(self.status, status, "{self:?}");
        self.says_once(text);
    }

    #[track_caller]
    pub fn says_once(&self, text: &str) {
        let text = text.replace("HOST", &rustix::system::uname().nodename().to_string_lossy());
        assert!(self.err.contains(&text) && self.err.matches("oxshmem: ").count() == 1, "{text}: {self:?}");
    }

    #[track_caller]
    pub fn is_silent(&self, status: i32) {
        assert_eq!((self.status, &*self.err), (status, ""), "{self:?}");
    }
}

pub fn launch(scenario: &str, pes: usize) -> Launch {
    Launch::new(std::env::current_exe().unwrap())
        .env(SCENARIO, scenario)
        .pes(pes)
        .timeout(Duration::from_secs(30))
}

pub fn finish(launch: Launch) -> Ended {
    let outcome = launch.capture().run().unwrap();
    Ended::new(outcome.status, &outcome.stdout, &outcome.stderr)
}

pub fn run(scenario: &str, pes: usize) -> Ended {
    finish(launch(scenario, pes))
}

/// Runs a command line in which `PE` stands for this binary, from the crate's folder.
pub fn command(line: &str, scenario: &str) -> Ended {
    let exe = std::env::current_exe().unwrap();
    let words =
        line.split_whitespace().map(|word| if word == "PE" { exe.as_os_str() } else { word.as_ref() });
    let mut command = Command::new("timeout");
    command.args(["-k", "2", "30", "env"]).args(words).env(SCENARIO, scenario);
    let output = command.current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap();
    Ended::new(output.status.code().unwrap_or(-1), &output.stdout, &output.stderr)
}

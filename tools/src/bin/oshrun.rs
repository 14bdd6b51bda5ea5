//! `oshrun`: starts a job on this machine, or hands one for other machines to `mpiexec`.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Duration;

use clap::{CommandFactory, Parser, ValueEnum};
use pmi::launch::{Bind, Launch};

/// Starts an OpenSHMEM job.
#[derive(Parser)]
#[command(
    name = "oshrun",
    version,
    after_help = "\
The job's status is that of the first PE to fail. To see what each PE is waiting for,
send SIGUSR1 to oshrun or to any PE."
)]
struct Options {
    /// Number of PEs, also spelt -np [default: one per core, at least two]
    #[arg(short = 'n', long = "np", value_name = "N", value_parser = pes, allow_negative_numbers = true)]
    pes: Option<usize>,

    /// Give a variable to every PE
    #[arg(short = 'x', value_name = "VAR[=VALUE]")]
    export: Vec<OsString>,

    /// Cores for each PE [default: an equal share, if there are enough]
    #[arg(long, value_name = "WHAT", ignore_case = true)]
    bind_to: Option<BindTo>,

    /// Start each line of output with its PE's number
    #[arg(long)]
    tag_output: bool,

    /// End the job after this long, saying what each PE was waiting for
    #[arg(long, value_name = "SECONDS", value_parser = seconds, allow_negative_numbers = true)]
    timeout: Option<Duration>,

    /// Run on these hosts, through an installed mpiexec
    #[arg(short = 'H', long, visible_alias = "hosts", value_name = "HOST,...", conflicts_with = "hostfile")]
    host: Option<String>,

    /// Run on the hosts in this file, through an installed mpiexec
    #[arg(long, value_name = "FILE")]
    hostfile: Option<PathBuf>,

    /// Accepted as in Open MPI; more PEs than cores are always allowed on this machine
    #[arg(long)]
    oversubscribe: bool,

    /// Accepted as in Open MPI; root is always allowed on this machine
    #[arg(long)]
    allow_run_as_root: bool,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, ValueEnum)]
enum BindTo {
    /// Every PE may use every core
    None,
    /// One core each
    Core,
}

fn pes(text: &str) -> Result<usize, &'static str> {
    text.trim().parse().ok().filter(|&pes| pes > 0).ok_or("give a whole number, 1 or more")
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let time = text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero()).ok_or("give a number of seconds above 0")
}

/// Launchers traditionally take long options with one dash, as in `-np`. This adds the second, up to the
/// program's name, after which nothing is ours.
fn with_double_dashes(mut args: Vec<OsString>) -> Vec<OsString> {
    let mut command = Options::command();
    command.build();
    let mut at = 1;
    while let Some(arg) =
        args.get(at).and_then(|arg| arg.to_str()).filter(|arg| arg.starts_with('-') && *arg != "--")
    {
        let word = arg.trim_start_matches('-').to_owned();
        let name = word.split('=').next().unwrap_or_default();
        let long = command
            .get_arguments()
            .find(|option| option.get_long_and_visible_aliases().is_some_and(|names| names.contains(&name)));
        let short = command
            .get_arguments()
            .find(|option| option.get_short().is_some_and(|short| word == short.to_string()));
        if long.is_some() {
            args[at] = format!("--{word}").into();
        }
        let value_follows =
            word == name && long.or(short).is_some_and(|option| option.get_action().takes_values());
        at += 1 + usize::from(value_follows);
    }
    args
}

/// A message and the status to exit with.
struct Failure(u8, String);

impl Options {
    /// The `-x` variables. One without a value has this process's.
    fn variables(&self) -> Result<Vec<(OsString, OsString)>, Failure> {
        let mut variables = Vec::new();
        for export in &self.export {
            let mut parts =
                export.as_bytes().splitn(2, |&byte| byte == b'=').map(|part| OsString::from_vec(part.into()));
            let Some(name) = parts.next().filter(|name| !name.is_empty()) else {
                return Err(Failure(2, format!("-x {export:?} has no name; write -x VAR or -x VAR=VALUE")));
            };
            match parts.next().or_else(|| env::var_os(&name)) {
                Some(value) => variables.push((name, value)),
                None => eprintln!("oshrun: -x {}: that variable is not set", name.display()),
            }
        }
        Ok(variables)
    }

    fn run_here(&self) -> Result<u8, Failure> {
        let mut launch = Launch::new(&self.command[0]).args(&self.command[1..]).tag_output(self.tag_output);
        launch = launch.bind(match self.bind_to {
            None => Bind::Auto,
            Some(BindTo::None) => Bind::None,
            Some(BindTo::Core) => Bind::Core,
        });
        for (name, value) in self.variables()? {
            launch = launch.env(name, value);
        }
        if let Some(pes) = self.pes {
            launch = launch.pes(pes);
        }
        if let Some(timeout) = self.timeout {
            launch = launch.timeout(timeout);
        }
        launch.run().map(|outcome| outcome.status as u8).map_err(|error| match &error {
            // The statuses are a shell's.
            pmi::Error::Spawn { program, source } if source.kind() == std::io::ErrorKind::NotFound => {
                let here = !program.contains('/') && PathBuf::from(program).is_file();
                Failure(127, if here { format!("{error}; write ./{program}") } else { error.to_string() })
            }
            pmi::Error::Spawn { .. } => Failure(126, error.to_string()),
            _ => Failure(1, error.to_string()),
        })
    }

    /// Becomes `mpiexec`, with our options in its spelling. It returns only on failure.
    fn hand_over(&self) -> Result<u8, Failure> {
        let Some(path) = on_path("mpiexec") else {
            return Err(Failure(
                127,
                "--host and --hostfile need mpiexec, and none is on PATH; install MPICH or Open MPI, or use srun".into(),
            ));
        };
        let cannot_run = |error| Failure(126, format!("cannot start {}: {error}", path.display()));
        let version = Command::new(&path).arg("--version").output().map_err(cannot_run)?.stdout;
        let open_mpi =
            ["OpenRTE", "Open MPI"].iter().any(|name| String::from_utf8_lossy(&version).contains(name));
        let spelt = |for_open_mpi, for_hydra| if open_mpi { for_open_mpi } else { for_hydra };

        let mut mpiexec = Command::new(&path);
        if let Some(hosts) = &self.host {
            mpiexec.arg(spelt("--host", "-hosts")).arg(hosts.replace(' ', ""));
        }
        if let Some(file) = &self.hostfile {
            mpiexec.arg(spelt("--hostfile", "-f")).arg(file);
        }
        if let Some(pes) = self.pes {
            mpiexec.args(["-n", &pes.to_string()]);
        }
        if let Some(bind) = self.bind_to.and_then(|bind| bind.to_possible_value()) {
            mpiexec.args([spelt("--bind-to", "-bind-to"), bind.get_name()]);
        }
        if let Some(timeout) = self.timeout {
            mpiexec.env("MPIEXEC_TIMEOUT", timeout.as_secs_f64().ceil().to_string());
        }
        mpiexec.args(self.tag_output.then_some(spelt("--tag-output", "-prepend-rank")));
        let variables = self.variables()?;
        // Hydra passes on the whole environment, and Open MPI only what it is told to.
        if open_mpi {
            mpiexec.args(self.oversubscribe.then_some("--oversubscribe"));
            mpiexec.args(self.allow_run_as_root.then_some("--allow-run-as-root"));
            let ours = env::vars_os().filter(|(name, _)| name.as_bytes().starts_with(b"SHMEM_"));
            for (name, _) in ours.chain(variables.iter().cloned()) {
                mpiexec.arg("-x").arg(name);
            }
        }
        Err(cannot_run(mpiexec.envs(variables).args(&self.command).exec()))
    }
}

fn on_path(program: &str) -> Option<PathBuf> {
    let runs = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(program)).find(runs)
}

fn main() -> ExitCode {
    let options = Options::parse_from(with_double_dashes(env::args_os().collect()));
    let elsewhere = options.host.is_some() || options.hostfile.is_some();
    let status = if elsewhere { options.hand_over() } else { options.run_here() };
    ExitCode::from(status.unwrap_or_else(|Failure(status, message)| {
        eprintln!("oshrun: {message}");
        status
    }))
}

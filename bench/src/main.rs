//! `oshbench`: times a machine through oxshmem.

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, ValueEnum, value_parser};
use oxshmem_bench::cases::{EMPTY_JOB, FAMILIES, Run};
use oxshmem_bench::plan::{self, Step};
use oxshmem_bench::report::{Plot, Report, Table};
use oxshmem_bench::{Bench, Hop, Method, Timing, yardstick};
use shmem::{Error, Result, World};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

const EXAMPLES: &str = "Examples:
  oshbench                                     the usual cases, with one PE on each core
  oshbench latency gups --json run.json        one family and one case
  oshrun -np 8 oshbench sum --sizes 8,1k,10m   any launcher works: oshrun, srun, mpiexec
  SHMEM_NODE_SIZE=1 oshbench --svg net.svg     over the network, on one machine

One-sided cases run from PE 0 to the last PE. Every batch of calls has its result checked.";

/// Times latency, bandwidth, message rate, atomics, locks, collectives, threads and start-up.
///
/// Without a launcher it starts SHMEM_NPES PEs, by default one for each core.
#[derive(Parser)]
#[command(name = "oshbench", version, after_help = EXAMPLES)]
struct Arguments {
    /// Cases or families from --list, or "all". NAME/SIZE runs one at a size of its own
    cases: Vec<String>,
    /// List the cases, and exit
    #[arg(long)]
    list: bool,
    /// Sizes in bytes, with commas between them
    #[arg(long, value_delimiter = ',', value_parser = plan::size, default_value = "8,64,512,4k,32k,256k,2m")]
    sizes: Vec<usize>,
    /// The least milliseconds for each of a figure's five batches
    #[arg(long, value_name = "MS", default_value_t = 2, value_parser = value_parser!(u64).range(..=10_000))]
    batch: u64,
    /// Also time the same work as a plain loop on private memory
    #[arg(long)]
    plain: bool,
    /// Write the figures as JSON; with "-", in place of the table
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Plot the figures; with "-", in place of the table
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// A heading for the table, the JSON and the plot
    #[arg(long, default_value = "oshbench")]
    title: String,
    /// Show no progress
    #[arg(long, short)]
    quiet: bool,
    /// Print "name nanoseconds hop" lines, for the comparison scripts
    #[arg(long, value_name = "OF", conflicts_with_all = ["plain", "json", "svg"])]
    lines: Option<Side>,
    /// Print such lines for the cases of yardstick.c, chosen as that program chooses them
    #[arg(long, conflicts_with_all = ["lines", "plain", "json", "svg", "sizes", "batch"])]
    yardstick: bool,
    #[arg(long = EMPTY_JOB, hide = true)]
    empty_job: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Side {
    Library,
    Plain,
}

const STDOUT: &str = "-";

fn main() -> Result<()> {
    match parse() {
        Ok((arguments, _)) if arguments.empty_job => shmem::init().map(drop),
        Ok((arguments, _)) if arguments.list => only_say(list, 0),
        Ok((arguments, steps)) => shmem::run(|world| run(world, &arguments, &steps)),
        Err(message) => only_say(|| message.print(), message.exit_code()),
    }
}

/// Prints something, and exits. Under a launcher all PEs get here, and one speaks for them.
fn only_say(print: impl FnOnce() -> io::Result<()>, status: i32) -> Result<()> {
    if !pmi::launcher_present() {
        _ = print();
        std::process::exit(status);
    }
    shmem::run(|world| {
        if world.my_pe() == 0 {
            _ = print();
            world.global_exit(status);
        }
        world.barrier_all();
        Ok(())
    })
}

/// What to run, or what to say instead.
fn parse() -> Result<(Arguments, Vec<Step>), clap::Error> {
    let arguments = Arguments::try_parse()?;
    let refuse = |message| Arguments::command().error(ErrorKind::InvalidValue, message);
    if arguments.json.is_some() && arguments.json == arguments.svg {
        return Err(refuse("--json and --svg name the same file; give each its own".to_owned()));
    }
    let steps = match arguments.yardstick {
        true => Vec::new(),
        false => plan::steps(&arguments.cases, &arguments.sizes).map_err(refuse)?,
    };
    Ok((arguments, steps))
}

fn list() -> io::Result<()> {
    let mut out = io::stdout().lock();
    for family in FAMILIES {
        writeln!(out, "{}{}", family.name, if family.by_default { "" } else { " (only when named)" })?;
        for case in family.cases {
            writeln!(out, "  {:18}{:7}{}", case.name, case.unit.map_or("", |_| "sized"), case.about)?;
        }
    }
    Ok(())
}

fn run(world: &World, arguments: &Arguments, steps: &[Step]) -> Result<()> {
    if world.n_pes() < 2 {
        return Err(Error::Other("oshbench needs at least 2 PEs, and this job has 1; start more".into()));
    }
    let method = match arguments.yardstick {
        true => yardstick::METHOD,
        false => Method { batch: Duration::from_millis(arguments.batch), laps: arguments.lines.is_none() },
    };
    let bench = Bench::new(world, method, Hop::from_env(world)?);
    if arguments.yardstick {
        yardstick::chosen(&arguments.cases)
            .try_for_each(|&(name, run, bytes)| print_line(&bench, name, run, bytes))
    } else if let Some(side) = arguments.lines {
        steps.iter().try_for_each(|step| print_lines(&bench, step, side))
    } else {
        report(&bench, arguments, steps)
    }
}

fn time(bench: &Bench, name: &str, run: Run, bytes: usize) -> Result<Timing> {
    run(bench, bytes).map_err(|error| Error::Other(format!("{name}: {error}").into()))
}

fn print_line(bench: &Bench, name: &str, run: Run, bytes: usize) -> Result<()> {
    let timing = time(bench, name, run, bytes)?;
    if bench.me == 0 {
        writeln!(io::stdout(), "{}", yardstick::line(name, timing))?;
    }
    Ok(())
}

fn print_lines(bench: &Bench, step: &Step, side: Side) -> Result<()> {
    let run = match side {
        Side::Library => Some(step.case.run),
        Side::Plain => step.case.plain,
    };
    let Some(run) = run else { return Ok(()) };
    step.sizes.iter().try_for_each(|&bytes| print_line(bench, &step.label(bytes), run, bytes))
}

fn report(bench: &Bench, arguments: &Arguments, steps: &[Step]) -> Result<()> {
    let (json, svg) = (arguments.json.as_deref(), arguments.svg.as_deref());
    let files = || [json, svg].into_iter().flatten().filter(|&path| path != STDOUT);
    if bench.me == 0 {
        // A bad path fails before the long part, and an old file survives a failed run.
        for path in files() {
            File::options().create(true).append(true).open(path).map_err(cannot_write(path))?;
        }
    }

    let mut report = Report::new(bench.world, &arguments.title);
    for (done, step) in steps.iter().enumerate() {
        if bench.me == 0 && !arguments.quiet {
            eprintln!("[{}/{}] {}", done + 1, steps.len(), step.case.name);
        }
        for &bytes in &step.sizes {
            let time = |run| time(bench, &step.label(bytes), run, bytes);
            let timing = time(step.case.run)?;
            let plain = step.case.plain.filter(|_| arguments.plain).map(time).transpose()?;
            report.add(step, bytes, timing, plain);
        }
    }
    if bench.me != 0 {
        return Ok(());
    }

    let mut printed = Table(&report).to_string();
    let as_json = serde_json::to_string_pretty(&report).map_err(io::Error::from)? + "\n";
    for (path, text) in [(json, as_json), (svg, Plot(&report).to_string())] {
        match path {
            Some(path) if path == STDOUT => printed = text,
            Some(path) => fs::write(path, text).map_err(cannot_write(path))?,
            None => {}
        }
    }
    Ok(io::stdout().write_all(printed.as_bytes())?)
}

fn cannot_write(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |error| Error::Other(format!("cannot write {}: {error}", path.display()).into())
}

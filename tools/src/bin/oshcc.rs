//! `oshcc` and `oshc++`: run the C or C++ compiler with the flags for libshmem.
//!
//! The `Makefile` compiles this file alone and for the machine that builds, whatever the library's target.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

/// The options with which a compiler stops before linking.
const NO_LINK: [&str; 6] = ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"];

fn main() -> ExitCode {
    let mut arguments = env::args_os();
    let is_cxx = arguments.next().is_some_and(|name| name.as_bytes().ends_with(b"++"));
    let (name, variable, default) = match is_cxx {
        true => ("oshc++", "OSHCC_CXX", option_env!("OSHCC_DEFAULT_CXX").unwrap_or("c++")),
        false => ("oshcc", "OSHCC_CC", option_env!("OSHCC_DEFAULT_CC").unwrap_or("cc")),
    };
    let chosen = env::var_os(variable).filter(|compiler| !compiler.as_bytes().trim_ascii().is_empty());
    match run(&compiler_words(&chosen.unwrap_or_else(|| default.into())), variable, arguments.collect()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("{name}: {message}");
            ExitCode::FAILURE
        }
    }
}

/// A compiler may be several words, as in `ccache gcc`.
fn compiler_words(compiler: &OsString) -> Vec<OsString> {
    if Path::new(compiler).is_file() {
        return vec![compiler.clone()];
    }
    let words = compiler.as_bytes().split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    words.map(|word| OsStr::from_bytes(word).into()).collect()
}

fn run(compiler: &[OsString], variable: &str, arguments: Vec<OsString>) -> Result<(), String> {
    let program = env::current_exe().map_err(|error| format!("cannot find its own path: {error}"))?;
    let prefix = program.ancestors().nth(2).unwrap_or(Path::new("/"));
    let (include, lib) = (prefix.join("include"), prefix.join("lib"));
    if !include.join("shmem.h").is_file() {
        return Err(format!("{} has no shmem.h; install with `make install PREFIX=DIR`", include.display()));
    }
    let joined =
        |flag: &str, path: &Path| [flag.as_ref(), path.as_os_str()].into_iter().collect::<OsString>();
    let compile = [joined("-I", &include), "-pthread".into()];
    // `-Wl,` would split a path at its commas.
    let rpath = ["-Xlinker".into(), "-rpath".into(), "-Xlinker".into(), lib.clone().into()];
    let link = [&[joined("-L", &lib)][..], &rpath, &["-lshmem".into(), "-lm".into()]].concat();

    let (queries, arguments): (Vec<_>, Vec<_>) =
        arguments.into_iter().partition(|word| query(word).is_some());
    // With no file to work on, as in `oshcc -v`, a library would make the compiler link.
    let has_file = arguments.iter().any(|word| word == "-" || !word.as_bytes().starts_with(b"-"));
    let links =
        (has_file || !queries.is_empty()) && !NO_LINK.iter().any(|flag| arguments.contains(&flag.into()));
    let command = [compiler, &compile, &arguments, if links { &link } else { &[] }].concat();
    match queries.first().and_then(query) {
        Some(Query::Command) => show(&command),
        Some(Query::Compile) => show(&compile),
        Some(Query::Link) => show(&[&link[..], &["-pthread".into()]].concat()),
        None => {
            let error = Command::new(&command[0]).args(&command[1..]).exec();
            Err(format!("cannot run {}: {error}; set {variable} to a compiler", command[0].display()))
        }
    }
}

/// What to print instead of compiling.
enum Query {
    Command,
    Compile,
    Link,
}

fn query(word: &OsString) -> Option<Query> {
    match word.to_str()? {
        "-show" | "-showme" | "--showme" => Some(Query::Command),
        "-showme:compile" | "--showme:compile" => Some(Query::Compile),
        "-showme:link" | "--showme:link" => Some(Query::Link),
        _ => None,
    }
}

/// Prints words so that a shell reads them back.
fn show(words: &[OsString]) -> Result<(), String> {
    let is_plain =
        |byte: &u8| byte.is_ascii_alphanumeric() || b"+,-./:=@_".contains(byte) || !byte.is_ascii();
    let quoted = words.iter().map(|word| match word.as_bytes() {
        word if !word.is_empty() && word.iter().all(is_plain) => word.to_vec(),
        word => [b"'", &word.split(|&byte| byte == b'\'').collect::<Vec<_>>().join(&br"'\''"[..])[..], b"'"]
            .concat(),
    });
    let line = [quoted.collect::<Vec<_>>().join(&b' '), vec![b'\n']].concat();
    io::stdout().write_all(&line).map_err(|error| format!("cannot print the command: {error}"))
}

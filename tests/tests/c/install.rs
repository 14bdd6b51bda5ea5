//! The installed tree and the compiler wrappers.

use oxshmem_tests::c::{Outcome, Program, make, output_of, prefix, repository, scratch, tool};
use std::process::Command;
use std::{env, fs};

#[test]
fn a_staged_installation_works_where_it_is_moved_to() {
    prefix();
    let (stage, moved) = (scratch("stage"), scratch("it's moved, with spaces"));
    let _ = [&stage, &moved].map(fs::remove_dir_all);
    output_of(make().args(["install", "PREFIX=/opt/ox shmem"]).env("DESTDIR", &stage));
    fs::rename(stage.join("opt/ox shmem"), &moved).unwrap();
    for file in ["bin/oshrun", "bin/oshc++", "bin/oshbench", "include/mpp/shmemx.h", "lib/libshmem.a"] {
        assert!(moved.join(file).is_file(), "{file} is missing");
    }

    let (hello, program) = (repository().join("examples/c/hello.c"), Program(scratch("hello-moved")));
    let shown =
        output_of(Command::new(moved.join("bin/oshcc")).arg("-show").arg(hello).arg("-o").arg(&program.0));
    output_of(Command::new("sh").args(["-c", &shown]));
    let dynamic = output_of(Command::new("readelf").arg("--dynamic").arg(&program.0));
    assert!(dynamic.contains("[libshmem.so.0]") && dynamic.contains("with spaces/lib]"), "{dynamic}");
    assert_eq!(program.run(1, "").passed().stdout, "Hello from PE 0 of 1\n");
}

#[test]
fn pkg_config_gives_flags_that_work() {
    let program = Program(scratch("hello-pkg-config"));
    let script = r#"${CC:-cc} "$1" $(pkg-config --cflags --libs oxshmem) -o "$2""#;
    let mut shell = Command::new("sh");
    shell.args(["-c", script, "sh"]).arg(repository().join("examples/c/hello.c")).arg(&program.0);
    output_of(shell.env("PKG_CONFIG_PATH", prefix().join("lib/pkgconfig")));
    assert_eq!(program.run(1, "").passed().stdout, "Hello from PE 0 of 1\n");
}

#[test]
fn the_wrappers_add_what_each_step_needs() {
    let shown = |wrapper, arguments: &[&str]| {
        let text =
            output_of(tool(wrapper).args(arguments).env("OSHCC_CC", " ccache  cc").env("OSHCC_CXX", "CC"));
        text.replace(prefix().to_str().unwrap(), "").replace('\'', "")
    };
    let link = "-L/lib -Xlinker -rpath -Xlinker /lib -lshmem -lm";
    assert_eq!(shown("oshcc", &["-show"]), format!("ccache cc -I/include -pthread {link}\n"));
    assert_eq!(shown("oshc++", &["--showme", "-c", "-fPIC", "a.c"]), "CC -I/include -pthread -c -fPIC a.c\n");
    assert_eq!(
        shown("oshc++", &["-shared", "a.o", "-show"]),
        format!("CC -I/include -pthread -shared a.o {link}\n")
    );
    assert_eq!(shown("oshcc", &["--showme:compile"]), "-I/include -pthread\n");
    assert_eq!(shown("oshcc", &["--showme:link"]), format!("{link} -pthread\n"));

    output_of(tool("oshcc").arg("-v").current_dir(env::temp_dir()));
    let missing = Outcome::of(tool("oshcc").arg("a.c").env("OSHCC_CC", "no-such-compiler"));
    assert_eq!(missing.status, Some(1));
    assert!(missing.stderr.contains("cannot run no-such-compiler") && missing.stderr.contains("OSHCC_CC"));
}

//! The headers: the templates in `include/`, with their `@WORDS@` filled in.

use crate::table::Row;
use crate::{constants, generics};

/// The name and text of each header.
pub fn all(rows: &[Row]) -> [(&'static str, String); 3] {
    let (extensions, standard): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row.is_extension());
    let main = include_str!("../include/shmem.h.in")
        .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
        .replace("@CONSTANTS@", &constants::c())
        .replace("@PROTOTYPES@", &prototypes(&standard, ""))
        .replace("@OVERLOADS@", &generics::overloads(rows))
        .replace("@GENERICS@", &generics::macros(rows));
    let profiling =
        include_str!("../include/pshmem.h.in").replace("@PROTOTYPES@", &prototypes(&standard, "p"));
    let extended = include_str!("../include/shmemx.h.in")
        .replace("@PROTOTYPES@", &(prototypes(&extensions, "") + &prototypes(&extensions, "p")));
    [("shmem.h", main), ("pshmem.h", profiling), ("shmemx.h", extended)]
}

fn prototypes(rows: &[&Row], prefix: &str) -> String {
    let mut text = String::new();
    for section in rows.chunk_by(|a, b| a.heading == b.heading) {
        text += &format!("\n/* {} */\n", section[0].heading);
        for routine in section.iter().flat_map(|row| row.routines()) {
            let name = routine.symbol();
            if name != routine.name() {
                text += &format!("#define {prefix}{} {prefix}{name}\n", routine.name());
            }
            let end = if name == "shmem_global_exit" { " OXSHMEM_NORETURN" } else { "" };
            text += &format!("OXSHMEM_API {}{end};\n", routine.prototype(&format!("{prefix}{name}")));
        }
    }
    text
}

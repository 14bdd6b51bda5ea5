//! The type-generic names: macros in C11, and overloads in C++.

use crate::table::{Routine, Row};
use crate::types;

/// Deprecated generic names, and the names that replaced them.
const OLD_NAMES: &[(&str, &str)] = &[
    ("shmem_fetch", "shmem_atomic_fetch"),
    ("shmem_set", "shmem_atomic_set"),
    ("shmem_swap", "shmem_atomic_swap"),
    ("shmem_cswap", "shmem_atomic_compare_swap"),
    ("shmem_finc", "shmem_atomic_fetch_inc"),
    ("shmem_inc", "shmem_atomic_inc"),
    ("shmem_fadd", "shmem_atomic_fetch_add"),
    ("shmem_add", "shmem_atomic_add"),
];

/// Each generic name, with the row that it selects from.
fn families(rows: &[Row]) -> impl Iterator<Item = (String, &Row)> {
    rows.iter().filter_map(|row| Some((row.generic_name()?, row)))
}

fn old_name(name: &str) -> Option<&'static str> {
    OLD_NAMES.iter().find(|&&(_, new)| new == name).map(|&(old, _)| old)
}

pub fn macros(rows: &[Row]) -> String {
    let mut text = String::new();
    for (name, row) in families(rows) {
        let place = row.parameters.iter().position(|each| each.c_type.ends_with("TYPE *"));
        let place = place.expect("a generic routine has a pointer to its type");
        text += &format!("#define {name}(...) _Generic(OXSHMEM_ARGUMENT_{place}(__VA_ARGS__, 0)");
        if row.has_context {
            // This selection must compile even when the first argument is not a context.
            text += ", \\\n    shmem_ctx_t: _Generic(OXSHMEM_ARGUMENT_1(__VA_ARGS__, 0), default: 0";
            text += &(associations(row, place, true) + ")");
        }
        text += &(associations(row, place, false) + ")(__VA_ARGS__)\n");
        text.extend(old_name(&name).map(|old| format!("#define {old}(...) {name}(__VA_ARGS__)\n")));
    }
    text
}

/// The cases of a `_Generic` on the parameter at `place`.
fn associations(row: &Row, place: usize, with_context: bool) -> String {
    let qualifiers: &[&str] = match &row.parameters[place] {
        pointer if pointer.c_type.starts_with("const") => &["", "const "],
        // Before OpenSHMEM 1.4, programs waited on volatile variables.
        pointer if pointer.name == "ivar" => &["", "volatile "],
        _ => &[""],
    };
    let cases = types::distinct(&row.types).flat_map(|element| {
        let name = Routine { row, element: Some(element), with_context }.name();
        qualifiers.iter().map(move |qualifier| format!(", \\\n    {qualifier}{} *: {name}", element.c))
    });
    cases.collect()
}

pub fn overloads(rows: &[Row]) -> String {
    let mut text = String::new();
    for (name, row) in families(rows) {
        for routine in types::distinct(&row.types).flat_map(|element| row.forms(Some(element))) {
            let target = routine.name();
            // The deprecated function `shmem_wait_until` is that overload already.
            if target == "shmem_long_wait_until" {
                continue;
            }
            let arguments: Vec<_> = routine.parameters().into_iter().map(|each| each.name).collect();
            for name in [name.as_str()].into_iter().chain(old_name(&name).filter(|_| !routine.with_context)) {
                let prototype = routine.prototype(name);
                text += &format!("inline {prototype} {{ return {target}({}); }}\n", arguments.join(", "));
            }
        }
    }
    text
}

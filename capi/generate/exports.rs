//! The exported functions. Each is defined under its profiling name, and its own name is a weak alias,
//! which a tool may define again.

use crate::table::{Routine, Row};

pub fn rust(rows: &[Row]) -> String {
    let (mut functions, mut aliases) = (String::new(), String::new());
    for routine in rows.iter().flat_map(Row::routines) {
        let (name, Some(call)) = (routine.symbol(), routine.call()) else { continue };
        let parameters = routine.parameters().into_iter();
        let list: String = parameters
            .map(|each| format!("{}: {}, ", each.name, translate(&routine, &each.c_type)))
            .collect();
        let (result, end) = match routine.result() {
            "void" => (String::new(), ";"),
            result => (format!(" -> {}", translate(&routine, result)), ""),
        };
        functions += &format!(
            "#[unsafe(no_mangle)]\nunsafe extern \"C\" fn p{name}({list}){result} {{ {call}{end} }}\n"
        );
        aliases += &format!(".weak {name}\n.set {name}, p{name}\n");
        // A short routine is a tenth quicker if it starts a cache line, and Rust cannot yet align a function.
        aliases += &format!(".pushsection .text.p{name}\n.p2align 6\n.popsection\n");
    }
    format!("{functions}std::arch::global_asm!(\"{aliases}\");\n")
}

/// The Rust type for a C type in the signature of `routine`.
fn translate(routine: &Routine, c_type: &str) -> String {
    if let Some(target) = c_type.strip_suffix(" *") {
        return match target.strip_prefix("const ") {
            Some(target) => format!("*const {}", translate(routine, target)),
            None => format!("*mut {}", translate(routine, target)),
        };
    }
    let rust = match c_type {
        "TYPE" => routine.element.expect("a row with TYPE names a set").rust,
        "void" | "shmem_ctx_session_config_t" => "c_void",
        "char" => "c_char",
        "int" => "c_int",
        "long" => "c_long",
        "size_t" => "usize",
        "ptrdiff_t" => "isize",
        "uint64_t" => "u64",
        "shmem_ctx_t" => "Ctx",
        "shmemx_aggregator_t" => "Aggregator",
        "shmemx_item_handler_t" => "ItemHandler",
        "shmemx_reply_handler_t" => "ReplyHandler",
        "shmem_team_t" => "Team",
        "shmem_team_config_t" => "TeamConfig",
        _ => panic!("{} has no Rust type for {c_type}", routine.name()),
    };
    rust.to_owned()
}

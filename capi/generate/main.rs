//! The build script. From `routines.txt` it writes the Rust exports, and the headers under `include/`,
//! into `OUT_DIR`.

mod constants;
mod exports;
mod generics;
mod headers;
mod table;
mod types;

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=generate");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let rows = table::parse(include_str!("../routines.txt"));
    fs::write(out.join("constants.rs"), constants::rust())?;
    fs::write(out.join("exports.rs"), exports::rust(&rows))?;
    fs::create_dir_all(out.join("include/mpp"))?;
    for (name, text) in headers::all(&rows) {
        fs::write(out.join("include").join(name), text)?;
        fs::write(out.join("include/mpp").join(name), format!("#include \"../{name}\"\n"))?;
    }
    Ok(())
}

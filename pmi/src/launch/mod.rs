//! Starting a job on this machine.
//!
//! ```
//! use oxshmem_pmi::launch::Launch;
//!
//! let outcome = Launch::new("sh").args(["-c", "echo $SHMEM_SIZE"]).pes(2).capture().run()?;
//! assert_eq!((outcome.status, &outcome.stdout[..]), (0, &b"2\n2\n"[..]));
//! # Ok::<(), oxshmem_pmi::Error>(())
//! ```

mod builder;
mod cores;
mod family;
mod output;
mod server;
mod supervisor;

pub use builder::{Launch, Outcome};
pub use cores::{Bind, default_pes};

//! What a job says about itself: `SHMEM_STATS`, `SHMEM_TRACE` and the warning about misspelt variables.
//!
//! | Module | Job |
//! |---|---|
//! | `reporter` | Agrees on what to report, and brings each PE's part to the PE that reports it |
//! | `record` | Counts each thread's calls as they happen |
//! | `timeline` | Keeps any number of calls in a fixed number of spans |
//! | `clock` | Aligns the clocks of different hosts |
//! | `stats`, `trace` | The two outputs |

mod clock;
mod record;
mod reporter;
mod stats;
mod timeline;
mod trace;

pub(crate) use reporter::{at_exit, finish, start};

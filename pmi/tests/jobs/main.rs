//! Tests that start real jobs. The PEs are this binary again; see [`pe`].

mod endings;
mod harness;
mod launchers;
mod output;
mod pe;
mod start_up;
mod surveys;

//! Joining an oxshmem job through PMI-1 or PMIx, and starting a local one.
//!
//! A PE asks its launcher only for its neighbours in a binary tree, so the number of PMI calls does not
//! grow with the job. Start-up data then travels over that tree ([`Joining`]), which stays open to end the
//! job when a PE fails, and to find out what every PE is waiting for ([`job`]).
//!
//! | Module | Job |
//! |---|---|
//! | [`protocol`], `client` | PMI-1 lines, and the PE's side of PMI-1 and PMIx |
//! | `tree`, `door` | Finding and connecting the neighbours; keeping strangers out |
//! | `joining`, `hosts`, `interfaces` | Start-up collectives; who is where |
//! | `control`, [`job`] | Ending, pausing and surveying a running job |
//! | [`launch`], `hotline` | The local launcher, and the PEs' direct line to it |

mod client;
mod control;
mod door;
mod error;
mod hosts;
mod hotline;
mod interfaces;
pub mod job;
mod joining;
pub mod launch;
pub mod protocol;
mod sys;
mod tree;
mod wire;

pub use client::launcher_present;
pub use control::survey::{Status, WaitKind, Waiting};
pub use error::{Error, Result};
pub use hosts::Hosts;
pub use joining::{JoinOptions, Joining};
pub use sys::{Bell, random, spawn_quiet};

//! The functions that the build script writes from `routines.txt`, and the names that its rows use.

#![allow(non_snake_case, unused_variables, reason = "the parameters are the standard's")]
#![allow(unsafe_op_in_unsafe_fn, reason = "each body is one call that passes the caller's promise on")]
#![allow(clippy::unnecessary_cast, reason = "a row is written once for all its types")]

use crate::aggregate::{self, Aggregator, ItemHandler, ReplyHandler};
use crate::atomic::{self, amo, compare_swap};
use crate::collective::{self, ActiveSet};
use crate::constants::SHMEM_CMP_NE;
use crate::handle::{Ctx, Team};
use crate::team::{self, TeamConfig};
use crate::{context, lock, memory, rma, setup, wait};
use shmem::raw::Mode::{Blocking, NonBlocking};
use shmem::raw::Op::{Add, And, Fetch, Or, Set, Swap, Xor};
use shmem::raw::Scan::{Exclusive, Inclusive};
use shmem::{Complex, op};
use std::ffi::*;

include!(concat!(env!("OUT_DIR"), "/exports.rs"));

//! Reductions and scans.

use super::Team;
use crate::op::{self, Operator};
use crate::raw::{Reduction, Scan, Site};
use crate::{Dest, Source};
use bytemuck::Pod;

/// An operator must be associative and commutative. All members get the same bits, and so does every run
/// with the same placement of PEs. Buffers are as for [`Team::broadcast`]; `dest` and `source` may be the
/// same symmetric memory, but may not overlap otherwise.
impl Team<'_> {
    #[inline(always)]
    #[track_caller]
    fn fold<T: Pod>(
        &self,
        name: &'static str,
        scan: Option<Scan>,
        op: impl Operator<T>,
        mut dest: impl Dest<T>,
        source: Option<impl Source<T>>,
    ) {
        let (site, by, dest) = (Site::here(name), Reduction::new(&op), dest.buffer_mut());
        let from = source.as_ref().map_or(dest, Source::buffer);
        let len = dest.matching(name, from.count);
        // SAFETY: both buffers have `len` bytes, and live until this returns.
        unsafe {
            match scan {
                None => self.raw.reduce(site, &by, dest.data, from.data, len),
                Some(scan) => self.raw.scan(site, &by, scan, dest.data, from.data, len),
            }
        }
    }

    /// Combines the members' `source`s element by element, into every member's `dest`. Collective.
    ///
    /// ```
    /// use shmem::op::Custom;
    /// let world = shmem::init()?;
    /// // The least value, and the PE that has it.
    /// let mut least = [[0; 2]];
    /// world.reduce(Custom(|a: [usize; 2], b| a.min(b)), &mut least, &[[100 - world.my_pe(), world.my_pe()]]);
    /// assert_eq!(least[0][1], world.n_pes() - 1);
    /// # Ok::<(), shmem::Error>(())
    /// ```
    #[track_caller]
    pub fn reduce<T: Pod>(&self, op: impl Operator<T>, dest: impl Dest<T>, source: impl Source<T>) {
        self.fold("reduce", None, op, dest, Some(source));
    }

    /// As [`Team::reduce`], with the result replacing `data`. Collective.
    #[track_caller]
    pub fn reduce_in_place<T: Pod>(&self, op: impl Operator<T>, data: impl Dest<T>) {
        self.fold("reduce", None, op, data, None::<&[T]>);
    }

    /// As [`Team::sum_reduce`], over the members up to and including this one. Collective.
    #[doc(alias = "shmem_sum_inscan")]
    #[track_caller]
    pub fn sum_inscan<T: Pod>(&self, dest: impl Dest<T>, source: impl Source<T>)
    where
        op::Sum: Operator<T>,
    {
        self.fold("sum_inscan", Some(Scan::Inclusive), op::Sum, dest, Some(source));
    }

    /// As [`Team::sum_reduce`], over the members before this one. The first gets zeros. Collective.
    #[doc(alias = "shmem_sum_exscan")]
    #[track_caller]
    pub fn sum_exscan<T: Pod>(&self, dest: impl Dest<T>, source: impl Source<T>)
    where
        op::Sum: Operator<T>,
    {
        self.fold("sum_exscan", Some(Scan::Exclusive), op::Sum, dest, Some(source));
    }
}

macro_rules! named_reductions {
    ($($op:ident: $one:ident, $many:ident;)*) => {
        impl Team<'_> {$(
            #[doc = concat!("Combines the members' `value`s with [`op::", stringify!($op), "`]. Collective.")]
            #[track_caller]
            pub fn $one<T: Pod>(&self, value: T) -> T
            where
                op::$op: Operator<T>,
            {
                let mut data = [value];
                self.fold(stringify!($one), None, op::$op, &mut data, None::<&[T]>);
                data[0]
            }

            #[doc = concat!("[`Team::reduce`] with [`op::", stringify!($op), "`]. Collective.")]
            #[track_caller]
            pub fn $many<T: Pod>(&self, dest: impl Dest<T>, source: impl Source<T>)
            where
                op::$op: Operator<T>,
            {
                self.fold(stringify!($many), None, op::$op, dest, Some(source));
            }
        )*}
    };
}

named_reductions! {
    And: and, and_reduce;
    Or: or, or_reduce;
    Xor: xor, xor_reduce;
    Min: min, min_reduce;
    Max: max, max_reduce;
    Sum: sum, sum_reduce;
    Prod: prod, prod_reduce;
}

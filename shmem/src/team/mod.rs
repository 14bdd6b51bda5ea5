//! Teams: barriers and splits.

mod collectives;
mod reductions;

use crate::raw::{self, Call, Kind, Site};
use crate::{Context, Result};
use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::Deref;

/// An ordered set of PEs that run collectives together. It dereferences to the default [`Context`], with
/// the team's own numbers for PEs.
///
/// A team can move to another thread but cannot be shared, so two threads are never inside one team's
/// collective. Dropping it does not communicate.
#[doc(alias = "shmem_team_t")]
pub struct Team<'parent> {
    raw: raw::Team,
    parent: PhantomData<(&'parent (), Cell<()>)>,
}

// SAFETY: a split team has one handle. The predefined ones have more, but those never leave their `World`.
unsafe impl Send for Team<'_> {}

impl Deref for Team<'_> {
    type Target = Context;

    #[inline(always)]
    fn deref(&self) -> &Context {
        self.context()
    }
}

impl Team<'_> {
    pub(crate) fn new(raw: raw::Team) -> Self {
        Team { raw, parent: PhantomData }
    }

    #[inline(always)]
    pub(crate) fn raw(&self) -> &raw::Team {
        &self.raw
    }

    /// The default context, which threads can share.
    #[doc(alias = "SHMEM_CTX_DEFAULT")]
    #[inline(always)]
    pub fn context(&self) -> &Context {
        Context::of(self.raw.context())
    }

    /// Waits for all members. It publishes this PE's own writes, but completes no put. Collective.
    #[doc(alias = "shmem_team_sync", alias = "shmem_sync_all")]
    #[inline]
    #[track_caller]
    pub fn sync(&self) {
        self.raw.sync(Call::new(Site::here("sync"), Kind::Barrier, 0, 0));
    }

    /// Completes this PE's operations on the default context, and waits for all members. Collective.
    #[inline]
    #[track_caller]
    pub fn barrier(&self) {
        self.barrier_as(Site::here("barrier"));
    }

    #[inline]
    pub(crate) fn barrier_as(&self, site: Site) {
        self.raw.barrier(Call::new(site, Kind::Barrier, 0, 0));
    }

    /// The number in `other` of this team's `pe`, if both have it.
    #[doc(alias = "shmem_team_translate_pe")]
    pub fn translate_pe(&self, pe: usize, other: &Team) -> Option<usize> {
        self.raw.translate(pe, &other.raw)
    }

    /// Makes a team of the PEs `start + i * stride`, for `i` below `size`. The other PEs get `None`.
    /// Collective over this team.
    ///
    /// ```
    /// let world = shmem::init()?;
    /// if let Some(evens) = world.split_strided(0, 2, world.n_pes().div_ceil(2))? {
    ///     assert_eq!(evens.my_pe(), world.my_pe() / 2);
    /// }
    /// # Ok::<(), shmem::Error>(())
    /// ```
    ///
    /// # Errors
    /// If those are not distinct members, or there is no memory.
    #[doc(alias = "shmem_team_split_strided")]
    #[track_caller]
    pub fn split_strided(&self, start: usize, stride: isize, size: usize) -> Result<Option<Team<'_>>> {
        Ok(self
            .raw
            .split_strided(Site::here("split_strided"), start.cast_signed(), stride, size.cast_signed())?
            .map(Team::new))
    }

    /// Lays the members out in rows of `xrange`, and returns this PE's row and column. Collective.
    ///
    /// # Errors
    /// If `xrange` is zero, or there is no memory.
    #[doc(alias = "shmem_team_split_2d")]
    #[track_caller]
    pub fn split_2d(&self, xrange: usize) -> Result<(Team<'_>, Team<'_>)> {
        Ok(self
            .raw
            .split_2d(Site::here("split_2d"), xrange.min(self.n_pes()).cast_signed())?
            .map(Team::new)
            .into())
    }
}

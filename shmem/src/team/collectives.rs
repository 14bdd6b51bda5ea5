//! The collectives that move data.
//!
//! The unsafe calls here rest on the same facts: a buffer is valid while the value that gave it lives,
//! and the sizes were checked.

use super::Team;
use crate::context::checked_strides;
use crate::raw::{Element, Site};
use crate::{Dest, Source};
use bytemuck::Pod;

/// Buffers may be ordinary slices or symmetric memory, and need not be of the same sort on all members.
/// Symmetric memory saves a copy when they are large. Each call panics if a length is wrong.
impl Team<'_> {
    /// Copies the `source` of `root` to every member's `dest`. Collective.
    #[doc(alias = "shmem_broadcast")]
    #[track_caller]
    pub fn broadcast<T: Pod>(&self, mut dest: impl Dest<T>, source: impl Source<T>, root: usize) {
        let (site, dest, source) = (Site::here("broadcast"), dest.buffer_mut(), source.buffer());
        let len = dest.matching(site.name, source.count);
        // SAFETY: see the module's documentation.
        unsafe { self.raw.broadcast(site, Element::of::<T>(), dest.data, source.data, len, root) };
    }

    /// Overwrites every member's `data` with that of `root`. Collective.
    #[track_caller]
    pub fn broadcast_in_place<T: Pod>(&self, mut data: impl Dest<T>, root: usize) {
        let data = data.buffer_mut();
        // SAFETY: see the module's documentation.
        unsafe {
            self.raw.broadcast(
                Site::here("broadcast"),
                Element::of::<T>(),
                data.data,
                data.data,
                data.bytes,
                root,
            )
        };
    }

    /// Concatenates the members' `source`s, which may differ in length. Collective.
    ///
    /// ```
    /// let world = shmem::init()?;
    /// assert_eq!(world.collect(&[world.my_pe()]), Vec::from_iter(0..world.n_pes()));
    /// # Ok::<(), shmem::Error>(())
    /// ```
    #[doc(alias = "shmem_collect")]
    #[track_caller]
    pub fn collect<T: Pod>(&self, source: impl Source<T>) -> Vec<T> {
        let mut all = Vec::new();
        self.collect_into(&mut all, source);
        all
    }

    /// As [`Team::collect`], in place of what `all` holds. A loop that reuses one vector is spared the page
    /// faults of new ones. Collective.
    #[track_caller]
    pub fn collect_into<T: Pod>(&self, all: &mut Vec<T>, source: impl Source<T>) {
        let (source, mut count) = (source.buffer(), 0);
        let dest = |bytes: usize| {
            all.clear();
            all.reserve(bytes.div_ceil(size_of::<T>()));
            // Rounding down keeps it safe if members pass types of their own that differ in size.
            count = bytes / size_of::<T>();
            all.as_mut_ptr().cast()
        };
        const { assert!(size_of::<T>() > 0, "an element must have a size") };
        // SAFETY: see the module's documentation. The call writes all the bytes that it asks room for.
        unsafe {
            self.raw.collect(Site::here("collect"), Element::of::<T>(), dest, source.data, source.bytes);
            all.set_len(count);
        }
    }

    /// Concatenates the members' `source`s, all of one length, in `dest`. Collective.
    #[doc(alias = "shmem_fcollect")]
    #[track_caller]
    pub fn fcollect<T: Pod>(&self, mut dest: impl Dest<T>, source: impl Source<T>) {
        let (site, dest, source) = (Site::here("fcollect"), dest.buffer_mut(), source.buffer());
        dest.matching(site.name, source.count.saturating_mul(self.n_pes()));
        // SAFETY: see the module's documentation.
        unsafe { self.raw.fcollect(site, Element::of::<T>(), dest.data, source.data, source.bytes) };
    }

    /// Cuts `source` into one block for each member. Block `j` of member `i` becomes block `i` of member
    /// `j`'s `dest`. Collective.
    #[doc(alias = "shmem_alltoall")]
    #[track_caller]
    pub fn alltoall<T: Pod>(&self, mut dest: impl Dest<T>, source: impl Source<T>) {
        let (site, dest, source) = (Site::here("alltoall"), dest.buffer_mut(), source.buffer());
        let (count, pes) = (source.count, self.n_pes());
        assert!(
            count.is_multiple_of(pes),
            "alltoall: {count} elements do not divide among {pes} PEs; pass a multiple of {pes}"
        );
        let len = dest.matching(site.name, count) / pes;
        // SAFETY: see the module's documentation.
        unsafe { self.raw.alltoall(site, Element::of::<T>(), dest.data, source.data, len) };
    }

    /// As [`Team::alltoall`], with `count` elements in a block, and strides between elements. Collective.
    #[doc(alias = "shmem_alltoalls")]
    #[track_caller]
    pub fn alltoalls<T: Pod>(
        &self,
        mut dest: impl Dest<T>,
        source: impl Source<T>,
        dest_stride: usize,
        source_stride: usize,
        count: usize,
    ) {
        let (site, dest, source) = (Site::here("alltoalls"), dest.buffer_mut(), source.buffer());
        let sides = [(dest.count, dest_stride), (source.count, source_stride)];
        let strides = checked_strides::<T>(site.name, sides, 1, count.saturating_mul(self.n_pes()));
        // SAFETY: see the module's documentation.
        unsafe { self.raw.alltoalls(site, Element::of::<T>(), dest.data, source.data, strides) };
    }
}

//! An array that is spread over all PEs, with global indices and batched access.

use crate::aggregate::Batches;
use crate::op::{self, Operator};
use crate::raw::{Call, Element, Kind, Site};
use crate::{Aggregator, Result, SymArray, World};
use bytemuck::{Pod, Zeroable};
use std::cell::RefCell;
use std::iter::StepBy;
use std::ops::Range;
use std::slice;
use strength_reduce::StrengthReducedUsize as Divisor;

/// Which PE has which elements of a [`DistArray`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    /// Each PE in turn has `len.div_ceil(n_pes)` consecutive elements, until none are left.
    Block,
    /// Element `i` is on PE `i % n_pes`.
    Cyclic,
}

/// An array of which each PE has a part. [`World::distribute`] makes one.
///
/// A PE works on its own part as a plain slice. It reaches the others in batches, which are collective: each
/// PE brings its own indices, or none. An index that is out of bounds panics.
///
/// ```
/// use shmem::Distribution::Cyclic;
/// let world = shmem::init()?;
/// let mut array = world.distribute(1000, Cyclic, |index| index as u64)?;
/// array.add([(7, 100), (999, 1)]);
/// let mut values = [0; 2];
/// array.gather(&mut values, &[7, 8]);
/// assert_eq!(values, [7 + 100 * world.n_pes() as u64, 8]);
/// # Ok::<(), shmem::Error>(())
/// ```
///
/// Dropping it does not communicate.
pub struct DistArray<'w, T> {
    /// No PE gives out a handle on it, so each has its copy to itself.
    part: SymArray<'w, T>,
    map: Map,
    mine: StepBy<Range<usize>>,
    aggregator: RefCell<Aggregator<'w>>,
}

/// Where each index is.
#[derive(Clone, Copy)]
struct Map {
    len: usize,
    distribution: Distribution,
    /// The length of a block, or of a cycle.
    divisor: Divisor,
}

/// A value, and its position in a part or in a gather's result.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Entry<T>(usize, T);

impl Map {
    /// The PE that has `index`, and the position in its part.
    #[inline(always)]
    #[track_caller]
    fn locate(self, index: usize) -> (usize, usize) {
        if index >= self.len {
            bad_index(index, self.len);
        }
        let (quotient, remainder) = Divisor::div_rem(index, self.divisor);
        match self.distribution {
            Distribution::Block => (quotient, remainder),
            Distribution::Cyclic => (remainder, quotient),
        }
    }
}

/// Handles each item, with its number, after prefetching the element that it names. The CPU alone looks too few
/// items ahead to keep the memory busy.
#[inline(always)]
fn for_each_prefetched<I: Copy, T>(
    items: &[I],
    element: impl Fn(&I) -> *const T,
    mut handle: impl FnMut(usize, I),
) {
    const AHEAD: usize = 128;
    items.iter().take(AHEAD).for_each(|item| atomic::prefetch(element(item).cast()));
    for (number, &item) in items.iter().enumerate() {
        if let Some(later) = items.get(number + AHEAD) {
            atomic::prefetch(element(later).cast());
        }
        handle(number, item);
    }
}

#[cold]
#[track_caller]
fn bad_index(index: usize, len: usize) -> ! {
    panic!("index {index} is out of bounds for a distributed array of {len} elements; use one below {len}")
}

impl World {
    /// Makes an array of `len` elements in all. Each PE calls `value` for its own indices. Collective.
    ///
    /// # Errors
    /// As for [`World::alloc`].
    #[track_caller]
    pub fn distribute<T: Pod>(
        &self,
        len: usize,
        distribution: Distribution,
        mut value: impl FnMut(usize) -> T,
    ) -> Result<DistArray<'_, T>> {
        let (me, n_pes, most) = (self.my_pe(), self.n_pes(), len.div_ceil(self.n_pes()));
        let (kind, divisor, mine) = match distribution {
            Distribution::Block => {
                let edge = |pe: usize| pe.saturating_mul(most).min(len);
                (Kind::BlockArray, most.max(1), (edge(me)..edge(me + 1)).step_by(1))
            }
            Distribution::Cyclic => (Kind::CyclicArray, n_pes, (me..len).step_by(n_pes)),
        };
        self.raw().sync(
            Call::new(Site::here("distribute"), kind, len, size_of::<T>() as u64).of(Element::of::<T>()),
        );
        let map = Map { len, distribution, divisor: Divisor::new(divisor) };
        let mut array =
            DistArray { part: self.alloc(most)?, map, mine, aggregator: self.aggregator()?.into() };
        array.local_indices().zip(array.local_mut()).for_each(|(index, element)| *element = value(index));
        Ok(array)
    }
}

impl<T: Pod> DistArray<'_, T> {
    /// The number of elements on all PEs together.
    pub fn len(&self) -> usize {
        self.map.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.map.len == 0
    }

    /// The PE that has the element at `index`, and its position in that PE's part.
    #[inline]
    #[track_caller]
    pub fn locate(&self, index: usize) -> (usize, usize) {
        self.map.locate(index)
    }

    /// The indices of this PE's part, in order.
    pub fn local_indices(&self) -> impl ExactSizeIterator<Item = usize> + use<T> {
        self.mine.clone()
    }

    /// This PE's part.
    pub fn local(&self) -> &[T] {
        // SAFETY: only this PE touches its copy, which is as long as the longest part.
        unsafe { slice::from_raw_parts(self.part.slice(..).local, self.mine.len()) }
    }

    /// This PE's part, to change.
    pub fn local_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `local`.
        unsafe { slice::from_raw_parts_mut(self.part.slice(..).local, self.mine.len()) }
    }

    /// Adds each value to the element at its index. Integers wrap. The order of additions from different PEs
    /// varies from run to run. Collective.
    #[track_caller]
    pub fn add(&mut self, values: impl IntoIterator<Item = (usize, T)>)
    where
        op::Sum: Operator<T>,
    {
        self.update(Site::here("add"), Kind::ArrayAdd, values, |old, value| op::Sum.apply(old, value));
    }

    /// Stores each value at its index. Of several for one index, the last of some PE's stays. Collective.
    #[track_caller]
    pub fn scatter(&mut self, values: impl IntoIterator<Item = (usize, T)>) {
        self.update(Site::here("scatter"), Kind::ArrayScatter, values, |_, value| value);
    }

    #[track_caller]
    fn update(
        &mut self,
        site: Site,
        kind: Kind,
        values: impl IntoIterator<Item = (usize, T)>,
        new: impl Fn(T, T) -> T,
    ) {
        // SAFETY: as for `local`.
        let part = unsafe { slice::from_raw_parts_mut(self.part.slice(..).local, self.mine.len()) };
        let apply = |entries: &[Entry<T>], _, _: &mut [()]| {
            let start = part.as_ptr();
            for_each_prefetched(
                entries,
                |entry| start.wrapping_add(entry.0),
                |_, Entry(at, value)| {
                    part[at] = new(part[at], value);
                },
            );
            0
        };
        let (map, mut handlers) = (self.map, Batches::new(apply, |_, _| ()));
        let mut outbox = self.aggregator.get_mut().begin(site, kind, Element::of::<T>(), &mut handlers);
        for (index, value) in values {
            let (pe, at) = map.locate(index);
            outbox.push(Entry(at, value), pe);
        }
        outbox.end();
    }

    /// Sets `dest[i]` to the element at `indices[i]`. Collective.
    ///
    /// # Panics
    /// If their lengths differ.
    #[track_caller]
    pub fn gather(&self, dest: &mut [T], indices: &[usize]) {
        let (has, needs, map, part) = (dest.len(), indices.len(), self.map, self.local());
        assert!(
            has == needs,
            "gather: dest has {has} elements, but there are {needs} indices; slice them to match"
        );
        let answer = |requests: &[[usize; 2]], _, replies: &mut [Entry<T>]| {
            for_each_prefetched(
                requests,
                |&[_, at]| part.as_ptr().wrapping_add(at),
                |number, [position, at]| {
                    replies[number] = Entry(position, part[at]);
                },
            );
            requests.len()
        };
        let receive = |replies: &[Entry<T>], _| {
            replies.iter().for_each(|&Entry(position, value)| dest[position] = value)
        };
        let (mut aggregator, mut handlers) = (self.aggregator.borrow_mut(), Batches::new(answer, receive));
        let mut outbox =
            aggregator.begin(Site::here("gather"), Kind::ArrayGather, Element::of::<T>(), &mut handlers);
        for (position, &index) in indices.iter().enumerate() {
            let (pe, at) = map.locate(index);
            outbox.push([position, at], pe);
        }
        outbox.end();
    }
}

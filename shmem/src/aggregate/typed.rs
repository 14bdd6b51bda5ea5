//! The safe interface: rounds as scopes, with closures for handlers.

use super::engine::{Engine, Handler, Round};
use super::link::ALIGN;
use crate::raw::{self, Element, Kind, Site};
use crate::{Result, SymArray, World};
use bytemuck::Pod;
use std::marker::PhantomData;
use std::mem;

/// Buffers that carry small items between all PEs in large blocks. [`World::aggregator`] makes one.
///
/// It works in rounds, each with its own types. In a round, every PE pushes items to any PEs and handles
/// those that it receives. Handlers run on the PE's own thread, inside [`Outbox::push`] and at the end of the
/// round, so they need no atomics. Each item is handled exactly once, and the items from one PE to another
/// are handled in the order in which they were pushed. So are the replies.
///
/// A push may wait for other PEs to handle items. So within a round, make no collective call and do not
/// wait for another PE by other means.
///
/// Dropping it does not communicate.
#[doc(alias = "shmemx_aggregator_t")]
pub struct Aggregator<'w> {
    engine: Engine,
    _rings: SymArray<'w, u8>,
}

/// Where a round's items are pushed.
pub struct Outbox<'round, T> {
    engine: &'round mut Engine,
    handler: &'round mut dyn Handler,
    site: Site,
    item: PhantomData<*mut T>,
}

impl World {
    /// Makes an aggregator, with buffers of a size that suits the job. Collective.
    ///
    /// # Errors
    /// As for [`World::alloc`].
    #[doc(alias = "shmemx_aggregator_create")]
    #[track_caller]
    pub fn aggregator(&self) -> Result<Aggregator<'_>> {
        self.aggregator_with_buffers(0)
    }

    /// As [`World::aggregator`], with buffers of `size` bytes, up to 16 MiB. Zero is the default. Collective.
    #[track_caller]
    pub fn aggregator_with_buffers(&self, size: usize) -> Result<Aggregator<'_>> {
        let mut rings = None;
        let allocate = |len, align| Ok(rings.insert(self.alloc_aligned::<u8>(len, align)?).slice(..).local);
        // SAFETY: all PEs are in this call, so none gives out a handle on the array. The aggregator stays on
        // this thread, and borrows the world.
        let engine = unsafe { Engine::new(self.runtime.world(), Site::here("aggregator"), size, allocate) }?;
        Ok(Aggregator { engine, _rings: rings.expect("the engine has allocated") })
    }
}

impl Aggregator<'_> {
    /// Runs a round: `send` pushes this PE's items, and `handle` gets each item that arrives, with the PE that
    /// pushed it. It returns what `send` did, once all PEs have handled everything. Collective.
    ///
    /// ```
    /// let world = shmem::init()?;
    /// let (mut aggregator, mut total) = (world.aggregator()?, 0);
    /// aggregator.exchange(
    ///     |outbox| (0..100u64).for_each(|n| outbox.push(n, n as usize % world.n_pes())),
    ///     |n, _from| total += n,
    /// );
    /// assert_eq!(world.sum(total), 4950 * world.n_pes() as u64);
    /// # Ok::<(), shmem::Error>(())
    /// ```
    ///
    /// # Panics
    /// If an item does not fit in a buffer.
    #[track_caller]
    pub fn exchange<T: Pod, S>(
        &mut self,
        send: impl FnOnce(&mut Outbox<T>) -> S,
        mut handle: impl FnMut(T, usize),
    ) -> S {
        let handle = |items: &[T], from, _: &mut [()]| {
            items.iter().for_each(|&item| handle(item, from));
            0
        };
        let mut handlers = Batches::new(handle, |_, _| ());
        self.begin(Site::here("exchange"), Kind::Round, Element::of::<T>(), &mut handlers).run(send)
    }

    /// As [`Aggregator::exchange`], but `answer` may reply to each item. The PE that pushed the item gets the
    /// reply in `receive`, with the PE that made it. Collective.
    ///
    /// ```
    /// let world = shmem::init()?;
    /// let (mut aggregator, mut squares) = (world.aggregator()?, [0; 100]);
    /// aggregator.ask(
    ///     |outbox| (0..100).for_each(|n| outbox.push(n, n % world.n_pes())),
    ///     |n, _from| Some([n, n * n]),
    ///     |[n, square], _from| squares[n] = square,
    /// );
    /// assert_eq!(squares[12], 144);
    /// # Ok::<(), shmem::Error>(())
    /// ```
    #[track_caller]
    pub fn ask<T: Pod, R: Pod, S>(
        &mut self,
        send: impl FnOnce(&mut Outbox<T>) -> S,
        mut answer: impl FnMut(T, usize) -> Option<R>,
        mut receive: impl FnMut(R, usize),
    ) -> S {
        const { assert!(size_of::<R>() > 0, "a reply must have a size") };
        let answer = |items: &[T], from, replies: &mut [R]| {
            let answers = items.iter().filter_map(|&item| answer(item, from));
            answers.fold(0, |count, reply| {
                replies[count] = reply;
                count + 1
            })
        };
        let receive = |replies: &[R], from| replies.iter().for_each(|&reply| receive(reply, from));
        let mut handlers = Batches::new(answer, receive);
        self.begin(Site::here("ask"), Kind::Round, Element::of::<T>(), &mut handlers).run(send)
    }

    /// Starts a round, which [`Outbox::end`] must end.
    #[track_caller]
    pub(crate) fn begin<'round, T: Pod, R: Pod>(
        &'round mut self,
        site: Site,
        kind: Kind,
        element: Element,
        handlers: &'round mut Batches<
            T,
            R,
            impl FnMut(&[T], usize, &mut [R]) -> usize,
            impl FnMut(&[R], usize),
        >,
    ) -> Outbox<'round, T> {
        const { assert!(size_of::<T>() > 0, "an item must have a size") };
        const { assert!(align_of::<T>() <= ALIGN && align_of::<R>() <= ALIGN, "the alignment is too large") };
        self.engine
            .begin(site, Round { kind, element, item_size: size_of::<T>(), reply_size: size_of::<R>() });
        Outbox { engine: &mut self.engine, handler: handlers, site, item: PhantomData }
    }
}

impl<T: Pod> Outbox<'_, T> {
    /// Sends `item` to `pe`, by the end of the round. Now and then it runs the handlers, and it waits if `pe`
    /// is behind.
    ///
    /// # Panics
    /// If there is no such PE.
    #[doc(alias = "shmemx_aggregator_push")]
    #[inline(always)]
    #[track_caller]
    pub fn push(&mut self, item: T, pe: usize) {
        // SAFETY: the round is of `T`s, so the place is one.
        unsafe {
            match self.engine.try_reserve(size_of::<T>(), pe) {
                Some(place) => place.cast::<T>().write(item),
                None => Self::push_slowly(self.engine, self.handler, [item], pe),
            }
        }
    }

    /// It takes a copy of the item along, so that the caller's loop keeps its own in registers.
    #[cold]
    #[inline(never)]
    #[track_caller]
    fn push_slowly(engine: &mut Engine, handler: &mut dyn Handler, [item]: [T; 1], pe: usize) {
        // SAFETY: as for `push`.
        unsafe { engine.reserve("push", size_of::<T>(), pe, handler).cast::<T>().write(item) };
    }

    /// Handles what has arrived. A PE that computes for long between pushes calls it to keep others going.
    #[doc(alias = "shmemx_aggregator_poll")]
    pub fn poll(&mut self) {
        self.engine.poll("poll", self.handler);
    }

    fn run<S>(mut self, send: impl FnOnce(&mut Self) -> S) -> S {
        let result = send(&mut self);
        self.end();
        result
    }

    /// Ends the round.
    pub(crate) fn end(self) {
        self.engine.end(self.site, self.handler);
        mem::forget(self);
    }
}

/// Only a panic drops one. The other PEs could never end a round that this one has unwound out of.
impl<T> Drop for Outbox<'_, T> {
    fn drop(&mut self) {
        raw::exit::unwound();
    }
}

/// A [`Handler`] made of two closures on typed batches. Without replies, `R` is `()`.
pub(crate) struct Batches<T, R, I, P> {
    items: I,
    replies: P,
    types: PhantomData<(T, R)>,
}

impl<T, R, I: FnMut(&[T], usize, &mut [R]) -> usize, P: FnMut(&[R], usize)> Batches<T, R, I, P> {
    pub fn new(items: I, replies: P) -> Self {
        Batches { items, replies, types: PhantomData }
    }
}

impl<T: Pod, R: Pod, I, P> Handler for Batches<T, R, I, P>
where
    I: FnMut(&[T], usize, &mut [R]) -> usize,
    P: FnMut(&[R], usize),
{
    fn items(&mut self, items: &[u8], _: usize, from: usize, replies: &mut [u8]) -> usize {
        let replies = if size_of::<R>() == 0 { &mut [] } else { bytemuck::cast_slice_mut(replies) };
        (self.items)(bytemuck::cast_slice(items), from, replies)
    }

    fn replies(&mut self, replies: &[u8], _: usize, from: usize) {
        (self.replies)(bytemuck::cast_slice(replies), from);
    }
}

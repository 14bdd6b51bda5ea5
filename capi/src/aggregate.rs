//! The `shmemx_aggregator_` routines.

use crate::Name;
use crate::handle::invalid;
use crate::memory::block_or_null;
use crate::route::rank;
use shmem::raw::{self, Element, Handler, Kind, Round, Site, copy};
use std::cell::{RefCell, RefMut};
use std::ffi::{c_int, c_void};
use std::{ptr, slice};

/// `shmemx_item_handler_t`
pub type ItemHandler = Option<unsafe extern "C" fn(*mut c_void, *const u8, usize, c_int, *mut u8) -> usize>;
/// `shmemx_reply_handler_t`
pub type ReplyHandler = Option<unsafe extern "C" fn(*mut c_void, *const u8, usize, c_int)>;

/// `shmemx_aggregator_t`. The cell catches a handler that calls back in.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Aggregator(*mut RefCell<State>);

struct State {
    engine: raw::Aggregator,
    rings: *mut u8,
    /// These are of the latest round.
    item_size: usize,
    callbacks: Callbacks,
}

struct Callbacks {
    items: ItemHandler,
    replies: ReplyHandler,
    arg: *mut c_void,
}

impl Handler for Callbacks {
    fn items(&mut self, items: &[u8], count: usize, from: usize, replies: &mut [u8]) -> usize {
        let replies = if replies.is_empty() { ptr::null_mut() } else { replies.as_mut_ptr() };
        // SAFETY: the promise made to `begin`.
        unsafe {
            self.items.expect("`begin` checks")(self.arg, items.as_ptr(), count, from as c_int, replies)
        }
    }

    fn replies(&mut self, replies: &[u8], count: usize, from: usize) {
        // SAFETY: the promise made to `begin`.
        unsafe { self.replies.expect("`begin` checks")(self.arg, replies.as_ptr(), count, from as c_int) };
    }
}

impl Aggregator {
    #[inline(always)]
    unsafe fn state<'a>(self, name: Name) -> RefMut<'a, State> {
        // SAFETY: the caller's promise.
        let state = unsafe { self.0.as_ref() }.unwrap_or_else(|| invalid(name, "aggregator is NULL"));
        state.try_borrow_mut().unwrap_or_else(|_| reentered(name))
    }
}

#[cold]
fn reentered(name: Name) -> ! {
    panic!(
        "{name}: a handler may not use its own aggregator; reply instead, or keep the item for the next round"
    )
}

pub unsafe fn create(name: Name, buffer_size: usize, aggregator: *mut Aggregator) -> c_int {
    let (runtime, site, mut rings) = (raw::runtime(name), Site::named(name), ptr::null_mut());
    // SAFETY: the caller's promise, and only the engine learns of the block.
    unsafe {
        let engine = raw::Aggregator::new(runtime.world(), site, buffer_size, |len, align| {
            runtime.allocate(site, Element::UNTYPED, len, align, true).inspect(|&block| rings = block)
        });
        let callbacks = Callbacks { items: None, replies: None, arg: ptr::null_mut() };
        let state = engine.map(|engine| RefCell::new(State { engine, rings, item_size: 0, callbacks }));
        let state = block_or_null(name, state.map(|state| Box::into_raw(Box::new(state)).cast()));
        aggregator.write(Aggregator(state.cast()));
        state.is_null().into()
    }
}

pub unsafe fn destroy(name: Name, aggregator: Aggregator) {
    if aggregator.0.is_null() {
        return;
    }
    // SAFETY: the caller's promise, and `create` made the box.
    unsafe {
        aggregator.state(name).engine.expect_no_round(name);
        raw::runtime(name).free(Site::named(name), Box::from_raw(aggregator.0).into_inner().rings);
    }
}

pub unsafe fn begin(
    name: Name,
    aggregator: Aggregator,
    (item_size, items): (usize, ItemHandler),
    (reply_size, replies): (usize, ReplyHandler),
    arg: *mut c_void,
) {
    assert!(items.is_some(), "{name}: on_items is NULL; pass a function");
    assert!(
        replies.is_some() == (reply_size > 0),
        "{name}: reply_size is {reply_size}, so on_replies must {}",
        if reply_size > 0 { "be a function" } else { "be NULL" }
    );
    // SAFETY: the caller's promise.
    let state = &mut *unsafe { aggregator.state(name) };
    let round = Round { kind: Kind::Round, element: Element::UNTYPED, item_size, reply_size };
    state.engine.begin(Site::named(name), round);
    (state.item_size, state.callbacks) = (item_size, Callbacks { items, replies, arg });
}

#[inline(always)]
pub unsafe fn push(name: Name, aggregator: Aggregator, item: *const c_void, pe: c_int) {
    // SAFETY: the caller's promise, and the size is the round's.
    unsafe {
        let mut state = aggregator.state(name);
        let size = state.item_size;
        match state.engine.try_reserve(size, rank(pe)) {
            Some(place) => copy::unshared(place, item.cast(), size),
            None => push_slowly(name, state, item.cast(), rank(pe)),
        }
    }
}

/// The handlers may change or free the caller's item, so it is copied before they run.
#[cold]
#[inline(never)]
unsafe fn push_slowly(name: Name, mut state: RefMut<State>, item: *const u8, pe: usize) {
    let State { engine, item_size, callbacks, .. } = &mut *state;
    // SAFETY: as for `push`.
    unsafe {
        let item = slice::from_raw_parts(item, *item_size).to_vec();
        copy::unshared(engine.reserve(name, item.len(), pe, callbacks), item.as_ptr(), item.len());
    }
}

pub unsafe fn poll(name: Name, aggregator: Aggregator) {
    // SAFETY: the caller's promise.
    let state = &mut *unsafe { aggregator.state(name) };
    state.engine.poll(name, &mut state.callbacks);
}

pub unsafe fn end(name: Name, aggregator: Aggregator) {
    // SAFETY: the caller's promise.
    let state = &mut *unsafe { aggregator.state(name) };
    state.engine.end(Site::named(name), &mut state.callbacks);
}

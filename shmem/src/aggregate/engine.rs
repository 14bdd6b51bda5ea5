//! Aggregation on bytes: rounds, back-pressure, forwarding and the end.
//!
//! Every link exists twice, once for items and once for replies. In that order and by stage, a link waits
//! only for room in later ones, and the last ones wait for nothing. Whoever waits serves all of its
//! links, so there is no deadlock.
//!
//! A round ends in the same order. A PE marks a link's last block once all that could still feed it has
//! ended, so when its own links have ended, nothing more can be on its way to it.

use super::link::{ALIGN, Arrival, Layout, Link, TAG};
use super::ring::SLOTS;
use super::routes::{Routes, Stage};
use crate::Result;
use crate::raw::{Call, Element, Kind, Site, Team, copy};
use bytemuck::{Pod, Zeroable};
use spml::wait::{self, WaitKind};
use std::slice;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// By default, the blocks that a PE fills total this much, so that they stay in its cache.
const FILLING: usize = 256 << 10;
/// The least and the greatest default size of a block.
const DEFAULT_BLOCKS: (usize, usize) = (4 << 10, 32 << 10);
const LARGEST_BLOCK: usize = 16 << 20;

/// How many aggregators there have been. It is the same on all PEs.
static CREATED: AtomicU32 = AtomicU32::new(0);

/// What a PE does with the bytes that it receives. A batch is never empty, and is aligned for its type.
pub trait Handler {
    /// Handles `count` items that `from` pushed. `replies` has room for one reply to each, and is empty in a
    /// round without replies. Returns how many it wrote.
    fn items(&mut self, items: &[u8], count: usize, from: usize, replies: &mut [u8]) -> usize;

    /// Handles `count` replies that `from` made.
    fn replies(&mut self, replies: &[u8], count: usize, from: usize);
}

/// What all PEs must agree on for a round.
#[derive(Clone, Copy, Debug)]
pub struct Round {
    /// What the round is for.
    pub kind: Kind,
    /// The type of the items.
    pub element: Element,
    /// The size of an item.
    pub item_size: usize,
    /// The size of a reply, or zero if there are none.
    pub reply_size: usize,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(128))]
struct Line([u8; ALIGN]);

/// One PE's part of an aggregator. Misuse panics.
pub struct Engine {
    /// Those for items and then those for replies, each in the order of [`Routes::ends`].
    links: Box<[Link]>,
    routes: Routes,
    round: Option<Round>,
    number: u32,
    block: usize,
    world: &'static Team,
    /// The links' own blocks.
    _staging: Vec<Line>,
}

impl Engine {
    /// Makes an aggregator whose blocks have `buffer_size` bytes, or a size that suits the job if that is
    /// zero. `allocate` is told a size and an alignment. Collective.
    ///
    /// # Safety
    /// `allocate` must return zeroed symmetric memory, ending with a barrier. Nothing else may touch that until
    /// the engine's last round has ended. The calls that are collective are so on `world`.
    #[track_caller]
    pub unsafe fn new(
        world: &'static Team,
        site: Site,
        buffer_size: usize,
        allocate: impl FnOnce(usize, usize) -> Result<*mut u8>,
    ) -> Result<Engine> {
        assert!(
            buffer_size <= LARGEST_BLOCK,
            "{}: buffers of {buffer_size} bytes are too large; use at most {LARGEST_BLOCK}",
            site.name
        );
        world.sync(Call::new(site, Kind::Aggregator, buffer_size, 0));
        let (context, fabric) = (world.context(), world.context().fabric());
        let routes = Routes::new(fabric.my_pe(), fabric.n_pes(), |pe| fabric.node_of(pe));
        let default = (FILLING / routes.rings).clamp(DEFAULT_BLOCKS.0, DEFAULT_BLOCKS.1);
        let block = if buffer_size == 0 { default } else { buffer_size }.next_multiple_of(ALIGN);
        let layout = Layout { rings: routes.rings, block };
        let at = allocate(layout.len().saturating_mul(2), ALIGN)?.addr() - fabric.own_window().addr();

        let mut staging = bytemuck::zeroed_vec::<Line>(2 * routes.ends.len() * (block / ALIGN));
        let ends =
            [at, at + layout.len()].into_iter().flat_map(|at| routes.ends.iter().map(move |&end| (at, end)));
        let blocks = staging.as_mut_ptr().cast::<u8>();
        // SAFETY: the caller's promise, and each link gets its own block of `staging`.
        let link =
            |(index, (at, end))| unsafe { Link::new(context, end, layout, at, blocks.add(index * block)) };
        let (links, number) = (ends.enumerate().map(link).collect(), CREATED.fetch_add(1, Relaxed) + 1);
        Ok(Engine { links, routes, round: None, number, block, world, _staging: staging })
    }

    /// Starts a round. Collective.
    #[track_caller]
    pub fn begin(&mut self, site: Site, round: Round) {
        let (name, Round { item_size, reply_size, .. }, limit) = (site.name, round, self.block - TAG);
        self.expect_no_round(name);
        assert!(
            (1..=limit).contains(&item_size) && reply_size <= limit,
            "{name}: items of {item_size} bytes with replies of {reply_size} do not suit this aggregator; \
             use sizes from 1 to {limit}, or make one with larger buffers"
        );
        let detail = u64::from(self.number) << 32 | reply_size as u64;
        self.world.sync(Call::new(site, round.kind, item_size, detail).of(round.element));
        let (items, replies) = self.links.split_at_mut(self.routes.ends.len());
        items.iter_mut().for_each(|link| link.open(item_size));
        replies.iter_mut().filter(|_| reply_size > 0).for_each(|link| link.open(reply_size));
        self.round = Some(round);
    }

    /// The place for one more item to `pe`, if there is room now. The caller fills it before its next call.
    ///
    /// # Safety
    /// If a round is under way, `size` must be that of its items.
    #[inline(always)]
    pub unsafe fn try_reserve(&mut self, size: usize, pe: usize) -> Option<*mut u8> {
        // SAFETY: the routes name links, and a straight one is direct. Its block is not full.
        unsafe {
            if pe < self.routes.straight {
                let link = self.links.get_unchecked_mut(pe);
                return (!link.is_full()).then(|| link.append_untagged(size));
            }
            let hop = *self.routes.first_hops.get(pe)?;
            let link = self.links.get_unchecked_mut(hop.link as usize);
            (!link.is_full()).then(|| link.append(size, hop.tag))
        }
    }

    /// As [`Engine::try_reserve`], but it makes room, and handles what arrives meanwhile.
    ///
    /// # Safety
    /// The same.
    #[inline(never)]
    #[track_caller]
    pub unsafe fn reserve(
        &mut self,
        call: &'static str,
        size: usize,
        pe: usize,
        handler: &mut dyn Handler,
    ) -> *mut u8 {
        self.expect_round(call);
        let index = self.routes.first_hops[self.world.context().world_pe(call, pe)].link as usize;
        self.links[index].make_room();
        self.serve(handler);
        let peer = self.links[index].end.peer;
        let describe = || format!("{call}, waiting for PE {peer} to take its items");
        while !self.links[index].make_room() {
            wait::described(Some(WaitKind::Collective), &describe, || {
                self.serve(handler) | self.links[index].make_room()
            });
        }
        // SAFETY: the caller's promise.
        unsafe { self.try_reserve(size, pe) }.expect("the link has room")
    }

    /// Handles and forwards what has arrived, without waiting.
    pub fn poll(&mut self, call: &'static str, handler: &mut dyn Handler) {
        self.expect_round(call);
        if !self.serve(handler) {
            wait::relax();
        }
    }

    /// Ends the round, and returns when every PE has handled all its items and replies. Collective.
    pub fn end(&mut self, site: Site, handler: &mut dyn Handler) {
        self.expect_round(site.name);
        let describe = || format!("the end of a round of aggregation ({}{})", site.name, site.place());
        while self.links.iter().any(|link| !(link.closed && link.ended)) {
            wait::described(Some(WaitKind::Collective), &describe, || self.close() | self.serve(handler));
        }
        self.round = None;
        self.world.barrier(Call::new(site, Kind::RoundEnd, 0, self.number.into()));
    }

    /// Panics if a round is under way.
    pub fn expect_no_round(&self, call: &'static str) {
        assert!(self.round.is_none(), "{call}: a round is under way on this aggregator; end it first");
    }

    fn expect_round(&self, call: &'static str) {
        assert!(self.round.is_some(), "{call}: no round is under way on this aggregator; begin one first");
    }

    /// Sends the last block of each link that nothing can feed any more. Returns whether it sent any.
    fn close(&mut self) -> bool {
        let per_half = self.routes.ends.len();
        // Down links feed no direct one in their own half.
        let rank = |index: usize, link: &Link| (index / per_half, link.end.stage.min(Stage::Down));
        let feeding = self.links.iter().enumerate().find(|(_, link)| !link.ended);
        let (feeding, mut sent) = (feeding.map(|(index, link)| rank(index, link)), false);
        for (index, link) in self.links.iter_mut().enumerate().filter(|(_, link)| !link.closed) {
            sent |= feeding.is_none_or(|feeding| rank(index, link) <= feeding) && link.send(true);
        }
        sent
    }

    /// Deals with what has arrived, as far as there is room. Returns whether anything moved.
    fn serve(&mut self, handler: &mut dyn Handler) -> bool {
        let mut moved = false;
        for index in 0..self.links.len() {
            // The bound keeps a busy peer from starving the others.
            for _ in 0..SLOTS {
                let link = &self.links[index];
                let Some(arrival) = (!link.ended).then(|| link.arrival()).flatten() else { break };
                let count = match link.end.stage {
                    Stage::Over | Stage::Across => self.forward(index, arrival),
                    Stage::Down | Stage::Direct => self.deliver(index, arrival, handler),
                };
                let finished = self.links[index].advance(arrival, count);
                moved |= finished || count > 0;
                if !finished {
                    break;
                }
            }
        }
        moved
    }

    /// Moves items to their next links. Returns how many there was room for.
    fn forward(&mut self, index: usize, arrival: Arrival) -> usize {
        let (Link { end, size, .. }, per_half) = (&self.links[index], self.routes.ends.len());
        let (end, size, half) = (*end, *size, &mut self.links[index / per_half * per_half..]);
        // SAFETY: an arrival on such a link has that many tags.
        let tags = unsafe { slice::from_raw_parts(arrival.tags, arrival.count) };
        for (done, &tag) in tags.iter().enumerate() {
            let hop = self.routes.next_hop(end, tag);
            let link = &mut half[hop.link as usize];
            if !link.make_room() {
                return done;
            }
            // SAFETY: there is room, and the links of one half have items of one size.
            unsafe { copy::unshared(link.append(size, hop.tag), arrival.items.add(done * size), size) };
        }
        arrival.count
    }

    /// Gives the handler each run of items from one PE. Returns how many there was room to reply to.
    fn deliver(&mut self, index: usize, arrival: Arrival, handler: &mut dyn Handler) -> usize {
        let (peer, size, per_half) =
            (self.links[index].end.peer, self.links[index].size, self.routes.ends.len());
        // SAFETY: the peer leaves the slot alone until `advance`.
        let (items, tags) = unsafe {
            let tags = (!arrival.tags.is_null()).then(|| slice::from_raw_parts(arrival.tags, arrival.count));
            (slice::from_raw_parts(arrival.items, arrival.count * size), tags)
        };
        let mut done = 0;
        while done < arrival.count {
            let (from, run) = tags.map_or((peer, arrival.count - done), |tags| {
                (tags[done] as usize, tags[done..].iter().take_while(|&&tag| tag == tags[done]).count())
            });
            let first = |count: usize| &items[done * size..][..count * size];
            done += if index >= per_half {
                handler.replies(first(run), run, from);
                run
            } else if self.round.is_some_and(|round| round.reply_size == 0) {
                handler.items(first(run), run, from, &mut []);
                run
            } else {
                let hop = self.routes.first_hops[from];
                let back = &mut self.links[per_half + hop.link as usize];
                if !back.make_room() {
                    break;
                }
                back.append_with(run, hop.tag, |count, replies| {
                    handler.items(first(count), count, from, replies)
                })
            };
        }
        done
    }
}

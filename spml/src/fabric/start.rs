//! Start-up: from a launched process to a [`Fabric`].

use super::{Fabric, Placement};
use crate::error::agree;
use crate::net::{self, Reach};
use crate::{Bytes, Error, Options, Result, wait};
use bytemuck::{Pod, Zeroable};
use memheap::{Globals, Layout, NodeMemory, STEP, Segments, UNMAPPED};
use pmi::{JoinOptions, Joining, Status};
use rustix::thread::{CpuSet, sched_getaffinity};
use std::sync::atomic::AtomicUsize;

/// The addresses that the default heap leaves for the program's own use.
const SPARE_ADDRESSES: usize = 1 << 30;
/// The same for a heap of a size that the user chose.
const LEAST_SPARE_ADDRESSES: usize = 128 << 20;

/// What each PE tells the others first.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Census {
    /// The cores that it may run on, with their numbers taken modulo 256.
    cores: [u64; 4],
    /// `usize::MAX` if there is no limit.
    node_size: usize,
    globals_len: usize,
    /// Nonzero if it has globals that cannot move.
    globals_stuck: usize,
    /// Makes the size a multiple of 8 on every target.
    _padding: usize,
}

/// What the census comes to.
struct Plan {
    placement: Placement,
    pes_on_host: usize,
    /// Only if the host has more PEs than cores.
    home_core: Option<usize>,
    cores: usize,
    globals_len: usize,
    globals_move: bool,
}

impl Fabric {
    /// Joins the job, maps the node's memory and opens the network. It is collective, and is called once
    /// in a process. With `symmetric_globals`, the executable's globals become a segment. `status` answers
    /// when the job asks what this PE is doing. `confer` runs the caller's own start-up collectives.
    pub fn start(
        options: &Options,
        symmetric_globals: bool,
        status: fn() -> Status,
        confer: impl FnOnce(&mut Joining) -> Result<()>,
    ) -> Result<&'static Fabric> {
        let mut joining = Joining::join(&JoinOptions {
            interface: options.interface.clone(),
            link_timeout: options.link_timeout,
        })?;
        let globals = symmetric_globals.then(Globals::find);
        let plan = take_census(&mut joining, options, globals.as_ref())?;
        let layout = agree_on_layout(&mut joining, options, &plan)?;
        let memory = share_memory(&mut joining, layout, &plan.placement)?;
        let placed =
            globals.as_ref().map(|globals| place_globals(globals, plan.globals_move, layout, &memory));
        let start = agree(&mut joining, placed.transpose())?;

        let segments: &'static Segments = Box::leak(Box::default());
        let reach = match plan.placement.is_one_node() {
            true => (!plan.globals_move && joining.size() > 1).then_some(Reach::Local),
            false => Some(Reach::Network),
        };
        let network = reach.map(|reach| net::open(&mut joining, segments, options, reach)).transpose()?;
        let globals =
            globals.zip(start).map(|(globals, start)| segments.push(start, globals.len, globals.base));
        let registered = network.zip(globals).map(|(network, segment)| network.register(segment));
        agree(&mut joining, registered.transpose())?;

        let fabric: &'static Fabric = Box::leak(Box::new(Fabric {
            me: joining.rank(),
            placement: plan.placement,
            shared_cores: plan.home_core.map(|_| plan.cores),
            layout,
            memory,
            segments,
            globals,
            heap_len: AtomicUsize::new(0),
            arena_end: AtomicUsize::new(layout.arena_start()),
            network,
            pmi_calls: joining.pmi_calls(),
        }));
        let (file, position) = fabric.memory.position(0);
        // SAFETY: that is the heap's mapping, its accessible length and its place in the file.
        unsafe {
            memheap::private_in_children(fabric.own_window(), layout.heap, &fabric.heap_len, file, position)
        }
        .map_err(Error::system("prepare the heap for fork"))?;
        confer(&mut joining)?;
        wait::configure(plan.home_core, network);
        joining.watch(status)?;
        Ok(fabric)
    }
}

fn take_census(joining: &mut Joining, options: &Options, globals: Option<&Globals>) -> Result<Plan> {
    let allowed = sched_getaffinity(None).map_err(Error::system("read the CPU affinity"))?;
    let (allowed, mut cores) =
        (Vec::from_iter((0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core))), [0; 4]);
    allowed.iter().for_each(|core| cores[core / 64 % 4] |= 1 << (core % 64));
    let all = joining.allgather(Census {
        cores,
        node_size: options.node_size.unwrap_or(usize::MAX),
        globals_len: globals.map_or(0, |globals| globals.len),
        globals_stuck: globals.is_some_and(|globals| !globals.movable).into(),
        _padding: 0,
    })?;

    let (me, hosts) = (joining.rank(), joining.hosts());
    let on_host: Vec<_> = (0..all.len()).filter(|&pe| hosts.host_of(pe) == hosts.host_of(me)).collect();
    let host_cores =
        (0..cores.len()).map(|word| on_host.iter().fold(0, |used, &pe| used | all[pe].cores[word]));
    let node_size = all.iter().map(|pe| pe.node_size).min();
    let oversubscribed = on_host.len() > host_cores.map(u64::count_ones).sum::<u32>() as usize;
    Ok(Plan {
        placement: Placement::new(me, all.len(), node_size, |pe| hosts.host_of(pe)),
        pes_on_host: on_host.len(),
        cores: allowed.len(),
        home_core: oversubscribed.then(|| allowed[on_host.partition_point(|&pe| pe < me) % allowed.len()]),
        globals_len: all.iter().map(|pe| pe.globals_len).max().unwrap_or(0),
        globals_move: all.iter().all(|pe| pe.globals_stuck == 0),
    })
}

/// The layout with the largest heap that every PE can have.
fn agree_on_layout(joining: &mut Joining, options: &Options, plan: &Plan) -> Result<Layout> {
    let (pes, globals) =
        (plan.placement.neighbours().len(), if plan.globals_move { plan.globals_len } else { 0 });
    let share = || memheap::memory_budget() / plan.pes_on_host as u64 / STEP as u64 * STEP as u64;
    let (wanted, spare) =
        options.heap_size.map_or_else(|| (share(), SPARE_ADDRESSES), |size| (size, LEAST_SPARE_ADDRESSES));
    let largest = Layout::largest(wanted, globals, pes, spare).map_or(0, |layout| layout.heap);
    let fits = largest as u64 >= options.heap_size.unwrap_or(0).max(1);
    // Each process has its libraries elsewhere, so the advice leaves a margin for other PEs and later runs.
    let advice = (largest - largest / 16) / STEP * STEP;
    let refusal = Error::AddressSpace { wanted: Bytes(wanted), pes, largest: Bytes(advice as u64) };
    agree(joining, if fits { Ok(()) } else { Err(refusal) })?;
    let heap = joining.allgather(largest)?.into_iter().min();
    Ok(heap.and_then(|heap| Layout::new(heap, globals)).expect("a smaller heap fits too"))
}

fn share_memory(joining: &mut Joining, layout: Layout, placement: &Placement) -> Result<NodeMemory> {
    let (leader, pes) = (placement.neighbours()[0], placement.neighbours().len());
    let place = placement.place_of(joining.rank()).expect("a PE is on its own node");
    let created = (place == 0).then(|| NodeMemory::create_file(layout, pes)).transpose();
    let created = agree(joining, created.map_err(Error::system("create the node's memory")))?;
    let file = joining.share(leader, pes - 1, created)?;
    agree(joining, NodeMemory::map(file, layout, pes, place).map_err(Error::system("map the node's memory")))
}

/// Returns their symmetric offset.
fn place_globals(globals: &Globals, movable: bool, layout: Layout, memory: &NodeMemory) -> Result<usize> {
    let start = if movable { layout.globals_start() } else { UNMAPPED };
    if movable {
        let (file, position) = memory.position(start);
        // SAFETY: the place is this PE's own and unused, and no thread that writes globals is running.
        let moved = memory
            .open(start..start + layout.globals)
            .and_then(|()| unsafe { globals.move_onto(file, position) });
        moved.map_err(Error::system("move the globals to shared memory"))?;
    }
    Ok(start)
}

//! Checking a pointer and a count, and turning them into a symmetric offset and a size.

use super::runtime;
use memheap::Region;
use spml::{Fabric, Strides};

/// The heap and the globals, the higher first, so that choosing between them takes no branch.
static REGIONS: [Region; 2] = [const { Region::new() }; 2];

/// Makes the heap as it now is, and the globals, translate. With `None`, nothing does.
pub(super) fn publish(fabric: Option<&Fabric>) {
    let heap = fabric.map(|fabric| (fabric.own_window(), fabric.heap_len(), 0));
    let globals = fabric.and_then(Fabric::globals).map(|globals| (globals.base, globals.len, globals.start));
    let mut extents = [heap, globals].map(Option::unwrap_or_default);
    extents.sort_unstable_by(|a, b| b.cmp(a));
    for (region, (base, len, start)) in REGIONS.iter().zip(extents) {
        region.set(base, len, start);
    }
}

/// The offset of `len` symmetric bytes. It gives `Some` only while the runtime is initialized.
#[inline(always)]
pub fn try_locate(address: *const u8, len: usize) -> Option<usize> {
    REGIONS[usize::from(REGIONS[0].starts_above(address))].offset_of(address, len)
}

/// A symmetric offset, in words that are the same on every PE, as its address is not.
pub(super) fn describe(fabric: &Fabric, at: usize) -> String {
    match fabric.globals().and_then(|globals| Some(globals.base.addr() + at.checked_sub(globals.start)?)) {
        Some(address) => format!("the global at {:#x}", address - load_bias()),
        None => format!("heap offset {at}"),
    }
}

/// How far the executable lies from the addresses in its symbol table.
fn load_bias() -> usize {
    unsafe extern "C" fn first(
        object: *mut libc::dl_phdr_info,
        _: usize,
        bias: *mut libc::c_void,
    ) -> libc::c_int {
        // SAFETY: the loader passes a valid record, and `bias` is the variable below.
        unsafe { *bias.cast() = (*object).dlpi_addr as usize };
        1
    }
    let mut bias = 0usize;
    // SAFETY: the callback writes only `bias`. The executable comes first, and its answer ends the walk.
    unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut bias).cast()) };
    bias
}

/// The offset of `len` symmetric bytes, for the routine `call`. No bytes may have any address. If it
/// returns, the runtime is initialized.
///
/// # Panics
/// If the bytes are not all symmetric.
#[inline(always)]
pub fn locate(call: &'static str, address: *const u8, len: usize) -> usize {
    match try_locate(address, len) {
        Some(at) => at,
        None if len == 0 && runtime::is_initialized() => 0,
        None => refuse(call, address, len),
    }
}

/// As [`locate`], and the address must be a multiple of `align`.
#[inline(always)]
pub fn locate_aligned(call: &'static str, address: *const u8, len: usize, align: usize) -> usize {
    if !address.addr().is_multiple_of(align) && len > 0 {
        misaligned(call, address, align);
    }
    locate(call, address, len)
}

/// As [`locate`], for the blocks of `strides` at `stride`.
#[inline]
pub fn locate_strided(call: &'static str, address: *const u8, strides: Strides, stride: usize) -> usize {
    locate(call, address, strides.span(stride).unwrap_or(usize::MAX))
}

/// The size of `count` elements of `size` bytes.
///
/// # Panics
/// If no object can be that large.
#[inline(always)]
#[track_caller]
pub fn byte_len(call: &'static str, count: usize, size: usize) -> usize {
    if count > isize::MAX as usize / size.max(1) {
        too_large(call, count, size);
    }
    count * size
}

/// The shape of `count` blocks of `block` elements of `size` bytes, with strides in elements.
///
/// # Panics
/// If a stride is less than a block, or either side is larger than any object.
#[inline(always)]
#[track_caller]
pub fn byte_strides(
    call: &'static str,
    dest: isize,
    source: isize,
    block: usize,
    count: usize,
    size: usize,
) -> Strides {
    if block == 0 || count == 0 {
        return Strides { dest: 0, source: 0, block: 0, count: 0 };
    }
    let bytes =
        |stride: isize| usize::try_from(stride).ok().filter(|&stride| stride >= block)?.checked_mul(size);
    let strides = bytes(dest).zip(bytes(source)).map(|(dest, source)| Strides {
        dest,
        source,
        block: block * size,
        count,
    });
    match strides.filter(|strides| {
        strides.span(strides.dest.max(strides.source)).is_some_and(|span| span <= isize::MAX as usize)
    }) {
        Some(strides) => strides,
        None => panic!(
            "{call}: strides of {dest} (dest) and {source} (source) are not valid for {count} blocks; \
             each must be at least the block's {block} elements, and the whole must fit in memory"
        ),
    }
}

#[cold]
fn refuse(call: &'static str, address: *const u8, len: usize) -> ! {
    let fabric = runtime::context(call).fabric();
    match REGIONS.iter().find_map(|region| region.room_at(address).zip(region.offset_of(address, 1))) {
        Some((room, at)) => {
            let name = if at < fabric.heap_len() { "symmetric heap" } else { "globals" };
            panic!("{call}: {len} bytes at {address:p} run past the end of the {name}, {room} bytes on")
        }
        None => panic!(
            "{call}: address {address:p} is not symmetric; use memory from shmem_malloc, \
             or a global or static variable of the executable"
        ),
    }
}

#[cold]
fn misaligned(call: &'static str, address: *const u8, align: usize) -> ! {
    runtime::context(call);
    panic!("{call}: address {address:p} is misaligned; it must be a multiple of {align}")
}

#[cold]
#[track_caller]
fn too_large(call: &'static str, count: usize, size: usize) -> ! {
    panic!("{call}: {count} elements of {size} bytes exceed the limit of {} bytes", isize::MAX)
}

//! Where the executable's globals are, from its program headers.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::{fs, slice};

use rustix::param::page_size;

/// The pages of one loaded segment.
pub struct Span {
    pub pages: Range<usize>,
    /// Pages from this address on started as zeros, rather than coming from the executable's file.
    pub zeros_from: usize,
    pub writable: bool,
}

/// The executable's segments from the first writable one to the last, in order of address, less the
/// pages that are made read-only after relocation.
#[derive(Default)]
pub struct Image {
    pub spans: Vec<Span>,
    /// Whether the C library is in another file.
    pub dynamic: bool,
}

impl Image {
    pub fn of_executable() -> Image {
        unsafe extern "C" fn first(object: *mut libc::dl_phdr_info, _: usize, image: *mut c_void) -> c_int {
            // SAFETY: the loader describes an object, and `image` is the one passed below.
            unsafe { *image.cast() = Image::of(&*object) };
            1
        }
        let mut image = Image::default();
        // SAFETY: `first` gets an `Image`, and stops at the first object, which is the executable.
        unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut image).cast()) };
        image
    }

    /// # Safety
    ///
    /// `object` must come from the loader.
    #[allow(clippy::cast_possible_truncation, reason = "ELF addresses are as wide as pointers")]
    unsafe fn of(object: &libc::dl_phdr_info) -> Image {
        // SAFETY: the loader gives the headers' address and number.
        let headers = unsafe { slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
        let of_type = |kind| headers.iter().filter(move |header| header.p_type == kind);
        let address = |linked| object.dlpi_addr.wrapping_add(linked) as usize;
        let down = |address| address / page_size() * page_size();
        let up = |address: usize| address.next_multiple_of(page_size());

        // The loader protects whole pages only, so the one on which this part ends stays writable.
        let relro = of_type(libc::PT_GNU_RELRO).next().map_or(0..0, |header| {
            down(address(header.p_vaddr))..down(address(header.p_vaddr + header.p_memsz))
        });
        let mut spans: Vec<_> = of_type(libc::PT_LOAD)
            .filter(|header| header.p_flags & libc::PF_R != 0)
            .map(|header| {
                let start = down(address(header.p_vaddr));
                let start = if relro.contains(&start) { relro.end } else { start };
                Span {
                    pages: start..up(address(header.p_vaddr + header.p_memsz)),
                    zeros_from: up(address(header.p_vaddr + header.p_filesz)).max(start),
                    writable: header.p_flags & libc::PF_W != 0,
                }
            })
            .filter(|span| !span.pages.is_empty())
            .skip_while(|span| !span.writable)
            .collect();
        while spans.pop_if(|span| !span.writable).is_some() {}
        Image { spans, dynamic: of_type(libc::PT_INTERP).next().is_some() }
    }

    /// Whether the writable spans are still ordinary private memory. A program may have made a guard
    /// page or code of some global array, or mapped a file over it.
    pub fn is_as_loaded(&self) -> bool {
        let Ok(maps) = fs::read("/proc/self/maps") else { return false };
        let unusual = |line: &str| {
            let (start, rest) = line.split_once('-')?;
            let (end, rest) = rest.split_once(' ')?;
            let pages = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
            (!rest.starts_with("rw-p")).then_some(pages)
        };
        String::from_utf8_lossy(&maps).lines().filter_map(unusual).all(|pages| {
            let mut writable = self.spans.iter().filter(|span| span.writable);
            writable.all(|span| pages.end <= span.pages.start || span.pages.end <= pages.start)
        })
    }

    pub fn range(&self) -> Range<usize> {
        self.spans
            .first()
            .zip(self.spans.last())
            .map_or(0..0, |(first, last)| first.pages.start..last.pages.end)
    }
}

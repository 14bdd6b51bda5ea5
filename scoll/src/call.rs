//! What a PE called, in a form that other PEs can compare and describe.

use crate::op::LongDouble;
use bytemuck::{Pod, Zeroable};
use num_complex::Complex;
use spml::Members;
use std::any::TypeId;
use std::fmt;
use std::panic::Location;

/// Where in the program a call was made.
#[derive(Clone, Copy, Debug)]
pub struct Site {
    /// The routine, as the program spells it.
    pub name: &'static str,
    /// The file and line, which only Rust callers have.
    pub location: Option<&'static Location<'static>>,
}

impl Site {
    /// A call from C.
    #[inline]
    pub const fn named(name: &'static str) -> Site {
        Site { name, location: None }
    }

    /// A call from Rust.
    #[inline]
    #[track_caller]
    pub const fn here(name: &'static str) -> Site {
        Site { name, location: Some(Location::caller()) }
    }

    /// " at FILE:LINE", or nothing.
    pub fn place(&self) -> String {
        self.location
            .map_or_else(String::new, |location| format!(" at {}:{}", location.file(), location.line()))
    }
}

macro_rules! kinds {
    ($($kind:ident => $text:literal,)*) => {
        /// A collective. Its text says what the call's `size` and `detail` hold.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Kind {
            $(#[doc = $text] $kind,)*
        }

        const KIND_TEXTS: &[&str] = &[$($text),*];
    };
}

kinds! {
    Barrier => "a barrier",
    Broadcast => "a broadcast of {size} bytes{type} from root {detail}",
    Collect => "a collect{type}",
    Fcollect => "an fcollect of {size} bytes{type}",
    Alltoall => "an alltoall of {size} bytes{type} for each PE",
    Reduce => "{a} {op} reduction of {size} bytes{type}",
    InclusiveScan => "an inclusive {op} scan of {size} bytes{type}",
    ExclusiveScan => "an exclusive {op} scan of {size} bytes{type}",
    Split => "a team split of size {size}, start {high} and stride {low}",
    Split2d => "a 2D team split with xrange {size}",
    Allocate => "an allocation of {size} bytes{type}, aligned to {detail}",
    Reallocate => "a reallocation of the block at heap offset {detail} to {size} bytes",
    Free => "a free of the block at heap offset {detail}",
    Lend => "the start of a local scope on the array at heap offset {detail}",
    Return => "the end of a local scope on the array at heap offset {detail}",
    Aggregator => "the creation of an aggregator with buffer size {size}",
    Round => "a round on aggregator {high}, with items of {size} bytes{type} and replies of {low} bytes",
    RoundEnd => "the end of a round on aggregator {detail}",
    BlockArray => "the creation of a block array of {size} elements{type}, of {detail} bytes each",
    CyclicArray => "the creation of a cyclic array of {size} elements{type}, of {detail} bytes each",
    ArrayAdd => "an add to the distributed array{type} that has aggregator {high}",
    ArrayScatter => "a scatter to the distributed array{type} that has aggregator {high}",
    ArrayGather => "a gather from the distributed array{type} that has aggregator {high}",
    Leave => "finalize",
}

/// The type of a call's elements, as far as PEs compare it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Element(u8);

macro_rules! elements {
    ($($type:ty),*) => {
        const ELEMENT_NAMES: &[&str] = &["", $(concat!(" of ", stringify!($type))),*];

        impl Element {
            /// Bytes, or a type of the program's own.
            pub const UNTYPED: Element = Element(0);

            /// The element for `T`.
            #[inline(always)]
            pub fn of<T: 'static>() -> Element {
                let mut code = 0;
                $(
                    code += 1;
                    if TypeId::of::<T>() == TypeId::of::<$type>() {
                        return Element(code);
                    }
                )*
                Element::UNTYPED
            }
        }
    };
}

elements!(
    i8,
    i16,
    i32,
    i64,
    isize,
    u8,
    u16,
    u32,
    u64,
    usize,
    f32,
    f64,
    LongDouble,
    Complex<f32>,
    Complex<f64>
);

const OPERATORS: [&str; 8] = ["user-defined", "and", "or", "xor", "min", "max", "sum", "prod"];

/// The part of a call that must be equal on all members.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Signature {
    /// From the lowest byte: the kind, the element and the operator. The upper half is zero.
    pub tag: u64,
    pub size: u64,
    pub detail: u64,
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [kind, element, operator, ..] = self.tag.to_le_bytes().map(usize::from);
        let name = |names: &[&'static str], code| names.get(code).copied().unwrap_or("?");
        let text = name(KIND_TEXTS, kind)
            .replace(
                "{a}",
                if matches!(name(&OPERATORS, operator), "and" | "or" | "xor") { "an" } else { "a" },
            )
            .replace("{type}", name(ELEMENT_NAMES, element))
            .replace("{op}", name(&OPERATORS, operator))
            .replace("{size}", &self.size.to_string())
            .replace("{detail}", &self.detail.to_string())
            .replace("{high}", &((self.detail >> 32) as i32).to_string())
            .replace("{low}", &(self.detail as i32).to_string());
        f.write_str(&text)
    }
}

/// One PE's call of a collective.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub(crate) site: Site,
    pub(crate) signature: Signature,
}

impl Call {
    /// A call on untyped memory.
    #[inline]
    pub fn new(site: Site, kind: Kind, size: usize, detail: u64) -> Call {
        Call { site, signature: Signature { tag: kind as u64, size: size as u64, detail } }
    }

    /// The routine that the program called.
    #[inline]
    pub fn name(&self) -> &'static str {
        self.site.name
    }

    /// The same call, on elements of a type.
    #[inline]
    pub fn of(mut self, element: Element) -> Call {
        self.signature.tag |= u64::from(element.0) << 8;
        self
    }

    /// The same call, with the operator that [`operator_code`] numbers so.
    #[inline]
    pub(crate) fn with_operator(mut self, code: u8) -> Call {
        self.signature.tag |= u64::from(code) << 16;
        self
    }

    pub(crate) fn is_leaving(&self) -> bool {
        self.signature.tag == Kind::Leave as u64
    }

    /// The call in a report of what PEs wait for. It is call number `serial` on `team`, or on the world.
    pub(crate) fn describe(&self, serial: u64, team: Option<&Members>) -> String {
        if self.is_leaving() {
            return self.site.name.to_owned();
        }
        format!("{} #{serial}{}{}", self.site.name, on(team), self.site.place())
    }

    /// The complaint when this PE, `me`, finds that `peer` called something else.
    pub(crate) fn mismatch(
        &self,
        serial: u64,
        team: Option<&Members>,
        [me, peer]: [usize; 2],
        theirs: Signature,
    ) -> String {
        let left = |leaver, waiter, call: &dyn fmt::Display| {
            format!(
                "PE {leaver} has left (finalized, or returned from main) while PE {waiter} waits for it in {call}. \
                 It has skipped a collective call, or returned early"
            )
        };
        if self.is_leaving() {
            return left(me, peer, &theirs);
        }
        if theirs.tag == Kind::Leave as u64 {
            return left(peer, me, &self.describe(serial, team));
        }
        let mine = format!("PE {me} called {} ({}{})", self.signature, self.site.name, self.site.place());
        let theirs = format!("PE {peer} called {theirs}");
        let (first, second) = if me < peer { (mine, theirs) } else { (theirs, mine) };
        format!(
            "collective call #{serial}{} does not match: {first}, but {second}. \
             All members must make the same calls in the same order",
            on(team)
        )
    }
}

fn on(team: Option<&Members>) -> String {
    team.map_or_else(String::new, |members| format!(" on the team {members}"))
}

/// The number of the operator called `name`.
#[inline(always)]
pub(crate) fn operator_code(name: &str) -> u8 {
    OPERATORS.iter().position(|&known| known == name).unwrap_or(0) as u8
}

//! Waiting for, and testing, this PE's own words.

use super::{address, from_bits, runtime};
use atomic::{Amo, Op, Width};
use bytemuck::Pod;
use scoll::Site;
use spml::activity;
use spml::wait::{self, WaitKind};
use std::cell::Cell;
use std::fmt::{self, Display};
use std::num::NonZero;
use std::ops::Range;
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Acquire;

/// How a variable is compared with a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cmp {
    /// Equal to it.
    Eq,
    /// Not equal to it.
    Ne,
    /// Greater than it.
    Gt,
    /// Greater than it, or equal.
    Ge,
    /// Less than it.
    Lt,
    /// Less than it, or equal.
    Le,
}

impl Cmp {
    /// Looks the answer up, which spares a wait a branch on the comparison.
    #[inline(always)]
    fn holds<T: Ord>(self, variable: T, value: T) -> bool {
        // From the lowest bit: whether less, equal and greater satisfy it.
        let accepted: u8 = [0b010, 0b101, 0b100, 0b110, 0b001, 0b011][self as usize];
        accepted >> (variable.cmp(&value) as i8 + 1) & 1 == 1
    }

    /// The comparison that holds exactly when this one does not.
    fn opposite(self) -> Cmp {
        match self {
            Cmp::Eq => Cmp::Ne,
            Cmp::Ne => Cmp::Eq,
            Cmp::Gt => Cmp::Le,
            Cmp::Ge => Cmp::Lt,
            Cmp::Lt => Cmp::Ge,
            Cmp::Le => Cmp::Gt,
        }
    }
}

impl Display for Cmp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["==", "!=", ">", ">=", "<", "<="][*self as usize])
    }
}

/// Reads a word of 2, 4 or 8 bytes, and makes visible what its writer ordered before it.
///
/// # Safety
/// `word` must be aligned, and valid for reads and writes.
#[inline(always)]
pub unsafe fn load_acquire<T: Pod>(word: *const T) -> T {
    let word = word.cast_mut();
    // SAFETY: the caller's promise. Each load pairs with the release in the writer's atomic or fence.
    unsafe {
        match size_of::<T>() {
            2 => bytemuck::cast(AtomicU16::from_ptr(word.cast()).load(Acquire)),
            4 => bytemuck::cast(from_bits::<u32>(Amo::new(Op::Fetch, Width::W32, 0).execute(word.cast()))),
            _ => bytemuck::cast(Amo::new(Op::Fetch, Width::W64, 0).execute(word.cast())),
        }
    }
}

/// Whether `*word cmp value`.
///
/// # Safety
/// As for [`load_acquire`].
#[inline]
pub unsafe fn test<T: Pod + Ord>(word: *const T, cmp: Cmp, value: T) -> bool {
    // SAFETY: the caller's promise.
    relax_unless(cmp.holds(unsafe { load_acquire(word) }, value))
}

/// Waits until `*word cmp value`, and returns what the word held then.
///
/// # Safety
/// As for [`load_acquire`].
#[inline]
pub unsafe fn wait_until<T: Pod + Ord + Display>(site: Site, word: *const T, cmp: Cmp, value: T) -> T {
    // SAFETY: the caller's promise.
    let (load, mut seen) = (|| unsafe { load_acquire(word) }, value);
    wait_for(site, &|| format!("{} {cmp} {value}, value {}", name(word), load()), || {
        seen = load();
        cmp.holds(seen, value)
    });
    seen
}

/// Waits for memory to change. `subject` says which, if that takes long.
#[inline(always)]
fn wait_for(site: Site, subject: &dyn Fn() -> String, done: impl FnMut() -> bool) {
    let describe = || format!("{} on {}{}", site.name, subject(), site.place());
    activity::during(site.name, None, 0, || wait::described(Some(WaitKind::Memory), &describe, done));
}

fn name<T>(word: *const T) -> String {
    let place = runtime::fabric().zip(address::try_locate(word.cast(), size_of::<T>()));
    place.map_or_else(|| format!("{word:p}"), |(fabric, at)| address::describe(fabric, at))
}

/// A program that fails a test usually tries again at once.
#[inline(always)]
pub(super) fn relax_unless(met: bool) -> bool {
    if !met {
        wait::relax();
    }
    met
}

/// A condition on each of an array's words.
pub struct Watch<T, V> {
    words: *const T,
    len: usize,
    cmp: Cmp,
    value: V,
}

impl<T: Pod + Ord, V: Fn(usize) -> Option<T>> Watch<T, V> {
    /// Word `i` is compared with `value(i)`, or is left out if that is `None`.
    ///
    /// # Safety
    /// Each of the `len` words must suit [`load_acquire`] for as long as the watch is used.
    #[inline]
    pub unsafe fn new(words: *const T, len: usize, cmp: Cmp, value: V) -> Self {
        Watch { words, len, cmp, value }
    }

    /// The first word in `range` that takes part, and for which `cmp` holds.
    #[inline(always)]
    fn first(&self, range: Range<usize>, cmp: Cmp) -> Option<usize> {
        // SAFETY: the promise made to `new`; every range here ends at or before `len`.
        let word = |index| unsafe { load_acquire(self.words.add(index)) };
        // Each comparison has a loop of its own, which costs a word one instruction.
        macro_rules! search {
            ($($cmp:ident $operator:tt),*) => {
                match cmp {$(
                    Cmp::$cmp => find(range, |i| (self.value)(i).is_some_and(|value| word(i) $operator value)),
                )*}
            };
        }
        search!(Eq ==, Ne !=, Gt >, Ge >=, Lt <, Le <=)
    }

    /// The first word from `start` on that takes part, and does not meet its condition.
    #[inline(always)]
    fn first_unmet(&self, start: usize) -> Option<usize> {
        self.first(start..self.len, self.cmp.opposite())
    }

    /// Repeats `attempt` until it gives a result. It gives none if all words are left out.
    #[inline(always)]
    fn wait<R>(self, site: Site, mut attempt: impl FnMut(&Self) -> Option<R>) -> Option<R> {
        if !activity::is_observed()
            && let Some(result) = attempt(&self)
        {
            return Some(result);
        }
        Watch { ..self }.keep_waiting(site, attempt)
    }

    #[inline(never)]
    fn keep_waiting<R>(self, site: Site, mut attempt: impl FnMut(&Self) -> Option<R>) -> Option<R> {
        let mut result = None;
        if (0..self.len).any(|index| (self.value)(index).is_some()) {
            let done: &mut dyn FnMut() -> bool = &mut || {
                result = attempt(&self);
                result.is_some()
            };
            wait_for(site, &|| format!("{} words from {}", self.len, name(self.words)), done);
        }
        result
    }

    /// Successive searches start a golden section apart. That spreads their starts evenly, even if they take turns
    /// with searches of other arrays, so no word that matches is passed over for ever.
    #[inline(always)]
    fn find_any(&self) -> Option<usize> {
        thread_local!(static TURN: Cell<u32> = const { Cell::new(0) });
        let turn = TURN.with(|turn| turn.replace(turn.get().wrapping_add(0x9e37_79b9)));
        let start = ((u64::from(turn) * self.len.min(u32::MAX as usize) as u64) >> 32) as usize;
        match self.first(start..self.len, self.cmp) {
            None => self.first(0..start, self.cmp),
            found => found,
        }
    }

    #[inline(always)]
    fn find_some(&self, found: &mut impl FnMut(usize, usize)) -> usize {
        let (mut count, mut next) = (0, 0);
        while let Some(index) = self.first(next..self.len, self.cmp) {
            found(count, index);
            (count, next) = (count + 1, index + 1);
        }
        count
    }

    /// Whether every word meets its condition.
    #[inline(always)]
    pub fn test_all(self) -> bool {
        relax_unless(self.first_unmet(0).is_none())
    }

    /// The index of some word that meets its condition.
    #[inline(always)]
    pub fn test_any(self) -> Option<usize> {
        let found = self.find_any();
        relax_unless(found.is_some());
        found
    }

    /// Calls `found(place, index)` for the words that meet their conditions, and counts them.
    #[inline(always)]
    pub fn test_some(self, mut found: impl FnMut(usize, usize)) -> usize {
        let count = self.find_some(&mut found);
        relax_unless(count > 0);
        count
    }

    /// Waits until each word has met its condition.
    #[inline(always)]
    pub fn wait_all(self, site: Site) {
        let mut next = 0;
        self.wait(
            site,
            #[inline(always)]
            move |watch| watch.first_unmet(next).map(|unmet| next = unmet).is_none().then_some(()),
        );
    }

    /// As [`Watch::test_any`], but gives `None` only if all words are left out.
    #[inline(always)]
    pub fn wait_any(self, site: Site) -> Option<usize> {
        self.wait(
            site,
            #[inline(always)]
            |watch| watch.find_any(),
        )
    }

    /// As [`Watch::test_some`], but gives zero only if all words are left out.
    #[inline(always)]
    pub fn wait_some(self, site: Site, mut found: impl FnMut(usize, usize)) -> usize {
        self.wait(
            site,
            #[inline(always)]
            move |watch| NonZero::new(watch.find_some(&mut found)),
        )
        .map_or(0, NonZero::get)
    }
}

/// The first index in `range` that `matches`. The compiler does not unroll a loop that it can leave early.
#[inline(always)]
fn find(mut range: Range<usize>, matches: impl Fn(usize) -> bool) -> Option<usize> {
    const STEP: usize = 4;
    while range.len() >= STEP {
        if let Some(ahead) = (0..STEP).find(|ahead| matches(range.start + ahead)) {
            return Some(range.start + ahead);
        }
        range.start += STEP;
    }
    range.find(|&index| matches(index))
}

//! The ways a PE ends without a finalize: a panic, or an exit.

use super::runtime::{self, Language};
use libc::{c_int, c_void};
use scoll::Site;
use std::backtrace::{Backtrace, BacktraceStatus};
use std::sync::OnceLock;
use std::{panic, process, ptr};

/// The status of a Rust program that panicked.
const PANIC_STATUS: i32 = 101;

/// The process that is the PE, as against a child of `fork`, and its language.
static PE: OnceLock<(u32, Language)> = OnceLock::new();

unsafe extern "C" {
    fn on_exit(hook: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// Runs after the program's exit handlers and destructors, any of which may still call the library.
#[used]
#[unsafe(link_section = ".fini_array")]
static LAST: extern "C" fn() = at_exit;

pub(super) fn install_hooks(language: Language) {
    PE.get_or_init(|| (process::id(), language));
    // The reference keeps the object file that holds it in a static link.
    std::hint::black_box(&LAST);
    // SAFETY: the hook is a plain function that stays loaded.
    unsafe { on_exit(fail_unless_zero, ptr::null_mut()) };

    // Other PEs would wait for ever for one that unwinds, and each would print its own message.
    let previous = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if !in_job() {
            return previous(info);
        }
        let payload = info.payload();
        let text =
            payload.downcast_ref::<String>().map(String::as_str).or_else(|| payload.downcast_ref().copied());
        let text = text.unwrap_or("a panic");
        let (Language::Rust, Some(location)) = (language, info.location()) else { pmi::job::fail(text) };
        let backtrace =
            Some(Backtrace::capture()).filter(|trace| trace.status() == BacktraceStatus::Captured);
        let backtrace = backtrace.map_or_else(String::new, |trace| format!("\n{trace}"));
        pmi::job::fail_with(PANIC_STATUS, &format!("panicked at {location}: {text}{backtrace}"));
    }));
}

/// Ends the job for a panic that got past the hook, because the program replaced it or resumed an unwind.
pub(crate) fn unwound() -> ! {
    pmi::job::fail_with(PANIC_STATUS, "panicked")
}

fn is_pe() -> bool {
    PE.get().is_some_and(|&(pid, _)| pid == process::id())
}

fn in_job() -> bool {
    runtime::is_initialized() && is_pe()
}

extern "C" fn fail_unless_zero(status: c_int, _: *mut c_void) {
    if status != 0 && in_job() {
        pmi::job::fail_with(status, &format!("exited with status {status} before finalizing"));
    }
}

extern "C" fn at_exit() {
    finalize_if_needed();
    if is_pe() {
        crate::report::at_exit();
        spml::end_background_threads();
    }
}

/// Finalizes for a program that did not, so that its memory stays until no PE can need it, and so that
/// PEs which wait for it find out.
fn finalize_if_needed() {
    if !in_job() {
        return;
    }
    // In Rust, the thread that holds the world may be in one of its collectives.
    if PE.get().is_some_and(|&(_, language)| language == Language::Rust) && crate::world::is_held_elsewhere()
    {
        pmi::job::exit_all(0);
    }
    // SAFETY: the program is over.
    unsafe { runtime::finalize_all(Site::named("exit without finalize")) };
}

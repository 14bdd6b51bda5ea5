//! The calls of libibverbs that we use, from either of two sources.
//!
//! By default the library is loaded at run time, so that a build needs only Rust and a binary starts
//! without it. With the feature `ibverbs` it is linked through `ibverbs-sys`. Posting and polling are
//! inline functions in C, and go through [`ibv_context_ops`] in both cases.

mod types;

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::LazyLock;
pub use types::*;

macro_rules! calls {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        pub struct Calls {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        #[cfg(not(feature = "ibverbs"))]
        fn load() -> Result<Calls, String> {
            let text = |error: libloading::Error| error.to_string();
            // SAFETY: the library's initialisers ask nothing of us, it is never unloaded, and each
            // symbol has the type that its header gives it.
            unsafe {
                let library = libloading::Library::new("libibverbs.so.1").map_err(text)?;
                let library = Box::leak(Box::new(library));
                Ok(Calls { $($name: *library.get(stringify!($name).as_bytes()).map_err(text)?,)* })
            }
        }

        #[cfg(feature = "ibverbs")]
        #[allow(clippy::missing_transmute_annotations)]
        fn load() -> Result<Calls, String> {
            // SAFETY: the two declarations differ only in the names of types with equal layouts.
            unsafe { Ok(Calls { $($name: std::mem::transmute(ibverbs_sys::$name as *const ()),)* }) }
        }
    };
}

calls! {
    ibv_get_device_list(*mut c_int) -> *mut *mut ibv_device;
    ibv_free_device_list(*mut *mut ibv_device);
    ibv_open_device(*mut ibv_device) -> *mut ibv_context;
    ibv_close_device(*mut ibv_context) -> c_int;
    ibv_query_device(*mut ibv_context, *mut ibv_device_attr) -> c_int;
    ibv_query_port(*mut ibv_context, u8, *mut ibv_port_attr) -> c_int;
    _ibv_query_gid_table(*mut ibv_context, *mut ibv_gid_entry, usize, u32, usize) -> isize;
    ibv_alloc_pd(*mut ibv_context) -> *mut ibv_pd;
    ibv_dealloc_pd(*mut ibv_pd) -> c_int;
    ibv_reg_mr(*mut ibv_pd, *mut c_void, usize, c_uint) -> *mut ibv_mr;
    ibv_dereg_mr(*mut ibv_mr) -> c_int;
    ibv_create_comp_channel(*mut ibv_context) -> *mut ibv_comp_channel;
    ibv_destroy_comp_channel(*mut ibv_comp_channel) -> c_int;
    ibv_create_cq(*mut ibv_context, c_int, *mut c_void, *mut ibv_comp_channel, c_int) -> *mut ibv_cq;
    ibv_destroy_cq(*mut ibv_cq) -> c_int;
    ibv_get_cq_event(*mut ibv_comp_channel, *mut *mut ibv_cq, *mut *mut c_void) -> c_int;
    ibv_ack_cq_events(*mut ibv_cq, c_uint);
    ibv_create_srq(*mut ibv_pd, *mut ibv_srq_init_attr) -> *mut ibv_srq;
    ibv_destroy_srq(*mut ibv_srq) -> c_int;
    ibv_create_qp(*mut ibv_pd, *mut ibv_qp_init_attr) -> *mut ibv_qp;
    ibv_modify_qp(*mut ibv_qp, *mut ibv_qp_attr, c_uint) -> c_int;
    ibv_destroy_qp(*mut ibv_qp) -> c_int;
    ibv_wc_status_str(c_uint) -> *const c_char;
}

/// The library's calls, or why it cannot be loaded.
pub fn calls() -> Result<&'static Calls, &'static str> {
    static CALLS: LazyLock<Result<Calls, String>> = LazyLock::new(load);
    CALLS.as_ref().map_err(String::as_str)
}

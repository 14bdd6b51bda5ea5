//! PMIx, as Open MPI's `mpirun` and `srun --mpi=pmix` offer it, through `libpmix.so.2` loaded at run time.
//!
//! The library runs a thread, and the program's globals can only be moved while there is none. So we let go
//! of it as soon as the tree stands, unless MPI may need it later: many versions cannot start twice.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

use super::Client;
use crate::{Error, Result};

const LIBRARY: &str = "libpmix.so.2";

// The constants and layouts of pmix_common.h, version 3 and later.
const RANK_WILDCARD: u32 = u32::MAX - 1;
const ALREADY_DONE: c_int = -157;
const SCOPE_GLOBAL: u8 = 3;
const TYPE_BOOL: u16 = 1;
const TYPE_STRING: u16 = 3;
const TYPE_UINT32: u16 = 14;

#[repr(C)]
#[derive(Clone, Copy)]
struct Proc {
    namespace: [u8; 256],
    rank: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
union Data {
    flag: bool,
    string: *const c_char,
    uint32: u32,
    /// The largest member, an environment variable: two pointers and a character.
    largest: [usize; 3],
}

#[repr(C)]
struct Value {
    kind: u16,
    data: Data,
}

#[repr(C)]
struct Info {
    key: [u8; 512],
    flags: u32,
    value: Value,
}

type Callback = unsafe extern "C" fn(c_int, *mut c_void);

/// What the library holds while a fence is under way.
struct Fence {
    option: Info,
    done: Sender<c_int>,
}

/// # Safety
/// `fence` is a boxed [`Fence`], given up for this one call.
unsafe extern "C" fn fence_done(status: c_int, fence: *mut c_void) {
    // SAFETY: as above.
    let _ = unsafe { Box::from_raw(fence.cast::<Fence>()) }.done.send(status);
}

struct Api {
    init: unsafe extern "C" fn(*mut Proc, *const Info, usize) -> c_int,
    finalize: unsafe extern "C" fn(*const Info, usize) -> c_int,
    abort: unsafe extern "C" fn(c_int, *const c_char, *const Proc, usize) -> c_int,
    put: unsafe extern "C" fn(u8, *const c_char, *mut Value) -> c_int,
    commit: unsafe extern "C" fn() -> c_int,
    fence: unsafe extern "C" fn(*const Proc, usize, *const Info, usize, Callback, *mut c_void) -> c_int,
    get: unsafe extern "C" fn(*const Proc, *const c_char, *const Info, usize, *mut *mut Value) -> c_int,
    error_string: unsafe extern "C" fn(c_int) -> *const c_char,
}

impl Api {
    fn load() -> Result<Self, libloading::Error> {
        // SAFETY: the types are those of pmix.h, and the library is never unloaded. It is global because
        // its plug-ins look for its symbols.
        unsafe {
            let library = std::mem::ManuallyDrop::new(Library::open(Some(LIBRARY), RTLD_NOW | RTLD_GLOBAL)?);
            Ok(Self {
                init: *library.get(b"PMIx_Init")?,
                finalize: *library.get(b"PMIx_Finalize")?,
                abort: *library.get(b"PMIx_Abort")?,
                put: *library.get(b"PMIx_Put")?,
                commit: *library.get(b"PMIx_Commit")?,
                fence: *library.get(b"PMIx_Fence_nb")?,
                get: *library.get(b"PMIx_Get")?,
                error_string: *library.get(b"PMIx_Error_string")?,
            })
        }
    }
}

pub struct Pmix {
    api: Api,
    me: Proc,
    size: usize,
    calls: usize,
    connected: bool,
    shared: bool,
}

/// A name, padded to the header's fixed-size key type.
fn key(name: &str) -> [u8; 512] {
    let mut key = [0; 512];
    key[..name.len()].copy_from_slice(name.as_bytes());
    key
}

/// Whether the program is linked with another user of PMIx, or is Python, which may import one at any time.
fn may_be_shared() -> bool {
    // SAFETY: the names are C strings, and the addresses are not used.
    let linked = |name: &CStr| unsafe { !libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()).is_null() };
    [c"MPI_Init", c"PMIx_Init", c"Py_Initialize"].into_iter().any(linked)
}

impl Pmix {
    pub fn connect() -> Result<Self> {
        let shared = may_be_shared();
        let api = Api::load().map_err(|error| {
            Error::Launcher(format!(
                "it speaks PMIx, but {error}; put the launcher's {LIBRARY} on LD_LIBRARY_PATH, or use \
                 mpiexec.hydra or srun --mpi=pmi2"
            ))
        })?;
        let mut me = Proc { namespace: [0; 256], rank: 0 };
        // SAFETY: `me` is a place for one process name, and there are no options.
        let status = unsafe { (api.init)(&mut me, null(), 0) };
        let mut client = Self { api, me, size: 0, calls: 0, connected: true, shared };
        client.check("PMIx_Init", status)?;
        let size = client.fetch("pmix.job.size", RANK_WILDCARD, TYPE_UINT32)?;
        // SAFETY: `fetch` checked the type.
        client.size = unsafe { size.uint32 } as usize;
        Ok(client)
    }

    fn check(&mut self, call: &str, status: c_int) -> Result<()> {
        self.calls += 1;
        if status == 0 {
            return Ok(());
        }
        // SAFETY: the library returns a static C string for any status.
        let reason = unsafe { CStr::from_ptr((self.api.error_string)(status)) };
        Err(Error::Launcher(format!("{call} failed: {}", reason.to_string_lossy())))
    }

    /// The data of a value of type `kind`. The caller frees what it points to.
    fn fetch(&mut self, name: &str, rank: u32, kind: u16) -> Result<Data> {
        let mut value = null_mut();
        // SAFETY: the name and the key are whole and terminated, and there are no options.
        let status = unsafe {
            (self.api.get)(&Proc { rank, ..self.me }, key(name).as_ptr().cast(), null(), 0, &mut value)
        };
        self.check(&format!("PMIx_Get of {name}"), status)?;
        // SAFETY: on success the library hands over a value from `malloc`.
        let value = unsafe {
            let copy = value.read();
            libc::free(value.cast());
            copy
        };
        (value.kind == kind)
            .then_some(value.data)
            .ok_or_else(|| Error::Launcher(format!("{name} has the PMIx type {}", value.kind)))
    }
}

impl Client for Pmix {
    fn rank(&self) -> usize {
        self.me.rank as usize
    }

    fn size(&self) -> usize {
        self.size
    }

    fn calls(&self) -> usize {
        self.calls
    }

    fn exchange(&mut self, name: &str, value: &str, deadline: Option<Instant>) -> Result<bool> {
        let text = CString::new(value).map_err(|error| Error::Launcher(error.to_string()))?;
        let mut value = Value { kind: TYPE_STRING, data: Data { string: text.as_ptr() } };
        // Without collecting, a server may answer the second round from what it cached in the first.
        let collect = Info {
            key: key("pmix.collect"),
            flags: 0,
            value: Value { kind: TYPE_BOOL, data: Data { flag: true } },
        };
        let (done, outcome) = mpsc::channel();
        // SAFETY: the library copies the value. It calls back once if the fence has started, and otherwise
        // never. No list of processes means the whole job.
        unsafe {
            self.check("PMIx_Put", (self.api.put)(SCOPE_GLOBAL, key(name).as_ptr().cast(), &mut value))?;
            self.check("PMIx_Commit", (self.api.commit)())?;
            let fence = Box::into_raw(Box::new(Fence { option: collect, done }));
            match (self.api.fence)(null(), 0, &raw const (*fence).option, 1, fence_done, fence.cast()) {
                0 => {}
                ALREADY_DONE => fence_done(0, fence.cast()),
                error => fence_done(error, fence.cast()),
            }
        }
        match outcome
            .recv_timeout(deadline.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now())))
        {
            Ok(status) => self.check("PMIx_Fence", status).map(|()| true),
            Err(_) => Ok(false),
        }
    }

    fn get(&mut self, name: &str, pe: usize) -> Result<String> {
        let data = self.fetch(name, pe as u32, TYPE_STRING)?;
        // SAFETY: `fetch` checked the type. The string is one that `exchange` put, copied with `malloc`.
        unsafe {
            let text = CStr::from_ptr(data.string).to_string_lossy().into_owned();
            libc::free(data.string as *mut c_void);
            Ok(text)
        }
    }

    fn start_up_done(&mut self) {
        if !self.shared {
            self.finalize();
        }
    }

    fn abort(&mut self, status: i32) {
        // SAFETY: a second `PMIx_Init` is allowed, and no list of processes means the whole job.
        unsafe {
            self.connected = self.connected || (self.api.init)(&mut self.me, null(), 0) == 0;
            if self.connected {
                (self.api.abort)(status, c"oxshmem ended the job".as_ptr(), null(), 0);
            }
        }
    }

    fn finalize(&mut self) {
        if std::mem::take(&mut self.connected) {
            // SAFETY: this pairs with our one successful `PMIx_Init`.
            unsafe { (self.api.finalize)(null(), 0) };
        }
    }
}

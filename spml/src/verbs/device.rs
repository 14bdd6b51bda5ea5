//! Finding and opening devices.

use super::error::{Result, VerbsError};
use super::ffi::{self, Calls};
use super::select::{self, Gid, GidKind, RdmaPort};
use crate::Options;
use bytemuck::Zeroable;
use std::ffi::{CStr, c_char, c_int};
use std::path::PathBuf;
use std::ptr::NonNull;
use std::{fs, io, slice};

/// Owns an object of the library, and destroys it when dropped.
///
/// A struct that holds one also holds whatever the object was made from, in a later field, so that the
/// objects are destroyed in a valid order.
pub struct Owned<T> {
    object: NonNull<T>,
    destroy: unsafe extern "C" fn(*mut T) -> c_int,
}

// SAFETY: libibverbs allows its objects to be used from any threads at once.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Owned<T> {}

impl<T> Owned<T> {
    /// Takes the result of a call that returns null and sets `errno` when it fails.
    ///
    /// # Safety
    /// `object` must be null, or stay valid until it is passed to `destroy`.
    pub unsafe fn new(object: *mut T, destroy: unsafe extern "C" fn(*mut T) -> c_int) -> io::Result<Self> {
        NonNull::new(object).map(|object| Owned { object, destroy }).ok_or_else(io::Error::last_os_error)
    }

    pub fn as_ptr(&self) -> *mut T {
        self.object.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the promise made to `new`.
        unsafe { (self.destroy)(self.as_ptr()) };
    }
}

/// Takes the result of a call that returns an error number.
pub fn status(code: c_int) -> io::Result<()> {
    match code {
        0 => Ok(()),
        -1 => Err(io::Error::last_os_error()),
        _ => Err(io::Error::from_raw_os_error(code.abs())),
    }
}

/// An open device.
pub struct Device {
    pub calls: &'static Calls,
    pub name: String,
    pub attributes: ffi::ibv_device_attr,
    pub context: Owned<ffi::ibv_context>,
    /// Whether it speaks InfiniBand's transport protocol, as RoCE does and iWARP does not.
    ib_transport: bool,
    sysfs: PathBuf,
}

fn text(field: &[c_char]) -> String {
    CStr::from_bytes_until_nul(bytemuck::cast_slice(field)).unwrap_or_default().to_string_lossy().into_owned()
}

impl Device {
    /// Opens every device, and gives each one's name and the outcome.
    fn open_all() -> Result<Vec<(String, io::Result<Device>)>> {
        let calls = ffi::calls().map_err(VerbsError::Library)?;
        let mut count = 0;
        // SAFETY: the list holds `count` valid devices until it is freed, and an open device outlives it.
        unsafe {
            let list = (calls.ibv_get_device_list)(&mut count);
            if list.is_null() {
                return Err(VerbsError::NoDevice); // The kernel has no RDMA support.
            }
            let devices = slice::from_raw_parts(list, count.unsigned_abs() as usize).iter();
            let opened =
                devices.map(|&device| (text(&(*device).name), Device::open(calls, device))).collect();
            (calls.ibv_free_device_list)(list);
            Ok(opened)
        }
    }

    /// # Safety
    /// `device` must be from a device list that has not been freed.
    unsafe fn open(calls: &'static Calls, device: *mut ffi::ibv_device) -> io::Result<Device> {
        let mut attributes = Zeroable::zeroed();
        // SAFETY: the caller's promise, and the context is open when it is queried.
        let (context, device) = unsafe {
            let context = Owned::new((calls.ibv_open_device)(device), calls.ibv_close_device)?;
            status((calls.ibv_query_device)(context.as_ptr(), &mut attributes))?;
            (context, *device)
        };
        let (name, sysfs) = (text(&device.name), text(&device.ibdev_path).into());
        let ib_transport = device.transport_type == ffi::TRANSPORT_IB;
        Ok(Device { calls, name, attributes, context, ib_transport, sysfs })
    }

    /// Turns the system's reason into an error that names the step.
    pub fn failed(&self, step: &'static str) -> impl Fn(io::Error) -> VerbsError {
        move |source| VerbsError::Step { step, device: self.name.clone(), source }
    }

    pub fn port_attributes(&self, port: u8) -> Result<ffi::ibv_port_attr> {
        let mut attributes = Zeroable::zeroed();
        // SAFETY: the context is open.
        let code = unsafe { (self.calls.ibv_query_port)(self.context.as_ptr(), port, &mut attributes) };
        status(code).map(|()| attributes).map_err(self.failed("query a port"))
    }

    /// The GIDs of `port` that a queue pair can name.
    fn gids(&self, port: u8) -> Result<Vec<Gid>> {
        let mut room = 0;
        for port in 1..=self.attributes.phys_port_cnt {
            room += self.port_attributes(port)?.gid_tbl_len.unsigned_abs() as usize;
        }
        let mut entries = vec![ffi::ibv_gid_entry::zeroed(); room];
        let (context, size) = (self.context.as_ptr(), size_of::<ffi::ibv_gid_entry>());
        // SAFETY: the context is open, and there is room for as many entries as it is told.
        let count =
            unsafe { (self.calls._ibv_query_gid_table)(context, entries.as_mut_ptr(), room, 0, size) };
        status(count.min(0).try_into().unwrap_or(-1)).map_err(self.failed("read the GID table"))?;
        let gid = |entry: &ffi::ibv_gid_entry| {
            let kind = match entry.gid_type {
                ffi::GID_TYPE_ROCE_V1 => GidKind::RoceV1,
                ffi::GID_TYPE_ROCE_V2 => GidKind::RoceV2,
                _ => GidKind::InfiniBand,
            };
            let address = bytemuck::cast::<_, [u8; 16]>(entry.gid).into();
            Some(Gid { index: entry.gid_index.try_into().ok()?, kind, address })
        };
        let entries = entries[..count.unsigned_abs()].iter();
        Ok(entries.filter(|entry| entry.port_num == port.into()).filter_map(gid).collect())
    }

    /// The GID to take on `port`, or why the port is of no use.
    fn judge(&self, port: u8, options: &Options) -> std::result::Result<Gid, String> {
        if let Some(reason) = select::excluded(&self.name, port, (options.device.as_deref(), options.port)) {
            return Err(reason);
        }
        if !self.ib_transport {
            return Err("it is neither InfiniBand nor RoCE".into());
        }
        if self.attributes.max_srq == 0 || self.attributes.max_qp_rd_atom == 0 {
            return Err("it lacks shared receive queues or RDMA READ".into());
        }
        if self.port_attributes(port).map_err(|error| error.to_string())?.state != ffi::PORT_ACTIVE {
            return Err("its link is not active".into());
        }
        select::choose_gid(&self.gids(port).map_err(|error| error.to_string())?, options.gid_index)
    }

    fn describe(&self, port: u8, options: &Options) -> RdmaPort {
        let read = |file: &str| fs::read_to_string(self.sysfs.join(file)).unwrap_or_default();
        let rate = read(&format!("ports/{port}/rate")); // Such as "2.5 Gb/sec (1X SDR)".
        RdmaPort {
            device: self.name.clone(),
            port,
            gbps: rate.split(['.', ' ']).next().and_then(|number| number.parse().ok()).unwrap_or(0),
            near_cpus: select::parse_cpu_list(&read("device/local_cpulist")),
            gid: self.judge(port, options),
        }
    }
}

/// Every port, in order of name, and the devices that could be opened.
fn survey(options: &Options) -> Result<(Vec<RdmaPort>, Vec<Device>)> {
    let (mut ports, mut devices) = (Vec::new(), Vec::new());
    for (name, outcome) in Device::open_all()? {
        match outcome {
            Ok(device) => {
                ports
                    .extend((1..=device.attributes.phys_port_cnt).map(|port| device.describe(port, options)));
                devices.push(device);
            }
            Err(error) => {
                let gid = Err(format!("it cannot be opened: {error}"));
                ports.push(RdmaPort { device: name, port: 1, gbps: 0, near_cpus: Vec::new(), gid });
            }
        }
    }
    ports.sort_by(|a, b| (&a.device, a.port).cmp(&(&b.device, b.port)));
    if ports.is_empty() { Err(VerbsError::NoDevice) } else { Ok((ports, devices)) }
}

/// This machine's RDMA ports, each with the GID that a PE would take or the reason why it is not usable.
///
/// # Errors
/// If libibverbs cannot be loaded, or there is no device.
pub fn rdma_ports(options: &Options) -> Result<Vec<RdmaPort>> {
    survey(options).map(|(ports, _)| ports)
}

/// The device, port and GID of the PE that is number `local_rank` on its node.
pub fn choose(options: &Options, local_rank: usize) -> Result<(Device, u8, Gid)> {
    use rustix::thread::{CpuSet, sched_getaffinity};
    let (ports, devices) = survey(options)?;
    let allowed = sched_getaffinity(None).unwrap_or_default();
    let cpus: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).collect();
    let chosen = select::choose_port(&ports, &cpus, local_rank).and_then(|(port, gid)| {
        Some((devices.into_iter().find(|device| device.name == port.device)?, port.port, gid))
    });
    let reasons = || ports.iter().map(RdmaPort::to_string).collect::<Vec<_>>().join("; ");
    chosen.ok_or_else(|| VerbsError::NoUsablePort(reasons()))
}

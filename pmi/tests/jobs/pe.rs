//! The programs that the tests' PEs run: this test binary, diverted before `main`.

use std::fs::File;
use std::io::Write;
use std::net::TcpStream;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;
use std::time::Duration;

use oxshmem_pmi::launch::Launch;
use oxshmem_pmi::{JoinOptions, Joining, Status, WaitKind, Waiting, job};

/// Holds a scenario's name, and perhaps the PE that misbehaves in it, as in `killed 2`.
pub const SCENARIO: &str = "PMI_TEST_SCENARIO";

#[used]
#[unsafe(link_section = ".init_array")]
static DIVERT: extern "C" fn() = divert;

extern "C" fn divert() {
    if let Ok(scenario) = std::env::var(SCENARIO) {
        let (name, rest) = scenario.split_once(' ').unwrap_or((&scenario, ""));
        if name == "launch" {
            // The shell stands between the launcher and the PE, as a wrapper does.
            let launch = Launch::new("sh")
                .args(["-c", "$0; exit"])
                .args(std::env::current_exe())
                .env(SCENARIO, rest)
                .pes(5);
            std::process::exit(launch.run().unwrap().status);
        }
        run(name, rest.parse().unwrap_or(usize::MAX));
        job::pause();
        std::process::exit(0);
    }
}

static STATUS: Mutex<(&str, Option<Waiting>)> = Mutex::new(("computing", None));

fn status() -> Status {
    let (text, waiting) = *STATUS.lock().unwrap();
    Status { text: text.into(), waiting }
}

/// Looks like a PE that rechecks one wait, for `ms` milliseconds.
fn wait(text: &'static str, kind: WaitKind, ms: u64) {
    for polls in 0..ms / 10 {
        *STATUS.lock().unwrap() = (text, Some(Waiting { id: 1, polls, kind }));
        sleep(10);
    }
    *STATUS.lock().unwrap() = ("computing", None);
}

/// Longer than any test may take.
const FOR_EVER: u64 = 40_000;

fn sleep(ms: u64) {
    std::thread::sleep(Duration::from_millis(ms));
}

fn raise(signal: i32) {
    // SAFETY: these calls have no preconditions.
    unsafe { libc::kill(libc::getpid(), signal) };
}

fn join() -> Joining {
    let interface = std::env::var("SHMEM_TCP_INTERFACE").ok();
    let seconds = std::env::var("SHMEM_LINK_TIMEOUT").map_or(20, |seconds| seconds.parse().unwrap());
    let options = JoinOptions { interface, link_timeout: Duration::from_secs(seconds) };
    Joining::join(&options).unwrap_or_else(|error| job::fail(&error.to_string()))
}

/// Joins, and tells whether this PE is the one that misbehaves.
fn start(culprit: usize) -> bool {
    let joining = join();
    let rank = joining.rank();
    joining.watch(status).unwrap();
    job::pause();
    job::resume();
    rank == culprit
}

fn run(name: &str, culprit: usize) {
    let early = std::env::var("PMI_RANK").or(std::env::var("PMIX_RANK")) == Ok(culprit.to_string());
    match name {
        "collectives" => return collectives(join()),
        "mpi" => return with_mpi(),
        "never-joins" if early => std::process::exit(0),
        "dies-before-joining" if early => raise(libc::SIGKILL),
        "fails-before-joining" if early => job::fail("bad setting"),
        "fail-before-joining" => job::fail("bad setting"),
        "dies-in-start-up" | "fails-in-start-up" => {
            let mut joining = join();
            match (joining.rank() == culprit, name) {
                (true, "dies-in-start-up") => raise(libc::SIGKILL),
                (true, _) => job::fail("no memory"),
                _ => drop(joining.allgather(0u8)),
            }
        }
        "killed" => {
            let joining = join();
            let guilty = joining.rank() == culprit;
            joining.watch(status).unwrap();
            if guilty {
                raise(libc::SIGKILL);
            }
            return sleep(FOR_EVER);
        }
        "own-handler" => {
            extern "C" fn handler(_: i32) {
                rustix::io::write(std::io::stderr(), b"mine\n").unwrap();
            }
            // SAFETY: the handler makes one system call.
            unsafe { libc::signal(libc::SIGUSR1, handler as *const () as usize) };
            start(culprit);
            return raise(libc::SIGUSR1);
        }
        "exit-all" => {
            // SAFETY: the format is a C string with no conversions.
            unsafe { libc::printf(c"from C\n".as_ptr()) };
            print!("from Rust");
        }
        _ => {}
    }
    let guilty = start(culprit);
    match name {
        "clean" => return,
        "exit-all" if guilty => job::exit_all(std::env::var("STATUS").unwrap().parse().unwrap()),
        "cut" if guilty => {
            assert!(
                std::process::Command::new("ip")
                    .args(["link", "set", "eth0", "down"])
                    .status()
                    .unwrap()
                    .success()
            );
        }
        "naps" if guilty => {
            let wake = format!("sleep 4; kill -CONT {}", std::process::id());
            let mut waker = std::process::Command::new("sh").args(["-c", &wake]).spawn().unwrap();
            raise(libc::SIGSTOP);
            return drop(waker.wait());
        }
        "naps" => return,
        "exit-all-locked" if guilty => job::exit_all(3),
        "exit-all-locked" => std::mem::forget(std::io::stdout().lock()),
        "all-fail" => job::fail_with(7, "two\nlines = é"),
        "killed-mid-traffic" if guilty => raise(libc::SIGKILL),
        "killed-mid-traffic" => job::lost(culprit, "connection reset"),
        // SAFETY: `_exit` has no preconditions.
        "vanishes" if guilty => unsafe { libc::_exit(0) },
        "forks-and-vanishes" if guilty => fork_and_vanish(),
        "child-fails" => return child_fails(),
        "transport-loses" if !guilty => job::lost(culprit, "connection reset"),
        "leaves-when-paused" | "leaves-before-resume" => {
            job::pause();
            if guilty {
                return;
            }
            job::lost(culprit, "connection reset");
            sleep(500);
            if name == "leaves-when-paused" {
                return;
            }
            job::resume();
        }
        "stopped" | "stopped-and-fail" if guilty => raise(libc::SIGSTOP),
        "stopped-and-fail" => {
            sleep(100);
            job::fail("bad index");
        }
        "returns-early" if guilty => wait("returned from main", WaitKind::Leaving, FOR_EVER),
        "deadlock" if guilty => wait("broadcast #3", WaitKind::Collective, FOR_EVER),
        "slow" if guilty => return sleep(2000),
        "slow" => return wait("finalize", WaitKind::Leaving, 2000),
        "on-memory" if guilty => return wait("wait_until", WaitKind::Memory, 2000),
        "on-memory" => return wait("barrier_all #1", WaitKind::Collective, 2000),
        "signal-self" | "signal-all" => {
            sleep(200);
            if guilty || name == "signal-all" {
                raise(libc::SIGUSR1);
            }
            return sleep(1200);
        }
        "announce" => {
            println!("{}", std::process::id());
            std::io::stdout().flush().unwrap();
            sleep(FOR_EVER);
        }
        _ if guilty => sleep(FOR_EVER),
        _ => {}
    }
    wait("barrier_all #1", WaitKind::Collective, FOR_EVER);
    panic!("the job did not end");
}

fn fork_and_vanish() {
    // SAFETY: the child only sleeps and exits.
    unsafe {
        if libc::fork() == 0 {
            libc::sleep(30);
        }
        libc::_exit(0);
    }
}

fn child_fails() {
    let mut status = 0;
    // SAFETY: the other thread sleeps, and the C library keeps its allocator usable across `fork`.
    unsafe {
        match libc::fork() {
            0 => job::exit_all(9),
            child => libc::waitpid(child, &mut status, 0),
        };
    }
    assert_eq!(libc::WEXITSTATUS(status), 9);
}

/// Takes the steps in `STEPS`: `M` and `m` start and finalize MPI, and `S` and `s` do so for us.
fn with_mpi() {
    use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};
    // SAFETY: the types are mpi.h's. A communicator is passed in one register, as an int or a pointer.
    unsafe {
        let mpi = Library::open(std::env::var_os("MPI_LIBRARY"), RTLD_NOW | RTLD_GLOBAL).unwrap();
        let world = mpi.get::<usize>(b"ompi_mpi_comm_world").map_or(0x4400_0000, |world| *world);
        let call = |name: &str, first| {
            assert_eq!(mpi.get::<extern "C" fn(usize, usize) -> i32>(name.as_bytes()).unwrap()(first, 0), 0);
        };
        for step in std::env::var("STEPS").unwrap().chars() {
            match step {
                'M' => call("MPI_Init", 0),
                'S' => collectives(join()),
                'm' => {
                    call("MPI_Barrier", world);
                    call("MPI_Finalize", 0);
                }
                _ => job::pause(),
            }
        }
        std::mem::forget(mpi);
    }
}

fn network_sockets() -> usize {
    let is_network = |&fd: &i32| {
        // SAFETY: the descriptor is only asked for its kind, and one that is not open gives an error.
        let domain = rustix::net::sockopt::socket_domain(unsafe { std::os::fd::BorrowedFd::borrow_raw(fd) });
        domain.is_ok_and(|domain| domain != rustix::net::AddressFamily::UNIX)
    };
    (3..1024).filter(is_network).count()
}

fn collectives(mut joining: Joining) {
    let (rank, size, hosts) = (joining.rank(), joining.size(), joining.hosts().clone());
    let threads = std::fs::read_dir("/proc/self/task").unwrap().count();
    if hosts.count() == 1 && std::env::var_os("SHMEM_RANK").is_some() {
        assert_eq!(network_sockets(), 0);
    }
    assert!(matches!(Joining::join(&JoinOptions::default()), Err(oxshmem_pmi::Error::AlreadyJoined)));

    let squares: Vec<_> = (0..size).map(|pe| pe * pe).collect();
    assert_eq!(joining.allgather(rank * rank).unwrap(), squares);
    let key = joining.key();
    assert!(key != [0; 16] && joining.allgather(key).unwrap().iter().all(|other| *other == key));
    if size < 8 {
        // More than a socket holds at once.
        let large = joining.allgather([rank as u64; 16 << 10]).unwrap();
        assert!(large.iter().zip(0..).all(|(record, pe)| record.iter().all(|&word| word == pe)));
    }
    assert_eq!(joining.vote(None).unwrap(), None);
    let complaint = format!("from {rank}");
    let lowest = joining.vote((rank >= size / 2).then_some(&complaint)).unwrap();
    assert_eq!(lowest, Some((size / 2, format!("from {}", size / 2))));

    let neighbours: Vec<_> = (0..size).filter(|&pe| hosts.host_of(pe) == hosts.host_of(rank)).collect();
    let group = neighbours.chunks(3).find(|group| group.contains(&rank)).unwrap();
    let file = (group[0] == rank).then(|| {
        let file = File::from(rustix::fs::memfd_create("test", rustix::fs::MemfdFlags::CLOEXEC).unwrap());
        file.write_all_at(&rank.to_ne_bytes(), 0).unwrap();
        file.into()
    });
    let mut leader = [0; size_of::<usize>()];
    File::from(joining.share(group[0], group.len() - 1, file).unwrap())
        .read_exact_at(&mut leader, 0)
        .unwrap();
    assert_eq!(usize::from_ne_bytes(leader), group[0]);

    let listener = hosts.listen().unwrap();
    let address = listener.local_addr().unwrap().as_socket().unwrap();
    assert_eq!(address.ip().is_loopback(), hosts.count() == 1);
    let next = (rank + 1) % size;
    let port = joining.allgather(address.port()).unwrap()[next];
    TcpStream::connect((hosts.addresses(next)[0], port)).unwrap();
    listener.accept().unwrap();

    println!("PE {rank} of {size}: hosts={} calls={} threads={threads}", hosts.count(), joining.pmi_calls());
    joining.watch(status).unwrap();
}

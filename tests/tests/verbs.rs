//! What only the verbs transport does. `rigs/verbs-suite.sh` runs the ignored tests one at a time, since
//! some read the device's counters.

use shmem::testing::Job;
use shmem::{Cmp, SymCell};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::process::{self, Command};
use std::time::Duration;
use std::{fs, thread};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn job(n_pes: usize) -> Job {
    Job::new(n_pes).env("SHMEM_NETWORK", "verbs").env("SHMEM_NODE_SIZE", "1")
}

/// Waits without calling the library.
fn compute_until(word: SymCell<u64>, value: u64) {
    while word.read() != value {
        thread::sleep(Duration::from_millis(2));
    }
}

fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{path}: {error}"))
}

/// What the whole machine has sent so far: RDMA packets, SENDs, and TCP segments.
fn traffic() -> [u64; 3] {
    // The kernel keeps a reading for 10 ms, and acknowledgements may be on their way.
    thread::sleep(Duration::from_millis(300));
    let counter = |name| read(&format!("/sys/class/infiniband/rxe0/ports/1/hw_counters/{name}"));
    let snmp = read("/proc/net/snmp");
    let [names, values] =
        [0, 1].map(|nth| snmp.lines().filter(|line| line.starts_with("Tcp:")).nth(nth).unwrap());
    let segments = names.split(' ').zip(values.split(' ')).find(|(name, _)| *name == "OutSegs").unwrap().1;
    [&counter("sent_pkts"), &counter("rdma_recvs"), segments].map(|text| text.trim().parse().unwrap())
}

fn traffic_of(work: impl FnOnce()) -> [u64; 3] {
    let before = traffic();
    work();
    let after = traffic();
    [0, 1, 2].map(|nth| after[nth] - before[nth])
}

fn status_kib(field: &str) -> u64 {
    let status = read("/proc/self/status");
    status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse().ok()).unwrap()
}

#[test]
fn verbs_without_a_device_is_an_error_with_a_remedy() {
    let Some(outcome) = job(2).env("SHMEM_VERBS_DEVICE", "absent0").outcome(|_| Ok(())) else { return };
    assert_eq!((outcome.status, outcome.stderr.matches("SHMEM_NETWORK=tcp").count()), (1, 1), "{outcome}");
}

#[test]
#[ignore = "needs rigs/rxe-vm.sh"]
fn auto_takes_verbs_or_says_once_why_not() {
    let auto = || job(3).env("SHMEM_NETWORK", "auto");
    let takes = |wanted: &'static str| {
        move |_: &shmem::World| {
            assert_eq!(format!("{:?}", shmem::raw::context("test").fabric().network().unwrap()), wanted);
            Ok(())
        }
    };
    auto().run(takes("Verbs"));
    let Some(outcome) = auto().env("SHMEM_VERBS_GID_INDEX", "9").outcome(takes("Tcp")) else { return };
    let reason = "rxe0 port 1: not usable, as GID 9 was asked for and it has only 0, 1";
    assert_eq!((outcome.status, outcome.stderr.matches(reason).count()), (0, 1), "{outcome}");
}

#[test]
#[ignore = "needs rigs/rxe-vm.sh"]
fn operations_go_as_rdma_and_a_known_key_is_not_asked_for() {
    const ROUNDS: u64 = 100;
    job(2).run(|world| {
        let (words, narrow, done) =
            (world.alloc::<u64>(200)?, world.alloc::<u32>(1)?, world.alloc::<u64>(1)?);
        if world.my_pe() == 1 {
            compute_until(done.at(0), 1);
            return Ok(());
        }
        let [_, _, segments] = traffic_of(|| assert_eq!(world.g(words.at(0), 1), 0));
        assert!(segments > 0, "the first use connects, and asks for a key");
        let [packets, sends, segments] = traffic_of(|| {
            for round in 0..ROUNDS {
                world.p(words.at(0), round, 1);
                world.put(words.slice(100..), &[round; 100], 1);
                assert_eq!(world.g(words.at(199), 1), round);
                assert_eq!(world.atomic_fetch_add(words.at(1), 1, 1), round);
                assert_eq!(world.atomic_swap(words.at(2), round + 1, 1), round);
            }
            world.quiet();
        });
        assert!(packets >= 5 * ROUNDS && (sends, segments) == (0, 0), "{packets}, {sends}, {segments}");
        let [_, sends, _] = traffic_of(|| assert_eq!(world.atomic_fetch_add(narrow.at(0), 1, 1), 0));
        assert_eq!(sends, 2, "a 32-bit atomic is a request and a reply");
        world.p(done.at(0), 1, 1);
        Ok(())
    });
}

#[test]
#[ignore = "needs rigs/rxe-vm.sh"]
fn a_small_put_allocates_nothing() {
    job(2).run(|world| {
        let (word, peer) = (world.alloc::<u64>(1)?, 1 - world.my_pe());
        world.with_private(|context| {
            context.p(word.at(0), 0, peer);
            context.quiet();
            // More than this could fill the queue, and a long wait describes itself.
            let before = ALLOCATIONS.get();
            (1..=100).for_each(|value| context.p(word.at(0), value, peer));
            assert_eq!(ALLOCATIONS.get(), before);
        });
        world.wait_until(word.at(0), Cmp::Eq, 100);
        Ok(())
    });
}

#[test]
#[ignore = "needs rigs/rxe-vm.sh"]
fn transfers_longer_than_a_message_arrive_whole() {
    // The older kernel of the rig takes 8 MiB in one request.
    const LEN: usize = (9 << 20) + 3;
    job(2).run(|world| {
        let (there, back) = (world.alloc::<u8>(LEN)?, world.alloc::<u8>(LEN)?);
        if world.my_pe() == 0 {
            let (mut pattern, mut copy) = (Vec::from_iter(0..251).repeat(LEN / 251 + 1), vec![0; LEN]);
            pattern.truncate(LEN);
            world.put(&there, &pattern[..], 1);
            world.quiet();
            world.get(back.slice(..), &there, 1);
            world.put(&back, back.slice(..), 1);
            world.quiet();
            world.get(&mut copy[..], &back, 1);
            assert!(copy == pattern);
        }
        world.barrier_all();
        Ok(())
    });
}

#[test]
#[ignore = "needs rigs/rxe-vm.sh"]
fn retries_and_batches_finish_while_both_ends_compute() {
    job(2).run(|world| {
        let (words, peer) = (world.alloc::<u64>(4)?, 1 - world.my_pe());
        words.at(0).write(0xf0);
        world.barrier_all();
        world.with_private(|context| {
            // The first guess is zero, so this takes a retry. Neither PE goes on before its own has arrived.
            context.atomic_xor(words.at(0), 0xff, peer);
            compute_until(words.at(0), 0x0f);
            context.batch(|| {
                context.p(words.at(1), 1, peer);
                compute_until(words.at(1), 1);
            });
        });
        Ok(())
    });
}

#[test]
#[ignore = "needs rigs/rxe-vm.sh"]
fn floods_of_requests_in_every_direction_lose_nothing() {
    const EACH: u32 = 3000;
    job(4).run(|world| {
        let count = world.alloc::<u32>(1)?;
        for nth in 0..4 * EACH as usize {
            world.atomic_add(count.at(0), 1, nth % 4);
        }
        world.barrier_all();
        assert_eq!(count.at(0).read(), 4 * EACH);
        Ok(())
    });
}

#[test]
#[ignore = "needs rigs/rxe-vm.sh"]
fn more_contexts_than_stations_share_one() {
    fn nest(world: &shmem::World, word: SymCell<u64>, depth: usize) {
        world.with_private(|context| {
            context.atomic_add(word, 1, 1);
            if depth > 1 {
                nest(world, word, depth - 1);
            }
        });
    }
    job(2).run(|world| {
        let word = world.alloc::<u64>(1)?;
        if world.my_pe() == 0 {
            nest(world, word.at(0), 70);
            assert_eq!(world.g(word.at(0), 1), 70);
        }
        world.barrier_all();
        Ok(())
    });
}

#[test]
#[ignore = "needs rigs/rxe-vm.sh"]
fn contexts_come_and_go_in_constant_memory() {
    job(2).run(|world| {
        let word = world.alloc::<u64>(1)?;
        let cycle = |value| world.with_private(|context| context.p(word.at(0), value, 1));
        let usage =
            || (fs::read_dir("/proc/self/fd").unwrap().count(), status_kib("VmPin:"), status_kib("RssAnon:"));
        if world.my_pe() == 0 {
            (0..100).for_each(cycle);
            let before = usage();
            (0..=10_000).for_each(cycle);
            let after = usage();
            assert!(
                (after.0, after.1) == (before.0, before.1) && after.2 < before.2 + 64,
                "{before:?}, {after:?}"
            );
        } else {
            compute_until(word.at(0), 10_000);
        }
        Ok(())
    });
}

#[test]
#[ignore = "needs rigs/rxe-vm.sh"]
fn too_little_locked_memory_gives_the_limit_the_need_and_the_remedy() {
    let Some(outcome) = job(2).outcome_of_main(|| {
        let limit = libc::rlimit { rlim_cur: 8 << 20, rlim_max: 8 << 20 };
        // SAFETY: plain system calls. Root may lock any amount, so the PE stops being root.
        unsafe { assert_eq!([libc::setrlimit(libc::RLIMIT_MEMLOCK, &limit), libc::seteuid(65534)], [0, 0]) };
        shmem::run(|world| {
            let error = world.alloc::<u8>(16 << 20).map(drop).unwrap_err();
            println!("{error}");
            let word = world.alloc::<u64>(1000)?;
            assert_eq!(world.g(word.at(999), 1 - world.my_pe()), 0);
            world.barrier_all();
            Ok(())
        })
    }) else {
        return;
    };
    let told =
        ["RDMA needs", "the limit is 8192 KiB", "ulimit -l"].map(|part| outcome.stdout.matches(part).count());
    assert_eq!((outcome.status, told), (0, [2; 3]), "{outcome}");
}

#[test]
#[ignore = "needs rigs/rxe-vm.sh"]
fn a_stopped_peer_is_waited_for() {
    job(2).env("SHMEM_LINK_TIMEOUT", "2").run(|world| {
        let (pid, count) = (world.alloc::<i32>(1)?, world.alloc::<u32>(1)?);
        pid.at(0).write(process::id().cast_signed());
        world.barrier_all();
        if world.my_pe() == 0 {
            let peer = world.g(pid.at(0), 1);
            // SAFETY: a plain system call.
            let signal = move |number| assert_eq!(unsafe { libc::kill(peer, number) }, 0);
            signal(libc::SIGSTOP);
            let waker = thread::spawn(move || {
                thread::sleep(Duration::from_secs(3));
                signal(libc::SIGCONT);
            });
            (0..100).for_each(|_| world.atomic_add(count.at(0), 1, 1));
            world.quiet();
            assert_eq!(world.g(count.at(0), 1), 100);
            waker.join().unwrap();
        }
        world.barrier_all();
        Ok(())
    });
}

#[test]
#[ignore = "needs rigs/rxe-vm.sh"]
fn a_failed_completion_ends_the_job_and_names_the_peer() {
    fn shell(script: &str) {
        assert_eq!(read("/proc/sys/kernel/hostname").trim(), "rxe-vm", "only the rig's links may be changed");
        assert!(Command::new("sh").args(["-ec", script]).status().unwrap().success(), "{script}");
    }
    if std::env::var_os("SHMEM_RANK").is_none() {
        shell(
            "ip link add doomed type dummy; ip address add 10.78.0.1/24 dev doomed; ip link set doomed up
             rdma link add rxe1 type rxe netdev doomed",
        );
    }
    let job = job(2)
        .env("SHMEM_VERBS_DEVICE", "rxe1")
        .env("SHMEM_LINK_TIMEOUT", "2")
        .timeout(Duration::from_secs(30));
    let Some(outcome) = job.outcome(|world| {
        let word = world.alloc::<u64>(1)?;
        if world.my_pe() == 0 {
            world.g(word.at(0), 1);
            shell("ip address flush dev doomed; ip link set doomed down");
            world.p(word.at(0), 1, 1);
            world.quiet();
        }
        compute_until(word.at(0), 2);
        Ok(())
    }) else {
        return;
    };
    shell("rdma link delete rxe1; ip link delete doomed");
    let told = ["PE 1", "an RDMA operation from rxe1"].map(|part| outcome.stderr.contains(part));
    assert_eq!((outcome.status, told), (1, [true; 2]), "{outcome}");
}

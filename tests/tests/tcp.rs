//! What is particular to TCP, in real jobs: floods, progress, batching, resources, and links that fail.

use shmem::testing::Job;
use shmem::{Cmp, World};
use std::process::{self, Command};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

fn job(n_pes: usize) -> Job {
    Job::new(n_pes).env("SHMEM_NETWORK", "tcp").env("SHMEM_NODE_SIZE", "1")
}

fn pattern(pe: usize, len: usize) -> Vec<u64> {
    Vec::from_iter((pe as u64) << 32..((pe as u64) << 32) + len as u64)
}

/// A field of a `/proc` status file.
fn field(file: &str, name: &str) -> String {
    let status = fs::read_to_string(file).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap();
    line.split_whitespace().next().unwrap().to_owned()
}

fn service_thread(name: &str) -> String {
    let tasks = fs::read_dir("/proc/self/task").unwrap();
    let mut files = tasks.map(|task| format!("{}/status", task.unwrap().path().display()));
    field(&files.find(|file| field(file, "Name") == "shmem-service").unwrap(), name)
}

fn descriptors() -> Vec<i32> {
    let entries = fs::read_dir("/proc/self/fd").unwrap();
    entries.map(|entry| entry.unwrap().file_name().to_str().unwrap().parse().unwrap()).collect()
}

/// For each of this process's TCP sockets, the packets with data that it has sent.
fn packets() -> Vec<u32> {
    /// The place of `tcpi_data_segs_out` in `struct tcp_info`.
    const DATA_SEGS_OUT: usize = 39;
    let count = |socket| {
        let (mut info, mut len) = ([0u32; DATA_SEGS_OUT + 1], 4 * (DATA_SEGS_OUT as u32 + 1));
        // SAFETY: the kernel writes at most `len` bytes.
        let found = unsafe {
            libc::getsockopt(socket, libc::IPPROTO_TCP, libc::TCP_INFO, info.as_mut_ptr().cast(), &mut len)
        };
        (found == 0).then_some(info[DATA_SEGS_OUT])
    };
    descriptors().into_iter().filter_map(count).collect()
}

/// Every PE puts to, gets from and updates every PE at once, with more than the sockets hold.
fn flood(world: &World, words: usize) -> shmem::Result<()> {
    const UPDATES: usize = 10_000;
    let (me, n) = (world.my_pe(), world.n_pes());
    let (mine, inbox, count) = (world.alloc(words)?, world.alloc(n * words)?, world.alloc::<u64>(1)?);
    let data = pattern(me, words);
    mine.copy_from(&data[..]);
    let (mut fetched, mut tickets) = (vec![0; n * words], vec![0; n * UPDATES]);
    world.barrier_all();
    world.nonblocking(|queue| {
        for (pe, dest) in fetched.chunks_mut(words).enumerate() {
            queue.get(dest, mine.slice(..), pe);
            queue.put(inbox.slice(me * words..(me + 1) * words), &data[..], pe);
        }
        for (i, ticket) in tickets.iter_mut().enumerate() {
            queue.atomic_fetch_add(ticket, count.at(0), 1, i % n);
        }
    });
    world.barrier_all();
    let everyone = Vec::from_iter((0..n).flat_map(|pe| pattern(pe, words)));
    assert!(fetched == everyone && inbox.to_vec() == everyone);
    let all = (n * UPDATES) as u64;
    assert_eq!(count.at(0).read(), all);
    assert_eq!(world.sum(tickets.iter().sum::<u64>()), n as u64 * all * (all - 1) / 2);
    Ok(())
}

#[test]
fn pes_that_flood_each_other_all_finish() {
    job(3).run(|world| flood(world, 1 << 20));
}

#[test]
fn threads_on_shared_and_private_contexts_lose_nothing() {
    job(2).run(|world| {
        let (counts, peer) = (world.alloc::<u64>(4)?, 1 - world.my_pe());
        let (shared, cells) = (world.context(), [0, 1, 2, 3].map(|i| counts.at(i)));
        thread::scope(|scope| {
            for (i, cell) in cells.into_iter().enumerate() {
                scope.spawn(move || {
                    for round in 1..=20 {
                        if i % 2 == 0 {
                            (0..500).for_each(|_| shared.atomic_add(cell, 1, peer));
                            shared.quiet();
                        } else {
                            shared.with_private(|own| (0..500).for_each(|_| own.atomic_add(cell, 1, peer)));
                        }
                        assert_eq!(shared.atomic_fetch(cell, peer), 500 * round);
                    }
                });
            }
        });
        world.barrier_all();
        Ok(())
    });
}

#[test]
fn pes_that_spin_on_plain_loads_see_each_other() {
    job(2).run(|world| {
        let (ball, me) = (world.alloc::<usize>(1)?, world.my_pe());
        for turn in (me..200).step_by(2) {
            while ball.at(0).read() != turn {
                thread::yield_now();
            }
            if turn % 5 == 0 {
                assert_eq!(world.g(ball.at(0), 1 - me), turn.saturating_sub(1));
            }
            world.p(ball.at(0), turn + 1, 1 - me);
        }
        world.barrier_all();
        Ok(())
    });
}

#[test]
fn a_batch_shares_packets_and_a_round_trip_takes_one_each_way() {
    job(2).run(|world| {
        let (words, peer) = (world.alloc::<u64>(1000)?, 1 - world.my_pe());
        let sent = |work: &dyn Fn()| {
            let before: u32 = packets().iter().sum();
            work();
            packets().iter().sum::<u32>() - before
        };
        if peer == 1 {
            let puts = || (0..20_000).for_each(|i| world.p(words.at(i % 1000), 1, peer));
            let batched = sent(&|| (world.batch(puts), world.quiet()).0);
            assert!((1..2000).contains(&batched), "{batched}");
            let gets =
                || (0..1000).for_each(|i| assert_eq!((world.g(words.at(i), peer), world.quiet()).0, 1));
            let asked = sent(&gets);
            assert!((1000..1100).contains(&asked), "{asked}");
        }
        world.barrier_all();
        Ok(())
    });
}

#[test]
fn the_service_thread_takes_no_signals_and_wakes_neither_for_packets_nor_for_nothing() {
    job(2).run(|world| {
        let (word, peer) = (world.alloc::<u64>(1)?, 1 - world.my_pe());
        let wakes = || service_thread("voluntary_ctxt_switches").parse::<u128>().unwrap();
        let (start, before) = (Instant::now(), wakes());
        (0..5000).for_each(|i| assert_eq!(world.atomic_fetch_add(word.at(0), 1, peer), i));
        // Its shortest tick is 100 microseconds.
        assert!(wakes() - before < 100 + start.elapsed().as_micros() / 100);
        world.barrier_all();
        let (start, before) = (Instant::now(), wakes());
        thread::sleep(Duration::from_secs(1));
        assert!(wakes() - before < 20 + u128::from(start.elapsed().as_secs()));
        let blocked = u64::from_str_radix(&service_thread("SigBlk"), 16).unwrap();
        assert!(
            [libc::SIGINT, libc::SIGALRM, libc::SIGUSR1]
                .iter()
                .all(|signal| blocked >> (signal - 1) & 1 == 1)
        );
        Ok(())
    });
}

#[test]
fn contexts_leave_no_memory_or_descriptors_behind() {
    job(2).run(|world| {
        let (word, peer) = (world.alloc::<u64>(1)?, 1 - world.my_pe());
        let cycles = |count| {
            (0..count).for_each(|_| world.with_private(|context| context.atomic_add(word.at(0), 1, peer)));
            world.barrier_all();
            (field("/proc/self/status", "RssAnon").parse::<usize>().unwrap(), descriptors().len())
        };
        let (before, after) = (cycles(500), cycles(10_000));
        assert!(after.0 < before.0 + 256 && after.1 == before.1, "{before:?} {after:?}");
        assert_eq!(word.at(0).read(), 10_500);
        Ok(())
    });
}

#[test]
fn a_stopped_peer_is_waited_for() {
    job(2).env("SHMEM_LINK_TIMEOUT", "2").run(|world| {
        let (data, pid) = (pattern(0, 4 << 20), world.collect(&[process::id() as i32])[1]);
        let inbox = world.alloc::<u64>(data.len())?;
        if world.my_pe() == 0 {
            // SAFETY: it only signals PE 1.
            let signal = |signal| assert_eq!(unsafe { libc::kill(pid, signal) }, 0);
            signal(libc::SIGSTOP);
            thread::scope(|scope| {
                scope.spawn(|| (thread::sleep(Duration::from_secs(5)), signal(libc::SIGCONT)));
                world.put(&inbox, &data[..], 1);
            });
        }
        world.barrier_all();
        assert!(world.my_pe() == 0 || inbox.to_vec() == data);
        Ok(())
    });
}

#[test]
fn running_out_of_descriptors_names_the_limit() {
    let outcome = job(8).outcome(|world| {
        let word = world.alloc::<u64>(1)?;
        if world.my_pe() == 0 {
            let limit = libc::rlimit { rlim_cur: 64, rlim_max: 64 };
            // SAFETY: the call only reads `limit`.
            assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }, 0);
            let _hoard = Vec::from_iter(std::iter::from_fn(|| fs::File::open("/dev/null").ok()));
            (1..8).for_each(|pe| assert_eq!(world.g(word.at(0), pe), 0));
        }
        world.barrier_all();
        Ok(())
    });
    let Some(outcome) = outcome else { return };
    assert!(outcome.status == 1 && outcome.stderr.contains("may have 64 (RLIMIT_NOFILE)"), "{outcome}");
}

/// Runs the calling test again in a network namespace of its own, and returns whether this is that run.
fn in_own_network() -> bool {
    const OUTER: &str = "OXSHMEM_TEST_OUTER_NETWORK";
    let network = fs::read_link("/proc/self/ns/net").unwrap();
    if let Some(outer) = env::var_os(OUTER) {
        assert_ne!(outer, network);
        return true;
    }
    let mut command = Command::new("unshare");
    command.args(["-rn", "sh", "-c", r#"ip link set lo up mtu 1500 && exec "$@""#, "sh"]);
    command.arg(env::current_exe().unwrap()).args([
        thread::current().name().unwrap(),
        "--exact",
        "--ignored",
    ]);
    let output = command.env(OUTER, network).output().unwrap();
    assert!(
        output.status.success(),
        "{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
    false
}

/// Drops the packets that match `rule`, for good. Only for use [`in_own_network`].
fn drop_packets(rule: &str) {
    let table =
        format!("table inet loss {{ chain input {{ type filter hook input priority 0; {rule} drop; }}; }}");
    assert!(Command::new("nft").arg(table).status().unwrap().success());
}

#[test]
#[ignore = "needs network namespaces and nft"]
fn packet_loss_changes_no_result() {
    if in_own_network() {
        job(3).run(|world| {
            if world.my_pe() == 0 {
                drop_packets("numgen random mod 100 < 3");
            }
            flood(world, 1 << 17)
        });
    }
}

#[test]
#[ignore = "needs network namespaces and nft"]
fn a_cut_link_ends_the_job_whether_it_is_busy_or_idle() {
    if !in_own_network() {
        return;
    }
    for busy in [true, false] {
        let outcome =
            job(2).env("SHMEM_LINK_TIMEOUT", "2").timeout(Duration::from_secs(20)).outcome(|world| {
                let word = world.alloc::<u64>(1)?;
                if world.my_pe() == 1 {
                    // It computes, so the job is not deadlocked.
                    thread::sleep(Duration::from_secs(60));
                }
                thread::sleep(Duration::from_millis(500));
                drop_packets("");
                if busy {
                    world.p(word.at(0), 1, 1);
                }
                world.wait_until(word.at(0), Cmp::Eq, 1);
                Ok(())
            });
        if let Some(outcome) = outcome {
            assert!(outcome.status == 1 && outcome.stderr.contains("SHMEM_LINK_TIMEOUT"), "{outcome}");
            assert!(Command::new("nft").arg("delete table inet loss").status().unwrap().success());
        }
    }
}

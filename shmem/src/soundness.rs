//! Programs that must not compile, one for each rule that keeps safe code sound.
//!
//! An array cannot outlive the world:
//! ```compile_fail,E0505
//! let world = shmem::init()?;
//! let array = world.alloc::<u8>(1)?;
//! drop(world);
//! array.at(0).read();
//! # Ok::<(), shmem::Error>(())
//! ```
//!
//! A handle cannot outlive its array:
//! ```compile_fail,E0505
//! let world = shmem::init()?;
//! let array = world.alloc::<u8>(1)?;
//! let cell = array.at(0);
//! drop(array);
//! world.p(cell, 1, 0);
//! # Ok::<(), shmem::Error>(())
//! ```
//!
//! A team cannot outlive the world:
//! ```compile_fail,E0505
//! let world = shmem::init()?;
//! let team = world.split_strided(0, 1, 1)?.unwrap();
//! drop(world);
//! team.sync();
//! # Ok::<(), shmem::Error>(())
//! ```
//!
//! Elements are plain data:
//! ```compile_fail,E0277
//! let world = shmem::init()?;
//! world.alloc::<bool>(1)?;
//! # Ok::<(), shmem::Error>(())
//! ```
//!
//! A lent array has no handles:
//! ```compile_fail,E0502
//! let world = shmem::init()?;
//! let mut array = world.alloc::<u8>(1)?;
//! let cell = array.at(0);
//! world.lend(&mut array, |_| world.p(cell, 1, 0));
//! # Ok::<(), shmem::Error>(())
//! ```
//!
//! A lent slice cannot leave its scope:
//! ```compile_fail,E0521
//! let world = shmem::init()?;
//! let mut array = world.alloc::<u8>(1)?;
//! let mut kept: Vec<&mut [u8]> = Vec::new();
//! world.lend(&mut array, |slice| kept.push(slice));
//! # Ok::<(), shmem::Error>(())
//! ```
//!
//! An array cannot be lent under a scoped context's put:
//! ```compile_fail,E0502
//! let world = shmem::init()?;
//! let mut array = world.alloc::<u8>(1)?;
//! let borrowed = &mut array;
//! world.with_private(|context| {
//!     let array = borrowed;
//!     context.p(array.at(0), 1, 0);
//!     world.lend(array, |_| ());
//! });
//! # Ok::<(), shmem::Error>(())
//! ```
//!
//! An array cannot be freed under a scoped context's put:
//! ```compile_fail,E0597
//! let world = shmem::init()?;
//! world.with_shared(|context| {
//!     let array = world.alloc::<u8>(1).unwrap();
//!     context.p(array.at(0), 1, 0);
//! });
//! # Ok::<(), shmem::Error>(())
//! ```
//!
//! A non-blocking call's buffer cannot be freed inside the scope:
//! ```compile_fail,E0597
//! let world = shmem::init()?;
//! let array = world.alloc::<u8>(1)?;
//! world.nonblocking(|scope| {
//!     let source = vec![1];
//!     scope.put(&array, &source, 0);
//! });
//! # Ok::<(), shmem::Error>(())
//! ```
//!
//! A non-blocking get's buffer cannot be read inside the scope:
//! ```compile_fail,E0502
//! let world = shmem::init()?;
//! let (array, mut dest) = (world.alloc::<u8>(1)?, vec![0]);
//! let dest = &mut dest;
//! world.nonblocking(|scope| {
//!     let dest = dest;
//!     scope.get(&mut *dest, &array, 0);
//!     println!("{dest:?}");
//! });
//! # Ok::<(), shmem::Error>(())
//! ```
//!
//! Two threads cannot be inside one team's collective:
//! ```compile_fail,E0277
//! let world = shmem::init()?;
//! let team = world.split_strided(0, 1, 1)?.unwrap();
//! std::thread::scope(|threads| drop(threads.spawn(|| team.sync())));
//! # Ok::<(), shmem::Error>(())
//! ```
//!
//! The world stays on its thread:
//! ```compile_fail,E0277
//! let world = shmem::init()?;
//! std::thread::spawn(move || world.barrier_all());
//! # Ok::<(), shmem::Error>(())
//! ```
//!
//! A private context stays on its thread:
//! ```compile_fail,E0277
//! let world = shmem::init()?;
//! world.with_private(|context| std::thread::scope(|threads| drop(threads.spawn(|| context.quiet()))));
//! # Ok::<(), shmem::Error>(())
//! ```
//!
//! The raw layer cannot change memory under a lent slice:
//! ```compile_fail,E0133
//! let world = shmem::init()?;
//! let mut array = world.alloc::<u8>(1)?;
//! world.lend(&mut array, |_| shmem::raw::context("example").fabric().discard(0..1));
//! # Ok::<(), shmem::Error>(())
//! ```

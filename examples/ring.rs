//! A token goes once round the PEs, and each adds its number to it.

use shmem::{Cmp, Signal};

fn main() -> shmem::Result<()> {
    shmem::run(|world| {
        let (me, n_pes) = (world.my_pe(), world.n_pes());
        let (token, arrived) = (world.alloc::<usize>(1)?, world.alloc::<u64>(1)?);

        let pass_on = |sum: usize| {
            world.put_signal(&token, &[sum + me], arrived.at(0), Signal::Set(1), (me + 1) % n_pes);
        };
        let receive = || {
            world.wait_until(arrived.at(0), Cmp::Eq, 1);
            token.at(0).read()
        };

        if me == 0 {
            pass_on(0);
            let sum = receive();
            assert_eq!(sum, n_pes * (n_pes - 1) / 2);
            println!("The token went round {n_pes} PEs, whose numbers add up to {sum}");
        } else {
            pass_on(receive());
        }
        Ok(())
    })
}

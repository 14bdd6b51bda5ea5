//! Each PE says who it is.

fn main() -> shmem::Result<()> {
    shmem::run(|world| {
        println!("Hello from PE {} of {}", world.my_pe(), world.n_pes());
        Ok(())
    })
}

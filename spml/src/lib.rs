//! Put, get and atomics for oxshmem, over shared memory, RDMA verbs and TCP.

//! The constants whose values the headers and the library must agree on.

const INTS: &[(&str, i32)] = &[
    ("SHMEM_THREAD_SINGLE", 0),
    ("SHMEM_THREAD_FUNNELED", 1),
    ("SHMEM_THREAD_SERIALIZED", 2),
    ("SHMEM_THREAD_MULTIPLE", 3),
    ("SHMEM_CMP_EQ", 1),
    ("SHMEM_CMP_NE", 2),
    ("SHMEM_CMP_GT", 3),
    ("SHMEM_CMP_GE", 4),
    ("SHMEM_CMP_LT", 5),
    ("SHMEM_CMP_LE", 6),
    ("SHMEM_SIGNAL_SET", 0),
    ("SHMEM_SIGNAL_ADD", 1),
];

const FLAGS: &[(&str, i32)] = &[
    ("SHMEM_CTX_SERIALIZED", 1),
    ("SHMEM_CTX_PRIVATE", 2),
    ("SHMEM_CTX_NOSTORE", 4),
    ("SHMEM_CTX_SESSION_BATCH", 1),
    ("SHMEM_CTX_SESSION_TOTAL_OPS", 1),
    ("SHMEM_MALLOC_ATOMICS_REMOTE", 1),
    ("SHMEM_MALLOC_SIGNAL_REMOTE", 2),
    ("SHMEM_TEAM_NUM_CONTEXTS", 1),
];

pub fn c() -> String {
    let ints = INTS.iter().map(|(name, value)| format!("#define {name} {value}\n"));
    ints.chain(FLAGS.iter().map(|(name, value)| format!("#define {name} {value}L\n"))).collect()
}

pub fn rust() -> String {
    let ints = INTS.iter().map(|(name, value)| format!("pub const {name}: c_int = {value};\n"));
    ints.chain(FLAGS.iter().map(|(name, value)| format!("pub const {name}: c_long = {value};\n"))).collect()
}

//! The type table, and the sets of types that routines exist for.

/// A type that routines are named after.
#[derive(Clone, Copy, PartialEq)]
pub struct Type {
    /// Its part in a routine's name.
    pub name: &'static str,
    pub c: &'static str,
    /// C types of one representation share a Rust type, so they share code and match in a collective.
    pub rust: &'static str,
}

const TYPES: &[(&str, &str, &str)] = &[
    ("float", "float", "f32"),
    ("double", "double", "f64"),
    ("longdouble", "long double", "op::LongDouble"),
    ("char", "char", "c_char"),
    ("schar", "signed char", "c_schar"),
    ("short", "short", "c_short"),
    ("int", "int", "c_int"),
    ("long", "long", "c_long"),
    ("longlong", "long long", "c_longlong"),
    ("uchar", "unsigned char", "c_uchar"),
    ("ushort", "unsigned short", "c_ushort"),
    ("uint", "unsigned int", "c_uint"),
    ("ulong", "unsigned long", "c_ulong"),
    ("ulonglong", "unsigned long long", "c_ulonglong"),
    ("int8", "int8_t", "i8"),
    ("int16", "int16_t", "i16"),
    ("int32", "int32_t", "i32"),
    ("int64", "int64_t", "i64"),
    ("uint8", "uint8_t", "u8"),
    ("uint16", "uint16_t", "u16"),
    ("uint32", "uint32_t", "u32"),
    ("uint64", "uint64_t", "u64"),
    ("size", "size_t", "c_ulong"),
    ("ptrdiff", "ptrdiff_t", "c_long"),
    ("complexf", "oxshmem_complexf", "Complex<f32>"),
    ("complexd", "oxshmem_complexd", "Complex<f64>"),
    ("mem", "void", "[u8; 1]"),
    ("8", "void", "[u8; 1]"),
    ("16", "void", "[u8; 2]"),
    ("32", "void", "[u8; 4]"),
    ("64", "void", "[u8; 8]"),
    ("128", "void", "[u8; 16]"),
];

/// The types of the sets in `names`, which `+` joins.
pub fn set(names: &str) -> Vec<Type> {
    let members = names.split_terminator('+').flat_map(|name| members(name).split(' '));
    let find = |member| TYPES.iter().find(|row| row.0 == member).expect("a set's member is in the table");
    members.map(find).map(|&(name, c, rust)| Type { name, c, rust }).collect()
}

fn members(set: &str) -> &'static str {
    match set {
        "RMA" => {
            "float double longdouble char schar short int long longlong uchar ushort uint ulong ulonglong \
             int8 int16 int32 int64 uint8 uint16 uint32 uint64 size ptrdiff"
        }
        "AMO" => "int long longlong uint ulong ulonglong int32 int64 uint32 uint64 size ptrdiff",
        "BIT" => "uint ulong ulonglong int32 int64 uint32 uint64",
        "RBIT" => "uchar ushort uint ulong ulonglong int8 int16 int32 int64 uint8 uint16 uint32 uint64 size",
        "ABIT" => "short int long longlong",
        "AORD" => "short int long longlong float double longdouble",
        "OLD" => "int long longlong",
        "NEW" => "uint ulong ulonglong int32 int64 uint32 uint64 size ptrdiff",
        "SHORT" => "short ushort",
        "REAL" => "float double",
        "COMPLEX" => "complexf complexd",
        "MEM" => "mem",
        "SIZE" => "8 16 32 64 128",
        "WORD" => "32 64",
        _ => panic!("there is no set of types called {set}"),
    }
}

/// The members of `set` that a compiler can tell apart. A typedef stands in for a base type that is absent.
pub fn distinct(set: &[Type]) -> impl Iterator<Item = Type> {
    let has_signed = set.iter().any(|member| member.name == "int");
    set.iter()
        .copied()
        .filter(move |member| !member.c.ends_with("_t") || (!has_signed && member.c.starts_with("int")))
}

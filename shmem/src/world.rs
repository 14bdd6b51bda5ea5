pub(crate) fn is_held_elsewhere() -> bool {
    false
}

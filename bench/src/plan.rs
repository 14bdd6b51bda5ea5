//! From the words on a command line to a list of measurements.

use crate::cases::{Case, FAMILIES, Family};

/// Leaves room, even in 32 bits, for the arrays of twice a size that some cases have.
const LARGEST: u64 = 1 << 30;

/// One case, and the sizes to time it at.
pub struct Step {
    /// Its family.
    pub family: &'static Family,
    /// The case.
    pub case: &'static Case,
    /// Ascending, in bytes. A case that has no size has a zero here.
    pub sizes: Vec<usize>,
}

/// Parses a size such as `4k`.
///
/// # Errors
/// If it is not a size from 1 byte to 1 GiB.
pub fn size(text: &str) -> Result<usize, String> {
    match shmem::config::parse_size(text.trim()) {
        Some(bytes @ 1..=LARGEST) => Ok(bytes as usize),
        _ => Err("use a number of bytes from 1 to 1g, such as 100, 4k or 1.5m".to_owned()),
    }
}

/// The steps that `words` name, in the table's order. A word is a case, a family or `all`, and may end in
/// `/SIZE`; otherwise it runs at `sizes`. No words mean the default families.
///
/// # Errors
/// If a word names nothing, or has a bad size.
pub fn steps(words: &[String], sizes: &[usize]) -> Result<Vec<Step>, String> {
    let mut steps: Vec<_> = FAMILIES
        .iter()
        .flat_map(|family| family.cases.iter().map(move |case| Step { family, case, sizes: Vec::new() }))
        .collect();
    if words.is_empty() {
        steps.iter_mut().filter(|step| step.family.by_default).for_each(|step| step.add(sizes));
    }
    for word in words {
        let (name, sizes) = match word.split_once('/') {
            Some((name, text)) => {
                (name, &[size(text).map_err(|remedy| format!("bad size in {word:?}: {remedy}"))?][..])
            }
            None => (word.as_str(), sizes),
        };
        // The scripts that compare programs put `=` before an exact name.
        let name = name.trim().trim_start_matches('=').to_lowercase().replace('-', "_");
        let is_named = |step: &Step| ["all", step.family.name, step.case.name].contains(&name.as_str());
        if !steps.iter().any(is_named) {
            return Err(format!("no case or family is called {word:?}; --list shows them all"));
        }
        steps.iter_mut().filter(|step| is_named(step)).for_each(|step| step.add(sizes));
    }
    steps.retain(|step| !step.sizes.is_empty());
    Ok(steps)
}

impl Step {
    /// The word that names the case at this size.
    pub fn label(&self, bytes: usize) -> String {
        self.case.unit.map_or(self.case.name.to_owned(), |_| format!("{}/{bytes}", self.case.name))
    }

    fn add(&mut self, sizes: &[usize]) {
        self.sizes
            .extend(sizes.iter().map(|bytes| self.case.unit.map_or(0, |unit| bytes.next_multiple_of(unit))));
        self.sizes.sort_unstable();
        self.sizes.dedup();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(words: &[&str]) -> Vec<(&'static str, Vec<usize>)> {
        let words: Vec<_> = words.iter().map(ToString::to_string).collect();
        steps(&words, &[100, 1, 8]).unwrap().into_iter().map(|step| (step.case.name, step.sizes)).collect()
    }

    #[test]
    fn sizes_are_rounded_up_to_whole_elements_and_run_once() {
        let expected = [("put", vec![8, 104, 4096]), ("ibput", vec![24, 120]), ("barrier", vec![0])];
        assert_eq!(plan(&["barrier", "ibput", "put", "put/4K"]), expected);
    }

    #[test]
    fn names_may_be_typed_loosely() {
        assert_eq!(plan(&[" Fetch-Add "]), plan(&["fetch_add"]));
    }

    #[test]
    fn no_two_names_are_alike() {
        let cases = FAMILIES.iter().flat_map(|family| family.cases).map(|case| case.name);
        let names: Vec<_> = cases.chain(FAMILIES.iter().map(|family| family.name)).collect();
        assert_eq!(names.len(), std::collections::BTreeSet::from_iter(&names).len());
    }
}

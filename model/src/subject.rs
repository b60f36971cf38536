//! The name by which diffs, timelines and problems know a test, a problem or a configuration.

use regex::regex;

/// A text that is the same for two names of one thing. Names are stored and shown with their values in
/// the order of their spec, which a later spec need not keep.
pub fn subject_identity(name: &str) -> String {
    if !regex!(r"^\w+=").is_match(name) {
        return name.into();
    }
    let mut words: Vec<_> = name.split([' ', ':']).collect();
    words.sort_unstable();
    words.join(" ")
}

pub fn is_same_subject(one: &str, other: &str) -> bool {
    one == other || one.len() == other.len() && subject_identity(one) == subject_identity(other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_of_values_does_not_count_but_that_of_a_tests_words_does() {
        assert!(is_same_subject("M=1 N=2: A=3 B=4", "N=2 M=1: B=4 A=3"));
        assert!(is_same_subject("M=1 N=2 (unverified)", "N=2 M=1 (unverified)"));
        assert!(!is_same_subject("M=1 N=2", "M=2 N=1"));
        assert!(!is_same_subject("copy image to buffer", "copy buffer to image"));
    }
}

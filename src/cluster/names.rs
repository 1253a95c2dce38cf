//! Lists of ranks and machines, short enough for an error message at any job size.

const MOST_RUNS: usize = 8;

/// `rank 3`, or `ranks 0-2, 5`, from numbers in rising order.
pub(super) fn list(noun: &str, numbers: &[u32]) -> String {
    let runs = || numbers.chunk_by(|a, b| a.checked_add(1) == Some(*b));
    let shown = runs().take(MOST_RUNS).map(|run| match run {
        [first, _, .., last] => format!("{first}-{last}"),
        _ => run.iter().map(u32::to_string).collect::<Vec<_>>().join(", "),
    });
    let shown = shown.collect::<Vec<_>>().join(", ");
    let plural = if numbers.len() == 1 { "" } else { "s" };
    match runs().skip(MOST_RUNS).map(<[u32]>::len).sum::<usize>() {
        0 => format!("{noun}{plural} {shown}"),
        more => format!("{noun}{plural} {shown} and {more} more"),
    }
}

#[cfg(test)]
mod tests {
    use super::list;

    #[test]
    fn runs_are_joined_and_long_lists_are_cut() {
        assert_eq!(list("rank", &[3]), "rank 3");
        assert_eq!(list("rank", &[0, 1, 2, 5, 6, 9]), "ranks 0-2, 5, 6, 9");
        let even: Vec<u32> = (0..100).map(|i| 2 * i).collect();
        assert_eq!(list("machine", &even), "machines 0, 2, 4, 6, 8, 10, 12, 14 and 92 more");
    }
}

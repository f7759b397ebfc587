//! `ROCR_VISIBLE_DEVICES`, read as HSA reads it.

/// The indices of the GPUs that a mask shows. An entry is a decimal, hex or octal number, or a
/// prefix of exactly one UUID, in any letter case. A bad or repeated entry ends the list.
pub(crate) fn unmasked(mask: &str, uuids: &[Option<u64>]) -> Vec<usize> {
    let find = |entry: &str| {
        let Some(start) = entry.strip_prefix("gpu-").filter(|start| !start.is_empty()) else {
            let index = match (entry.strip_prefix("0x"), entry.starts_with('0')) {
                (Some(digits), _) => usize::from_str_radix(digits, 16),
                (None, true) => usize::from_str_radix(entry, 8),
                (None, false) => entry.parse(),
            };
            return index.ok().filter(|&index| index < uuids.len());
        };
        let begins = |uuid: u64| uuid != 0 && format!("{uuid:016x}").starts_with(start);
        let mut meant = (0..uuids.len()).filter(|&index| uuids[index].is_some_and(begins));
        meant.next().filter(|_| meant.next().is_none())
    };
    let mut left = Vec::new();
    for entry in mask.to_ascii_lowercase().split(',') {
        match find(entry.trim()) {
            Some(index) if !left.contains(&index) => left.push(index),
            Some(_) | None => break,
        }
    }
    left
}

//! The bytes of RCCL's unique id, which come from another process.

#![no_main]

use rocm_safe::rccl::{UniqueId, sys};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(id) = UniqueId::from_bytes(bytes) {
        assert_eq!(id.to_bytes(), bytes);
    }
    // Chance gives no valid checksum, so the input also makes an id, and then changes one byte.
    if let Some((raw, &[place, change, ..])) = bytes.split_first_chunk::<128>() {
        let internal = raw.map(|byte| byte as _);
        let id = UniqueId::from_raw(sys::ncclUniqueId { internal });
        let mut sent = id.to_bytes();
        sent[usize::from(place) % UniqueId::LEN] ^= change;
        assert_eq!(
            UniqueId::from_bytes(&sent).ok(),
            (change == 0).then_some(id)
        );
    }
});

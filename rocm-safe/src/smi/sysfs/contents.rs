//! The bytes of one file, and a descriptor that is kept open to read it again.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The kernel gives at most a page for an attribute, and all of it at once.
const PAGE: usize = 4096;
/// The list of bad pages is longer, and comes in parts.
const LONGEST: usize = 16 << 20;
/// The length of one row of that list. A read gives only whole rows.
const ROW: usize = 28;
/// A read that gives fewer bytes than this has reached the end of the file.
const WHOLE: usize = PAGE - ROW;

/// How many descriptors all event sets hold.
static KEPT: AtomicUsize = AtomicUsize::new(0);

/// A descriptor that counts against [`allowance`].
struct Kept(File);

/// A quarter of the process's limit, and no more than 512.
fn allowance() -> usize {
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: the pointer is to a local.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    (limit.rlim_cur / 4).min(512) as usize
}

impl Kept {
    fn new(file: File) -> Option<Self> {
        let most = allowance();
        let one_more = |kept: usize| (kept < most).then_some(kept + 1);
        let counted = KEPT.fetch_update(Ordering::Relaxed, Ordering::Relaxed, one_more);
        counted.is_ok().then(|| Self(file))
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        KEPT.fetch_sub(1, Ordering::Relaxed);
    }
}

#[derive(Default)]
pub(super) struct Contents {
    bytes: Vec<u8>,
    kept: Option<Kept>,
}

impl Contents {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Reads by the descriptor that was kept, if there is one and it still works.
    pub fn read_again(&mut self) -> bool {
        let Some(Kept(file)) = &self.kept else {
            return false;
        };
        self.bytes.resize(PAGE, 0);
        match file.read_at(&mut self.bytes, 0) {
            Ok(length @ ..WHOLE) => self.bytes.truncate(length),
            Ok(_) | Err(_) => self.kept = None,
        }
        self.kept.is_some()
    }

    /// With `keep`, holds the file open if the allowance permits.
    pub fn read(&mut self, path: &Path, keep: bool) -> io::Result<()> {
        let file = File::open(path)?;
        self.bytes.clear();
        // `read_to_end` may offer less room than one row. The driver then gives 0 bytes, which it
        // would take for the end.
        let mut page = [0; PAGE];
        loop {
            match (&file).read(&mut page) {
                Ok(0) => break,
                Ok(_) if self.bytes.len() >= LONGEST => return Err(ErrorKind::FileTooLarge.into()),
                Ok(length) => self.bytes.extend_from_slice(&page[..length]),
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                Err(cause) => return Err(cause),
            }
        }
        self.kept = keep.then(|| Kept::new(file)).flatten();
        Ok(())
    }
}

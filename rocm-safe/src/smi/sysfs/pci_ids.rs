//! Product names from the system's `pci.ids`, for boards that do not store their own.

use std::fs;
use std::sync::OnceLock;

const PATHS: [&str; 4] = [
    "/usr/share/misc/pci.ids",
    "/usr/share/hwdata/pci.ids",
    "/usr/share/pci.ids",
    "/var/lib/pciutils/pci.ids",
];
const AMD: u64 = 0x1002;

/// AMD's line and the indented lines under it. The whole file has over a megabyte.
fn lines(vendor: u64) -> impl Iterator<Item = &'static str> {
    static LINES: OnceLock<Vec<String>> = OnceLock::new();
    let read = |path: &&str| {
        let bytes = fs::read(path).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let is_entry = |line: &&str| !line.is_empty() && !line.starts_with('#');
        let mut lines = text.lines().filter(is_entry);
        let first = lines.find(|line| line.starts_with("1002 "))?;
        let rest = lines.take_while(|line| line.starts_with('\t'));
        Some([first].into_iter().chain(rest).map(str::to_owned).collect())
    };
    // Read outside the `OnceLock`, so that a fork meanwhile cannot leave it locked.
    let lines = LINES.get().unwrap_or_else(|| {
        let lines = PATHS.iter().find_map(read).unwrap_or_default();
        LINES.get_or_init(|| lines)
    });
    let lines = lines.iter().map(String::as_str);
    lines.take_while(move |_| vendor == AMD)
}

fn find(mut lines: impl Iterator<Item = &'static str>, key: &str) -> Option<String> {
    lines.find_map(|line| Some(line.strip_prefix(key)?.trim().to_owned()))
}

pub fn vendor(vendor: u64) -> Option<String> {
    find(lines(vendor), &format!("{vendor:04x} "))
}

pub fn device(vendor: u64, device: u64) -> Option<String> {
    find(lines(vendor), &format!("\t{device:04x} "))
}

/// A board maker's name for its product.
pub fn subsystem(vendor: u64, device: u64, maker: u64, board: u64) -> Option<String> {
    let key = format!("\t{device:04x} ");
    let from_device = lines(vendor).skip_while(|line| !line.starts_with(&key));
    let boards = from_device.skip(1).take_while(|l| l.starts_with("\t\t"));
    find(boards, &format!("\t\t{maker:04x} {board:04x} "))
}

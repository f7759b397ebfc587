//! The part of `/proc` that tells who uses the GPUs.

use std::io;

use super::dir::Dir;
use super::gpu::Gpu;

/// The number that the kernel gives to the host's own namespace of process ids.
const HOST_NAMESPACE: &str = "pid:[4026531836]";

/// The two processes that KFD lists and, on a GPU that drives displays, two that it does not.
pub(crate) fn write(root: &Dir, gpus: &[Gpu]) -> io::Result<()> {
    root.link_to("pid_namespace", HOST_NAMESPACE)?;
    for (pid, name, used) in [(4242, "train", 1), (4343, "python3", gpus.len())] {
        let clients: Vec<_> = gpus.iter().take(used).map(|gpu| (gpu, 512, "")).collect();
        process(root, pid, name, &clients)?;
    }
    if let Some(gpu) = gpus.iter().rfind(|gpu| gpu.board.fru.is_none()) {
        let drawing = "drm-engine-gfx:\t7500000000 ns\n";
        process(root, 1717, "gnome-shell", &[(gpu, 96, drawing)])?;
        let playing = "drm-engine-gfx:\t250000000 ns\ndrm-engine-dec:\t4000000000 ns\n";
        process(root, 2828, "mpv", &[(gpu, 48, playing)])?;
    }
    Ok(())
}

/// Each client is a GPU, the MiB of VRAM held there, and the lines for its engines.
fn process(root: &Dir, pid: u64, name: &str, clients: &[(&Gpu, u64, &str)]) -> io::Result<()> {
    let dir = root.sub(format!("proc/{pid}"))?;
    dir.put("comm", name)?;
    let (links, details) = (dir.sub("fd")?, dir.sub("fdinfo")?);
    for (descriptor, (gpu, mib, engines)) in (3_u64..).zip(clients) {
        let target = format!("/dev/dri/renderD{}", gpu.render_minor());
        links.link_to(descriptor.to_string(), target)?;
        let text = format!(
            "pos:\t0\nflags:\t02100002\ndrm-driver:\tamdgpu\ndrm-client-id:\t{}\n\
             drm-pdev:\t0000:{:02x}:00.0\ndrm-memory-vram:\t{} KiB\ndrm-memory-gtt: \t2048 KiB\n\
             {engines}",
            100 * pid + descriptor,
            gpu.bus,
            mib * 1024,
        );
        details.put_bytes(descriptor.to_string(), text.as_bytes())?;
    }
    Ok(())
}

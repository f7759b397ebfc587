//! Downloads a ROCm installation from Debian. apt runs with a private configuration, so it needs no
//! root and does not change the system.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::host;
use super::tree::Withdrawn;

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// The Debian packages that make up one installation.
#[derive(Debug)]
pub struct Recipe {
    /// Packages come from the first suite if it has them. The others supply missing dependencies.
    pub suites: &'static [&'static str],
    /// Installed with their dependencies.
    pub packages: &'static [&'static str],
    /// Unpacked without their dependencies.
    pub alone: &'static [&'static str],
    /// A package and the prefix that its version must have, to detect that a suite has moved on.
    pub pin: (&'static str, &'static str),
}

/// The Debian mirror that this machine's apt uses.
pub fn mirror() -> Option<String> {
    which::which("apt-get").ok()?;
    let targets = host::read(host::command("apt-get").args([
        "indextargets",
        "--no-release-info",
        "--format",
        "$(REPO_URI) $(RELEASE)",
    ]))
    .ok()?;
    let releases = [
        "bullseye",
        "bookworm",
        "trixie",
        "forky",
        "duke",
        "oldstable",
        "stable",
        "testing",
        "unstable",
        "sid",
    ];
    // Third-party repositories use Debian's release names too, so prefer a Debian mirror's path.
    targets
        .lines()
        .filter_map(|line| line.split_once(' '))
        .filter(|(_, release)| releases.contains(release))
        .min_by_key(|(uri, _)| !(uri.ends_with("/debian/") || uri.starts_with("mirror+")))
        .filter(|_| Path::new(KEYRING).exists())
        .map(|(uri, _)| uri.to_owned())
}

/// Unpacks `recipe` into `dir`, and uses `scratch` for apt's state.
pub fn fetch(recipe: &Recipe, dir: &Path, scratch: &Path) -> Result<()> {
    let apt = Apt::configure(recipe.suites, scratch)?;
    host::run(apt.command("apt-get").args(["update", "--error-on=any"]))?;

    let (package, version) = recipe.pin;
    let offered = host::read(apt.command("apt-cache").args(["madison", package]))?;
    ensure!(
        offered.contains(&format!(" {version}")),
        Withdrawn(format!("{package} {version} in {}", recipe.suites[0]))
    );

    let archives = scratch.join("cache/archives");
    let suite = ["--target-release", recipe.suites[0]];
    if !recipe.packages.is_empty() {
        host::run(
            apt.command("apt-get")
                .args(["install", "--yes", "--download-only"])
                .args(suite)
                .args(recipe.packages)
                .arg("libc6"),
        )?;
    }
    if !recipe.alone.is_empty() {
        let mut download = apt.command("apt-get");
        download.current_dir(&archives).arg("download");
        host::run(download.args(suite).args(recipe.alone))?;
    }

    for entry in fs::read_dir(&archives)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "deb") {
            host::run(host::command("dpkg-deb").arg("-x").arg(path).arg(dir))?;
        }
    }
    confine_symlinks(dir)
}

struct Apt {
    config: PathBuf,
}

impl Apt {
    fn configure(suites: &[&str], dir: &Path) -> Result<Self> {
        let mirror = mirror().context("it needs apt with a Debian mirror")?;
        for sub in [
            "etc/apt.conf.d",
            "etc/preferences.d",
            "state/lists/partial",
            "cache/archives/partial",
        ] {
            fs::create_dir_all(dir.join(sub))?;
        }
        fs::write(dir.join("status"), "")?;
        let sources: String = suites
            .iter()
            .map(|suite| format!("deb [signed-by={KEYRING}] {mirror} {suite} main\n"))
            .collect();
        fs::write(dir.join("etc/sources.list"), sources)?;

        // Copy the system's settings for reaching the mirror, such as proxies and certificates.
        let machine = host::read(host::command("apt-config").args(["dump", "Acquire"]))?;
        let mut text: String = machine
            .lines()
            .filter(|line| !line.contains("::IndexTargets") && !line.ends_with(" \"\";"))
            .map(|line| format!("{line}\n"))
            .collect();
        let root = dir.display();
        text += &format!(
            "Dir::Etc \"{root}/etc\"; Dir::State \"{root}/state\"; Dir::Cache \"{root}/cache\";\n\
             Dir::State::status \"{root}/status\"; Dir::Log \"{root}\"; Debug::NoLocking \"true\";\n\
             APT::Install-Recommends \"false\"; APT::Sandbox::User \"root\";\n\
             Acquire::Languages \"none\"; Acquire::Retries \"3\";\n"
        );
        let config = dir.join("apt.conf");
        fs::write(&config, text)?;
        Ok(Self { config })
    }

    fn command(&self, program: &str) -> Command {
        let mut command = host::command(program);
        command.env("APT_CONFIG", &self.config);
        command
    }
}

/// Makes absolute symbolic links relative, so that they point inside `dir`.
fn confine_symlinks(dir: &Path) -> Result<()> {
    for entry in walkdir::WalkDir::new(dir) {
        let entry = entry?;
        if let Ok(target) = fs::read_link(entry.path())
            && let Ok(inside) = target.strip_prefix("/")
        {
            let up: PathBuf = std::iter::repeat_n("..", entry.depth() - 1).collect();
            fs::remove_file(entry.path())?;
            std::os::unix::fs::symlink(up.join(inside), entry.path())?;
        }
    }
    Ok(())
}

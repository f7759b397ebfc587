//! Files of a model on the Hugging Face hub, kept in the cache that the hub's clients share.
//!
//! hf-hub's own download needs an ETag on a ranged GET, which some mirrors give only for HEAD.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs, io};

use anyhow::{Context, Result};
use hf_hub::{Cache, Repo};
use indicatif::{ProgressBar, ProgressStyle};
use tempfile::NamedTempFile;
use ureq::AgentBuilder;

/// Downloads the file, unless the cache has it. `HF_HOME` and `HF_ENDPOINT` apply.
pub fn fetch(model: &str, name: &str) -> Result<PathBuf> {
    let (cache, repo) = (Cache::from_env(), Repo::model(model.into()));
    if let Some(path) = cache.repo(repo.clone()).get(name) {
        return Ok(path);
    }
    let endpoint = env::var("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
    let url = format!(
        "{}/{model}/resolve/main/{name}",
        endpoint.trim_end_matches('/')
    );
    let agent = || AgentBuilder::new().timeout_read(Duration::from_secs(300));

    // The hub names the commit, and then redirects to a store that does not.
    let head = agent().redirects(0).build().head(&url).call()?;
    let commit = head.header("x-repo-commit");
    let commit = commit.filter(|commit| commit.chars().all(|c| c.is_ascii_hexdigit()));
    let commit = commit.context("the hub named no commit")?;
    let folder = cache
        .path()
        .join(repo.folder_name())
        .join("snapshots")
        .join(commit);
    fs::create_dir_all(&folder)?;

    eprintln!("Downloading {url}");
    let response = agent().build().get(&url).call()?;
    let length = response
        .header("content-length")
        .and_then(|n| n.parse().ok());
    let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left")?;
    let bar = ProgressBar::new(length.unwrap_or(0)).with_style(style);
    // An interrupted download leaves nothing under the file's name.
    let mut file = NamedTempFile::new_in(&folder)?;
    io::copy(&mut bar.wrap_read(response.into_reader()), &mut file)?;
    bar.finish();
    file.persist(folder.join(name))?;
    cache.repo(repo).create_ref(commit)?;
    Ok(folder.join(name))
}

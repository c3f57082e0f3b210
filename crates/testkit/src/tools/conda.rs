//! Programs from conda-forge.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::{cache, on_path, output};

/// Installs `package` so that its programs are in `folder/bin`.
pub(super) fn install(package: &str, folder: &Path) -> Result<()> {
    let client = ["micromamba", "mamba", "conda"]
        .into_iter()
        .find_map(|client| on_path(client).next())
        .with_context(|| {
            format!("with micromamba on PATH, conda-forge's {package} would have been fetched")
        })?;
    // The clients share one download folder, and refuse a prefix that exists already.
    let _lock = cache::lock_entry("conda")?;
    std::fs::remove_dir(folder)?;
    output(
        Command::new(client)
            .args(["create", "--yes", "--quiet", "--override-channels"])
            .args(["--channel", "conda-forge", "--prefix"])
            .arg(folder)
            .arg(package)
            .env("MAMBA_ROOT_PREFIX", cache::cache_dir()?.join("mamba")),
    )?;
    Ok(())
}

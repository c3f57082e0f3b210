//! The folder that keeps fetched tools between checkouts.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// `HOLDFAST_CACHE_DIR`, or else `holdfast` in the user's XDG cache.
pub fn cache_dir() -> Result<PathBuf> {
    let variable = |name| {
        std::env::var_os(name)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    let folder = variable("HOLDFAST_CACHE_DIR")
        .or_else(|| Some(variable("XDG_CACHE_HOME")?.join("holdfast")))
        .or_else(|| Some(variable("HOME")?.join(".cache/holdfast")))
        .context("there is no home folder: set HOLDFAST_CACHE_DIR")?;
    Ok(std::path::absolute(folder)?)
}

/// Returns the cache's folder `name`, first calling `fill` on it unless that has succeeded before.
///
/// Programs record the path that they were installed at, so the folder cannot be filled elsewhere
/// and renamed. A marker written last, under a lock, gives the same all-or-nothing result.
pub fn cached(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let cache = cache_dir()?;
    let folder = cache.join(name);
    let marker = folder.join(".complete");
    if marker.exists() {
        return Ok(folder);
    }
    let _lock = lock_entry(name)?;
    if !marker.exists() {
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir(&folder)?;
        fill(&folder)?;
        File::create(&marker)?;
    }
    Ok(folder)
}

/// Excludes other threads and processes from the entry `name` until the file is dropped.
pub(super) fn lock_entry(name: &str) -> Result<File> {
    let cache = cache_dir()?;
    fs::create_dir_all(&cache).with_context(|| format!("cannot create {}", cache.display()))?;
    let file = File::create(cache.join(format!("{name}.lock")))?;
    file.lock()?;
    Ok(file)
}

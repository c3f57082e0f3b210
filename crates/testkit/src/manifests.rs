//! A temporary folder of manifests for `holdfast run --manifests`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;
use tempfile::TempDir;

/// A folder whose files change in one step each. Removed on drop.
#[derive(Debug)]
pub struct Manifests {
    parent: TempDir,
    folder: PathBuf,
}

impl Manifests {
    /// An empty folder.
    pub fn new() -> Result<Self> {
        let parent = tempfile::tempdir()?;
        let folder = parent.path().join("manifests");
        std::fs::create_dir(&folder)?;
        Ok(Self { parent, folder })
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.folder
    }

    /// Makes `file` hold these objects, as YAML documents.
    pub fn write(&self, file: &str, objects: impl IntoIterator<Item = Value>) -> Result<()> {
        let documents = objects
            .into_iter()
            .map(|object| serde_yaml::to_string(&object));
        self.write_text(
            file,
            &documents.collect::<Result<Vec<_>, _>>()?.join("---\n"),
        )
    }

    /// Makes `file` hold this text.
    pub fn write_text(&self, file: &str, text: &str) -> Result<()> {
        let draft = tempfile::NamedTempFile::new_in(&self.parent)?;
        std::fs::write(&draft, text)?;
        draft.persist(self.folder.join(file))?;
        Ok(())
    }

    /// Deletes `file`.
    pub fn remove(&self, file: &str) -> Result<()> {
        Ok(std::fs::remove_file(self.folder.join(file))?)
    }
}

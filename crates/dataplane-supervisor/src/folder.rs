//! The state folder, and the names of the files in it.
//!
//! HAProxy runs inside `haproxy/` and is given relative paths alone, so the folder's own path never
//! appears in a configuration or a command.

use std::{
    fs::{self, DirBuilder, File, OpenOptions, TryLockError},
    io::{self, Write},
    os::{
        fd::AsRawFd,
        unix::fs::{DirBuilderExt, OpenOptionsExt},
    },
    path::{Path, PathBuf},
};

use holdfast_common::value::Name;

use crate::{layout::Resource, render::Files};

pub(crate) const ADMIN_SOCKET: &str = "admin.sock";
pub(crate) const MASTER_SOCKET: &str = "master.sock";
pub(crate) const AGENT_SOCKET: &str = "agent.sock";
pub(crate) const LOG_SOCKET: &str = "log.sock";
pub(crate) const MAIN: &str = "config/haproxy.cfg";
pub(crate) const SITES: &str = "config/sites.map";
pub(crate) const ROUTES: &str = "config/routes.map";
pub(crate) const PROGRAMS: &str = "config/programs.map";
pub(crate) const TRUSTED: &str = "config/trusted-proxies.acl";

pub(crate) fn crt_list(table: &Name) -> String {
    format!("config/{table}.crt-list")
}

pub(crate) fn certificate(name: &Name) -> String {
    format!("config/{name}.pem")
}

/// The file of a resource that is one.
pub(crate) fn file_of(resource: &Resource) -> Option<String> {
    match resource {
        Resource::DefaultCertificate(table) => Some(format!("config/{table}.default")),
        Resource::Certificate(name) => Some(certificate(name)),
        Resource::Authorities(name) => Some(format!("config/{name}.ca")),
        Resource::Revocations(name) => Some(format!("config/{name}.crl")),
        _ => None,
    }
}

/// A state folder that this process alone uses.
#[derive(Debug)]
pub(crate) struct Folder {
    root: PathBuf,
    /// The open and locked `haproxy/`.
    home: File,
}

impl Folder {
    pub(crate) fn open(root: &Path) -> io::Result<Self> {
        let root = std::path::absolute(root)?;
        create_private_folder(&root.join("haproxy"))?;
        let home = File::open(root.join("haproxy"))?;
        home.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::other("another replica is using it"),
            TryLockError::Error(error) => error,
        })?;
        Ok(Self { root, home })
    }

    /// HAProxy's working folder.
    pub(crate) fn home(&self) -> PathBuf {
        self.root.join("haproxy")
    }

    pub(crate) fn snapshot(&self) -> PathBuf {
        self.root.join("snapshot")
    }

    /// A socket's address holds about 100 bytes, so this goes through the open folder.
    pub(crate) fn socket(&self, name: &str) -> PathBuf {
        format!("/proc/self/fd/{}/{name}", self.home.as_raw_fd()).into()
    }

    /// Puts new files in place of `config/`. On failure the present ones stay.
    pub(crate) fn install(&self, files: &Files) -> io::Result<()> {
        let home = self.home();
        let (staging, previous) = (home.join("staging"), home.join("previous"));
        remove_folder(&staging)?;
        create_private_folder(&staging.join("config"))?;
        for (name, content) in files {
            let written = create_private_file(&staging.join(name))
                .and_then(|mut file| file.write_all(content.as_bytes()));
            if let Err(error) = written {
                remove_folder(&staging)?;
                return Err(error);
            }
        }
        remove_folder(&previous)?;
        if home.join("config").exists() {
            fs::rename(home.join("config"), previous)?;
        }
        fs::rename(staging.join("config"), home.join("config"))
    }

    /// The bytes in `config/`, which change if a file is cut short or removed.
    pub(crate) fn installed_size(&self) -> Option<u64> {
        let files = fs::read_dir(self.home().join("config")).ok()?;
        files
            .map(|file| Some(file.ok()?.metadata().ok()?.len()))
            .sum()
    }

    /// Ends an [`install`](Self::install): keeps the new files if HAProxy took them, else the old.
    pub(crate) fn settle(&self, accepted: bool) -> io::Result<()> {
        let home = self.home();
        if !accepted && home.join("previous").exists() {
            remove_folder(&home.join("config"))?;
            fs::rename(home.join("previous"), home.join("config"))?;
        }
        remove_folder(&home.join("previous"))
    }
}

pub(crate) fn create_private_file(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.write(true).create(true).truncate(true);
    options.mode(0o600).open(path)
}

fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn remove_folder(path: &Path) -> io::Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

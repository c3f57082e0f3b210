//! The real programs that tests run, found on the machine or fetched on first need.
//!
//! Each is taken from its environment variable (`HOLDFAST_TOOL_ETCD`), else from `PATH` if the
//! version there fits, else from the cache folder, which is filled from Debian, conda-forge, npm or Go's modules.

mod cache;
mod conda;
pub mod debian;
mod go;
mod npm;
mod release;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;

use anyhow::{Context, Result, bail, ensure};

pub use self::cache::{cache_dir, cached};
pub use self::go::GO_QUICKLY;
pub use self::release::LAST_RELEASE_COMMIT;
use crate::{lock, namespace};

/// A program that tests need, and how to get it.
#[derive(Debug)]
pub struct Tool {
    /// Names its folder in the cache and its environment variable.
    pub name: &'static str,
    program: &'static str,
    version_args: &'static [&'static str],
    version: Wanted,
    source: Source,
}

/// Major and minor version.
type Release = (u32, u32);

#[derive(Debug, Clone, Copy)]
enum Wanted {
    Exactly(Release),
    AtLeast(Release),
}

#[derive(Debug, Clone, Copy)]
enum Source {
    DebianHaproxy(&'static str),
    DebianEtcd,
    DebianNginx,
    Conda(&'static str),
    /// The packages of `tests/provider`.
    Npm,
    /// A command of `tests/peers`.
    Go,
    /// It needs too many libraries to be fetched by itself.
    Machine,
    /// This repository at [`LAST_RELEASE_COMMIT`].
    History,
}

/// The HAProxy release that adds backends without a reload.
pub const HAPROXY: Tool = Tool {
    name: "haproxy-3.4",
    program: "haproxy",
    version_args: &["-v"],
    version: Wanted::Exactly((3, 4)),
    source: Source::DebianHaproxy("3.4"),
};

/// The oldest HAProxy release that Holdfast supports.
pub const HAPROXY_3_0: Tool = Tool {
    name: "haproxy-3.0",
    version: Wanted::Exactly((3, 0)),
    source: Source::DebianHaproxy("3.0"),
    ..HAPROXY
};

/// The API server's store.
pub const ETCD: Tool = Tool {
    name: "etcd",
    program: "etcd",
    version_args: &["--version"],
    version: Wanted::AtLeast((3, 5)),
    source: Source::DebianEtcd,
};

/// The Kubernetes API server.
pub const KUBE_APISERVER: Tool = kubernetes("kube-apiserver", "kubernetes-server");
/// The Kubernetes controller manager.
pub const KUBE_CONTROLLER_MANAGER: Tool =
    kubernetes("kube-controller-manager", "kubernetes-server");
/// The Kubernetes scheduler, which is also a real client-go contender for a Lease.
pub const KUBE_SCHEDULER: Tool = kubernetes("kube-scheduler", "kubernetes-server");
/// The Kubernetes node agent.
pub const KUBELET: Tool = kubernetes("kubelet", "kubernetes-node");
/// The Kubernetes Service proxy.
pub const KUBE_PROXY: Tool = kubernetes("kube-proxy", "kubernetes-node");

/// The Kubernetes command line.
pub const KUBECTL: Tool = Tool {
    version_args: &["version", "--client"],
    ..kubernetes("kubectl", "kubernetes-client")
};

/// The chart installer.
pub const HELM: Tool = Tool {
    name: "helm",
    program: "helm",
    version_args: &["version", "--short"],
    version: Wanted::AtLeast((3, 14)),
    source: Source::Conda("kubernetes-helm"),
};

/// The controller that the benchmark compares with.
pub const TRAEFIK: Tool = Tool {
    name: "traefik",
    program: "traefik",
    version_args: &["version"],
    version: Wanted::AtLeast((3, 0)),
    source: Source::Conda("traefik"),
};

/// Shows what a snippet means. This one loads the headers-more module, as ingress-nginx does.
pub const NGINX: Tool = Tool {
    name: "nginx",
    program: "nginx-with-headers-more",
    version_args: &["-v"],
    version: Wanted::AtLeast((1, 22)),
    source: Source::DebianNginx,
};

/// Makes the weak certificates that no Rust library will.
pub const OPENSSL: Tool = Tool {
    name: "openssl",
    program: "openssl",
    version_args: &["version"],
    version: Wanted::AtLeast((3, 0)),
    source: Source::Conda("openssl"),
};

/// Checks the dependencies' licences, and that none is banned.
pub const CARGO_DENY: Tool = Tool {
    name: "cargo-deny",
    program: "cargo-deny",
    version_args: &["--version"],
    version: Wanted::AtLeast((0, 18)),
    source: Source::Conda("cargo-deny"),
};

/// Formats the Lua.
pub const STYLUA: Tool = Tool {
    name: "stylua",
    program: "stylua",
    version_args: &["--version"],
    version: Wanted::AtLeast((2, 0)),
    source: Source::Conda("stylua"),
};

/// Lints the Lua, and checks it against its type annotations.
pub const LUA_LANGUAGE_SERVER: Tool = Tool {
    name: "lua-language-server",
    program: "lua-language-server",
    version_args: &["--version"],
    version: Wanted::AtLeast((3, 15)),
    source: Source::Conda("lua-language-server"),
};

/// Builds and checks the conformance suite's launcher.
pub const GO: Tool = Tool {
    name: "go",
    program: "go",
    version_args: &["version"],
    version: Wanted::AtLeast((1, 26)),
    source: Source::Conda("go-nocgo"),
};

/// Gives a program another time of day.
pub const FAKETIME: Tool = Tool {
    name: "faketime",
    program: "faketime",
    version_args: &["--version"],
    version: Wanted::AtLeast((0, 9)),
    source: Source::Conda("libfaketime"),
};

/// Shows the status page.
pub const CHROMIUM: Tool = Tool {
    name: "chromium",
    program: "chromium",
    version_args: &["--version"],
    version: Wanted::AtLeast((123, 0)),
    source: Source::Machine,
};

/// Runs the OpenID provider.
pub const NODE: Tool = Tool {
    name: "node",
    program: "node",
    version_args: &["--version"],
    version: Wanted::AtLeast((22, 0)),
    source: Source::Conda("nodejs"),
};

/// Runs the JavaScript module in its first argument, which can import `oidc-provider`.
pub const OIDC_PROVIDER: Tool = Tool {
    name: "oidc-provider-9.16",
    program: "oidc-provider",
    version_args: &[
        "console.log(JSON.parse(fs.readFileSync('node_modules/oidc-provider/package.json')).version)",
    ],
    version: Wanted::Exactly((9, 16)),
    source: Source::Npm,
};

/// The OpenTelemetry Collector's OTLP receiver, which prints the spans that it gets.
pub const COLLECTOR: Tool = Tool {
    name: "collector-1.0",
    program: "collector",
    version_args: &["--version"],
    version: Wanted::Exactly((1, 0)),
    source: Source::Go,
};

/// A client of HTTP/3.
pub const H3: Tool = Tool {
    name: "h3-1.1",
    program: "h3",
    version: Wanted::Exactly((1, 1)),
    ..COLLECTOR
};

/// Sends many requests over HTTP/3, or over resumed TLS sessions.
pub const LOAD: Tool = Tool {
    name: "load-1.1",
    program: "load",
    version: Wanted::Exactly((1, 1)),
    ..COLLECTOR
};

/// Holdfast as it was last released. It is never taken from `PATH`, where any commit may be.
pub const LAST_RELEASE: Tool = Tool {
    name: "last-release",
    program: "holdfast",
    version_args: &["--version"],
    version: Wanted::Exactly((0, 1)),
    source: Source::History,
};

/// Every tool that this module knows.
pub const ALL: &[Tool] = &[
    HAPROXY,
    HAPROXY_3_0,
    ETCD,
    KUBE_APISERVER,
    KUBE_CONTROLLER_MANAGER,
    KUBE_SCHEDULER,
    KUBELET,
    KUBE_PROXY,
    KUBECTL,
    HELM,
    TRAEFIK,
    NGINX,
    OPENSSL,
    CARGO_DENY,
    STYLUA,
    LUA_LANGUAGE_SERVER,
    GO,
    FAKETIME,
    CHROMIUM,
    NODE,
    OIDC_PROVIDER,
    COLLECTOR,
    H3,
    LOAD,
    LAST_RELEASE,
];

const fn kubernetes(program: &'static str, package: &'static str) -> Tool {
    Tool {
        name: program,
        program,
        version_args: &["--version"],
        version: Wanted::AtLeast((1, 33)),
        source: Source::Conda(package),
    }
}

/// The path of HAProxy 3.4. Panics, saying what to install, if there is none.
pub fn haproxy() -> PathBuf {
    HAPROXY.require()
}

/// The path of HAProxy 3.0. Panics, saying what to install, if there is none.
pub fn haproxy_3_0() -> PathBuf {
    HAPROXY_3_0.require()
}

/// The files that [`LAST_RELEASE`] is built from.
pub fn last_release_source() -> Result<PathBuf> {
    Ok(cached(LAST_RELEASE_COMMIT, release::install)?.join("source"))
}

impl Tool {
    /// Finds or fetches the tool. The error says what to install.
    pub fn path(&self) -> Result<PathBuf> {
        static FOUND: Mutex<BTreeMap<&str, PathBuf>> = Mutex::new(BTreeMap::new());
        if let Some(path) = lock(&FOUND).get(self.name) {
            return Ok(path.clone());
        }
        let path = self.locate().with_context(|| {
            format!(
                "{} {} is needed: install it on PATH, or set {} to its path",
                self.program,
                self.version,
                self.variable()
            )
        })?;
        lock(&FOUND).insert(self.name, path.clone());
        Ok(path)
    }

    /// Like [`Tool::path`], but a missing tool fails the test.
    pub fn require(&self) -> PathBuf {
        self.path().unwrap_or_else(|error| panic!("{error:#}"))
    }

    /// The environment variable that overrides the search.
    pub fn variable(&self) -> String {
        let name = self.name.to_uppercase().replace(['-', '.'], "_");
        format!("HOLDFAST_TOOL_{name}")
    }

    fn locate(&self) -> Result<PathBuf> {
        if let Some(path) = std::env::var_os(self.variable()) {
            let path = std::path::absolute(path)?;
            self.check(&path)?;
            return Ok(path);
        }
        let mut found =
            on_path(self.program).filter(|_| !matches!(self.source, Source::History | Source::Go));
        if let Some(path) = found.find(|path| self.check(path).is_ok()) {
            return Ok(path);
        }
        let entry = match self.source {
            Source::Conda(package) => package,
            Source::DebianHaproxy(_)
            | Source::DebianEtcd
            | Source::DebianNginx
            | Source::Npm
            | Source::Go => self.name,
            Source::History => LAST_RELEASE_COMMIT,
            Source::Machine => bail!("none is on PATH"),
        };
        let program = |folder: &Path| folder.join("bin").join(self.program);
        let folder = cached(entry, |folder| {
            if namespace::inside() {
                namespace::ask_for_tool(self.name)?;
                bail!("it cannot be fetched from inside a private network");
            }
            eprintln!("fetching {entry} into {}", folder.display());
            match self.source {
                Source::DebianHaproxy(release) => debian::install_haproxy(release, folder),
                Source::DebianEtcd => debian::install_etcd(folder),
                Source::DebianNginx => debian::install_nginx(folder),
                Source::Conda(package) => conda::install(package, folder),
                Source::Npm => npm::install(self.program, folder),
                Source::Go => go::install(self.program, folder),
                Source::History => release::install(folder),
                Source::Machine => Ok(()),
            }?;
            self.check(&program(folder))
        })?;
        Ok(program(&folder))
    }

    fn check(&self, path: &Path) -> Result<()> {
        let text = output(Command::new(path).args(self.version_args))?;
        let found =
            release_in(&text).with_context(|| format!("{} printed no version", path.display()))?;
        let fits = match self.version {
            Wanted::Exactly(release) => found == release,
            Wanted::AtLeast(release) => found >= release,
        };
        ensure!(
            fits,
            "{} is version {}.{}",
            path.display(),
            found.0,
            found.1
        );
        Ok(())
    }
}

impl std::fmt::Display for Wanted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Exactly((major, minor)) => write!(f, "{major}.{minor}"),
            Self::AtLeast((major, minor)) => write!(f, "{major}.{minor} or newer"),
        }
    }
}

/// Every file called `program` on `PATH`, and in the system folders that users' `PATH` omits.
pub fn on_path(program: &str) -> impl Iterator<Item = PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut folders: Vec<_> = std::env::split_paths(&path).collect();
    folders.extend(["/usr/local/sbin", "/usr/sbin", "/sbin"].map(PathBuf::from));
    folders
        .into_iter()
        .map(move |folder| folder.join(program))
        .filter(|path| path.is_file())
}

/// Runs a command to its end and returns what it printed. A failure carries its error output.
pub fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("cannot run {program}"))?;
    ensure!(
        output.status.success(),
        "{program} failed ({}): {}",
        output.status,
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn release_in(text: &str) -> Option<Release> {
    text.split(|c: char| !c.is_ascii_digit() && c != '.')
        .find_map(|word| {
            let mut numbers = word.split('.');
            Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_read_as_each_tool_prints_them() {
        assert_eq!(
            release_in("HAProxy version 3.4.7-1 2026/10/02"),
            Some((3, 4))
        );
        assert_eq!(release_in("Kubernetes v1.34.3"), Some((1, 34)));
        assert_eq!(release_in("v4.2.0+g1a2b"), Some((4, 2)));
        assert_eq!(release_in("no version. 7"), None);
    }

    #[test]
    fn each_haproxy_is_refused_as_the_other() {
        assert!(HAPROXY.check(&haproxy_3_0()).is_err());
        assert!(HAPROXY_3_0.check(&haproxy()).is_err());
    }
}

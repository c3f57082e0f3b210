//! `holdfast render`.

use std::process::ExitCode;

use holdfast_control_plane::Manifests;
use holdfast_dataplane_supervisor::{Settings, preview};

use crate::cli::RenderFlags;

/// Problems go to standard error. Only input that cannot be read makes it fail.
pub(crate) fn main(flags: &RenderFlags) -> anyhow::Result<ExitCode> {
    let manifests = Manifests::read(&flags.files);
    let translation = manifests.translate(&flags.routing.settings());
    let files = preview(&translation.config, &Settings::default(), flags.skeleton);
    crate::print(&format!(
        "# digest {}\n\n{files}",
        translation.config.digest()
    ))?;
    for problem in &translation.problems {
        eprintln!("warning: {problem}");
    }
    for error in &manifests.errors {
        eprintln!("error: {error}");
    }
    Ok(ExitCode::from(u8::from(!manifests.errors.is_empty())))
}

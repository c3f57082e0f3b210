//! Images that hold one static program, made without an image builder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use holdfast_testkit::tools;
use serde_json::json;

/// Builds the program that holds a Pod's namespaces open.
pub(super) fn pause(folder: &Path) -> Result<PathBuf> {
    let source = "#include <unistd.h>\nint main(void) { for (;;) pause(); }\n";
    fs::write(folder.join("pause.c"), source)?;
    tools::output(
        Command::new("cc")
            .args(["-static", "-o", "pause", "pause.c"])
            .current_dir(folder),
    )?;
    Ok(folder.join("pause"))
}

/// Writes an archive in the form of `docker save` into the empty folder `scratch`.
pub(super) fn archive(image: &str, program: &Path, scratch: &Path) -> Result<PathBuf> {
    let run =
        |line: &[&str]| tools::output(Command::new(line[0]).args(&line[1..]).current_dir(scratch));
    fs::copy(program, scratch.join("program"))
        .with_context(|| format!("cannot read {}", program.display()))?;
    run(&["tar", "--mode=755", "-cf", "layer.tar", "program"])?;
    let sum = run(&["sha256sum", "layer.tar"])?;
    let digest = sum.split(' ').next().unwrap_or_default();
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    let config = json!({
        "architecture": architecture,
        "os": "linux",
        "config": {"Entrypoint": ["/program"], "User": "65532"},
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{digest}")]},
    });
    let manifest = json!([{"Config": "config.json", "RepoTags": [image], "Layers": ["layer.tar"]}]);
    fs::write(scratch.join("config.json"), config.to_string())?;
    fs::write(scratch.join("manifest.json"), manifest.to_string())?;
    run(&[
        "tar",
        "-cf",
        "image.tar",
        "manifest.json",
        "config.json",
        "layer.tar",
    ])?;
    Ok(scratch.join("image.tar"))
}

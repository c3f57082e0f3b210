//! Certificates and keys as the `openssl` command writes them, weak ones included.

use std::process::Command;

use anyhow::Result;
use holdfast_testkit::{Certificate, certificate, tools};

/// Runs each line as the arguments of `openssl`, and reads the chain and key that they leave.
fn run(lines: &[&str], chain: &[&str]) -> Result<Certificate> {
    let folder = tempfile::tempdir()?;
    for line in lines {
        tools::output(
            Command::new(tools::OPENSSL.path()?)
                .args(line.split_whitespace())
                .current_dir(&folder),
        )?;
    }
    let read = |file: &&str| std::fs::read_to_string(folder.path().join(file));
    let chain_pem = chain.iter().map(read).collect::<Result<String, _>>()?;
    Ok(Certificate {
        chain: certificate::parse_chain(&chain_pem)?,
        key_pem: read(&"leaf.key")?,
        root_pem: read(&"root.crt").unwrap_or_default(),
        chain_pem,
    })
}

fn self_signed(make_key: &str, host: &str) -> Result<Certificate> {
    let request = format!(
        "req -x509 -text -key leaf.key -subj /CN={host} -addext subjectAltName=DNS:{host} -out leaf.crt"
    );
    run(&[make_key, &request], &["leaf.crt"])
}

/// A key in PKCS #1, and a certificate with its description in front.
pub(crate) fn rsa(bits: u32, host: &str) -> Result<Certificate> {
    self_signed(&format!("genrsa -traditional -out leaf.key {bits}"), host)
}

/// A key in SEC 1, behind an `EC PARAMETERS` block.
pub(crate) fn elliptic(host: &str) -> Result<Certificate> {
    self_signed("ecparam -genkey -name secp384r1 -out leaf.key", host)
}

/// A leaf of X.509 version 1.
pub(crate) fn version_1(host: &str) -> Result<Certificate> {
    let version = tools::output(Command::new(tools::OPENSSL.path()?).arg("version"))?;
    let is_default = ["OpenSSL 3.0.", "OpenSSL 3.1."]
        .iter()
        .any(|it| version.starts_with(it));
    issued(host, ["P-256"; 2], if is_default { "" } else { "-x509v1" })
}

/// A leaf that names its host only in its subject. The curves are the root's and the leaf's, and
/// `arguments` are further ones for making the leaf.
pub(crate) fn issued(host: &str, [root, leaf]: [&str; 2], arguments: &str) -> Result<Certificate> {
    let new = "req -x509 -noenc -newkey ec -pkeyopt ec_paramgen_curve";
    let lines = [
        format!("{new}:{root} -subj /CN=root -keyout root.key -out root.crt"),
        format!(
            "{new}:{leaf} -config /dev/null -subj /CN={host} -keyout leaf.key -out leaf.crt -CA root.crt -CAkey root.key {arguments}"
        ),
    ];
    run(&lines.each_ref().map(String::as_str), &["leaf.crt"])
}

/// A sound leaf whose intermediate is signed with SHA-1.
pub(crate) fn sha1_intermediate(host: &str) -> Result<Certificate> {
    let new = "req -x509 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256";
    let lines = [
        format!("{new} -subj /CN=root -keyout root.key -out root.crt"),
        format!(
            "{new} -subj /CN=middle -keyout middle.key -out middle.crt -CA root.crt -CAkey root.key -sha1"
        ),
        format!(
            "{new} -subj /CN={host} -keyout leaf.key -out leaf.crt -CA middle.crt -CAkey middle.key"
        ),
    ];
    run(
        &lines.each_ref().map(String::as_str),
        &["leaf.crt", "middle.crt"],
    )
}

//! The last good snapshot on disk.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use holdfast_testkit::objects::{self, Ingress};
use holdfast_testkit::{Certificate, eventually, isolated};

use crate::support::{
    Installation, await_certificate, await_routes, check_certificate, check_routes, serve, site,
};

fn files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            found.extend(files(&path)?);
        } else if path.is_file() {
            found.push(path);
        }
    }
    Ok(found)
}

fn holds(path: &Path, text: &str) -> bool {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).contains(text)
}

#[test]
fn a_replica_restarts_from_disk_while_the_api_is_away() {
    isolated(async {
        let installation = Installation::start().await?;
        let cluster = &installation.cluster;
        let _web = installation.add_site("web").await?;
        let (launch, api) = installation.launch_behind_relay("a").await?;
        let mut replica = launch.start().await?;

        // These arrive as changes, after the first snapshot was stored.
        let certificate = Certificate::new(&["secure.test"])?;
        let secure = Ingress::new("secure")
            .prefix("secure.test", "/", "web")
            .tls(&["secure.test"], "secure");
        cluster
            .apply([objects::tls_secret("secure", &certificate), secure.build()])
            .await?;
        await_certificate(&replica, "secure.test", &certificate).await?;
        let _late = installation.add_site("late").await?;
        replica.await_route("late.test", "/", "late").await?;
        eventually("the last change is on disk", async || {
            ensure!(
                files(replica.state_dir())?
                    .iter()
                    .any(|path| holds(path, "late.test")),
                "no file holds it"
            );
            Ok(())
        })
        .await?;
        let digest = replica.status().await?.digest()?;

        api.cut();
        replica.restart().await?;
        check_routes(
            &replica,
            &[("web.test", "/", "web"), ("late.test", "/", "late")],
        )
        .await?;
        check_certificate(&replica, "secure.test", &certificate).await?;
        let status = replica.status().await?;
        assert_eq!(
            (status.digest()?, status.renders()?, status.leads()),
            (digest, 0, false)
        );

        let mut with_keys = files(replica.state_dir())?;
        with_keys.retain(|path| holds(path, "PRIVATE KEY"));
        assert!(!with_keys.is_empty());
        for path in with_keys {
            assert_eq!(
                fs::metadata(&path)?.permissions().mode() & 0o777,
                0o600,
                "{}",
                path.display()
            );
        }

        cluster
            .delete([objects::ingress("late", "late.test", "late")])
            .await?;
        api.restore();
        replica.await_route("late.test", "/", "404").await
    });
}

#[test]
fn damaged_state_never_keeps_a_replica_down() {
    isolated(async {
        let (_web, objects) = site("web").await?;
        let (manifests, mut replica) = serve(objects).await?;
        let damages: [fn(&mut Vec<u8>); 4] = [
            |bytes| bytes.truncate(bytes.len() / 2),
            |bytes| bytes.clear(),
            |bytes| bytes.fill(0),
            |bytes| bytes.extend(b"{\"half of a record"),
        ];
        for (index, damage) in damages.iter().enumerate() {
            replica.kill();
            for path in files(replica.state_dir())? {
                let mut bytes = fs::read(&path)?;
                damage(&mut bytes);
                fs::write(&path, bytes)?;
            }
            let host = format!("round-{index}.test");
            manifests.write("round.yaml", [objects::ingress("round", &host, "web")])?;
            replica.restart().await?;
            await_routes([&replica], &[("web.test", "/", "web"), (&host, "/", "web")]).await?;
        }
        Ok(())
    });
}

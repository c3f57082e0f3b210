//! `--manifests`: a folder of YAML as people save it.

use std::fs;
use std::os::unix::fs::symlink;

use holdfast_testkit::{Certificate, Launch, Load, Manifests, isolated, objects};
use serde_json::json;

use crate::support::{
    BINARY, await_routes, backends, check_certificate, check_routes, serve, site,
};

/// An Ingress for `{name}.test` with no namespace and no class.
fn ingress_yaml(name: &str) -> String {
    format!(
        "apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {name}  # a comment
spec:
  rules:
    - host: {name}.test
      http:
        paths:
          - {{path: /, pathType: Prefix, backend: {{service: {{name: web, port: {{number: 80}}}}}}}}
"
    )
}

#[test]
fn files_are_read_as_people_save_them() {
    isolated(async {
        let (_echoes, services) = backends(&["web"]).await?;
        let manifests = Manifests::new()?;
        manifests.write("services.yaml", services)?;
        let ingress = |name: &str| objects::ingress(name, &format!("{name}.test"), "web");
        let certificate = Certificate::new(&["tls.test"])?;
        let mut secret = objects::object("v1", "Secret", "tls");
        secret["stringData"] =
            json!({"tls.crt": certificate.chain_pem, "tls.key": certificate.key_pem});
        let secure = objects::Ingress::new("tls")
            .prefix("tls.test", "/", "web")
            .tls(&["tls.test"], "tls");
        manifests.write("tls.yaml", [secret, secure.build()])?;

        let foreign =
            "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec: {replicas: 1}\n";
        let lookalike = "apiVersion: serving.example.test/v1\nkind: Service\nmetadata: {name: web}\nspec: {ports: none}\n";
        let (first, second) = (ingress_yaml("first"), ingress_yaml("second"));
        for (file, text) in [
            (
                "several.yaml",
                format!(
                    "# heading\n---\n{first}---\n# nothing\n---\n{foreign}---\n{lookalike}---\n{second}---\n"
                ),
            ),
            (
                "windows.yml",
                format!("\u{feff}{}", ingress_yaml("windows").replace('\n', "\r\n")),
            ),
            (
                "list.yaml",
                serde_yaml::to_string(
                    &json!({"apiVersion": "v1", "kind": "List", "items": [ingress("listed")]}),
                )?,
            ),
            (
                "object.json",
                serde_json::to_string_pretty(&ingress("json"))?.replace("  ", "\t"),
            ),
            ("empty.yaml", String::new()),
            (
                "kustomization.yaml",
                "resources: [several.yaml]\n".to_owned(),
            ),
            ("README.md", "Not: YAML: at all".to_owned()),
            ("old.yaml~", ingress_yaml("backup")),
            (".hidden.yaml", ingress_yaml("hidden")),
        ] {
            manifests.write_text(file, &text)?;
        }

        let replica = Launch::manifests(BINARY, manifests.path()).start().await?;
        let served = [
            "first.test",
            "second.test",
            "windows.test",
            "listed.test",
            "json.test",
        ];
        check_routes(&replica, &served.map(|host| (host, "/", "web"))).await?;
        check_routes(
            &replica,
            &[("backup.test", "/", "404"), ("hidden.test", "/", "404")],
        )
        .await?;
        check_certificate(&replica, "tls.test", &certificate).await
    });
}

#[test]
fn edits_are_followed_and_a_broken_file_keeps_its_last_good_routes() {
    isolated(async {
        let (_web, objects) = site("web").await?;
        let (manifests, replica) = serve(objects).await?;
        let file = manifests.path().join("edited.yaml");
        fs::write(&file, ingress_yaml("one"))?;
        replica.await_route("one.test", "/", "web").await?;

        let load = Load::start([replica.http()], "one.test", "/");
        manifests.write_text(
            "edited.yaml",
            &ingress_yaml("two").replace("spec:\n", "spec: rules: wrong\n"),
        )?;
        let complaint = replica.await_log(&["edited.yaml", "5"]).await?;
        assert!(
            complaint.contains("edited.yaml:5") || complaint.contains("line 5"),
            "{complaint}"
        );
        manifests.write_text("other.yaml", &ingress_yaml("other"))?;
        replica.await_route("other.test", "/", "web").await?;
        load.finish().await?;

        fs::write(&file, ingress_yaml("two"))?;
        await_routes(
            [&replica],
            &[("one.test", "/", "404"), ("two.test", "/", "web")],
        )
        .await?;

        fs::create_dir(manifests.path().join("team"))?;
        fs::rename(&file, manifests.path().join("team/moved.yaml"))?;
        manifests.write_text("team/new.yaml", &ingress_yaml("nested"))?;
        await_routes(
            [&replica],
            &[("nested.test", "/", "web"), ("two.test", "/", "web")],
        )
        .await?;

        fs::remove_dir_all(manifests.path().join("team"))?;
        await_routes(
            [&replica],
            &[
                ("two.test", "/", "404"),
                ("nested.test", "/", "404"),
                ("web.test", "/", "web"),
            ],
        )
        .await?;
        assert_eq!(replica.status().await?.haproxy()?.reloads, 0);
        Ok(())
    });
}

#[test]
fn a_mounted_config_map_is_followed() {
    isolated(async {
        let (_echoes, services) = backends(&["web"]).await?;
        let (manifests, replica) = serve(services).await?;
        let path = |name: &str| manifests.path().join(name);
        symlink("..data/site.yaml", path("site.yaml"))?;
        // The kubelet writes a new hidden folder, and swaps one link to it.
        for (name, gone) in [("one", "two.test"), ("two", "one.test")] {
            let folder = format!("..{name}");
            fs::create_dir(path(&folder))?;
            fs::write(path(&folder).join("site.yaml"), ingress_yaml(name))?;
            symlink(&folder, path("..data_tmp"))?;
            fs::rename(path("..data_tmp"), path("..data"))?;
            await_routes(
                [&replica],
                &[(&format!("{name}.test"), "/", "web"), (gone, "/", "404")],
            )
            .await?;
        }
        Ok(())
    });
}

#[test]
fn the_digest_depends_on_the_objects_and_not_on_their_order() {
    isolated(async {
        let (_echoes, mut objects) = backends(&["one", "two"]).await?;
        let certificate = Certificate::new(&["a.test"])?;
        objects.push(objects::tls_secret("a", &certificate));
        for service in ["one", "two"] {
            let ingress = objects::Ingress::new(service)
                .prefix("a.test", "/", service)
                .prefix("a.test", &format!("/{service}"), service);
            objects.push(ingress.tls(&["a.test"], "a").build());
        }
        let (_forward, first) = serve(objects.clone()).await?;
        let (_backward, second) = serve(objects.into_iter().rev()).await?;
        assert_eq!(
            first.status().await?.digest()?,
            second.status().await?.digest()?
        );
        Ok(())
    });
}

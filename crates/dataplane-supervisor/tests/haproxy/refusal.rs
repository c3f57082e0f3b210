//! What HAProxy refuses is kept out, and holds nothing else up.

use std::{net::TcpListener, num::NonZeroU32, path::PathBuf};

use anyhow::{Result, ensure};
use holdfast_common::Config;
use holdfast_dataplane_supervisor::State;
use holdfast_testkit::{
    Certificate, Echo, LoadPlan, Target, certificate::unloadable_authority, eventually,
    free_address,
};

use crate::{
    entries::{self, INGRESS, KeyPair, secure, serve},
    fixture::{NEVER, Plane},
};

crate::on_each_release!(
    a_certificate_refused_at_run_time_is_set_aside,
    certificates_refused_at_the_start_are_set_aside,
    a_refused_skeleton_leaves_the_last_good_one_serving,
    a_port_in_use_closes_no_other_and_opens_once_free,
    a_listener_whose_authority_is_refused_is_closed_and_the_rest_changes,
    a_refused_setting_does_not_hold_up_a_listeners_new_check,
    an_entry_that_the_complaint_does_not_name_is_found,
);

fn rejected(state: &State) -> Vec<&str> {
    state.rejected.iter().map(|it| it.key.as_str()).collect()
}

async fn a_certificate_refused_at_run_time_is_set_aside(haproxy: PathBuf) -> Result<()> {
    let web = Echo::start("web").await?;
    let (first, second, bad) = (KeyPair::ecdsa()?, KeyPair::ecdsa()?, KeyPair::mismatched()?);
    let mut config = Config::default();
    serve(&mut config, "a.test", &web)?;
    secure(&mut config, "a.test", &first)?;
    secure(&mut config, "*", &first)?;
    let plane = Plane::start(&haproxy, &config, NEVER).await?;

    for host in ["*", "a.test", "new.test"] {
        secure(&mut config, host, &bad)?;
    }
    let good = ["b.test", "c.test", "d.test", "e.test"];
    for host in good {
        serve(&mut config, host, &web)?;
        secure(&mut config, host, &second)?;
    }
    let state = plane.apply(&config).await?;
    assert_eq!(
        rejected(&state),
        [
            "certificate/a.test",
            "certificate/any",
            "certificate/new.test"
        ],
        "{state:?}"
    );
    for host in ["a.test", "new.test"] {
        plane.check_certificate(host, &first).await?;
    }
    for host in good {
        plane.check_route(host, "web").await?;
        plane.check_certificate(host, &second).await?;
    }

    for host in ["*", "a.test", "new.test"] {
        secure(&mut config, host, &second)?;
    }
    let state = plane.apply(&config).await?;
    assert!(
        state.rejected.is_empty() && state.reloads.is_empty(),
        "{state:?}"
    );
    for host in ["a.test", "new.test", "unknown.test"] {
        plane.check_certificate(host, &second).await?;
    }
    plane.await_equal_to_fresh().await?;
    Ok(())
}

async fn certificates_refused_at_the_start_are_set_aside(haproxy: PathBuf) -> Result<()> {
    let (web, good) = (Echo::start("web").await?, KeyPair::ecdsa()?);
    let mut config = Config::default();
    serve(&mut config, "a.test", &web)?;
    secure(&mut config, "a.test", &good)?;
    for host in ["*", "b.test", "c.test"] {
        secure(&mut config, host, &KeyPair::mismatched()?)?;
    }
    let plane = Plane::start(&haproxy, &config, NEVER).await?;
    assert_eq!(
        rejected(&plane.state()),
        [
            "certificate/any",
            "certificate/b.test",
            "certificate/c.test"
        ]
    );
    plane.check_route("a.test", "web").await?;
    plane.check_certificate("a.test", &good).await?;

    secure(&mut config, "b.test", &good)?;
    let state = plane.apply(&config).await?;
    assert_eq!(rejected(&state), ["certificate/any", "certificate/c.test"]);
    plane.check_certificate("b.test", &good).await
}

async fn a_refused_skeleton_leaves_the_last_good_one_serving(haproxy: PathBuf) -> Result<()> {
    let (web, pair) = (Echo::start("web").await?, KeyPair::ecdsa()?);
    let mut config = Config::default();
    serve(&mut config, "a.test", &web)?;
    let plane = Plane::start(&haproxy, &config, NEVER).await?;
    let before = plane.state();
    let load = LoadPlan::new([plane.http()], "a.test", "/");
    let load = load.without_keep_alive().start();

    let set_threads =
        |count| (plane.settings).send_modify(|it| it.threads = NonZeroU32::new(count));
    set_threads(100_000);
    // The listener is part of the skeleton, and so must wait with its certificates.
    let extra = free_address()?;
    entries::listener(&mut config, extra.port(), "https", "extra")?;
    serve(&mut config, "b.test", &web)?;
    secure(&mut config, "b.test", &pair)?;
    entries::server_name(&mut config, ("extra", "b.test"), "b.test")?;
    let state = plane.apply(&config).await?;

    let error = state.error.clone().unwrap_or_default();
    assert!(error.contains("nbthread"), "{state:?}");
    assert_eq!(
        (state.worker_pid, state.rejected),
        (before.worker_pid, vec![])
    );
    plane.check_route("b.test", "web").await?;
    plane.check_certificate("b.test", &pair).await?;

    set_threads(1);
    eventually("the listener opens", async || {
        ensure!(plane.state().error.is_none(), "{:?}", plane.state());
        Target::tls(extra, "b.test").served_chain().await
    })
    .await?;
    load.finish().await?;
    Ok(())
}

async fn a_port_in_use_closes_no_other_and_opens_once_free(haproxy: PathBuf) -> Result<()> {
    let web = Echo::start("web").await?;
    let squatter = TcpListener::bind(free_address()?)?;
    let taken = squatter.local_addr()?;
    let mut config = Config::default();
    serve(&mut config, "a.test", &web)?;
    entries::listener(&mut config, taken.port(), "http", INGRESS)?;
    let plane = Plane::start(&haproxy, &config, NEVER).await?;
    plane.check_route("a.test", "web").await?;
    assert_eq!(
        rejected(&plane.state()),
        [format!("listener/{}", taken.port())]
    );

    drop(squatter);
    eventually("the listener opens", async || {
        ensure!(plane.state().rejected.is_empty(), "{:?}", plane.state());
        Target::plain(taken).get("a.test", "/").await?.echoed()
    })
    .await?;
    Ok(())
}

async fn a_listener_whose_authority_is_refused_is_closed_and_the_rest_changes(
    haproxy: PathBuf,
) -> Result<()> {
    let (web, client) = (Echo::start("web").await?, Certificate::new(&["client"])?);
    let (port, other) = (free_address()?.port(), free_address()?.port());
    let mut config = Config::default();
    serve(&mut config, "a.test", &web)?;
    entries::listener(&mut config, port, "https", INGRESS)?;
    let plane = Plane::start(&haproxy, &config, NEVER).await?;
    let stranger = Target::tls(plane.address(port), "a.test");
    stranger.get("a.test", "/").await?.echoed()?;

    entries::checking_listener(&mut config, port, &unloadable_authority()?)?;
    entries::listener(&mut config, other, "http", INGRESS)?;
    serve(&mut config, "b.test", &web)?;
    plane.apply(&config).await?;
    let check = async |plane: &Plane| {
        let state = plane.state();
        ensure!(
            rejected(&state) == [format!("listener/{port}")],
            "{state:?}"
        );
        ensure!(state.error.is_none(), "{state:?}");
        let closed = Target::tls(plane.address(port), "a.test");
        ensure!(closed.get("a.test", "/").await.is_err(), "it serves");
        let open = Target::plain(plane.address(other));
        open.get("b.test", "/").await?.echoed()?;
        plane.check_route("b.test", "web").await
    };
    check(&plane).await?;
    check(&Plane::fresh(&haproxy, &config).await?).await?;
    plane.crash().await?;
    eventually("all else serves again", async || check(&plane).await).await?;

    entries::checking_listener(&mut config, port, &client.root_pem)?;
    assert_eq!(plane.apply(&config).await?.rejected, []);
    assert!(stranger.get("a.test", "/").await.is_err());
    let known = stranger.with_identity(&client);
    known.get("a.test", "/").await?.echoed().map(drop)
}

async fn a_refused_setting_does_not_hold_up_a_listeners_new_check(haproxy: PathBuf) -> Result<()> {
    let (web, client) = (Echo::start("web").await?, Certificate::new(&["client"])?);
    let address = free_address()?;
    let mut config = Config::default();
    serve(&mut config, "a.test", &web)?;
    entries::listener(&mut config, address.port(), "https", INGRESS)?;
    let plane = Plane::start(&haproxy, &config, NEVER).await?;

    (plane.settings).send_modify(|it| it.threads = NonZeroU32::new(100_000));
    entries::checking_listener(&mut config, address.port(), &client.root_pem)?;
    let state = plane.apply(&config).await?;
    assert!(state.error.is_some_and(|it| it.contains("nbthread")));
    let stranger = Target::tls(address, "a.test");
    assert!(stranger.get("a.test", "/").await.is_err());
    let known = stranger.with_identity(&client);
    known.get("a.test", "/").await?.echoed().map(drop)
}

async fn an_entry_that_the_complaint_does_not_name_is_found(haproxy: PathBuf) -> Result<()> {
    let web = Echo::start("web").await?;
    let mut config = Config::default();
    for index in 0..4 {
        serve(&mut config, &format!("{index}.test"), &web)?;
    }
    // The skeleton has backends of these names.
    entries::backend(&mut config, "holdfast.not-found", &[web.address()])?;
    let plane = Plane::start(&haproxy, &config, NEVER).await?;
    let state = plane.state();
    assert_eq!(rejected(&state), ["backend/holdfast.not-found"]);
    assert!(state.rejected[0].reason.contains("same name"), "{state:?}");
    plane.check_route("0.test", "web").await?;

    // The first arrives over the socket, and the second with a reload.
    entries::backend(&mut config, "holdfast.unavailable", &[web.address()])?;
    serve(&mut config, "new.test", &web)?;
    assert_eq!(plane.apply(&config).await?.rejected.len(), 2);
    plane.check_route("new.test", "web").await?;
    let extra = free_address()?;
    entries::backend(&mut config, "holdfast.requests", &[web.address()])?;
    entries::listener(&mut config, extra.port(), "http", INGRESS)?;
    let state = plane.apply(&config).await?;
    assert_eq!((state.rejected.len(), state.error), (3, None));
    Target::plain(extra).get("0.test", "/").await?.echoed()?;

    for name in ["not-found", "unavailable", "requests"] {
        config.remove(&format!("backend/holdfast.{name}"));
    }
    assert_eq!(plane.apply(&config).await?.rejected, []);
    Ok(())
}

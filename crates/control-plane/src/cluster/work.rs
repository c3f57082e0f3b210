//! The loop that fills the cache and, while this replica leads, renders from it.

use std::convert::Infallible;

use futures::future::OptionFuture;
use holdfast_leader::Candidacy;
use tokio::task::JoinSet;

use super::{Cluster, Standby, leading::Leading, watching::Watching};
use crate::objects::{Input, Objects, Touched};

pub(super) async fn run(mut cluster: Cluster) -> Infallible {
    let cache = cluster.cache.clone();
    *cache.write() = Objects::default();
    let mut leadership = cluster.election.subscribe();
    let mut replicas = cluster.link.replicas();
    let mut settings = cluster.settings.borrow_and_update().clone();
    let (mut watching, mut leading): (Option<Watching>, Option<Leading>) = (None, None);
    let mut candidacy = None;
    let mut batch = Vec::new();
    let mut touched = Touched::new();
    loop {
        let term = leadership.borrow_and_update().live_term().cloned();
        leading.take_if(|it| !it.is_live());
        if cluster.standby == Standby::Cold && term.is_none() {
            if watching.take().is_some() {
                *cache.write() = Objects::default();
            }
        } else if watching.is_none() {
            watching = Some(Watching::start(&cluster, &settings));
            touched.insert(Input::Classes);
        }
        let (mut waiting_for, mut is_behind) = (None, false);
        if let Some(watching) = &mut watching {
            let changed = watching.absorb(&mut batch, &mut cache.write(), &settings, &mut touched);
            waiting_for = watching.waiting_for(&cache.read());
            is_behind = watching.is_behind();
            // A first render from stale objects would undo the last holder's changes, and one without
            // a Secret that is on its way would drop that Secret's routes.
            if let (Some(term), None, None) = (term, &leading, &waiting_for) {
                leading = Some(Leading::start(&cluster, &settings, term, watching));
            }
            if let Some(leading) = &mut leading {
                leading.render(&cache.read(), &settings, &touched, changed);
                leading.open_gates(&cache.read(), &touched, watching);
            }
            watching.has_synced |= waiting_for.is_none();
            waiting_for.take_if(|_| watching.has_synced);
        }
        batch.clear();
        touched.clear();
        let wish = match cluster.standby {
            _ if cluster.draining.is_cancelled() => Candidacy::Abstain,
            Standby::Cold => Candidacy::StandLast,
            Standby::Warm if waiting_for.is_some() => Candidacy::Abstain,
            Standby::Warm if is_behind => Candidacy::StandLast,
            Standby::Warm => Candidacy::Stand,
        };
        if candidacy.replace(wish) != Some(wish) {
            cluster.election.set_candidacy(wish);
        }
        cluster.progress.send_if_modified(|progress| {
            std::mem::replace(&mut progress.waiting_for, waiting_for) != progress.waiting_for
        });

        let is_leading = leading.is_some();
        tokio::select! {
            Some(()) = OptionFuture::from(watching.as_mut().map(|it| it.receive(&mut batch))) => {}
            Some(()) = OptionFuture::from(leading.as_mut().map(Leading::needs_turn)) => {}
            Ok(()) = leadership.changed() => {}
            Ok(_) = replicas.changed(), if is_leading => {}
            () = cluster.draining.cancelled(), if !cluster.draining.is_cancelled() => {}
            Ok(()) = cluster.settings.changed() => {
                let gateways = settings.gateways;
                settings = cluster.settings.borrow_and_update().clone();
                settings.gateways = gateways;
                touched.insert(Input::Classes);
            }
        }
    }
}

/// Makes a task's panic the loop's own, so that the whole control plane starts afresh.
pub(super) async fn pass_panic_on(tasks: &mut JoinSet<()>) {
    while let Some(ended) = tasks.join_next().await {
        if let Err(Ok(panic)) = ended.map_err(|error| error.try_into_panic()) {
            std::panic::resume_unwind(panic);
        }
    }
    std::future::pending().await
}

//! Reads a cluster once, for the commands that look and leave.

use std::{collections::BTreeSet, time::Duration};

use futures::{StreamExt, stream};
use holdfast_certs::api::{CallError, within};
use holdfast_common::value::Name;
use kube::{Client, api::ListParams};

use super::{
    fetch::fetch,
    watch::{api, describe},
};
use crate::{
    Settings,
    objects::{Objects, Touched, Update},
    resource::{
        ConfigMap, Data, DataKind, EndpointSlice, Ingress, IngressClass, Kind, Object, Reference,
        Secret, Service,
    },
    translate::references,
};

const CALL: Duration = Duration::from_secs(30);

/// A list call that failed.
#[derive(Debug, thiserror::Error)]
#[error("cannot list {what}: {source}")]
pub struct ListError {
    what: String,
    source: CallError,
}

pub(crate) async fn read(client: &Client, settings: &Settings) -> Result<Objects, ListError> {
    let mut objects = Objects::default();
    list::<IngressClass>(client, None, &mut objects).await?;
    let mut namespaces: Vec<Option<&Name>> = settings.namespaces.iter().map(Some).collect();
    namespaces.resize(namespaces.len().max(1), None);
    for namespace in namespaces {
        list::<Ingress>(client, namespace, &mut objects).await?;
        list::<Service>(client, namespace, &mut objects).await?;
        list::<EndpointSlice>(client, namespace, &mut objects).await?;
    }
    let ours = objects
        .ingresses
        .values()
        .filter(|it| objects.is_ours(it, settings));
    let owners = ours.map(|ingress| Some(&**ingress)).chain([None]);
    let wanted: BTreeSet<Reference> = owners.flat_map(|it| references(it, settings)).collect();
    let fetches = stream::iter(wanted).map(|reference| async {
        let data = match reference.kind {
            DataKind::Secret => fetch::<Secret>(client, &reference.name, CALL).await,
            DataKind::ConfigMap => fetch::<ConfigMap>(client, &reference.name, CALL).await,
        };
        let silent = || Data::Unreadable("the API server did not answer".to_owned());
        Object::Data(reference, data.unwrap_or_else(silent))
    });
    for object in fetches.buffer_unordered(16).collect::<Vec<_>>().await {
        objects.apply(Update::Put(object), &mut Touched::new());
    }
    Ok(objects)
}

pub(super) async fn list<K: Kind>(
    client: &Client,
    namespace: Option<&Name>,
    objects: &mut Objects,
) -> Result<(), ListError> {
    let api = api::<K>(client, namespace);
    let mut parameters = ListParams::default().limit(500);
    loop {
        let page = within(CALL, api.list(&parameters))
            .await
            .map_err(|source| ListError {
                what: describe::<K>(namespace),
                source,
            })?;
        for object in page.items.into_iter().filter_map(|wire| wire.object.ok()) {
            objects.apply(Update::Put(object), &mut Touched::new());
        }
        parameters.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if parameters.continue_token.is_none() {
            return Ok(());
        }
    }
}

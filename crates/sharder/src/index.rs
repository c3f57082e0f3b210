//! The objects of one ring, and which of them must stay together.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use crate::{
    contract::{Labels, Placement},
    resources::{Resource, Seen},
    spec::Key,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Id {
    /// A position in [`Index::resources`].
    pub(crate) resource: usize,
    /// Empty for a cluster-scoped object.
    pub(crate) namespace: String,
    pub(crate) name: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Object {
    pub(crate) version: String,
    pub(crate) placement: Placement,
    /// The object that it follows.
    pub(crate) leader: Option<Id>,
    /// In seconds. One that is still being created counts as the newest.
    created: i64,
    hosts: Vec<String>,
}

pub(crate) struct Index {
    pub(crate) labels: Labels,
    pub(crate) resources: Vec<Resource>,
    /// Whether each known namespace is selected.
    pub(crate) namespaces: BTreeMap<String, bool>,
    key: Key,
    objects: HashMap<Id, Object>,
    by_host: HashMap<String, BTreeSet<Id>>,
    followers: HashMap<Id, BTreeSet<Id>>,
}

impl Index {
    pub(crate) fn new(ring: &str, key: Key, resources: Vec<Resource>) -> Self {
        Self {
            labels: Labels::new(ring),
            resources,
            namespaces: BTreeMap::new(),
            key,
            objects: HashMap::new(),
            by_host: HashMap::new(),
            followers: HashMap::new(),
        }
    }

    /// The object is none if it is no business of the ring's: it only follows, and has no leader.
    pub(crate) fn read(&self, resource: usize, Seen { meta, hosts }: Seen) -> (Id, Option<Object>) {
        let own = &self.resources[resource];
        let namespace = meta.namespace.unwrap_or_default();
        let mut references = meta.owner_references.into_iter().flatten();
        let leader = references
            .find(|it| it.controller == Some(true))
            .and_then(|owner| {
                let group = owner.api_version.split_once('/').map_or("", |it| it.0);
                let resource = self.resources.iter().position(|it| {
                    it.api.kind == owner.kind
                        && it.api.group == group
                        && own.follows.contains(&it.name)
                })?;
                let is_namespaced = self.resources[resource].is_namespaced;
                let namespace = if is_namespaced {
                    namespace.clone()
                } else {
                    String::new()
                };
                Some(Id {
                    resource,
                    namespace,
                    name: owner.name,
                })
            });
        let labels = meta.labels.iter().flatten();
        let object = (own.is_main || leader.is_some()).then(|| Object {
            version: meta.resource_version.unwrap_or_default(),
            placement: self
                .labels
                .read(labels.map(|(key, value)| (&**key, &**value))),
            created: meta
                .creation_timestamp
                .map_or(i64::MAX, |it| it.0.as_second()),
            hosts: if leader.is_none() { hosts } else { Vec::new() },
            leader,
        });
        let name = meta.name.unwrap_or_default();
        (
            Id {
                resource,
                namespace,
                name,
            },
            object,
        )
    }

    /// Stores or removes an object. Gives the others whose plan may have changed, apart from those
    /// that are now in its group.
    pub(crate) fn set(&mut self, id: &Id, new: Option<Object>) -> Vec<Id> {
        let mut affected: Vec<Id> = self
            .followers
            .get(id)
            .into_iter()
            .flatten()
            .cloned()
            .collect();
        if let Some(old) = self.objects.remove(id) {
            for host in old.hosts {
                unlink(&mut self.by_host, &host, id);
                if new.as_ref().is_none_or(|it| !it.hosts.contains(&host)) {
                    let mut others = self.by_host.get(&host).into_iter().flatten();
                    affected.extend(others.find(|it| self.is_selected(it)).cloned());
                }
            }
            if let Some(leader) = &old.leader {
                unlink(&mut self.followers, leader, id);
            }
        }
        if let Some(new) = new {
            for host in &new.hosts {
                self.by_host
                    .entry(host.clone())
                    .or_default()
                    .insert(id.clone());
            }
            if let Some(leader) = &new.leader {
                self.followers
                    .entry(leader.clone())
                    .or_default()
                    .insert(id.clone());
            }
            self.objects.insert(id.clone(), new);
        }
        affected
    }

    /// The object, if it exists and the ring may touch it.
    pub(crate) fn get(&self, id: &Id) -> Option<&Object> {
        self.objects.get(id).filter(|_| self.is_selected(id))
    }

    /// Every object, selected or not.
    pub(crate) fn all(&self) -> impl Iterator<Item = (&Id, &Object)> {
        self.objects.iter()
    }

    pub(crate) fn is_selected(&self, id: &Id) -> bool {
        id.namespace.is_empty() || self.namespaces.get(&id.namespace) == Some(&true)
    }

    /// An object, which need not be stored, and all that are tied to it through hosts.
    pub(crate) fn group<'a>(&'a self, id: &'a Id, object: &'a Object) -> Vec<(&'a Id, &'a Object)> {
        let mut group = vec![(id, object)];
        let (mut members, mut hosts) = (HashSet::from([id]), HashSet::new());
        let mut next = 0;
        while let Some((_, object)) = group.get(next).copied() {
            for host in object.hosts.iter().filter(|host| hosts.insert(*host)) {
                let others = self.by_host.get(host).into_iter().flatten();
                let others = others.filter(|other| members.insert(other));
                group.extend(others.filter_map(|other| Some((other, self.get(other)?))));
            }
            next += 1;
        }
        group
    }

    /// What is hashed for a group. None if that needs a name which has not been generated yet.
    ///
    /// The oldest Ingress decides, so that a newcomer with further hosts does not move the rest.
    pub(crate) fn key(&self, group: &[(&Id, &Object)]) -> Option<String> {
        let hosts = group
            .iter()
            .filter_map(|(_, it)| Some((it.created, it.hosts.first()?)));
        match hosts.min() {
            Some((_, host)) => Some(host.clone()),
            None => self.plain_key(group.first()?.0),
        }
    }

    /// The key of an object that has no hosts.
    pub(crate) fn plain_key(&self, id: &Id) -> Option<String> {
        let Id {
            resource,
            namespace,
            name,
        } = id;
        if self.key == Key::Namespace && !namespace.is_empty() {
            return Some(namespace.clone());
        }
        let resource = &self.resources[*resource].name;
        (!name.is_empty()).then(|| format!("{resource}/{namespace}/{name}"))
    }
}

fn unlink<K: Eq + std::hash::Hash>(links: &mut HashMap<K, BTreeSet<Id>>, key: &K, id: &Id) {
    if links
        .get_mut(key)
        .is_some_and(|ids| ids.remove(id) && ids.is_empty())
    {
        links.remove(key);
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use k8s_openapi::api::networking::v1::Ingress;
    use kube::api::ApiResource;
    use serde_json::{Value, json};

    use super::*;
    use crate::spec::ResourceName;

    pub(crate) fn ingresses(key: Key) -> Index {
        let api = ApiResource::erase::<Ingress>(&());
        let resource = Resource {
            name: ResourceName {
                group: api.group.clone(),
                resource: api.plural.clone(),
            },
            api,
            is_namespaced: true,
            is_main: true,
            follows: Vec::new(),
            has_hosts: key == Key::Host,
        };
        let mut index = Index::new("edge", key, vec![resource]);
        let namespaces = [("one", true), ("two", true), ("out", false)];
        index.namespaces = namespaces.map(|(name, is)| (name.to_owned(), is)).into();
        index
    }

    pub(crate) fn ingress(namespace: &str, name: &str, hosts: &[&str]) -> Value {
        let rules: Vec<Value> = hosts.iter().map(|host| json!({"host": host})).collect();
        json!({
            "metadata": {"namespace": namespace, "name": name},
            "spec": {"rules": rules, "tls": [{"hosts": ["*.test"]}]},
        })
    }

    pub(crate) fn put(index: &mut Index, year: u32, mut ingress: Value) -> Id {
        ingress["metadata"]["creationTimestamp"] = json!(format!("{year}-01-01T00:00:00Z"));
        let ingress: Ingress = serde_json::from_value(ingress).unwrap();
        let (id, object) = index.read(0, ingress.into());
        index.set(&id, object);
        id
    }

    fn key(index: &Index, id: &Id) -> String {
        index.key(&index.group(id, index.get(id).unwrap())).unwrap()
    }

    #[test]
    fn shared_hosts_tie_ingresses_to_the_oldest_until_the_link_goes() {
        let mut index = ingresses(Key::Host);
        let old = put(&mut index, 2001, ingress("one", "old", &["z.test"]));
        let new = put(&mut index, 2002, ingress("two", "new", &["a.test"]));
        put(
            &mut index,
            2000,
            ingress("out", "unselected", &["a.test", "z.test"]),
        );
        assert_eq!([&old, &new].map(|it| key(&index, it)), ["z.test", "a.test"]);

        let link = put(
            &mut index,
            2003,
            ingress("one", "link", &["a.test", "z.test"]),
        );
        assert_eq!([&old, &new, &link].map(|it| key(&index, it)), ["z.test"; 3]);

        assert_eq!(index.set(&link, None), [new.clone(), old]);
        assert_eq!(key(&index, &new), "a.test");
    }
}

//! Random configurations over few names, so that changes collide and things come back.

use std::{collections::BTreeMap, net::SocketAddr};

use anyhow::Result;
use holdfast_common::{Config, model::Site};
use holdfast_testkit::{Echo, free_address};
use rand::{RngExt, rngs::StdRng};
use serde_json::{Value, json};

use crate::{
    entries::{self, INGRESS, KeyPair},
    reference::PATTERNS,
};

const HOSTS: [&str; 5] = ["a.test", "x.a.test", "*.a.test", "*.test", "*"];
const BACKENDS: [&str; 5] = ["b0", "b1", "b2", "b3", "b4"];
const CERTIFICATES: [&str; 3] = ["c0", "c1", "c2"];
const EXTRA: &str = "extra";

/// A table and a host.
type Place = (&'static str, &'static str);

/// What worlds are made from.
pub(crate) struct Stock {
    pub(crate) echoes: Vec<Echo>,
    pub(crate) pairs: [KeyPair; 4],
    port: u16,
}

/// As with the control plane, backends and certificates exist while something names them.
#[derive(Clone, Default)]
pub(crate) struct World {
    /// Whether each has TLS or, outside the ingress table, ends the search.
    sites: BTreeMap<Place, bool>,
    /// By the JSON of the path.
    routes: BTreeMap<(Place, String), Vec<Value>>,
    endpoints: BTreeMap<&'static str, Vec<SocketAddr>>,
    server_names: BTreeMap<Place, &'static str>,
    pairs: BTreeMap<&'static str, usize>,
    /// The protocol and the table of the extra listener.
    pub(crate) listener: Option<(&'static str, &'static str)>,
}

impl Stock {
    pub(crate) async fn new() -> Result<Self> {
        let mut echoes = Vec::new();
        for index in 0..6 {
            echoes.push(Echo::start(&format!("e{index}")).await?);
        }
        let (rsa, ecdsa) = (KeyPair::rsa, KeyPair::ecdsa);
        Ok(Self {
            echoes,
            pairs: [rsa()?, rsa()?, ecdsa()?, ecdsa()?],
            port: free_address()?.port(),
        })
    }
}

impl World {
    pub(crate) fn change(&mut self, random: &mut StdRng, stock: &Stock) {
        let table = pick(random, &[INGRESS, INGRESS, INGRESS, EXTRA]);
        let place = (table, pick(random, &HOSTS));
        match random.random_range(0..40) {
            0..14 => {
                self.sites.entry(place).or_default();
                let key = (place, path(random).to_string());
                self.routes.insert(key, rules(random));
            }
            14..18 => remove_one(&mut self.routes, random),
            18..20 => {
                let key = ((table, "!"), json!("fallback").to_string());
                self.routes.insert(key, rules(random));
            }
            20 => _ = self.sites.insert(place, random.random()),
            21 => remove_one(&mut self.sites, random),
            22 => {
                self.sites.remove(&place);
                self.routes.retain(|(site, _), _| *site != place);
            }
            23..28 => {
                let echoes = stock.echoes.iter().filter(|_| random.random_bool(0.3));
                let addresses = echoes.map(Echo::address).collect();
                self.endpoints.insert(pick(random, &BACKENDS), addresses);
            }
            28..34 => _ = self.server_names.insert(place, pick(random, &CERTIFICATES)),
            34..36 => remove_one(&mut self.server_names, random),
            36..39 => {
                let pair = random.random_range(0..stock.pairs.len());
                self.pairs.insert(pick(random, &CERTIFICATES), pair);
            }
            _ => {
                let listeners = [("https", EXTRA), ("http", EXTRA), ("https", INGRESS)];
                let listener = pick(random, &listeners);
                self.listener = (self.listener != Some(listener)).then_some(listener);
            }
        }
    }

    pub(crate) fn config(&self, stock: &Stock) -> Result<Config> {
        let mut config = Config::default();
        for ((table, host), flag) in &self.sites {
            if *table == INGRESS {
                entries::site(&mut config, table, host, *flag)?;
            } else {
                let site = json!({"id": {"table": table, "host": host}, "falls_through": !flag});
                config.insert(&serde_json::from_value::<Site>(site)?);
            }
        }
        for ((place, path), rules) in &self.routes {
            entries::route(&mut config, *place, serde_json::from_str(path)?, rules)?;
        }
        let rules = serde_json::to_string(&Vec::from_iter(self.routes.values()))?;
        for (name, echo) in BACKENDS.iter().zip(&stock.echoes) {
            if rules.contains(name) {
                let own = vec![echo.address()];
                entries::backend(&mut config, name, self.endpoints.get(name).unwrap_or(&own))?;
            }
        }
        for (place, name) in &self.server_names {
            let own = CERTIFICATES.iter().take_while(|it| *it != name).count();
            let pair = &stock.pairs[*self.pairs.get(name).unwrap_or(&own)];
            entries::certificate(&mut config, name, pair)?;
            entries::server_name(&mut config, *place, name)?;
        }
        if let Some((protocol, table)) = self.listener {
            entries::listener(&mut config, stock.port, protocol, table)?;
        }
        Ok(config)
    }
}

fn path(random: &mut StdRng) -> Value {
    match random.random_range(0..9) {
        0..2 => json!({"exact": pick(random, &["/", "/a", "/a/", "/a/b"])}),
        2..5 => json!({"prefix": pick(random, &["/", "/a", "/a/b"])}),
        5..7 => json!({"starts_with": pick(random, &["/", "/a", "/a/", "/a/b"])}),
        7 => json!({"regex": pick(random, &PATTERNS).0}),
        _ => json!("fallback"),
    }
}

fn rules(random: &mut StdRng) -> Vec<Value> {
    let count = pick(random, &[1, 1, 1, 2]);
    (0..count).map(|_| rule(random)).collect()
}

fn rule(random: &mut StdRng) -> Value {
    let mut rule = entries::rule(pick(random, &BACKENDS));
    if random.random_bool(0.3) {
        let conditions = [
            json!({"method": "POST"}),
            json!({"path_pattern": "b$"}),
            json!({"header": ["x-canary", {"equals": "yes"}]}),
            json!({"query": ["v", {"equals": "2"}]}),
            json!({"cookie": ["group", {"equals": "beta"}]}),
        ];
        let count = random.random_range(1..3);
        rule["conditions"] = (0..count).map(|_| pick(random, &conditions)).collect();
    }
    if random.random_bool(0.2) {
        let count = random.random_range(0..3);
        let target =
            |_| json!({"backend": pick(random, &BACKENDS), "weight": pick(random, &[0, 1, 3])});
        rule["targets"] = (0..count).map(target).collect();
    }
    if random.random_bool(0.2) {
        let edits = json!({"set": [["x-mark", [{"text": random.random::<u16>().to_string()}]]]});
        rule["filters"] = json!([{pick(random, &["request_headers", "response_headers"]): edits}]);
    }
    if random.random_bool(0.15) {
        rule["https_redirect"] = json!(pick(random, &["always", "never"]));
    }
    rule
}

fn pick<T: Clone>(random: &mut StdRng, choices: &[T]) -> T {
    choices[random.random_range(0..choices.len())].clone()
}

fn remove_one<K: Ord + Clone, V>(map: &mut BTreeMap<K, V>, random: &mut StdRng) {
    let index = random.random_range(0..map.len().max(1));
    if let Some(key) = map.keys().nth(index).cloned() {
        map.remove(&key);
    }
}

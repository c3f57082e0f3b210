//! Follows random changes of hosts and their certificates.

use holdfast_common::model::ingress_table;
use holdfast_testkit::Certificate as Made;
use proptest::{collection, option, prelude::*, sample::select};
use serde_json::json;

use super::*;
use crate::{haproxy::Release, layout::Lowering};

const HOSTS: [&str; 8] = [
    "*", "*.test", "a.test", "b.test", "*.a.test", "x.a.test", "y.a.test", "lone",
];
const CERTIFICATES: [&str; 2] = ["one", "two"];

/// For each host, whether it has routes, and its certificate.
type Hosts = BTreeMap<&'static str, (bool, Option<&'static str>)>;

fn config(hosts: &Hosts, made: &Made) -> Config {
    let mut config = Config::default();
    for name in CERTIFICATES {
        let entry = json!({"name": name, "chain": made.chain_pem, "key": made.key_pem, "key_kind": "ecdsa"});
        config.insert(&serde_json::from_value::<Certificate>(entry).unwrap());
    }
    for (host, (has_routes, certificate)) in hosts {
        let entry =
            json!({"id": {"table": ingress_table(), "host": host}, "certificate": certificate});
        if *has_routes {
            config.insert(&serde_json::from_value::<Site>(entry.clone()).unwrap());
        }
        if certificate.is_some() {
            config.insert(&serde_json::from_value::<ServerName>(entry).unwrap());
        }
    }
    config
}

fn lower(lowering: &mut Lowering, config: &Config, max_isolated_tls_hosts: usize) {
    lowering.set_settings(&Settings {
        max_isolated_tls_hosts,
        ..Settings::default()
    });
    assert!(lowering.update(config).is_empty());
}

proptest! {
    #[test]
    fn each_host_has_a_line_of_its_own_whatever_came_before(
        steps in collection::vec(
            (collection::btree_map(select(&HOSTS[..]), (any::<bool>(), option::of(select(&CERTIFICATES[..]))), 0..8), select(&[1, 2, 9, 9][..])),
            1..5,
        ),
    ) {
        let made = Made::new(&["a.test"]).unwrap();
        let new = || Lowering::new("".into(), Release(3, 4));
        let mut kept = new();
        for (hosts, most) in steps {
            let (config, mut fresh) = (config(&hosts, &made), new());
            lower(&mut kept, &config, most);
            lower(&mut fresh, &config, most);
            prop_assert_eq!(kept.layout(), fresh.layout());
            let has_certificate = |host: &str| hosts.get(host).is_some_and(|it| it.1.is_some());
            for (host, (has_routes, _)) in hosts.iter().filter(|it| most == 9 && !it.0.starts_with('*')) {
                let wildcard = host.split_once('.').map_or(String::new(), |it| format!("*.{}", it.1));
                let inherits = *has_routes && (has_certificate(&wildcard) || has_certificate("*"));
                let lines = kept.layout().resources.values().filter(|it| ***it == **host);
                prop_assert_eq!(lines.count(), usize::from(has_certificate(host) || inherits), "{}", host);
            }
        }
    }
}

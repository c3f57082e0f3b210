//! Checked values take what people write and refuse the rest.

use holdfast_common::value::{HostMatch, Pattern, Pem, UrlPath, is_local_address};

#[test]
fn paths_have_one_spelling() {
    for (text, normal) in [
        ("//a///%62/", "/a/b/"),
        ("/a b;c#d", "/a%20b%3Bc%23d"),
        ("/${X}/%[src]", "/%24%7BX%7D/%25%5Bsrc%5D"),
        ("/caf%c3%a9", "/caf%C3%A9"),
        ("/café", "/caf%C3%A9"),
    ] {
        assert_eq!(UrlPath::parse(text).unwrap().as_str(), normal);
        assert_eq!(UrlPath::parse(normal).unwrap().as_str(), normal);
    }
    for text in ["", "a", "/a\nb", "/a/../b", &"/a".repeat(3000)] {
        assert!(UrlPath::parse(text).is_err(), "{text:?}");
    }
}

#[test]
fn a_wildcard_covers_one_label() {
    let host = |text| HostMatch::parse(text).unwrap();
    assert!(host("*.a.test").covers(&host("B.A.Test.")));
    assert!(!host("*.a.test").covers(&host("c.b.a.test")));
    assert!(!host("*.a.test").covers(&host("a.test")));
    for text in ["*", "a.*.test", "a.test:80", "a b", "a..test", "!"] {
        assert!(HostMatch::parse(text).is_err(), "{text:?}");
    }
}

#[test]
fn local_addresses_are_known_in_every_spelling() {
    for text in [
        "127.0.0.9",
        "0.0.0.0",
        "169.254.0.1",
        "::1",
        "::",
        "::ffff:127.0.0.1",
        "fe80::1",
    ] {
        assert!(is_local_address(text.parse().unwrap()), "{text}");
    }
    assert!(!is_local_address("192.0.2.1".parse().unwrap()));
}

#[test]
fn patterns_cannot_steer_the_engine() {
    assert!(Pattern::parse("/(?!api)(.*)").is_ok());
    for text in ["(", "a)|(b", "(*LIMIT_MATCH=9999999)a", "a\n"] {
        assert!(Pattern::parse(text).is_err(), "{text:?}");
    }
}

#[test]
fn pem_cannot_end_a_payload_early() {
    let pem = Pem::encode([("CERTIFICATE", &[7; 100][..])]);
    assert_eq!(Pem::parse(pem.as_str()).unwrap(), pem);
    assert!(Pem::parse(&format!("{pem}\nshutdown\n{pem}")).is_err());
}

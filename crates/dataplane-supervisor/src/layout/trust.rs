//! The files behind a check of the other side's certificate.

use holdfast_common::{
    model::{Listener, Trust},
    value::Name,
};

use super::Resource;
use crate::folder;

/// The resources with their contents, and the keywords that name them.
///
/// Each owner has copies of its own, so nothing needs to count who uses a file.
pub(super) fn lower(owner: &str, trust: &Trust) -> (Vec<(Resource, String)>, String) {
    let name = |text: &str| Name::of_content(&[owner.as_bytes(), text.as_bytes()]);
    let authorities = trust.authorities.as_str();
    let mut files = vec![(
        "ca-file",
        Resource::Authorities(name(authorities)),
        authorities,
    )];
    if let Some(list) = &trust.revocations {
        files.push((
            "crl-file",
            Resource::Revocations(name(list.as_str())),
            list.as_str(),
        ));
    }
    let keyword = |(keyword, resource, _): &(&str, Resource, &str)| {
        format!(
            " {keyword} {}",
            folder::file_of(resource).unwrap_or_default()
        )
    };
    let keywords = files.iter().map(keyword).collect();
    let resources = files
        .into_iter()
        .map(|(_, resource, text)| (resource, text.to_owned()));
    (resources.collect(), keywords)
}

/// The same for what a listener asks of its clients, which is nothing for most.
pub(crate) fn of_listener(listener: &Listener) -> (Vec<(Resource, String)>, String) {
    let clients = listener.protocol.clients();
    let lowered = clients.map(|it| lower(&listener.port.to_string(), &it.trust));
    lowered.unwrap_or_default()
}

//! Decides one key among the objects that claim it.

use holdfast_common::{Entry, model::Source};

use super::{
    claim::{Claim, Wish},
    view::View,
};
use crate::{Problem, Reason};

#[derive(Default)]
pub(super) struct Settled {
    /// The entry's JSON, if anything claims the key.
    pub(super) entry: Option<String>,
    pub(super) problems: Vec<Problem>,
}

/// `claims` come in order of precedence.
pub(super) fn settle<'a>(mut claims: impl Iterator<Item = &'a Claim>, view: &View<'_>) -> Settled {
    let Some(winner) = claims.next() else {
        return Settled::default();
    };
    let entry = Some(match &winner.wish {
        Wish::Site(site) => site.encode(),
        Wish::Route(route) => route.encode(),
        Wish::ServerName(name) => name.encode(),
        Wish::Certificate(certificate) => certificate.encode(),
        Wish::Backend(backend) => backend.resolve(view).encode(),
    });
    // Thousands may share a site or a backend, and none of them can lose anything by it.
    let problems = match winner.wish {
        Wish::Route(_) | Wish::ServerName(_) => {
            claims.filter_map(|loser| conflict(winner, loser)).collect()
        }
        _ => Vec::new(),
    };
    Settled { entry, problems }
}

pub(super) fn conflict(winner: &Claim, loser: &Claim) -> Option<Problem> {
    let holder = holder(winner.source(), loser.source());
    let message = match (&winner.wish, &loser.wish) {
        (Wish::Route(won), Wish::Route(lost)) if won != lost => format!(
            "{holder} already routes {}{}, so this one is not served",
            lost.site.host,
            lost.path.text()
        ),
        (Wish::ServerName(won), Wish::ServerName(lost)) if won != lost => format!(
            "{holder} already sets the certificate of {}, so this one is not served",
            lost.id.host
        ),
        _ => return None,
    };
    loser.problem(Reason::Conflict, message)
}

/// Names the winner, unless it is in a namespace that the loser's owner may not read.
fn holder(winner: &Source, loser: &Source) -> String {
    if winner == loser {
        "an earlier entry of this object".to_owned()
    } else if winner.namespace == loser.namespace {
        winner.to_string()
    } else {
        format!("an older {} in another namespace", winner.kind)
    }
}

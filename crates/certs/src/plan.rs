//! What to do to the Secret next: a function of its contents and the time.
//!
//! The stage of a rotation is read from the contents, so any replica can carry on where another stopped.

use std::time::SystemTime;

use crate::{Name, Validity, contents::Contents};

/// One write to the Secret. An index is into the trust bundle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    /// Nothing in the Secret can be built on: make a new CA and leaf.
    StartAfresh,
    /// The first stage of a rotation: trust a new CA beside the old.
    AddAuthority,
    /// Renew or repair the leaf. With a new signer, this is the second stage.
    IssueLeaf { signer: usize },
    /// The last stage: stop trusting the others.
    KeepOnly { authority: usize },
}

/// The result of [`plan`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Plan {
    Write(Change),
    /// Nothing is due before this time, unless the Secret changes or settles.
    WaitUntil(SystemTime),
}

/// Decides the next step.
///
/// `settled` says that the contents have stood, and been in every `caBundle`, for the settling time.
pub(crate) fn plan(
    contents: &Contents,
    names: &[Name],
    validity: &Validity,
    now: SystemTime,
    settled: bool,
) -> Plan {
    let authorities = &contents.authorities;
    let signers = || (0..authorities.len()).filter(|&index| authorities[index].can_sign_at(now));
    let working = contents.leaf.as_ref().and_then(|leaf| {
        let leaf = &leaf.certificate;
        let issuer = authorities.iter().position(|authority| {
            authority.certificate.is_valid_at(now) && leaf.is_signed_by(&authority.certificate)
        })?;
        leaf.is_valid_at(now).then_some((leaf, issuer))
    });
    let Some((leaf, issuer)) = working else {
        // The oldest signer is the one that most parties already trust.
        let repair = signers().next().map(|signer| Change::IssueLeaf { signer });
        return Plan::Write(repair.unwrap_or(Change::StartAfresh));
    };

    let expiry = |index: usize| authorities[index].certificate.not_after;
    let newest = signers().max_by_key(|&index| expiry(index));
    let Some(newest) = newest.filter(|&index| now < expiry(index) - validity.lookahead) else {
        return Plan::Write(Change::AddAuthority);
    };

    let renew_at = leaf.not_after - validity.lookahead;
    let leaf_is_due = now >= renew_at || names.iter().any(|name| !leaf.names.contains(name));
    if issuer == newest {
        return if leaf_is_due {
            Plan::Write(Change::IssueLeaf { signer: newest })
        } else if settled && authorities.len() > 1 {
            Plan::Write(Change::KeepOnly { authority: newest })
        } else {
            Plan::WaitUntil(renew_at.min(expiry(newest) - validity.lookahead))
        };
    }

    // A `caBundle` that cannot be written must not hold the peers' leaf back until it expires.
    let last_moment = leaf.not_after.min(expiry(issuer)) - validity.settling_time();
    let can_renew = authorities[issuer].can_sign_at(now);
    if settled {
        Plan::Write(Change::IssueLeaf { signer: newest })
    } else if leaf_is_due && can_renew {
        Plan::Write(Change::IssueLeaf { signer: issuer })
    } else if now >= last_moment {
        Plan::Write(Change::IssueLeaf { signer: newest })
    } else if can_renew {
        Plan::WaitUntil(last_moment.min(renew_at))
    } else {
        Plan::WaitUntil(last_moment)
    }
}

#[cfg(test)]
mod tests;

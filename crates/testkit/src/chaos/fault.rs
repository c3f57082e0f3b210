//! The list of faults.

use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;

use super::{
    Rig, api_faults, backend_faults, holder_faults, local_faults, overload_faults, release_faults,
};

/// Something that goes wrong, and is then put right.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Fault {
    /// The holder gets SIGTERM
    HolderTerminated,
    /// The holder gets SIGKILL
    HolderKilled,
    /// The holder gets SIGSTOP, and later SIGCONT
    HolderPaused,
    /// The holder is cut off from the API
    HolderCutOff,
    /// A follower is cut off from the holder
    FollowerCutOff,
    /// The API server is down
    ApiDown,
    /// The API server takes two seconds over everything, and then four
    ApiSlow,
    /// The API server answers 429
    ApiThrottles,
    /// The API server expires every watch with 410
    WatchesExpire,
    /// The holder's watch expires, and the list after it is never finished
    ListStalls,
    /// The Lease is deleted
    LeaseDeleted,
    /// The Lease's holder, duration and annotations are edited
    LeaseEdited,
    /// A real kube-scheduler holds the Lease
    LeaseHeldByClientGo,
    /// One replica's clock is an hour ahead, and another's an hour behind
    ClocksDiffer,
    /// One of three Ready endpoints drops every packet
    EndpointSilent,
    /// Two of three Ready endpoints refuse connections
    EndpointsRefuse,
    /// A backend hangs, under more requests than a replica has connections
    BackendHangs,
    /// One path of a backend answers 500, until all its endpoints are ejected
    PathFails,
    /// A gRPC backend answers with more headers than HAProxy has room for
    HeadersOverflow,
    /// An authentication server hangs, under more requests than a replica has connections
    AuthServerHangs,
    /// More clients stay idle than a replica has connections
    ClientsIdle,
    /// Thousands of HTTP/1 and HTTP/2 downloads go unread, under a memory limit; needs root
    ReadersSlow,
    /// The same, from a backend that speaks HTTP/2; needs root
    GrpcReadersSlow,
    /// An HAProxy worker is killed
    WorkerKilled,
    /// An HAProxy master is killed
    MasterKilled,
    /// A Gateway gets a client CA that HAProxy refuses, and then one HAProxy is killed and a replica joins
    AuthorityRefused,
    /// Every state folder is full, and then one HAProxy is killed
    StateFull,
    /// A replica restarts with a full state folder, and without the API server
    RestartWithStateFull,
    /// Every file in every state folder is cut short, and then one replica restarts
    StateTruncated,
    /// Every replica restarts while the API server is down
    RestartWithoutApi,
    /// A new data-plane replica starts while no control plane runs
    JoinWithoutControlPlane,
    /// The replicas roll back to the last release and upgrade again, while routes get a newer guard
    ReleasesMix,
}

impl Fault {
    /// Whether it replaces a `holdfast` process, and with it anything that had leaked there.
    pub fn restarts_a_replica(self) -> bool {
        matches!(
            self,
            Self::HolderTerminated
                | Self::HolderKilled
                | Self::ClocksDiffer
                | Self::RestartWithStateFull
                | Self::StateTruncated
                | Self::RestartWithoutApi
                | Self::JoinWithoutControlPlane
                | Self::ReleasesMix
        )
    }

    /// Does it and undoes it. Gives the time that the replicas took to converge.
    pub(super) async fn inflict(self, rig: &mut Rig) -> Result<Duration> {
        match self {
            Self::HolderTerminated => holder_faults::terminated(rig).await,
            Self::HolderKilled => holder_faults::killed(rig).await,
            Self::HolderPaused => holder_faults::paused(rig).await,
            Self::HolderCutOff => holder_faults::cut_off_from_api(rig).await,
            Self::FollowerCutOff => holder_faults::cut_off_from_follower(rig).await,
            Self::ClocksDiffer => holder_faults::clocks_differ(rig).await,
            Self::JoinWithoutControlPlane => holder_faults::none_runs(rig).await,
            Self::ApiDown => api_faults::down(rig).await,
            Self::ApiSlow => api_faults::slow(rig).await,
            Self::ApiThrottles => api_faults::throttles(rig).await,
            Self::WatchesExpire => api_faults::watches_expire(rig).await,
            Self::ListStalls => api_faults::list_stalls(rig).await,
            Self::LeaseDeleted => api_faults::lease_deleted(rig).await,
            Self::LeaseEdited => api_faults::lease_edited(rig).await,
            Self::LeaseHeldByClientGo => api_faults::lease_held_by_client_go(rig).await,
            Self::RestartWithoutApi => api_faults::down_over_a_restart(rig).await,
            Self::EndpointSilent => backend_faults::silent(rig).await,
            Self::EndpointsRefuse => backend_faults::refusing(rig).await,
            Self::BackendHangs => backend_faults::hung(rig).await,
            Self::PathFails => backend_faults::path_fails(rig).await,
            Self::HeadersOverflow => backend_faults::headers_overflow(rig).await,
            Self::AuthServerHangs => backend_faults::authentication_hangs(rig).await,
            Self::ClientsIdle => overload_faults::idle_clients(rig).await,
            Self::ReadersSlow => overload_faults::slow_readers(rig, "HTTP").await,
            Self::GrpcReadersSlow => overload_faults::slow_readers(rig, "GRPC").await,
            Self::WorkerKilled => local_faults::haproxy_killed(rig, |it| it.worker_pid).await,
            Self::MasterKilled => local_faults::haproxy_killed(rig, |it| it.master_pid).await,
            Self::AuthorityRefused => local_faults::authority_refused(rig).await,
            Self::ReleasesMix => release_faults::mixed(rig).await,
            Self::StateFull => local_faults::state_full(rig).await,
            Self::RestartWithStateFull => local_faults::restart_with_state_full(rig).await,
            Self::StateTruncated => local_faults::state_truncated(rig).await,
        }
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let value = self.to_possible_value().ok_or(std::fmt::Error)?;
        f.pad(value.get_name())
    }
}

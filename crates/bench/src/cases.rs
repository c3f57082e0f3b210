//! The cases. To add one, write a module with `async fn run(&Bench) -> Result<()>` and list it here.
//!
//! A case starts the processes that it measures, gives its figures and verdicts to the report, and
//! leaves the cluster with the routes that it found. An error counts as a missed target.

mod burst;
mod busy;
mod changes;
mod churn;
mod cost;
mod edge;
mod followers;
mod footprint;
mod gateway;
mod idle;
mod listener_sets;
mod mix;
mod overhead;
mod policies;
mod secrets;
mod sharding;
mod takeover;
mod throughput;

use anyhow::Result;
use futures::future::LocalBoxFuture;

use crate::bench::Bench;

pub(crate) struct Case {
    /// What `--only` takes.
    pub(crate) name: &'static str,
    pub(crate) about: &'static str,
    pub(crate) sizes: Sizes,
    pub(crate) run: fn(&Bench) -> LocalBoxFuture<'_, Result<()>>,
}

/// The sizes at which a case runs.
pub(crate) enum Sizes {
    Each,
    /// See [`Bench::is_headline`].
    Headline,
    /// [`Bench::base`] and the largest.
    Ends,
}

impl Sizes {
    /// Whether the cluster's present size is one of them.
    pub(crate) fn include(&self, bench: &Bench) -> bool {
        match self {
            Self::Each => bench.sizes.contains(&bench.size),
            Self::Headline => bench.is_headline(),
            Self::Ends => bench.size == bench.base() || bench.is_largest(),
        }
    }
}

macro_rules! case {
    ($module:ident, $sizes:ident, $about:literal) => {
        Case {
            name: stringify!($module),
            about: $about,
            sizes: Sizes::$sizes,
            run: |bench| Box::pin($module::run(bench)),
        }
    };
}

/// In the order in which they run. Those that leave the API server with work to do come last.
pub(crate) const ALL: &[Case] = &[
    case!(changes, Each, "From a write to the change being served"),
    case!(cost, Ends, "Processor time for a change"),
    case!(footprint, Each, "Cold start and memory"),
    case!(
        busy,
        Headline,
        "A new route among 100 endpoint changes a second"
    ),
    case!(throughput, Headline, "Requests a second, and latency"),
    case!(overhead, Headline, "Processor time for each policy"),
    case!(mix, Headline, "A hundred hosts with the usual policies"),
    case!(
        policies,
        Headline,
        "Regexes and policies on a tenth of the routes"
    ),
    case!(
        edge,
        Headline,
        "HTTP/3, resumed sessions, compression, traces and HTTP/2 backends"
    ),
    case!(idle, Headline, "Processor time and API writes at rest"),
    case!(followers, Headline, "One holder feeding 200 followers"),
    case!(takeover, Headline, "From the holder's end to a new route"),
    case!(churn, Headline, "10,000 mixed changes under load"),
    case!(
        burst,
        Headline,
        "Every Ingress at once under load, then a new replica"
    ),
    case!(
        secrets,
        Headline,
        "Memory beside 2,000 large, unrelated Secrets"
    ),
    case!(
        gateway,
        Headline,
        "HTTPRoutes with header filters, 3,000 of them"
    ),
    case!(
        listener_sets,
        Headline,
        "A change among 2,500 ListenerSets with 40,000 routes"
    ),
    case!(sharding, Headline, "9,000 routes on three shards"),
];

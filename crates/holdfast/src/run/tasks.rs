//! The tasks that must live as long as the process.

use std::convert::Infallible;

use anyhow::{Context, anyhow};
use tokio::{sync::watch, task::JoinSet};

#[derive(Default)]
pub(crate) struct Tasks(JoinSet<anyhow::Result<Infallible>>);

impl Tasks {
    /// Starts a task that ends only by failing.
    pub(crate) fn spawn(
        &mut self,
        name: &'static str,
        task: impl Future<Output = anyhow::Result<Infallible>> + Send + 'static,
    ) {
        self.0.spawn(async move { task.await.context(name) });
    }

    /// Starts a task that never ends.
    pub(crate) fn forever<T>(
        &mut self,
        name: &'static str,
        task: impl Future<Output = T> + Send + 'static,
    ) {
        self.spawn(name, async {
            task.await;
            Err(anyhow!("it ended"))
        });
    }

    /// A channel that holds a function of another, and wakes its readers only when that changes.
    pub(crate) fn derive<A, B>(
        &mut self,
        mut source: watch::Receiver<A>,
        map: fn(&A) -> B,
    ) -> watch::Receiver<B>
    where
        A: Send + Sync + 'static,
        B: PartialEq + Send + Sync + 'static,
    {
        let (sender, receiver) = watch::channel(map(&source.borrow_and_update()));
        self.forever("channel", async move {
            while source.changed().await.is_ok() {
                let new = map(&source.borrow_and_update());
                sender.send_if_modified(|old| std::mem::replace(old, new) != *old);
            }
            std::future::pending::<()>().await;
        });
        receiver
    }

    /// Waits for any task to fail.
    pub(crate) async fn failure(&mut self) -> anyhow::Error {
        match self.0.join_next().await {
            Some(Ok(Err(error))) => error,
            Some(Err(panic)) => panic.into(),
            None => std::future::pending().await,
        }
    }
}

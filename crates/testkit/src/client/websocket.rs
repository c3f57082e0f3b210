//! A WebSocket to an echo backend.

use anyhow::{Context, Result, ensure};
use futures::{SinkExt, StreamExt};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;

use super::{Stream, in_time};

/// An open WebSocket.
pub struct WebSocket {
    socket: WebSocketStream<Box<dyn Stream>>,
    sent: u64,
}

impl WebSocket {
    pub(super) async fn open(stream: Box<dyn Stream>, host: &str, path: &str) -> Result<Self> {
        let (socket, _) = tokio_tungstenite::client_async(format!("ws://{host}{path}"), stream)
            .await
            .context("the WebSocket handshake failed")?;
        Ok(Self { socket, sent: 0 })
    }

    /// Sends a message, and fails unless the same one comes back.
    pub async fn round_trip(&mut self) -> Result<()> {
        self.sent += 1;
        let message = Message::text(format!("message {}", self.sent));
        in_time(async {
            self.socket.send(message.clone()).await?;
            let reply = self.socket.next().await.context("it was closed")??;
            ensure!(reply == message, "sent {message:?} but got {reply:?}");
            Ok(())
        })
        .await
        .context("the WebSocket no longer echoes")
    }
}

//! HTTP/1.1 by hand, because libraries tidy or refuse the odd requests that tests must send.

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use super::{Request, Response, Stream, in_time};

/// One keep-alive connection.
pub struct Connection {
    stream: BufReader<Box<dyn Stream>>,
}

impl Connection {
    pub(super) fn new(stream: Box<dyn Stream>) -> Self {
        Self {
            stream: BufReader::new(stream),
        }
    }

    /// Sends a request and reads the whole response.
    pub async fn send(&mut self, request: &Request) -> Result<Response> {
        let response = self.begin(request).await?;
        if request.method == "HEAD" {
            return Ok(response);
        }
        self.finish(response).await
    }

    /// Sends a request and reads the response up to its body, which [`Connection::finish`] reads.
    pub async fn begin(&mut self, request: &Request) -> Result<Response> {
        in_time(async {
            self.stream.write_all(&encode(request)).await?;
            self.stream.flush().await?;
            loop {
                let head = self.read_head().await?;
                if !matches!(head.status, 100 | 102 | 103) {
                    return Ok(head);
                }
            }
        })
        .await
    }

    /// Reads the body of a response from [`Connection::begin`]. A truncated body is an error.
    pub async fn finish(&mut self, mut response: Response) -> Result<Response> {
        in_time(async {
            if matches!(response.status, 101 | 204 | 304) {
                return Ok(response);
            }
            if response.header("transfer-encoding").is_some() {
                self.read_chunks(&mut response.body).await?;
            } else if let Some(length) = response.header("content-length") {
                self.read_exactly(length.parse()?, &mut response.body)
                    .await?;
            } else {
                self.stream.read_to_end(&mut response.body).await?;
            }
            Ok(response)
        })
        .await
    }

    async fn read_head(&mut self) -> Result<Response> {
        let line = self.read_line().await?;
        let status = line
            .split(' ')
            .nth(1)
            .and_then(|code| code.parse().ok())
            .with_context(|| format!("{line:?} is not a status line"))?;
        Ok(Response {
            status,
            headers: self.read_headers().await?,
            body: Vec::new(),
        })
    }

    async fn read_headers(&mut self) -> Result<Vec<(String, String)>> {
        let mut headers = Vec::new();
        loop {
            let line = self.read_line().await?;
            if line.is_empty() {
                return Ok(headers);
            }
            let (name, value) = line
                .split_once(':')
                .with_context(|| format!("{line:?} is not a header"))?;
            headers.push((name.to_ascii_lowercase(), value.trim().to_owned()));
        }
    }

    async fn read_chunks(&mut self, body: &mut Vec<u8>) -> Result<()> {
        loop {
            let line = self.read_line().await?;
            let size = u64::from_str_radix(line.split(';').next().unwrap_or_default(), 16)?;
            if size == 0 {
                return self.read_headers().await.map(drop);
            }
            self.read_exactly(size, body).await?;
            self.read_line().await?;
        }
    }

    async fn read_exactly(&mut self, length: u64, body: &mut Vec<u8>) -> Result<()> {
        let read = (&mut self.stream).take(length).read_to_end(body).await?;
        ensure!(
            read as u64 == length,
            "the body ended after {read} of {length} bytes"
        );
        Ok(())
    }

    async fn read_line(&mut self) -> Result<String> {
        let mut line = Vec::new();
        self.stream.read_until(b'\n', &mut line).await?;
        ensure!(line.ends_with(b"\n"), "the server closed the connection");
        Ok(String::from_utf8_lossy(line.trim_ascii_end()).into_owned())
    }
}

fn encode(request: &Request) -> Vec<u8> {
    let Request {
        method,
        host,
        path,
        headers,
        body,
        ..
    } = request;
    let mut head = format!("{method} {path} HTTP/1.1\r\nHost: {host}\r\n");
    for (name, value) in headers {
        head += &format!("{name}: {value}\r\n");
    }
    if let Some(body) = body {
        head += &format!("Content-Length: {}\r\n", body.len());
    }
    [
        head.as_bytes(),
        b"\r\n",
        body.as_deref().unwrap_or_default(),
    ]
    .concat()
}

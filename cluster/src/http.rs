//! One HTTP exchange, sent at most once.

use std::error::Error;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use minijinja::{Value, context};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Client, Method, Url, redirect, retry};

const MAX_REPLY_BYTES: usize = 16 << 20;
const MAX_SHOWN_BYTES: usize = 600;

#[derive(Debug)]
pub struct Http(Client);

#[derive(Debug)]
pub struct Request {
    method: Method,
    url: Url,
    body: String,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub body: String,
}

/// Why there is no whole reply.
#[derive(Debug)]
pub enum Silence {
    /// No connection opened, so the request surely did nothing.
    Unsent(String),
    /// It may have arrived.
    Lost(String),
}

impl Request {
    /// Reads `METHOD /path body`. The path's leading slash keeps the request on `host`.
    pub fn parse(text: &str, host: SocketAddr) -> Result<Request> {
        let mut parts = text.trim_start().splitn(3, char::is_whitespace);
        let (method, path) = (parts.next().unwrap_or(""), parts.next().unwrap_or(""));
        ensure!(path.starts_with('/'), "`{text}` is no request: write METHOD /path, then any body");
        Ok(Request {
            method: method.parse().with_context(|| format!("`{method}` is no HTTP method"))?,
            url: Url::parse(&format!("http://{host}{path}"))?,
            body: parts.next().unwrap_or("").to_owned(),
        })
    }

    pub fn to_text(&self) -> String {
        [self.method.as_str(), " ", self.url.as_str(), " ", &self.body]
            .concat()
            .trim_end()
            .to_owned()
    }
}

impl Reply {
    /// What expressions see, on top of `outer`.
    pub fn scope(&self, outer: &Value) -> Value {
        let json: Value = serde_json::from_str(&self.body).unwrap_or_default();
        context! { status => self.status, body => self.body.as_str(), json, ..outer.clone() }
    }

    pub fn to_text(&self) -> String {
        format!("{} {}", self.status, self.body.trim_end())
    }
}

impl Http {
    pub fn new() -> Result<Http> {
        // Each default that is turned off here can send a write twice, or hide that it was sent.
        let client = Client::builder()
            .no_proxy()
            .http1_only()
            .redirect(redirect::Policy::none())
            .retry(retry::never())
            .pool_max_idle_per_host(64)
            .pool_idle_timeout(Duration::from_secs(10))
            .build()?;
        Ok(Http(client))
    }

    pub async fn send(
        &self,
        request: Request,
        mut headers: HeaderMap,
        limit: Duration,
    ) -> Result<Reply, Silence> {
        if request.body.starts_with(['{', '[', '"']) {
            headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
        }
        let mut outgoing = reqwest::Request::new(request.method, request.url);
        *outgoing.headers_mut() = headers;
        *outgoing.body_mut() = Some(request.body.into());
        let exchange = async {
            let mut response = self.0.execute(outgoing).await?;
            let mut body = Vec::new();
            while let Some(chunk) = response.chunk().await? {
                body.extend_from_slice(&chunk);
                if body.len() > MAX_REPLY_BYTES {
                    return Err(Silence::Lost(format!("reply of over {MAX_REPLY_BYTES} bytes")));
                }
            }
            Ok(Reply {
                status: response.status().as_u16(),
                body: String::from_utf8_lossy(&body).into_owned(),
            })
        };
        let outcome = tokio::time::timeout(limit, exchange).await;
        outcome.unwrap_or_else(|_| Err(Silence::Lost("timeout".to_owned())))
    }
}

impl From<reqwest::Error> for Silence {
    fn from(error: reqwest::Error) -> Silence {
        let causes = std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
        let root = causes.last().map(ToString::to_string).unwrap_or_default();
        if error.is_connect() { Silence::Unsent(root) } else { Silence::Lost(root) }
    }
}

impl Silence {
    pub fn text(&self) -> &str {
        let (Silence::Unsent(text) | Silence::Lost(text)) = self;
        text
    }
}

/// The start of a long text.
pub fn abridge(mut text: String) -> String {
    if text.len() > MAX_SHOWN_BYTES {
        let whole = text.len();
        text.truncate(text.floor_char_boundary(MAX_SHOWN_BYTES));
        text.push_str(&format!("… ({whole} bytes)"));
    }
    text
}

//! One HTTP exchange, sent at most once.

use std::error::Error;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use minijinja::value::{Object, Value};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue, LOCATION};
use reqwest::{Certificate, Client, Identity, Method, Url, redirect, retry};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::Semaphore;

use crate::program::Output;

pub const MAX_REPLY_BYTES: usize = 16 << 20;
/// Hundreds of requests may be open, so only a few replies at a time may grow past this.
const ORDINARY_REPLY_BYTES: usize = 256 << 10;
static LARGE_REPLIES: Semaphore = Semaphore::const_new(8);
const MAX_SHOWN_BYTES: usize = 600;
const LEAST_OPEN_FILES: u64 = 256;

#[derive(Debug)]
pub struct Http(Client);

#[derive(Debug)]
pub struct Request {
    method: Method,
    url: Url,
    body: String,
}

/// The paths of PEM files.
#[derive(Debug)]
pub struct Credentials {
    pub ca: Option<String>,
    pub cert: Option<String>,
    pub key: Option<String>,
}

/// What came back from a request, or from the command that stood in for one.
#[derive(Debug)]
pub struct Reply {
    /// The exit code, for a command.
    pub status: u16,
    pub body: String,
    headers: HeaderMap,
    /// Only a command has it.
    stderr: Option<String>,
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
    /// Reads `METHOD /path body`, as a request to the host of `base`.
    pub fn parse(text: &str, base: &Url) -> Result<Request> {
        fn word(text: &str) -> (&str, &str) {
            text.trim_start().split_once(char::is_whitespace).unwrap_or((text.trim_start(), ""))
        }
        let (method, rest) = word(text);
        let (path, body) = word(rest);
        ensure!(path.starts_with('/'), "`{text}` is no request: write METHOD /path, then any body");
        let (path, query) = path.split_once('?').map_or((path, None), |(p, q)| (p, Some(q)));
        let mut url = base.clone();
        url.set_path(&[base.path().trim_end_matches('/'), path].concat());
        url.set_query(query);
        Ok(Request {
            method: method.parse().with_context(|| format!("`{method}` is no HTTP method"))?,
            url,
            body: body.trim_start().to_owned(),
        })
    }

    pub fn to_text(&self) -> String {
        trimmed([self.method.as_str(), " ", self.url.as_str(), " ", &self.body].concat())
    }
}

/// A reply as expressions see it. Most look at little, so each part is made when it is asked for.
#[derive(Debug)]
struct ReplyScope {
    reply: Arc<Reply>,
    json: OnceLock<Value>,
    outer: Value,
}

impl Object for ReplyScope {
    fn get_value(self: &Arc<Self>, name: &Value) -> Option<Value> {
        let Reply { status, body, headers, stderr } = &*self.reply;
        Some(match name.as_str()? {
            "status" => Value::from(*status),
            "body" => body.as_str().into(),
            "json" => {
                self.json.get_or_init(|| serde_json::from_str(body).unwrap_or_default()).clone()
            }
            "headers" => headers
                .iter()
                .filter_map(|(name, text)| Some((name.as_str(), text.to_str().ok()?)))
                .collect(),
            "stderr" => stderr.as_deref().unwrap_or("").into(),
            _ => self.outer.get_item(name).ok().filter(|value| !value.is_undefined())?,
        })
    }
}

impl Reply {
    /// What expressions see, on top of `outer`.
    pub fn scope(self: &Arc<Self>, outer: &Value) -> Value {
        let (reply, outer) = (self.clone(), outer.clone());
        Value::from_object(ReplyScope { reply, json: OnceLock::new(), outer })
    }

    pub fn is_success(&self) -> bool {
        if self.stderr.is_some() { self.status == 0 } else { self.status / 100 == 2 }
    }

    pub fn to_text(&self) -> String {
        let (status, body) = (self.status, self.body.trim_end());
        let location = self.headers.get(LOCATION).and_then(|text| text.to_str().ok());
        trimmed(match (&self.stderr, location) {
            (Some(stderr), _) => format!("exit {status} {body} {stderr}"),
            (None, Some(location)) => format!("{status} (location: {location}) {body}"),
            (None, None) => format!("{status} {body}"),
        })
    }
}

fn trimmed(mut text: String) -> String {
    text.truncate(text.trim_end().len());
    text
}

impl From<Output> for Reply {
    fn from(Output { code, stdout, stderr }: Output) -> Reply {
        Reply { status: code, body: stdout, headers: HeaderMap::new(), stderr: Some(stderr) }
    }
}

impl Http {
    /// Without a CA of its own, a client that is `secure` trusts those of the system.
    pub fn new(credentials: &Credentials, secure: bool) -> Result<Http> {
        // It lacks post-quantum key exchange, which throwaway keys and values can do without.
        #[allow(deprecated)]
        let _ = rustls::crypto::ring::default_provider().install_default();
        // Each default that is turned off here can send a write twice, or hide that it was sent.
        let mut client = Client::builder()
            .no_proxy()
            .http1_only()
            .redirect(redirect::Policy::none())
            .retry(retry::never())
            .pool_max_idle_per_host(64)
            .pool_idle_timeout(Duration::from_secs(10));
        let read = |path| std::fs::read(path).with_context(|| format!("cannot read {path}"));
        if let Some(path) = &credentials.ca {
            let authorities = Certificate::from_pem_bundle(&read(path)?).unwrap_or_default();
            ensure!(!authorities.is_empty(), "{path} holds no PEM certificate");
            client = client.tls_certs_only(authorities);
        } else if !secure {
            client = client.tls_certs_only([]);
        }
        ensure!(credentials.cert.is_some() || credentials.key.is_none(), "a key needs its `cert`");
        if let Some(cert) = &credentials.cert {
            let key = credentials.key.as_ref().unwrap_or(cert);
            let identity = Identity::from_pem(&[read(cert)?, read(key)?].join(&b'\n'));
            let invalid = || format!("{cert} and {key} are no PEM certificate and its key");
            client = client.identity(identity.with_context(invalid)?);
        }
        Ok(Http(client.build().context("cannot set up TLS")?))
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
            let (mut body, mut permit) = (Vec::new(), None);
            while let Some(chunk) = response.chunk().await? {
                body.extend_from_slice(&chunk);
                if body.len() > ORDINARY_REPLY_BYTES {
                    permit = permit.or_else(|| LARGE_REPLIES.try_acquire().ok());
                    if permit.is_none() || body.len() > MAX_REPLY_BYTES {
                        return Err(Silence::Lost("the reply is too long".to_owned()));
                    }
                }
            }
            Ok(Reply {
                status: response.status().as_u16(),
                body: String::from_utf8_lossy(&body).into_owned(),
                headers: std::mem::take(response.headers_mut()),
                stderr: None,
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

/// Raises this process's limit on open files as far as it may go: every request that hangs holds a
/// connection.
pub fn allow_open_files() -> Result<()> {
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    ensure!(
        limit >= LEAST_OPEN_FILES,
        "only {limit} files may be open, and a cluster needs {LEAST_OPEN_FILES}; raise `ulimit -n`"
    );
    Ok(())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_keeps_its_query_and_stays_on_its_host() {
        let sent =
            |text, base: &str| Request::parse(text, &base.parse().unwrap()).unwrap().to_text();
        assert_eq!(sent("PUT /k?a=%2F&b=? 1 2", "http://h:1"), "PUT http://h:1/k?a=%2F&b=? 1 2");
        assert_eq!(sent("GET /a%2Fb", "http://h:1/base/"), "GET http://h:1/base/a%2Fb");
        assert_eq!(sent("GET //other/k", "http://h:1"), "GET http://h:1//other/k");
    }
}

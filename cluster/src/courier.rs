//! Fills in a request of the target file, delivers it to a node once, and keeps secrets out of
//! whatever is shown of it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, RwLock};
use std::time::Duration;

use anyhow::{Context, Result};
use minijinja::value::merge_maps;
use minijinja::{Value, context};
use reqwest::header::{HeaderMap, HeaderName};

use crate::http::{self, Credentials, Http, Reply, Silence, abridge};
use crate::node::Node;
use crate::target_file::template::{EXPRESSIONS, Request, Template};
use crate::{NodeId, Target, program};

/// A captured text that is shorter is an id or a count, and would be found everywhere.
const SHORTEST_CAPTURED_SECRET: usize = 8;

#[derive(Debug)]
pub struct Courier {
    pub target: Target,
    /// A name that no other run has.
    pub run: String,
    /// Whether the nodes that we launch speak HTTPS.
    pub has_ca: bool,
    http: Http,
    /// What every template sees.
    globals: RwLock<Value>,
    /// Each spelling of each secret, and what stands in its place.
    secrets: RwLock<Vec<(String, String)>>,
    transcript: Mutex<Option<Vec<Entry>>>,
}

/// A request as text, and its outcome.
pub struct Exchange {
    pub request: String,
    pub outcome: Result<Arc<Reply>, Silence>,
}

/// One line of a cluster's transcript.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Who was asked.
    pub node: NodeId,
    /// What was sent.
    pub request: String,
    /// What came back.
    pub reply: String,
    /// What the target file made of it, and where.
    pub rule: String,
    /// Whether it was an operation or a step, and got its answer. Others are often tried again.
    pub settles: bool,
}

impl Exchange {
    pub fn reply(&self) -> String {
        self.outcome
            .as_ref()
            .map_or_else(|silence| silence.text().to_owned(), |reply| reply.to_text())
    }
}

impl Courier {
    /// `secure` says that some node is known to speak HTTPS.
    pub fn new(target: Target, secure: bool) -> Result<Courier> {
        let run = format!("linchpin-{:012x}", rand::random::<u64>() >> 16);
        let captured = target.file.setup.iter().flat_map(|step| step.get_ref().capture.keys());
        // What is yet to be captured is empty, unless a variable gives it a value.
        let variables = target.variables.iter().map(|(name, value)| (&**name, &**value));
        let variables = Value::from_iter(captured.map(|name| (&**name, "")).chain(variables));
        let globals = context! { run, here => target.here.to_string_lossy(), ..variables };
        let path = |template: &Option<Template>| -> Result<Option<String>> {
            let path = template.as_ref().map(|template| template.render(&globals)).transpose()?;
            Ok(path.filter(|path| !path.is_empty()))
        };
        let tls = &target.file.http.tls;
        let credentials =
            Credentials { ca: path(&tls.ca)?, cert: path(&tls.cert)?, key: path(&tls.key)? };
        let secrets = target.secrets().flat_map(|(name, value)| spellings(name, value)).collect();
        Ok(Courier {
            http: Http::new(&credentials, secure).context("[http.tls]")?,
            has_ca: credentials.ca.is_some(),
            globals: RwLock::new(globals),
            secrets: RwLock::new(secrets),
            transcript: Mutex::default(),
            run,
            target,
        })
    }

    pub fn globals(&self) -> Value {
        self.globals.read().unwrap().clone()
    }

    /// What a template that concerns `node` sees, under `arguments`.
    pub fn scope(&self, node: &Node, arguments: &Value) -> Value {
        merge_maps([self.globals(), arguments.clone(), context! { node => node.to_value() }])
    }

    /// Makes a variable of what set-up captured. It is likely a token, so it counts as a secret.
    pub fn define(&self, name: &str, value: Value) {
        if let Some(text) = value.as_str().filter(|text| text.len() >= SHORTEST_CAPTURED_SECRET) {
            self.secrets.write().unwrap().extend(spellings(name, text));
        }
        let mut globals = self.globals.write().unwrap();
        *globals = context! { ..Value::from_iter([(name, value)]), ..globals.clone() };
    }

    /// `text`, with the name of each secret in place of its value.
    pub fn redact(&self, text: String) -> String {
        let secrets = self.secrets.read().unwrap();
        secrets.iter().fold(text, |text, (secret, name)| text.replace(secret, name))
    }

    pub fn has_secrets(&self) -> bool {
        !self.secrets.read().unwrap().is_empty()
    }

    pub fn presentable(&self, text: String) -> String {
        abridge(self.redact(text))
    }

    /// An error is a fault in the target file.
    pub async fn send(
        &self,
        node: &Node,
        request: &Request,
        scope: &Value,
        limit: Duration,
    ) -> Result<Exchange> {
        let (request, outcome) = match request {
            Request::Http(template) => {
                let text = template.render(scope)?;
                let request = http::Request::parse(&text, &node.url.lock().unwrap());
                let request = request.map_err(|error| self.redact_error(&error))?;
                let (text, headers) = (request.to_text(), self.headers(scope)?);
                (text, self.http.send(request, headers, limit).await)
            }
            Request::Command(templates) => {
                let words = program::words(templates, scope)?;
                let command = program::direct(&[&node.enter[..], &words].concat());
                // Boxed, or every HTTP exchange would carry its size.
                let output = Box::pin(program::run(command, "", limit)).await?;
                let outcome = output.map(Reply::from).ok_or(Silence::Lost("timeout".to_owned()));
                (words.join(" "), outcome)
            }
        };
        if outcome.is_ok() {
            node.has_served.store(true, Relaxed);
        }
        Ok(Exchange { request, outcome: outcome.map(Arc::new) })
    }

    pub fn redact_error(&self, error: &anyhow::Error) -> anyhow::Error {
        anyhow::Error::msg(self.redact(format!("{error:#}")))
    }

    /// Adds to the transcript, if one is kept.
    pub fn note(&self, entry: impl FnOnce() -> Entry) {
        if let Some(transcript) = &mut *self.transcript.lock().unwrap() {
            transcript.push(entry());
        }
    }

    /// The entries since the last call. None are kept before the first.
    pub fn transcript(&self) -> Vec<Entry> {
        let mut entries = self.transcript.lock().unwrap().replace(Vec::new()).unwrap_or_default();
        for Entry { request, reply, .. } in &mut entries {
            [*request, *reply] = [&*request, &*reply].map(|text| self.presentable(text.clone()));
        }
        entries
    }

    /// One that comes out empty is left out, so that a token can be optional.
    fn headers(&self, scope: &Value) -> Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        for (name, value) in &self.target.file.http.headers {
            let (name, value) = (name.get_ref(), value.render(scope)?);
            let invalid = || format!("the header `{name}` is not valid HTTP");
            if !value.trim().is_empty() {
                let value = value.trim().try_into().with_context(invalid)?;
                headers.insert(HeaderName::try_from(name).with_context(invalid)?, value);
            }
        }
        Ok(headers)
    }
}

/// A secret as it is, and as each filter writes it into a request.
fn spellings(name: &str, secret: &str) -> Vec<(String, String)> {
    let state = EXPRESSIONS.empty_state();
    let filtered = ["base64", "urlencode", "tojson"].into_iter().filter_map(|filter| {
        let text = state.apply_filter(filter, &[secret.into()]).ok()?.to_string();
        Some(text.trim_matches('"').to_owned())
    });
    let mut spellings = Vec::from_iter(filtered.chain([secret.trim().to_owned()]));
    spellings.retain(|spelling| !spelling.is_empty());
    spellings.dedup();
    spellings.into_iter().map(|spelling| (spelling, format!("<{name}>"))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_of_a_secret_is_shown() {
        let settings = [("token".to_owned(), "a b\"c".to_owned())];
        let target = Target::parse("etcd", crate::BUILT_IN[0].1, &settings).unwrap();
        let courier = Courier::new(target, false).unwrap();
        courier.define("root", "captured-key".into());
        courier.define("id", "7".into());
        let text = r#"a b"c, a%20b%22c, a b\"c, YSBiImM=, captured-key, 7"#;
        assert_eq!(courier.redact(text.into()), "<token>, <token>, <token>, <token>, <root>, 7");
    }
}

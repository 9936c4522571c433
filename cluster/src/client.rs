//! Key-value operations: a command becomes a request, and the target's rules judge the reply.
//!
//! Only a rule or a connection that never opened can say that a write did not happen. Anything
//! else is unknown. A write is sent again only after a rule has said so, and only to one of the
//! cluster's own nodes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use minijinja::{Value, context};
use serde::Serialize;
use tokio::time::Instant;

use crate::courier::{Entry, Exchange};
use crate::http::{Reply, Silence};
use crate::node::Node;
use crate::target_file::schema::{Operation, Outcome, Rule};
use crate::{Capability, Cluster, NodeId};

/// Why an answer is unknown when the target file says nothing about the reply.
const UNMATCHED: &str = "no rule matches a reply of status";

/// What a client asks. Keys and values are text as it goes over the wire.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Command {
    Read { key: String },
    Write { key: String, value: String },
    Cas { key: String, expected: Option<String>, value: String },
    Delete { key: String },
    Append { key: String, value: String },
    Txn { steps: Vec<TxnStep> },
}

/// One step of a transaction: a write if it has a value, or else a read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct TxnStep {
    /// The key.
    pub key: String,
    /// What to write.
    pub value: Option<String>,
}

/// What became of a command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// It happened. Holds what each of its reads returned; `None` is absent.
    Ok(Vec<Option<String>>),
    /// The compare ran and saw another value.
    Mismatch,
    /// It surely had no effect.
    Rejected(String),
    /// It may take effect, now or later.
    Unknown(String),
}

/// An answer with its evidence, free of secrets.
#[derive(Clone, Debug)]
pub struct Call {
    /// The meaning of the reply.
    pub answer: Answer,
    /// What was sent: a line for each request, and for each reply that pointed elsewhere.
    pub request: String,
    /// What came back in the end.
    pub reply: String,
}

impl Call {
    /// The HTTP status of the reply, if there was one. A command's is 0.
    pub fn status(&self) -> Option<u16> {
        let first = self.reply.split(' ').next()?;
        if first == "exit" { Some(0) } else { first.parse().ok() }
    }

    /// Whether there was a reply, and the target file has no rule for it.
    pub fn is_unmatched(&self) -> bool {
        matches!(&self.answer, Answer::Unknown(why) if why.starts_with(UNMATCHED))
    }

    fn unsent(why: &str) -> Call {
        let answer = Answer::Rejected(why.to_owned());
        Call { answer, request: String::new(), reply: String::new() }
    }
}

impl Command {
    fn written_keys(&self) -> Vec<&str> {
        match self {
            Command::Read { .. } => Vec::new(),
            Command::Txn { steps } => {
                steps.iter().filter(|step| step.value.is_some()).map(|step| &*step.key).collect()
            }
            Command::Write { key, .. }
            | Command::Cas { key, .. }
            | Command::Delete { key }
            | Command::Append { key, .. } => vec![key],
        }
    }
}

impl Cluster {
    /// Sends `command` to `node`, so that it takes effect once at most. An error means that the
    /// target file cannot express it.
    pub async fn perform(&self, node: NodeId, command: &Command, limit: Duration) -> Result<Call> {
        let Some(node) = self.node(node) else { return Ok(Call::unsent("the node is gone")) };
        let deadline = Instant::now() + limit;
        let mut version = None;
        if let Command::Cas { key, expected, .. } = command {
            let by_version = self.target().file.cas.as_ref().is_some_and(Operation::is_by_version);
            match expected {
                None if self.allows(Capability::CasAbsent).is_err() => {
                    return Ok(Call::unsent("the store cannot compare with absence"));
                }
                Some(expected) if by_version => {
                    version = Box::pin(self.version_of(&node, key, expected, deadline)).await?;
                    if version.is_none() {
                        return Ok(Call::unsent("the version of the expected value is not known"));
                    }
                }
                _ => {}
            }
        }
        if let Some(attachment) = self.attachment() {
            attachment.note_keys(command.written_keys());
        }
        self.pursue(node, command, version, deadline).await
    }

    /// Reads the key if need be. The read goes into no history, which loses only evidence.
    async fn version_of(
        &self,
        node: &Arc<Node>,
        key: &str,
        value: &str,
        deadline: Instant,
    ) -> Result<Option<Value>> {
        let known = || self.versions.lock().unwrap().of(key, value);
        if known().is_none() {
            self.pursue(node.clone(), &Command::Read { key: key.into() }, None, deadline).await?;
        }
        Ok(known())
    }

    /// Follows hints to the leader for as long as that is safe, asking no node twice.
    async fn pursue(
        &self,
        mut node: Arc<Node>,
        command: &Command,
        version: Option<Value>,
        deadline: Instant,
    ) -> Result<Call> {
        let (operation, arguments) = self.express(command)?;
        let serial = self.serial.fetch_add(1, Relaxed) + 1;
        let arguments = context! { version, serial, ..arguments };
        let (mut asked, mut story) = (Vec::new(), String::new());
        loop {
            asked.push(node.id);
            let scope = self.courier.scope(&node, &arguments);
            let limit = deadline.saturating_duration_since(Instant::now());
            let exchange = self.courier.send(&node, &operation.request, &scope, limit).await?;
            let (answer, hint) = self.judge(node.id, command, operation, &exchange, &scope);
            let reply = self.courier.presentable(exchange.reply());
            story += &self.courier.presentable(exchange.request);
            let harmless = match answer {
                Answer::Rejected(_) => Instant::now() < deadline,
                Answer::Unknown(_) => command.written_keys().is_empty(),
                Answer::Ok(_) | Answer::Mismatch => false,
            };
            let next = hint.filter(|_| harmless).and_then(|hint| self.node_named(&hint));
            match next.filter(|next| !asked.contains(&next.id)) {
                Some(next) => node = next,
                None => return Ok(Call { answer, request: story, reply }),
            }
            story += &format!("\n{reply}\n");
        }
    }

    fn express(&self, command: &Command) -> Result<(&Operation, Value)> {
        let file = &self.target().file;
        let (operation, arguments) = match command {
            Command::Read { key } => (Some(&file.read), context! { key }),
            Command::Write { key, value } => (Some(&file.write), context! { key, value }),
            Command::Cas { key, expected, value } => {
                (file.cas.as_ref(), context! { key, expected, value })
            }
            Command::Delete { key } => (file.delete.as_ref(), context! { key }),
            Command::Append { key, value } => (file.append.as_ref(), context! { key, value }),
            Command::Txn { steps } => {
                let steps = steps.iter().map(|TxnStep { key, value }| {
                    context! { f => if value.is_some() { "w" } else { "r" }, key, value }
                });
                (file.txn.as_ref(), context! { steps => Value::from_iter(steps) })
            }
        };
        Ok((operation.context("the target has no such operation")?, arguments))
    }

    /// The answer, and the node that the reply points to.
    fn judge(
        &self,
        node: NodeId,
        command: &Command,
        operation: &Operation,
        exchange: &Exchange,
        outer: &Value,
    ) -> (Answer, Option<String>) {
        let (mut hint, mut matched) = (None, None);
        let answer = match &exchange.outcome {
            Err(Silence::Unsent(cause)) => Answer::Rejected(cause.clone()),
            Err(Silence::Lost(cause)) => Answer::Unknown(cause.clone()),
            Ok(reply) => {
                let scope = reply.scope(outer);
                let mut rules = operation.replies.iter().chain(&self.target().file.http.replies);
                matched = rules.find(|rule| rule.when.holds(&scope));
                hint = matched.and_then(|rule| rule.leader.as_ref()?.some(&scope));
                match matched {
                    Some(rule) => self.apply(rule, command, reply, &scope),
                    None => Answer::Unknown(format!("{UNMATCHED} {}", reply.status)),
                }
            }
        };
        self.courier.note(|| Entry {
            node,
            request: exchange.request.clone(),
            reply: exchange.reply(),
            settles: matches!(answer, Answer::Ok(_) | Answer::Mismatch),
            rule: matched.map_or("none".to_owned(), |Rule { outcome, when, .. }| {
                let outcome = format!("{outcome:?}").to_lowercase();
                format!("{outcome} ({})", self.target().cite(&when.source))
            }),
        });
        (answer, hint.map(|hint| hint.to_string()))
    }

    fn apply(&self, rule: &Rule, command: &Command, reply: &Reply, scope: &Value) -> Answer {
        let error = || {
            let text = rule.error.as_ref().and_then(|error| error.some(scope));
            self.courier.presentable(text.map_or_else(|| reply.to_text(), |text| text.to_string()))
        };
        let answer = match (rule.outcome, command) {
            (Outcome::Ok, _) => values(command, rule, scope)
                .map_or_else(|e| Answer::Unknown(format!("{e:#}")), Answer::Ok),
            (Outcome::Missing, Command::Read { .. }) => Answer::Ok(vec![None]),
            (Outcome::Missing, Command::Delete { .. }) => Answer::Ok(Vec::new()),
            (Outcome::Missing, Command::Cas { expected: Some(_), .. })
            | (Outcome::Mismatch, Command::Cas { .. }) => Answer::Mismatch,
            (Outcome::Rejected, _) => Answer::Rejected(error()),
            (Outcome::Unknown | Outcome::Missing | Outcome::Mismatch, _) => {
                Answer::Unknown(error())
            }
        };
        let held = match (command, &answer) {
            (Command::Read { key }, Answer::Ok(values)) => Some(key).zip(values[0].as_ref()),
            (Command::Write { key, value } | Command::Cas { key, value, .. }, Answer::Ok(_)) => {
                Some((key, value))
            }
            _ => None,
        };
        if let Some(((key, value), version)) = held.zip(rule.version.as_ref())
            && let Some(version) = version.some(scope)
        {
            self.versions.lock().unwrap().learn(key, value, version);
        }
        answer
    }
}

/// What each read of `command` returned.
fn values(command: &Command, rule: &Rule, scope: &Value) -> Result<Vec<Option<String>>> {
    let extract = |scope: &Value| {
        let Some(expression) = &rule.value else { bail!("the rule for a read needs a `value`") };
        let value = expression.value(scope)?;
        Ok((!value.is_none()).then(|| value.to_string()))
    };
    match command {
        Command::Read { .. } => Ok(vec![extract(scope)?]),
        Command::Txn { steps } => (0..steps.len())
            .filter(|&step| steps[step].value.is_none())
            .map(|step| extract(&context! { step, ..scope.clone() }))
            .collect(),
        _ => Ok(Vec::new()),
    }
}

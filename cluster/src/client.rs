//! Key-value operations: a command becomes a request, and the target's rules judge the reply.
//!
//! Only a rule or a connection that never opened can say that a write did not happen. Anything
//! else is unknown.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use minijinja::{Value, context};
use serde::Serialize;

use crate::http::{Reply, Silence, abridge};
use crate::target_file::schema::{Operation, Outcome, Rule};
use crate::{Cluster, NodeId};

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
    /// What was sent.
    pub request: String,
    /// What came back.
    pub reply: String,
}

impl Cluster {
    /// Sends `command` to `node`, once. An error means that the target file cannot express it.
    pub async fn perform(&self, node: NodeId, command: &Command, limit: Duration) -> Result<Call> {
        let Some(node) = self.node(node) else {
            let answer = Answer::Rejected("the node is gone".to_owned());
            return Ok(Call { answer, request: String::new(), reply: String::new() });
        };
        let (operation, arguments) = self.express(command)?;
        let scope = context! { ..arguments, ..self.scope(&node) };
        let (request, outcome) = self.send(&node, &operation.request, &scope, limit).await?;
        let (answer, reply) = match outcome {
            Ok(reply) => (self.judge(command, operation, &reply, &scope), reply.to_text()),
            Err(Silence::Unsent(cause)) => (Answer::Rejected(cause.clone()), cause),
            Err(Silence::Lost(cause)) => (Answer::Unknown(cause.clone()), cause),
        };
        Ok(Call { answer, request: self.presentable(request), reply: self.presentable(reply) })
    }

    pub(crate) fn presentable(&self, text: String) -> String {
        abridge(self.target().redact(text))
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

    fn judge(
        &self,
        command: &Command,
        operation: &Operation,
        reply: &Reply,
        outer: &Value,
    ) -> Answer {
        let scope = reply.scope(outer);
        let mut rules = operation.replies.iter().chain(&self.target().file.http.replies);
        let Some(rule) = rules.find(|rule| rule.when.holds(&scope)) else {
            return Answer::Unknown(format!("no rule matches a reply of status {}", reply.status));
        };
        let error = || {
            let text = rule.error.as_ref().and_then(|error| error.value(&scope).ok());
            self.presentable(text.map_or_else(|| reply.to_text(), |text| text.to_string()))
        };
        match (rule.outcome, command) {
            (Outcome::Ok, _) => values(command, rule, &scope)
                .map_or_else(|e| Answer::Unknown(e.to_string()), Answer::Ok),
            (Outcome::Missing, Command::Read { .. }) => Answer::Ok(vec![None]),
            (Outcome::Missing, Command::Delete { .. }) => Answer::Ok(Vec::new()),
            (Outcome::Missing, Command::Cas { expected: Some(_), .. })
            | (Outcome::Mismatch, Command::Cas { .. }) => Answer::Mismatch,
            (Outcome::Rejected, _) => Answer::Rejected(error()),
            (Outcome::Unknown | Outcome::Missing | Outcome::Mismatch, _) => {
                Answer::Unknown(error())
            }
        }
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

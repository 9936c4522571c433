//! Lists of steps: those that set a cluster up, and those that follow each start of a node. Both
//! insist on each step until it is met. The steps of a change are in `admin`, and are tried once.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use minijinja::{Value, context};
use tokio::time::sleep;

use crate::courier::{Courier, Entry};
use crate::node::Node;
use crate::target_file::schema::{On, Step, Subjects};
use crate::{Cluster, NodeId, Symptom};

const BETWEEN_TRIES: Duration = Duration::from_millis(100);
/// A set-up request may well wait for an election.
const LIMIT: Duration = Duration::from_secs(30);

pub type Captures = Vec<(String, Value)>;

/// A step that was not met.
pub struct Refusal {
    pub request: String,
    pub reply: String,
    symptom: Symptom,
}

/// `arguments`, with what a step captured.
pub fn extend(arguments: &Value, captures: Captures) -> Value {
    context! { ..Value::from_iter(captures), ..arguments.clone() }
}

impl Courier {
    /// Sends a step's request, if it has one, once.
    pub async fn try_step(
        &self,
        step: &Step,
        node: &Node,
        arguments: &Value,
        limit: Duration,
    ) -> Result<Result<Captures, Refusal>> {
        let Some(request) = &step.request else { return Ok(Ok(Captures::new())) };
        let scope = self.scope(node, arguments);
        let exchange = self.send(node, request, &scope, limit).await?;
        let reply = exchange.outcome.as_ref().ok();
        let met = reply.map(|reply| (reply, reply.scope(&scope))).filter(|(reply, scope)| {
            step.ok.as_ref().map_or(reply.is_success(), |ok| ok.holds(scope))
        });
        self.note(|| Entry {
            node: node.id,
            request: exchange.request.clone(),
            reply: match met.is_some() && !step.capture.is_empty() {
                true => "(not shown, since it is captured from)".to_owned(),
                false => exchange.reply(),
            },
            settles: met.is_some(),
            rule: format!(
                "{} ({})",
                if met.is_some() { "met" } else { "not met" },
                step.ok.as_ref().map_or("by status".into(), |ok| self.target.cite(&ok.source))
            ),
        });
        let Some((_, scope)) = met else {
            return Ok(Err(Refusal {
                symptom: Symptom::of(reply.map(|reply| reply.status)),
                reply: self.presentable(exchange.reply()),
                request: self.presentable(exchange.request),
            }));
        };
        let captures = step.capture.iter().map(|(name, it)| Ok((name.clone(), it.value(&scope)?)));
        captures.collect::<Result<_>>().map(Ok)
    }

    /// Takes the steps that follow a start of `node`, telling `complain` of each failure.
    pub async fn follow_start(self: Arc<Self>, node: Arc<Node>, complain: impl Fn(String)) {
        let mut arguments = context! {};
        for step in self.target.file.node.iter().flat_map(|node| &node.after_start) {
            loop {
                let why = match self.try_step(step.get_ref(), &node, &arguments, LIMIT).await {
                    Ok(Ok(captures)) => break arguments = extend(&arguments, captures),
                    Ok(Err(refusal)) => refusal.reply,
                    Err(error) => format!("{error:#}"),
                };
                let line = self.target.line(step.span().start);
                complain(format!("{} has not met the step at line {line}: {why}", node.id));
                sleep(2 * BETWEEN_TRIES).await;
            }
        }
        complain(String::new());
    }
}

impl Cluster {
    /// Takes the target's set-up steps. A cluster needs that once, before anything else.
    pub async fn set_up(&self) -> Result<()> {
        for spanned in &self.target().file.setup {
            let (step, line) = (spanned.get_ref(), self.target().line(spanned.span().start));
            if self.is_attached() && !step.attached {
                continue;
            }
            let founders = self.founders().iter().copied();
            let subjects: Vec<NodeId> = match step.subjects {
                None => founders.take(1).collect(),
                Some(Subjects::Each) => founders.collect(),
                Some(Subjects::Others) => founders.skip(1).collect(),
            };
            for subject in subjects {
                if step.start {
                    self.restart(subject).await?;
                }
                for (name, value) in self.insist(step, subject, line).await? {
                    self.courier.define(&name, value);
                }
            }
        }
        // Founders that no step started.
        for &node in self.founders() {
            self.restart(node).await?;
        }
        Ok(())
    }

    async fn insist(&self, step: &Step, subject: NodeId, line: usize) -> Result<Captures> {
        let founders = self.founders().iter().copied();
        let asked: Vec<NodeId> = match step.on {
            None | Some(On::Subject) => vec![subject],
            Some(On::First) => founders.take(1).collect(),
            // Only the leader will accept it.
            Some(On::Leader) => founders.collect(),
        };
        let arguments = context! {
            subject => self.node(subject).map(|node| node.to_value()),
            founders => self.describe(self.founders()),
        };
        let mut vigil = self.vigil();
        loop {
            self.ensure_none_ended()?;
            let mut refusals = Vec::new();
            for node in asked.iter().filter_map(|&node| self.node(node)) {
                match self.courier.try_step(step, &node, &arguments, LIMIT).await? {
                    Ok(captures) => return Ok(captures),
                    Err(refusal) => refusals.push(refusal),
                }
            }
            if let Some(worst) = refusals.iter().max_by_key(|refusal| refusal.symptom)
                && let Some(waited) = vigil.gives_up(worst.symptom)
            {
                bail!(
                    "the set-up step at line {line} was not met in {waited} s\n  request: {}\n  \
                     reply:   {}{}",
                    worst.request,
                    worst.reply,
                    self.start_up_advice()
                );
            }
            sleep(BETWEEN_TRIES).await;
        }
    }
}

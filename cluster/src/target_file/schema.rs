//! The tables and fields of a target file. `docs/targets.md` describes each for users.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::template::{Expression, Template};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    /// Read before the rest, by itself.
    #[serde(default, rename = "format")]
    _format: u32,
    pub name: String,
    #[serde(default)]
    pub variables: BTreeMap<String, Variable>,
    pub node: Node,
    #[serde(default)]
    pub http: Http,
    pub read: Operation,
    pub write: Operation,
    pub cas: Option<Operation>,
    pub delete: Option<Operation>,
    pub append: Option<Operation>,
    pub txn: Option<Operation>,
    pub leader: Option<Leader>,
    pub members: Option<Members>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Variable {
    pub default: Option<String>,
    /// An environment variable that comes before the default.
    pub env: Option<String>,
    #[serde(default)]
    pub choices: Vec<String>,
    /// Its value never reaches a file. True by default for one that names `env`.
    pub secret: Option<bool>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Node {
    pub command: Vec<Template>,
    #[serde(default)]
    pub version: Vec<Template>,
    /// What to tell a user who lacks the program.
    pub install: Option<String>,
    #[serde(default)]
    pub env: BTreeMap<String, Template>,
    /// Whether a node's data survives SIGKILL.
    #[serde(default = "yes")]
    pub durable: bool,
}

fn yes() -> bool {
    true
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Http {
    pub headers: BTreeMap<String, Template>,
    /// Tried after an operation's own rules.
    pub replies: Vec<Rule>,
    pub max_value_bytes: Option<usize>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Operation {
    pub request: Template,
    /// The first that holds decides.
    pub replies: Vec<Rule>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub when: Expression,
    pub outcome: Outcome,
    pub value: Option<Expression>,
    pub error: Option<Expression>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Ok,
    Missing,
    Mismatch,
    Rejected,
    Unknown,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Leader {
    pub request: Template,
    pub when: Expression,
    pub term: Option<Expression>,
    #[serde(default)]
    pub transfer: Vec<Step>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Members {
    pub request: Template,
    pub list: Expression,
    pub node: Expression,
    pub id: Option<Expression>,
    pub is_learner: Option<Expression>,
    /// False while a change is under way.
    pub settled: Option<Expression>,
    pub add: Vec<Step>,
    pub remove: Vec<Step>,
    #[serde(default)]
    pub add_learner: Vec<Step>,
    #[serde(default)]
    pub promote: Vec<Step>,
    #[serde(default)]
    pub change: Vec<Step>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    pub request: Option<Template>,
    /// By default, a status of 2xx.
    pub ok: Option<Expression>,
    /// Starts the nodes that the change brings in, before any request of this step.
    #[serde(default)]
    pub start: bool,
}

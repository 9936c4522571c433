//! The tables and fields of a target file. `docs/targets.md` describes each for users.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::template::{Expression, Request, Template};

pub type Steps = Vec<Spanned<Step>>;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    /// Read before the rest, by itself.
    #[serde(default, rename = "format")]
    _format: u32,
    pub name: String,
    #[serde(default)]
    pub variables: BTreeMap<Spanned<String>, Variable>,
    /// Without it, the store can only be attached to.
    pub node: Option<Node>,
    #[serde(default)]
    pub setup: Steps,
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
    #[serde(default)]
    pub attach: Attach,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"a table such as { default = "text" }"#)]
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
    pub command: Spanned<Vec<Template>>,
    #[serde(default)]
    pub version: Vec<Template>,
    /// What to tell a user who lacks the program.
    pub install: Option<String>,
    #[serde(default)]
    pub env: BTreeMap<String, Template>,
    /// The prefixes of the variables that a node does not inherit.
    #[serde(default)]
    pub ignore_env: Vec<String>,
    /// Written into the node's folder before each start.
    #[serde(default)]
    pub files: BTreeMap<Spanned<String>, Template>,
    /// Names for further ports.
    #[serde(default)]
    pub ports: Vec<String>,
    pub network: Option<Way>,
    /// Whether a node's data survives SIGKILL.
    #[serde(default = "yes")]
    pub durable: bool,
    #[serde(default, deserialize_with = "duration")]
    pub start_time: Option<Duration>,
    #[serde(default)]
    pub after_start: Steps,
}

/// How peer traffic is brought to the relay.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Way {
    /// Nodes listen on one address and advertise another, the relay's.
    Loopback,
    /// Each node has a network namespace, in which the relay stands in for its peers.
    Sandbox,
    /// It is not, so links cannot be faulted.
    Direct,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Http {
    pub headers: BTreeMap<Spanned<String>, Template>,
    /// Tried after an operation's own rules.
    pub replies: Vec<Rule>,
    pub max_value_bytes: Option<usize>,
    pub tls: Tls,
}

/// Paths of PEM files. One that comes out empty is not set.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    pub ca: Option<Template>,
    pub cert: Option<Template>,
    pub key: Option<Template>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Operation {
    pub request: Request,
    /// The first that holds decides.
    pub replies: Vec<Rule>,
    /// Whether a compare-and-set can expect absence.
    pub creates: Option<bool>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub when: Expression,
    pub outcome: Outcome,
    pub value: Option<Expression>,
    /// The store's name for the value that was read or written.
    pub version: Option<Expression>,
    pub error: Option<Expression>,
    /// The node to ask instead. It says nothing of the outcome.
    pub leader: Option<Expression>,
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
    pub request: Request,
    pub when: Expression,
    pub term: Option<Expression>,
    /// The store's name for the node that answers.
    pub id: Option<Expression>,
    #[serde(default)]
    pub transfer: Steps,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Members {
    pub request: Option<Request>,
    pub list: Option<Expression>,
    pub node: Option<Expression>,
    pub id: Option<Expression>,
    pub is_learner: Option<Expression>,
    /// False while a change is under way.
    pub settled: Option<Expression>,
    pub add: Steps,
    pub remove: Steps,
    #[serde(default)]
    pub add_learner: Steps,
    #[serde(default)]
    pub promote: Steps,
    #[serde(default)]
    pub change: Steps,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    pub request: Option<Request>,
    /// By default, a status of 2xx, or an exit code of 0.
    pub ok: Option<Expression>,
    /// Starts nodes, before any request of this step.
    #[serde(default)]
    pub start: bool,
    pub on: Option<On>,
    /// Repeats a set-up step, with each of these as `subject`.
    #[serde(rename = "for")]
    pub subjects: Option<Subjects>,
    /// Variables for what follows.
    #[serde(default)]
    pub capture: BTreeMap<String, Expression>,
    /// Whether a set-up step is also taken on a cluster that was already running.
    #[serde(default)]
    pub attached: bool,
}

/// Where a step's request goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum On {
    First,
    Leader,
    Subject,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Subjects {
    Each,
    /// All founders but the first.
    Others,
}

/// The user's own commands for faults on a cluster that was already running.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Attach {
    pub pause: Vec<Template>,
    pub resume: Vec<Template>,
    pub kill: Vec<Template>,
    pub start: Vec<Template>,
    pub cut: Vec<Template>,
    pub heal: Vec<Template>,
}

impl Node {
    /// Everything that tells a node its addresses.
    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        self.command.get_ref().iter().chain(self.env.values()).chain(self.files.values())
    }

    /// A store that is never told where to listen must listen on the address that it advertises.
    /// That takes a sandbox only if it `has_peers`, now or later.
    pub fn way(&self, has_peers: bool) -> Way {
        let listens = |it: &Template| it.uses("node.listen") || it.uses("node.ports.listen");
        self.network.unwrap_or(match (self.templates().any(listens), has_peers) {
            (true, _) => Way::Loopback,
            (false, true) => Way::Sandbox,
            (false, false) => Way::Direct,
        })
    }
}

impl Operation {
    /// Whether a compare-and-set names the expected value by its version.
    pub fn is_by_version(&self) -> bool {
        self.request.templates().iter().any(|template| template.uses("version"))
    }
}

fn yes() -> bool {
    true
}

fn duration<'de, D: Deserializer<'de>>(source: D) -> Result<Option<Duration>, D::Error> {
    let time = humantime::parse_duration(&String::deserialize(source)?).map_err(Error::custom)?;
    let hour = Duration::from_secs(3600);
    if time > hour { Err(Error::custom("at most 1h")) } else { Ok(Some(time)) }
}

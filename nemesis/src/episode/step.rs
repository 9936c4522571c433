//! One step of an episode. `docs/faults.md` describes each for users.

use linchpin_cluster::Capability;
use serde::{Deserialize, Serialize};

use super::terms::{Arrows, Count, Set, Span};
use crate::Kind;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "snake_case", deny_unknown_fields)]
pub enum Step {
    /// Names the nodes of `with`, and enough of `from` to make `count`.
    Pick {
        name: String,
        from: Set,
        with: Option<Set>,
        #[serde(default)]
        count: Count,
    },
    /// Names new nodes, which are no members yet.
    Fresh {
        name: String,
        count: usize,
    },
    /// The planner keeps one of these.
    OneOf {
        choices: Vec<Vec<Step>>,
    },

    Cut {
        links: Arrows,
    },
    /// Every voter reaches a different majority.
    Ring {},
    Hold {
        links: Arrows,
    },
    /// Each link draws its own delay, and reaches it over `ramp`.
    Delay {
        links: Arrows,
        by: Span,
        ramp: Option<Span>,
        jitter: Option<Span>,
    },
    /// Held links play back at their original pace, one after another.
    Playback {
        links: Arrows,
        apart: Span,
    },
    Reset {
        links: Arrows,
    },
    Heal {
        links: Arrows,
    },

    Pause {
        nodes: Set,
    },
    Resume {
        nodes: Set,
    },
    Kill {
        nodes: Set,
    },
    Start {
        nodes: Set,
    },

    /// Makes these the voters: in one change if the store can, or else one node at a time. With
    /// `at`, that node is asked once and the episode goes on without the answer.
    Voters {
        nodes: Set,
        at: Option<Set>,
    },
    Add {
        nodes: Set,
        at: Option<Set>,
    },
    AddLearner {
        nodes: Set,
        at: Option<Set>,
    },
    Promote {
        nodes: Set,
        at: Option<Set>,
    },
    Remove {
        nodes: Set,
        at: Option<Set>,
    },
    Transfer {
        to: Set,
        at: Option<Set>,
    },

    /// Waits until one of `on` is seen to lead, or to serve an operation begun after this step.
    Await {
        what: Sign,
        on: Set,
        within: Option<Span>,
        name: Option<String>,
        /// The episode is on course even if the wait is in vain.
        #[serde(default)]
        optional: bool,
    },
    Sleep {
        r#for: Span,
    },
}

/// Something that can be seen from outside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sign {
    Leader,
    /// A leader, in the plain way that shows how long elections take.
    Election,
    Read,
    Write,
}

impl Step {
    /// The fault that it injects, if any.
    pub fn kind(&self) -> Option<Kind> {
        use Step::*;
        match self {
            Cut { .. } | Ring {} => Some(Kind::Partition),
            Hold { .. } | Delay { .. } | Playback { .. } | Reset { .. } => Some(Kind::Delay),
            Pause { .. } => Some(Kind::Pause),
            Kill { .. } => Some(Kind::Kill),
            Fresh { .. }
            | Voters { .. }
            | Add { .. }
            | AddLearner { .. }
            | Promote { .. }
            | Remove { .. } => Some(Kind::Member),
            Transfer { .. } => Some(Kind::Transfer),
            Pick { .. }
            | OneOf { .. }
            | Heal { .. }
            | Resume { .. }
            | Start { .. }
            | Await { .. }
            | Sleep { .. } => None,
        }
    }

    /// What the cluster must allow, beyond the step's kind.
    pub fn needs(&self) -> Option<Capability> {
        matches!(self, Step::AddLearner { .. } | Step::Promote { .. })
            .then_some(Capability::Learners)
    }

    /// The role that it names.
    pub fn defines(&self) -> Option<&str> {
        match self {
            Step::Pick { name, .. } | Step::Fresh { name, .. } => Some(name),
            Step::Await { name, .. } => name.as_deref(),
            _ => None,
        }
    }

    /// The roles that it refers to.
    pub fn uses(&self) -> Vec<&str> {
        use Step::*;
        match self {
            Cut { links }
            | Hold { links }
            | Delay { links, .. }
            | Playback { links, .. }
            | Reset { links }
            | Heal { links } => links.names().collect(),
            Pause { nodes }
            | Resume { nodes }
            | Kill { nodes }
            | Start { nodes }
            | Await { on: nodes, .. } => nodes.names().collect(),
            Pick { from: nodes, with: more, .. }
            | Voters { nodes, at: more }
            | Add { nodes, at: more }
            | AddLearner { nodes, at: more }
            | Promote { nodes, at: more }
            | Remove { nodes, at: more }
            | Transfer { to: nodes, at: more } => {
                nodes.names().chain(more.iter().flat_map(Set::names)).collect()
            }
            Fresh { .. } | OneOf { .. } | Ring {} | Sleep { .. } => Vec::new(),
        }
    }
}

//! Episodes: short scripts of faults, stated in roles.

pub(crate) mod step;
pub(crate) mod terms;

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use self::step::Step;
use crate::Kind;

/// The episodes that ship with linchpin.
pub const BUILT_IN: &str = include_str!("../../episodes.toml");

/// Bound when an episode begins; `all` also gains the nodes that it creates.
pub(crate) const ROLES: [&str; 5] = ["leader", "followers", "voters", "founders", terms::ALL];
const MAX_FRESH_NODES: usize = 9;

/// A script of faults. The cluster is healthy when it begins, and is healed when it ends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Episode {
    /// What it is called.
    pub name: String,
    /// The situation that it has reached if every wait in it is met.
    pub reaches: Option<String>,
    /// How often it is played, relative to others.
    #[serde(default = "one")]
    pub(crate) weight: u32,
    /// It is left out of smaller clusters.
    #[serde(default = "one")]
    pub(crate) min_voters: u32,
    /// A voter is added first, if that makes their number even.
    #[serde(default)]
    pub(crate) even_voters: bool,
    /// Steps of these kinds are left out where the kind is not allowed.
    #[serde(default)]
    pub(crate) optional: Vec<Kind>,
    pub(crate) steps: Vec<Step>,
}

fn one() -> u32 {
    1
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    episode: Vec<toml::Spanned<Episode>>,
}

impl Episode {
    /// Reads a file of episodes. `origin` names it in errors.
    pub fn parse(origin: &str, text: &str) -> Result<Vec<Episode>> {
        let file: File = toml::from_str(text).with_context(|| origin.to_owned())?;
        let check = |episode: toml::Spanned<Episode>| {
            let line = text[..episode.span().start].matches('\n').count() + 1;
            let episode = episode.into_inner();
            let place = format!("{origin}: line {line}: episode {:?}", episode.name);
            ensure!(episode.weight > 0, "{place}: `weight` must be at least 1");
            check_steps(&episode.steps, &mut ROLES.into()).context(place)?;
            Ok(episode)
        };
        file.episode.into_iter().map(check).collect()
    }

    /// The kinds of fault in its steps, other than inside a choice.
    pub fn kinds(&self) -> BTreeSet<Kind> {
        self.steps.iter().filter_map(Step::kind).collect()
    }
}

fn check_steps<'a>(steps: &'a [Step], roles: &mut BTreeSet<&'a str>) -> Result<()> {
    for step in steps {
        for name in step.uses() {
            let known = || roles.iter().copied().collect::<Vec<_>>().join(", ");
            ensure!(roles.contains(name), "no step has named `{name}` yet; known are: {}", known());
        }
        match step {
            Step::OneOf { choices } => choices.iter().try_for_each(|c| check_steps(c, roles))?,
            Step::Fresh { count, .. } => {
                ensure!(*count <= MAX_FRESH_NODES, "`fresh` makes at most {MAX_FRESH_NODES} nodes");
            }
            _ => {}
        }
        roles.extend(step.defines());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn episodes_survive_being_stored() {
        let episodes = Episode::parse("built-in", BUILT_IN).unwrap();
        let stored = serde_json::to_string(&episodes).unwrap();
        assert_eq!(serde_json::from_str::<Vec<Episode>>(&stored).unwrap(), episodes);
    }

    #[test]
    fn mistakes_name_their_place_and_cause() {
        let error = |step: &str| {
            let text = format!("# mine\n[[episode]]\nname = 'x'\nsteps = [\n{step},\n]");
            format!("{:#}", Episode::parse("my.toml", &text).unwrap_err())
        };
        for (step, words) in [
            ("{ do = 'pause', nodes = 'leeder' }", ["line 2", "`leeder`", "leader"]),
            ("{ do = 'paws', nodes = 'leader' }", ["line 5", "`paws`", "`pause`"]),
            ("{ do = 'sleep', for = 'long' }", ["line", "`long`", "0.5e"]),
            ("{ do = 'cut', links = 'leader' }", ["line", "`leader`", "A -> B"]),
        ] {
            let error = error(step);
            assert!(
                error.starts_with("my.toml") && words.iter().all(|w| error.contains(w)),
                "{error}"
            );
        }
    }
}

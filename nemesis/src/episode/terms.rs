//! The small terms that steps are made of: sets of nodes, links, counts and spans of time.
//! Each keeps its text, which is how it is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use linchpin_cluster::NodeId;
use rand::Rng;
use serde::{Deserialize, Serialize};

pub type Nodes = BTreeSet<NodeId>;
pub type Roles = BTreeMap<String, Nodes>;
pub type Pairs = BTreeSet<(NodeId, NodeId)>;

/// In links: every node that is not on the other side of the arrow.
pub const OTHERS: &str = "others";
pub const ALL: &str = "all";

/// Roles joined by `+` and `-`, from left to right: `voters - leader + new`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Set(String);

impl TryFrom<String> for Set {
    type Error = String;

    fn try_from(text: String) -> Result<Set, String> {
        let spaced = text.replace('+', " + ").replace('-', " - ");
        let words: Vec<&str> = spaced.split_whitespace().collect();
        let is_sign = |word| matches!(word, "+" | "-");
        if words.len() % 2 == 1
            && words.iter().enumerate().all(|(i, w)| is_sign(*w) == (i % 2 == 1))
        {
            return Ok(Set(words.join(" ")));
        }
        Err(format!("`{text}` is no set of nodes; write roles joined by + and -"))
    }
}

impl Set {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.split(' ').step_by(2)
    }

    pub fn nodes(&self, roles: &Roles) -> Nodes {
        let signs = std::iter::once("+").chain(self.0.split(' ').skip(1).step_by(2));
        signs.zip(self.names()).fold(Nodes::new(), |nodes, (sign, name)| match roles.get(name) {
            Some(role) if sign == "+" => &nodes | role,
            Some(role) => &nodes - role,
            None => nodes,
        })
    }
}

/// `A -> B`, or `A <-> B` for both ways.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Arrows {
    from: Set,
    to: Set,
    both_ways: bool,
}

impl TryFrom<String> for Arrows {
    type Error = String;

    fn try_from(text: String) -> Result<Arrows, String> {
        let (from, to) = text
            .split_once("<->")
            .or_else(|| text.split_once("->"))
            .ok_or_else(|| format!("`{text}` names no links; write `A -> B` or `A <-> B`"))?;
        let (from, to) = (from.to_owned().try_into()?, to.to_owned().try_into()?);
        Ok(Arrows { from, to, both_ways: text.contains("<->") })
    }
}

impl From<Arrows> for String {
    fn from(arrows: Arrows) -> String {
        format!("{} {} {}", arrows.from.0, arrows.arrow(), arrows.to.0)
    }
}

impl Arrows {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        [&self.from, &self.to].into_iter().filter(|side| side.0 != OTHERS).flat_map(Set::names)
    }

    pub fn arrow(&self) -> &'static str {
        if self.both_ways { "<->" } else { "->" }
    }

    pub fn sides(&self, roles: &Roles) -> (Nodes, Nodes) {
        let side = |this: &Set, that: &Set| match this.0 == OTHERS {
            true => &roles[ALL] - &that.nodes(roles),
            false => this.nodes(roles),
        };
        (side(&self.from, &self.to), side(&self.to, &self.from))
    }

    pub fn pairs(&self, roles: &Roles) -> Pairs {
        let (from, to) = self.sides(roles);
        let pairs = from.iter().flat_map(|&a| to.iter().map(move |&b| (a, b)));
        let pairs = pairs.flat_map(|(a, b)| [(a, b), if self.both_ways { (b, a) } else { (a, b) }]);
        pairs.filter(|(a, b)| a != b).collect()
    }
}

/// How many nodes to pick.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(
    rename_all = "lowercase",
    expecting = "a number, \"minority\", \"half\", \"majority\", \"some\" or \"all\""
)]
pub enum Count {
    /// The most voters that are no quorum and leave one.
    Minority,
    Half,
    Majority,
    /// At least one, at random.
    Some,
    #[default]
    All,
    #[serde(untagged)]
    Exactly(usize),
}

impl Count {
    pub fn of(self, voters: usize, candidates: usize, rng: &mut impl Rng) -> usize {
        match self {
            Count::Minority => voters.saturating_sub(1) / 2,
            Count::Half => voters / 2,
            Count::Majority => voters / 2 + 1,
            Count::Some => rng.random_range(1..=candidates.max(1)),
            Count::All => candidates,
            Count::Exactly(count) => count,
        }
    }
}

/// A time or a range of times, in elections (`e`), `s` or `ms`: `0.5e`, `1..3e`, `5s`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Span {
    least: f64,
    most: f64,
    unit: String,
}

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Span, String> {
        let range = text.trim_end_matches(char::is_alphabetic);
        let unit = text[range.len()..].to_owned();
        let (least, most) = range.split_once("..").unwrap_or((range, range));
        match (least.trim().parse(), most.trim().parse(), unit.as_str()) {
            (Ok(least), Ok(most), "e" | "s" | "ms")
                if (0.0..=most).contains(&least) && most <= 1e6 =>
            {
                Ok(Span { least, most, unit })
            }
            _ => Err(format!("`{text}` is no time; write it like 0.5e, 1..3e, 5s or 20..50ms")),
        }
    }
}

impl From<Span> for String {
    fn from(Span { least, most, unit }: Span) -> String {
        if least == most { format!("{most}{unit}") } else { format!("{least}..{most}{unit}") }
    }
}

impl Span {
    pub fn draw(&self, election: Duration, rng: &mut impl Rng) -> Duration {
        let unit = match self.unit.as_str() {
            "e" => election,
            "s" => Duration::from_secs(1),
            _ => Duration::from_millis(1),
        };
        unit.mul_f64(rng.random_range(self.least..=self.most))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nodes(numbers: &[u32]) -> Nodes {
        numbers.iter().copied().map(NodeId).collect()
    }

    fn roles() -> Roles {
        let roles =
            [("all", &[1, 2, 3, 4][..]), ("voters", &[1, 2, 3]), ("leader", &[2]), ("new", &[4])];
        roles.into_iter().map(|(name, numbers)| (name.to_owned(), nodes(numbers))).collect()
    }

    #[test]
    fn sets_are_read_from_left_to_right() {
        let set = |text: &str| Set::try_from(text.to_owned()).map(|set| set.nodes(&roles()));
        assert_eq!(set("voters-leader + new"), Ok(nodes(&[1, 3, 4])));
        assert_eq!(set("leader + new - voters"), Ok(nodes(&[4])));
        for bad in ["", "voters +", "- leader", "voters leader"] {
            assert!(set(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn arrows_have_a_direction() {
        let pairs = |text: &str| {
            let pairs = Arrows::try_from(text.to_owned()).unwrap().pairs(&roles());
            pairs.iter().map(|(from, to)| (from.0, to.0)).collect::<Vec<_>>()
        };
        assert_eq!(pairs("others -> leader"), [(1, 2), (3, 2), (4, 2)]);
        assert_eq!(pairs("leader <-> new"), [(2, 4), (4, 2)]);
        assert_eq!(pairs("leader -> voters"), [(2, 1), (2, 3)]);
    }

    #[test]
    fn spans_scale_with_the_election_time() {
        let span = |text: &str| Span::try_from(text.to_owned());
        let draw = |text| span(text).unwrap().draw(Duration::from_millis(200), &mut rand::rng());
        assert_eq!(draw("1.5e"), Duration::from_millis(300));
        assert_eq!(draw("5s"), Duration::from_secs(5));
        assert!((20..=50).contains(&draw("20..50ms").as_millis()));
        for bad in ["5", "3..1e", "-1s", "1h", "1e300s", "NaN e"] {
            assert!(span(bad).is_err(), "{bad}");
        }
    }
}

//! Every model in one vocabulary: what an operation needs of a key, and what it leaves there.
//!
//! Keys and values are JSON texts, which mean the same in the witness and in the full history.

use linchpin_histories::{Access, Action, History, Operation, Outcome};

/// The state of a lock that somebody holds. No JSON text looks like it.
pub const HELD: &str = "held";
/// The state of a lock that nobody holds.
pub const FREE: &str = "free";

/// What is known of a key's value at an instant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Test<'a> {
    Is(&'a str),
    IsNot(&'a str),
}

/// What an operation does to a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect<'a> {
    Set(&'a str),
    Append(&'a str),
}

/// A read or a write of one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step<'a> {
    Sees(Test<'a>),
    Does(Effect<'a>),
}

/// The steps of `op` with their keys, in order, supposing that it took effect.
///
/// Where a history `appends`, absent is spelt as the empty string.
pub fn steps<'a>(history: &'a History, op: &Operation, appends: bool) -> Vec<(&'a str, Step<'a>)> {
    let value = |id| spelt(history.values.json(id), appends);
    let sees = |value| Step::Sees(Test::Is(value));
    let sets = |value| Step::Does(Effect::Set(value));
    let answered = op.outcome == Outcome::Ok;
    let on_key = match op.action {
        Action::Read(seen) if answered => vec![sees(value(seen))],
        Action::Read(_) => vec![],
        Action::Write(new) => vec![sets(value(new))],
        Action::Delete => vec![sets(spelt("null", appends))],
        Action::Cas { expected, .. } if op.outcome == Outcome::Mismatch => {
            vec![Step::Sees(Test::IsNot(value(expected)))]
        }
        Action::Cas { expected, new } => vec![sees(value(expected)), sets(value(new))],
        Action::Append(tail) => vec![Step::Does(Effect::Append(value(tail)))],
        Action::Acquire => vec![sees(FREE), sets(HELD)],
        Action::Release => vec![sees(HELD), sets(FREE)],
        Action::Txn { start, end } => {
            let step = |access: &Access| match *access {
                Access::Read(key, seen) => {
                    answered.then(|| (history.keys.json(key), sees(value(seen))))
                }
                Access::Write(key, new) => Some((history.keys.json(key), sets(value(new)))),
            };
            return history.accesses[start as usize..end as usize]
                .iter()
                .filter_map(step)
                .collect();
        }
    };
    on_key.into_iter().map(|step| (history.keys.json(op.key), step)).collect()
}

fn spelt(json: &str, appends: bool) -> &str {
    if appends && json == "null" { "\"\"" } else { json }
}

/// The inside of a JSON string. Escapes form a prefix code, so insides concatenate as strings do.
pub fn inside(json: &str) -> Option<&str> {
    json.strip_prefix('"')?.strip_suffix('"')
}

/// What an operation must find in a key, if it takes effect.
#[derive(Clone, Debug)]
pub struct Need<'a> {
    pub op: usize,
    pub key: &'a str,
    pub test: Test<'a>,
    /// How that can come about; `None` if nothing in the witness brings it about.
    pub recipe: Option<Recipe<'a>>,
}

/// The only way to meet a [`Need`]: the initial value or one of `setters`, then `appended`.
#[derive(Clone, Debug)]
pub struct Recipe<'a> {
    pub initial: bool,
    pub setters: Vec<usize>,
    pub appended: Vec<&'a str>,
}

/// A transaction that saw `saw` in a key right after it had seen or written `had` there.
#[derive(Clone, Copy, Debug)]
pub struct Slip<'a> {
    pub op: usize,
    pub key: &'a str,
    pub had: &'a str,
    pub saw: &'a str,
}

/// The needs and effects of a witness's operations.
pub struct Facts<'a> {
    pub history: &'a History,
    pub appends: bool,
    /// Those that can be met in several ways by appends are left out: they prove nothing here.
    pub needs: Vec<Need<'a>>,
    pub slip: Option<Slip<'a>>,
    initial: &'a str,
    steps: Vec<Vec<(&'a str, Step<'a>)>>,
}

impl<'a> Facts<'a> {
    pub fn new(history: &'a History, initial: &'a str, appends: bool) -> Self {
        let of = |op: &Operation| match op.outcome {
            Outcome::Fail => Vec::new(),
            _ => steps(history, op, appends),
        };
        let steps = history.operations.iter().map(of).collect();
        let initial = spelt(initial, appends);
        let mut facts = Facts { history, appends, needs: Vec::new(), slip: None, initial, steps };
        for op in 0..facts.count() {
            for (at, (key, step)) in facts.steps[op].clone().into_iter().enumerate() {
                let Step::Sees(test) = step else { continue };
                match (last_on(&facts.steps[op][..at], key), test) {
                    (None, _) => facts.needs.extend(facts.need(op, key, test)),
                    (
                        Some(Step::Sees(Test::Is(had)) | Step::Does(Effect::Set(had))),
                        Test::Is(saw),
                    ) if had != saw => facts.slip = Some(Slip { op, key, had, saw }),
                    _ => {}
                }
            }
        }
        facts
    }

    /// How many operations there are.
    pub fn count(&self) -> usize {
        self.steps.len()
    }

    /// Whether `op` is known to have run, and by when.
    pub fn answered(&self, op: usize) -> bool {
        matches!(self.history.operations[op].outcome, Outcome::Ok | Outcome::Mismatch)
    }

    /// Whether `a` was answered before `b` began.
    pub fn precedes(&self, a: usize, b: usize) -> bool {
        let operations = &self.history.operations;
        self.answered(a) && operations[a].done.position < operations[b].call.position
    }

    /// The keys that `op` touches, with repeats.
    pub fn keys(&self, op: usize) -> impl Iterator<Item = &'a str> {
        self.steps[op].iter().map(|(key, _)| *key)
    }

    /// The last change that `op` makes to `key`.
    pub fn effect(&self, op: usize, key: &str) -> Option<Effect<'a>> {
        self.steps[op].iter().rev().find_map(|&(k, step)| match step {
            Step::Does(effect) if k == key => Some(effect),
            _ => None,
        })
    }

    /// What `op` leaves in `key`: its effect or, without one, what it saw.
    pub fn leaves(&self, op: usize, key: &str) -> Option<Step<'a>> {
        self.effect(op, key).map(Step::Does).or_else(|| last_on(&self.steps[op], key))
    }

    /// The operations that append `tail` to `key`.
    pub fn appenders(&self, key: &str, tail: &str) -> Vec<usize> {
        (0..self.count()).filter(|&op| self.effect(op, key) == Some(Effect::Append(tail))).collect()
    }

    /// Whether, once `op` has run, `need` cannot be met until one of its setters runs.
    pub fn spoils(&self, op: usize, need: &Need) -> bool {
        let (Some(recipe), Some(left)) = (&need.recipe, self.leaves(op, need.key)) else {
            return false;
        };
        let grown = !recipe.appended.is_empty();
        match (left, need.test) {
            _ if op == need.op => false,
            (Step::Does(Effect::Set(_)), _) => !recipe.setters.contains(&op),
            (Step::Does(Effect::Append(tail)), _) => {
                tail != "\"\"" && !recipe.appended.contains(&tail)
            }
            (Step::Sees(Test::Is(saw)), Test::Is(value)) if grown => {
                inside(saw).zip(inside(value)).is_some_and(|(saw, all)| !all.starts_with(saw))
            }
            (Step::Sees(Test::Is(saw)), Test::Is(value)) => saw != value,
            (Step::Sees(Test::Is(a)), Test::IsNot(b)) => a == b,
            (Step::Sees(Test::IsNot(a)), Test::Is(b)) => a == b && !grown,
            (Step::Sees(Test::IsNot(_)), Test::IsNot(_)) => false,
        }
    }

    fn need(&self, op: usize, key: &'a str, test: Test<'a>) -> Option<Need<'a>> {
        let lock = matches!(test, Test::Is(FREE | HELD));
        let initial = if lock { FREE } else { self.initial };
        let (mut sets, mut tails) = (Vec::new(), Vec::new());
        for other in (0..self.count()).filter(|&other| other != op) {
            match self.effect(other, key) {
                Some(Effect::Set(value)) => sets.push((other, value)),
                Some(Effect::Append(tail)) => tails.push(tail),
                None => {}
            }
        }
        let (start, appended) = match test {
            _ if tails.is_empty() => (test, Vec::new()),
            Test::IsNot(_) => return None,
            Test::Is(value) => {
                let starts: Vec<_> = sets.iter().map(|set| set.1).chain([initial]).collect();
                match split(value, &starts, &tails)? {
                    Split::Only(start, appended) => (Test::Is(start), appended),
                    Split::Impossible => return Some(Need { op, key, test, recipe: None }),
                }
            }
        };
        let passes = |value: &str| match start {
            Test::Is(wanted) => value == wanted,
            Test::IsNot(unwanted) => value != unwanted,
        };
        let setters: Vec<_> = sets.iter().filter(|set| passes(set.1)).map(|set| set.0).collect();
        let recipe = Recipe { initial: passes(initial), setters, appended };
        let possible = recipe.initial || !recipe.setters.is_empty();
        Some(Need { op, key, test, recipe: possible.then_some(recipe) })
    }
}

fn last_on<'a>(steps: &[(&'a str, Step<'a>)], key: &str) -> Option<Step<'a>> {
    steps.iter().rfind(|step| step.0 == key).map(|step| step.1)
}

enum Split<'a> {
    Impossible,
    Only(&'a str, Vec<&'a str>),
}

/// Spells `value` as one of `starts` and any number of `tails`; `None` if that is ambiguous.
fn split<'a>(value: &str, starts: &[&'a str], tails: &[&'a str]) -> Option<Split<'a>> {
    let distinct = |texts: &[&'a str]| {
        let mut pieces: Vec<_> =
            texts.iter().map(|&json| Some((json, inside(json)?))).collect::<Option<_>>()?;
        pieces.sort_unstable();
        pieces.dedup();
        Some(pieces)
    };
    let (text, starts, tails) = (inside(value)?, distinct(starts)?, distinct(tails)?);
    // For each prefix: in how many ways it can be spelt (0, 1 or more), and the last piece.
    let mut ways = vec![(0u8, "", false); text.len() + 1];
    for (json, start) in starts.into_iter().filter(|start| text.starts_with(start.1)) {
        ways[start.len()] = (1, json, true);
    }
    for at in 0..text.len() {
        let count = ways[at].0;
        let fits = |tail: &str| count > 0 && !tail.is_empty() && text[at..].starts_with(tail);
        for &(json, tail) in tails.iter().filter(|tail| fits(tail.1)) {
            ways[at + tail.len()] = (2.min(ways[at + tail.len()].0 + count), json, false);
        }
    }
    let (mut at, mut appended) = (text.len(), Vec::new());
    loop {
        match ways[at] {
            (0, ..) => return Some(Split::Impossible),
            (1, start, true) => return Some(Split::Only(start, appended)),
            (1, tail, false) => {
                appended.insert(0, tail);
                at -= tail.len() - 2;
            }
            _ => return None,
        }
    }
}

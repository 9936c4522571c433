//! Contradictions of a known shape. Each is a complete proof that no valid order exists.

use super::facts::{Effect, FREE, Facts, HELD, Need, Slip, Step, Test};
use super::order::{Link, Order, Reason};

/// Deduction takes cubic time, and nobody reads an argument about more operations than this.
const OPERATIONS_MAX: usize = 100;
/// How deeply deductions may rest on deductions.
const ROUNDS: usize = 3;

/// A contradiction, with the links that it rests on.
#[derive(Debug)]
pub struct Proof<'f> {
    pub shape: Shape<'f>,
    /// Premises first.
    pub links: Vec<Link<'f>>,
}

/// The last step of a [`Proof`].
#[derive(Debug)]
pub enum Shape<'f> {
    /// A transaction contradicts itself.
    Slip(Slip<'f>),
    /// Nothing can meet the need in time.
    Unmet(&'f Need<'f>),
    /// The need's value holds `tail` more often than it was appended.
    Repeated { need: &'f Need<'f>, tail: &'f str, times: usize, appenders: Vec<usize> },
    /// `spoiler` ended the need's value for good, and `path` leads from it to the need.
    Spoilt { need: &'f Need<'f>, spoiler: usize, path: Vec<Link<'f>> },
    /// More operations replaced the need's value than there were occasions to set it.
    Overdrawn { need: &'f Need<'f>, takers: Vec<usize> },
    /// The need's value came back more often than there are `setters` to bring it back.
    Recurring { need: &'f Need<'f>, times: usize, setters: Vec<usize> },
    /// Each need found the value of one of two writes after the other write had run.
    Rivals { needs: [&'f Need<'f>; 2], writes: [usize; 2] },
    /// The links lead in a circle.
    Cycle(Vec<Link<'f>>),
}

/// The simplest proof that can be found, about `culprit` if there is a choice.
pub fn prove<'f>(facts: &'f Facts<'f>, culprit: usize) -> Option<Proof<'f>> {
    if let Some(slip) = facts.slip {
        return Some(Proof { shape: Shape::Slip(slip), links: Vec::new() });
    } else if facts.count() > OPERATIONS_MAX {
        return None;
    }
    let mut order = Order::new(facts);
    let mut needs: Vec<_> = order.needs().collect();
    needs.sort_by_key(|need| (need.op != culprit, std::cmp::Reverse(need.op)));
    let each = |find: fn(&'f Facts, &Order<'f>, &'f Need) -> _, order: &Order<'f>| {
        needs.iter().find_map(|need| find(facts, order, need))
    };
    let mut proof = each(unmet, &order)
        .or_else(|| each(repeated, &order))
        .or_else(|| each(spoilt, &order))
        .or_else(|| each(overdrawn, &order))
        .or_else(|| cycle(facts, &order))
        .or_else(|| each(recurring, &order))
        .or_else(|| each(rivals, &order));
    for _ in 0..ROUNDS {
        if proof.is_none() && order.deduce() {
            proof = each(spoilt, &order).or_else(|| cycle(facts, &order));
        }
    }
    proof.map(|Proof { shape, links }| {
        let mut all = Vec::new();
        spell_out(&links, &order, &mut all);
        Proof { shape, links: all }
    })
}

/// Lists each link once, after those that it rests on.
fn spell_out<'f>(links: &[Link<'f>], order: &Order<'f>, all: &mut Vec<Link<'f>>) {
    for link in links {
        if all.iter().any(|known| (known.from, known.to) == (link.from, link.to)) {
            continue;
        }
        if let Reason::Spoilt(_, premises) = &link.reason {
            spell_out(premises, order, all);
            spell_out(&order.evidence(link.from), order, all);
        }
        all.push(link.clone());
    }
}

fn unmet<'f>(facts: &'f Facts, order: &Order<'f>, need: &'f Need) -> Option<Proof<'f>> {
    let too_late = |ops: &[usize]| ops.iter().all(|&op| facts.precedes(need.op, op));
    let unmet = need.recipe.as_ref().is_none_or(|recipe| {
        (!recipe.initial && too_late(&recipe.setters))
            || recipe.appended.iter().any(|tail| too_late(&facts.appenders(need.key, tail)))
    });
    unmet.then(|| Proof { shape: Shape::Unmet(need), links: order.evidence(need.op) })
}

fn repeated<'f>(facts: &'f Facts, order: &Order<'f>, need: &'f Need) -> Option<Proof<'f>> {
    let appended = &need.recipe.as_ref()?.appended;
    appended.iter().find_map(|&tail| {
        let times = appended.iter().filter(|&&other| other == tail).count();
        let appenders = facts.appenders(need.key, tail);
        (times > appenders.len()).then(|| Proof {
            shape: Shape::Repeated { need, tail, times, appenders },
            links: order.evidence(need.op),
        })
    })
}

fn spoilt<'f>(facts: &'f Facts, order: &Order<'f>, need: &'f Need) -> Option<Proof<'f>> {
    let by = |spoiler: usize| {
        let (mut links, path) = (order.ends(spoiler, need)?, order.path(spoiler, need.op)?);
        links.extend(path.iter().cloned().chain(order.evidence(need.op)));
        // A write makes a better story than a read of it, even at the price of one more link.
        let price = 2 * links.len() + 3 * usize::from(facts.effect(spoiler, need.key).is_none());
        Some((price, Proof { shape: Shape::Spoilt { need, spoiler, path }, links }))
    };
    (0..facts.count()).filter_map(by).min_by_key(|found| found.0).map(|found| found.1)
}

/// The value of a need that no append takes part in, with its setters and whether it is initial.
fn plain<'f>(need: &'f Need) -> Option<(&'f str, &'f [usize], bool)> {
    match (need.test, &need.recipe) {
        (Test::Is(value), Some(recipe)) if recipe.appended.is_empty() => {
            Some((value, &recipe.setters, recipe.initial))
        }
        _ => None,
    }
}

fn overdrawn<'f>(facts: &'f Facts, order: &Order<'f>, need: &'f Need) -> Option<Proof<'f>> {
    let (value, setters, initial) = plain(need)?;
    let takes = |other: &&Need| {
        let replaces = facts.effect(other.op, need.key).is_some_and(|e| e != Effect::Set(value));
        (other.key, other.test) == (need.key, need.test) && replaces
    };
    let takers: Vec<_> = order.needs().filter(takes).map(|taker| taker.op).collect();
    (takers.contains(&need.op) && takers.len() > setters.len() + usize::from(initial)).then(|| {
        let links = takers.iter().flat_map(|&op| order.evidence(op)).collect();
        Proof { shape: Shape::Overdrawn { need, takers }, links }
    })
}

/// Walks back from the need through sightings of its value and spoilers, by turns and in real time.
/// Between each spoiler and the next sighting, a setter must have run.
fn recurring<'f>(facts: &'f Facts, _: &Order<'f>, need: &'f Need) -> Option<Proof<'f>> {
    let (value, setters, initial) = plain(need).filter(|_| facts.answered(need.op))?;
    if facts.effect(need.op, need.key) == Some(Effect::Set(value)) {
        return None;
    }
    let shows = |op: usize| {
        let left = facts.leaves(op, need.key);
        [Step::Sees(need.test), Step::Does(Effect::Set(value))].map(Some).contains(&left)
    };
    // Operations are in the order of their invocations, so the last that fits leaves most room.
    let before = |to: usize, fits: &dyn Fn(usize) -> bool| {
        let from = (0..facts.count()).rfind(|&op| facts.precedes(op, to) && fits(op))?;
        Some(Link { from, to, reason: Reason::RealTime })
    };
    let (mut links, mut sighting) = (Vec::new(), need.op);
    for times in 1.. {
        let Some(link) = before(sighting, &|op| facts.spoils(op, need)) else {
            // Before the first sighting, the initial value stands in for a spoiler.
            let shape = Shape::Recurring { need, times, setters: setters.to_vec() };
            return (!initial && times > setters.len()).then_some(Proof { shape, links });
        };
        let spoiler = link.from;
        links.insert(0, link);
        let setters: Vec<_> =
            setters.iter().copied().filter(|&op| !facts.precedes(op, spoiler)).collect();
        if times > setters.len() {
            return Some(Proof { shape: Shape::Recurring { need, times, setters }, links });
        }
        links.insert(0, before(spoiler, &shows)?);
        sighting = links[0].from;
    }
    None
}

fn rivals<'f>(facts: &'f Facts, order: &Order<'f>, need: &'f Need) -> Option<Proof<'f>> {
    let only_setter = |need: &Need| match plain(need)? {
        (HELD | FREE, ..) => None,
        (_, &[setter], false) => Some(setter),
        _ => None,
    };
    // The links that put `from`, which writes another value, before the setter of `need`.
    let outlasts = |need: &'f Need, from: usize| {
        let mut links = order.path(from, need.op).filter(|_| facts.spoils(from, need))?;
        links.extend(order.evidence(need.op));
        links.push(Link { from, to: only_setter(need)?, reason: Reason::Outlasts(need) });
        Some(links)
    };
    order.needs().filter(|other| other.key == need.key).find_map(|other| {
        let writes = [only_setter(other)?, only_setter(need)?];
        let links = [outlasts(other, writes[1])?, outlasts(need, writes[0])?].concat();
        Some(Proof { shape: Shape::Rivals { needs: [other, need], writes }, links })
    })
}

fn cycle<'f>(facts: &'f Facts, order: &Order<'f>) -> Option<Proof<'f>> {
    let mut links = (0..facts.count()).filter_map(|op| order.path(op, op)).min_by_key(Vec::len)?;
    // Real time has no cycles, so some other link can close this one.
    let last = links.iter().rposition(|link| !matches!(link.reason, Reason::RealTime))?;
    links.rotate_left(last + 1);
    Some(Proof { shape: Shape::Cycle(links.clone()), links })
}

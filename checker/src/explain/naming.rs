//! Which anomaly a proof shows. Where two names fit, the one that claims less is chosen.

use linchpin_histories::{Action, Operation, Outcome};

use super::Anomaly;
use super::background::Background;
use super::facts::{Effect, FREE, HELD, Need, Step, Test, inside};
use super::order::{Link, Reason};
use super::words::Words;

/// How many later steps on a key may bear on a name.
const LOOK_AHEAD: usize = 200;

/// The name that the kind of need settles alone.
pub fn by_need(need: &Need) -> Option<Anomaly> {
    match need.test {
        Test::Is(FREE) => Some(Anomaly::LockHeldTwice),
        Test::Is(HELD) => Some(Anomaly::FreeLockReleased),
        Test::IsNot(_) => Some(Anomaly::FalseMismatch),
        Test::Is(_) => None,
    }
}

/// The name for a need whose value `spoiler` had ended, as `path` and the other `links` show.
pub fn spoilt(
    words: &Words,
    background: &Background,
    (need, spoiler): (&Need, usize),
    path: &[Link],
    links: &[Link],
) -> Anomaly {
    let wrote = words.facts.effect(spoiler, need.key).is_some();
    let setters = need.recipe.as_ref().map_or(&[][..], |recipe| &recipe.setters);
    // The setter whose place before the spoiler is known only because its value was seen.
    let seen_setter = links.iter().find_map(|link| match link.reason {
        Reason::ReadsFrom(_)
            if setters.contains(&link.from) && ![spoiler, need.op].contains(&link.to) =>
        {
            Some(link.from)
        }
        _ => None,
    });
    let direct = matches!(path, [Link { reason: Reason::RealTime, .. }]);
    let deduced = links.iter().any(|l| matches!(l.reason, Reason::Spoilt(..) | Reason::Spelt(_)));
    if let Some(anomaly) = by_need(need) {
        anomaly
    } else if wrote && matches!(path[0].reason, Reason::ReadsFrom(other) if other.key != need.key) {
        Anomaly::TornTransaction
    } else if seen_setter.is_some_and(|op| background.original(op).outcome == Outcome::Info)
        && !lives_on(words, background, need, spoiler)
    {
        Anomaly::AppliedTwice
    } else if wrote && direct && lost(words, background, need, spoiler) {
        Anomaly::LostWrite
    } else if deduced || (seen_setter.is_some() && !(wrote && direct)) {
        Anomaly::TwoOrders
    } else if wrote && words.facts.effect(need.op, need.key).is_some() {
        Anomaly::LostWrite
    } else {
        Anomaly::StaleRead
    }
}

/// Whether the value of `write` was seen again after `need`. Then nothing had overwritten it.
fn lives_on<'a>(words: &Words, background: &Background<'a>, need: &Need<'a>, write: usize) -> bool {
    let Some(Effect::Set(value)) = words.facts.effect(write, need.key) else { return false };
    let returned = words.op(need.op).done.position;
    let later = background.steps(need.key, returned, |op| op.outcome == Outcome::Ok);
    later.take(LOOK_AHEAD).any(|(_, _, step)| step == Step::Sees(Test::Is(value)))
}

/// Whether the store went on without `write`, rather than one reader lagging behind it.
fn lost<'a>(words: &Words, background: &Background<'a>, need: &Need<'a>, write: usize) -> bool {
    let facts = words.facts;
    let mut appended = need.recipe.iter().flat_map(|recipe| &recipe.appended);
    let newer =
        |tail: &&str| facts.appenders(need.key, tail).iter().all(|&a| facts.precedes(write, a));
    if facts.effect(need.op, need.key).is_some() || appended.any(newer) {
        return true;
    }
    let Test::Is(value) = need.test else { return false };
    let acknowledged = words.op(write).done.position;
    if let Some(seen) = background.unabridged(need.op).and_then(inside) {
        let returned = words.op(need.op).done.position;
        let mut since = background
            .changes(need.key, acknowledged, |_| true)
            .take_while(|found| found.1.call.position < returned);
        return since.any(|(_, _, effect)| {
        matches!(effect, Effect::Append(tail) if inside(tail).is_some_and(|tail| seen.ends_with(tail)))
    });
    }
    let ok = |op: &Operation| op.outcome == Outcome::Ok;
    let next_write = background.changes(need.key, acknowledged, ok).next();
    let built_on_old = next_write.is_some_and(|(_, op, _)| {
        let values = &background.history.values;
        matches!(op.action, Action::Cas { expected, .. } if values.json(expected) == value)
    });
    let other = |(_, _, step)| matches!(step, Step::Sees(test) if test != need.test);
    built_on_old
        || (words.absent(value) && !background.steps(need.key, acknowledged, ok).any(other))
}

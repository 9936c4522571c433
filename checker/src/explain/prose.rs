//! A proof in words.

use std::rc::Rc;

use linchpin_histories::{Id, Operation, Outcome};
use rustc_hash::FxHashSet;

use super::background::Background;
use super::facts::{Effect, FREE, HELD, Need, Slip, Test};
use super::order::{Link, Reason};
use super::proof::{Proof, Shape};
use super::words::{Words, before, brief, name, sentence, times};
use super::{Anomaly, Arrow, ArrowKind, Explanation, naming};

/// Puts `proof` into words.
pub fn tell<'f>(proof: &Proof<'f>, words: &Words<'f>, background: &Background<'f>) -> Explanation {
    let arrows = proof.links.iter().map(|link| words.arrow(link)).collect();
    let mut story = Story { words, background, told: Explanation { arrows, ..blank() } };
    story.told.anomaly = match &proof.shape {
        Shape::Slip(slip) => story.slip(slip),
        Shape::Unmet(need) => story.unmet(need),
        Shape::Repeated { need, tail, times, appenders } => {
            story.repeated(need, tail, *times, appenders)
        }
        Shape::Spoilt { need, spoiler, path } => story.spoilt(need, *spoiler, path, &proof.links),
        Shape::Overdrawn { need, takers } => story.overdrawn(need, takers),
        Shape::Recurring { need, times, setters } => story.recurring(need, *times, setters),
        Shape::Rivals { needs, writes } => story.rivals(*needs, *writes),
        Shape::Cycle(links) => story.cycle(links),
    };
    story.told
}

/// An explanation that says nothing yet.
pub fn blank() -> Explanation {
    Explanation {
        anomaly: Anomaly::NoOrder,
        sentences: Vec::new(),
        arrows: Vec::new(),
        hints: Vec::new(),
        bystanders: Vec::new(),
    }
}

/// Each method tells one shape of proof and names its anomaly.
struct Story<'s, 'f> {
    words: &'s Words<'f>,
    background: &'s Background<'f>,
    told: Explanation,
}

impl<'f> Story<'_, 'f> {
    fn say(&mut self, text: String) {
        self.told.sentences.push(sentence(text));
    }

    fn hint(&mut self, text: impl AsRef<str>) {
        self.told.hints.push(sentence(text));
    }

    fn slip(&mut self, &Slip { op, key, had, saw }: &Slip) -> Anomaly {
        let words = self.words;
        let (name, node) = (words.name(op), words.node("on", op));
        let (saw, had) = (words.value_in(saw, key), words.value(had));
        self.say(format!("{name}{node} read {saw}, though its own last step there left {had}"));
        self.say("nothing else may run in the middle of a transaction".into());
        Anomaly::TornTransaction
    }

    fn unmet(&mut self, need: &Need<'f>) -> Anomaly {
        let sighting = self.words.sighting_on_node(need);
        match need.test {
            Test::Is(HELD) => {
                self.say(format!("{sighting}, but no acquire could have taken it by then"));
                Anomaly::FreeLockReleased
            }
            Test::IsNot(value) => {
                let start = self.words.value(value);
                self.say(format!(
                    "{sighting}, but the key starts with {start} and nothing changed that by then"
                ));
                self.hint("if the key had another value at the start, check with --initial VALUE");
                Anomaly::FalseMismatch
            }
            Test::Is(value) => self.unwritten(need, value, &sighting),
        }
    }

    /// The witness has no writer of `value`, but the full history may have one that cannot count.
    fn unwritten(&mut self, need: &Need<'f>, value: &'f str, sighting: &str) -> Anomaly {
        let (words, reader) = (self.words, self.background.original(need.op));
        let writers = self.background.writers(need.key, value);
        let failed = |op: &Operation| matches!(op.outcome, Outcome::Fail | Outcome::Mismatch);
        let late = |op: &Operation| {
            words.facts.answered(need.op) && op.call.position > reader.done.position
        };
        let could = |op: &Operation| !failed(op) && !late(op) && op != reader;
        let possible: FxHashSet<_> = writers.iter().filter(|w| could(w.1)).map(|w| w.2).collect();
        let mut suspects =
            writers.iter().filter(|(_, op, part)| *op != reader && !possible.contains(part));
        let refused = suspects.clone().rfind(|(_, op, _)| failed(op) && !late(op));
        let Some(&(at, writer, part)) = refused.or_else(|| suspects.find(|w| !failed(w.1))) else {
            let made = match words.absent(value) {
                true => format!("cleared {}", words.key(need.key)),
                false => "written that".into(),
            };
            self.say(match writers.is_empty() {
                true => format!("{sighting}, but no operation in the history has {made}"),
                false => format!("{sighting}, but no operation could have {made} by then"),
            });
            self.hint_at_origin(need, value);
            return Anomaly::NeverWritten;
        };
        let (who, part) = (name(writer), words.value(part));
        let (anomaly, fate) = if failed(writer) {
            self.hint(
                "if that reply does not prove that nothing happened, the target file or recorder \
                 must call its outcome unknown (info), not a failure",
            );
            let error = match writer.error {
                Id::NULL => String::new(),
                id => format!(" ({})", label_of(self.background.history.labels.json(id))),
            };
            (Anomaly::FailedWriteSeen, format!("was reported as failed{error}"))
        } else {
            self.hint_at_origin(need, value);
            let before = before(reader.done, writer.call);
            (
                Anomaly::SeenEarly,
                format!("came too late: {} returned {before} it began", name(reader)),
            )
        };
        self.say(format!("{sighting}, but {who}, which writes {part}, {fate}"));
        self.say("nothing else could have written it by then".into());
        self.told.bystanders.push(at);
        self.told.arrows.push(Arrow {
            from: at,
            to: words.witness.origins[need.op].operation,
            kind: ArrowKind::Contradiction,
            text: sentence(format!("{}, so {who} took effect before it", words.sighting(need))),
        });
        anomaly
    }

    /// Where a value that nothing wrote may have come from.
    fn hint_at_origin(&mut self, need: &Need<'f>, value: &str) {
        let began = self.words.op(need.op).call.position;
        let earlier = |op: &Operation| op.outcome == Outcome::Ok && op.done.position < began;
        let sets = |(_, _, effect)| matches!(effect, Effect::Set(_));
        let overwritten = self.background.changes(need.key, 0, earlier).any(sets);
        if let Some(twin) = self.background.twin(need.key, value).map(|twin| brief(twin, 48)) {
            self.hint(format!(
                "the value {twin} was written, and differs only in type. The target file or \
                 recorder must give writes and reads the same type"
            ));
        } else if !overwritten {
            let fits = value.len() <= 48 && !value.contains('\'') && !self.words.facts.appends;
            let argument = if fits { format!("'{value}'") } else { "VALUE".into() };
            self.hint(format!(
                "no write of the key had succeeded yet. If the value was there from the start, \
                 check with --initial {argument}"
            ));
        }
    }

    fn repeated(&mut self, need: &Need, tail: &str, seen: usize, appenders: &[usize]) -> Anomaly {
        let words = self.words;
        let (sighting, tail) = (words.sighting_on_node(need), words.value(tail));
        let (seen, sent, by) = (times(seen), times(appenders.len()), words.names(appenders));
        self.say(format!("{sighting}, which holds {tail} {seen}"));
        self.say(format!("it was appended only {sent}, by {by}"));
        self.hint_at_retries();
        Anomaly::AppliedTwice
    }

    fn hint_at_retries(&mut self) {
        self.hint("a client or proxy that sends a request again would look the same");
    }

    fn spoilt(&mut self, need: &'f Need, spoiler: usize, path: &[Link], all: &[Link]) -> Anomaly {
        let words = self.words;
        let anomaly = naming::spoilt(words, self.background, (need, spoiler), path, all);
        let (sighting, other) = (words.sighting_on_node(need), words.name(spoiler));
        let did = words.did(spoiler, need.key);
        let before = before(words.op(spoiler).done, words.op(need.op).call);
        let began = format!("{before} {} began", words.name(need.op));
        let wrote = words.facts.effect(spoiler, need.key).is_some();
        let had = self.had(need, spoiler);
        self.say(match &path[0].reason {
            Reason::RealTime if path.len() == 1 && wrote => {
                let by = words.node("by", spoiler);
                let comma = if by.is_empty() { "" } else { "," };
                format!("{sighting}, but {other} had {had}, acknowledged{by}{comma} {began}")
            }
            Reason::RealTime if path.len() == 1 => {
                format!(
                    "{sighting}, but {other}{} {did} and ended {began}",
                    words.node("on", spoiler)
                )
            }
            Reason::ReadsFrom(seen) if seen.op == need.op && seen.key != need.key => {
                let (part, before) = (words.did(spoiler, seen.key), words.sighting_on_node(seen));
                let missed = words.saw(need.op, need.key, need.test);
                format!("{other} {part} and {did} in one step, but {before} and still {missed}")
            }
            Reason::ReadsFrom(seen) if wrote && words.facts.precedes(seen.op, need.op) => {
                let before = super::words::before(words.op(seen.op).done, words.op(need.op).call);
                let (seen, reader) = (words.sighting_on_node(seen), words.name(need.op));
                format!(
                    "{sighting}, but {other} had {had}: {seen} and ended {before} {reader} began"
                )
            }
            Reason::Spoilt(theirs, _) if path.len() == 1 => {
                let theirs = words.sighting_on_node(theirs);
                format!("{sighting} and {theirs}, so each must come before the other")
            }
            _ => format!("{sighting}, but it must come after {other}, which {did}"),
        });
        if !matches!(path, [Link { reason: Reason::Spoilt(..), .. }]) {
            self.no_way_back(need, anomaly);
        }
        let closing =
            Link { from: need.op, to: spoiler, reason: Reason::Spoilt(need, Rc::new([])) };
        self.told.arrows.push(Arrow { kind: ArrowKind::Contradiction, ..words.arrow(&closing) });
        anomaly
    }

    /// "replaced it with 617": what `spoiler` did to the need's value, to follow "had".
    fn had(&self, need: &Need, spoiler: usize) -> String {
        let words = self.words;
        let whole = need.recipe.as_ref().is_some_and(|recipe| recipe.appended.is_empty());
        match (words.facts.effect(spoiler, need.key), need.test) {
            (Some(Effect::Set(HELD)), _) => "taken it".into(),
            (Some(Effect::Set(FREE)), _) => "given it back".into(),
            (Some(Effect::Set(new)), Test::Is(old))
                if whole && !words.absent(new) && !words.absent(old) =>
            {
                format!("replaced it with {}", words.value(new))
            }
            _ => words.did(spoiler, need.key).replacen("wrote", "written", 1),
        }
    }

    fn no_way_back(&mut self, need: &Need, anomaly: Anomaly) {
        let (words, key) = (self.words, self.words.key(need.key));
        let setters = need.recipe.as_ref().map_or(&[][..], |recipe| &recipe.setters);
        if let (Anomaly::AppliedTwice, [setter]) = (anomaly, setters) {
            let (setter, reader) = (words.name(*setter), words.name(need.op));
            self.say(format!(
                "{setter} has an unknown outcome, so it may take effect late, but only once: \
                 either it did so twice, or {reader} saw the past"
            ));
            return self.hint_at_retries();
        }
        let abridged = self.background.unabridged(need.op).is_some();
        self.say(match need.test {
            Test::Is(FREE) => "no release could have come in between".into(),
            Test::Is(HELD) => "no acquire could have come in between".into(),
            Test::IsNot(_) => format!("nothing could have changed {key} in between"),
            Test::Is(value) if words.absent(value) && !abridged => {
                format!("nothing could have cleared {key} in between")
            }
            Test::Is(_) if words.facts.appends => {
                "nothing could have undone that in between".into()
            }
            Test::Is(value) => {
                format!("nothing could have written {} again in between", words.value(value))
            }
        });
    }

    fn overdrawn(&mut self, need: &Need, takers: &[usize]) -> Anomaly {
        let (words, Test::Is(value), Some(recipe)) = (self.words, need.test, &need.recipe) else {
            return Anomaly::NoOrder;
        };
        let each = if takers.len() == 2 { "both" } else { "all" };
        let (takers, found) = (words.names(takers), words.value_in(value, need.key));
        let chances = times(recipe.setters.len() + usize::from(recipe.initial));
        let start = recipe.initial.then(|| "at the start".to_owned());
        let setters = recipe.setters.iter().map(|&op| format!("after {}", words.name(op)));
        let when = super::words::list(start.into_iter().chain(setters), "and");
        self.say(format!("{takers} {each} found {found} and changed it"));
        self.say(format!("but that was there to find only {chances}: {when}"));
        naming::by_need(need).unwrap_or(Anomaly::LostWrite)
    }

    fn recurring(&mut self, need: &Need, count: usize, setters: &[usize]) -> Anomaly {
        let words = self.words;
        let (sighting, key) = (words.sighting_on_node(need), words.key(need.key));
        let (count, able) = (times(count), times(setters.len()));
        self.say(format!("{sighting}, so {key} went from another state to that one {count}"));
        self.say(match setters {
            [] => "nothing could have brought that about".into(),
            _ => format!("that can have happened only {able}, by {}", words.names(setters)),
        });
        naming::by_need(need).unwrap_or(Anomaly::AppliedTwice)
    }

    fn rivals(&mut self, needs: [&Need; 2], mut writes: [usize; 2]) -> Anomaly {
        writes.sort_unstable();
        let [one, other] = needs.map(|need| self.words.sighting_on_node(need));
        let writes = self.words.names(&writes);
        self.say(format!("{one} and {other}, each after both {writes} had taken effect"));
        self.say("only one of the two can have been the later write".into());
        if let Some(closing) = self.told.arrows.last_mut() {
            closing.kind = ArrowKind::Contradiction;
        }
        Anomaly::TwoOrders
    }

    fn cycle(&mut self, links: &[Link]) -> Anomaly {
        let (words, Some(last)) = (self.words, links.last()) else { return Anomaly::NoOrder };
        let (first, second) = (words.name(last.to), words.name(last.from));
        self.say(format!("{first} must come before {second}, and {second} before {first}"));
        if links.len() <= 3 {
            self.told.sentences.extend(links.iter().map(|link| words.arrow(link).text));
        }
        let closing = words.arrow(last);
        self.told.arrows.retain(|arrow| *arrow != closing);
        self.told.arrows.push(Arrow { kind: ArrowKind::Contradiction, ..closing });
        let named = links.iter().find_map(|link| match link.reason {
            Reason::ReadsFrom(need) | Reason::Spoilt(need, _) => naming::by_need(need),
            Reason::RealTime | Reason::Spelt(_) | Reason::Outlasts(_) => None,
        });
        let early =
            links.iter().all(|l| matches!(l.reason, Reason::RealTime | Reason::ReadsFrom(_)));
        match named {
            Some(_) => Anomaly::NoOrder,
            None if early => Anomaly::SeenEarly,
            None => Anomaly::TwoOrders,
        }
    }
}

fn label_of(json: &str) -> String {
    brief(super::facts::inside(json).unwrap_or(json), 80)
}

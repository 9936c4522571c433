//! One violation, gathered for showing. Every string here is printable, but not yet escaped.

use linchpin_checker::explain::{self, Arrow, Explanation};
use linchpin_checker::{Violation, Witness};
use linchpin_histories::{Access, Action, History, Id, Operation, Outcome};

use crate::Checked;
use crate::clock::Clock;
use crate::conditions::Conditions;
use crate::text::{capital, client, count, label, printable, short, some_of};

/// A witness that could not be shrunk is shown in part.
const ROWS_MAX: usize = 40;

/// A violation with its witness.
pub struct Finding<'a> {
    pub violation: &'a Violation,
    pub witness: &'a Witness,
    pub explanation: Explanation,
    /// "Stale read of k0".
    pub title: String,
    /// In the order of their invocations.
    pub rows: Vec<Row<'a>>,
    /// Faults, leader and members at the time.
    pub conditions: Vec<(&'static str, String)>,
}

/// An operation of the witness, or one that its explanation mentions.
pub struct Row<'a> {
    /// Its subscript in the full history.
    pub source: usize,
    /// As the witness has it, but with its acknowledgement if that came before the witness ends.
    pub op: Operation,
    /// The history whose tables `op` refers to.
    pub tables: &'a History,
    /// As it was recorded.
    pub recorded: &'a Operation,
    /// The history whose tables `recorded` refers to.
    history: &'a History,
    /// "read 812".
    pub name: String,
    /// "client 3 on n1".
    pub who: String,
    /// How the witness differs from the recording, or else the recorded error.
    pub note: String,
    pub culprit: bool,
    /// Whether the witness keeps only a part of what it asked or got.
    simplified: bool,
    /// Whether it was still open when the culprit returned, where the witness ends.
    pending: bool,
}

impl<'a> Finding<'a> {
    pub fn new(
        checked: &Checked<'a>,
        (violation, witness): (&'a Violation, &'a Witness),
        mut explanation: Explanation,
        conditions: &Conditions,
        clock: &Clock,
    ) -> Self {
        let history = checked.history;
        let Explanation { sentences, arrows, hints, .. } = &mut explanation;
        for text in sentences.iter_mut().chain(hints).chain(arrows.iter_mut().map(|a| &mut a.text))
        {
            *text = printable(text).into_owned();
        }
        let culprit = witness.origins[witness.culprit].operation;
        let kept = witness.origins.iter().zip(&witness.history.operations);
        let kept = kept.map(|(origin, op)| (origin.operation, op, &witness.history));
        let beside =
            explanation.bystanders.iter().map(|&at| (at, &history.operations[at], history));
        let mut shown: Vec<_> = kept.chain(beside).collect();
        shown.sort_by_key(|(source, ..)| *source);
        shown.dedup_by_key(|(source, ..)| *source);
        keep_nearest(&mut shown, ROWS_MAX, |row| row.0, culprit, &explanation.arrows);
        let row = |(source, op, tables)| Row::new(history, source, op, tables, culprit);
        let rows = shown.into_iter().map(row).collect();
        let at = &history.operations[culprit];
        let conditions = conditions.around(at, &explain::name(at), clock);
        let anomaly = capital(&explanation.anomaly.to_string());
        let title = match keys(&witness.history, &touched(&witness.history)) {
            keys if keys.is_empty() => anomaly,
            keys => format!("{anomaly} on {keys}"),
        };
        Finding { violation, witness, explanation, title, rows, conditions }
    }

    /// "3 operations", and whether that is the end of shrinking.
    pub fn size(&self) -> String {
        let kept = |at: &&usize| self.witness.origins.iter().any(|origin| origin.operation == **at);
        let beside = self.explanation.bystanders.iter().filter(|at| !kept(at));
        let size = count(self.witness.origins.len() + beside.count(), "operation");
        if self.witness.minimal { size } else { format!("{size} (shrinking stopped early)") }
    }

    /// At most `limit` rows, and a remark if they are not all of the witness or not as recorded.
    pub fn some_rows(&self, limit: usize) -> (Vec<&Row<'a>>, Option<String>) {
        let mut rows: Vec<_> = self.rows.iter().collect();
        let culprit = self.witness.origins[self.witness.culprit].operation;
        keep_nearest(&mut rows, limit, |row| row.source, culprit, &self.explanation.arrows);
        let shown = |source: usize| rows.iter().any(|row| row.source == source);
        let more = self.witness.origins.iter().filter(|origin| !shown(origin.operation)).count();
        let remarks = [
            rows.iter().any(|row| row.simplified).then(|| "* Only a part of it matters.".into()),
            (more > 0).then(|| format!("Not shown: {} of the witness.", count(more, "operation"))),
        ];
        let remark = remarks.into_iter().flatten().reduce(|a, b| format!("{a} {b}"));
        (rows, remark)
    }
}

/// Keeps `limit` items in their order: those that the argument uses, then those near the culprit.
fn keep_nearest<T>(
    items: &mut Vec<T>,
    limit: usize,
    source: impl Fn(&T) -> usize,
    culprit: usize,
    arrows: &[Arrow],
) {
    let argued = |at| at == culprit || arrows.iter().any(|a| a.from == at || a.to == at);
    items.sort_by_cached_key(|item| (!argued(source(item)), source(item).abs_diff(culprit)));
    items.truncate(limit);
    items.sort_by_key(source);
}

impl<'a> Row<'a> {
    fn new(
        history: &'a History,
        source: usize,
        op: &'a Operation,
        tables: &'a History,
        culprit: usize,
    ) -> Self {
        let recorded = &history.operations[source];
        let client = client(history, recorded.process);
        let who = match label(&history.labels, recorded.node, 16) {
            node if node.is_empty() => format!("client {client}"),
            node => format!("client {client} on {node}"),
        };
        let cut = op.outcome == Outcome::Info && recorded.outcome != Outcome::Info;
        let mut notes = Vec::new();
        let whole = |history, op: &Operation| {
            arguments(history, &Operation { outcome: recorded.outcome, ..*op }, usize::MAX)
        };
        let simplified = whole(tables, op) != whole(history, recorded);
        if simplified {
            notes.push(format!("simplified from {}", arguments(history, recorded, 40)));
        }
        if cut {
            let outcome = outcome(recorded.outcome);
            notes.push(format!(
                "its reply ({outcome}) is not needed, so witness.jsonl has it as unknown"
            ));
        } else if recorded.outcome != Outcome::Mismatch && recorded.error != Id::NULL {
            notes.push(label(&history.labels, recorded.error, 100));
        }
        let (name, note) = (explain::name(recorded), notes.join("; "));
        let pending = recorded.done.position > history.operations[culprit].done.position;
        let acknowledged = cut && !pending && recorded.outcome == Outcome::Ok;
        let op = if acknowledged {
            Operation { outcome: Outcome::Ok, done: recorded.done, ..*op }
        } else {
            *op
        };
        Row {
            source,
            op,
            tables,
            recorded,
            history,
            name,
            who,
            note,
            culprit: source == culprit,
            simplified,
            pending,
        }
    }

    /// What it asked and what came back, with values of about `limit` characters.
    pub fn detail(&self, limit: usize) -> String {
        let arguments = match arguments(self.tables, &self.op, limit) {
            whole if !self.simplified => whole,
            // All that is left of this read is what it lacks.
            _ if self.op.action == Action::Read(Id::NULL) => {
                arguments(self.history, self.recorded, limit) + " *"
            }
            part => part + " *",
        };
        let remark = match self.op.outcome {
            Outcome::Ok if arguments.is_empty() => "ok",
            Outcome::Ok => return arguments,
            Outcome::Info if self.pending => "no reply yet",
            Outcome::Info if self.recorded.outcome != Outcome::Info => "reply not needed",
            other => outcome(other),
        };
        if arguments.is_empty() { remark.into() } else { format!("{arguments}, {remark}") }
    }

    /// The lines of its invocation and completion in the source.
    pub fn lines(&self) -> String {
        match (self.recorded.call.line, self.recorded.done.line) {
            (call, done) if done == 0 || done == call => call.to_string(),
            (call, done) => format!("{call}, {done}"),
        }
    }
}

/// An outcome in one word.
pub fn outcome(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Ok => "ok",
        Outcome::Mismatch => "mismatch",
        Outcome::Fail => "failed",
        Outcome::Info => "unknown",
    }
}

/// The values that `op` sent or got, each of about `limit` characters.
pub fn arguments(history: &History, op: &Operation, limit: usize) -> String {
    let value = |id| match id {
        Id::NULL => "absent".to_owned(),
        // Asking for a long string's JSON would keep a copy of it.
        id => match history.values.string(id) {
            Some(text) => format!("\"{}\"", short(text, limit.saturating_sub(2))),
            None => short(history.values.json(id), limit),
        },
    };
    let answered = op.outcome == Outcome::Ok;
    match op.action {
        Action::Read(seen) if answered => format!("got {}", value(seen)),
        Action::Write(new) => format!("put {}", value(new)),
        Action::Append(tail) => format!("add {}", value(tail)),
        Action::Cas { expected, new } => format!("{} → {}", value(expected), value(new)),
        Action::Read(_) | Action::Delete | Action::Acquire | Action::Release => String::new(),
        Action::Txn { start, end } => {
            let key = |id| label(&history.keys, id, limit);
            let step = |access: &Access| match *access {
                Access::Read(k, seen) if answered => format!("got {}={}", key(k), value(seen)),
                Access::Read(k, _) => format!("get {}", key(k)),
                Access::Write(k, new) => format!("put {}={}", key(k), value(new)),
            };
            let steps: Vec<_> =
                history.accesses[start as usize..end as usize].iter().map(step).collect();
            some_of(&steps, limit / 4)
        }
    }
}

/// The keys that `op` touches.
pub fn keys_of<'a>(history: &'a History, op: &Operation) -> impl Iterator<Item = Id> + use<'a> {
    let (own, accesses) = match op.action {
        Action::Txn { start, end } => (None, &history.accesses[start as usize..end as usize]),
        _ => (Some(op.key), &[][..]),
    };
    let key = |access: &Access| match *access {
        Access::Read(key, _) | Access::Write(key, _) => key,
    };
    own.into_iter().chain(accesses.iter().map(key))
}

fn touched(history: &History) -> Vec<Id> {
    let mut keys: Vec<_> = history.operations.iter().flat_map(|op| keys_of(history, op)).collect();
    keys.sort_unstable();
    keys.dedup();
    keys
}

/// "key k0" or "keys x, y"; empty where there is one nameless object.
pub fn keys(history: &History, ids: &[Id]) -> String {
    let named = ids.iter().filter(|&&id| id != Id::NULL);
    let names: Vec<_> = named.map(|&id| label(&history.keys, id, 40)).collect();
    match names.len() {
        0 => String::new(),
        1 => format!("key {}", names[0]),
        _ => format!("keys {}", some_of(&names, 3)),
    }
}

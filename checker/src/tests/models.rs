//! A user's model gets the same verdicts as the built-in one, whatever it promises.

use linchpin_histories::{Action, History, Id, Outcome};

use super::naive::Naive;
use super::random::{EVERYTHING, Shape};
use super::{seeds, show, shrinks};
use crate::{Model, Options, ReturnsEarly, Role, Timed, Verdict, check_model};

/// One string, with an operation of every role.
struct Text<'h> {
    history: &'h History,
    tells_roles: bool,
}

impl Model for Text<'_> {
    type State = String;
    type Operation = (Action, Outcome);

    fn initial(&self) -> String {
        String::new()
    }

    fn step(&self, state: &String, operation: &(Action, Outcome)) -> Option<String> {
        let text = |id: Id| self.history.values.string(id).unwrap_or_default();
        match *operation {
            (Action::Read(_), Outcome::Info) => Some(state.clone()),
            (Action::Read(seen), _) => (state == text(seen)).then(|| state.clone()),
            (Action::Cas { expected, .. }, Outcome::Mismatch) => {
                (state != text(expected)).then(|| state.clone())
            }
            (Action::Cas { expected, new }, _) => {
                (state == text(expected)).then(|| text(new).into())
            }
            (Action::Write(new), _) => Some(text(new).into()),
            (Action::Append(suffix), _) => Some(state.clone() + text(suffix)),
            _ => Some(String::new()),
        }
    }

    fn role(&self, operation: &(Action, Outcome)) -> Role {
        match operation {
            _ if !self.tells_roles => Role::Update,
            (Action::Read(_), _) | (_, Outcome::Mismatch) => Role::Observer,
            (Action::Write(_) | Action::Delete, _) => Role::Overwrite,
            (Action::Append(_), _) => Role::Total,
            _ => Role::Update,
        }
    }
}

fn timed(history: &History) -> Vec<Timed<(Action, Outcome)>> {
    let operations = history.operations.iter().map(|op| Timed {
        operation: (op.action, op.outcome),
        call: op.call.position.into(),
        done: (op.outcome != Outcome::Info).then_some(op.done.position.into()),
    });
    operations.collect()
}

#[test]
fn verdicts_agree_with_the_naive_checker() {
    let (mix, mut invalid) = (&EVERYTHING[..EVERYTHING.len() - 1], 0);
    for seed in seeds(2000) {
        let history = Shape { operations: 10, ..Shape::small(mix, seed) }.history(seed);
        let model = Text { history: &history, tells_roles: seed % 4 > 0 };
        let options = Options { shrink: shrinks(seed), ..Options::default() };
        let report = check_model(&model, &timed(&history), &options).unwrap();
        let is_valid = Naive::appending(&history).is_linearizable();
        assert_eq!(
            (report.verdict != Verdict::Violation, report.limit),
            (is_valid, None),
            "{}",
            show(&history)
        );
        invalid += u64::from(!is_valid);
    }
    println!("a user's model: {} histories, {invalid} invalid", seeds(2000).end);
    assert!((35..65).contains(&(100 * invalid / seeds(2000).end)));
}

#[test]
fn equal_times_overlap_and_time_never_runs_backward() {
    let mut history = History::default();
    let value = history.values.intern("\"a\"");
    let verdict = |read: (u64, u64)| {
        let timed = |action, (call, done)| Timed {
            operation: (action, Outcome::Ok),
            call,
            done: Some(done),
        };
        let operations = [timed(Action::Write(value), (5, 5)), timed(Action::Read(Id::NULL), read)];
        let model = Text { history: &history, tells_roles: true };
        check_model(&model, &operations, &Options::default()).map(|report| report.verdict)
    };
    assert_eq!(verdict((5, 6)), Ok(Verdict::Linearizable));
    assert_eq!(verdict((6, 6)), Ok(Verdict::Violation));
    assert_eq!(verdict((7, 6)), Err(ReturnsEarly(1)));
}

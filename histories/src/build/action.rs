//! What each operation's `value` must look like, on its invocation and on its `ok`.

use super::{Builder, Oddity, intern, is_null};
use crate::canonical::{elements, exactly};
use crate::error::excerpt;
use crate::record::Verb;
use crate::{Access, Action, History, Id, Operation};

/// Reads shorter than this are not worth remembering as the start of later ones.
const LONG_READ_BYTES: usize = 48;

impl Builder {
    /// What an invocation asks for.
    #[inline]
    pub(super) fn action(&mut self, verb: Verb, key: &str, value: &str) -> Result<Action, String> {
        let values = &mut self.history.values;
        Ok(match verb {
            Verb::Read if value.starts_with("[[") && steps(None, value).is_ok() => {
                return Err("this read holds the steps of a transaction; set `f` to txn on it \
                            and on the writes of that kind"
                    .into());
            }
            Verb::Read => Action::Read(Id::NULL),
            Verb::Write if value.is_empty() => {
                return Err("the write has no `value`; put what it writes there".into());
            }
            Verb::Write => Action::Write(intern(values, value)),
            Verb::Delete => Action::Delete,
            Verb::Cas => {
                let [expected, new] = exactly(value).ok_or_else(|| {
                    format!("the `value` of a cas must be [expected, new], not {}", shown(value))
                })?;
                Action::Cas { expected: intern(values, expected), new: intern(values, new) }
            }
            Verb::Append if value.starts_with('"') => Action::Append(values.intern(value)),
            Verb::Append => {
                let value = shown(value);
                return Err(format!("the `value` of an append must be a string, not {value}"));
            }
            Verb::Txn => self.transaction((!is_null(key)).then_some(key), value)?,
            Verb::Acquire => Action::Acquire,
            Verb::Release => Action::Release,
        })
    }

    fn transaction(&mut self, scope: Option<&str>, value: &str) -> Result<Action, String> {
        let History { accesses, keys, values, .. } = &mut self.history;
        let start = accesses.len() as u32;
        let (scope, steps) = steps(scope, value)?;
        for (verb, key, value) in steps {
            let key = match scope {
                Some(scope) => keys.intern(&format!("[{scope},{key}]")),
                None => keys.intern(key),
            };
            accesses.push(match verb {
                Verb::Read => Access::Read(key, Id::NULL),
                _ => Access::Write(key, intern(values, value)),
            });
        }
        let end = accesses.len().try_into().map_err(|_| "too many steps; split the history")?;
        Ok(Action::Txn { start, end })
    }

    /// Takes what an `ok` says about the operation at `at`. Arguments stay as invoked.
    #[inline]
    pub(super) fn take_result(
        &mut self,
        at: usize,
        scope: Option<&str>,
        value: &str,
        line: u32,
    ) -> Result<(), String> {
        let Operation { action, key, .. } = self.history.operations[at];
        let values = &self.history.values;
        let unchanged = match action {
            Action::Read(_) => {
                self.history.operations[at].action = Action::Read(self.seen(key, value, line));
                true
            }
            Action::Txn { start, end } => return self.take_reads(start, end, scope, value),
            _ if is_null(value) => true,
            Action::Write(Id::NULL) => {
                return Err("the write was invoked with null and completes with a value; put \
                            what it writes on the invocation too"
                    .into());
            }
            Action::Cas { .. } | Action::Acquire | Action::Release if value == "false" => {
                return Err("an `ok` with the value false is ambiguous; record a refusal as \
                            `fail`, with the `error` \"mismatch\" if a compare saw another value"
                    .into());
            }
            Action::Write(id) | Action::Append(id) => values.names(id, value),
            Action::Cas { expected, new } => exactly(value)
                .is_some_and(|[a, b]| values.names(expected, a) && values.names(new, b)),
            Action::Delete | Action::Acquire | Action::Release => true,
        };
        if !unchanged {
            let text = "this `ok` has another `value` than its invocation; the invocation's counts";
            self.warn(Oddity::ChangedArguments, line, text);
        }
        Ok(())
    }

    #[inline]
    fn seen(&mut self, key: Id, value: &str, line: u32) -> Id {
        if value.is_empty() {
            let text = "this read's `ok` has no `value`, which means that the key was absent";
            self.warn(Oddity::ReadWithoutValue, line, text);
        }
        if value.len() < LONG_READ_BYTES {
            return intern(&mut self.history.values, value);
        }
        let latest = self.long_reads.entry(key).or_default();
        *latest = self.history.values.intern_near(value, *latest);
        *latest
    }

    fn take_reads(
        &mut self,
        start: u32,
        end: u32,
        scope: Option<&str>,
        value: &str,
    ) -> Result<(), String> {
        let History { accesses, keys, values, .. } = &mut self.history;
        let invoked = &mut accesses[start as usize..end as usize];
        if is_null(value) && invoked.iter().all(|access| matches!(access, Access::Write(..))) {
            return Ok(());
        }
        let differs = "the `ok` of a txn must list the steps of its invocation, in the same \
                       order, with the values read filled in";
        let (scope, steps) = steps(scope, value).map_err(|_| differs)?;
        if steps.len() != invoked.len() {
            return Err(differs.into());
        }
        for (access, (verb, key, value)) in invoked.iter_mut().zip(steps) {
            let is_key = |id: Id| match scope {
                Some(scope) => exactly(keys.json(id)) == Some([scope, key]),
                None => keys.names(id, key),
            };
            match (access, verb) {
                (Access::Read(id, seen), Verb::Read) if is_key(*id) => {
                    *seen = intern(values, value);
                }
                (Access::Write(id, written), Verb::Write)
                    if is_key(*id) && values.names(*written, value) => {}
                _ => return Err(differs.into()),
            }
        }
        Ok(())
    }
}

/// A read or a write, its key and its value.
type Step<'a> = (Verb, &'a str, &'a str);

/// The scope of a transaction's keys, which is its `key` or that of its tuple, and its steps.
fn steps<'a>(
    key: Option<&'a str>,
    value: &'a str,
) -> Result<(Option<&'a str>, Vec<Step<'a>>), String> {
    // A step starts with a string, so a second element that starts with a list is no step.
    let (scope, list) = match exactly(value) {
        Some([scope, list]) if list.starts_with("[[") => (Some(scope), list),
        _ => (key, value),
    };
    if key.is_some() && key != scope {
        return Err("this txn has one `key` and another in its tuple; keep one of them".into());
    }
    let wrong = |found: &str| {
        format!(
            "a txn is a list of [\"r\", key, value] and [\"w\", key, value]; no model covers {}",
            shown(found)
        )
    };
    let step = |step| {
        let [verb, key, value] = exactly(step)?;
        let verb = Verb::named(verb).filter(|verb| matches!(verb, Verb::Read | Verb::Write))?;
        Some((verb, key, value))
    };
    let list = elements(list).ok_or_else(|| wrong(list))?;
    Ok((scope, list.map(|text| step(text).ok_or_else(|| wrong(text))).collect::<Result<_, _>>()?))
}

fn shown(value: &str) -> String {
    if value.is_empty() { "nothing".into() } else { excerpt(value) }
}

//! Checking a whole history: its parts in parallel, then witnesses for the earliest violations.

use std::cell::Cell;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use linchpin_histories::History;
use rayon::prelude::*;

use crate::budget::{Budget, Stop};
use crate::case::Case;
use crate::decide::{Refutation, decide};
use crate::store::{Lock, PARALLEL_FROM, Part, Source, Store};
use crate::{Limit, Options, Phase, Progress, Report, Undecided, Verdict, Violation, shrink};

/// The effort for each part in the first round, beside some for each operation.
const FIRST_EFFORT: u64 = 200_000;
/// The effort for counting further violations in parts that have one: less for short histories.
const COUNT_EFFORT: RangeInclusive<u64> = 60_000..=1_000_000;
/// For each operation: its row in the source, and its copy in the part being decided.
const SOURCE_BYTES: usize = 64;
/// The most parts that get witnesses.
const MOST_SHRUNK: usize = 100;

/// Decides whether `history` is linearizable, and shrinks its violations to witnesses.
///
/// The model follows from the operations. A pass has had its order replayed, and a witness has
/// been put to an exhaustive search, both by code that shares nothing with the fast search.
pub fn check(history: &History, options: &Options) -> Report {
    let start = Instant::now();
    let source = Source::new(history, &options.initial);
    let deadline = start.checked_add(options.time_limit);
    let memory = options.memory_limit.saturating_sub(SOURCE_BYTES * history.operations.len());
    let job = Job { source: &source, options, deadline, memory, passed: 0.into(), spent: 0.into() };
    let (failures, mut stopped) = job.decide_all();
    let check_time = start.elapsed();

    let violations = job.describe_all(failures, &mut stopped);
    let undecided = stopped.into_iter().map(|(part, limit)| Undecided {
        keys: source.store(part).keys(),
        operations: part.operations,
        limit,
    });
    let undecided: Vec<_> = undecided.collect();
    let verdict = match (violations.is_empty(), undecided.is_empty() && source.is_tested) {
        (false, _) => Verdict::Violation,
        (true, true) => Verdict::Linearizable,
        (true, false) => Verdict::Inconclusive,
    };
    Report { verdict, violations, undecided, check_time, shrink_time: start.elapsed() - check_time }
}

struct Job<'a> {
    source: &'a Source<'a>,
    options: &'a Options,
    deadline: Option<Instant>,
    memory: usize,
    /// Operations, for the progress hook.
    passed: AtomicU64,
    /// Effort.
    spent: AtomicU64,
}

/// A part that is not linearizable.
struct Failure<'a> {
    part: Part,
    refutation: Refutation<Store<'a>>,
    /// Its return and its subscript: a guess at the culprit.
    suspect: (u32, usize),
}

/// A built-in model: a store with one set of weakenings or another.
pub(crate) trait BuiltIn<'a>: Case {
    fn wrap(store: Store<'a>) -> Self;
    fn unwrap(self) -> Store<'a>;
}

impl<'a> BuiltIn<'a> for Store<'a> {
    fn wrap(store: Store<'a>) -> Self {
        store
    }

    fn unwrap(self) -> Store<'a> {
        self
    }
}

impl<'a> BuiltIn<'a> for Lock<'a> {
    fn wrap(store: Store<'a>) -> Self {
        Lock(store)
    }

    fn unwrap(self) -> Store<'a> {
        self.0
    }
}

impl<'a> Job<'a> {
    /// Works in rounds of growing effort, so that a hard part cannot starve the others.
    fn decide_all(&self) -> (Vec<Failure<'a>>, Vec<(Part, Limit)>) {
        let (mut failures, mut stopped) = (Vec::new(), Vec::new());
        let (mut parts, mut scale) = (self.source.parts(), 1u64);
        let mut is_shared = self.source.history.operations.len() >= PARALLEL_FROM;
        while !parts.is_empty() {
            let threads = if is_shared { rayon::current_num_threads().min(parts.len()) } else { 1 };
            let is_last = parts.len() == 1 && failures.is_empty();
            let work = |&part: &Part| {
                let effort = (FIRST_EFFORT + 64 * part.operations as u64).saturating_mul(scale);
                let effort = if is_last { u64::MAX } else { effort };
                let budget = Budget::new(self.deadline, self.memory / threads, effort);
                match part.is_lock() {
                    true => self.decide::<Lock>(part, budget),
                    false => self.decide::<Store>(part, budget),
                }
            };
            let answers: Vec<_> = match threads {
                1 => parts.iter().map(work).collect(),
                _ => parts.par_iter().map(work).collect(),
            };
            is_shared = true;
            for (part, answer) in std::mem::take(&mut parts).into_iter().zip(answers) {
                match answer {
                    Ok(failure) => failures.extend(failure.map(|failure| *failure)),
                    Err(Stop::Effort) => parts.push(part),
                    Err(Stop::Limit(Limit::Memory)) if threads > 1 => {
                        is_shared = false;
                        parts.push(part);
                    }
                    Err(Stop::Limit(limit)) => stopped.push((part, limit)),
                }
            }
            if !failures.is_empty() {
                stopped.extend(parts.drain(..).map(|part| (part, Limit::Settled)));
            }
            scale = scale.saturating_mul(8);
        }
        (failures, stopped)
    }

    fn decide<C: BuiltIn<'a>>(
        &self,
        part: Part,
        budget: Budget,
    ) -> Result<Option<Box<Failure<'a>>>, Stop> {
        let counted = Cell::new(0);
        let count = |passed: usize| {
            let more = (passed as u64).wrapping_sub(counted.replace(passed as u64));
            let done = self.passed.fetch_add(more, Relaxed).wrapping_add(more);
            self.tell(Phase::Check, done, self.source.history.operations.len());
        };
        let mut budget = budget.watched_by(&count);
        budget.spend(0)?;
        let case = C::wrap(self.source.store(part));
        let answer = decide(&case, &mut budget);
        self.spent.fetch_add(budget.spent(), Relaxed);
        count(if answer.is_ok() { part.operations } else { 0 });
        Ok(answer?.map(|Refutation { times, weakening }| {
            let near = case.spans().iter().filter(|span| times.contains(&span.done));
            let suspect = near.map(|span| (span.done, span.source as usize)).max();
            let suspect = suspect.unwrap_or((0, case.spans()[0].source as usize));
            let refutation = Refutation { times, weakening: weakening.map(C::unwrap) };
            Box::new(Failure { part, refutation, suspect })
        }))
    }

    /// Gives the violations, the earliest first.
    fn describe_all(
        &self,
        mut failures: Vec<Failure<'a>>,
        stopped: &mut Vec<(Part, Limit)>,
    ) -> Vec<Violation> {
        failures.sort_by_key(|failure| failure.suspect);
        let budget = |effort| Budget::new(self.deadline, self.memory, effort);
        let counting = 20 * self.source.history.operations.len() as u64;
        let counting = counting.clamp(*COUNT_EFFORT.start(), *COUNT_EFFORT.end());
        let mut budgets = [budget(shrink::EFFORT + self.spent.load(Relaxed)), budget(counting)];
        let (total, mut violations) = (failures.len(), Vec::new());
        for (rank, failure) in failures.into_iter().enumerate() {
            let (part, culprit) = (failure.part, failure.suspect.1);
            let has_room = rank == 0 || (rank < MOST_SHRUNK && budgets[0].spend(0).is_ok());
            if !(self.options.shrink && has_room) {
                let keys = self.source.store(part).keys();
                violations.push(Violation { keys, culprit, witness: None });
                continue;
            }
            self.tell(Phase::Shrink, rank as u64, total);
            let described = match part.is_lock() {
                true => self.describe::<Lock>(failure, &mut budgets),
                false => self.describe::<Store>(failure, &mut budgets),
            };
            match described {
                Ok(found) => violations.extend(found),
                Err(limit) => stopped.push((part, limit)),
            }
        }
        let operations = &self.source.history.operations;
        violations.sort_by_key(|violation| operations[violation.culprit].done.position);
        violations
    }

    fn describe<C: BuiltIn<'a>>(
        &self,
        Failure { part, refutation, .. }: Failure<'a>,
        [shrinking, counting]: &mut [Budget; 2],
    ) -> Result<Vec<Violation>, Limit> {
        let store = self.source.store(part);
        let (keys, case) = (store.keys(), C::wrap(store));
        let weakening = refutation.weakening.map(C::wrap);
        let first =
            shrink::earliest(&case, Refutation { times: refutation.times, weakening }, shrinking)?;
        let later = shrink::later(&case, first.culprit().1, counting);
        let violation = |shrunk: shrink::Shrunk<C>| {
            let culprit = shrunk.culprit().0;
            let witness = shrunk.case.unwrap().witness(culprit, shrunk.is_minimal);
            Violation { keys: keys.clone(), culprit, witness: Some(witness) }
        };
        Ok([first].into_iter().chain(later).map(violation).collect())
    }

    fn tell(&self, phase: Phase, done: u64, total: usize) {
        if let Some(hook) = &self.options.progress {
            hook(Progress { phase, done, total: total as u64 });
        }
    }
}

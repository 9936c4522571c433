//! Limits on time, memory and effort.
//!
//! *Effort* counts work, in units of roughly one configuration built. Unlike time it is the same
//! on every machine, so every choice that shapes a witness goes by effort.

use std::time::Instant;

use crate::Limit;

/// Effort between two looks at the clock.
const CLOCK_EVERY: u64 = 512;

/// Why work ended without an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    /// The effort allowed for this try is spent.
    Effort,
    /// More effort would not help.
    Limit(Limit),
}

/// What one thread may still use.
pub(crate) struct Budget<'a> {
    deadline: Option<Instant>,
    memory: usize,
    spent: u64,
    allowed: u64,
    clock_at: u64,
    progress: Option<&'a dyn Fn(usize)>,
}

impl<'a> Budget<'a> {
    pub fn new(deadline: Option<Instant>, memory: usize, allowed: u64) -> Self {
        Budget { deadline, memory, spent: 0, allowed, clock_at: 0, progress: None }
    }

    #[cfg(test)]
    pub fn unlimited() -> Self {
        Budget::new(None, usize::MAX, u64::MAX)
    }

    /// Has `progress` told how many operations the outermost search has passed.
    pub fn watched_by(self, progress: &'a dyn Fn(usize)) -> Self {
        Budget { progress: Some(progress), ..self }
    }

    pub fn passed(&self, operations: usize) {
        self.progress.inspect(|progress| progress(operations));
    }

    pub fn spent(&self) -> u64 {
        self.spent
    }

    #[inline]
    pub fn spend(&mut self, effort: usize) -> Result<(), Stop> {
        self.spent += effort as u64;
        if self.spent >= self.clock_at {
            if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Err(Stop::Limit(Limit::Time));
            }
            self.clock_at = self.spent + CLOCK_EVERY;
        }
        if self.spent > self.allowed { Err(Stop::Effort) } else { Ok(()) }
    }

    /// Fails unless `bytes` more may be in use.
    pub fn fits(&self, bytes: usize) -> Result<(), Stop> {
        if bytes > self.memory { Err(Stop::Limit(Limit::Memory)) } else { Ok(()) }
    }

    /// Runs `work` while the caller holds `bytes`.
    pub fn holding<T>(
        &mut self,
        bytes: usize,
        work: impl FnOnce(&mut Self) -> Result<T, Stop>,
    ) -> Result<T, Stop> {
        self.fits(bytes)?;
        self.memory -= bytes;
        let result = work(self);
        self.memory += bytes;
        result
    }

    /// Gives `work` its own `effort`, however much has been spent.
    pub fn overdraw<T>(&mut self, effort: u64, work: impl FnOnce(&mut Budget) -> T) -> T {
        let mut own = Budget::new(self.deadline, self.memory, effort);
        let result = work(&mut own);
        self.spent += own.spent;
        result
    }

    /// Gives `work` at most `effort`. Gives `None` if that, or the memory, was not enough.
    pub fn attempt<T>(
        &mut self,
        effort: u64,
        work: impl FnOnce(&mut Self) -> Result<T, Stop>,
    ) -> Result<Option<T>, Stop> {
        let (allowed, progress) = (self.allowed, self.progress.take());
        self.allowed = allowed.min(self.spent.saturating_add(effort));
        let result = work(self);
        (self.allowed, self.progress) = (allowed, progress);
        match result {
            Err(Stop::Effort | Stop::Limit(Limit::Memory)) => self.spend(0).map(|()| None),
            other => other.map(Some),
        }
    }
}

//! The campaign at work: keeps its jobs busy until the time is up, and its outputs fresh.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Sender};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use linchpin_report::Ending;
use tokio_util::sync::CancellationToken;

use super::home::Home;
use super::matrix::Cell;
use super::progress::Progress;
use super::schedule::Schedule;
use super::{Budget, record, tidy};

const TICK: Duration = Duration::from_millis(100);
/// A kill gives back at most this much of the time that was used.
const SAVE_EVERY: Duration = Duration::from_secs(1);
const PUBLISH_EVERY: Duration = Duration::from_secs(20);
/// Less time than this is not worth a cluster, unless runs are meant to be so short.
const SHORTEST_RUN: Duration = Duration::from_secs(5);

/// A run's folder, and whether its files could be put away.
type Done = (PathBuf, Result<()>);

/// One sitting of a campaign, from its start or resumption to its end or interruption.
pub struct Night<'a> {
    home: &'a mut Home,
    cells: &'a [Cell],
    budget: &'a Budget,
    schedule: Schedule,
    stop: CancellationToken,
    progress: Progress,
    /// The runs under way, with their descriptions.
    running: BTreeMap<PathBuf, String>,
    /// The time that earlier sittings used.
    earlier: Duration,
    began: Instant,
    paused_until: Instant,
    is_over: bool,
    saved: Instant,
    published: Instant,
    has_news: bool,
}

impl<'a> Night<'a> {
    /// Goes on after the runs that `home` holds.
    pub fn new(
        home: &'a mut Home,
        cells: &'a [Cell],
        budget: &'a Budget,
        interrupt: &CancellationToken,
    ) -> Night<'a> {
        let earlier =
            Duration::try_from_secs_f64(home.campaign.parts[0].seconds).unwrap_or_default();
        let now = Instant::now();
        Night {
            schedule: Schedule::new(&home.campaign, budget.shard, budget.runs, &home.runs),
            progress: Progress::new(home, earlier, budget.time),
            home,
            cells,
            budget,
            stop: interrupt.child_token(),
            running: BTreeMap::new(),
            earlier,
            began: now,
            paused_until: now,
            is_over: false,
            saved: now,
            published: now,
            has_news: false,
        }
    }

    /// Returns when no run is under way any more. An error stops them all in good order first.
    pub fn work(mut self) -> Result<()> {
        self.home.campaign.parts[0].finished = false;
        // Pruning comes first, since it may be what makes room on a full disk.
        self.prune()?;
        let passes =
            self.home.runs.iter().filter(|run| run.ending == Ending::Pass && run.has_report);
        for run in passes {
            tidy::compress(&self.home.path.join(&run.folder))?;
        }
        self.home.publish()?;
        let (sender, receiver) = mpsc::channel::<Done>();
        let mut outcome = Ok(());
        thread::scope(|scope| {
            while !(self.running.is_empty() && (self.is_over || self.stop.is_cancelled())) {
                let done = receiver.recv_timeout(TICK).ok();
                let collected = done.map_or(Ok(()), |(dir, made)| self.collect(&dir, made));
                let step =
                    collected.and_then(|()| self.launch(scope, &sender)).and_then(|()| self.tick());
                if step.is_err() && outcome.is_ok() {
                    outcome = step;
                    self.stop.cancel();
                }
            }
        });
        self.home.campaign.parts[0].seconds = self.spent().as_secs_f64();
        self.home.campaign.parts[0].finished = !self.stop.is_cancelled();
        outcome
    }

    fn spent(&self) -> Duration {
        self.earlier + self.began.elapsed()
    }

    /// Starts a run for each job that is free.
    fn launch<'s>(&mut self, scope: &'s Scope<'s, '_>, sender: &Sender<Done>) -> Result<()> {
        let time = self.budget.time.saturating_sub(self.spent()).min(self.budget.run_time);
        self.is_over |= time < SHORTEST_RUN.min(self.budget.run_time / 2);
        let is_open =
            !self.is_over && !self.stop.is_cancelled() && Instant::now() >= self.paused_until;
        while is_open && self.running.len() < self.budget.jobs {
            let Some((seed, setup)) = self.schedule.next() else {
                self.is_over = true;
                break;
            };
            let (cell, dir) = (&self.cells[setup], record::create(&self.home.path, seed)?);
            let flags = cell.flags.clone().with("seed", seed.to_string()).lasting(time);
            self.running.insert(dir.clone(), format!("seed {seed}: {}", cell.setup.name));
            let (stop, sender) = (self.stop.clone(), sender.clone());
            scope.spawn(move || {
                let made = std::panic::catch_unwind(|| record::make(&flags, &dir, &stop));
                let fault = |_| Err(anyhow::anyhow!("a fault in linchpin; please report it"));
                let _ = sender.send((dir, made.unwrap_or_else(fault)));
            });
        }
        Ok(())
    }

    /// Takes in a run that has ended.
    fn collect(&mut self, dir: &Path, made: Result<()>) -> Result<()> {
        self.running.remove(dir);
        let run = record::read(&self.home.campaign, dir)?;
        let run = run.with_context(|| format!("{} is gone", dir.display()))?;
        self.paused_until = Instant::now() + self.schedule.ended(run.setup, run.ending);
        self.home.runs.push(run.clone());
        self.has_news = true;
        self.progress.ended(self.home, &run);
        let full = run.symptoms.iter().find(|symptom| record::is_full_disk(symptom));
        ensure!(full.is_none(), "{}", full.map_or("", |symptom| &symptom.detail));
        made.and(self.prune())
    }

    /// Prunes all but the latest passing runs.
    fn prune(&mut self) -> Result<()> {
        let Home { path, runs, .. } = &mut *self.home;
        let whole = runs.iter_mut().filter(|run| run.ending == Ending::Pass && run.has_report);
        let mut whole = Vec::from_iter(whole);
        whole.sort_by_key(|run| std::cmp::Reverse(run.seed));
        for run in whole.into_iter().skip(self.budget.keep) {
            tidy::prune(&path.join(&run.folder))?;
            run.has_report = false;
        }
        Ok(())
    }

    fn tick(&mut self) -> Result<()> {
        let spent = self.spent();
        let made = self.home.runs.iter().filter(|run| run.ending != Ending::CutOff).count();
        let by_runs = self.budget.runs.map_or(0.0, |runs| made as f64 / runs as f64);
        let done = spent.div_duration_f64(self.budget.time).max(by_runs);
        self.progress.show(spent, done, &Vec::from_iter(self.running.values().cloned()));
        self.home.campaign.parts[0].seconds = spent.as_secs_f64();
        if self.has_news && self.published.elapsed() >= PUBLISH_EVERY {
            (self.has_news, self.published) = (false, Instant::now());
            self.home.publish()?;
        } else if self.saved.elapsed() >= SAVE_EVERY {
            self.saved = Instant::now();
            self.home.save()?;
        }
        Ok(())
    }
}

//! Groups the symptoms of many runs, so that one bug reads as one finding.
//!
//! A bug shows under several faults, so all hits of one anomaly in one store belong together. It
//! also shows as several anomalies, so those that mostly come in the same episode are joined. This
//! is a guess at causes: a finding therefore keeps each anomaly and episode, with a run to open.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::{Campaign, Run};
use crate::text::{capital, count, printable, short, some_of};
use crate::{Ending, Recipe, Symptom};

/// A symptom, and the run that showed it.
pub type Hit<'a> = (&'a Run, &'a Symptom);

/// What is probably one fault in one store.
pub struct Finding<'a> {
    pub(super) store: &'a str,
    /// Never empty. The best example is first.
    pub(super) hits: Vec<Hit<'a>>,
    /// How many runs could have shown it.
    pub(super) chances: usize,
}

/// The hits of a finding that have their name and their episode in common.
pub struct Form<'a> {
    pub name: &'a str,
    pub episode: Option<&'a str>,
    pub hits: usize,
    pub example: &'a Run,
}

/// The gravest first. Among equals, every store's commonest comes before any store's second, so that
/// one with many symptoms hides no other.
pub fn group<'a>(campaign: &'a Campaign, runs: &[&'a Run]) -> Vec<Finding<'a>> {
    let store_of = |run: &Run| campaign.setups[run.setup].store.as_str();
    let mut by_name: BTreeMap<_, Vec<Hit>> = BTreeMap::new();
    for &run in runs.iter().filter(|run| run.ending != Ending::CutOff) {
        for symptom in &run.symptoms {
            let key = (Reverse(symptom.kind), store_of(run), symptom.name.as_str());
            by_name.entry(key).or_default().push((run, symptom));
        }
    }
    let mut by_cause: BTreeMap<_, Vec<Hit>> = BTreeMap::new();
    for ((kind, store, name), hits) in by_name {
        let usual = commonest(hits.iter().filter_map(episode)).first().copied();
        let cause = usual.filter(|_| kind.0 == Ending::Violation).ok_or(name);
        by_cause.entry((kind, store, cause)).or_default().extend(hits);
    }
    let finding =
        |((Reverse(kind), store, _), mut hits): ((Reverse<Ending>, _, _), Vec<Hit<'a>>)| {
            hits.sort_by_key(|&(run, symptom)| {
                let size = symptom.operations.unwrap_or(usize::MAX);
                let earliness = symptom.episode.as_ref().map(|episode| episode.index);
                (recipe(run).is_none(), run.result.is_none(), size, earliness, run.seed)
            });
            // Three nodes that crash in one run are one hit.
            let mut seen = BTreeSet::new();
            hits.retain(|(run, _)| seen.insert(&run.folder));
            let could_show = |run: &Run| match kind {
                Ending::Error => run.ending != Ending::CutOff,
                _ => run.ending.has_tested(),
            };
            let chances =
                runs.iter().filter(|run| store_of(run) == store && could_show(run)).count();
            Finding { store, hits, chances }
        };
    let mut findings = Vec::from_iter(by_cause.into_iter().map(finding));
    findings.sort_by_key(|found| Reverse(found.hits.len()));
    let (mut ranks, mut ranked) = (BTreeMap::new(), BTreeMap::new());
    for found in findings {
        let rank = ranks.entry((found.kind(), found.store)).and_modify(|n| *n += 1).or_insert(0);
        ranked.insert((Reverse(found.kind()), *rank, found.store), found);
    }
    ranked.into_values().collect()
}

impl<'a> Finding<'a> {
    /// What it makes of a run.
    pub fn kind(&self) -> Ending {
        self.symptom().kind
    }

    /// The run to show: one with a recipe, or else the one with the smallest witness.
    pub fn example(&self) -> &'a Run {
        self.hits[0].0
    }

    /// Where the example's files are packed, relative to the campaign's folder.
    pub fn archive(&self) -> String {
        let run = self.example().folder.rsplit('/').next().unwrap_or_default();
        format!("findings/{}-{run}.tar.gz", self.kind().to_string().replace(' ', "-"))
    }

    pub(super) fn symptom(&self) -> &'a Symptom {
        self.hits[0].1
    }

    pub(super) fn recipe(&self) -> Option<&'a Recipe> {
        recipe(self.example()).filter(|_| self.example().ending == self.kind())
    }

    /// "Stale read, lost write".
    pub(super) fn title(&self) -> String {
        let names = commonest(self.hits.iter().map(|(_, symptom)| symptom.name.as_str()));
        capital(&some_of(&Vec::from_iter(names.iter().map(|name| short(name, 160))), 3))
    }

    pub(super) fn place(&self) -> String {
        short(self.store, 200)
    }

    /// "3 of 12 runs (25%)".
    pub(super) fn rate(&self) -> String {
        let (hits, percent) = (self.hits.len(), 100.0 * self.hit_rate());
        let digits = usize::from(percent < 1.0);
        format!("{hits} of {} ({percent:.digits$}%)", count(self.chances, "run"))
    }

    pub(super) fn hit_rate(&self) -> f64 {
        self.hits.len() as f64 / self.chances.max(1) as f64
    }

    /// The episodes that brought it about, the commonest first. Empty if none is known.
    pub(super) fn circumstances(&self) -> String {
        let names = commonest(self.hits.iter().filter_map(episode));
        some_of(&Vec::from_iter(names.iter().map(|name| short(name, 40))), 2)
    }

    /// "3 operations", or empty.
    pub(super) fn witness(&self) -> String {
        self.symptom().operations.map(|size| count(size, "operation")).unwrap_or_default()
    }

    /// The example's symptom, and the lines that it quotes. Both are printable.
    pub(super) fn story(&self) -> (String, Vec<String>) {
        let mut lines = self.symptom().detail.lines().map(|line| short(line, 600));
        (lines.next().unwrap_or_default(), lines.collect())
    }

    /// What to type, in the campaign's folder, to see it again.
    pub(super) fn commands(&self) -> Option<String> {
        let (run, result) = (&self.example().folder, self.example().result.as_ref()?);
        let replay = match self.recipe() {
            Some(_) => format!("# Play the recipe\nlinchpin replay {run} --recipe"),
            None => format!("# Find the faults that matter\nlinchpin replay {run} --minimize"),
        };
        Some(format!("{replay}\n# Run the same seed\n{}", printable(&result.command)))
    }

    /// The commonest first.
    pub(super) fn forms(&self) -> Vec<Form<'a>> {
        let mut forms = BTreeMap::new();
        for hit @ &(example, symptom) in &self.hits {
            let (name, episode) = (symptom.name.as_str(), episode(hit));
            forms
                .entry((name, episode))
                .or_insert(Form { name, episode, hits: 0, example })
                .hits += 1;
        }
        let mut forms = Vec::from_iter(forms.into_values());
        forms.sort_by_key(|form| Reverse(form.hits));
        forms
    }
}

fn recipe(run: &Run) -> Option<&Recipe> {
    run.result.as_ref()?.recipe.as_ref()
}

fn episode<'a>((_, symptom): &Hit<'a>) -> Option<&'a str> {
    symptom.episode.as_ref().map(|episode| episode.name.as_str())
}

/// Each name once, the commonest first.
fn commonest<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    names.for_each(|name| *counts.entry(name).or_default() += 1);
    let mut names = Vec::from_iter(counts.keys().copied());
    names.sort_by_key(|name| Reverse(counts[name]));
    names
}

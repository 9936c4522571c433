//! `summary.json`, for programs. docs/campaigns.md describes its fields.

use serde_json::{Value, json};

use super::{Finding, Run, Summary};

impl Summary<'_> {
    /// The content of `summary.json`.
    pub fn json(&self) -> Value {
        let campaign = self.campaign;
        let setups = campaign.setups.iter().zip(&self.coverage).map(|(setup, coverage)| {
            json!({"name": setup.name, "store": setup.store, "coverage": coverage})
        });
        let run = |run: &&Run| {
            json!({
                "seed": run.seed,
                "setup": campaign.setups[run.setup].name,
                "ending": run.ending,
                "verdict": run.result.as_ref().map(|result| result.verdict),
                "seconds": run.seconds,
                "folder": run.folder,
            })
        };
        json!({
            "format": super::Campaign::FORMAT,
            "verdict": self.verdict(),
            "ending": self.ending(),
            "seed": campaign.seed,
            "shards": campaign.shards,
            "parts": campaign.parts,
            "missing_shards": self.missing_shards(),
            "gaps": self.gaps(),
            "findings": Value::from_iter(self.findings.iter().map(finding)),
            "coverage": self.total,
            "setups": Value::from_iter(setups),
            "runs": Value::from_iter(self.runs.iter().map(run)),
        })
    }
}

fn finding(finding: &Finding) -> Value {
    let forms = finding.forms().into_iter().map(|form| {
        json!({"name": form.name, "episode": form.episode, "hits": form.hits, "example": form.example.folder})
    });
    let mut seeds = Vec::from_iter(finding.hits.iter().map(|(run, _)| run.seed));
    seeds.sort_unstable();
    json!({
        "kind": finding.kind(),
        "store": finding.store,
        "title": finding.title(),
        "detail": finding.symptom().detail,
        "hits": finding.hits.len(),
        "runs": finding.chances,
        "hit_rate": finding.hit_rate(),
        "seeds": seeds,
        "forms": Value::from_iter(forms),
        "example": finding.example().folder,
        "witness_operations": finding.symptom().operations,
        "recipe": finding.recipe(),
        "archive": finding.archive(),
    })
}

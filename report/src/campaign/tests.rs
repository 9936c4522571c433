use std::path::Path;

use super::*;
use crate::Occasion;

fn campaign(stores: &[&str]) -> Campaign {
    let setup = |store: &&str| Setup { store: store.to_string(), name: store.to_string() };
    let part = Part { shard: 1, started: String::new(), seconds: 60.0, finished: true };
    let setups = stores.iter().map(setup).collect();
    Campaign { format: 1, seed: 1, setups, shards: 1, merged: false, parts: vec![part] }
}

fn run(seed: u64, setup: usize, ending: Ending) -> Run {
    let folder = format!("runs/seed-{seed}");
    Run {
        seed,
        setup,
        folder,
        ending,
        symptoms: vec![],
        seconds: 1.0,
        result: None,
        has_report: false,
    }
}

fn hit(seed: u64, setup: usize, name: &str, episode: &str, operations: usize) -> Run {
    let symptom = Symptom {
        kind: Ending::Violation,
        name: name.into(),
        detail: format!("{name}\n{name}"),
        episode: Some(Occasion { index: 0, name: episode.into() }),
        operations: Some(operations),
    };
    Run { symptoms: vec![symptom], ..run(seed, setup, Ending::Violation) }
}

#[test]
fn two_hundred_hits_of_one_bug_are_one_finding() {
    let runs = Vec::from_iter((0..400).map(|seed| match seed % 8 {
        0 | 1 => hit(seed, 0, "stale read", "isolate", if seed == 81 { 3 } else { 5 }),
        2 => hit(seed, 0, "stale read", "pause", 4),
        3 => hit(seed, 0, "lost write", "isolate", 4),
        _ => run(seed, 0, Ending::Pass),
    }));
    let campaign = campaign(&["a"]);
    let summary = Summary::new(&campaign, &runs);
    let [finding] = &summary.findings[..] else { panic!("{}", summary.json()["findings"]) };
    assert_eq!(finding.title(), "Stale read, lost write");
    assert_eq!((finding.rate().as_str(), finding.example().seed), ("200 of 400 runs (50%)", 81));
    assert_eq!(Vec::from_iter(finding.forms().iter().map(|form| form.hits)), [100, 50, 50]);
    assert!(summary.terminal(Path::new("out")).lines().count() < 10);
}

#[test]
fn other_stores_and_unrelated_anomalies_stay_apart() {
    let runs = [
        hit(1, 0, "stale read", "isolate", 3),
        hit(2, 0, "write applied twice", "lag", 2),
        hit(3, 1, "stale read", "isolate", 3),
        run(4, 1, Ending::CutOff),
    ];
    let campaign = campaign(&["a", "b"]);
    let summary = Summary::new(&campaign, &runs);
    let found = summary.findings.iter().map(|finding| (finding.store, finding.chances));
    assert_eq!(Vec::from_iter(found), [("a", 2), ("b", 1), ("a", 2)]);
}

#[test]
fn only_a_whole_campaign_of_passes_is_a_pass() {
    let judge = |campaign: &Campaign, runs: &[Run]| {
        let summary = Summary::new(campaign, runs);
        let is_green =
            !summary.junit().contains("<error ") && !summary.junit().contains("<failure ");
        assert_eq!(is_green, summary.ending() == Ending::Pass);
        summary.ending()
    };
    let (whole, pass) = (campaign(&["a"]), || run(1, 0, Ending::Pass));
    assert_eq!(judge(&whole, &[pass(), run(2, 0, Ending::CutOff)]), Ending::Pass);
    assert_eq!(judge(&whole, &[pass(), run(2, 0, Ending::Crash)]), Ending::Crash);
    let mut stopped = whole.clone();
    stopped.parts[0].finished = false;
    let incomplete = Campaign { shards: 2, merged: true, ..whole.clone() };
    for campaign in [stopped, incomplete, campaign(&["a", "never run"])] {
        assert_eq!(judge(&campaign, &[pass()]), Ending::Inconclusive);
    }
    assert_eq!(judge(&whole, &[run(2, 0, Ending::CutOff)]), Ending::Inconclusive);
}

#[test]
fn what_a_store_says_stays_text() {
    let hostile = "<img src=x>\"\u{1b}[2J\u{0}]]>|";
    let (campaign, runs) = (campaign(&[hostile]), [hit(1, 0, hostile, hostile, 3)]);
    let summary = Summary::new(&campaign, &runs);
    let prose = summary.markdown().split("```").step_by(2).collect::<String>();
    for markup in [summary.page(&|_| None), summary.junit(), prose] {
        assert!(!markup.contains("<img") && !markup.contains(['\u{1b}', '\0']), "{markup}");
    }
    assert!(!summary.terminal(Path::new("out")).contains('\u{1b}'));
}

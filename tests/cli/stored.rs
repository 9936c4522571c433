//! A sample of each stored format. Never change one: it stands for the files that users have kept.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Ran, command, linchpin};

#[test]
fn the_first_native_format_still_opens() {
    let file = "tests/stored/history-1.jsonl";
    let ran = linchpin(&["check", "--json", file]);
    let summary = &ran.objects()[0];
    assert_eq!((ran.code, ran.stderr.as_str()), (1, ""));
    assert_eq!(summary["operations"], 14);
    assert_eq!(summary["violations"], json!([{"keys": ["late"], "line": 30, "witness": 2}]));
    let again = linchpin(&["convert", file, "--to", "jsonl"]).stdout;
    assert_eq!(again, include_str!("../stored/history-1.jsonl"));
}

/// A copy of a campaign with a violation and a pass, and of the files that described it.
struct Sample(TempDir);

impl Sample {
    fn new() -> Sample {
        let dir = tempfile::tempdir().unwrap();
        let copy =
            Command::new("cp").args(["-R", "tests/stored/format-1/."]).arg(dir.path()).status();
        assert!(copy.unwrap().success());
        Sample(dir)
    }

    fn linchpin(&self, line: &str) -> Ran {
        let programs = Path::new(env!("CARGO_BIN_EXE_linchpin")).parent().unwrap();
        let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
        let mut command = command(&Vec::from_iter(line.split(' ')));
        command.env("PATH", path).current_dir(self.0.path()).output().unwrap().into()
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.0.path().join(file)).unwrap()
    }

    fn json(&self, file: &str) -> Value {
        serde_json::from_str(&self.read(file)).unwrap()
    }
}

#[test]
fn run_folders_of_format_1_are_checked_and_drawn_whole() {
    let sample = Sample::new();
    for (run, code) in [("campaign/runs/seed-1", 1), ("campaign/runs/seed-2", 0)] {
        let counts = sample.json(&format!("{run}/result.json"))["operations"].clone();
        let total: u64 = counts.as_object().unwrap().values().filter_map(Value::as_u64).sum();
        let checked = sample.linchpin(&format!("check --json {run}"));
        assert_eq!((checked.code, &checked.objects()[0]["operations"]), (code, &json!(total)));
        assert_eq!(sample.linchpin(&format!("report {run}")).code, code);
    }
    let witness = sample.read("campaign/runs/seed-1/witness.md");
    for words in ["GET http://127.0.0.1", "--seed 1", "cut the links leader"] {
        assert!(witness.contains(words), "{words}: {witness}");
    }
    assert_eq!(sample.linchpin("check campaign/runs/seed-1/witness.jsonl").code, 1);
}

#[test]
fn plans_recipes_and_target_files_of_format_1_are_played() {
    let sample = Sample::new();
    for flags in ["seed-2", "seed-1 --recipe --set bug=none"] {
        let ran = sample.linchpin(&format!("replay --times 1 campaign/runs/{flags}"));
        assert!(ran.code == 0 && ran.stdout.contains("0 of 1"), "{ran:?}");
    }
}

#[test]
fn a_campaign_of_format_1_is_merged_and_resumed() {
    let sample = Sample::new();
    let runs = sample.json("campaign/summary.json")["runs"].clone();
    let [recipe, aside] =
        ["campaign/runs/seed-1/recipe.json", "aside"].map(|name| sample.0.path().join(name));
    // The second merge must bring the recipe that the first did not find.
    for (from, to) in [(&recipe, &aside), (&aside, &recipe)] {
        fs::rename(from, to).unwrap();
        assert_eq!(sample.linchpin("merge campaign --out merged").code, 1);
    }
    assert_eq!(sample.read("merged/runs/seed-1/recipe.json"), fs::read_to_string(recipe).unwrap());
    assert_eq!(sample.json("merged/summary.json")["runs"], runs);
    let ran = sample.linchpin("campaign matrix.toml --runs 3 --run-time 2s --out campaign");
    assert_eq!(ran.code, 1, "{ran:?}");
    assert_eq!(sample.json("campaign/summary.json")["runs"].as_array().unwrap().len(), 3);
}

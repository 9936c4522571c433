//! `linchpin campaign` and `linchpin merge`, on the lab.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::browser::Browser;
use crate::run::{Run, eventually, signal};
use crate::{Ran, linchpin};

/// Short runs that pass, however slow the machine.
const QUIET: &str = "--nodes 1 --nemesis none --run-time 2s";
/// One episode that catches the bug `stale-leader`.
pub const ISOLATE: &str = r#"
[[episode]]
name = "isolate"
steps = [
  { do = "reset", links = "followers <-> followers" },
  { do = "cut", links = "leader <-> others" },
  { do = "await", what = "write", on = "followers", within = "30s" },
  { do = "sleep", for = "300ms" },
]"#;

fn summary(campaign: &Run) -> Value {
    serde_json::from_slice(&fs::read(campaign.file("summary.json")).unwrap()).unwrap()
}

/// One field of each of the summary's runs or findings.
fn each(campaign: &Run, list: &str, field: &str) -> Value {
    summary(campaign)[list].as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

/// The flag for a lab whose nodes run `script` first. It sees `$lab`, and `$runs` of `campaign`.
fn wrapped_lab(campaign: &Run, script: &str) -> (String, TempDir) {
    let (dir, runs) = (tempfile::tempdir().unwrap(), campaign.file("runs"));
    let (path, lab) = (dir.path().join("lab"), env!("CARGO_BIN_EXE_linchpin"));
    let head = format!("#!/bin/sh\nlab='{lab}' runs='{}'\n[ \"$1\" = lab ] || exit", text(&runs));
    fs::write(&path, format!("{head}\n{script}\nexec \"$lab\" \"$@\"\n")).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    (format!("--set bin={}", text(&path)), dir)
}

/// A correct lab and a buggy one, two runs each.
fn mixed_campaign() -> (Run, Ran) {
    let (campaign, dir) = (Run::new(), tempfile::tempdir().unwrap());
    let matrices = "[[matrix]]\ntarget = 'lab'\nset.bug = 'stale-leader'\nepisodes = 'isolate.toml'\n\
                    [[matrix]]\ntarget = 'lab'\nnodes = 1\nnemesis = 'none'";
    fs::write(dir.path().join("isolate.toml"), ISOLATE).unwrap();
    fs::write(dir.path().join("night.toml"), matrices).unwrap();
    let file = dir.path().join("night.toml");
    let ran = campaign
        .finish(&format!("campaign {} --runs 4 --run-time 8s --jobs 2 --keep 1", text(&file)));
    (campaign, ran)
}

#[test]
fn the_buggy_store_is_blamed_and_only_passing_runs_are_put_away() {
    let (campaign, ran) = mixed_campaign();
    assert!(ran.code == 1 && ran.stdout.lines().count() <= 24, "{ran:?}");
    assert_eq!(each(&campaign, "findings", "store"), json!(["lab bug=stale-leader"]));
    let summary = summary(&campaign);
    let finding = &summary["findings"][0];
    assert_eq!(finding["forms"][0]["episode"], "isolate");
    let example = campaign.file(finding["example"].as_str().unwrap());
    assert!(example.join("history.jsonl").exists());
    let archive = campaign.file(finding["archive"].as_str().unwrap());
    let listed = Ran::from(Command::new("tar").arg("-tzf").arg(archive).output().unwrap()).stdout;
    assert!(listed.contains("/witness.md") && listed.contains("/logs/n1.log"), "{listed}");
    let passes = summary["runs"].as_array().unwrap().iter().filter(|run| run["ending"] == "pass");
    let passes = Vec::from_iter(passes.map(|run| campaign.file(run["folder"].as_str().unwrap())));
    let (latest, pruned) = passes.split_last().unwrap();
    assert!(
        pruned[0].join("result.json").exists() && fs::read_dir(&pruned[0]).unwrap().count() == 2
    );
    assert!(latest.join("history.jsonl.zst").exists() && !latest.join("history.jsonl").exists());
    for command in ["check", "report"] {
        assert_eq!(linchpin(&[command, text(latest)]).code, 0);
    }
}

#[test]
#[ignore = "needs chromium"]
fn browser_leads_from_the_index_to_the_witness() {
    let ((campaign, _), mut browser) = (mixed_campaign(), Browser::start());
    browser.open(&campaign.file("index.html"));
    assert!(browser.text("h1").contains("1 finding"));
    assert_eq!(browser.get("section", "id"), "findings");
    assert!(browser.get("#finding-1 img", "naturalWidth").as_u64() > Some(100));
    let shown =
        "[...document.querySelectorAll('#runs tbody tr')].filter(r => r.checkVisibility()).length";
    assert_eq!(browser.eval(shown), 4);
    browser.click("#troubled");
    assert_eq!(browser.eval(shown), summary(&campaign)["findings"][0]["hits"]);
    let links = browser.eval("[...document.links].map(link => link.getAttribute('href'))");
    for link in links.as_array().unwrap().iter().map(|link| link.as_str().unwrap()) {
        let is_there = if link.starts_with('#') {
            browser.count(link) == 1
        } else {
            campaign.file(link).is_file()
        };
        assert!(is_there, "{link}");
    }
    let junit = json!(fs::read_to_string(campaign.file("junit.xml")).unwrap());
    let xml = format!("new DOMParser().parseFromString({junit}, 'text/xml')");
    assert_eq!(browser.eval(&format!("{xml}.querySelectorAll('parsererror, testcase').length")), 5);
    let is_inlined = |event: &&Value| {
        event["params"]["request"]["url"].as_str().is_some_and(|url| url.starts_with("data:"))
    };
    let complaints =
        Vec::from_iter(browser.complaints().into_iter().filter(|event| !is_inlined(event)));
    assert_eq!(complaints, [&Value::Null; 0]);
}

#[test]
fn a_killed_or_stopped_campaign_resumes_and_loses_no_run() {
    let campaign = Run::new();
    let line = "campaign lab --nodes 1 --nemesis none --run-time 4s --runs 2";
    let await_reads = |run: &str| {
        let history = campaign.file(&format!("runs/{run}/history.jsonl"));
        eventually(|| fs::read_to_string(&history).is_ok_and(|h| h.contains(r#""type":"ok""#)));
    };
    let mut child = campaign.spawn(line);
    await_reads("seed-2");
    assert!(
        campaign.spawn(line).wait_with_output().is_ok_and(|rival| rival.status.code() == Some(2))
    );
    child.kill().unwrap();
    child.wait().unwrap();
    eventually(|| campaign.leftovers().is_empty());
    let first = fs::read(campaign.file("runs/seed-1/result.json")).unwrap();
    assert!(!campaign.file("runs/seed-2/result.json").exists(), "the run outlived its campaign");
    assert_eq!(linchpin(&["check", text(&campaign.file("runs/seed-2"))]).code, 0);

    let child = campaign.spawn(line);
    await_reads("seed-2-again-1");
    signal(&child, "TERM");
    let stopped = Ran::from(child.wait_with_output().unwrap());
    assert!(stopped.code == 3 && stopped.stdout.contains("resumes"), "{stopped:?}");

    for _ in 0..2 {
        assert_eq!(campaign.finish(line).code, 0);
        assert_eq!(
            each(&campaign, "runs", "ending"),
            json!(["pass", "cut-off", "cut-off", "pass"])
        );
    }
    assert_eq!(fs::read(campaign.file("runs/seed-1/result.json")).unwrap(), first);
}

#[test]
fn a_violation_in_a_history_that_was_cut_off_is_found_on_resuming() {
    let (campaign, line) = (Run::new(), format!("campaign lab {QUIET} --runs 1"));
    assert_eq!(campaign.finish(&line).code, 0);
    fs::create_dir(campaign.file("runs/seed-2")).unwrap();
    let history = include_str!("../cases/lost-value.jsonl").to_owned() + r#"{"process":0,"ty"#;
    fs::write(campaign.file("runs/seed-2/history.jsonl"), history).unwrap();
    fs::create_dir(campaign.file("runs/seed-2/logs")).unwrap();
    fs::write(campaign.file("runs/seed-2/logs/n1.log"), "may hold a secret").unwrap();
    assert_eq!(campaign.finish(&line).code, 1);
    let archive = campaign.file("findings/violation-seed-2.tar.gz");
    let listed = Ran::from(Command::new("tar").arg("-tzf").arg(archive).output().unwrap()).stdout;
    assert!(listed.contains("witness.md") && !listed.contains("n1.log"), "{listed}");
    assert!(campaign.file("runs/seed-2/witness.md").exists());
}

/// Ends the node once it has served, unless it has run before.
const CRASH: &str = r#"
if [ ! -e ran ]; then
  touch ran
  "$lab" "$@" &
  until grep -q '"type":"ok"' "$runs/seed-$seed/history.jsonl"; do sleep 0.05; done
  echo "panic: index 42 is out of range"
  exit 7
fi"#;

#[test]
fn a_failed_start_and_a_crash_each_cost_one_run_and_are_no_passes() {
    let campaign = Run::new();
    let script = format!(
        "[ -d \"$runs/seed-2\" ] || {{ echo 'no licence: No space left on device (os error 28)'; exit 1; }}\n\
         [ -d \"$runs/seed-3\" ] && exec \"$lab\" \"$@\"\nseed=2{CRASH}"
    );
    let (lab, _dir) = wrapped_lab(&campaign, &script);
    let ran = campaign
        .finish(&format!("campaign lab {lab} --nodes 1 --nemesis none --run-time 4s --runs 3"));
    assert_eq!(each(&campaign, "runs", "ending"), json!(["error", "crash", "pass"]), "{ran:?}");
    assert_eq!(ran.code, 2);
    for output in ["summary.md", "index.html", "junit.xml"] {
        let text = fs::read_to_string(campaign.file(output)).unwrap();
        assert!(text.contains("index 42 is out of range") && text.contains("no licence"), "{text}");
    }
}

#[test]
#[ignore = "takes a minute"]
fn a_cluster_that_does_not_recover_is_a_finding() {
    let campaign = Run::new();
    let (lab, _dir) = wrapped_lab(&campaign, &format!("seed=1{CRASH}\nexec sleep 600"));
    let ran = campaign
        .finish(&format!("campaign lab {lab} --nodes 1 --nemesis none --run-time 4s --runs 1"));
    assert_eq!(each(&campaign, "findings", "kind"), json!(["crash", "no-recovery"]), "{ran:?}");
    assert_eq!(ran.code, 3);
}

#[test]
fn a_store_that_never_starts_ends_the_campaign_early() {
    let ran = Run::new().finish("campaign etcd --set bin=no-such-etcd --time 8h");
    assert!(ran.code == 2 && ran.stdout.contains("no-such-etcd"), "{ran:?}");
}

#[test]
fn shards_merge_into_the_seeds_of_one_campaign_and_a_missing_one_is_named() {
    let (shards, merged) = ([Run::new(), Run::new()], Run::new());
    for (shard, number) in shards.iter().zip(1..) {
        let line = format!("campaign lab {QUIET} --runs 2 --jobs 2 --seed 10 --shard {number}/2");
        assert_eq!(shard.finish(&line).code, 0);
    }
    let [first, second, out] = [&shards[0], &shards[1], &merged].map(|dir| dir.file(""));
    let merge =
        |dirs: [&Path; 2]| linchpin(&["merge", text(dirs[0]), text(dirs[1]), "--out", text(&out)]);
    let twice = merge([&first, &first]);
    assert!(twice.code == 2 && twice.stderr.contains("both hold shard 1"), "{twice:?}");
    let partial = merge([&first, Path::new("never-uploaded")]);
    assert!(partial.code == 3 && partial.stdout.contains("Missing shards: 2/2"), "{partial:?}");
    assert_eq!(merge([&first, &second]).code, 0);
    assert_eq!(each(&merged, "runs", "seed"), json!([10, 11, 12, 13]));
    assert_eq!(linchpin(&["check", text(&merged.file("runs/seed-13"))]).code, 0);
    let other = shards[0].finish(&format!("campaign lab {QUIET} --runs 2 --seed 10 --shard 2/2"));
    assert!(other.code == 2 && other.stderr.contains("holds shard 1"), "{other:?}");
}

#[test]
fn someone_elses_files_are_never_overwritten() {
    for name in ["index.html", "campaign.json", "runs"] {
        let campaign = Run::new();
        fs::create_dir(campaign.file("")).unwrap();
        fs::write(campaign.file(name), "mine").unwrap();
        let ran = campaign.finish("campaign lab --runs 1");
        assert!(ran.code == 2 && ran.stderr.contains(name), "{ran:?}");
        assert_eq!(fs::read_to_string(campaign.file(name)).unwrap(), "mine");
        assert_eq!(fs::read_dir(campaign.file("")).unwrap().count(), 1);
    }
}

#[test]
fn mistakes_are_refused_before_any_run() {
    for (flags, cure) in [
        ("lab --shard 0/2", "from 1"),
        ("lab --set bgu=none", "no variable `bgu`"),
        ("etcd --endpoints 127.0.0.1:1 --jobs 2", "disturb each other"),
        ("lab --time 0s", "more than 0"),
        ("examples/nightly/campaign.toml --set reads=fast", "matrix at line 4"),
    ] {
        let campaign = Run::new();
        let ran = campaign.finish(&format!("campaign {flags}"));
        assert!(ran.code == 2 && ran.stderr.contains(cure), "{flags}: {ran:?}");
        assert!(!campaign.file("").exists());
    }
}

//! `linchpin replay`, on the lab.

use std::fs;

use crate::campaign::ISOLATE;
use crate::linchpin;
use crate::run::Run;

#[test]
fn a_violation_is_cut_down_to_a_recipe_that_spares_the_fixed_store() {
    let (run, episodes) = (Run::new(), tempfile::NamedTempFile::new().unwrap());
    fs::write(&episodes, ISOLATE).unwrap();
    let line = format!(
        "run lab --set bug=stale-leader --time 5m --episodes {}",
        episodes.path().display()
    );
    assert_eq!(run.finish(&line).code, 1);
    let dir = run.file("");
    let replay = |flags: &[&str]| linchpin(&[&["replay", dir.to_str().unwrap()], flags].concat());
    assert!(replay(&["--recipe"]).stderr.contains("--minimize"));

    let minimized = replay(&["--minimize", "--times=3"]);
    assert!(minimized.code == 1 && minimized.stdout.contains("not deterministic"), "{minimized:?}");
    for name in ["witness.md", "report.html"] {
        let report = fs::read_to_string(run.file(name)).unwrap();
        assert!(report.contains("cut the links leader") && report.contains("--recipe"), "{report}");
    }
    let fixed = replay(&["--recipe", "--times=1", "--set", "bug=none"]);
    assert!(fixed.code == 0 && fixed.stdout.contains("violation: 0 of 1"), "{fixed:?}");
}

#[test]
fn a_pass_can_be_replayed_but_not_minimized() {
    let run = Run::new();
    assert_eq!(run.finish("run lab --nodes 1 --nemesis none --time 2s").code, 0);
    let dir = run.file("");
    assert_eq!(linchpin(&["replay", dir.to_str().unwrap(), "--times=1"]).code, 0);
    for (args, cure) in [
        (["replay", dir.to_str().unwrap(), "--minimize"], "no violation"),
        (["replay", dir.to_str().unwrap(), "--set=bgu=x"], "no variable"),
        (["replay", "docs", "--times=1"], "no result.json"),
    ] {
        let ran = linchpin(&args);
        assert!(ran.code == 2 && ran.stderr.contains(cure), "{ran:?}");
    }
}

#[test]
fn a_replay_finds_the_target_from_anywhere_and_asks_for_its_secrets() {
    let run = Run::new();
    let target = linchpin_lab::TARGET_FILE.replace("bug = { ", "bug = { secret = true, ");
    fs::write(run.home().join("lab.toml"), target).unwrap();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_linchpin"), run.home().join("lab")).unwrap();
    let line = "run lab.toml --set bin=./lab --set bug=skip-joint --nemesis none --time 1s";
    assert_eq!(run.await_end(run.command(line).current_dir(run.home()).spawn().unwrap()).code, 0);
    let dir = run.file("");
    let replay = ["replay", dir.to_str().unwrap(), "--times=1", "--set=bug=none"];
    let ran = linchpin(&replay[..3]);
    assert!(ran.code == 2 && ran.stderr.contains("--set bug=VALUE"), "{ran:?}");
    assert_eq!(linchpin(&replay).code, 0);
}

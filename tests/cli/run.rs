//! `linchpin run` and `linchpin demo`, on the lab and on etcd.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use linchpin_lab::Bug;
use serde_json::Value;
use tempfile::TempDir;

use crate::{Ran, command, linchpin};

/// A run with folders of its own, so that whatever it leaves behind shows.
pub struct Run {
    home: TempDir,
}

impl Run {
    pub fn new() -> Run {
        let run = Run { home: tempfile::Builder::new().prefix("é ").tempdir().unwrap() };
        fs::create_dir(run.scratch()).unwrap();
        run
    }

    pub fn scratch(&self) -> PathBuf {
        self.home.path().join("scratch")
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.home.path().join("out").join(name)
    }

    pub fn home(&self) -> &Path {
        self.home.path()
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = command(&line.split(' ').collect::<Vec<_>>());
        command.env("TMPDIR", self.scratch()).arg("--out").arg(self.file(""));
        command
    }

    pub fn spawn(&self, line: &str) -> Child {
        self.command(line).spawn().unwrap()
    }

    pub fn finish(&self, line: &str) -> Ran {
        self.await_end(self.spawn(line))
    }

    pub fn await_end(&self, child: Child) -> Ran {
        let ran: Ran = child.wait_with_output().unwrap().into();
        assert!(self.leftovers().is_empty(), "{:?} after {ran:?}", self.leftovers());
        assert!(!ran.stderr.contains("panicked"), "{ran:?}");
        ran
    }

    /// Every node has its data folder on its command line.
    pub fn leftovers(&self) -> Vec<String> {
        let scratch = self.scratch().to_str().unwrap().to_owned();
        let entries = |dir: &str| fs::read_dir(dir).unwrap().flatten().map(|entry| entry.path());
        let commands = entries("/proc").filter_map(|p| fs::read_to_string(p.join("cmdline")).ok());
        let files = entries(&scratch).map(|path| path.display().to_string());
        commands.filter(|line| line.contains(&scratch)).chain(files).collect()
    }

    pub fn result(&self) -> Value {
        serde_json::from_slice(&fs::read(self.file("result.json")).unwrap()).unwrap()
    }

    pub fn await_history(&self, text: &str) {
        eventually(|| {
            fs::read_to_string(self.file("history.jsonl")).is_ok_and(|h| h.contains(text))
        });
    }

    pub fn assert_passed(&self, ran: &Ran, kinds: &[&str]) {
        assert_eq!(ran.code, 0, "{ran:?}");
        let result = self.result();
        assert_eq!(result["verdict"], "linearizable");
        assert!(result["operations"]["ok"].as_u64() > Some(20), "{result}");
        assert!(kinds.iter().all(|kind| result["faults"][kind].as_u64() > Some(0)), "{result}");
        assert!(self.file("report.html").exists() && self.file("logs/n1.log").exists());
        assert!(!self.file("witness.jsonl").exists());
    }

    fn assert_caught(&self, most_operations: usize) {
        assert_eq!(self.result()["verdict"], "violation");
        let witness = self.file("witness.jsonl");
        let alone = linchpin(&["check", "--json", witness.to_str().unwrap()]);
        assert_eq!(alone.code, 1, "{alone:?}");
        assert!(alone.objects()[0]["operations"].as_u64() <= Some(most_operations as u64));
    }
}

pub fn eventually(holds: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !holds() {
        assert!(Instant::now() < deadline, "waited in vain");
        std::thread::sleep(Duration::from_millis(50));
    }
}

pub fn signal(child: &Child, name: &str) {
    let kill = Command::new("sh").args(["-c", &format!("kill -{name} {}", child.id())]).status();
    assert!(kill.unwrap().success());
}

/// Goes on until every kind of fault has been applied, however slow the machine.
fn passes_under(store: &str, kinds: &[&str]) {
    let run = Run::new();
    let child = run.spawn(&format!("run {store} --time 10m --nemesis {}", kinds.join(",")));
    for kind in kinds {
        let applied =
            |line: &str| line.contains(&format!(r#""f":"{kind}""#)) && line.contains("applied");
        eventually(|| {
            fs::read_to_string(run.file("history.jsonl")).is_ok_and(|h| h.lines().any(applied))
        });
    }
    std::thread::sleep(Duration::from_secs(3));
    signal(&child, "INT");
    run.assert_passed(&child.wait_with_output().unwrap().into(), kinds);
    assert_eq!(run.leftovers(), [""; 0]);
}

#[test]
fn the_correct_lab_passes_under_every_fault_until_interrupted() {
    let kinds = ["partition", "delay", "pause", "kill", "member", "transfer"];
    passes_under("lab", &kinds);
    passes_under("lab --set membership=single --set reads=lease", &kinds);
}

#[test]
fn a_run_ends_by_itself_and_its_plan_can_be_played_again() {
    let (first, again) = (Run::new(), Run::new());
    first.assert_passed(&first.finish("run lab --nodes 1 --nemesis kill --time 4s"), &["kill"]);
    let mut replay = command(&["run", "lab", "--nodes=1", "--plan"]);
    let replay = replay.arg(first.file("plan.json")).arg("--out").arg(again.file(""));
    again.assert_passed(&replay.output().unwrap().into(), &["kill"]);
    let planned = |run: &Run| {
        let plan: Value =
            serde_json::from_slice(&fs::read(run.file("plan.json")).unwrap()).unwrap();
        Vec::from_iter(plan["episodes"].as_array().unwrap().iter().map(|e| e["planned"].clone()))
    };
    assert_eq!(planned(&first), planned(&again));
}

#[test]
fn the_demo_catches_its_bug() {
    let run = Run::new();
    let ran = run.finish("demo");
    assert!(ran.code == 0 && ran.stdout.contains("report.html"), "{ran:?}");
    run.assert_caught(6);
}

#[test]
#[ignore = "takes a minute or two"]
fn the_default_nemesis_finds_bugs_of_every_sort() {
    for bug in Bug::ALL.iter().step_by(4) {
        let run = Run::new();
        let ran = run.finish(&format!("run lab --set bug={bug} --time 10m"));
        assert_eq!(ran.code, 1, "{bug}: {ran:?}");
        run.assert_caught(12);
    }
}

#[test]
fn nothing_outlives_a_harness_that_is_killed_while_a_node_is_paused() {
    let run = Run::new();
    let mut child = run.spawn("run lab --nemesis pause --time 10m");
    run.await_history(r#""f":"pause""#);
    assert!(run.leftovers().len() > 3);
    child.kill().unwrap();
    child.wait().unwrap();
    eventually(|| run.leftovers().is_empty());
    assert_ne!(linchpin(&["check", run.file("").to_str().unwrap()]).code, 2);
}

#[test]
fn a_run_in_which_no_fault_took_effect_is_no_pass() {
    let run = Run::new();
    let ran = run.finish("run lab --time 0s");
    assert!(ran.code == 3 && ran.stdout.contains("No requested fault took effect"), "{ran:?}");
}

#[test]
fn a_change_that_the_store_only_confirms_is_no_fault() {
    let run = Run::new();
    let idle = linchpin_lab::TARGET_FILE.replace("POST /transfer", "GET /status");
    let file = run.home.path().join("idle.toml");
    fs::write(&file, idle).unwrap();
    let episode = "[[episode]]\nname = 'x'\nsteps = [{ do = 'transfer', to = 'followers' }, \
                   { do = 'sleep', for = '1s' }]";
    fs::write(run.home.path().join("x.toml"), episode).unwrap();
    let bin = concat!("--set=bin=", env!("CARGO_BIN_EXE_linchpin"));
    let mut command = command(&["run", "idle.toml", bin, "--episodes=x.toml", "--time=1s"]);
    let ran: Ran = command.arg("--out=out").current_dir(&run.home).output().unwrap().into();
    // A busy machine may hold an election of its own.
    let elections = run.result()["reached"]["elections"].as_u64();
    assert_eq!(ran.code, if elections > Some(1) { 0 } else { 3 }, "{ran:?}");
}

#[test]
fn mistakes_are_refused_with_their_cure() {
    for (line, cure) in [
        ("run etdc", "built-in target"),
        ("run etcd --set bin=no-such-etcd", "apt install etcd-server"),
        ("run lab --set bgu=none", "bug"),
        ("run lab --set bug=no-such-bug", "choose none"),
        ("run lab --nemesis flood", "partition"),
        ("run lab --nodes 1 --nemesis partition", "one node has no links"),
    ] {
        let ran = Run::new().finish(line);
        assert!(ran.code == 2 && ran.stderr.contains(cure), "{line}: {ran:?}");
    }
}

/// etcd 3.4.16, which has no known bug.
pub fn etcd() -> String {
    std::env::var("LINCHPIN_ETCD").expect("LINCHPIN_ETCD must name the binary of etcd 3.4.16")
}

#[test]
#[ignore = "needs etcd"]
fn etcd_passes() {
    passes_under(&format!("etcd --set bin={}", etcd()), &["partition", "pause", "kill", "member"]);
}

#[test]
#[ignore = "needs etcd"]
fn serializable_reads_on_the_etcd_of_the_path_are_caught() {
    let run = Run::new();
    let ran = run.finish("run etcd --set reads=serializable --time 5m");
    assert_eq!(ran.code, 1, "{ran:?}");
    run.assert_caught(6);
}

//! `linchpin report`, the files of a witness, and the page in a browser.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::browser::Browser;
use crate::{Ran, cases, linchpin};

const MARKUP: &str = "</script><!--<img src=x onerror=alert(1)> ]]> & ``` \u{1b}[2J \u{202e}";
const WITNESS_FILES: [&str; 3] = ["witness.jsonl", "witness.md", "witness.svg"];

/// A run folder in which clients take turns to write a key and read it, under a partition.
struct Run {
    rounds: u64,
    clients: u64,
    /// The rounds whose read returns the key's value before last.
    stale: &'static [u64],
    /// Part of every text that a store or a target file can choose.
    text: &'static str,
}

const FAILING: Run = Run { rounds: 400, clients: 3, stale: &[200, 301], text: "" };
const PASSING: Run = Run { stale: &[], ..FAILING };

impl Run {
    fn folder(&self) -> TempDir {
        let (dir, text) = (tempfile::tempdir().unwrap(), self.text);
        let (mut history, mut exchanges) = (String::new(), String::new());
        for (index, mut event) in (0u64..).zip((0..self.rounds).flat_map(|n| self.round(n))) {
            (event["index"], event["time"]) = (index.into(), (index * 1_000_000).into());
            history += &format!("{event}\n");
            let (request, reply) =
                (format!("request {index}{text}"), format!("reply {index}{text}"));
            exchanges +=
                &format!("{}\n", json!({"index": index, "request": request, "reply": reply}));
        }
        let result = json!({
            "format": 1, "verdict": "violation", "doubts": [], "seed": 4711,
            "target": format!("store{text}"), "variables": {}, "workload": "register", "nodes": 3,
            "started": "2027-01-05T12:00:00Z", "seconds": 2.0,
            "operations": {"ok": 0, "fail": 0, "info": 0},
            "faults": {"partition": 1, "kill": 0}, "reached": {format!("elections{text}"): 1},
            "versions": {"store": format!("1.2.3{text}")},
            "command": format!("linchpin run store --seed 4711{text}"),
        });
        fs::write(dir.path().join("history.jsonl"), history).unwrap();
        fs::write(dir.path().join("exchanges.jsonl"), exchanges).unwrap();
        fs::write(dir.path().join("result.json"), result.to_string()).unwrap();
        dir
    }

    fn round(&self, n: u64) -> Vec<Value> {
        let text = self.text;
        let node = |n: u64| format!("n{}{text}", n % 3 + 1);
        let value = |n: u64| format!("v{n}{text}");
        let note = |f, value| json!({"process": "nemesis", "type": "info", "f": f, "value": value});
        let cut = |status| {
            let text = format!("cut n1 from n2, n3{text}");
            note("partition", json!({"id": 1, "status": status, "nodes": [], "text": text}))
        };
        let mut events = match n {
            0 => vec![
                note("members", json!({"voters": [node(0), node(1), node(2)], "learners": []})),
                note("leader", json!({"leaders": [node(0)]})),
            ],
            150 => vec![cut("applied")],
            180 => vec![note("leader", json!({"leaders": [node(1), node(0)]}))],
            250 => vec![cut("ended")],
            _ => vec![],
        };
        let seen = if self.stale.contains(&n) { n - 2 } else { n };
        let mut operations = vec![("write", value(n), "ok"), ("read", value(seen), "ok")];
        operations.extend(n.is_multiple_of(50).then(|| ("write", "refused".into(), "fail")));
        for (client, (f, value, outcome)) in (n..).zip(operations) {
            events.extend(["invoke", outcome].map(|kind| {
                json!({
                    "process": client % self.clients, "type": kind, "f": f, "key": format!("k{}{text}", n % 2),
                    "value": value, "node": node(client),
                    "error": (kind == "fail").then(|| format!("503 busy at port {n}{text}")),
                })
            }));
        }
        events
    }
}

fn report(dir: &TempDir) -> Ran {
    linchpin(&["report", dir.path().to_str().unwrap()])
}

fn check(file: &Path, dir: &TempDir, flags: &[&str]) -> Ran {
    let args = ["check", file.to_str().unwrap(), "--out", dir.path().to_str().unwrap()];
    linchpin(&[&args, flags].concat())
}

fn read(dir: &TempDir, name: &str) -> String {
    fs::read_to_string(dir.path().join(name)).unwrap()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    let unwrapped = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in parts {
        assert!(unwrapped.contains(part), "no {part:?} in:\n{text}");
    }
}

#[test]
fn a_violation_is_told_with_its_circumstances() {
    let dir = FAILING.folder();
    let ran = report(&dir);
    assert_eq!(ran.code, 1, "{ran:?}");
    let told = [
        "Stale read on key k0",
        "Read 814 on n1 returned \"v198\", but write 812 had replaced it with \"v200\", \
         acknowledged by n3, 1.0 ms before read 814 began.",
        "cut n1 from n2, n3 (since ",
        "n2, also claimed by n1",
        "n1, n2, n3",
        "2 violations found (stale read: 2)",
    ];
    assert_has(&ran.stdout, &told);
    assert!(ran.stdout.lines().count() <= 24, "{}", ran.stdout);
    assert!(ran.stdout.lines().skip(1).all(|line| line.chars().count() <= 100), "{}", ran.stdout);
    for name in ["witness.md", "report.html"] {
        let text = read(&dir, name).replace("&quot;", "\"");
        assert_has(&text, &told);
        assert_has(&text, &["request 814", "reply 812", "1.2.3", "linchpin run store --seed 4711"]);
        assert_has(&text, &["linchpin check witness.jsonl"]);
    }
}

#[test]
fn each_witness_fails_alone() {
    for case in cases().filter(|case| case.code == 1) {
        let dir = tempfile::tempdir().unwrap();
        assert_eq!(check(Path::new(&case.file), &dir, &[]).code, 1, "{case:?}");
        let again = linchpin(&["check", dir.path().join("witness.jsonl").to_str().unwrap()]);
        assert_eq!(again.code, 1, "{case:?}");
        assert_eq!(again.stderr, "", "{case:?}");
    }
}

#[test]
fn a_pass_has_a_report_and_removes_an_old_witness() {
    let dir = PASSING.folder();
    for name in WITNESS_FILES {
        fs::write(dir.path().join(name), "old").unwrap();
    }
    assert_eq!(report(&dir).code, 0);
    assert!(WITNESS_FILES.iter().all(|name| !dir.path().join(name).exists()));
    assert_has(&read(&dir, "report.html"), &["Linearizable", "503 busy at port 0", "never"]);
}

#[test]
fn a_long_history_with_long_values_has_a_small_page() {
    let dir = Run { rounds: 12_000, text: MARKUP, ..FAILING }.folder();
    assert_eq!(report(&dir).code, 1);
    let page = read(&dir, "report.html");
    assert!(page.len() < 2_000_000, "{} bytes", page.len());
    assert_has(&page, &["of 24,240: all that began around the first violation"]);
}

#[test]
fn a_failure_to_draw_leaves_the_verdict_and_the_witness() {
    for (run, code) in [(FAILING, 1), (PASSING, 0)] {
        let dir = run.folder();
        fs::create_dir(dir.path().join("report.html")).unwrap();
        let ran = check(&dir.path().join("history.jsonl"), &dir, &[]);
        assert_eq!(ran.code, code, "{ran:?}");
        assert_has(&ran.stdout, &["cannot write", "report.html"]);
        assert_eq!(dir.path().join("witness.jsonl").exists(), code == 1);
    }
}

#[test]
fn the_folder_of_a_check_is_drawn_again_from_the_same_start() {
    let (dir, file) =
        (tempfile::tempdir().unwrap(), Path::new("tests/cases/read-before-write.jsonl"));
    assert_eq!(check(file, &dir, &["--initial", "5"]).code, 1);
    let before = read(&dir, "witness.svg");
    fs::remove_file(dir.path().join("witness.svg")).unwrap();
    assert_eq!(report(&dir).code, 1);
    assert_eq!(read(&dir, "witness.svg"), before);
    assert_has(&read(&dir, "witness.md"), &["linchpin check witness.jsonl --initial='5'"]);
}

#[test]
fn a_check_never_replaces_someone_elses_files() {
    for name in ["witness.md", "report.html", "source.json"] {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join(name), "mine").unwrap();
        let ran = check(Path::new("tests/cases/read-before-write.jsonl"), &dir, &[]);
        assert_eq!((ran.code, read(&dir, name)), (1, "mine".into()));
        assert_has(&ran.stdout, &[name, "choose another --out"]);
    }
}

#[test]
fn a_witness_keeps_empty_and_absent_alike_without_the_append() {
    let operations = [
        ("append", "b", json!("x"), "ok"),
        ("write", "a", json!("y"), "ok"),
        ("write", "a", json!(""), "ok"),
        ("cas", "a", json!([null, "z"]), "fail"),
    ];
    let lines = operations.map(|(f, key, value, end)| {
        let line = |kind| {
            let error = (kind == "fail").then_some("mismatch");
            json!({"process": 0, "type": kind, "f": f, "key": key, "value": value, "error": error})
        };
        format!("{}\n{}\n", line("invoke"), line(end))
    });
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("h.jsonl"), lines.concat()).unwrap();
    for name in ["h.jsonl", "witness.jsonl"] {
        assert_eq!(check(&dir.path().join(name), &dir, &[]).code, 1, "{name}");
    }
}

#[test]
fn checking_a_witness_into_its_own_folder_keeps_it() {
    let dir = FAILING.folder();
    report(&dir);
    let before = read(&dir, "witness.jsonl");
    assert_eq!(check(&dir.path().join("witness.jsonl"), &dir, &[]).code, 1);
    assert_eq!(read(&dir, "witness.jsonl"), before);
}

#[test]
fn a_folder_that_cannot_be_drawn_is_refused_with_the_reason() {
    let refuses = |ran: Ran, reason: &str| {
        assert_eq!(ran.code, 2, "{ran:?}");
        assert_has(&ran.stderr, &[reason]);
    };
    refuses(linchpin(&["report", "tests/cases/lost-value.jsonl"]), "check FILE --out DIR");
    refuses(report(&tempfile::tempdir().unwrap()), "history");
    let dir = PASSING.folder();
    fs::write(dir.path().join("result.json"), r#"{"format": 99}"#).unwrap();
    refuses(report(&dir), "newer than this linchpin");
    fs::write(dir.path().join("result.json"), "{").unwrap();
    refuses(report(&dir), "result.json");
}

/// The shared case, and a run with markup in every text.
fn folders_with_markup() -> [(TempDir, Ran); 2] {
    let (case, run) = (tempfile::tempdir().unwrap(), Run { text: MARKUP, ..FAILING }.folder());
    let checked = check(Path::new("tests/cases/markup-in-values.jsonl"), &case, &[]);
    let reported = report(&run);
    [(case, checked), (run, reported)]
}

#[test]
fn markup_stays_text() {
    for (dir, ran) in folders_with_markup() {
        assert_eq!(ran.code, 1, "{ran:?}");
        let [markdown, svg, html] =
            ["witness.md", "witness.svg", "report.html"].map(|n| read(&dir, n));
        for text in [&ran.stdout, &markdown, &svg, &html] {
            assert!(text.contains("/script") && !text.contains(['\u{1b}', '\u{202e}']), "{text}");
        }
        let mut fence = None;
        let prose = markdown.lines().filter(|line| {
            let ticks = line.len() - line.trim_start_matches('`').len();
            match fence {
                None if ticks >= 3 => fence = Some(ticks),
                Some(opened) if ticks >= opened => fence = None,
                _ => return fence.is_none(),
            }
            false
        });
        let prose = prose.collect::<String>().replace("\\`", "");
        assert!(
            fence.is_none() && !prose.contains('`') && !prose.contains("</script"),
            "{markdown}"
        );
        for text in [prose, svg, html] {
            assert!(!text.contains("<img") && !text.contains("<!--"), "{text}");
        }
    }
}

#[test]
#[ignore = "needs chromium"]
fn browser_shows_markup_as_text() {
    let mut browser = Browser::start();
    for (dir, _) in folders_with_markup() {
        for (name, told) in [("witness.svg", "svg"), ("report.html", "#witness")] {
            browser.open(&dir.path().join(name));
            assert_has(&browser.text(told), &["</script>"]);
            assert_eq!(browser.count("img, parsererror"), 0);
        }
        browser.fill("#search", "</script>");
        browser.press("#search", &["Enter"]);
        assert_has(&browser.text("#chosen"), &["</script>"]);
        assert_eq!(browser.count("img"), 0);
    }
    assert_eq!(browser.complaints(), [&Value::Null; 0]);
}

fn opened(run: &Run) -> (Browser, TempDir) {
    let (mut browser, dir) = (Browser::start(), run.folder());
    report(&dir);
    browser.open(&dir.path().join("report.html"));
    (browser, dir)
}

/// The left edge and the width of the chosen operation's bar.
fn chosen_bar(browser: &mut Browser) -> [f64; 2] {
    ["x", "width"]
        .map(|side| browser.get("#lanes .chosen", &format!("getBBox().{side}")).as_f64().unwrap())
}

#[test]
#[ignore = "needs chromium"]
fn browser_moves_and_zooms_the_timeline() {
    let (mut browser, _dir) = opened(&FAILING);
    assert_has(&browser.text("#chosen"), &["read 814", "In the witness: Stale read on key k0"]);
    let [left, width] = chosen_bar(&mut browser);
    let expect = |browser: &mut Browser, side: usize, wanted: f64| {
        let bar = chosen_bar(browser);
        assert!((bar[side] - wanted).abs() < 1.0, "{bar:?} has no {wanted}");
    };
    browser.click("#zoom-out");
    expect(&mut browser, 1, width / 2.0);
    browser.press("#view", &["-"]);
    expect(&mut browser, 1, width / 4.0);
    browser.click("#zoom-in");
    browser.press("#view", &["+"]);
    expect(&mut browser, 1, width);
    browser.drag("#lanes", -100.0);
    expect(&mut browser, 0, left - 100.0);
    browser.press("#view", &["ArrowRight"]);
    assert!(chosen_bar(&mut browser)[0] < left - 200.0);
    browser.click("#whole");
    assert!(chosen_bar(&mut browser)[1] < 2.0);
    browser.click("#to-witness");
    expect(&mut browser, 0, left);
    browser.click("#lanes .witnessed ~ .label");
    assert!(!browser.text("#chosen").contains("read 814"));
    assert_eq!(browser.complaints(), [&Value::Null; 0]);
}

#[test]
#[ignore = "needs chromium"]
fn browser_searches_and_unfolds() {
    let (mut browser, _dir) = opened(&Run { clients: 100, ..FAILING });
    assert_has(&browser.text("#lanes"), &["witness", "n2"]);
    browser.fill("#search", "v30");
    assert_eq!(browser.text("#matches"), "2 found on k0");
    browser.press("#search", &["Enter"]);
    assert_has(&browser.text("#chosen"), &["write", "\"v30\""]);
    browser.click("#next");
    assert_has(&browser.text("#chosen"), &["read", "\"v30\""]);
    browser.press("#view", &["p"]);
    assert_has(&browser.text("#chosen"), &["write", "\"v30\""]);
    browser.press("#key", &["A"]);
    browser.fill("#search", "503 BUSY");
    assert_eq!(browser.text("#matches"), "8 found");
    assert_eq!(browser.get("#violations .picture", "checkVisibility()"), false);
    browser.press("#violations summary", &["Enter"]);
    assert_eq!(browser.get("#violations .picture", "checkVisibility()"), true);
    browser.click("#violations [data-witness]");
    assert_has(&browser.text("#chosen"), &["\"v299\" on k1"]);
    assert_eq!(browser.complaints(), [&Value::Null; 0]);
}

#[test]
#[ignore = "needs chromium"]
fn browser_shows_a_pass_in_light_and_dark() {
    let (mut browser, _dir) = opened(&PASSING);
    assert_has(&browser.text("h1"), &["Linearizable"]);
    assert_eq!(browser.count("#witness"), 0);
    assert!(chosen_bar(&mut browser)[1] > 2.0);
    browser.click("#show-failed");
    assert_eq!(browser.style(".chart .failed", "display"), "none");
    assert_eq!(browser.style(".chart .ok", "display"), "inline");
    let light = browser.style("body", "backgroundColor");
    let dark = json!({"features": [{"name": "prefers-color-scheme", "value": "dark"}]});
    browser.call("Emulation.setEmulatedMedia", dark);
    assert_ne!(browser.style("body", "backgroundColor"), light);
    browser.press("#theme", &["Enter"]);
    assert_eq!(browser.style("body", "backgroundColor"), light);
    assert_eq!(browser.complaints(), [&Value::Null; 0]);
    browser.eval("console.error('the test hears this')");
    assert_eq!(browser.complaints().len(), 1);
}

//! `linchpin check`.

use std::fs;

use serde_json::json;

use crate::{Ran, cases, command, linchpin, piped};

const GOOD: &str = "tests/cases/timeout-lands-late.jsonl";
const BAD: &str = "tests/cases/lost-value.jsonl";
const BROKEN: &str = "tests/cases/broken-line.jsonl";
const EMPTY: &str = "tests/cases/empty.jsonl";

#[test]
fn every_case_gets_its_exit_code() {
    for case in cases() {
        let ran = linchpin(&["check", &case.file]);
        assert_eq!(ran.code, case.code, "{}: {}\n{ran:?}", case.file, case.why);
        assert!(ran.stderr.replace(&case.file, "").contains(case.message), "{case:?}\n{ran:?}");
        assert!(!(ran.stdout + &ran.stderr).contains('\x1b'), "{case:?}");
    }
}

#[test]
fn a_bad_file_does_not_stop_the_others() {
    let ran = linchpin(&["check", BROKEN, "no-such-file", GOOD]);
    assert_eq!(ran.code, 2);
    assert!(ran.stderr.contains(&format!("error: {BROKEN}: line 3: ")), "{ran:?}");
    assert!(ran.stderr.contains("error: no-such-file: "), "{ran:?}");
    assert!(ran.stdout.starts_with(&format!("{GOOD}: linearizable")), "{ran:?}");
}

#[test]
fn the_gravest_ending_gives_the_exit_code() {
    assert_eq!(linchpin(&["check", EMPTY, GOOD]).code, 3);
    assert_eq!(linchpin(&["check", BROKEN, EMPTY]).code, 2);
    assert_eq!(linchpin(&["check", BAD, BROKEN, EMPTY, GOOD]).code, 1);
}

#[test]
fn json_gives_one_object_a_file() {
    let objects = linchpin(&["check", "--json", GOOD, BAD, EMPTY, BROKEN]).objects();
    let field = |name| objects.iter().map(|object| object[name].clone()).collect::<Vec<_>>();
    assert_eq!(field("file"), [GOOD, BAD, EMPTY, BROKEN]);
    assert_eq!(json!(field("verdict")), json!(["linearizable", "violation", "inconclusive", null]));
    assert_eq!(field("operations"), [4, 2, 0, 0]);
    for seconds in field("seconds") {
        assert!(["read", "check", "shrink"].iter().all(|phase| seconds[phase].is_f64()));
    }
    assert_eq!(objects[1]["violations"][0]["line"], 4);
    assert_eq!(objects[2]["reason"], "no operation succeeded");
    assert!(objects[3]["error"].as_str().unwrap().contains("line 3"));
}

#[test]
fn standard_input_and_run_folders_may_be_compressed() {
    let packed = zstd::encode_all(fs::File::open(BAD).unwrap(), 1).unwrap();
    assert_eq!(piped(&["check", "-"], &packed).code, 1);
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("history.jsonl.zst"), packed).unwrap();
    assert_eq!(linchpin(&["check", folder.path().to_str().unwrap()]).code, 1);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1, "files come only with --out");
    assert_eq!(linchpin(&["check", "-", "-"]).code, 2);
}

#[test]
fn a_cut_off_history_is_checked_with_a_warning() {
    let ran = linchpin(&["check", "tests/cases/cut-off-mid-line.jsonl"]);
    assert!(ran.stderr.starts_with("warning: ") && ran.stderr.contains("line 7"), "{ran:?}");
}

#[test]
fn the_initial_value_is_json_or_a_bare_string() {
    let code = |seen: &str, initial| {
        let history = format!("0 :invoke :read nil\n0 :ok :read {seen}\n");
        piped(&["check", "--initial", initial, "-"], history).code
    };
    assert_eq!([code("-1", "-1"), code("\"a b\"", "a b"), code("[2]", "[2.0]")], [0; 3]);
    assert_eq!([code("\"1\"", "1"), code("nil", "0")], [1; 2]);
    assert_eq!([code("1", "[1,"), code("1", "18446744073709551617")], [2; 2]);
}

#[test]
fn out_gets_a_witness_that_fails_alone() {
    let out = tempfile::tempdir().unwrap();
    let ran = linchpin(&["check", BAD, "--out", out.path().to_str().unwrap()]);
    assert!(ran.code == 1 && ran.stdout.contains("witness.md"), "{ran:?}");
    for name in ["witness.md", "witness.svg", "report.html"] {
        assert!(out.path().join(name).is_file(), "{name}");
    }
    assert_eq!(linchpin(&["check", out.path().join("witness.jsonl").to_str().unwrap()]).code, 1);
}

#[test]
fn several_files_get_a_folder_each() {
    let out = tempfile::tempdir().unwrap();
    linchpin(&["check", "--json", BAD, BAD, GOOD, "--out", out.path().to_str().unwrap()]);
    let has = |file| out.path().join(file).is_file();
    assert!(has("1-lost-value/witness.md") && has("2-lost-value/witness.md"));
    assert!(has("3-timeout-lands-late/report.html") && !has("3-timeout-lands-late/witness.md"));
}

#[test]
fn a_failure_to_write_leaves_the_verdict() {
    let ran = linchpin(&["check", "--json", GOOD, "--out", "Cargo.toml/out"]);
    assert!(ran.code == 0 && ran.stderr.contains("cannot make the folder"), "{ran:?}");
}

#[test]
fn no_shrink_gives_the_verdict_alone() {
    let ran = linchpin(&["check", "--json", "--no-shrink", BAD]);
    assert!(ran.code == 1 && ran.objects()[0]["violations"][0]["witness"].is_null(), "{ran:?}");
}

#[test]
fn the_time_limit_ends_a_stalled_pipe() {
    let mut child = command(&["check", "--time-limit", "100ms", "-"]).spawn().unwrap();
    let _open = child.stdin.take();
    let ran = Ran::from(child.wait_with_output().unwrap());
    assert!(ran.code == 3 && ran.stdout.contains("--time-limit"), "{ran:?}");
}

#[test]
fn the_memory_limit_covers_reading() {
    let history = "0 :invoke :write 1\n0 :ok :write 1\n".repeat(50_000);
    let ran = piped(&["check", "--json", "--memory-limit", "1MiB", "-"], history);
    assert_eq!(ran.code, 3);
    assert_eq!(ran.objects()[0]["reason"], "the memory limit was reached while reading");
}

#[test]
fn a_memory_limit_past_the_machine_is_lowered() {
    let ran = linchpin(&["check", "--memory-limit", "1PiB", GOOD]);
    assert!(ran.code == 0 && ran.stderr.contains("memory is short"), "{ran:?}");
}

#[test]
fn a_closed_pipe_leaves_the_exit_code() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let ran = Ran::from(command(&["check", BAD]).stdout(writer).output().unwrap());
    assert_eq!((ran.code, ran.stderr.as_str()), (1, ""));
}

#[test]
fn clients_keep_their_names_and_json_steers_no_terminal() {
    let event = |process, kind, f, value: Option<u8>| json!({"process": process, "type": kind, "f": f, "key": "\u{9b}\u{202e}", "value": value});
    let events = [("writer", "write", Some(1)), ("reader", "read", None)]
        .map(|(process, f, value)| ["invoke", "ok"].map(|kind| event(process, kind, f, value)));
    let history = json!(events.as_flattened()).to_string();
    let text = piped(&["check", "-"], &history).stdout;
    assert!(text.contains("client writer") && text.contains("client reader"), "{text}");
    let ran = piped(&["check", "--json", "-"], &history);
    assert!(!ran.stdout.contains(['\u{9b}', '\u{202e}']), "{ran:?}");
    assert_eq!(ran.objects()[0]["violations"][0]["keys"], json!(["\u{9b}\u{202e}"]));
}

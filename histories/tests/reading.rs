//! What files mean, as people really save them, and what is said of those that mean nothing.

use std::io::Read;
use std::ops::ControlFlow;

use linchpin_histories::{
    Error, Format, MAX_DEPTH, MAX_EVENT_BYTES, Outcome, Recording, canonical, read, read_path,
    read_watched,
};

const NATIVE: &str = r#"{"index":0,"process":0,"type":"invoke","f":"write","key":"é","value":1}
{"index":1,"process":1,"type":"invoke","f":"read","key":"é","value":null}
{"index":2,"process":0,"type":"ok","f":"write","key":"é","value":1}
{"index":3,"process":1,"type":"ok","f":"read","key":"é","value":1}
"#;

fn written(recording: &Recording, format: Format) -> String {
    let mut text = Vec::new();
    recording.history.write(format, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

/// The file in the native format. It must draw no warning.
fn native(file: impl AsRef<[u8]>) -> String {
    let recording = read(file.as_ref()).unwrap();
    assert_eq!(recording.warnings, []);
    written(&recording, Format::JsonLines)
}

#[track_caller]
fn assert_refused(file: impl Read + Send, line: u32, cause: &str) {
    match read(file) {
        Err(Error::Invalid(remark)) => {
            assert!(remark.line == line && remark.text.contains(cause), "{remark}");
        }
        other => panic!("expected line {line}: {cause}, but got {other:?}"),
    }
}

#[test]
fn encodings_line_ends_and_compression_change_nothing() {
    let utf16 = |bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{NATIVE}").encode_utf16().flat_map(bytes).collect::<Vec<_>>()
    };
    let packed = |text: &str| zstd::encode_all(text.as_bytes(), 1).unwrap();
    let files = [
        format!("\u{feff}{NATIVE}").into_bytes(),
        NATIVE.replace('\n', "\r\n\r\n").into_bytes(),
        NATIVE.replace('\n', "\r").into_bytes(),
        NATIVE.trim_end().into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        packed(NATIVE),
        [packed(&NATIVE[..30]), packed(&NATIVE[30..])].concat(),
    ];
    for file in files {
        assert_eq!(native(file), NATIVE);
    }
}

#[test]
fn other_recorders_spell_the_same_history() {
    let files = [
        r#"[{"Process": "0", "Type": "Invoke", "F": "PUT", "Key": "\u00e9", "Value": 1.0},
            {"process": 1, "type": ":invoke", "f": "get", "key": "é", "extra": {"a": [1]}},
            {"process": 0, "type": "ok", "f": "put"},
            {"process": 1, "type": "ok", "f": "get", "value": 10e-1}]"#,
        r#"[#jepsen.history.Op{:process 0 :type :invoke :f :write :value [:é 1N]} ; a comment
            {:process 1, :type :invoke, :f :read, :value ("é" nil), :odd [##Inf \} #{1} #"\d"]}
            #_{:process 9}
            {:process 0 :type :ok :f :write :value ["é" 1] :at #object[Foo 0x1f "x"]}
            {:process 1 :type :ok :f :read :value ["\u00e9" 1]}]"#,
        "0\t:invoke\t:write\t[:é 1]\n1   :invoke :read [:é nil]\n\
         0\t:ok\t:write\t[:é 1]\n1\t:ok\t:read\t[:é 1]\n",
        "2024-01-01 10:00:00,000{GMT}\tINFO\t[main] jepsen.core: Running test\n\
         INFO  jepsen.util - 0\t:invoke\t:write\t[:é 1]\n\
         INFO [2024-01-01 10:00:01,000] jepsen worker 1 - jepsen.util 1\t:invoke\t:read\t[:é nil]\n\
         10:00:02,000{GMT}\tINFO\t[jepsen worker 0] jepsen.util: 0\t:ok\t:write\t[:é 1]\n\
         10:00:03,000{GMT}\tINFO\t[jepsen worker 1] jepsen.print: 1\t:ok\t:read\t[:é 1]\n\
         {:type :ok,\n :f :read}\n",
    ];
    for file in files {
        assert_eq!(native(file), NATIVE, "{file}");
    }
}

#[test]
fn numbers_keep_every_digit() {
    let same = |a, b| canonical(a).unwrap() == canonical(b).unwrap();
    assert!(same("100", "1e2") && same("0", "-0.0") && same("0.50", "5E-1"));
    assert!(same("1e50", "100000000000000000000000000000000000000000000000000"));
    assert!(!same("18446744073709551616", "18446744073709551617"));
    assert!(!same("0.1", "0.10000000000000000001") && !same("1", "\"1\""));
}

#[test]
fn only_a_stated_mismatch_is_an_observation() {
    let outcome = |end: &str| {
        let file = format!("0 :invoke :cas [1 2]\n0 {end}\n");
        read(file.as_bytes()).unwrap().history.operations[0].outcome
    };
    assert_eq!(outcome(":fail :cas [1 2] :mismatch"), Outcome::Mismatch);
    assert_eq!(outcome(":fail :cas [1 2]"), Outcome::Fail);
    assert_eq!(outcome(":fail :cas [1 2] :no-leader"), Outcome::Fail);
    assert_eq!(outcome(":info :cas :timed-out"), Outcome::Info);
}

#[test]
fn pairs_are_values_unless_an_invocation_shows_tuples() {
    let keys = |read_argument: &str| {
        let file = format!("0 :invoke :write [1 2]\n1 :invoke :read {read_argument}\n");
        read(file.as_bytes()).unwrap().history.keys.count() - 1
    };
    assert_eq!((keys("nil"), keys("[1 nil]"), keys("[3 nil]")), (0, 1, 2));
}

#[test]
fn each_fault_names_its_line_and_cause() {
    let start = "{:process 0 :type :invoke :f :cas :key 1 :value [1 2]}\n\n";
    let faults = [
        ("{:process 1 :f :read}", "no `type`"),
        ("{:process 1 :type :done :f :read}", "invoke, ok, fail or info"),
        ("{:process 1 :type :invoke :f :transfer}", "transfer"),
        ("{:process 1 :type :ok :f :read}", "never invoked"),
        ("{:process 0 :type :invoke :f :read}", "line 1 is open"),
        ("{:process 0 :type :ok :f :read}", "another `f`"),
        ("{:process 0 :type :ok :f :cas :key 2}", "another `key`"),
        ("{:process 0 :type :ok :f :cas :value false}", "record a refusal as `fail`"),
        ("{:process 1 :type :invoke :f :write}", "no `value`"),
        ("{:process 1 :type :invoke :f :cas :value 1}", "[expected, new]"),
        ("{:process 1 :type :invoke :f :append :value 1}", "must be a string"),
        ("{:process 1 :type :invoke :f :txn :value [[:append 1 2]]}", "no model covers"),
        ("{:process 1 :type :invoke :f :read :value [1 nil]}", "tuple"),
        ("{:process 1 :value \"\\q\"}", "bad escape"),
        ("{:process 1 :type\n:invoke", "never ends"),
        ("{:process 1 :type\r:invoke", "never ends"),
        ("oops", "expected an event"),
    ];
    for (event, cause) in faults {
        assert_refused(format!("{start}{event}\n").as_bytes(), 3, cause);
    }
    assert_refused(NATIVE.replace(":2,", ":2").as_bytes(), 3, "expected `,` or `}`");
    assert_refused(NATIVE.as_bytes().chain(&b"{\"key\":\"\xe9\"}\n"[..]), 5, "UTF-8");
    assert_refused(&b"process,type,f\n0,invoke,read\n"[..], 1, "no history");
    assert_refused(format!("```json\n{NATIVE}```\n").as_bytes(), 1, "code fence");
    assert_refused(&b"0 :invoke :read nil\n0 :ok :read two words\n"[..], 2, "double quotes");
}

#[test]
fn nesting_is_limited() {
    for start in [r#"{"process":0,"type":"invoke","f":"write","value":"#, "0 :invoke :write "] {
        let end = if start.starts_with('{') { "}\n" } else { "\n" };
        let nested = |depth| [start, &"[".repeat(depth), &"]".repeat(depth), end].concat();
        assert!(read(nested(MAX_DEPTH).as_bytes()).is_ok());
        assert_refused(nested(MAX_DEPTH + 1).as_bytes(), 1, "nests more than 100");
    }
    for opening in ["#_", "#tag ", "#{", "{:a "] {
        let file = format!("{{:value {}", opening.repeat(100_000));
        assert_refused(file.as_bytes(), 1, "nests more than 100");
    }
}

#[test]
fn an_endless_line_is_refused() {
    let endless = NATIVE.as_bytes().chain(&b"{\"value\":\""[..]).chain(std::io::repeat(b'a'));
    assert_refused(endless, 5, &format!("longer than {} MiB", MAX_EVENT_BYTES >> 20));
}

#[test]
fn a_compressed_file_that_was_cut_off_keeps_its_start() {
    let packed = zstd::encode_all(NATIVE.repeat(5000).as_bytes(), 1).unwrap();
    let recording = read(&packed[..packed.len() - 2]).unwrap();
    assert!((5000..10_000).contains(&recording.history.operations.len()));
    assert!(recording.warnings.last().unwrap().text.contains("cut off"));
}

#[test]
fn a_damaged_row_is_refused() {
    let rows = [
        "1\tok\t:read\t7",
        "1 OK read 7",
        "1 :Ok :read 7",
        "1 \"ok\" :read 7",
        "1 INFO :read nil",
        "1 :okk :read 7",
        "1 :read 7",
        ":ok :read 7",
        "c1 ok :read 7",
        "nemesis info",
    ];
    for prefix in ["", "INFO jepsen.util - ", "10:00:03\tINFO\t[worker 1] jepsen.print: "] {
        let file = |row: &str| format!("{prefix}1 :invoke :read nil\n{prefix}{row}");
        for row in rows {
            assert_refused(file(row).as_bytes(), 2, "damaged");
            assert_refused((file(row) + "\n").as_bytes(), 2, "damaged");
        }
        for row in ["1\t:ok\n", "c1 :ok\n", "1 :ok :read\n", "1 :ok :read [1\n"] {
            assert_refused(file(row).as_bytes(), 2, "ends before");
        }
    }
    assert_refused(&b"1 :invoke :read nil\nINFO jepsen.utl - 1 :ok :read 7\n"[..], 2, "damaged");
}

#[test]
fn the_other_lines_of_a_log_are_no_damage() {
    let rows = "1 :invoke :read nil\n1 :ok :read nil\n";
    let others = "1799000000 INFO jepsen.core - Running\n10:00:00 INFO read the settings\n\
                  INFO jepsen.util - all ok\n{:type :ok,\n :f :read,\n 3 {:valid? true}}\n";
    assert_eq!(native(format!("{others}{rows}{others}")), native(rows));
}

#[test]
fn damage_is_not_taken_for_a_cut() {
    let edn = "{:process 0 :type :invoke :f :read}";
    let json = r#"{"process":0,"type":"invoke","f":"read"}"#;
    let files = [
        format!("[{edn} {{:value \"cut}} {edn}]\n"),
        format!("[{edn} {{:value \"cut}} {edn}]"),
        format!("({edn} {{:value \"cut}})"),
        format!("{edn} {{:process 1 :value \"cut}} {edn}"),
        format!("[{json},{{\"process\":1,\"value\":[2,{json}"),
        format!("{json}{{\"value\":7\n"),
        format!("{json}{{\"value\":7\r\n  "),
    ];
    for file in files {
        assert_refused(file.as_bytes(), 1, "never ends");
    }
    for file in [format!("[{edn} {{:process 1 :val"), format!("{json}\n{{\"value\":[1,2]")] {
        let Recording { history, warnings } = read(file.as_bytes()).unwrap();
        assert!(history.operations.len() == 1 && warnings[0].text.contains("cut off"), "{file}");
    }
}

#[test]
fn a_last_row_without_its_newline_counts_unless_it_may_be_cut() {
    let file = |written: &str, seen: &str| {
        format!("0 :invoke :write {written}\n1 :invoke :read nil\n1 :ok :read {seen}")
    };
    for (written, seen) in
        [("12", "12"), ("12", "2"), ("12", "1 "), ("1", "nil"), ("\"ab\"", "\"a\"")]
    {
        let recording = read(file(written, seen).as_bytes()).unwrap();
        let whole = native(file(written, seen) + "\n");
        assert_eq!(self::written(&recording, Format::JsonLines), whole);
        assert_eq!(recording.warnings[0].line, 3);
    }
    for (written, seen) in [("12", "1"), ("-3", "-"), (":ab", ":a"), ("1", "ni"), ("2.0", "2.")] {
        assert_refused(file(written, seen).as_bytes(), 3, "add the newline");
    }
}

#[test]
fn a_row_cut_at_any_byte_never_reads_as_another_value() {
    for (prefix, value) in [("", "123"), ("INFO jepsen.util - ", "\"é a\""), ("", ":abc")] {
        let start = format!("0 :invoke :write {value}\n1 :invoke :read nil\n");
        let whole = format!("{start}{prefix}1\t:ok\t:read\t{value}");
        for cut in start.len() + 1..whole.len() {
            match read(&whole.as_bytes()[..cut]) {
                Ok(recording) => {
                    assert_eq!(written(&recording, Format::JsonLines), native(&start), "{cut}");
                    assert!(recording.warnings[0].text.contains("cut off"), "{cut}");
                }
                Err(error) => assert!(error.to_string().contains("add the newline"), "{error}"),
            }
        }
    }
}

#[test]
fn the_key_of_a_transaction_scopes_its_steps() {
    let file = |invoked: &str, done: &str| {
        format!(
            "{{:process 0 :type :invoke :f :txn {invoked}}}\n{{:process 0 :type :ok :f :txn {done}}}\n"
        )
    };
    let tuples = native(file(":value [:a [[:r :x nil]]]", ":value [:a [[:r :x 1]]]"));
    assert!(tuples.contains(r#"[["r",["a","x"],1]]"#), "{tuples}");
    let invoked = ":key :a :value [[:r :x nil]]";
    assert_eq!(native(file(invoked, ":key :a :value [[:r :x 1]]")), tuples);
    assert_eq!(native(file(invoked, ":value [[:r :x 1]]")), tuples);
    assert_refused(file(invoked, ":key :b :value [[:r :x 1]]").as_bytes(), 2, "another `key`");
    assert_refused(file(":key :b :value [:a [[:r :x nil]]]", "").as_bytes(), 1, "keep one");
}

#[test]
fn pairs_that_may_hold_keys_are_refused() {
    let reads = "0 :invoke :read nil\n0 :ok :read [1 5]\n";
    for rest in ["", "1 :invoke :write [2 6]\n", "1 :invoke :cas [2 [5 6]]\n"] {
        assert_refused(format!("{reads}{rest}").as_bytes(), 1, "invoke reads with [key, null]");
    }
    assert!(read(format!("{reads}1 :invoke :write 3\n").as_bytes()).is_ok());
    // A null `key` settles it, and what is written must settle it too.
    let keyed = "{:process 0 :type :invoke :f :read :key nil}\n\
                 {:process 0 :type :ok :f :read :value [1 5]}\n";
    for format in [Format::Witness, Format::Edn] {
        assert_eq!(native(written(&read(keyed.as_bytes()).unwrap(), format)), native(keyed));
    }
}

#[test]
fn an_index_that_goes_backwards_draws_a_warning() {
    let joined = read(NATIVE.replace("\"index\":1", "\"index\":7").as_bytes()).unwrap();
    assert_eq!(joined.history.operations[1].call.position, 1);
    assert!(joined.warnings[0].line == 3 && joined.warnings[0].text.contains("sort its events"));
    let gaps = NATIVE.replace("\"index\":3", "\"index\":70");
    assert_eq!(native(&gaps), gaps);
}

#[test]
fn the_watcher_sees_all_that_is_kept() {
    let faults = "{:process :nemesis :type :info :f :cut :value {:a [1 2]}}\n";
    let unplaced = "0 :invoke :write [1 2]\n0 :ok :write [1 2]\n";
    for lines in [NATIVE, faults, unplaced] {
        let within = |bytes| bytes < 1 << 20;
        let stopped = read_watched(lines.repeat(20_000).as_bytes(), &|extent| {
            if within(extent.bytes) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        assert!(matches!(stopped, Err(Error::Stopped)), "{lines}");
    }
}

#[test]
fn reads_that_extend_one_another_take_linear_memory() {
    let reads =
        (1..2000).map(|n| format!("0 :invoke :read nil\n0 :ok :read {:?}\n", "ab".repeat(n)));
    let history = read(reads.collect::<String>().as_bytes()).unwrap().history;
    assert!(history.bytes() < 200 * history.operations.len(), "{}", history.bytes());
}

#[test]
fn a_run_folder_stands_for_its_history() {
    let folder = tempfile::tempdir().unwrap();
    assert!(read_path(&folder).unwrap_err().to_string().contains("no history.jsonl"));
    std::fs::write(folder.path().join("history.jsonl"), NATIVE).unwrap();
    assert_eq!(written(&read_path(&folder).unwrap(), Format::JsonLines), NATIVE);
}

#[test]
fn edn_is_written_as_jepsen_expects() {
    let file = r#"{"process":0,"type":"invoke","f":"delete","key":"a"}
        {"process":"nemesis","type":"info","f":"kill","value":{"nodes":["n1"]}}
        {"process":0,"type":"info","f":"delete","key":"a","error":"timeout"}
        {"process":0,"type":"invoke","f":"cas","key":"b","value":[null,"x: null"]}"#;
    let expected = r#"{:index 0, :process 0, :type :invoke, :f :write, :value ["a" nil]}
{:f :kill, :index 1, :process :nemesis, :type :info, :value {"nodes" ["n1"]}}
{:index 2, :process 0, :type :info, :f :write, :value ["a" nil], :error "timeout"}
{:index 3, :process 1, :type :invoke, :f :cas, :value ["b" [nil "x: null"]]}
"#;
    assert_eq!(written(&read(file.as_bytes()).unwrap(), Format::Edn), expected);
}

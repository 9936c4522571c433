//! `linchpin convert`.

use crate::{cases, linchpin, piped};

#[test]
fn every_case_keeps_its_verdict_in_each_format() {
    for case in cases() {
        for format in ["edn", "jsonl"] {
            let converted = linchpin(&["convert", &case.file, "--to", format]);
            if case.code == 2 {
                assert_eq!((converted.code, converted.stdout.as_str()), (2, ""), "{case:?}");
                assert!(converted.stderr.contains(&format!("{}: line ", case.file)), "{case:?}");
            } else {
                let checked = piped(&["check", "-"], &converted.stdout);
                assert_eq!((converted.code, checked.code), (0, case.code), "{case:?} {format}");
            }
        }
    }
}

#[test]
fn a_jepsen_log_becomes_native() {
    let log = "INFO  jepsen.util - 3\t:invoke\t:cas\t[7 [1 2]]\n\
               INFO  jepsen.util - 3\t:info\t:cas\t:timed-out\n";
    let native = r#"{"index":0,"process":3,"type":"invoke","f":"cas","key":7,"value":[1,2]}
{"index":1,"process":3,"type":"info","f":"cas","key":7,"value":[1,2]}
"#;
    assert_eq!(piped(&["convert", "-", "--to", "jsonl"], log).stdout, native);
}

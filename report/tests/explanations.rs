//! A history in, its explanation out: one for each anomaly, model and hint.
//!
//! After a change of wording, `UPDATE_EXPECT=1 cargo test -p linchpin-report` rewrites the texts.

use expect_test::expect;
use linchpin_checker::{Options, check};
use linchpin_report::{Account, Checked};
use serde_json::{Value, json};

/// The terminal's text for events such as `0 write 1; 0 ok; 1 read; 1 ok 1`, a millisecond apart.
///
/// Each is a client, then an operation or an outcome, then any value. Client 0 asks node n1.
fn told(script: &str) -> String {
    let (mut open, mut lines) = (std::collections::HashMap::new(), String::new());
    for (index, step) in script.split(';').enumerate() {
        let mut words = step.trim().splitn(3, ' ');
        let (client, word) = (words.next().unwrap().parse::<u64>().unwrap(), words.next().unwrap());
        let value = words.next().map(|json| serde_json::from_str::<Value>(json).unwrap());
        let mut event = open.remove(&client).unwrap_or_else(|| {
            let event = json!({"process": client, "type": "invoke", "f": word, "value": value, "node": format!("n{}", client + 1)});
            open.entry(client).or_insert(event).clone()
        });
        match word {
            "ok" | "info" => event["type"] = word.into(),
            "mismatch" | "refused" => {
                (event["type"], event["error"]) = ("fail".into(), word.into())
            }
            _ => {}
        }
        event["value"] = value.unwrap_or(event["value"].take());
        event["time"] = (index * 1_000_000).into();
        lines += &format!("{event}\n");
    }
    let history = &linchpin_histories::read(lines.as_bytes()).unwrap().history;
    let (report, initial) = (&check(history, &Options::default()), &Value::Null);
    let text =
        Account::new(Checked { source: "", history, initial, report, run: None }).terminal(None);
    text.split_once("\n\n").expect("a violation").1.replace("\n\n", "\n")
}

/// `script` ten times, with `#` counting up.
fn repeated(script: &str) -> String {
    (1..=10).map(|n| script.replace('#', &n.to_string())).collect::<Vec<_>>().join(";")
}

#[test]
fn stale_read() {
    let text = told("0 write 1; 0 ok; 1 write 2; 1 ok; 2 read; 2 ok 1");
    expect![[r#"
        Stale read, in 3 operations:
          client 0 on n1  [---]                  write 0  put 1
          client 1 on n2          [---]          write 2  put 2
        > client 2 on n3                  [---]  read 4   got 1
        Read 4 on n3 returned 1, but write 2 had replaced it with 2, acknowledged by n2, 1.0 ms before read
        4 began. Nothing could have written 1 again in between.
    "#]].assert_eq(&text);
}

#[test]
fn stale_read_after_another_read_saw_the_new_value() {
    let text = told("0 write 1; 0 ok; 0 write 2; 1 read; 1 ok 2; 2 read; 2 ok 1");
    expect![[r#"
        Stale read, in 4 operations:
          client 0 on n1  [---]                          write 0  put 1
          client 0 on n1          [...................?  write 2  put 2, no reply yet
          client 1 on n2              [---]              read 3   got 2
        > client 2 on n3                      [---]      read 5   got 1
        Read 5 on n3 returned 1, but write 2 had replaced it with 2: read 3 on n2 returned 2 and ended 1.0
        ms before read 5 began. Nothing could have written 1 again in between.
          - Read 3 returned 2, so write 2 came before it.
          - Read 5 returned 1, so it must come before write 2, which wrote 2.
    "#]].assert_eq(&text);
}

#[test]
fn stale_read_of_a_deleted_value() {
    let text = told("0 write 1; 0 ok; 1 delete; 1 ok; 2 read; 2 ok 1");
    expect![[r#"
        Stale read, in 3 operations:
          client 0 on n1  [---]                  write 0   put 1
          client 1 on n2          [---]          delete 2  ok
        > client 2 on n3                  [---]  read 4    got 1
        Read 4 on n3 returned 1, but delete 2 had cleared the key, acknowledged by n2, 1.0 ms before read 4
        began. Nothing could have written 1 again in between.
    "#]].assert_eq(&text);
}

#[test]
fn stale_read_of_a_value_that_a_cas_wrote() {
    let text = told("0 write 1; 0 ok; 0 cas [1,2]; 0 ok; 1 cas [2,3]; 1 ok; 2 read; 2 ok 2");
    expect![[r#"
        Stale read, in 3 operations:
          client 0 on n1  [---]                  cas 2   put 2 *
          client 1 on n2          [---]          cas 4   2 → 3
        > client 2 on n3                  [---]  read 6  got 2
          * Only a part of it matters.
        Read 6 on n3 returned 2, but cas 4 had replaced it with 3, acknowledged by n2, 1.0 ms before read 6
        began. Nothing could have written 2 again in between.
          - Cas 4 found 2, so cas 2 came before it.
          - Read 6 returned 2, so it must come before cas 4, which wrote 3.
    "#]].assert_eq(&text);
}

#[test]
fn lost_write() {
    let text = told("0 write 1; 0 ok; 1 read; 1 ok null");
    expect![[r#"
        Lost write, in 2 operations:
          client 0 on n1  [---]          write 0  put 1
        > client 1 on n2          [---]  read 2   got absent
        Read 2 on n2 returned no value, but write 0 had written 1, acknowledged by n1, 1.0 ms before read 2
        began. Nothing could have cleared the key in between.
    "#]].assert_eq(&text);
}

#[test]
fn lost_write_under_a_cas() {
    let text = told("0 write 1; 0 ok; 0 write 2; 0 ok; 1 cas [1,3]; 1 ok");
    expect![[r#"
        Lost write, in 3 operations:
          client 0 on n1  [---]                  write 0  put 1
          client 0 on n1          [---]          write 2  put 2
        > client 1 on n2                  [---]  cas 4    1 → 3
        Cas 4 on n2 found 1, but write 2 had replaced it with 2, acknowledged by n1, 1.0 ms before cas 4
        began. Nothing could have written 1 again in between.
    "#]].assert_eq(&text);
}

#[test]
fn two_compares_win() {
    let text = told("0 write 1; 0 ok; 1 cas [1,2]; 2 cas [1,3]; 1 ok; 2 ok");
    expect![[r#"
        Lost write, in 3 operations:
          client 0 on n1  [---]                  write 0  put 1
          client 1 on n2          [-------]      cas 2    1 → 2
        > client 2 on n3              [-------]  cas 3    1 → 3
        Cas 2 and cas 3 both found 1 and changed it. But that was there to find only once: after write 0.
    "#]]
    .assert_eq(&text);
}

#[test]
fn timed_out_write_applied_twice() {
    let text = told("0 write 1; 0 info; 1 read; 1 ok 1; 1 write 2; 1 ok; 2 read; 2 ok 1");
    expect![[r#"
        Write applied twice, in 4 operations:
          client 0 on n1  [...........................?  write 0  put 1, unknown
          client 1 on n2      [---]                      read 2   got 1
          client 1 on n2              [---]              write 4  put 2
        > client 2 on n3                      [---]      read 6   got 1
        Read 6 on n3 returned 1, but write 4 had replaced it with 2, acknowledged by n2, 1.0 ms before read
        6 began. Write 0 has an unknown outcome, so it may take effect late, but only once: either it did so
        twice, or read 6 saw the past.
          - Read 2 returned 1, so write 0 came before it.
          - Read 6 returned 1, so it must come before write 4, which wrote 2.
        Hint: A client or proxy that sends a request again would look the same.
    "#]].assert_eq(&text);
}

#[test]
fn value_returns_more_often_than_written() {
    let text = told(
        "0 write 1; 0 info; 1 write 1; 1 info; 2 read; 2 ok 1; 1 write 2; 1 ok; 2 read; 2 ok 1;
         1 write 3; 1 ok; 2 read; 2 ok 1",
    );
    expect![[r#"
        Write applied twice, in 7 operations:
          client 0 on n1  [.......................?  write 0   put 1, unknown
          client 1 on n2    [.....................?  write 2   put 1, unknown
          client 2 on n3      [-]                    read 4    got 1
          client 1 on n2          [-]                write 6   put 2
          client 2 on n3              [-]            read 8    got 1
          client 1 on n2                  [-]        write 10  put 3
        > client 2 on n3                      [-]    read 12   got 1
        Read 12 on n3 returned 1, so the key went from another state to that one 3 times. That can have
        happened only twice, by write 0 and write 2.
    "#]].assert_eq(&text);
}

#[test]
fn stale_read_of_a_timed_out_write() {
    let text =
        told("0 write 1; 0 info; 1 read; 1 ok 1; 1 write 2; 1 ok; 2 read; 2 ok 1; 1 read; 1 ok 2");
    expect![[r#"
        Stale read, in 4 operations:
          client 0 on n1  [...........................?  write 0  put 1, unknown
          client 1 on n2      [---]                      read 2   got 1
          client 1 on n2              [---]              write 4  put 2
        > client 2 on n3                      [---]      read 6   got 1
        Read 6 on n3 returned 1, but write 4 had replaced it with 2, acknowledged by n2, 1.0 ms before read
        6 began. Nothing could have written 1 again in between.
          - Read 2 returned 1, so write 0 came before it.
          - Read 6 returned 1, so it must come before write 4, which wrote 2.
    "#]].assert_eq(&text);
}

#[test]
fn failed_write_seen() {
    let text = told("0 write 1; 0 refused; 1 read; 1 ok 1");
    expect![[r#"
        Failed write seen, in 2 operations:
          client 0 on n1  [---x          write 0  put 1, failed
        > client 1 on n2          [---]  read 2   got 1
        Read 2 on n2 returned 1, but write 0, which writes 1, was reported as failed (refused). Nothing else
        could have written it by then.
        Hint: If that reply does not prove that nothing happened, the target file or recorder must call its
              outcome unknown (info), not a failure.
    "#]].assert_eq(&text);
}

#[test]
fn refused_cas_seen() {
    let text = told("0 write 1; 0 ok; 0 cas [5,2]; 0 mismatch; 1 read; 1 ok 2");
    expect![[r#"
        Failed write seen, in 2 operations:
          client 0 on n1  [---]          cas 2   5 → 2, mismatch
        > client 1 on n2          [---]  read 4  got 2
        Read 4 on n2 returned 2, but cas 2, which writes 2, was reported as failed (mismatch). Nothing else
        could have written it by then.
        Hint: If that reply does not prove that nothing happened, the target file or recorder must call its
              outcome unknown (info), not a failure.
    "#]].assert_eq(&text);
}

#[test]
fn value_never_written() {
    let text = told("0 write 1; 0 ok; 1 read; 1 ok 7");
    expect![[r#"
        Value never written, in 1 operation:
        > client 1 on n2  [---]  read 2  got 7
        Read 2 on n2 returned 7, but no operation in the history has written that.
    "#]]
    .assert_eq(&text);
}

#[test]
fn value_from_before_the_history() {
    let text = told("0 read; 0 ok 7");
    expect![[r#"
        Value never written, in 1 operation:
        > client 0 on n1  [---]  read 0  got 7
        Read 0 on n1 returned 7, but no operation in the history has written that.
        Hint: No write of the key had succeeded yet. If the value was there from the start, check with
              --initial '7'.
    "#]].assert_eq(&text);
}

#[test]
fn value_of_another_type() {
    let text = told(r#"0 write 1; 0 ok; 1 read; 1 ok "1""#);
    expect![[r#"
        Value never written, in 1 operation:
        > client 1 on n2  [---]  read 2  got "1"
        Read 2 on n2 returned "1", but no operation in the history has written that.
        Hint: The value 1 was written, and differs only in type. The target file or recorder must give
              writes and reads the same type.
    "#]].assert_eq(&text);
}

#[test]
fn value_seen_before_its_write() {
    let text = told("0 write 1; 0 ok; 1 read; 1 ok 2; 0 write 2; 0 ok");
    expect![[r#"
        Value seen before its write, in 2 operations:
        > client 1 on n2  [---]          read 2   got 2
          client 0 on n1          [...?  write 4  put 2, no reply yet
        Read 2 on n2 returned 2, but write 4, which writes 2, came too late: read 2 returned 1.0 ms before
        it began. Nothing else could have written it by then.
    "#]].assert_eq(&text);
}

#[test]
fn two_orders() {
    let text = told(
        "0 write 1; 1 write 2; 2 read; 2 ok 1; 3 read; 3 ok 2; 4 read;
         4 ok 1; 0 ok; 1 ok",
    );
    expect![[r#"
        Two orders observed, in 5 operations:
          client 0 on n1  [...............................?  write 0  put 1, no reply yet
          client 1 on n2      [...........................?  write 1  put 2, no reply yet
          client 2 on n3          [---]                      read 2   got 1
          client 3 on n4                  [---]              read 4   got 2
        > client 4 on n5                          [---]      read 6   got 1
        Read 6 on n5 returned 1, but read 4 on n4 returned 2 and ended 1.0 ms before read 6 began. Nothing
        could have written 1 again in between.
          - Read 2 returned 1, so write 0 came before it.
          - Read 6 returned 1, so it must come before read 4, which returned 2.
    "#]].assert_eq(&text);
}

#[test]
fn two_orders_after_both_writes_returned() {
    let text = told("0 write 1; 1 write 2; 0 ok; 1 ok; 2 read; 3 read; 2 ok 1; 3 ok 2");
    expect![[r#"
        Two orders observed, in 4 operations:
          client 0 on n1  [-------]                      write 0  put 1
          client 1 on n2      [-------]                  write 1  put 2
          client 2 on n3                  [-------]      read 4   got 1
        > client 3 on n4                      [-------]  read 5   got 2
        Read 4 on n3 returned 1 and read 5 on n4 returned 2, each after both write 0 and write 1 had taken
        effect. Only one of the two can have been the later write.
          - Read 4 returned 1 after write 1 wrote 2, so write 0 came later.
          - Read 5 returned 2 after write 0 wrote 1, so write 1 came later.
    "#]]
    .assert_eq(&text);
}

#[test]
fn two_orders_where_a_read_shows_that_a_write_ran() {
    let text = told("0 write 1; 1 write 2; 2 read; 2 ok 2; 0 ok; 2 read; 3 read; 2 ok 2; 3 ok 1");
    expect![[r#"
        Two orders observed, in 5 operations:
          client 0 on n1  [-----------]                 write 0  put 1
          client 1 on n2     [.......................?  write 1  put 2, no reply yet
          client 2 on n3        [--]                    read 2   got 2
          client 2 on n3                 [-----]        read 5   got 2
        > client 3 on n4                    [-----]     read 6   got 1
        Read 5 on n3 returned 2 and read 6 on n4 returned 1, each after both write 0 and write 1 had taken
        effect. Only one of the two can have been the later write.
          - Read 5 returned 2 after write 0 wrote 1, so write 1 came later.
          - Read 2 returned 2, so write 1 came before it.
          - Read 6 returned 1 after write 1 wrote 2, so write 0 came later.
    "#]].assert_eq(&text);
}

#[test]
fn false_mismatch() {
    let text = told("0 write 1; 0 ok; 1 cas [1,2]; 1 mismatch");
    expect![[r#"
        False mismatch, in 2 operations:
          client 0 on n1  [---]          write 0  put 1
        > client 1 on n2          [---]  cas 2    1 → 2, mismatch
        Cas 2 on n2 did not find 1, but write 0 had written 1, acknowledged by n1, 1.0 ms before cas 2
        began. Nothing could have changed the key in between.
    "#]].assert_eq(&text);
}

#[test]
fn torn_transaction() {
    let text = told(
        r#"0 txn [["w","x",1],["w","y",1]]; 1 txn [["r","x",null],["r","y",null]];
            1 ok [["r","x",1],["r","y",null]]; 0 ok"#,
    );
    expect![[r#"
        Torn transaction on keys x, y, in 2 operations:
          client 0 on n1  [...........?  txn 0  put x=1, put y=1, no reply yet
        > client 1 on n2      [---]      txn 1  got x=1, got y=absent
        Txn 0 wrote 1 in x and wrote 1 in y in one step, but txn 1 on n2 read 1 in x and still read no value
        in y. Nothing could have cleared y in between.
          - Txn 1 read 1 in x, so txn 0 came before it.
          - Txn 1 read no value in y, so it must come before txn 0, which wrote 1 in y.
    "#]].assert_eq(&text);
}

#[test]
fn transaction_misses_its_own_write() {
    let text = told(r#"0 txn [["w","x",1],["r","x",null]]; 0 ok"#);
    expect![[r#"
        Torn transaction on key x, in 1 operation:
        > client 0 on n1  [---]  txn 0  put x=1, got x=absent
        Txn 0 on n1 read no value, though its own last step there left 1. Nothing else may run in the middle
        of a transaction.
    "#]].assert_eq(&text);
}

#[test]
fn write_skew() {
    let text = told(
        r#"0 txn [["r","x",null],["w","y",1]]; 1 txn [["r","y",null],["w","x",1]];
           0 ok; 1 ok"#,
    );
    expect![[r#"
        Two orders observed on keys x, y, in 2 operations:
          client 0 on n1  [-------]      txn 0  got x=absent, put y=1
        > client 1 on n2      [-------]  txn 1  got y=absent, put x=1
        Txn 1 on n2 read no value in y and txn 0 on n1 read no value in x, so each must come before the
        other.
          - Txn 0 read no value in x, so it must come before txn 1, which wrote 1 in x.
          - Txn 1 read no value in y, so it must come before txn 0, which wrote 1 in y.
    "#]].assert_eq(&text);
}

#[test]
fn append_applied_twice() {
    let text = told(r#"0 append "a"; 0 info; 1 read; 1 ok "aa""#);
    expect![[r#"
        Write applied twice, in 2 operations:
          client 0 on n1  [...........?  append 0  add "a", unknown
        > client 1 on n2      [---]      read 2    got "aa"
        Read 2 on n2 returned "aa", which holds "a" twice. It was appended only once, by append 0.
        Hint: A client or proxy that sends a request again would look the same.
    "#]]
    .assert_eq(&text);
}

#[test]
fn append_not_yet_seen() {
    let text = told(r#"0 append "a"; 0 ok; 0 append "b"; 0 ok; 1 read; 1 ok "a""#);
    expect![[r#"
        Stale read, in 2 operations:
          client 0 on n1  [---]          append 2  add "b"
        > client 1 on n2          [---]  read 4    got "a" *
          * Only a part of it matters.
        Read 4 on n2 returned "a", but append 2 had appended "b", acknowledged by n1, 1.0 ms before read 4
        began. Nothing could have undone that in between.
    "#]].assert_eq(&text);
}

#[test]
fn append_lost() {
    let text = told(r#"0 append "a"; 0 ok; 0 append "b"; 0 ok; 1 read; 1 ok "b""#);
    expect![[r#"
        Lost write, in 2 operations:
          client 0 on n1  [---]          append 0  add "a"
        > client 1 on n2          [---]  read 4    got "b" *
          * Only a part of it matters.
        Read 4 on n2 returned "b", but append 0 had appended "a", acknowledged by n1, 3.0 ms before read 4
        began. Nothing could have undone that in between.
    "#]].assert_eq(&text);
}

#[test]
fn appends_out_of_order() {
    let text = told(r#"0 append "a"; 0 ok; 1 append "b"; 1 ok; 2 read; 2 ok "ba""#);
    expect![[r#"
        Two orders observed, in 3 operations:
          client 0 on n1  [---]                  append 0  add "a"
          client 1 on n2          [---]          append 2  add "b"
        > client 2 on n3                  [---]  read 4    got "ba"
        Append 0 must come before append 2, and append 2 before append 0. Append 0 returned 1.0 ms before
        append 2 began. Read 4 returned "ba", so append 2 came before append 0.
    "#]]
    .assert_eq(&text);
}

#[test]
fn appends_in_two_orders() {
    let text =
        told(r#"0 append "a"; 1 append "b"; 2 read; 3 read; 2 ok "ab"; 3 ok "ba"; 0 ok; 1 ok"#);
    expect![[r#"
        Two orders observed, in 4 operations:
          client 0 on n1  [.......................?  append 0  add "a", no reply yet
          client 1 on n2      [...................?  append 1  add "b", no reply yet
          client 2 on n3          [-------]          read 2    got "ab"
        > client 3 on n4              [-------]      read 3    got "ba"
        Append 0 must come before append 1, and append 1 before append 0. Read 2 returned "ab", so append 0
        came before append 1. Read 3 returned "ba", so append 1 came before append 0.
    "#]]
    .assert_eq(&text);
}

#[test]
fn lock_held_twice() {
    let text = told("0 acquire; 0 ok; 1 acquire; 1 ok");
    expect![[r#"
        Lock held twice, in 2 operations:
          client 0 on n1  [---]          acquire 0  ok
        > client 1 on n2          [---]  acquire 2  ok
        Acquire 2 on n2 found the lock free, but acquire 0 had taken it, acknowledged by n1, 1.0 ms before
        acquire 2 began. No release could have come in between.
    "#]].assert_eq(&text);
}

#[test]
fn free_lock_released() {
    let text = told("0 acquire; 0 ok; 0 release; 0 ok; 1 release; 1 ok");
    expect![[r#"
        Free lock released, in 1 operation:
        > client 1 on n2  [---]  release 4  ok
        Release 4 on n2 found the lock held, but no acquire could have taken it by then.
    "#]]
    .assert_eq(&text);
}

#[test]
fn target_that_never_reads_a_value() {
    let text = told(&repeated("0 write #; 0 ok; 1 read; 1 ok null"));
    expect![[r#"
        Lost write, in 2 operations:
          client 0 on n1  [---]          write 0  put 1
        > client 1 on n2          [---]  read 2   got absent
        Read 2 on n2 returned no value, but write 0 had written 1, acknowledged by n1, 1.0 ms before read 2
        began. Nothing could have cleared the key in between.
        Hint: No read in this history returned a value that was written. The target file or recorder may
              read the wrong field or key, or not decode the value.
    "#]].assert_eq(&text);
}

#[test]
fn target_that_takes_every_cas_for_a_success() {
    let text = told(&repeated("0 write #; 0 ok; 1 cas [0,#0]; 1 ok"));
    expect![[r#"
        Value never written, in 1 operation:
        > client 1 on n2  [---]  cas 2  0 → 10
        Cas 2 on n2 found 0, but no operation in the history has written that.
        Hint: No cas in this history was refused. The target file or recorder may take a refused compare for
              a success.
    "#]].assert_eq(&text);
}

#[test]
fn target_whose_compares_never_match() {
    let text = told(&repeated("0 write #; 0 ok; 1 cas [#,0]; 1 mismatch"));
    expect![[r#"
        False mismatch, in 2 operations:
          client 0 on n1  [---]          write 0  put 1
        > client 1 on n2          [---]  cas 2    1 → 0, mismatch
        Cas 2 on n2 did not find 1, but write 0 had written 1, acknowledged by n1, 1.0 ms before cas 2
        began. Nothing could have changed the key in between.
        Hint: No cas in this history succeeded. The target file or recorder may send the expected value in
              the wrong form, or take an error for a mismatch.
    "#]].assert_eq(&text);
}

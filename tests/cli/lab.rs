//! `linchpin lab`: one real node, through its HTTP API.

use std::fs::OpenOptions;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Child;
use std::time::Duration;

use linchpin_lab::Bug;
use serde_json::{Value, json};

use crate::{command, linchpin};

const PORTS: [&str; 4] = ["--listen", "127.0.0.1:0", "--peer-listen", "127.0.0.1:0"];

/// A cluster of one, which is killed when dropped.
struct Node {
    process: Child,
    address: String,
}

impl Node {
    /// Returns when the node leads.
    fn start(data: &Path) -> Node {
        let mut serve = command(&["lab", "serve", "--id", "1", "--cluster", "1=127.0.0.1:0"]);
        let process = serve.args(PORTS).arg("--data").arg(data).spawn().unwrap();
        let mut node = Node { process, address: String::new() };
        let mut log =
            BufReader::new(node.process.stderr.take().unwrap()).lines().map(Result::unwrap);
        let first = log.next().unwrap();
        first.split_once("serves clients on ").expect(&first).1.clone_into(&mut node.address);
        assert!(log.any(|line| line.contains(": leader")));
        node
    }

    fn ask(&self, request: &str, body: &str) -> (u16, Value) {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let headers = format!("connection: close\r\ncontent-length: {}", body.len());
        write!(stream, "{request} HTTP/1.1\r\n{headers}\r\n\r\n{body}").unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        (head.split(' ').nth(1).unwrap().parse().unwrap(), serde_json::from_str(body).unwrap())
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

#[test]
fn the_api_answers_as_documented() {
    let data = tempfile::tempdir().unwrap();
    let node = Node::start(data.path());
    let rejected = |why| json!({ "error": why, "outcome": "rejected" });
    for (request, body, status, reply) in [
        ("GET /kv/x", "", 404, json!({ "error": "missing" })),
        ("POST /kv/x/cas", r#"{"expected":null,"value":"1"}"#, 200, json!({ "swapped": true })),
        ("POST /kv/x/cas", r#"{"expected":"0","value":"2"}"#, 200, json!({ "swapped": false })),
        ("POST /kv/x/append", r#"{"value":"é"}"#, 200, json!({})),
        ("POST /txn", r#"[["r","x",null],["w","y","2"]]"#, 200, json!({ "results": ["1é", "2"] })),
        ("PUT /kv/x", r#"{"value":"3"}"#, 200, json!({})),
        ("GET /kv/x", "", 200, json!({ "value": "3" })),
        ("DELETE /kv/y", "", 200, json!({})),
        ("GET /kv/y", "", 404, json!({ "error": "missing" })),
        ("PUT /kv/x", "{}", 400, rejected("missing field `value` at line 1 column 2")),
        ("POST /members/2", r#"{"address":"127.0.0.1:0","learner":true}"#, 200, json!({})),
        ("POST /transfer", r#"{"to":2}"#, 503, rejected("only a voter can lead")),
        ("POST /members", r#"{"voters":{"1":"127.0.0.1:0"}}"#, 200, json!({})),
        ("DELETE /members/1", "", 503, rejected("a cluster needs a voter")),
    ] {
        assert_eq!(node.ask(request, body), (status, reply), "{request} {body}");
    }
}

#[test]
fn a_node_survives_kills_and_a_torn_tail() {
    let data = tempfile::tempdir().unwrap();
    for life in 1..=3 {
        let node = Node::start(data.path());
        assert_eq!(node.ask("GET /status", "").1["term"], life);
        assert_eq!(node.ask("POST /kv/x/append", r#"{"value":"a"}"#).0, 200);
        assert_eq!(node.ask("GET /kv/x", "").1["value"], "a".repeat(life));
        drop(node);
        let mut file = OpenOptions::new().append(true).open(data.path().join("raft.log")).unwrap();
        let two_bytes_of_nine = [0, 0, 0, 9, 2, 1];
        file.write_all(&two_bytes_of_nine).unwrap();
    }
}

#[test]
fn every_bug_is_listed_and_documented() {
    let listed = linchpin(&["lab", "bugs"]).stdout;
    let names: Vec<_> = listed.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(names, Bug::NAMES);
    for name in names {
        assert!(include_str!("../../docs/lab.md").contains(&format!("| `{name}`")), "{name}");
    }
}

#[test]
fn an_unknown_bug_is_refused_with_the_choices() {
    let ran = linchpin(&["lab", "serve", "--bug", "stale"]);
    assert_eq!(ran.code, 2);
    assert!(ran.stderr.contains("no bug \"stale\"; choose none, "), "{}", ran.stderr);
}

//! Target files, `linchpin probe` and `linchpin init`, on mock stores and on real ones.

use std::collections::HashMap;
use std::fs;
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::mock::{Request, redirect, reply, serve};
use crate::{Ran, command, linchpin};

pub const PLAIN: &str = r#"
name = "plain"
[read]
request = "GET /kv/{{ key }}"
replies = [
  { when = "status == 200", outcome = "ok", value = "body" },
  { when = "status == 404", outcome = "missing" },
]
[write]
request = "PUT /kv/{{ key }} {{ value }}"
replies = [{ when = "status == 200 and body == 'done'", outcome = "ok" }]
"#;

/// Each key's value and version.
pub type Data = HashMap<String, (String, u64)>;

/// A folder with a target file in it.
struct Desk(TempDir);

impl Desk {
    fn new(target: &str) -> Desk {
        let desk = Desk(tempfile::tempdir().unwrap());
        fs::write(desk.0.path().join("target.toml"), target).unwrap();
        desk
    }

    fn linchpin(&self, line: &str) -> Ran {
        let mut command = command(&Vec::from_iter(line.split(' ')));
        command.current_dir(self.0.path()).env("MOCK_TOKEN", "open sesame");
        command.output().unwrap().into()
    }

    fn run(&self, endpoints: &str, time: &str) -> Ran {
        let flags = format!("--endpoints {endpoints} --nemesis none --time {time} --out out");
        self.linchpin(&format!("run target.toml {flags}"))
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.0.path().join(file)).unwrap()
    }
}

/// A linearizable store: every request holds the one lock.
fn store(api: impl Fn(&Request, &mut Data) -> String + Send + Sync + 'static) -> String {
    let data = Mutex::default();
    serve(move |request, _| api(request, &mut data.lock().unwrap()))
}

fn put(data: &mut Data, key: &str, value: &str) -> u64 {
    let clock = data.entry(String::new()).or_default();
    clock.1 += 1;
    let version = clock.1;
    data.insert(key.to_owned(), (value.to_owned(), version));
    version
}

pub fn plain(request: &Request, data: &mut Data) -> String {
    let Some(key) = request.path.strip_prefix("/kv/") else { return reply(404, "no such path") };
    if request.method == "PUT" {
        put(data, key, &request.body);
        return reply(200, "done");
    }
    data.get(key).map_or(reply(404, ""), |(value, _)| reply(200, value))
}

#[test]
fn each_write_is_received_once_however_the_store_answers() {
    let rules = r#"[http]
replies = [
  { when = "status == 421", outcome = "rejected", leader = "headers.location" },
  { when = "status in [301, 307]", outcome = "unknown", leader = "headers.location" },
]"#;
    let outsider = TcpListener::bind("127.0.0.1:0").unwrap();
    let elsewhere = format!("http://{}/", outsider.local_addr().unwrap());
    // For each write, how each of its arrivals was treated.
    let arrivals = Arc::new(Mutex::new(HashMap::<(String, String), Vec<usize>>::new()));
    let (log, data) = (arrivals.clone(), Mutex::default());
    let endpoints = serve(move |request, urls| {
        let honest = || plain(request, &mut data.lock().unwrap());
        if request.method == "GET" || !request.path.contains("-k") || request.path.contains("test")
        {
            return honest();
        }
        let mut log = log.lock().unwrap();
        let turn = log.len() % 16;
        let arrivals = log.entry((request.path.clone(), request.body.clone())).or_default();
        let treatment = if arrivals.is_empty() { turn } else { 15 };
        arrivals.push(treatment);
        drop(log);
        let next = format!("{}{}", urls[(request.node + 1) % 3], request.path);
        let done = if treatment < 2 { String::new() } else { honest() };
        match treatment {
            0 => redirect(421, &next),
            1 => redirect(421, &elsewhere),
            2 => String::new(),
            3 => done[..done.len() - 2].to_owned(),
            4 => redirect(307, &next),
            5 => redirect(301, &next),
            6 => reply(503, "try again"),
            7 | 8 => {
                std::thread::sleep(Duration::from_millis([300, 7000][treatment - 7]));
                done
            }
            _ => done,
        }
    });
    let desk = Desk::new(&format!("{PLAIN}{rules}"));
    let ran = desk.run(&endpoints, "5s");
    assert_eq!(ran.code, 0, "{ran:?}");
    let arrivals = arrivals.lock().unwrap();
    assert!(arrivals.len() >= 16 && arrivals.values().any(|it| it == &[0, 15]), "{arrivals:?}");
    assert!(arrivals.values().all(|it| it.len() == 1 || it == &[0, 15]), "{arrivals:?}");
    outsider.set_nonblocking(true).unwrap();
    assert!(outsider.accept().is_err(), "a hint was followed out of the cluster");
}

fn openraft(request: &Request, data: &mut Data) -> String {
    let body: Value = serde_json::from_str(&request.body).unwrap_or_default();
    let entry = |data: &Data, key: &Value| {
        let held = data.get(key.as_str().unwrap());
        json!({ "value": held.map(|(value, version)| json!({ "value": value, "version": version })) })
    };
    let ok = match (&*request.path, body.get("Set").or(body.get("CompareAndSet"))) {
        ("/metrics", _) => {
            json!({ "state": if request.node == 0 { "Leader" } else { "Follower" } })
        }
        (_, None) => entry(data, &body),
        (_, Some(change)) => {
            let version = &entry(data, &change["key"])["value"]["version"];
            if change.get("expected_version").is_some_and(|expected| expected != version) {
                return reply(200, json!({ "Ok": { "data": { "value": null } } }));
            }
            put(data, change["key"].as_str().unwrap(), change["value"].as_str().unwrap());
            json!({ "data": entry(data, &change["key"]) })
        }
    };
    reply(200, json!({ "Ok": ok }))
}

fn hraftd(request: &Request, data: &mut Data) -> String {
    let key = request.path.strip_prefix("/key/").unwrap_or("");
    match (&*request.method, &*request.path) {
        (_, "/status") => {
            return reply(200, json!({ "leader": { "id": 1 }, "me": { "id": request.node + 1 } }));
        }
        ("GET", _) => return reply(200, json!({ key: data.get(key).map_or("", |it| &it.0) })),
        _ if request.node > 0 => return reply(500, ""),
        ("DELETE", _) => _ = data.remove(key),
        _ => {
            let pairs: HashMap<String, String> = serde_json::from_str(&request.body).unwrap();
            pairs.iter().for_each(|(key, value)| _ = put(data, key, value));
        }
    }
    reply(200, "")
}

fn rqlite(request: &Request, data: &mut Data) -> String {
    if request.path == "/status" {
        let state = if request.node == 0 { "Leader" } else { "Follower" };
        return reply(200, json!({ "store": { "raft": { "state": state } } }));
    }
    let statements: Vec<Vec<String>> = serde_json::from_str(&request.body).unwrap_or_default();
    let words = Vec::from_iter(statements.iter().flatten().map(String::as_str));
    let held = |key| data.get(key).map(|(value, _): &(String, u64)| value.clone());
    let result = match (words.first().map_or("", |sql| &sql[..6]), words.get(1..).unwrap_or(&[])) {
        ("SELECT", &[key]) => match held(key) {
            Some(value) => json!({ "columns": ["v"], "values": [[value]] }),
            None => json!({ "columns": ["v"] }),
        },
        ("INSERT", &[key, _]) if held(key).is_some() => json!({}),
        ("UPDATE", &[_, key, expected]) if held(key).as_deref() != Some(expected) => json!({}),
        ("INSERT" | "REPLAC", &[key, value]) | ("UPDATE", &[value, key, _]) => {
            json!({ "last_insert_id": put(data, key, value), "rows_affected": 1 })
        }
        ("DELETE", &[key]) => json!({ "rows_affected": data.remove(key).map(|_| 1) }),
        _ => json!({}),
    };
    reply(200, json!({ "results": [result] }))
}

#[test]
fn the_examples_fit_mocks_of_their_stores() {
    type Api = fn(&Request, &mut Data) -> String;
    for (name, api) in [("openraft", openraft as Api), ("hraftd", hraftd), ("rqlite", rqlite)] {
        let path = format!("{}/examples/{name}.toml", env!("CARGO_MANIFEST_DIR"));
        let desk = Desk::new(&fs::read_to_string(path).unwrap());
        let ran = desk.run(&store(api), "2s");
        assert_eq!(ran.code, 0, "{name}: {ran:?}");
    }
}

#[test]
fn every_example_is_a_valid_target_file() {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples")).unwrap().flatten();
    let files = Vec::from_iter(
        files.map(|it| it.path()).filter(|it| it.extension() == Some("toml".as_ref())),
    );
    assert!(files.len() >= 5);
    for file in files {
        linchpin_cluster::Target::parse("example", &fs::read_to_string(&file).unwrap(), &[])
            .unwrap_or_else(|error| panic!("{}: {error:#}", file.display()));
    }
}

/// As eliben/raft: only the leader serves, and the caller compares the previous value.
#[test]
fn a_compare_can_be_left_to_the_rules_and_requests_can_be_numbered() {
    let target = r#"
name = "previous"
[http]
replies = [{ when = "json.RespStatus == 2", outcome = "rejected" }]
[read]
request = 'POST /get/ {"Key":"{{ key }}","ClientID":{{ serial }}}'
replies = [
  { when = "json.KeyFound", outcome = "ok", value = "json.PrevValue" },
  { when = "json.RespStatus == 1", outcome = "missing" },
]
[write]
request = 'POST /put/ {"Key":"{{ key }}","Value":"{{ value }}","ClientID":{{ serial }}}'
replies = [{ when = "json.RespStatus == 1", outcome = "ok" }]
[cas]
request = 'POST /cas/ {"Key":"{{ key }}","Compare":"{{ expected }}","Value":"{{ value }}","ClientID":{{ serial }}}'
creates = false
replies = [
  { when = "json.KeyFound and json.PrevValue == expected", outcome = "ok" },
  { when = "json.RespStatus == 1", outcome = "mismatch" },
]"#;
    let endpoints = store(|request, data| {
        let body: Value = serde_json::from_str(&request.body).unwrap();
        let seen = data.insert(body["ClientID"].to_string(), Default::default()).is_some();
        if request.node != 1 || seen {
            return reply(200, json!({ "RespStatus": if seen { 4 } else { 2 } }));
        }
        let key = body["Key"].as_str().unwrap();
        let before = data.get(key).map(|(value, _)| value.clone());
        if request.path == "/put/" || request.path == "/cas/" && body["Compare"] == json!(before) {
            put(data, key, body["Value"].as_str().unwrap());
        }
        reply(200, json!({ "RespStatus": 1, "KeyFound": before.is_some(), "PrevValue": before }))
    });
    let ran = Desk::new(target).run(&endpoints, "1s");
    assert_eq!(ran.code, 0, "{ran:?}");
}

#[test]
fn a_token_from_the_environment_and_a_captured_one_reach_the_store_but_no_file() {
    let login = r#"[variables]
password = { env = "MOCK_TOKEN" }
[[setup]]
request = "POST /login {{ password }}"
capture = { session = "json.session" }
attached = true
[http]
headers = { Authorization = "{{ session }}" }
"#;
    let target = PLAIN.replace("{{ key }}", "{{ key }}?{{ password | urlencode }}{{ session }}");
    let desk = Desk::new(&format!("{target}{login}"));
    let ran = desk.run(
        &store(|request, data| match request.headers.contains("authorization: s3cr3t-session") {
            true => plain(request, data),
            false if request.body == "open sesame" => reply(200, r#"{"session":"s3cr3t-session"}"#),
            false => reply(401, ""),
        }),
        "1s",
    );
    assert_eq!(ran.code, 0, "{ran:?}");
    assert!(desk.read("out/exchanges.jsonl").contains("?<password><session>"));
    for file in fs::read_dir(desk.0.path().join("out")).unwrap().flatten() {
        let text = fs::read_to_string(file.path()).unwrap_or_default();
        assert!(!text.contains("sesame") && !text.contains("s3cr3t"), "{file:?}");
    }
}

#[test]
fn a_command_can_stand_in_for_a_request() {
    let desk = Desk::new(
        r#"
name = "files"
[read]
request = ["cat", "{{ here }}/{{ key }}"]
replies = [
  { when = "status == 0", outcome = "ok", value = "body" },
  { when = "status == 1 and key in stderr", outcome = "missing" },
]
[write]
request = ["sh", "-c", 'printf %s "$1" > "$0.$$" && mv "$0.$$" "$0"', "{{ here }}/{{ key }}", "{{ value }}"]
replies = [{ when = "status == 0", outcome = "ok" }]"#,
    );
    let ran = desk.linchpin(&format!("probe target.toml --no-faults --endpoints {}", store(plain)));
    assert_eq!(ran.code, 0, "{ran:?}");
    assert!(ran.stdout.contains("exit 1") && ran.stdout.contains("missing (line 7: "), "{ran:?}");
}

#[test]
fn a_wrong_target_file_is_exit_2_and_no_false_alarm() {
    let leader = "[leader]\nrequest = 'GET /status'\nwhen = 'json.leads'\n[write]";
    let cases = [
        ("PUT /kv/", "PUT /vk/", "404 no such path"),
        ("body == 'done'", "json.done", "no rule matches the reply"),
        ("[write]", leader, "Check [leader]"),
        ("GET /kv/", "GET /vk/", "Check [read]"),
        ("value = \"body\"", "value = \"body ~ '!'\"", "expected 1 from a read"),
    ];
    std::thread::scope(|scope| {
        for (right, wrong, words) in cases {
            scope.spawn(move || {
                let ran = Desk::new(&PLAIN.replace(right, wrong)).run(&store(plain), "1s");
                assert!(ran.code == 2 && ran.stderr.contains(words), "{wrong}: {ran:?}");
            });
        }
    });
}

#[test]
fn endpoints_of_different_clusters_are_no_violation() {
    let first = |endpoints: String| endpoints.split(',').next().unwrap().to_owned();
    let endpoints = [store(plain), store(plain)].map(first).join(",");
    let ran = Desk::new(PLAIN).run(&endpoints, "1s");
    assert!(ran.code == 2 && ran.stderr.contains("form one cluster"), "{ran:?}");
}

#[test]
fn a_fault_that_is_impossible_or_not_permitted_is_an_error() {
    let (desk, endpoints) = (Desk::new(PLAIN), store(plain));
    for (fault, why) in [("kill", "--allow-kill"), ("delay", "relay"), ("member", "[members]")] {
        let ran =
            desk.linchpin(&format!("run target.toml --endpoints {endpoints} --nemesis {fault}"));
        assert!(ran.code == 2 && ran.stderr.contains(why), "{ran:?}");
    }
    assert!(desk.linchpin("run target.toml").stderr.contains("--endpoints"));
}

#[test]
fn init_writes_a_file_that_works_and_never_replaces_one() {
    let desk = Desk::new("mine");
    assert_eq!((desk.linchpin("init").code, desk.read("target.toml")), (2, "mine".to_owned()));
    assert_eq!(desk.linchpin("init new.toml").code, 0);
    let ran = desk.linchpin(&format!("probe new.toml --no-faults --endpoints {}", store(plain)));
    assert_eq!(ran.code, 0, "{ran:?}");
    // Every optional table is valid too.
    let text = desk.read("new.toml");
    let is_toml =
        |line: &&str| line.starts_with(['[', ']', ' ']) || line.split(' ').nth(1) == Some("=");
    let lines = text.lines().map(|line| line.strip_prefix("# ").filter(is_toml).unwrap_or(line));
    let settings = [("token".to_owned(), "x".to_owned())];
    linchpin_cluster::Target::parse("new.toml", &Vec::from_iter(lines).join("\n"), &settings)
        .unwrap();
}

#[cfg(target_os = "linux")]
#[test]
fn probe_tries_every_fault_of_the_lab() {
    let ran = linchpin(&["probe", "lab"]);
    assert_eq!(ran.code, 0, "{ran:?}");
    for words in
        ["request: PUT", "rule:    mismatch (line", "cut n", "paused n", "killed n", "voter"]
    {
        assert!(ran.stdout.contains(words), "{words}: {ran:?}");
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn a_store_that_cannot_advertise_is_cut_in_the_sandbox() {
    let desk = Desk::new(&linchpin_lab::TARGET_FILE.replace("node.listen", "node.peer"));
    let ran =
        desk.linchpin(&format!("probe target.toml --set bin={}", env!("CARGO_BIN_EXE_linchpin")));
    assert!(ran.code == 0 && ran.stdout.contains("127.0.0.1:100"), "{ran:?}");
}

fn consul(flags: &str) -> (Ran, Value) {
    let program = std::env::var("LINCHPIN_CONSUL").expect("LINCHPIN_CONSUL must name consul");
    let desk = Desk::new("");
    let ran = desk.linchpin(&format!("run consul --set bin={program} --out out {flags}"));
    assert!(ran.code < 2, "{ran:?}");
    (ran, serde_json::from_str(&desk.read("out/result.json")).unwrap())
}

#[test]
#[ignore = "needs Consul and user namespaces"]
fn consuls_default_read_is_stale() {
    let (ran, _) = consul("--set reads=default --nemesis partition,pause --time 4m");
    assert_eq!(ran.code, 1, "{ran:?}");
}

#[test]
#[ignore = "needs Consul and user namespaces"]
fn consuls_consistent_read_passes() {
    let (ran, result) = consul("--set reads=consistent --nemesis partition,pause --time 30s");
    assert_eq!(ran.code, 0, "{ran:?}");
    assert!(result["operations"]["ok"].as_u64() > Some(100), "{result}");
}

#[test]
fn probe_sees_through_a_cut_that_does_nothing_and_keys_that_stay_are_counted() {
    let desk = Desk::new(&format!("{PLAIN}[attach]\ncut = ['true']\nheal = ['true']"));
    let ran = desk.linchpin(&format!("probe target.toml --endpoints {}", store(plain)));
    assert!(ran.code == 2 && ran.stderr.contains("took a write while cut off"), "{ran:?}");
    assert!(ran.stderr.contains("were not deleted"), "{ran:?}");
}

//! `--endpoints` on clusters that the tests start by hand.

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

use crate::mock::post;
use crate::{Ran, command};

/// "theirs", with the value "kept".
const THEIR_KEY: &str = r#"{"key":"dGhlaXJz","value":"a2VwdA=="}"#;
const EVERY_KEY: &str = r#"{"key":"AA==","range_end":"AA=="}"#;

/// Processes that end with the test.
struct ByHand {
    nodes: Vec<Child>,
    urls: Vec<String>,
    home: TempDir,
}

impl ByHand {
    /// `start` gets a node's index, its folder, and the client and peer address of every node.
    fn new(start: impl Fn(usize, &Path, &[String], &[String]) -> Command) -> ByHand {
        let ports = [(); 6].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let addresses = ports.map(|port| port.local_addr().unwrap().to_string());
        let ((clients, peers), home) = (addresses.split_at(3), tempfile::tempdir().unwrap());
        let spawn = |index: usize| {
            let mut command = start(index, &home.path().join(index.to_string()), clients, peers);
            command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
        };
        let urls = clients.iter().map(|client| format!("http://{client}")).collect();
        ByHand { nodes: (0..3).map(spawn).collect(), urls, home }
    }

    fn lab() -> ByHand {
        ByHand::new(|index, dir, clients, peers| {
            let mut node = Command::new(env!("CARGO_BIN_EXE_linchpin"));
            node.args(["lab", "serve", &format!("--id={}", index + 1), "--data"]).arg(dir);
            node.args(["--listen", &clients[index], "--peer-listen", &peers[index]]);
            node.arg(format!("--cluster=1={},2={},3={}", peers[0], peers[1], peers[2]));
            node
        })
    }

    fn etcd(scheme: &str, flags: &[String]) -> ByHand {
        ByHand::new(|index, dir, clients, peers| {
            let mut node = Command::new(etcd_program());
            let client = format!("{scheme}://{}", clients[index]);
            let [a, b, c] = [0, 1, 2].map(|it| format!("http://{}", peers[it]));
            let peer = [&a, &b, &c][index];
            node.arg(format!("--name=e{index}")).arg("--data-dir").arg(dir).args(flags);
            node.args(["--listen-client-urls", &client, "--advertise-client-urls", &client]);
            node.args(["--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer]);
            node.arg(format!("--initial-cluster=e0={a},e1={b},e2={c}"));
            node
        })
    }

    fn is_paused(&self) -> bool {
        let stat = |node: &Child| fs::read_to_string(format!("/proc/{}/stat", node.id())).unwrap();
        self.nodes.iter().any(|node| stat(node).contains(") T "))
    }
}

impl Drop for ByHand {
    fn drop(&mut self) {
        self.nodes.iter_mut().for_each(|node| _ = (node.kill(), node.wait()));
    }
}

fn etcd_program() -> String {
    std::env::var("LINCHPIN_ETCD").expect("LINCHPIN_ETCD must name etcd")
}

fn spawn(line: &str, urls: &[String], home: &Path) -> Child {
    let mut command = command(&Vec::from_iter(line.split(' ')));
    command.args(["--endpoints", &urls.join(",")]).current_dir(home).spawn().unwrap()
}

fn finish(line: &str, urls: &[String], home: &Path) -> Ran {
    let ran = Ran::from(spawn(line, urls, home).wait_with_output().unwrap());
    assert_eq!(ran.code, 0, "{ran:?}");
    ran
}

fn eventually(what: &str, holds: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !holds() {
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Kills a run with -9 while its fault is in force.
fn assert_undone_after_kill(line: &str, urls: &[String], home: &Path, in_force: impl Fn() -> bool) {
    let mut run = spawn(&format!("{line} --time 2m --rate 50 --keep-going"), urls, home);
    while !in_force() {
        if run.try_wait().unwrap().is_some() {
            panic!("it ended with no fault seen: {:?}", run.wait_with_output());
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    let _ = (run.kill(), run.wait());
    eventually("the fault is undone", || !in_force());
}

fn shell(script: &str, home: &Path) -> String {
    let output = Command::new("sh").args(["-ec", script]).current_dir(home).output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Probes and runs `faults`, and checks that etcd is left healthy and with its own key alone.
fn assert_etcd_is_tested_and_unharmed(urls: impl Fn() -> Vec<String>, flags: &str, home: &Path) {
    let answers = |url: &str, path, body| post(url, path, body).filter(|it| it.contains("header"));
    eventually("etcd serves", || answers(&urls()[0], "/v3/kv/put", THEIR_KEY).is_some());
    // Another node takes over only if the fault is real.
    let probed = finish(&format!("probe etcd{flags}"), &urls(), home).stdout;
    assert!(probed.contains("off; n") && probed.contains("paused n"), "{probed}");
    finish(&format!("run etcd --time 20s --rate 50 --out out{flags}"), &urls(), home);
    for url in urls() {
        eventually("etcd serves again", || answers(&url, "/v3/kv/range", EVERY_KEY).is_some());
        let all: Value =
            serde_json::from_str(&post(&url, "/v3/kv/range", EVERY_KEY).unwrap()).unwrap();
        let keys = all["kvs"].as_array().unwrap();
        assert!(keys.len() == 1 && keys[0]["value"] == "a2VwdA==", "{all}");
    }
}

#[test]
fn local_processes_are_paused_and_go_on_after_kill_9() {
    let lab = ByHand::lab();
    let (urls, home) = (&lab.urls, lab.home.path());
    assert_undone_after_kill("run lab --nemesis pause", urls, home, || lab.is_paused());
    let ran = finish("run lab --nemesis pause --time 10s", urls, home);
    assert!(ran.stderr.contains(&format!("process {}", lab.nodes[0].id())), "{ran:?}");
    assert!(ran.stderr.contains("cannot inject kill") && !lab.is_paused(), "{ran:?}");
}

#[test]
fn the_users_own_commands_are_run_and_undone_after_kill_9() {
    let lab = ByHand::lab();
    let home = lab.home.path();
    let commands = r#"[attach]
cut = ["touch", "{{ here }}/cuts/{{ from.name }}-{{ to.name }}"]
heal = ["rm", "{{ here }}/cuts/{{ from.name }}-{{ to.name }}"]"#;
    fs::write(home.join("own.toml"), format!("{}{commands}", linchpin_lab::TARGET_FILE)).unwrap();
    fs::create_dir(home.join("cuts")).unwrap();
    let is_cut = || fs::read_dir(home.join("cuts")).unwrap().next().is_some();
    assert_undone_after_kill("run own.toml --nemesis partition", &lab.urls, home, is_cut);
}

#[test]
#[ignore = "needs etcd, root and nftables"]
fn etcd_started_by_hand_is_paused_and_cut() {
    let etcd = ByHand::etcd("http", &[]);
    let home = etcd.home.path();
    assert_etcd_is_tested_and_unharmed(|| etcd.urls.clone(), "", home);
    // Every rule of ours names a peer port, and other runs' rules name other ports.
    let ports = shell(&format!("tr '\\0' '\\n' </proc/{}/cmdline", etcd.nodes[0].id()), home);
    let ports =
        Vec::from_iter(ports.lines().last().unwrap().split(',').map(|it| it.rsplit(':').next()));
    let is_cut = || {
        let rules = shell("nft list ruleset inet", home);
        ports.iter().flatten().any(|port| rules.contains(&format!("dport {port} ")))
    };
    assert!(!is_cut());
    assert_undone_after_kill("run etcd --nemesis partition", &etcd.urls, home, is_cut);
}

#[test]
#[ignore = "needs etcd and openssl"]
fn https_works_with_a_private_ca_and_a_client_certificate() {
    let keys = tempfile::tempdir().unwrap();
    let script =
        "new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1'
        $new -subj /O=ca -keyout ca.key -out ca.pem
        $new -subj /O=node -keyout node.key -out node.pem -CA ca.pem -CAkey ca.key \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    shell(script, keys.path());
    let [ca, cert, key] =
        ["ca.pem", "node.pem", "node.key"].map(|it| keys.path().join(it).display().to_string());
    let flags =
        format!("--client-cert-auth --trusted-ca-file={ca} --cert-file={cert} --key-file={key}");
    let etcd = ByHand::etcd("https", &Vec::from_iter(flags.split(' ').map(str::to_owned)));
    let urls = Vec::from_iter(etcd.urls.iter().map(|url| url.replace("http", "https")));
    let line =
        format!("probe etcd --no-faults --set ca={ca} --set cert={cert} --set cert_key={key}");
    finish(&line, &urls, keys.path());
    let untrusting = line.replace(&format!("ca={ca}"), &format!("ca={cert}"));
    let ran = Ran::from(spawn(&untrusting, &urls, keys.path()).wait_with_output().unwrap());
    assert!(ran.code == 2 && ran.stderr.contains("certificate"), "{ran:?}");
}

/// The example's cluster, in an image that holds the etcd program and its libraries.
struct Compose {
    home: TempDir,
    name: String,
}

impl Compose {
    fn up() -> Compose {
        let name = format!("linchpintest{}", std::process::id());
        let compose = Compose { home: tempfile::tempdir().unwrap(), name };
        let (etcd, name) = (etcd_program(), &compose.name);
        let script = format!(
            "mkdir -p image/bin image/etc; cp {etcd} image/bin/etcd
            for library in $(ldd image/bin/etcd | grep -o '/[^ ]*'); do cp --parents $library image; done
            echo 'hosts: files dns' > image/etc/nsswitch.conf
            tar -C image -c . | docker import --change 'ENV PATH=/bin' - {name}"
        );
        shell(&script, compose.home.path());
        shell(&compose.line("up -d"), compose.home.path());
        compose
    }

    fn line(&self, verb: &str) -> String {
        let (name, root) = (&self.name, env!("CARGO_MANIFEST_DIR"));
        format!(
            "ETCD_IMAGE={name} docker-compose -p {name} -f '{root}/examples/etcd-compose/compose.yaml' {verb}"
        )
    }

    /// `script` sees each container's id as `$id`.
    fn each(&self, script: &str) -> String {
        let ids = format!("docker ps -aq --filter label=com.docker.compose.project={}", self.name);
        shell(&format!("for id in $({ids}); do {script}; done"), self.home.path())
    }

    fn urls(&self) -> Vec<String> {
        self.each("docker port $id 2379").lines().map(|it| format!("http://{it}")).collect()
    }
}

impl Drop for Compose {
    fn drop(&mut self) {
        let script = format!("{}; docker rmi {}", self.line("down -t 1"), self.name);
        let _ = Command::new("sh").args(["-c", &script]).output();
    }
}

#[test]
#[ignore = "needs etcd, root, nftables, Docker and docker-compose"]
fn etcd_in_compose_is_paused_cut_and_killed() {
    let compose = Compose::up();
    let home = compose.home.path();
    assert_etcd_is_tested_and_unharmed(|| compose.urls(), " --allow-kill", home);
    let rules =
        "nsenter --net=$(docker inspect -f {{.NetworkSettings.SandboxKey}} $id) nft list tables";
    let is_cut = || compose.each(rules).contains("linchpin");
    let is_paused = || compose.each("docker inspect -f {{.State.Status}} $id").contains("paused");
    assert!(!is_cut() && !is_paused());
    assert_undone_after_kill("run etcd --nemesis partition", &compose.urls(), home, is_cut);
    assert_undone_after_kill("run etcd --nemesis pause", &compose.urls(), home, is_paused);
}

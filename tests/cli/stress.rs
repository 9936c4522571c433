//! Bad stores and bad machines. Each ends in the right verdict or a clear error, and leaves nothing.

use std::fs;
use std::net::TcpListener;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use crate::mock::{ENDLESS, reply, serve};
use crate::run::{Run, eventually, signal};
use crate::targets::{PLAIN, plain};
use crate::{Ran, command, linchpin};

const BIN: &str = env!("CARGO_BIN_EXE_linchpin");
const SHORT: &str = "run lab --nodes 1 --nemesis kill --time 4s";

/// Runs the target file `text`, from a folder whose name has a space and an accent.
fn spawn_target(run: &Run, text: &str, flags: &str) -> Child {
    fs::write(run.home().join("störe.toml"), text).unwrap();
    run.command(&format!("run störe.toml {flags}")).current_dir(run.home()).spawn().unwrap()
}

/// Tests a mock that answers every `period`th request with `misdeed` of the honest reply, from
/// the start or else once the workload runs.
fn misbehaving(period: u32, at_once: bool, misdeed: fn(String) -> String) -> (Run, Ran) {
    let (run, data, count) = (Run::new(), Mutex::default(), AtomicU32::new(0));
    let history = run.file("history.jsonl");
    let endpoints = serve(move |request, _| {
        let honest = plain(request, &mut data.lock().unwrap());
        let has_begun = at_once || history.metadata().is_ok_and(|file| file.len() > 0);
        if has_begun && count.fetch_add(1, Relaxed) % period == 0 {
            misdeed(honest)
        } else {
            honest
        }
    });
    let flags = format!("--endpoints {endpoints} --nemesis none --time 3s --rate 100");
    let ran = run.await_end(spawn_target(&run, PLAIN, &flags));
    (run, ran)
}

fn hang(_: String) -> String {
    thread::sleep(Duration::from_secs(120));
    String::new()
}

const MISDEEDS: [fn(String) -> String; 4] = [
    hang,
    |_| "\u{1b}[2J\0 no HTTP at all\r\n\r\n".to_owned(),
    |_| reply(500, "\u{1b}[2J<script>\0"),
    |_| ENDLESS.to_owned(),
];

fn at_once<T: Send>(cases: impl IntoIterator<Item = T>, test: impl Fn(T) + Sync) {
    thread::scope(|scope| cases.into_iter().for_each(|case| _ = scope.spawn(|| test(case))));
}

#[test]
fn a_store_that_sometimes_hangs_babbles_or_never_stops_raises_no_false_alarm() {
    at_once(MISDEEDS, |misdeed| {
        let (run, ran) = misbehaving(7, false, misdeed);
        run.result()["operations"]["info"].as_u64().filter(|&info| info > 0).expect("a misdeed");
        assert!(ran.code == 0 && !ran.stdout.contains('\u{1b}'), "{ran:?}");
    });
}

#[test]
fn a_store_that_always_does_is_an_error() {
    at_once(MISDEEDS, |misdeed| {
        let (_, ran) = misbehaving(1, true, misdeed);
        assert!(ran.code == 2 && ran.stderr.contains("request: PUT"), "{ran:?}");
        assert!(!ran.stderr.contains('\u{1b}') && ran.stderr.len() < 4000, "{ran:?}");
    });
}

#[test]
fn garbage_that_passes_for_a_value_is_a_violation() {
    let garble = |honest: String| match honest.ends_with("done") {
        true => honest,
        false => reply(200, "\u{1b}[2J"),
    };
    let (_, ran) = misbehaving(7, false, garble);
    assert!(ran.code == 1 && ran.stdout.contains("never written"), "{ran:?}");
    assert!(!ran.stdout.contains('\u{1b}'), "{ran:?}");
}

/// The lab behind a shell `script`, which has the lab's command in `"$@"`.
fn wrapped(script: &str) -> String {
    let head = format!("command = [\n'sh', '-c', '''{script}''', '{{{{ node.dir }}}}', '{BIN}',");
    let target = linchpin_lab::TARGET_FILE.replace("command = [\n  \"{{ bin }}\",", &head);
    assert!(target.contains(script));
    target
}

#[test]
fn a_store_that_cannot_start_is_quoted() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let listen = format!("--listen={}", taken.local_addr().unwrap());
    for (target, words) in [
        (wrapped("head -c 9000000 /dev/zero; echo; echo no licence; exit 3"), "no licence"),
        (wrapped("kill -SEGV $$"), "SIGSEGV"),
        (wrapped(r#"setsid "$@" & sleep 0.2"#), "foreground"),
        (wrapped(r#"exec "$@""#).replace("--listen={{ node.client }}", &listen), "in use"),
    ] {
        let run = Run::new();
        // No cluster can form before the script ends.
        let target = target.replace("PUT /kv/", "PUT /not-yet/");
        let ran = run.await_end(spawn_target(&run, &target, "--nodes 1"));
        assert!(ran.code == 2 && ran.stderr.contains(words), "{words}: {ran:?}");
    }
}

#[test]
fn a_stores_children_end_with_the_run_even_as_daemons() {
    let idle = r#"sh -c 'sleep 100; :' "$0""#;
    let target = wrapped(&format!(r#"{idle} & setsid {idle} & "$@"; :"#));
    let run = Run::new();
    let child = spawn_target(&run, &target, "--nodes 1 --nemesis kill --time 4s");
    run.assert_passed(&run.await_end(child), &["kill"]);
}

#[test]
fn a_secret_that_a_store_logs_is_taken_out() {
    let target = wrapped(r#"echo "token: {{ token }}"; exec "$@""#)
        .replace("[variables]", "[variables]\ntoken = { env = 'NO_SUCH_TOKEN' }");
    let run = Run::new();
    run.await_end(spawn_target(&run, &target, "--set token=hunter2 --nodes 1 --time 0s"));
    let log = fs::read_to_string(run.file("logs/n1.log")).unwrap();
    assert!(log.starts_with("token: <token>\n"), "{log}");
}

#[test]
fn a_node_inherits_no_variable_that_its_target_ignores() {
    let target = wrapped(r#"echo "[$CARGO_PKG_NAME] [$NO_PROXY]"; exit 1"#);
    for (ignored, seen) in [("'NONE_'", "[linchpin] [*]"), ("'CARGO_'", "[] [*]")] {
        let target = target.replace("[node]", &format!("[node]\nignore_env = [{ignored}]"));
        let run = Run::new();
        let ran = run.await_end(spawn_target(&run, &target, "--nodes 1"));
        assert!(ran.stderr.contains(seen), "{ran:?}");
    }
}

#[test]
fn a_command_in_place_of_a_request_gets_no_proxy_and_dies_with_the_harness() {
    let run = Run::new();
    let command = r#"['sh', '-c', 'echo "$no_proxy" > began; sleep 200; : {{ key }}{{ value }}', '{{ node.dir }}']"#;
    let target = PLAIN.replace(r#""PUT /kv/{{ key }} {{ value }}""#, command);
    let target = format!("{target}[node]\ncommand = ['sleep', '100']\nnetwork = 'direct'");
    let mut child = spawn_target(&run, &target, "--nodes 1 --nemesis none");
    eventually(|| fs::read_to_string(run.home().join("began")).is_ok_and(|text| text == "*\n"));
    child.kill().and_then(|()| child.wait()).unwrap();
    eventually(|| run.leftovers().is_empty());
}

#[test]
fn a_proxy_in_the_environment_gets_no_connection() {
    let (run, proxy) = (Run::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}", proxy.local_addr().unwrap());
    let names = ["http_proxy", "HTTP_PROXY", "https_proxy", "all_proxy", "ALL_PROXY"];
    let mut command = run.command(SHORT);
    command.env_remove("no_proxy").env_remove("NO_PROXY").envs(names.map(|name| (name, &url)));
    run.assert_passed(&run.await_end(command.spawn().unwrap()), &["kill"]);
    proxy.set_nonblocking(true).unwrap();
    assert!(proxy.accept().is_err());
}

/// Starts `line` as `"$@"` of a shell `script` that `runner` runs in `$0`, the run's home.
fn spawn_in_shell(run: &Run, runner: &[&str], script: &str, line: &str) -> Child {
    let mut shell = Command::new(runner[0]);
    shell.args(&runner[1..]).args(["-c", script]).arg(run.home()).arg(BIN);
    shell.args(run.command(line).get_args()).env("TMPDIR", run.scratch()).current_dir(run.home());
    shell.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn in_shell(run: &Run, runner: &[&str], script: &str, line: &str) -> Ran {
    run.await_end(spawn_in_shell(run, runner, script, line))
}

#[test]
fn few_open_files_give_a_verdict_or_say_so() {
    at_once([16, 255], |limit| {
        let script = format!(r#"ulimit -n {limit}; exec "$@""#);
        let ran = in_shell(&Run::new(), &["sh"], &script, "run lab --time 3s");
        assert!(ran.code == 2 && ran.stderr.contains("ulimit -n"), "{limit}: {ran:?}");
    });
    let run = Run::new();
    run.assert_passed(&in_shell(&run, &["sh"], r#"ulimit -n 256; exec "$@""#, SHORT), &["kill"]);
    let run = Run::new();
    run.assert_passed(&in_shell(&run, &["sh"], r#"ulimit -Sn 24; exec "$@""#, SHORT), &["kill"]);
}

#[test]
#[ignore = "needs user namespaces"]
fn a_full_or_read_only_disk_is_an_error_and_what_was_recorded_can_be_checked() {
    let small = r#""$@"; code=$?; cp "$0/out/history.jsonl" "$0"; exit $code"#;
    let cases = [
        ("size=64k", "out", "No space left"),
        ("ro", "out", "Read-only file system"),
        ("size=16k", "scratch", "No space left"),
        ("ro", "scratch", "set TMPDIR"),
    ];
    at_once(cases, |(options, folder, words)| {
        let run = Run::new();
        let script = format!(
            r#"mkdir -p "$0/out"; mount -t tmpfs -o {options} none "$0/{folder}"; {small}"#
        );
        let line = "run lab --nodes 1 --nemesis none --time 8s";
        let ran = in_shell(&run, &["unshare", "-rm", "sh"], &script, line);
        // The verdict is wrapped to the terminal's width.
        let said = format!("{}{}", ran.stdout, ran.stderr).replace("\n  ", " ");
        assert!(ran.code >= 2 && said.contains(words), "{options} {folder}: {ran:?}");
        if options == "size=64k" {
            let history = run.home().join("history.jsonl");
            assert_eq!(linchpin(&["check", history.to_str().unwrap()]).code, 0);
        }
    });
}

#[test]
#[ignore = "slows every other test"]
fn a_busy_processor_raises_no_false_alarm() {
    let (run, is_over) = (Run::new(), Arc::new(AtomicBool::new(false)));
    let child = run.spawn("run lab --time 8s");
    for _ in 0..4 * thread::available_parallelism().unwrap().get() {
        let is_over = is_over.clone();
        thread::spawn(move || while !is_over.load(Relaxed) {});
    }
    let ran: Ran = child.wait_with_output().unwrap().into();
    is_over.store(true, Relaxed);
    assert!(ran.code == 0 && run.leftovers().is_empty(), "{ran:?}");
}

#[test]
fn two_runs_at_once_get_their_own_folders_and_ports() {
    let run = Run::new();
    let start = || {
        let mut command = command(&["run", "lab", "--nemesis=none", "--time=3s", "--seed=1"]);
        command.current_dir(run.home()).env("TMPDIR", run.scratch()).spawn().unwrap()
    };
    for child in [start(), start()] {
        let ran: Ran = child.wait_with_output().unwrap().into();
        assert_eq!(ran.code, 0, "{ran:?}");
    }
    let has_result =
        |name| run.home().join("linchpin-runs").join(name).join("result.json").exists();
    assert!(has_result("lab-1") && has_result("lab-2") && run.leftovers().is_empty());
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Start,
    Fault,
    Recovery,
    Check,
}

#[test]
fn each_signal_in_each_phase_leaves_nothing_behind() {
    for phase in [Phase::Start, Phase::Fault, Phase::Recovery, Phase::Check] {
        at_once(["INT", "TERM", "HUP", "QUIT", "KILL"], |name| signal_in(phase, name));
    }
}

fn signal_in(phase: Phase, name: &str) {
    let (run, has_run) = (Run::new(), r#"[ -e ran ] && echo again && sleep 100; touch ran"#);
    let (script, step, time) = match phase {
        Phase::Start => ("echo starting; sleep 100", "pause", "100s"),
        Phase::Fault => (":", "pause", "100s"),
        Phase::Recovery => (has_run, "kill", "2s"),
        Phase::Check => (":", "pause", "2s"),
    };
    let episode = format!(
        "[[episode]]\nname = 'x'\nsteps = [{{ do = 'sleep', for = '500ms' }}, \
         {{ do = '{step}', nodes = 'voters' }}, {{ do = 'sleep', for = '100s' }}]"
    );
    fs::write(run.home().join("x.toml"), episode).unwrap();
    fs::write(run.home().join("t.toml"), wrapped(&format!(r#"{script}; exec "$@""#))).unwrap();
    let line = format!("run t.toml --nodes 1 --rate 100 --episodes x.toml --time {time}");
    // Under `nohup` or `&`, the tests inherit signals that are ignored.
    let runner = ["env", "--default-signal", "sh"];
    let child = spawn_in_shell(&run, &runner, r#"ulimit -c 0; exec "$@""#, &line);
    let logs = |text| fs::read_to_string(run.file("logs/n1.log")).is_ok_and(|it| it.contains(text));
    match phase {
        Phase::Start => eventually(|| logs("starting")),
        Phase::Fault => run.await_history(r#""f":"pause""#),
        Phase::Recovery => eventually(|| logs("again")),
        // The scratch folder goes just before the check.
        Phase::Check => {
            run.await_history(r#""f":"pause""#);
            while fs::read_dir(run.scratch()).unwrap().next().is_some() {
                thread::sleep(Duration::from_millis(1));
            }
        }
    }
    signal(&child, name);
    let output = child.wait_with_output().unwrap();
    let case = format!("{name} in {phase:?}: {output:?}");
    eventually(|| run.leftovers().is_empty());
    match (output.status.code(), phase) {
        (None, _) => assert!(![Some(2), Some(15)].contains(&output.status.signal()), "{case}"),
        (Some(code), Phase::Start) => assert_eq!(code, 2, "{case}"),
        (Some(code), _) => assert!(code != 1 && run.file("result.json").exists(), "{case}"),
    }
    if phase != Phase::Start {
        assert_eq!(linchpin(&["check", run.file("").to_str().unwrap()]).code, 0, "{case}");
    }
}

#[test]
fn a_closed_pipe_changes_no_exit_code() {
    let run = Run::new();
    let mut child = run.spawn(SHORT);
    drop((child.stdout.take(), child.stderr.take()));
    run.assert_passed(&run.await_end(child), &["kill"]);
    for args in [&["--help"][..], &["completions", "zsh"], &["lab", "bugs"]] {
        let mut child = command(args).spawn().unwrap();
        drop(child.stdout.take());
        let ran: Ran = child.wait_with_output().unwrap().into();
        assert!(ran.code == 0 && ran.stderr.is_empty(), "{args:?}: {ran:?}");
    }
}

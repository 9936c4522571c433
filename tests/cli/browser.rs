//! Drives headless Chromium through its DevTools protocol, over a pair of pipes.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use serde_json::{Value, json};

/// Generous, for a busy machine.
const PATIENCE: Duration = Duration::from_secs(120);

/// Chromium takes commands on descriptor 3 and answers on 4. No host name resolves.
const LAUNCH: &str = r#"exec chromium --headless --no-sandbox --disable-gpu --no-first-run \
    --disable-background-networking --disable-component-update --disable-dev-shm-usage \
    --host-resolver-rules='MAP * ~NOTFOUND' --window-size=1280,900 --user-data-dir="$0" \
    --remote-debugging-pipe 3<&0 4>&1 </dev/null >/dev/null 2>&1"#;

/// One tab.
pub struct Browser {
    child: Child,
    messages: Receiver<Value>,
    session: Option<Value>,
    calls: u64,
    events: Vec<Value>,
    _profile: tempfile::TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let profile = tempfile::tempdir().unwrap();
        let mut command = Command::new("sh");
        command.args(["-c", LAUNCH]).arg(profile.path());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (output, (sender, messages)) = (child.stdout.take().unwrap(), mpsc::channel());
        std::thread::spawn(move || {
            let mut texts = BufReader::new(output).split(0).map_while(Result::ok);
            texts.try_for_each(|text| sender.send(serde_json::from_slice(&text).ok()?).ok())
        });
        let mut browser =
            Browser { child, messages, session: None, calls: 0, events: vec![], _profile: profile };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": tab["targetId"], "flatten": true});
        browser.session = Some(browser.call("Target.attachToTarget", attach)["sessionId"].take());
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser
    }

    /// Sends one command of the protocol, and gives its result.
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut command = json!({"id": self.calls, "method": method, "params": params});
        if let Some(session) = &self.session {
            command["sessionId"] = session.clone();
        }
        let input = self.child.stdin.as_mut().unwrap();
        write!(input, "{command}\0").expect("is chromium installed?");
        loop {
            let mut message = self.receive();
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{command}: {message}");
                return message["result"].take();
            }
        }
    }

    fn receive(&mut self) -> Value {
        let message = self.messages.recv_timeout(PATIENCE).expect("is chromium installed?");
        self.events.extend(message["method"].is_string().then(|| message.clone()));
        message
    }

    /// Loads a file, and waits until its scripts have run.
    pub fn open(&mut self, file: &Path) {
        let loaded = |event: &Value| event["method"] == "Page.loadEventFired";
        self.events.retain(|event| !loaded(event));
        let result =
            self.call("Page.navigate", json!({"url": format!("file://{}", file.display())}));
        assert!(result["errorText"].is_null(), "{}: {result}", file.display());
        while !self.events.iter().any(loaded) {
            self.receive();
        }
    }

    /// The value of a JavaScript expression.
    pub fn eval(&mut self, expression: &str) -> Value {
        let params = json!({"expression": expression, "returnByValue": true});
        let mut result = self.call("Runtime.evaluate", params);
        assert!(result["exceptionDetails"].is_null(), "{expression}: {result}");
        result["result"]["value"].take()
    }

    /// A property, or any member expression, of the first element that `selector` matches.
    pub fn get(&mut self, selector: &str, member: &str) -> Value {
        self.eval(&format!("document.querySelector({selector:?}).{member}"))
    }

    pub fn text(&mut self, selector: &str) -> String {
        self.get(selector, "textContent").as_str().unwrap().into()
    }

    pub fn count(&mut self, selector: &str) -> u64 {
        self.eval(&format!("document.querySelectorAll({selector:?}).length")).as_u64().unwrap()
    }

    /// A computed style.
    pub fn style(&mut self, selector: &str, property: &str) -> Value {
        self.eval(&format!("getComputedStyle(document.querySelector({selector:?})).{property}"))
    }

    /// Clicks the middle of an element with the mouse, so that whatever covers it gets the click.
    pub fn click(&mut self, selector: &str) {
        self.drag(selector, 0.0);
    }

    /// Presses the mouse on the middle of an element, and lets go `pixels` to the right.
    pub fn drag(&mut self, selector: &str, pixels: f64) {
        self.get(selector, "scrollIntoView({block: 'center'})");
        let area = self.get(selector, "getBoundingClientRect().toJSON()");
        let middle = |low: &str, high: &str| {
            (area[low].as_f64().unwrap() + area[high].as_f64().unwrap()) / 2.0
        };
        let (x, y) = (middle("left", "right"), middle("top", "bottom"));
        for (kind, x) in [("Pressed", x), ("Moved", x + pixels), ("Released", x + pixels)] {
            let kind = format!("mouse{kind}");
            let event = json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    /// Presses keys, named as in `KeyboardEvent.key`, in an element.
    pub fn press(&mut self, selector: &str, keys: &[&str]) {
        self.get(selector, "focus()");
        for &key in keys {
            let text = match key {
                "Enter" => "\r",
                _ if key.len() == 1 => key,
                _ => "",
            };
            for kind in ["keyDown", "keyUp"] {
                self.call(
                    "Input.dispatchKeyEvent",
                    json!({"type": kind, "key": key, "text": text}),
                );
            }
        }
    }

    /// Replaces the text of a field, as by typing.
    pub fn fill(&mut self, selector: &str, text: &str) {
        self.get(selector, "focus()");
        self.get(selector, "select()");
        self.call("Input.insertText", json!({"text": text}));
    }

    /// Every exception, console message, dialog and request for anything but an opened file.
    pub fn complaints(&mut self) -> Vec<&Value> {
        self.eval("0");
        let complains = |event: &&Value| match event["method"].as_str().unwrap() {
            "Network.requestWillBeSent" => event["params"]["type"] != "Document",
            "Runtime.exceptionThrown" | "Runtime.consoleAPICalled" | "Log.entryAdded" => true,
            method => method == "Page.javascriptDialogOpening",
        };
        self.events.iter().filter(complains).collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Waiting closes the pipe, and then Chromium ends with all its processes.
        let _ = self.child.wait();
    }
}

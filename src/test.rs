//! A run as one test of another project's `cargo test`.

use std::ffi::OsString;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

use crate::Exit;
use crate::run::{Args, Flags, Run};

/// `linchpin run`, in this process. It prints nothing and handles no signal.
///
/// A store written in Rust names its own program with `.set("bin", env!("CARGO_BIN_EXE_my-store"))`.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # std::env::set_current_dir(&dir)?;
/// # std::fs::write("store.toml", r#"
/// # name = "files"
/// # node = { command = ["sleep", "60"], network = "direct" }
/// # read.request = ["cat", "{{ node.dir }}/{{ key }}"]
/// # read.replies = [
/// #   { when = "status == 0", outcome = "ok", value = "body" },
/// #   { when = "status == 1", outcome = "missing" },
/// # ]
/// # write.request = [
/// #   "sh", "-c", 'printf %s "$1" > "$0.$$" && mv "$0.$$" "$0"',
/// #   "{{ node.dir }}/{{ key }}", "{{ value }}",
/// # ]
/// # write.replies = [{ when = "status == 0", outcome = "ok" }]"#)?;
/// linchpin::Test::new("store.toml")
///     .flag("nodes", 1)
///     .flag("nemesis", "none")
///     .flag("time", "2s")
///     .run()?
///     .assert_passed();
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Test(Flags);

/// How a [`Test`] ended.
#[derive(Clone, Debug)]
#[must_use]
pub struct Outcome {
    /// Only [`Exit::Success`] is a pass.
    pub exit: Exit,
    /// The verdict, with its witness or its doubts, as `linchpin run` prints it.
    pub text: String,
    /// Where the history, the report and the logs are. Unless `out` names a folder, a scratch one
    /// is used, and a pass leaves none.
    pub folder: Option<PathBuf>,
}

impl Test {
    /// `target` is a target file, or the name of a built-in one.
    pub fn new(target: impl AsRef<Path>) -> Test {
        let target = target.as_ref().to_string_lossy().into_owned();
        Test(Flags { target, given: vec![("quiet".to_owned(), None)] })
    }

    /// Gives a variable of the target its value.
    pub fn set(self, name: &str, value: impl Display) -> Test {
        self.flag("set", format!("{name}={value}"))
    }

    /// Gives a flag of `linchpin run` its value: `time`, `nodes`, `nemesis`, `seed`, `out` and so on.
    pub fn flag(self, name: &str, value: impl Display) -> Test {
        Test(self.0.with(name, OsString::from(value.to_string())))
    }

    /// Turns on a flag that takes no value, such as `keep-going`.
    pub fn switch(self, name: &str) -> Test {
        Test(self.0.overridden(&[(name.to_owned(), None)]))
    }

    /// Blocks until the cluster is gone and its history checked. An error means that nothing was
    /// tested: a flag or the target file is wrong, or the store did not start.
    pub fn run(&self) -> Result<Outcome> {
        // The caller may be inside a runtime, where no other can be started.
        let outcome = std::thread::scope(|scope| scope.spawn(|| self.perform()).join());
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    fn perform(&self) -> Result<Outcome> {
        let (args, scratch) = (self.0.args()?, tempfile::tempdir()?);
        let is_scratch = args.out.is_none();
        let folder = args.out.clone().unwrap_or_else(|| scratch.path().to_owned());
        let args = Args { out: Some(folder.clone()), ..args };
        let run = Run::new(&args)?;
        let trial = Runtime::new()?.block_on(run.drive(&CancellationToken::new()))?;
        let judgement = run.judge(trial, false)?;
        let exit = judgement.exit();
        let errors = judgement.errors.iter().map(crate::console::describe);
        let text = Vec::from_iter([judgement.text.clone()].into_iter().chain(errors)).join("\n");
        let folder = match is_scratch {
            true => (exit != Exit::Success).then(|| scratch.keep()),
            false => Some(folder),
        };
        Ok(Outcome { exit, text, folder })
    }
}

impl Outcome {
    /// Panics with the witness, or with why the run was inconclusive.
    #[track_caller]
    pub fn assert_passed(&self) {
        assert!(self.exit == Exit::Success, "{}", self.text);
    }
}

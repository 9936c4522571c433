//! The files of an output folder. This is the only module that touches the disk.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use linchpin_checker::Origin;
use linchpin_histories::{Exchange, Format, Operation, Outcome};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::finding::Finding;
use crate::{Account, markdown, page, picture};

/// In every report's head.
const SIGNATURE: &str = r#"<meta name="generator" content="linchpin"#;

/// By the index of the invocation.
pub(crate) type Exchanges = BTreeMap<u64, Exchange>;

/// What [`Account::write`] did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Written {
    /// The folder.
    pub dir: PathBuf,
    /// The names of the files that were made in it.
    pub files: Vec<&'static str>,
    /// What could not be made or read, and why.
    pub problems: Vec<String>,
}

/// `source.json`: where the history of a report is, if no run recorded it beside the report.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    /// The version of this file: [`Source::FORMAT`].
    pub format: u32,
    /// An absolute path.
    pub history: PathBuf,
    /// The value that every key was taken to start with.
    pub initial: Value,
}

impl Source {
    /// The file's name.
    pub const FILE: &str = "source.json";
    /// The version that this release writes.
    pub const FORMAT: u32 = 1;
}

impl Account<'_> {
    /// Writes `report.html` into `dir` and, for a violation, `witness.jsonl`, `.md` and `.svg`.
    ///
    /// Such files of an earlier result go, except one that is itself the history. Anyone else's
    /// stay, and nothing is written. A run's requests
    /// and replies are read from `dir`. Nothing here can fail the caller: see [`Written::problems`].
    pub fn write(&self, dir: &Path) -> Written {
        let mut written = Written { dir: dir.into(), ..Written::default() };
        if let Err(error) = fs::create_dir_all(dir) {
            written.problems.push(format!("cannot make the folder {}: {error}", dir.display()));
            return written;
        }
        let history = fs::canonicalize(self.checked.source).ok().filter(|path| path.is_file());
        let input = history.as_deref();
        if let Some(owner) = self.checked.run.is_none().then(|| other_owner(dir, input)).flatten() {
            written.problems.push(format!("cannot write into {}: {owner}", dir.display()));
            return written;
        }
        let first = self.findings.first();
        written.replace("witness.jsonl", input, || {
            first.map(|first| listing(self, first)).transpose()
        });
        let exchanges = self.exchanges(dir).unwrap_or_else(|error| {
            written.problems.push(format!("cannot read the requests and replies: {error}"));
            Exchanges::new()
        });
        written.replace("witness.md", input, || {
            first
                .map(|first| Ok(markdown::render(self, first, &listing(self, first)?, &exchanges)))
                .transpose()
        });
        written.replace("witness.svg", input, || {
            Ok(first.map(|first| picture::standalone(self, first)))
        });
        written.replace("report.html", input, || Ok(Some(page::render(self, &exchanges))));
        written.replace(Source::FILE, input, || {
            let history = history.clone().filter(|_| self.checked.run.is_none());
            let source = history.map(|history| Source {
                format: Source::FORMAT,
                history,
                initial: self.checked.initial.clone(),
            });
            Ok(source.map(|source| serde_json::to_string(&source)).transpose()?)
        });
        written
    }

    /// Those of the witnesses' operations, from a file that may be far too large to hold.
    fn exchanges(&self, dir: &Path) -> io::Result<Exchanges> {
        let rows = self.findings.iter().flat_map(|finding| &finding.rows);
        let mut wanted: Vec<_> = rows.map(|row| row.op.call.index).collect();
        wanted.sort_unstable();
        wanted.dedup();
        let (plain, packed) = (dir.join("exchanges.jsonl"), dir.join("exchanges.jsonl.zst"));
        let mut found = Exchanges::new();
        let file: Box<dyn Read> = match () {
            _ if wanted.is_empty() || self.checked.run.is_none() => return Ok(found),
            _ if plain.exists() => Box::new(File::open(plain)?),
            _ if packed.exists() => Box::new(zstd::Decoder::new(File::open(packed)?)?),
            _ => return Ok(found),
        };
        #[derive(Deserialize)]
        struct Head {
            index: u64,
        }
        let (mut file, mut line) = (BufReader::with_capacity(1 << 16, file), Vec::new());
        while found.len() < wanted.len() && file.read_until(b'\n', &mut line)? > 0 {
            // A recorder that was killed leaves half a line, which costs only that exchange.
            if let Ok(Head { index }) = serde_json::from_slice(&line)
                && wanted.binary_search(&index).is_ok()
            {
                found.insert(index, serde_json::from_slice(&line)?);
            }
            line.clear();
        }
        Ok(found)
    }
}

/// Why the files in `dir` are not an earlier check's to replace, if they are not.
fn other_owner(dir: &Path, input: Option<&Path>) -> Option<String> {
    if dir.join("result.json").exists() && dir.join("plan.json").exists() {
        return Some("it holds a run; choose another --out, or use `linchpin report`".into());
    }
    let page = fs::read_to_string(dir.join("report.html")).unwrap_or_default();
    let names = ["report.html", "witness.jsonl", "witness.md", "witness.svg", Source::FILE];
    let is_taken = |name: &&str| {
        fs::canonicalize(dir.join(name)).is_ok_and(|path| path.is_file() && Some(&*path) != input)
    };
    let name = names.into_iter().find(is_taken).filter(|_| !page.contains(SIGNATURE))?;
    Some(format!("it holds a {name} that linchpin did not write; choose another --out"))
}

impl Written {
    /// Removes the file `name`, and writes it anew if `make` has a text for it.
    fn replace(
        &mut self,
        name: &'static str,
        input: Option<&Path>,
        make: impl FnOnce() -> io::Result<Option<String>>,
    ) {
        let path = self.dir.join(name);
        let attempt = || {
            if input.is_some() && fs::canonicalize(&path).ok().as_deref() == input {
                return Err(io::Error::other("it is the history that was checked"));
            }
            match fs::remove_file(&path) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
            let made = catch_unwind(AssertUnwindSafe(make));
            let text =
                made.map_err(|_| io::Error::other("a fault in linchpin; please report it"))?;
            text?.map(|text| fs::write(&path, text)).transpose()
        };
        match attempt() {
            Ok(made) => self.files.extend(made.map(|()| name)),
            Err(error) => self.problems.push(format!("cannot write {}: {error}", path.display())),
        }
    }
}

/// The witness in the native format, with any failed write that its explanation blames.
fn listing(account: &Account, finding: &Finding) -> io::Result<String> {
    let witness = finding.witness;
    // A reply that the witness ignores becomes an `info`, or its client would have two calls open.
    let closed = |(op, origin): (&Operation, &Origin)| {
        (&witness.history, Operation { done: account.operations()[origin.operation].done, ..*op })
    };
    let kept = witness.history.operations.iter().zip(&witness.origins).map(closed);
    let blamed = finding.rows.iter().filter(|row| {
        row.op.outcome == Outcome::Fail && witness.origins.iter().all(|o| o.operation != row.source)
    });
    let mut lines = Vec::new();
    for (tables, op) in kept.chain(blamed.map(|row| (row.tables, row.op))) {
        let mut text = Vec::new();
        tables.write_part(&[op], &[], Format::Witness, &mut text)?;
        for (stamp, line) in [op.call, op.done].iter().zip(text.lines()) {
            lines.push((stamp.position, line?));
        }
    }
    lines.sort();
    Ok(lines.into_iter().map(|(_, line)| line + "\n").collect())
}

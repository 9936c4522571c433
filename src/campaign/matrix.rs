//! What a campaign tests: one target, or every cell of the matrices in a campaign file.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use linchpin_report::Setup;
use serde::Deserialize;
use toml::{Spanned, Table, Value};

use crate::catalog::read_text;
use crate::run::Flags;

/// The newest layout of a campaign file.
const FORMAT: u32 = 1;
const CELLS_MAX: usize = 1000;
/// The flags of `run` that mean something else to a campaign, which sets them for each run.
const OWN_FLAGS: [&str; 3] = ["time", "seed", "out"];

/// A setup, and the flags of its runs. They may hold secrets, so they are never stored.
#[derive(Debug)]
pub struct Cell {
    pub setup: Setup,
    pub flags: Flags,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File<Matrices> {
    #[serde(rename = "format")]
    _format: Option<u32>,
    matrix: Matrices,
}

/// The cells that `command` names. Its flags override a file's.
pub fn cells(command: &Flags) -> Result<Vec<Cell>> {
    let (path, command) = (Path::new(&command.target), command.clone().without(&OWN_FLAGS));
    let is_toml = path.extension().is_some_and(|extension| extension == "toml");
    let text = if is_toml && path.exists() { read_text(path)? } else { String::new() };
    let cells = of_file(&text, path.parent().unwrap_or(path), &command);
    let cells = cells.with_context(|| path.display().to_string())?;
    if cells.is_empty() { Ok(vec![Cell::new(command)?]) } else { Ok(cells) }
}

/// None, if `text` is no campaign file.
fn of_file(text: &str, dir: &Path, command: &Flags) -> Result<Vec<Cell>> {
    let whole: Table = toml::from_str(text)?;
    let Some(matrix) = whole.get("matrix") else { return Ok(Vec::new()) };
    let format = whole.get("format").and_then(Value::as_integer).unwrap_or_default();
    ensure!(format <= FORMAT.into(), "format {format} is newer than this linchpin; upgrade it");
    let matrices: Vec<Spanned<Table>> = match matrix {
        Value::Array(_) => toml::from_str::<File<_>>(text)?.matrix,
        _ => vec![toml::from_str::<File<_>>(text)?.matrix],
    };
    let mut cells: Vec<Cell> = Vec::new();
    for matrix in matrices {
        let place =
            || format!("the matrix at line {}", text[..matrix.span().start].lines().count() + 1);
        for flags in expand(matrix.get_ref(), dir).with_context(place)? {
            let cell = Cell::new(flags.overridden(&command.given)).with_context(place)?;
            match cells.iter().find(|other| other.setup == cell.setup) {
                None => cells.push(cell),
                Some(twin) => ensure!(
                    twin.flags.args()?.target.load()?.is_set_as(&cell.flags.args()?.target.load()?),
                    "{}: two setups differ only in a secret, so no report could tell them apart; \
                     give that variable `secret = false` in the target file",
                    place()
                ),
            }
            ensure!(cells.len() <= CELLS_MAX, "more than {CELLS_MAX} setups; split the file");
        }
    }
    ensure!(!cells.is_empty(), "`matrix` is empty; add a [[matrix]] with a `target`");
    Ok(cells)
}

/// Every combination of the matrix's values.
fn expand(matrix: &Table, dir: &Path) -> Result<Vec<Flags>> {
    // A file beside the campaign file, or else a built-in name.
    let beside = |name: String| match dir.join(&name) {
        path if path.is_file() => path.to_string_lossy().into_owned(),
        _ => name,
    };
    let targets = matrix.get("target").context("it needs a `target`, such as target = \"etcd\"")?;
    let targets = choices("target", targets)?.into_iter().map(beside);
    let mut all = Vec::from_iter(targets.map(|target| Flags { target, given: Vec::new() }));
    let mut axes: Vec<(&str, Vec<String>)> = Vec::new();
    for (key, value) in matrix {
        match (key.as_str(), value) {
            ("target", _) => {}
            ("set", Value::Table(variables)) => {
                for (name, values) in variables {
                    let settings =
                        choices(name, values)?.into_iter().map(|v| format!("{name}={v}"));
                    axes.push((key, settings.collect()));
                }
            }
            ("episodes" | "plan", _) => {
                axes.push((key, choices(key, value)?.into_iter().map(beside).collect()));
            }
            _ if OWN_FLAGS.contains(&key.as_str()) => {
                bail!("`{key}` is the same for the whole campaign; give it as --{key}")
            }
            _ => axes.push((key, choices(key, value)?)),
        }
    }
    for (name, values) in axes {
        ensure!(all.len() * values.len() <= CELLS_MAX, "more than {CELLS_MAX} setups; split it");
        let choose = |flags: &Flags, value: &str| match value {
            "false" => flags.clone(),
            "true" => flags.clone().overridden(&[(name.to_owned(), None)]),
            _ => flags.clone().with(name, value),
        };
        all = all.iter().flat_map(|flags| values.iter().map(|v| choose(flags, v))).collect();
    }
    Ok(all)
}

/// A value or a list of values, as text.
fn choices(key: &str, value: &Value) -> Result<Vec<String>> {
    let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    ensure!(!values.is_empty(), "`{key}` is an empty list; give it a value or leave it out");
    let text = |value: &Value| match value {
        Value::String(text) => Ok(text.clone()),
        Value::Integer(_) | Value::Boolean(_) => Ok(value.to_string()),
        _ => bail!("`{key}` takes strings or whole numbers, such as \"partition,pause\" or 5"),
    };
    values.iter().map(text).collect()
}

impl Cell {
    /// Fails as `run` would on a bad flag, target or variable.
    fn new(flags: Flags) -> Result<Cell> {
        let public = flags.public()?.without(&OWN_FLAGS);
        let (mut settings, mut others) = (Vec::new(), Vec::new());
        for (name, value) in &public.given {
            let value = value.iter().map(|value| value.to_string_lossy().into_owned());
            match name.as_str() {
                "set" => settings.extend(value),
                _ => others.extend([format!("--{name}")].into_iter().chain(value)),
            }
        }
        settings.sort();
        let store = [vec![public.target], settings].concat().join(" ");
        let name = [vec![store.clone()], others].concat().join(" ");
        Ok(Cell { setup: Setup { store, name }, flags })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(text: &str, flags: &str) -> Result<Vec<String>, String> {
        let command = Flags::of_command(&format!("linchpin run file.toml {flags}")).unwrap();
        let cells = of_file(text, Path::new(""), &command).map_err(|error| format!("{error:#}"))?;
        Ok(cells.into_iter().map(|cell| cell.setup.name).collect())
    }

    #[test]
    fn a_matrix_gives_every_combination_once() {
        let text = "[[matrix]]\ntarget = 'lab'\nnodes = [3, 5]\nset.reads = ['index', 'lease']\n\
                    [[matrix]]\ntarget = ['etcd']\nnemesis = 'kill,pause'\nkeep-going = true";
        let all = [
            "lab reads=index",
            "lab reads=lease",
            "lab reads=index --nodes 5",
            "lab reads=lease --nodes 5",
            "etcd --nemesis pause,kill --keep-going",
        ];
        assert_eq!(names(text, "").unwrap(), all);
        assert_eq!(names(text, "--nodes 3").unwrap(), [all[0], all[1], all[4]]);
        let as_saved_on_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(names(&as_saved_on_windows, "").unwrap(), all);
        assert_eq!(names("[matrix]\ntarget = 'lab'", "").unwrap(), ["lab"]);
    }

    #[test]
    fn mistakes_name_their_place_and_cure() {
        let huge = format!("clients = {0:?}\nrate = {0:?}", Vec::from_iter(1..100));
        for (line, words) in [
            ("node = 3", "--nodes"),
            ("nodes = 99", "1..=15"),
            ("nodes = []", "empty list"),
            ("nemesis = [['kill']]", "partition,pause"),
            ("set.bugs = 'x'", "no variable `bugs`"),
            ("time = '8h'", "--time"),
            (&huge, "1000"),
        ] {
            let error =
                names(&format!("# mine\n[[matrix]]\ntarget = 'lab'\n{line}"), "").unwrap_err();
            assert!(error.contains("line 2") && error.contains(words), "{error}");
        }
        let secrets = "[matrix]\ntarget = 'etcd'\nset.token = ['a', 'b']";
        assert!(names(secrets, "").unwrap_err().contains("secret = false"));
        assert!(names("format = 2\n[matrix]", "").unwrap_err().contains("upgrade"));
    }
}

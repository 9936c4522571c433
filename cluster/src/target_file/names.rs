//! Checks the names inside templates and expressions.
//!
//! A condition with a misspelt variable, filter or test would never hold, and nothing would say so.

use minijinja::{ErrorKind, Value};

use super::mistake::Mistake;
use super::template::{EXPRESSIONS, Expression, Source, Template};

/// What every template and expression sees, besides the file's variables.
pub const GLOBAL: [&str; 2] = ["run", "here"];
/// What an expression sees of a reply.
pub const REPLY: [&str; 5] = ["status", "body", "json", "headers", "stderr"];
/// Names that some place in the file gives a meaning.
pub const LOCAL: [&str; 19] = [
    "node", "subject", "leader", "first", "from", "to", "founders", "members", "member", "voters",
    "learners", "key", "value", "expected", "version", "serial", "steps", "step", "loop",
];
const NODES: [&str; 6] = ["node", "subject", "leader", "first", "from", "to"];
const NODE_FIELDS: [&str; 14] = [
    "name", "number", "index", "id", "url", "host", "client", "listen", "peer", "ports", "dir",
    "first", "joins", "restarts",
];
/// The ports that every node has.
pub const PORTS: [&str; 3] = ["client", "listen", "peer"];
/// Names whose fields are the store's own.
const OPEN: [&str; 3] = ["json", "headers", "member"];
const FUNCTIONS: [&str; 3] = ["range", "dict", "namespace"];
/// The ones worth suggesting; Jinja has more.
const FILTERS: [&str; 17] = [
    "base64",
    "unbase64",
    "tojson",
    "urlencode",
    "default",
    "trim",
    "int",
    "string",
    "length",
    "lower",
    "replace",
    "split",
    "join",
    "first",
    "last",
    "map",
    "selectattr",
];
const TESTS: [&str; 9] = [
    "defined",
    "undefined",
    "none",
    "true",
    "false",
    "string",
    "number",
    "startingwith",
    "endingwith",
];

/// The names that mean something at one place in the file.
#[derive(Clone)]
pub struct Names<'a> {
    pub variables: Vec<&'a str>,
    pub ports: Vec<&'a str>,
}

impl<'a> Names<'a> {
    pub fn with(&self, more: &[&'a str]) -> Names<'a> {
        Names { variables: [&self.variables, more].concat(), ports: self.ports.clone() }
    }

    pub fn templates<'t>(
        &self,
        templates: impl IntoIterator<Item = &'t Template>,
    ) -> Result<(), Mistake> {
        templates.into_iter().try_for_each(|Template { source, .. }| {
            holes(&source.text).try_for_each(|code| self.check_calls(source.at, code))?;
            self.check_variables(source)
        })
    }

    /// Expressions see the reply too.
    pub fn expressions<'e>(
        &self,
        expressions: impl IntoIterator<Item = &'e Expression>,
    ) -> Result<(), Mistake> {
        let names = self.with(&REPLY);
        expressions.into_iter().try_for_each(|Expression { source, .. }| {
            names.check_calls(source.at, &source.text)?;
            names.check_variables(source)
        })
    }

    fn check_variables(&self, source: &Source) -> Result<(), Mistake> {
        let among = |kind, word: &str, known: &[&str]| match known.contains(&word) {
            true => Ok(()),
            false => Err(Mistake::unknown(source.at, kind, word, known)),
        };
        for name in source.names.iter().filter(|name| !FUNCTIONS.contains(&name.as_str())) {
            let path: Vec<&str> = name.split('.').collect();
            if let ["null" | "nil"] = path[..] {
                return Err(Mistake::new(source.at, "write `none` for JSON's null").about(name));
            }
            among("name", path[0], &self.variables)?;
            match path[..] {
                [root, "ports", port, ..] if NODES.contains(&root) => {
                    among("port", port, &self.ports)?
                }
                [root, field, ..] if NODES.contains(&root) => {
                    among("field of a node", field, &NODE_FIELDS)?
                }
                ["headers", field, ..] if field != field.to_lowercase() => {
                    let cause = "write the names of a reply's headers in lower case";
                    return Err(Mistake::new(source.at, cause).about(name));
                }
                [root, field, ..] if !OPEN.contains(&root) => {
                    let cause = format!("`{root}` has no field `{field}`");
                    return Err(Mistake::new(source.at, cause).about(name));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The library looks filters and tests up only when it comes to them.
    fn check_calls(&self, at: usize, code: &str) -> Result<(), Mistake> {
        let state = EXPRESSIONS.empty_state();
        let lacks = |error: Option<minijinja::Error>| {
            error.is_some_and(|error| {
                matches!(error.kind(), ErrorKind::UnknownFilter | ErrorKind::UnknownTest)
            })
        };
        let (tokens, nothing) = (tokens(code), [Value::UNDEFINED]);
        for start in 0..tokens.len() {
            match tokens[start..] {
                ["|", name, ..] if lacks(state.apply_filter(name, &nothing).err()) => {
                    return Err(Mistake::unknown(at, "filter", name, &FILTERS));
                }
                ["is", "not", name, ..] | ["is", name, ..]
                    if name != "not" && lacks(state.perform_test(name, &nothing).err()) =>
                {
                    return Err(Mistake::unknown(at, "test", name, &TESTS));
                }
                [owner, ".", name, "(", ..] if owner != "loop" => {
                    let cause = format!(
                        "there are no methods such as `{name}()`; write `'text' in body`, `body is \
                         startingwith('text')` or `body | trim`"
                    );
                    return Err(Mistake::new(at, cause).about(name));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// The code inside each `{{ }}` and `{% %}`.
fn holes(template: &str) -> impl Iterator<Item = &str> {
    [("{{", "}}"), ("{%", "%}")].into_iter().flat_map(move |(open, close)| {
        template.split(open).skip(1).filter_map(move |rest| Some(rest.split_once(close)?.0))
    })
}

/// Words and single signs. Quoted text becomes one quotation mark.
fn tokens(mut code: &str) -> Vec<&str> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut tokens = Vec::new();
    while let Some(first) = code.trim_start().chars().next() {
        code = code.trim_start();
        let word = code.find(|c| !is_word(c)).unwrap_or(code.len());
        let (token, rest) = code.split_at(word.max(first.len_utf8()));
        tokens.push(token);
        code = rest;
        if matches!(first, '"' | '\'') {
            let mut escaped = false;
            let end = rest.find(|c| {
                let ends = c == first && !escaped;
                escaped = c == '\\' && !escaped;
                ends
            });
            code = end.map_or("", |end| &rest[end + 1..]);
        }
    }
    tokens
}

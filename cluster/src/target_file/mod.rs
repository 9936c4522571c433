//! Target files: how to start a store and talk to it, as data.

mod lint;
mod mistake;
mod names;
pub(crate) mod schema;
pub(crate) mod template;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;

use self::mistake::Mistake;
pub use self::mistake::suggest;
use self::schema::{File, Variable};
use self::template::Source;

/// The targets that ship with this crate, by name.
pub const BUILT_IN: [(&str, &str); 3] = [
    ("etcd", include_str!("../../targets/etcd.toml")),
    ("consul", include_str!("../../targets/consul.toml")),
    ("vault", include_str!("../../targets/vault.toml")),
];

/// The newest layout of a target file.
const FORMAT: u32 = 1;
const USUAL_MAX_VALUE_BYTES: usize = 1024;
const USUAL_START_TIME: Duration = Duration::from_secs(60);

/// A target file, with a value for each of its variables.
#[derive(Clone, Debug)]
pub struct Target {
    pub(crate) file: File,
    pub(crate) variables: BTreeMap<String, String>,
    /// The folder of the file.
    pub(crate) here: PathBuf,
    text: String,
}

impl Target {
    /// Reads a target file, which `origin` names in errors. Of two `settings` the later counts.
    pub fn parse(origin: &str, text: &str, settings: &[(String, String)]) -> Result<Target> {
        Target::read(Path::new(origin), text, settings).with_context(|| origin.to_owned())
    }

    fn read(origin: &Path, text: &str, settings: &[(String, String)]) -> Result<Target> {
        #[derive(Deserialize)]
        struct Head {
            format: Option<u32>,
        }
        let tell = |mistake: Mistake| anyhow!("{}", mistake.describe(text));
        let head: Head = toml::from_str(text).map_err(|error| tell(error.into()))?;
        let format = head.format.unwrap_or(FORMAT);
        ensure!(format <= FORMAT, "format {format} is newer than this linchpin; upgrade it");
        let file: File = toml::from_str(text).map_err(|error| tell(error.into()))?;
        lint::check(&file).map_err(tell)?;
        let known: Vec<&str> = file.variables.keys().map(|name| name.get_ref().as_str()).collect();
        for (name, _) in settings {
            ensure!(known.contains(&&**name), "no variable `{name}`; {}", suggest(name, &known));
        }
        let resolve = |(name, variable): (&&str, &Variable)| {
            let set = settings.iter().rfind(|(other, _)| other == name);
            Ok((name.to_string(), variable.resolve(name, set.map(|(_, value)| value.clone()))?))
        };
        let variables = known.iter().zip(file.variables.values()).map(resolve);
        Ok(Target {
            variables: variables.collect::<Result<_>>()?,
            here: std::path::absolute(origin)?.parent().unwrap_or(origin).to_owned(),
            text: text.to_owned(),
            file,
        })
    }

    /// What the store is called.
    pub fn name(&self) -> &str {
        &self.file.name
    }

    /// The variables that are no secrets.
    pub fn public_variables(&self) -> BTreeMap<String, String> {
        let public = self.variables.iter().filter(|(name, _)| !self.is_secret(name));
        public.map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    /// The names of the secrets that were given another value than their default.
    pub fn given_secrets(&self) -> Vec<String> {
        let default = |name: &str| self.file.variables[name].default.as_ref();
        let given = self.secrets().filter(|(name, value)| default(name) != Some(value));
        given.map(|(name, _)| name.clone()).collect()
    }

    /// Whether every variable, secret or not, has the same value in `other`.
    pub fn is_set_as(&self, other: &Target) -> bool {
        self.variables == other.variables
    }

    /// The name and value of each secret.
    pub(crate) fn secrets(&self) -> impl Iterator<Item = (&String, &String)> {
        self.variables.iter().filter(|(name, _)| self.is_secret(name))
    }

    /// How long a new cluster may take before it serves.
    pub fn start_time(&self) -> Duration {
        self.file.node.as_ref().and_then(|node| node.start_time).unwrap_or(USUAL_START_TIME)
    }

    /// A piece of the file as a person can find it again.
    pub(crate) fn cite(&self, source: &Source) -> String {
        let words: Vec<&str> = source.text.split_whitespace().collect();
        format!("line {}: {}", self.line(source.at), words.join(" "))
    }

    pub(crate) fn line(&self, at: usize) -> usize {
        mistake::line_of(&self.text, at)
    }

    /// The longest value that clients may write.
    pub fn max_value_bytes(&self) -> usize {
        self.file.http.max_value_bytes.unwrap_or(USUAL_MAX_VALUE_BYTES)
    }

    fn is_secret(&self, name: &str) -> bool {
        let variable = &self.file.variables[name];
        variable.secret.unwrap_or(variable.env.is_some())
    }
}

impl Variable {
    fn resolve(&self, name: &str, set: Option<String>) -> Result<String> {
        let from_env = || std::env::var(self.env.as_ref()?).ok();
        let value = set.or_else(from_env).or_else(|| self.default.clone());
        let value = value.with_context(|| match &self.env {
            Some(env) => format!("`{name}` has no value; set {env} in the environment"),
            None => format!("`{name}` has no value; pass --set {name}=VALUE"),
        })?;
        ensure!(
            self.choices.is_empty() || self.choices.contains(&value),
            "`{name}` cannot be `{value}`; {}",
            suggest(&value, &Vec::from_iter(self.choices.iter().map(String::as_str)))
        );
        Ok(value)
    }
}

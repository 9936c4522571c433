//! Target files: how to start a store and talk to it, as data.

pub(crate) mod schema;
pub(crate) mod template;

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use self::schema::{File, Variable};

/// The targets that ship with this crate, by name.
pub const BUILT_IN: [(&str, &str); 1] = [("etcd", include_str!("../../targets/etcd.toml"))];

/// The newest layout of a target file.
const FORMAT: u32 = 1;
const USUAL_MAX_VALUE_BYTES: usize = 1024;

/// A target file, with a value for each of its variables.
#[derive(Clone, Debug)]
pub struct Target {
    pub(crate) file: File,
    pub(crate) variables: BTreeMap<String, String>,
}

impl Target {
    /// Reads a target file, which `origin` names in errors. Of two `settings` the later counts.
    pub fn parse(origin: &str, text: &str, settings: &[(String, String)]) -> Result<Target> {
        Target::read(text, settings).with_context(|| origin.to_owned())
    }

    fn read(text: &str, settings: &[(String, String)]) -> Result<Target> {
        #[derive(Deserialize)]
        struct Head {
            format: Option<u32>,
        }
        let format = toml::from_str::<Head>(text)?.format.unwrap_or(FORMAT);
        ensure!(format <= FORMAT, "format {format} is newer than this linchpin; upgrade it");
        let file: File = toml::from_str(text)?;
        for (name, _) in settings {
            let known = || file.variables.keys().cloned().collect::<Vec<_>>().join(", ");
            ensure!(file.variables.contains_key(name), "no variable `{name}`; it has: {}", known());
        }
        let resolve = |(name, variable): (&String, &Variable)| {
            let set = settings.iter().rfind(|(other, _)| other == name);
            Ok((name.clone(), variable.resolve(name, set.map(|(_, value)| value.clone()))?))
        };
        Ok(Target { variables: file.variables.iter().map(resolve).collect::<Result<_>>()?, file })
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

    /// `text`, with the name of each secret in place of its value.
    pub fn redact(&self, text: String) -> String {
        let secrets = self.variables.iter().filter(|(name, _)| self.is_secret(name));
        let secrets = secrets.filter(|(_, value)| !value.is_empty());
        secrets.fold(text, |text, (name, value)| text.replace(value, &format!("<{name}>")))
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
            "`{name}` cannot be `{value}`; choose from: {}",
            self.choices.join(", ")
        );
        Ok(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn etcd(edit: (&str, &str), setting: (&str, &str)) -> Result<Target, String> {
        let text = BUILT_IN[0].1.replacen(edit.0, edit.1, 1);
        let settings = [(setting.0.to_owned(), setting.1.to_owned())];
        Target::parse("my.toml", &text, &settings).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn mistakes_name_the_file_and_the_cause() {
        let (no_edit, no_setting) = (("", ""), ("bin", "etcd"));
        for (edit, setting, words) in [
            (no_edit, ("read", "x"), ["`read`", "bin, reads"]),
            (no_edit, ("reads", "x"), ["`x`", "serializable"]),
            (("format = 1", "format = 2\nnovel = 1"), no_setting, ["format 2", "upgrade"]),
            (("install =", "instal ="), no_setting, ["line ", "`install`"]),
            (("{{ node.name }}", "{{ node.name"), no_setting, ["line ", "syntax"]),
        ] {
            let error = etcd(edit, setting).unwrap_err();
            assert!(error.starts_with("my.toml: "), "{error}");
            assert!(words.iter().all(|word| error.contains(word)), "{error}");
        }
    }

    #[test]
    fn secrets_are_kept_out_of_what_is_stored() {
        let edit = ("[variables]", "[variables]\ntoken = { env = 'LINCHPIN_TEST_TOKEN' }");
        let target = etcd(edit, ("token", "hunter2")).unwrap();
        assert_eq!(target.redact("GET /?t=hunter2".to_owned()), "GET /?t=<token>");
        assert_eq!(Vec::from_iter(target.public_variables().into_keys()), ["bin", "reads"]);
    }
}

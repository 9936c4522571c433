//! The flags of a run as words, to be changed and handed to another process.
//!
//! They are read from clap's description of [`Args`], so a new flag of `run` needs nothing here.

use std::ffi::{OsStr, OsString};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory, FromArgMatches};

use super::Args;

/// A target, and the flags that were given for it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Flags {
    /// As `run` takes it.
    pub target: String,
    /// By long name. A switch has no value.
    pub given: Vec<(String, Option<OsString>)>,
}

impl Flags {
    /// Reads a shell command that starts with `linchpin run`.
    pub fn of_command(command: &str) -> Result<Flags> {
        let words = shlex::split(command).context("its quotes do not match")?;
        Flags::of_words(words.into_iter().skip(2).map(Into::into))
    }

    /// Reads what follows `linchpin run`.
    pub fn of_words(words: impl IntoIterator<Item = OsString>) -> Result<Flags> {
        Ok(Flags::from_arg_matches(&matches(words)?)?)
    }

    /// What follows `linchpin run`.
    pub fn words(&self) -> Vec<OsString> {
        let word = |(name, value): &(String, Option<OsString>)| {
            let mut word = OsString::from(format!("--{name}"));
            word.extend(value.iter().flat_map(|value| [OsStr::new("="), value]));
            word
        };
        self.given.iter().map(word).chain(["--".into(), self.target.clone().into()]).collect()
    }

    /// What `run` makes of them.
    pub fn args(&self) -> Result<Args> {
        Ok(Args::from_arg_matches(&matches(self.words())?)?)
    }

    /// The same run, without secrets or flags that change nothing, and with a time and a seed.
    pub fn public(&self) -> Result<Flags> {
        let args = self.args()?;
        Flags::of_command(&args.command(&args.target.load()?, args.seed.unwrap_or_default())?)
    }

    /// Whether the flag was given.
    pub fn has(&self, name: &str) -> bool {
        self.given.iter().any(|(given, _)| given == name)
    }

    /// Leaves these flags out.
    pub fn without(mut self, names: &[&str]) -> Flags {
        self.given.retain(|(name, _)| !names.contains(&name.as_str()));
        self
    }

    /// Gives the flag this value and no other.
    pub fn with(self, name: &str, value: impl Into<OsString>) -> Flags {
        self.overridden(&[(name.to_owned(), Some(value.into()))])
    }

    /// Gives `--time` this value, to the millisecond.
    pub fn lasting(self, time: Duration) -> Flags {
        self.with("time", format!("{}ms", time.as_millis()))
    }

    /// Adds `later`, each in place of the same flag or, for `--set`, the same variable.
    pub fn overridden(mut self, later: &[(String, Option<OsString>)]) -> Flags {
        let subject = |(name, value): &(String, Option<OsString>)| {
            let setting = value.as_ref().filter(|_| name == "set").map(|v| v.to_string_lossy());
            (name.clone(), setting.and_then(|text| Some(text.split_once('=')?.0.to_owned())))
        };
        self.given.retain(|old| later.iter().all(|new| subject(new) != subject(old)));
        self.given.extend_from_slice(later);
        self
    }
}

fn matches(words: impl IntoIterator<Item = OsString>) -> Result<ArgMatches> {
    <Args as CommandFactory>::command().no_binary_name(true).try_get_matches_from(words).map_err(
        |error| {
            // The usage that follows is that of `run`, which is not what the user typed.
            let text = error.to_string();
            let cause = text.split("\n\n").take_while(|part| !part.starts_with(['U', 'F']));
            anyhow!("{}", Vec::from_iter(cause).join("\n").trim_start_matches("error: "))
        },
    )
}

impl FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Flags, clap::Error> {
        let mut given = Vec::new();
        for flag in <Args as CommandFactory>::command().get_arguments() {
            let id = flag.get_id().as_str();
            let is_given = matches.value_source(id) == Some(ValueSource::CommandLine);
            let Some(name) = flag.get_long().filter(|_| is_given) else { continue };
            for values in matches.get_raw_occurrences(id).into_iter().flatten() {
                let value = Vec::from_iter(values).join(OsStr::new(","));
                given.push((name.to_owned(), flag.get_action().takes_values().then_some(value)));
            }
        }
        Ok(Flags { target: Args::from_arg_matches(matches)?.target.target, given })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Flags::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

impl clap::Args for Flags {
    fn augment_args(command: clap::Command) -> clap::Command {
        Args::augment_args(command)
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Args::augment_args_for_update(command)
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[test]
    fn flags_survive_the_trip_and_later_ones_replace_earlier() {
        let line = "linchpin run lab --set 'bin=/a b/=$x' --set bug=a --nodes 5 -v --keep-going";
        let flags = Flags::of_command(line).unwrap().with("set", "bug=b").with("nodes", "7");
        let expected = "run lab --set 'bin=/a b/=$x' --set bug=b --nodes 7 -v --keep-going";
        let expected = Args::parse_from(shlex::split(expected).unwrap());
        assert_eq!(format!("{:?}", flags.args().unwrap()), format!("{expected:?}"));
    }
}

//! Finds the target that a command names: a built-in one, or a file.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use linchpin_cluster::Target;

/// A store, and values for its variables.
#[derive(Clone, Debug, clap::Args)]
pub struct TargetArgs {
    /// A built-in store, such as lab or etcd, or a target file
    #[arg(value_name = "TARGET")]
    pub target: String,
    /// A variable of the target, such as bin=PATH or reads=serializable
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = setting)]
    pub settings: Vec<(String, String)>,
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

impl TargetArgs {
    /// Reads the target and gives its variables their values.
    pub fn load(&self) -> Result<Target> {
        let TargetArgs { target: name, settings } = self;
        if name == "lab" {
            // This very program serves the lab.
            let program = std::env::current_exe().context("cannot find linchpin's own program")?;
            let own = [("bin".to_owned(), program.to_string_lossy().into_owned())];
            return Target::parse(name, linchpin_lab::TARGET_FILE, &[&own, &settings[..]].concat());
        }
        let built_in = linchpin_cluster::BUILT_IN;
        if let Some((_, text)) = built_in.iter().find(|(known, _)| known == name) {
            return Target::parse(name, text, settings);
        }
        let known = built_in.map(|(known, _)| known).join(", ");
        ensure!(
            Path::new(name).exists(),
            "`{name}` is neither a file nor a built-in target (lab, {known})"
        );
        Target::parse(name, &read_text(Path::new(name))?, settings)
    }
}

/// A file that a person wrote.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {} as UTF-8", path.display()))
}

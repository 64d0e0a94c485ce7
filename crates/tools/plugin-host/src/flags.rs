//! Plugins on the command line.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use wavetank_cli::ToolFlags;
use wavetank_device::tool::Toolbox;
use wavetank_findings::PLUGIN_PREFIX;

use crate::PluginTool;
use crate::library::Library;

/// `--plugin`.
#[derive(clap::Args, Serialize, Deserialize)]
#[group(skip)]
pub struct Flags {
    /// Load a tool of your own into every process that runs kernels; may be repeated
    #[arg(long, value_name = "FILE.so[=OPTIONS]", value_parser = request, group = "finder")]
    plugin: Vec<Request>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Request {
    /// Absolute, since programs change their folders, and since `dlopen` would search for a bare name.
    path: PathBuf,
    options: String,
}

/// A folder's name may have an `=` too, so the file's ends at the first one that has a file before it.
fn request(text: &str) -> std::io::Result<Request> {
    let splits = text.match_indices('=').map(|(at, _)| (&text[..at], &text[at + 1..])).chain([(text, "")]);
    let (path, options) =
        splits.clone().find(|(path, _)| Path::new(path).is_file()).or(splits.min()).unwrap_or_default();
    Ok(Request { path: std::path::absolute(path)?, options: options.into() })
}

impl Request {
    /// `libfirst_nan.so` is `first_nan`.
    fn name(&self) -> String {
        let name = self.path.file_prefix().unwrap_or_default().to_string_lossy().replace(char::is_whitespace, "_");
        name.strip_prefix("lib").filter(|rest| !rest.is_empty()).unwrap_or(&name).into()
    }
}

impl ToolFlags for Flags {
    fn kinds(&self) -> Vec<String> {
        let mut kinds: Vec<_> =
            self.plugin.iter().map(|request| format!("{PLUGIN_PREFIX}{}", request.name())).collect();
        kinds.sort();
        kinds.dedup();
        kinds
    }

    fn is_given(&self) -> bool {
        !self.plugin.is_empty()
    }

    fn inputs(&self) -> Vec<&Path> {
        self.plugin.iter().map(|request| &*request.path).collect()
    }

    fn equip(&self, toolbox: &mut Toolbox) -> Result<()> {
        for (index, request @ Request { path, options }) in self.plugin.iter().enumerate() {
            let library = Library::get(index, path, options)
                .with_context(|| format!("cannot load the plugin {}", path.display()))?;
            let journal = toolbox.find().context("a plugin has no journal")?;
            toolbox.add(Arc::new(PluginTool::new("--plugin", &request.name(), library, journal)))?;
        }
        Ok(())
    }

    fn conclude(&self) -> Result<()> {
        Library::finish_all();
        Ok(())
    }
}

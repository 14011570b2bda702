//! `toolbox dump`.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use super::Global;
use super::output::DocumentFormat;
use crate::error::{Context, Result};
use crate::kube::Access;
use crate::ops::api::dump;
use crate::spec::yaml;
use crate::ui;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    tool: Tool,
}

#[derive(Debug, clap::Subcommand)]
enum Tool {
    /// Gather what a bug report needs, without secrets
    Dump {
        /// The cluster's name
        cluster: Option<String>,
        /// The output format
        #[arg(short, long, default_value = "yaml")]
        output: DocumentFormat,
        /// Write into this directory, and add the instances' console output
        #[arg(long)]
        dir: Option<PathBuf>,
        /// The most instances to take console output from: the control plane first, then sick ones
        #[arg(long, value_name = "N", default_value_t = 20)]
        max_nodes: usize,
        #[command(flatten)]
        access: Access,
    },
}

pub async fn run(global: &Global, args: Args) -> Result<ExitCode> {
    let Tool::Dump {
        cluster,
        output,
        dir,
        max_nodes,
        access,
    } = args.tool;
    let session = global.open(cluster).await?;
    let consoles = if dir.is_some() { max_nodes } else { 0 };
    let dump = dump::gather(&session, &access, consoles).await?;
    let (file, text) = match output {
        DocumentFormat::Yaml => ("dump.yaml", yaml::to_string(&dump.report)?),
        DocumentFormat::Json => ("dump.json", serde_json::to_string_pretty(&dump.report)?),
    };
    let Some(dir) = dir else {
        ui::data(text);
        return Ok(ExitCode::SUCCESS);
    };
    fs::create_dir_all(&dir).context(dir.display())?;
    let consoles = dump
        .consoles
        .into_iter()
        .map(|(id, text)| (format!("{id}.log"), text));
    for (name, text) in consoles.chain([(file.to_owned(), text)]) {
        let path = dir.join(name);
        fs::write(&path, text).context(path.display())?;
    }
    ui::status(format_args!(
        "Wrote {}. Console output shows whatever your hooks print: read it before you share it.",
        dir.display()
    ));
    Ok(ExitCode::SUCCESS)
}

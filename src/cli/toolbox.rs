//! `toolbox dump`, and what takes the place of `toolbox template`.

use std::fs;
use std::path::PathBuf;

use super::Global;
use super::output::DocumentFormat;
use crate::error::{Context, Error, Result};
use crate::kube::Access;
use crate::ops::api::dump;
use crate::spec::yaml;
use crate::ui;

#[derive(Debug, clap::Subcommand)]
pub enum Target {
    /// Gather what a bug report needs, without secrets
    Dump(Dump),
    /// Not supported: use --set with -f, or kustomize, as docs/environments.md shows
    Template {
        #[arg(hide = true, trailing_var_arg = true, allow_hyphen_values = true)]
        _arguments: Vec<String>,
    },
}

#[derive(Debug, clap::Args)]
pub struct Dump {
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
}

pub async fn run(global: &Global, target: Target) -> Result<()> {
    let Target::Dump(args) = target else {
        return Err(Error::new("kedger has no template language")
            .hint("for a few differences: kedger update cluster -f DIRECTORY --set metadata.name=NAME --set ig/nodes:spec.maxSize=5")
            .hint("for more: kustomize build DIRECTORY | kedger update cluster -f -")
            .hint("docs/environments.md shows both"));
    };
    let session = global.open(args.cluster).await?;
    let consoles = args.dir.as_ref().map_or(0, |_| args.max_nodes);
    let dump = dump::gather(&session, &args.access, consoles).await?;
    let (file, text) = match args.output {
        DocumentFormat::Yaml => ("dump.yaml", yaml::to_string(&dump.report)?),
        DocumentFormat::Json => ("dump.json", serde_json::to_string_pretty(&dump.report)?),
    };
    let Some(dir) = args.dir else {
        ui::data(text);
        return Ok(());
    };
    fs::create_dir_all(&dir).context(dir.display())?;
    let consoles = (dump.consoles.into_iter()).map(|(id, text)| (format!("{id}.log"), text));
    for (name, text) in consoles.chain([(file.to_owned(), text)]) {
        let path = dir.join(name);
        fs::write(&path, text).context(path.display())?;
    }
    ui::status(format_args!(
        "Wrote {}. Console output shows whatever your hooks print: read it before you share it.",
        dir.display()
    ));
    Ok(())
}

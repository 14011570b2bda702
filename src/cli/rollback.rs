//! `rollback cluster`.

use std::process::ExitCode;

use super::output::print_diff;
use super::{Global, files};
use crate::error::Result;
use crate::{spec, store, ui};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    target: Target,
}

#[derive(Debug, clap::Subcommand)]
enum Target {
    /// Store an earlier spec as a new revision. AWS changes only with the next `update cluster --yes`
    Cluster {
        /// The cluster's name
        cluster: Option<String>,
        /// The revision, from `get history`
        #[arg(long, value_name = "N")]
        to_revision: u64,
        /// Show the diff and store nothing
        #[arg(long)]
        dry_run: bool,
    },
}

pub async fn run(global: &Global, args: Args) -> Result<ExitCode> {
    let Target::Cluster {
        cluster,
        to_revision,
        dry_run,
    } = args.target;
    let (store, state) = global.read(cluster).await?;
    let documents = store.revision(&state, to_revision).await?.documents;
    if store::changes(&state.documents, &documents).is_empty() {
        ui::status(format_args!(
            "No changes: the spec is as in revision {to_revision}."
        ));
        return Ok(ExitCode::SUCCESS);
    }
    let loaded = spec::load_stored(&documents)?;
    loaded.report();
    state.allows(&loaded.manifest)?;
    print_diff(&state.documents, &documents);
    if !dry_run {
        let reason = format!("rolled back to revision {to_revision}");
        let saved = store
            .save_exactly(&state, &documents, Some(&reason))
            .await?;
        files::announce(&store, &saved);
    }
    Ok(ExitCode::SUCCESS)
}

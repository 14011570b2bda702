//! `start cluster`.

use std::time::Duration;

use super::Global;
use crate::error::Result;
use crate::kube::Access;
use crate::ops::start::{self, Options};
use crate::plan::Format;
use crate::ui;

#[derive(Debug, clap::Subcommand)]
pub enum Target {
    /// Show what would start a stopped cluster; with --yes, start it and wait until it is healthy
    Cluster(Cluster),
}

#[derive(Debug, clap::Args)]
pub struct Cluster {
    /// The cluster's name
    cluster: Option<String>,
    /// Do it; without this, only show the preview
    #[arg(short, long)]
    yes: bool,
    /// How to print the preview
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    /// Do not ask the API: wait only until each group has its instances
    #[arg(long = "cloudonly")]
    cloud_only: bool,
    /// How long to wait for the cluster to be healthy
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = humantime::parse_duration)]
    validation_timeout: Duration,
    #[command(flatten)]
    access: Access,
}

pub async fn run(global: &Global, Target::Cluster(args): Target) -> Result<()> {
    let mut session = global.open_named(args.cluster).await?;
    let options = Options {
        yes: args.yes,
        format: args.output,
        cloud_only: args.cloud_only,
        validation_timeout: args.validation_timeout,
        access: args.access,
    };
    let was_stopped = start::run(&mut session, &options).await?;
    let name = &session.state.name;
    ui::status(match (was_stopped, args.yes) {
        (false, _) => format!("Cluster {name} is not stopped."),
        (true, false) => "Must specify --yes to start the cluster.".to_owned(),
        (true, true) if args.cloud_only => {
            format!("Started. Follow its nodes with: kedger validate cluster {name} --wait 10m")
        }
        (true, true) => format!("Started. Your cluster {name} is ready."),
    });
    Ok(())
}

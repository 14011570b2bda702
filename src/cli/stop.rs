//! `stop cluster`.

use super::Global;
use crate::error::Result;
use crate::ops::{rolling, stop};
use crate::plan::Format;
use crate::ui;

#[derive(Debug, clap::Subcommand)]
pub enum Target {
    /// Show what would end, and what would still bill; with --yes, stop the cluster
    Cluster(Cluster),
}

#[derive(Debug, clap::Args)]
#[command(
    mut_arg("cloud_only", |flag| flag.help("Terminate without draining or asking the API, and go on if etcd takes no backup")),
    mut_arg("drain_timeout", |flag| flag.help("How long the pods may take to end")),
    mut_arg("validation_timeout", |flag| flag.help("How long to wait for instances to end")),
    mut_arg("skip_backup", |flag| flag.help("Do not back etcd up first")),
)]
pub struct Cluster {
    /// The cluster's name
    cluster: Option<String>,
    /// Do it; without this, only show the preview
    #[arg(short, long)]
    yes: bool,
    /// How to print the preview
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    options: rolling::Options,
}

pub async fn run(global: &Global, Target::Cluster(args): Target) -> Result<()> {
    let mut session = global.open_named(args.cluster).await?;
    let was_needed = stop::run(&mut session, &args.options, args.output, args.yes).await?;
    let name = &session.state.name;
    ui::status(match (was_needed, args.yes) {
        (false, _) => format!("Cluster {name} is already stopped."),
        (true, false) => "Must specify --yes to stop the cluster.".to_owned(),
        (true, true) => format!("Stopped. Start it with: kedger start cluster {name} --yes"),
    });
    Ok(())
}

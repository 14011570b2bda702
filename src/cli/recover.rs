//! `recover cluster`.

use super::Global;
use crate::error::Result;
use crate::ops::lost::recover::{self, Options, Outcome};
use crate::ui;

#[derive(Debug, clap::Subcommand)]
pub enum Target {
    /// Rebuild a cluster's state from the copy that lies beside it in AWS
    Cluster(Cluster),
}

#[derive(Debug, clap::Args)]
pub struct Cluster {
    /// The cluster's name
    cluster: Option<String>,
    /// The cluster's region [default: that of your AWS configuration]
    #[arg(long)]
    region: Option<String>,
    /// The cluster's id, if several have its name
    #[arg(long)]
    id: Option<String>,
    /// Recover it even if its state still exists, in this store or another
    #[arg(long)]
    force: bool,
    /// Do it; without this, only show what would be stored
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(global: &Global, Target::Cluster(args): Target) -> Result<()> {
    let name = global.required_name(args.cluster)?;
    let survey = global.survey(args.region).await?;
    let options = Options {
        id: args.id,
        force: args.force,
        yes: args.yes,
    };
    let store = global.store().await?.location;
    match recover::run(&survey, &name, &options).await? {
        Outcome::AlreadyStored => ui::data(format_args!(
            "Nothing to recover: {store} has the state of {name}."
        )),
        Outcome::Previewed => ui::data("Must specify --yes to recover cluster"),
        Outcome::Recovered { revision } => ui::status(format_args!(
            "Stored revision {revision} in {store}.\nSee the plan with: kedger update cluster {name}"
        )),
    }
    Ok(())
}

//! `reconcile cluster`: the whole way from a changed spec to a cluster that runs it.

use std::process::ExitCode;

use super::Global;
use crate::cluster::Role;
use crate::error::Result;
use crate::ops::rolling::{self, Checks, Options, Pace, Preview, Request, Scope};
use crate::ops::{Lock, Session, locked, update};
use crate::ui;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    target: Target,
}

#[derive(Debug, clap::Subcommand)]
enum Target {
    /// Update, roll the control plane, update again, and roll the workers
    Cluster(Cluster),
}

#[derive(Debug, clap::Args)]
struct Cluster {
    /// The cluster's name
    cluster: Option<String>,
    /// Do it; without this, only show the plan and what is out of date already
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    pace: Pace,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    checks: Checks,
}

pub async fn run(global: &Global, args: Args) -> Result<ExitCode> {
    let Target::Cluster(args) = args.target;
    let mut session = global.open(args.cluster).await?;
    let request = Request {
        scope: Scope::default(),
        options: args.options,
        checks: args.checks,
        pace: args.pace,
    };
    if !args.yes {
        let options = update::Options {
            terminations: request.options.clone(),
            ..update::Options::default()
        };
        update::run(&mut session, &options).await?;
        if session.node_store().is_ok() {
            ui::data("\nBefore this plan is applied:\n");
            rolling::preview(&session, &request).await?.print()?;
        }
        ui::data("\nMust specify --yes to reconcile.");
        return Ok(ExitCode::SUCCESS);
    }
    let work = async |session: &mut Session, lock: &Lock| reconcile(session, lock, request).await;
    locked(&mut session, "reconcile cluster", work).await?;
    Ok(ExitCode::SUCCESS)
}

/// Workers get a new version only from an update that finds it on the whole control plane.
async fn reconcile(session: &mut Session, lock: &Lock, mut request: Request) -> Result<()> {
    for (what, roles) in [
        ("the control plane", vec![Role::Bastion, Role::ControlPlane]),
        ("the workers", Vec::new()),
    ] {
        ui::status(format_args!("\nUpdating, for {what}"));
        let options = update::Options {
            yes: true,
            lock: Some(lock),
            terminations: request.options.clone(),
            ..update::Options::default()
        };
        update::run(session, &options).await?;
        ui::status(format_args!("\nRolling {what}"));
        request.scope.roles = roles;
        rolling::roll(session, lock, &request, Preview::print).await?;
    }
    Ok(())
}

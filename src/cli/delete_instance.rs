//! `delete instance`: a roll of one.

use clap::ArgAction;

use super::Global;
use crate::error::Result;
use crate::ops::rolling::{self, Checks, Options, Pace, Preview, Request, Scope, Single};
use crate::ui;

#[derive(Debug, clap::Args)]
#[group(id = "delete-instance")]
pub struct Args {
    /// The instance's id, or its node's name
    instance: String,
    /// Do it; without this, only show what would happen
    #[arg(short, long)]
    yes: bool,
    /// Wait for a worker's replacement before draining it
    #[arg(long, value_name = "BOOL", default_value_t = true, default_missing_value = "true", num_args = 0..=1, require_equals = true, action = ArgAction::Set)]
    surge: bool,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    checks: Checks,
}

pub async fn run(global: &Global, args: Args) -> Result<()> {
    let mut session = global.open_named(None).await?;
    let single = Single {
        name: args.instance,
        surge: args.surge,
    };
    let request = Request {
        scope: Scope {
            instance: Some(single),
            ..Scope::default()
        },
        options: args.options,
        checks: args.checks,
        pace: Pace::default(),
    };
    let purpose = "delete instance";
    rolling::run(&mut session, purpose, &request, args.yes, Preview::print).await?;
    if !args.yes {
        ui::data("\nMust specify --yes to delete instance.");
    }
    Ok(())
}

//! `replace volume`, `move member` and `delete member`.

use std::time::Duration;

use super::Global;
use crate::error::{Context, Result};
use crate::ops::repair::{self, Destination, Outcome};
use crate::ops::rolling;
use crate::ui;

#[derive(Debug, clap::Args)]
pub struct Replacement {
    /// The etcd member's name
    member: String,
    /// Do it; without this, only show what would happen
    #[arg(short, long)]
    yes: bool,
    /// How long to wait for the member to serve again; until it does, its old volume stays
    #[arg(long, default_value = "20m", value_name = "DURATION", value_parser = humantime::parse_duration)]
    wait: Duration,
    #[command(flatten)]
    options: rolling::Options,
}

#[derive(Debug, clap::Subcommand)]
pub enum Move {
    /// Move an etcd member and its control-plane group to another zone
    Member {
        /// The zone, if the spec has one subnet there of the type that the member is in
        #[arg(long, required_unless_present = "subnet", conflicts_with = "subnet")]
        zone: Option<String>,
        /// The subnet, by its name in the spec
        #[arg(long, value_name = "NAME")]
        subnet: Option<String>,
        #[command(flatten)]
        replacement: Replacement,
    },
}

#[derive(Debug, clap::Args)]
pub struct Removal {
    /// The etcd members' names, so many that 3 or 1 stay
    #[arg(value_name = "MEMBER", value_delimiter = ',', required = true)]
    members: Vec<String>,
    /// Do it; without this, only show what would happen
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    options: rolling::Options,
}

pub async fn replace_volume(global: &Global, args: Replacement) -> Result<()> {
    let outcome = replace(global, &args, None).await?;
    let done = format!("Replaced the volume of member {}.", args.member);
    report(outcome, "replace the volume", &done);
    Ok(())
}

pub async fn move_member(global: &Global, target: Move) -> Result<()> {
    let Move::Member {
        zone,
        subnet,
        replacement,
    } = target;
    let to = (subnet.map(Destination::Subnet)).or(zone.map(Destination::Zone));
    let to = to.context("give --zone or --subnet")?;
    let outcome = replace(global, &replacement, Some(&to)).await?;
    let done = format!("Moved member {}. {SPEC_CHANGED}", replacement.member);
    report(outcome, "move the member", &done);
    Ok(())
}

pub async fn delete_members(global: &Global, mut args: Removal) -> Result<()> {
    args.members.sort();
    args.members.dedup();
    let mut session = global.open_named(None).await?;
    let removal = repair::remove_members(&mut session, &args.members, &args.options, args.yes);
    let outcome = Box::pin(removal).await?;
    let done = format!(
        "Deleted members {}. {SPEC_CHANGED}",
        args.members.join(", ")
    );
    report(outcome, "delete the members", &done);
    Ok(())
}

const SPEC_CHANGED: &str = "If you keep the spec in files, make the same change there.";

async fn replace(global: &Global, args: &Replacement, to: Option<&Destination>) -> Result<Outcome> {
    let mut session = global.open_named(None).await?;
    let (member, options) = (&args.member, &args.options);
    let work = repair::replace_volume(&mut session, member, to, options, args.wait, args.yes);
    Box::pin(work).await
}

fn report(outcome: Outcome, job: &str, done: &str) {
    match outcome {
        Outcome::NothingToDo => ui::status("The member is in that zone already."),
        Outcome::Previewed => ui::status(format_args!("Must specify --yes to {job}.")),
        Outcome::Unfinished => ui::status(
            "The member goes on by itself. Run the same command again to delete its old volume.",
        ),
        Outcome::Done => ui::status(done),
    }
}

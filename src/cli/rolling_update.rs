//! `rolling-update cluster`.

use std::process::ExitCode;

use super::Global;
use super::output::Format;
use crate::cluster::Role;
use crate::error::Result;
use crate::ops::rolling::{self, Checks, Options, Pace, Preview, Request, Scope};
use crate::ops::{Lock, Session, interruptible, locked_if};
use crate::spec::yaml;
use crate::ui;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    target: Target,
}

#[derive(Debug, clap::Subcommand)]
enum Target {
    /// Show which instances are out of date and why; with --yes, replace them
    Cluster(Cluster),
}

#[derive(Debug, clap::Args)]
struct Cluster {
    /// The cluster's name
    cluster: Option<String>,
    /// Do it; without this, only show the preview
    #[arg(short, long)]
    yes: bool,
    /// Also replace instances that are up to date
    #[arg(long)]
    force: bool,
    /// Undo an unfinished roll: its taints, cordons and surge
    #[arg(long, conflicts_with_all = ["force", "output"])]
    abort: bool,
    /// Only these groups
    #[arg(
        long = "instance-group",
        visible_alias = "ig",
        alias = "instance-groups",
        value_name = "NAME",
        value_delimiter = ','
    )]
    groups: Vec<String>,
    /// Only groups with these roles: control-plane, node, bastion
    #[arg(long = "instance-group-roles", visible_alias = "role", aliases = ["roles", "instance-group-role"], value_name = "ROLE", value_delimiter = ',', value_parser = rolling::parse_role)]
    roles: Vec<Role>,
    /// The preview's format
    #[arg(short, long, default_value = "table")]
    output: Format,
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
        scope: Scope {
            groups: args.groups,
            roles: args.roles,
            force: args.force,
            instance: None,
        },
        options: args.options,
        checks: args.checks,
        pace: args.pace,
    };
    request.scope.check(&session.manifest)?;
    let show = |preview: &Preview| match args.output {
        Format::Table => preview.print(),
        Format::Json => ui::json(preview),
        Format::Yaml => yaml::to_string(preview).map(ui::data),
    };
    if args.abort {
        abort(&mut session, &request, args.yes).await?;
    } else {
        let purpose = "rolling-update cluster";
        let previewed = rolling::run(&mut session, purpose, &request, args.yes, show).await?;
        if previewed.is_some_and(|it| !it.is_empty()) && matches!(args.output, Format::Table) {
            ui::data("\nMust specify --yes to rolling-update.");
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn abort(session: &mut Session, request: &Request, yes: bool) -> Result<()> {
    let undo = async |session: &mut Session, lock: Option<&Lock>| {
        interruptible(lock, rolling::abort(session, request, yes)).await
    };
    let found = locked_if(yes, session, "rolling-update cluster --abort", undo).await?;
    ui::data(match (found, yes) {
        (false, _) => "There is no unfinished rolling update.",
        (true, false) => "\nMust specify --yes to abort.",
        (true, true) => "\nThe rolling update is undone.",
    });
    Ok(())
}

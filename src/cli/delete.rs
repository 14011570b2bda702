//! `delete cluster`, `delete ig`, and the way to `delete instance`.

use std::time::Duration;

use super::{Global, delete_instance, repair};
use crate::error::{Error, Result};
use crate::ops::{delete, delete_group, rolling};
use crate::plan::Format;
use crate::ui;

#[derive(Debug, clap::Subcommand)]
pub enum Target {
    /// Delete everything that a cluster owns, and then its state
    Cluster(Cluster),
    /// Drain and delete an instance group
    #[command(name = "instancegroup", visible_aliases = ["ig", "instancegroups"])]
    Group(Group),
    /// Drain and replace one instance
    Instance(delete_instance::Args),
    /// Shrink etcd: remove members, with their control-plane groups and volumes
    #[command(visible_alias = "members")]
    Member(repair::Removal),
}

#[derive(Debug, clap::Args)]
pub struct Cluster {
    /// The cluster's name
    cluster: Option<String>,
    /// Do it; without this, only show what would be deleted
    #[arg(short, long)]
    yes: bool,
    /// Remove only the state, and leave everything in AWS
    #[arg(long, conflicts_with = "delete_volumes")]
    unregister: bool,
    /// Also delete the volumes of PersistentVolumes
    #[arg(long)]
    delete_volumes: bool,
    /// How long to wait for each resource to come free
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = humantime::parse_duration)]
    wait: Duration,
    /// How to print the preview
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(Debug, clap::Args)]
#[command(mut_arg("skip_backup", |flag| flag.hide(true)))]
pub struct Group {
    /// The instance group's name
    group: String,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    options: rolling::Options,
}

pub async fn run(global: &Global, target: Target) -> Result<()> {
    match target {
        Target::Cluster(args) => cluster(global, args).await,
        Target::Group(args) => group(global, args).await,
        Target::Instance(args) => delete_instance::run(global, args).await,
        Target::Member(args) => repair::delete_members(global, args).await,
    }
}

async fn cluster(global: &Global, args: Cluster) -> Result<()> {
    let name = global.required_name(args.cluster)?;
    let opened = global.open(Some(name.clone())).await;
    if args.yes && opened.is_err() {
        global.store().await?.remove_orphaned_lock(&name).await?;
    }
    let options = delete::Options {
        yes: args.yes,
        unregister: args.unregister,
        delete_volumes: args.delete_volumes,
        wait: args.wait,
        format: args.output,
    };
    delete::run(&mut opened?, &options).await?;
    let outcome = match (args.yes, args.unregister) {
        (false, false) => "Must specify --yes to delete cluster".to_owned(),
        (false, true) => "Must specify --yes to unregister the cluster".to_owned(),
        (true, _) => format!("Deleted cluster: {name:?}"),
    };
    match args.output {
        Format::Text => ui::data(outcome),
        _ => ui::status(outcome),
    }
    Ok(())
}

async fn group(global: &Global, args: Group) -> Result<()> {
    if args.options.skip_backup {
        return Err(Error::new("`delete ig` takes no backup to skip").hint("leave the flag out"));
    }
    let mut session = global.open_named(None).await?;
    delete_group::run(&mut session, &args.group, &args.options, args.yes).await?;
    ui::data(format_args!("Deleted InstanceGroup: {:?}", args.group));
    Ok(())
}

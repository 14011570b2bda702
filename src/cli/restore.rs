//! `restore cluster` and `restore volume`.

use std::time::Duration;

use super::Global;
use crate::error::Result;
use crate::ops::restore::{self, Options};
use crate::ui;

#[derive(Debug, clap::Subcommand)]
pub enum Target {
    /// Put all of etcd back to a backup. The data that this replaces becomes a backup too
    Cluster {
        /// The backup's id, from `get backups`
        #[arg(long, value_name = "ID")]
        backup: String,
        /// Give the member that has this damaged volume an empty one. The damaged one is kept
        #[arg(long, value_name = "VOLUME-ID", value_delimiter = ',')]
        replace_volume: Vec<String>,
        #[command(flatten)]
        common: Common,
    },
    /// Replace a lost etcd volume, and let the other members fill it
    #[command(visible_alias = "volumes")]
    Volume(Common),
}

#[derive(Debug, clap::Args)]
pub struct Common {
    /// The cluster's name
    cluster: Option<String>,
    /// Restore; without it, only say what would happen
    #[arg(short, long)]
    yes: bool,
    /// How long to wait for the members; 0s does not wait
    #[arg(long, default_value = "20m", value_name = "DURATION", value_parser = humantime::parse_duration)]
    wait: Duration,
}

pub async fn run(global: &Global, target: Target) -> Result<()> {
    let (backup, damaged, Common { cluster, yes, wait }) = match target {
        Target::Cluster {
            backup,
            replace_volume,
            common,
        } => (Some(backup), replace_volume, common),
        Target::Volume(common) => (None, Vec::new(), common),
    };
    let mut session = global.open_named(cluster).await?;
    let is_stopped = session.state.pins.stop.is_some();
    let wait = if is_stopped { Duration::ZERO } else { wait };
    let options = Options {
        backup,
        damaged,
        yes,
        wait,
    };
    let needed = restore::run(&mut session, &options).await?;
    ui::status(match (needed, yes) {
        (false, _) => "No etcd volume is lost.",
        (true, false) => "Must specify --yes to restore.",
        (true, true) if is_stopped => {
            "The cluster is stopped. Its members go on with this when it starts."
        }
        (true, true) if wait.is_zero() => "The members go on by themselves.",
        (true, true) => "Restored.",
    });
    Ok(())
}

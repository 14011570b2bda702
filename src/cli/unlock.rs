//! `unlock cluster`.

use super::Global;
use crate::error::Result;
use crate::store::State;
use crate::{plan, ui};

#[derive(Debug, clap::Subcommand)]
pub enum Target {
    /// Show who holds a cluster's lock, and break it. A holder that still runs stops within seconds
    Cluster {
        /// The cluster's name
        cluster: Option<String>,
        /// Break the lock
        #[arg(short, long)]
        yes: bool,
    },
}

pub async fn run(global: &Global, target: Target) -> Result<()> {
    let Target::Cluster { cluster, yes } = target;
    let name = global.cluster_name(cluster)?;
    let store = global.store().await?;
    let Some(lock) = store.find_lock(&name).await? else {
        let store = &store.location;
        ui::status(format_args!("Cluster {name} is not locked in {store}."));
        return Ok(());
    };
    // The lock of a damaged or deleted state must still be breakable.
    if let Ok(Some(State { pins, .. })) = store.find(&name).await
        && let Some(region) = &pins.region
    {
        ui::status(plan::heading(&name, region, pins.account.as_deref()));
    }
    ui::data(match lock.holder {
        Some(holder) if holder.is_abandoned() => {
            format!("Cluster {name} was left locked by {holder}.")
        }
        Some(holder) => format!("Cluster {name} is locked by {holder}."),
        None => format!("Cluster {name} is locked, and the lock is unreadable."),
    });
    if yes {
        store.break_lock(&name).await?;
        ui::status("Unlocked.");
    } else {
        ui::data("Must specify --yes to unlock.");
    }
    Ok(())
}

//! `create backup` and `get backups`.

use std::time::Duration;

use indicatif::HumanBytes;

use super::Global;
use super::output::Format;
use crate::error::Result;
use crate::ops::backups::{self, Reason};
use crate::ui;

#[derive(Debug, clap::Args)]
pub struct CreateArgs {
    /// The cluster's name
    cluster: Option<String>,
    /// How long to wait for the backup
    #[arg(long, default_value = "5m", value_name = "DURATION", value_parser = humantime::parse_duration)]
    wait: Duration,
}

#[derive(Debug, clap::Args)]
pub struct GetArgs {
    /// The cluster's name
    cluster: Option<String>,
}

pub async fn create(global: &Global, args: CreateArgs) -> Result<()> {
    let session = global.open(args.cluster).await?;
    session.refuse_if_stopped()?;
    let backup = backups::take_within(&session, Reason::Manual, args.wait).await?;
    let size = HumanBytes(backup.bytes);
    ui::status(format_args!("Stored {size} at {}", backup.url));
    ui::data(backup.id);
    Ok(())
}

pub async fn get(global: &Global, args: GetArgs, format: Format) -> Result<()> {
    let session = global.open(args.cluster).await?;
    let backups = backups::list(&session).await?;
    format.print(&backups, || {
        if backups.is_empty() {
            let name = &session.state.name;
            ui::status(format_args!("Cluster {name} has no backup."));
            return Ok(());
        }
        let rows = backups.iter().map(|backup| {
            let size = HumanBytes(backup.bytes).to_string();
            vec![backup.id.clone(), backups::rough(backup.age()), size]
        });
        ui::table(&["ID", "AGE", "SIZE"], rows).map(ui::data)
    })
}

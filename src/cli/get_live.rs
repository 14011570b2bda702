//! `get clusters --live`.

use super::Global;
use super::output::Format;
use crate::error::Result;
use crate::ops::lost::listing::{self, Listed};
use crate::ui;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Live {
    /// List the clusters that are in AWS, whether or not the store has them
    #[arg(long, conflicts_with = "full")]
    pub live: bool,
    /// The region for --live [default: that of your AWS configuration]
    #[arg(long, requires = "live")]
    region: Option<String>,
}

pub async fn run(
    global: &Global,
    arguments: Vec<String>,
    live: Live,
    format: Format,
) -> Result<()> {
    // The environment's cluster does not narrow it: the point is to see what else there is.
    let mut names = Vec::from_iter(global.typed_name(None)?);
    for argument in arguments {
        names.extend(global.typed_name(Some(argument))?);
    }
    let clusters = listing::list(&global.survey(live.region).await?, &names).await?;
    format.print(&clusters, || {
        let header = ["NAME", "ID", "INSTANCES", "STORED", "COPY"];
        ui::table(&header, clusters.iter().map(row)).map(ui::data)
    })
}

fn row(cluster: &Listed) -> Vec<String> {
    let copy = match &cluster.copy {
        Some(copy) => format!("revision {} from {}", copy.revision, copy.from),
        None if cluster.copy_error.is_some() => "unreadable".to_owned(),
        None => "none".to_owned(),
    };
    vec![
        cluster.name.clone(),
        cluster.id.clone(),
        cluster.instances.to_string(),
        if cluster.stored { "yes" } else { "no" }.to_owned(),
        copy,
    ]
}

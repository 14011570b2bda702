//! `create cluster`.

use std::process::ExitCode;

use super::flags::Flags;
use super::network::{self, SharedSubnets};
use super::{Preview, already_exists, skeleton, ssh_key};
use crate::aws::Aws;
use crate::cli::edit::Overrides;
use crate::cli::{Global, files};
use crate::error::{Error, Result};
use crate::ops::cloud_config;
use crate::spec::{self, Document, Loaded};
use crate::store::{State, Store};
use crate::ui;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The cluster's name
    cluster: Option<String>,
    /// Also build the cluster, as `update cluster --yes` does
    #[arg(short, long, conflicts_with = "dry_run")]
    yes: bool,
    #[command(flatten)]
    preview: Preview,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    flags: Flags,
}

pub async fn run(global: &Global, args: Args) -> Result<ExitCode> {
    let name = global.required_name(args.cluster.clone())?;
    args.flags.check()?;
    if let Some(format) = args.preview.format() {
        format.print(&compose(global, &name, &args).await?.documents)?;
        return Ok(ExitCode::SUCCESS);
    }
    let store = global.store().await?;
    refuse_namesake(&store, &name).await?;
    let loaded = compose(global, &name, &args).await?;
    files::save(&store, &State::new(&name), &loaded.documents).await?;
    if args.yes {
        return Err(Error::new("--yes is not built yet"));
    }
    Ok(ExitCode::SUCCESS)
}

async fn refuse_namesake(store: &Store, name: &str) -> Result<()> {
    let (ours, is_kops) = tokio::try_join!(store.find(name), store.has_kops_state(name))?;
    if ours.is_some() {
        return Err(already_exists(store, &format!("cluster {name}")).hint(
            "change it with `kedger edit cluster`, or build it with `kedger update cluster --yes`",
        ));
    }
    if is_kops {
        ui::warn(format_args!(
            "kops has a cluster named {name} in {}, so `update cluster` will refuse this one",
            store.location
        ));
    }
    Ok(())
}

/// As in kops, `--set` comes before the network is divided, so that it can change the network.
async fn compose(global: &Global, name: &str, args: &Args) -> Result<Loaded> {
    let Args {
        flags, overrides, ..
    } = args;
    let config = cloud_config(global.sdk_config().await, flags.region()).await;
    let aws = Aws::new(&config, flags.region());
    let load = |documents: &[Document]| {
        let files: Vec<_> = documents.iter().map(Document::to_file).collect();
        spec::load(&files, overrides.leniency.lenient)
    };

    let shared = SharedSubnets::find(&aws, flags).await?;
    let mut documents = skeleton::documents(name, flags, &shared)?;
    if let Some(path) = &flags.ssh_public_key {
        documents.push(ssh_key::document(name, path)?);
    }
    overrides.apply(&mut documents[0])?;
    let manifest = load(&documents)?.manifest;
    network::divide(&aws, flags, &manifest.cluster, &mut documents[0]).await?;
    let loaded = load(&documents)?;
    loaded.report();
    Ok(loaded)
}

//! `create cluster`.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;

use super::flags::Flags;
use super::network::{self, SharedSubnets};
use super::{Preview, already_exists, skeleton, ssh_key};
use crate::aws::Aws;
use crate::cli::edit::Overrides;
use crate::cli::{Global, files};
use crate::error::Result;
use crate::kube::kubeconfig::{DEFAULT_ADMIN_LIFETIME, ExportOptions};
use crate::ops::{Session, cloud_config, images, show_remarks, update};
use crate::spec::{self, Document, InstanceGroup, Loaded, Manifest};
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

pub async fn run(global: &Global, args: Args) -> Result<()> {
    let name = global.required_name(args.cluster.clone())?;
    args.flags.check()?;
    if let Some(format) = args.preview.format() {
        return format.print(&compose(global, &name, &args).await?.documents);
    }
    let store = global.store().await?;
    refuse_namesake(&store, &name).await?;
    let loaded = compose(global, &name, &args).await?;
    let state = State::new(&name);
    if !args.yes {
        return files::save(&store, &state, &loaded.documents).await;
    }
    // A draft is stored once its plan stands, so a mistyped flag leaves nothing to delete.
    build(Session::draft(store, state, loaded, global.sdk_config().await).await?).await
}

async fn build(mut session: Session) -> Result<()> {
    let options = update::Options {
        kubeconfig: Some(ExportOptions {
            admin: Some(humantime::parse_duration(DEFAULT_ADMIN_LIFETIME)?),
            ..ExportOptions::default()
        }),
        ..update::Options::default()
    };
    let outcome = update::run(&mut session, &options, true).await;
    let name = &session.state.name;
    outcome.map_err(|error| match session.state.is_stored() {
        true => error.hint(format!(
            "the spec is stored; `kedger update cluster {name} --yes` goes on from here"
        )),
        false => error,
    })?;
    ui::status(format_args!(
        "Wait for the nodes with: kedger validate cluster {name} --wait 10m"
    ));
    Ok(())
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
    let (flags, overrides) = (&args.flags, &args.overrides);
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
    match write_images(&aws, &manifest, &mut documents).await {
        // A manifest to start from is useful before there is an account.
        Err(error) if args.preview.dry_run && error.has_code("NoCredentials") => {
            ui::note(
                "there are no AWS credentials, so the groups name no image; the first apply chooses one",
            );
        }
        outcome => outcome?,
    }
    let loaded = load(&documents)?;
    show_remarks(&loaded);
    Ok(loaded)
}

/// Names today's default image in each group that has none, so that a new build changes nothing.
async fn write_images(aws: &Aws, manifest: &Manifest, documents: &mut [Document]) -> Result<()> {
    let types_of =
        |group: &InstanceGroup| Vec::from_iter(group.spec.instance_types().map(str::to_owned));
    let open = || (manifest.groups.iter()).filter(|group| group.spec.image.is_none());
    let distinct = BTreeSet::from_iter(open().map(types_of));
    let lookups = distinct.into_iter().map(async |types| {
        let image = images::choose(aws, manifest.region(), &types).await;
        image.map(|image| (types, image))
    });
    let chosen = BTreeMap::from_iter(try_join_all(lookups).await?);
    for document in documents.iter_mut().filter(|it| it.kind == Document::GROUP) {
        if let Some(group) = open().find(|group| group.name == document.name) {
            document.set(&format!("spec.image={}", chosen[&types_of(group)]))?;
        }
    }
    Ok(())
}

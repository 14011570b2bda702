//! `delete -f`.

use super::Global;
use super::delete::{self, DEFAULT_WAIT};
use super::files::{self, Submission};
use super::manifests::Settings;
use crate::error::{Error, Result};
use crate::ops::{delete_group, rolling};
use crate::spec::{self, Document};
use crate::{plan, store, ui};

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    /// Manifests or directories of them; `-` is standard input. A Cluster among them stands for the whole cluster
    #[arg(short, long = "filename", value_name = "FILE", value_delimiter = ',', num_args = 1..)]
    pub files: Vec<String>,
    #[command(flatten)]
    settings: Settings,
    /// With -f, do it; without this, only show what would be deleted
    #[arg(short, long, requires = "files")]
    yes: bool,
    /// With a Cluster in the files, also delete the volumes of PersistentVolumes
    #[arg(long, requires = "files")]
    delete_volumes: bool,
    /// With groups in the files, terminate their instances without draining them
    #[arg(long = "cloudonly", requires = "files")]
    cloud_only: bool,
}

pub async fn run(global: &Global, args: Args) -> Result<()> {
    if args.files.is_empty() {
        return Err(Error::new("there is nothing to delete")
            .hint("give -f FILE, or use `kedger delete cluster` or `kedger delete ig`"));
    }
    let files = args.settings.read(&args.files)?;
    let submission = Submission::new(global, &files).await?;
    if !files::has_cluster(&submission.documents) {
        return parts(global, &submission, &args).await;
    }
    let options = crate::ops::delete::Options {
        yes: args.yes,
        unregister: false,
        delete_volumes: args.delete_volumes,
        wait: humantime::parse_duration(DEFAULT_WAIT)?,
        format: plan::Format::Text,
    };
    delete::stored_cluster(global, &submission.state.name, &options).await
}

/// Groups go as with `delete ig`. Keys and objects leave the spec, and the next update removes them.
async fn parts(global: &Global, submission: &Submission<'_>, args: &Args) -> Result<()> {
    if args.delete_volumes {
        let error =
            Error::new("--delete-volumes is for a whole cluster, and the files have no Cluster");
        return Err(error.hint("leave the flag out"));
    }
    let is_named = |stored: &&Document| submission.documents.iter().any(|it| it.is_same(stored));
    let going = Vec::from_iter(submission.state.documents.iter().filter(is_named));
    let absent = submission.stored_and_new().1.join(", ");
    if going.is_empty() {
        let (name, store) = (&submission.state.name, &submission.store.location);
        return Err(
            Error::new(format!("not found in {store}: {absent}")).hint(format!(
                "`kedger get all {name} -o yaml` shows what is stored"
            )),
        );
    }
    // A run that was killed has deleted some.
    if !absent.is_empty() {
        ui::note(format_args!("not stored, so not deleted: {absent}"));
    }
    let mut session = global
        .open_named(Some(submission.state.name.clone()))
        .await?;
    let (groups, others): (Vec<&Document>, Vec<&Document>) =
        going.into_iter().partition(|it| it.kind == Document::GROUP);
    let without_others = |documents: &[Document]| {
        let stays = |stored: &&Document| !others.iter().any(|it| it.is_same(stored));
        Vec::from_iter(documents.iter().filter(stays).cloned())
    };
    // Nothing goes unless the cluster can do without all of them.
    let mut rest = session.state.documents.clone();
    for group in &groups {
        rest = plan::documents_without(group, &rest, &session.manifest)?;
    }
    spec::load_stored(&without_others(&rest))?;

    let options = rolling::Options {
        cloud_only: args.cloud_only,
        ..rolling::Options::default()
    };
    if !args.yes {
        for group in &groups {
            delete_group::preview(&session, &group.name, &options).await?;
        }
        if groups.is_empty() {
            ui::data(session.heading());
        }
        for other in &others {
            ui::data(format_args!(
                "{} leaves the spec, and the next update removes it.",
                store::label(other)
            ));
        }
        ui::data("Must specify --yes to delete");
        return Ok(());
    }
    for group in &groups {
        delete_group::run(&mut session, &group.name, &options, true).await?;
        ui::data(format_args!("Deleted InstanceGroup: {:?}", group.name));
    }
    if others.is_empty() {
        return Ok(());
    }
    let rest = without_others(&session.state.documents);
    files::save(&session.store, &session.state, &rest).await
}

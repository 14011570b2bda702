//! `kedger check`

use super::files;
use super::manifests::Settings;
use crate::error::{Error, Result};
use crate::spec::{self, Document};
use crate::{ops, ui};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The files of one cluster, or directories of them; - reads standard input
    #[arg(short, long = "filename", value_name = "FILE", required = true, num_args = 1.., value_delimiter = ',')]
    files: Vec<String>,
    #[command(flatten)]
    settings: Settings,
    /// Warn of unknown and unsupported fields instead of failing
    #[arg(long)]
    lenient: bool,
}

pub fn run(args: Args) -> Result<()> {
    let loaded = spec::check(&args.settings.read(&args.files)?, args.lenient)?;
    let documents = &loaded.documents;
    if documents.is_empty() {
        return Err(Error::new("there are no documents to check")
            .hint("`kedger create cluster --dry-run -o yaml` writes a manifest to start from"));
    }
    ops::show_remarks(&loaded);
    let Some(manifest) = &loaded.manifest else {
        let absent = match files::has_cluster(documents) {
            true => Document::GROUP,
            false => Document::CLUSTER,
        };
        ui::warn(format_args!(
            "the files hold no {absent}, so the rules across documents were not checked"
        ));
        let documents = ui::count(documents.len(), "document");
        ui::data(format_args!("No problems in {documents}."));
        return Ok(());
    };
    ui::data(format_args!(
        "{} is valid: Kubernetes {} in {}, {}, {}.",
        manifest.name,
        manifest.cluster.kubernetes_version,
        manifest.region(),
        ui::count(manifest.cluster.subnets.len(), "subnet"),
        ui::count(manifest.groups.len(), "instance group"),
    ));
    Ok(())
}

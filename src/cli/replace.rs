//! `replace -f`, and the way to `replace volume`.

use super::files::{Leniency, Submission};
use super::manifests::Settings;
use super::{Global, repair};
use crate::error::{Error, Result};

#[derive(Debug, clap::Args)]
#[command(subcommand_negates_reqs = true)]
pub struct Args {
    #[command(subcommand)]
    target: Option<Target>,
    /// Manifests or directories of them; `-` is standard input
    #[arg(short, long = "filename", value_name = "FILE", value_delimiter = ',', num_args = 1.., required = true)]
    files: Vec<String>,
    #[command(flatten)]
    settings: Settings,
    /// Also create what is not stored yet
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    leniency: Leniency,
}

#[derive(Debug, clap::Subcommand)]
enum Target {
    /// Give an etcd member an empty volume, and delete its old one once the others have filled that
    Volume(repair::Replacement),
}

pub async fn run(global: &Global, args: Args) -> Result<()> {
    if let Some(Target::Volume(replacement)) = args.target {
        if !args.files.is_empty() || args.force || args.leniency.lenient {
            let error = Error::new("`replace volume` takes no -f, --force or --lenient");
            return Err(error.hint("leave them out"));
        }
        return repair::replace_volume(global, replacement).await;
    }
    let files = args.settings.read(&args.files)?;
    let submission = Submission::new(global, &files).await?;
    let (_, new) = submission.stored_and_new();
    if !args.force && !new.is_empty() {
        let (store, new) = (&submission.store.location, new.join(", "));
        let error = Error::new(format!("not found in {store}: {new}"));
        return Err(error.hint("add --force to create what is missing"));
    }
    submission.save(args.leniency.lenient).await
}

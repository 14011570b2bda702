//! `replace -f`.

use super::Global;
use super::files::{Leniency, Submission};
use super::manifests::Settings;
use crate::error::{Error, Result};

#[derive(Debug, clap::Args)]
pub struct Args {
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

pub async fn run(global: &Global, args: Args) -> Result<()> {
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

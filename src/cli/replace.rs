//! `replace -f`.

use super::Global;
use super::files::{Leniency, Submission, read_files};
use crate::error::{Error, Result};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Manifests; `-` is standard input
    #[arg(short, long = "filename", value_name = "FILE", value_delimiter = ',', num_args = 1.., required = true)]
    files: Vec<String>,
    /// Also create what is not stored yet
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    leniency: Leniency,
}

pub async fn run(global: &Global, args: Args) -> Result<()> {
    let files = read_files(&args.files)?;
    let submission = Submission::new(global, &files).await?;
    let (_, new) = submission.stored_and_new();
    if !args.force && !new.is_empty() {
        let (store, new) = (&submission.store.location, new.join(", "));
        let error = Error::new(format!("not found in {store}: {new}"));
        return Err(error.hint("add --force to create what is missing"));
    }
    submission.save(args.leniency.lenient).await
}

//! `get history`.

use serde_json::json;

use super::Global;
use super::output::{Format, print_diff};
use crate::error::{Error, Result};
use crate::store::State;
use crate::ui;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The cluster's name
    cluster: Option<String>,
    /// Show what this revision changed; with -o yaml or json, its documents
    #[arg(long, value_name = "N")]
    revision: Option<u64>,
    /// Show the diff from this revision to --revision, or to the current one
    #[arg(long, value_name = "N")]
    from: Option<u64>,
    /// How many of the last revisions to list
    #[arg(long, default_value_t = 50, conflicts_with_all = ["revision", "from"])]
    limit: u64,
}

pub async fn run(global: &Global, args: Args, format: Format) -> Result<()> {
    let (store, state) = global.read(args.cluster).await?;
    if args.revision.is_none() && args.from.is_none() {
        if state.revision > args.limit {
            let (limit, all) = (args.limit, state.revision);
            ui::note(format_args!(
                "the last {limit} of {all} revisions; see --limit"
            ));
        }
        return list(&store.history(&state, args.limit).await?, format);
    }
    let revision = args.revision.unwrap_or(state.revision);
    let new = store.revision(&state, revision).await?;
    if let Some(format) = format.for_documents() {
        if args.from.is_some() {
            return Err(Error::new(
                "--from shows a diff, which has no -o yaml or json",
            ));
        }
        return format.print(&new.documents);
    }
    let old = match args.from.unwrap_or(new.revision - 1) {
        0 => Vec::new(),
        revision => store.revision(&state, revision).await?.documents,
    };
    print_diff(&old, &new.documents);
    Ok(())
}

fn list(revisions: &[State], format: Format) -> Result<()> {
    let entry = |r: &State| json!({"revision": r.revision, "time": r.time, "author": r.author, "summary": r.summary});
    let entries: Vec<_> = revisions.iter().map(entry).collect();
    let rows = revisions.iter().map(|r| {
        let (revision, time) = (r.revision.to_string(), format!("{:.0}", r.time));
        vec![revision, time, r.author.clone(), r.summary.clone()]
    });
    let header = ["REVISION", "TIME", "AUTHOR", "SUMMARY"];
    format.print(&entries, || ui::table(&header, rows).map(ui::data))
}

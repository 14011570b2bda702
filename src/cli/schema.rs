//! `kedger schema`

use crate::error::Result;
use crate::{spec, ui};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// JSON Schema for editors, or a reference page for people
    #[arg(short, long, default_value = "json")]
    output: Format,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Format {
    Json,
    Markdown,
}

pub fn run(args: Args) -> Result<()> {
    match args.output {
        Format::Json => ui::json(&spec::json_schema())?,
        Format::Markdown => ui::data(spec::reference()),
    }
    Ok(())
}

//! `kedger schema`

use std::process::ExitCode;

use super::Global;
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

pub async fn run(_global: &Global, args: Args) -> Result<ExitCode> {
    match args.output {
        Format::Json => ui::json(&spec::json_schema())?,
        Format::Markdown => ui::data(spec::reference()),
    }
    Ok(ExitCode::SUCCESS)
}

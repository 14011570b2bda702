//! `kedger schema`

use std::process::ExitCode;

use super::Global;
use crate::error::Result;
use crate::{spec, ui};

#[derive(Debug, clap::Args)]
pub struct Args {}

pub async fn run(_global: &Global, _args: Args) -> Result<ExitCode> {
    ui::json(&spec::json_schema())?;
    Ok(ExitCode::SUCCESS)
}

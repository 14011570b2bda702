use std::process::ExitCode;

use super::Global;
use crate::error::{Error, Result};

#[derive(Debug, clap::Args)]
pub struct Args {}

pub async fn run(_global: &Global, _args: Args) -> Result<ExitCode> {
    Err(Error::new("this command is not built yet"))
}

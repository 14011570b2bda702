//! `get keypairs` and `rotate keypair`.

use std::time::Duration;

use clap::builder::PossibleValuesParser;
use jiff::Timestamp;
use serde::Serialize;

use super::Global;
use super::output::Format;
use crate::cluster::pki::{Keypair, Keyset, Keysets, Stage};
use crate::error::{Error, Result};
use crate::ops::rolling::{Checks, Options, Pace, Request, Scope};
use crate::ops::{api, backups, rotation};
use crate::ui;

const ALL: &str = "all";

#[derive(Debug, clap::Args)]
pub struct GetArgs {
    /// Only these keysets
    #[arg(value_name = "KEYSET", value_parser = keyset_names())]
    keysets: Vec<String>,
    /// Also list the keys that rotations have dropped
    #[arg(long)]
    distrusted: bool,
}

#[derive(Debug, clap::Subcommand)]
pub enum Rotate {
    /// Trust new keys, use them, and drop the old ones, with a roll for each stage
    #[command(visible_alias = "keypairs")]
    Keypair(RotateArgs),
}

#[derive(Debug, clap::Args)]
pub struct RotateArgs {
    /// What to rotate. Without any, an unfinished rotation goes on
    #[arg(value_name = "KEYSET", value_parser = keyset_names())]
    keysets: Vec<String>,
    /// Do it; without this, only show the preview
    #[arg(short, long)]
    yes: bool,
    /// Stop after this stage, as to hand out kubeconfigs
    #[arg(long, value_name = "STAGE")]
    until: Option<Stage>,
    /// Make no key, and bring a restored backup's Secrets and tokens under the present ones
    #[arg(long, conflicts_with_all = ["keysets", "until"])]
    after_restore: bool,
    #[command(flatten)]
    pace: Pace,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    checks: Checks,
}

fn keyset_names() -> PossibleValuesParser {
    PossibleValuesParser::new([ALL].into_iter().chain(Keyset::ALL.map(Keyset::name)))
}

fn named(names: &[String]) -> Keysets {
    let is_named = |keyset: &Keyset| names.iter().any(|it| it == ALL || it == keyset.name());
    Keyset::ALL.into_iter().filter(is_named).collect()
}

pub async fn rotate(global: &Global, Rotate::Keypair(args): Rotate) -> Result<()> {
    if args.options.cloud_only {
        return Err(Error::new("a rotation needs the API, so it takes no --cloudonly")
            .hint("mend the cluster first; `kedger rolling-update cluster --cloudonly` is safe at any stage"));
    }
    let mut session = global.open_named(None).await?;
    let options = rotation::Options {
        keysets: named(&args.keysets),
        until: args.until.unwrap_or(Stage::Distrust),
        roll: Request {
            scope: Scope::default(),
            options: args.options,
            checks: args.checks,
            pace: args.pace,
        },
        yes: args.yes,
    };
    match args.after_restore {
        true => rotation::catch_up(&mut session, &options.roll, args.yes).await?,
        false => rotation::run(&mut session, &options).await?,
    }
    if !args.yes {
        ui::data("\nMust specify --yes to rotate.");
    }
    Ok(())
}

/// With kops's names for the fields.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Listed<'a> {
    name: Keyset,
    id: &'a str,
    is_primary: bool,
    not_before: Timestamp,
    not_after: Option<Timestamp>,
    distrust_timestamp: Option<Timestamp>,
}

impl<'a> Listed<'a> {
    fn new(name: Keyset, keypair: &'a Keypair, is_primary: bool) -> Self {
        Self {
            name,
            id: &keypair.id,
            is_primary,
            not_before: keypair.created,
            not_after: keypair.expires(),
            distrust_timestamp: keypair.distrusted,
        }
    }

    fn row(&self) -> Vec<String> {
        let day = |time: Timestamp| time.strftime("%F").to_string();
        let age = Duration::try_from(Timestamp::now().duration_since(self.not_before));
        let state = match (self.distrust_timestamp, self.name) {
            (Some(time), Keyset::EncryptionKey) => format!("only decrypts since {}", day(time)),
            (Some(time), _) => format!("distrusted on {}", day(time)),
            _ if self.is_primary => "primary".to_owned(),
            _ => "trusted".to_owned(),
        };
        vec![
            self.name.to_string(),
            self.id.to_owned(),
            day(self.not_before),
            backups::rough(age.unwrap_or_default()),
            self.not_after.map_or("never".to_owned(), day),
            state,
        ]
    }
}

pub async fn get(global: &Global, args: GetArgs, format: Format) -> Result<()> {
    let keys = api::keys(&global.open(None).await?).await?;
    let (wanted, mut listed) = (named(&args.keysets), Vec::new());
    for keyset in Keyset::ALL {
        let keypairs = keys.keyring().keypairs(keyset).iter().enumerate();
        listed.extend(keypairs.map(|(place, it)| Listed::new(keyset, it, place == 0)));
    }
    listed.retain(|it| wanted.is_empty() || wanted.contains(&it.name));
    listed.retain(|it| args.distrusted || it.distrust_timestamp.is_none());
    format.print(&listed, || {
        let header = ["NAME", "ID", "ISSUED", "AGE", "EXPIRES", "STATE"];
        ui::table(&header, listed.iter().map(Listed::row)).map(ui::data)
    })?;
    if let Some(rotation) = &keys.keyring().rotation {
        let keysets = Keyset::listed(&rotation.keysets);
        ui::note(format_args!(
            "the rotation of {keysets} is unfinished; `kedger rotate keypair` shows what is left"
        ));
    }
    Ok(())
}

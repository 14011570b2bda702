//! A role's session that takes an MFA code. It is kept where the AWS CLI keeps it, so one code serves both.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use aws_config::SdkConfig;
use aws_config::profile::Profile;
use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, future};
use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::send;
use crate::error::{Context, Error, Result};
use crate::ui;

pub const SERIAL: &str = "mfa_serial";
/// The AWS CLI too asks for a new code when less than this is left.
const WORTH_REUSING: Duration = Duration::from_mins(15);

/// A failure waits for the first call to AWS, since some commands make none.
#[derive(Debug)]
pub struct Session(Result<Credentials>);

impl Session {
    /// Asks now, since a call would time out while someone looks for their device.
    pub async fn open(role: &Profile, caller: &SdkConfig) -> Self {
        let opened = async {
            let request = Request::of(role)?;
            let file = request.cache_file();
            if let Some(cached) = file.as_deref().and_then(read_cached) {
                return Ok(cached);
            }
            let reply = request.assume(caller).await?;
            if let Some(file) = file
                && let Err(error) = write_cached(&file, &reply)
            {
                let file = file.display();
                ui::warn(format_args!(
                    "the MFA session is not kept in {file}: {error}"
                ));
            }
            credentials_in(&reply).context("STS gave no credentials")
        };
        let profile = format!("profile {}", role.name());
        Self(opened.await.context(profile))
    }
}

impl ProvideCredentials for Session {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        let outcome = match &self.0 {
            Ok(credentials) if lasts(credentials, Duration::ZERO) => Ok(credentials.clone()),
            Ok(_) => Err("the MFA session's credentials have ended: run the same command again for a new code, and raise the profile's `duration_seconds` for more time".to_owned()),
            Err(error) => Err(format!("no credentials from {error}")),
        };
        future::ProvideCredentials::ready(outcome.map_err(CredentialsError::non_recoverable))
    }
}

struct Request<'a> {
    role: &'a str,
    serial: &'a str,
    session_name: Option<&'a str>,
    external_id: Option<&'a str>,
    seconds: Option<i32>,
}

impl<'a> Request<'a> {
    fn of(profile: &'a Profile) -> Result<Self> {
        let seconds = profile.get("duration_seconds").map(str::parse::<i32>);
        Ok(Self {
            role: profile.get("role_arn").unwrap_or_default(),
            serial: profile.get(SERIAL).unwrap_or_default(),
            session_name: profile.get("role_session_name"),
            external_id: profile.get("external_id"),
            seconds: seconds.transpose().context("duration_seconds")?,
        })
    }

    /// Named by the digest of the request, as Python writes it in JSON with sorted keys.
    fn cache_file(&self) -> Option<PathBuf> {
        let fields = [
            ("DurationSeconds", json!(self.seconds)),
            ("ExternalId", json!(self.external_id)),
            ("RoleArn", json!(self.role)),
            ("RoleSessionName", json!(self.session_name)),
            ("SerialNumber", json!(self.serial)),
        ];
        let fields = fields.iter().filter(|(_, value)| !value.is_null());
        let fields = Vec::from_iter(fields.map(|(key, value)| format!("\"{key}\": {value}")));
        let text = format!("{{{}}}", fields.join(", "));
        let name = hex::encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, text.as_bytes()));
        Some(std::env::home_dir()?.join(format!(".aws/cli/cache/{name}.json")))
    }

    /// STS's reply, in the form of the cache.
    async fn assume(&self, caller: &SdkConfig) -> Result<Value> {
        let code = ui::ask_secret(format_args!("Enter MFA code for {}:", self.serial))?;
        if code.len() != 6 || !code.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(Error::new("it takes an MFA code of six digits"));
        }
        let unnamed = format!("kedger-session-{}", Timestamp::now().as_second());
        let request = aws_sdk_sts::Client::new(caller)
            .assume_role()
            .role_arn(self.role)
            .role_session_name(self.session_name.unwrap_or(&unnamed))
            .set_external_id(self.external_id.map(str::to_owned))
            .set_duration_seconds(self.seconds)
            .serial_number(self.serial)
            .token_code(code);
        let reply = send!("sts:AssumeRole", request).await?;
        let given = reply.credentials.context("STS gave no credentials")?;
        Ok(json!({"Credentials": {
            "AccessKeyId": given.access_key_id,
            "SecretAccessKey": given.secret_access_key,
            "SessionToken": given.session_token,
            "Expiration": Timestamp::from_second(given.expiration.secs())?,
        }}))
    }
}

fn lasts(credentials: &Credentials, time: Duration) -> bool {
    (credentials.expiry()).is_some_and(|end| end > SystemTime::now() + time)
}

fn credentials_in(reply: &Value) -> Option<Credentials> {
    let field = |name: &str| reply["Credentials"][name].as_str();
    // Version 1 of the AWS CLI writes the zone's name.
    let end: Timestamp = field("Expiration")?.replace("UTC", "Z").parse().ok()?;
    Some(Credentials::new(
        field("AccessKeyId")?,
        field("SecretAccessKey")?,
        Some(field("SessionToken")?.to_owned()),
        Some(end.try_into().ok()?),
        "MFA",
    ))
}

fn read_cached(file: &Path) -> Option<Credentials> {
    let reply = serde_json::from_slice(&fs::read(file).ok()?).ok()?;
    credentials_in(&reply).filter(|credentials| lasts(credentials, WORTH_REUSING))
}

/// In one step, with mode 0600.
fn write_cached(file: &Path, reply: &Value) -> Result<()> {
    let directory = file.parent().context("it is in no directory")?;
    fs::create_dir_all(directory)?;
    let mut draft = tempfile::NamedTempFile::new_in(directory)?;
    draft.write_all(reply.to_string().as_bytes())?;
    draft.persist(file)?;
    Ok(())
}

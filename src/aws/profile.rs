//! The profiles that the SDK, as we build it, does not follow: those with `mfa_serial` or from `aws login`.

use std::time::Duration;

use aws_config::SdkConfig;
use aws_config::credential_process::CredentialProcessProvider;
use aws_config::profile::{Profile, ProfileFileCredentialsProvider, ProfileSet};
use aws_config::provider_config::ProviderConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider as Provider;
use aws_types::os_shim_internal::{Env, Fs};

use super::mfa;
use crate::env;

const LOGIN: &str = "login_session";
const KEY_ID: &str = "aws_access_key_id";
/// More than this is a loop, which the SDK reports.
const LONGEST_CHAIN: usize = 16;

/// With our own source of credentials if the chosen profile needs one. It may ask for an MFA code.
pub async fn follow(config: SdkConfig) -> SdkConfig {
    // As in the AWS CLI, keys in the environment go before `AWS_PROFILE`.
    if env::setting("AWS_ACCESS_KEY_ID").is_some() {
        return config;
    }
    let (fs, variables, files) = (Fs::real(), Env::real(), Default::default());
    let profiles = aws_config::profile::load(&fs, &variables, &files, None).await;
    let Some((source, roles)) = profiles.as_ref().ok().and_then(chain) else {
        return config;
    };
    if source.get(LOGIN).is_none() && !roles.iter().any(|it| it.get(mfa::SERIAL).is_some()) {
        return config;
    }
    let with = |provider: Provider| config.to_builder().credentials_provider(provider).build();
    let mut provider = credentials_of(source, &config);
    for role in roles.into_iter().rev() {
        let caller = with(provider);
        provider = match role.get(mfa::SERIAL) {
            Some(_) => Provider::new(mfa::Session::open(role, &caller).await),
            None => Provider::new(assumed(role, &caller).await),
        };
    }
    with(provider)
}

/// The profile with the first credentials, and those whose roles are assumed with them, the last first.
fn chain(profiles: &ProfileSet) -> Option<(&Profile, Vec<&Profile>)> {
    let mut profile = profiles.get_profile(profiles.selected_profile())?;
    let mut roles = Vec::new();
    while roles.len() < LONGEST_CHAIN {
        let has = |key: &str| profile.get(key).is_some();
        let lends_keys = has(KEY_ID) && !roles.is_empty();
        if !has("role_arn") || has("web_identity_token_file") || lends_keys {
            return Some((profile, roles));
        }
        roles.push(profile);
        profile = profiles.get_profile(profile.get("source_profile")?)?;
    }
    None
}

fn credentials_of(profile: &Profile, config: &SdkConfig) -> Provider {
    if let (Some(id), Some(secret)) = (profile.get(KEY_ID), profile.get("aws_secret_access_key")) {
        let token = profile.get("aws_session_token").map(str::to_owned);
        return Provider::new(Credentials::new(id, secret, token, None, "profile"));
    }
    if profile.get(LOGIN).is_some()
        && let Ok(name) = shlex::try_quote(profile.name())
    {
        // Whoever has run `aws login` has this program, which also renews the session.
        let command = format!("aws configure export-credentials --format process --profile {name}");
        return Provider::new(CredentialProcessProvider::new(command));
    }
    let settings = ProviderConfig::without_region().with_region(config.region().cloned());
    let provider = ProfileFileCredentialsProvider::builder().configure(&settings);
    Provider::new(provider.profile_name(profile.name()).build())
}

async fn assumed(role: &Profile, caller: &SdkConfig) -> AssumeRoleProvider {
    let arn = role.get("role_arn").unwrap_or_default();
    let mut provider = AssumeRoleProvider::builder(arn).configure(caller);
    if let Some(name) = role.get("role_session_name") {
        provider = provider.session_name(name);
    }
    if let Some(id) = role.get("external_id") {
        provider = provider.external_id(id);
    }
    if let Some(seconds) = role.get("duration_seconds").and_then(|it| it.parse().ok()) {
        provider = provider.session_length(Duration::from_secs(seconds));
    }
    provider.build().await
}

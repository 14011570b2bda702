//! Users whose credential kubectl gets by running kedger, so that the file holds none.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use ::kube::config::AuthInfo;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::env;
use crate::error::Result;

const PROTOCOL: &str = "client.authentication.k8s.io/v1";
const PROGRAM: &str = "kedger";
const IAM_COMMAND: [&str; 2] = ["helpers", "iam-token"];

/// Logs in as whoever the AWS credentials are. It needs no state store.
pub fn iam_user(cluster_id: &str, region: &str) -> Result<AuthInfo> {
    let [group, command] = IAM_COMMAND;
    let flags = [
        format!("--cluster-id={cluster_id}"),
        format!("--region={region}"),
    ];
    user(
        json!([group, command, flags[0], flags[1]]),
        &["AWS_PROFILE"],
    )
}

pub fn is_iam_user(user: &Value) -> bool {
    let arguments = &user["exec"]["args"];
    arguments[0] == IAM_COMMAND[0] && arguments[1] == IAM_COMMAND[1]
}

/// Signs an administrator's certificate each time, with the keys that this state store leads to.
pub fn admin_user(cluster: &str, store: &str, lifetime: Option<Duration>) -> Result<AuthInfo> {
    let mut arguments = vec![
        "helpers".to_owned(),
        "kubectl-auth".to_owned(),
        format!("--cluster={cluster}"),
        format!("--state={store}"),
    ];
    arguments.extend(lifetime.map(|it| format!("--lifetime={}", humantime::format_duration(it))));
    let variables = [
        "AWS_PROFILE",
        "KOPS_AWS_ROLE_ARN",
        "S3_ENDPOINT",
        "S3_REGION",
    ];
    user(arguments.into(), &variables)
}

/// `variables` keep the values that they have now. None may be a secret.
fn user(arguments: Value, variables: &[&str]) -> Result<AuthInfo> {
    let kept = |name: &&str| Some(json!({"name": name, "value": env::setting(name)?}));
    let variables = Vec::from_iter(variables.iter().filter_map(kept));
    Ok(serde_json::from_value(json!({"exec": {
        "apiVersion": PROTOCOL,
        "command": program()?,
        "args": arguments,
        "env": (!variables.is_empty()).then_some(variables),
        // For an MFA code.
        "interactiveMode": "IfAvailable",
    }}))?)
}

/// The bare name if that finds this program, since it outlasts an upgrade and suits other machines.
fn program() -> Result<String> {
    let own = std::env::current_exe()?.canonicalize()?;
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let mut directories = std::env::split_paths(&search_path).filter(|it| it.is_absolute());
    let found: Option<PathBuf> = directories.find_map(|it| it.join(PROGRAM).canonicalize().ok());
    Ok(match found.as_ref() == Some(&own) {
        true => PROGRAM.to_owned(),
        false => own.display().to_string(),
    })
}

/// What a plugin prints. kubectl runs it again after `end`.
pub fn answer(mut status: Value, end: SystemTime) -> Result<Value> {
    let seconds = Timestamp::try_from(end)?.as_second();
    status["expirationTimestamp"] = json!(Timestamp::from_second(seconds)?);
    Ok(json!({"apiVersion": PROTOCOL, "kind": "ExecCredential", "status": status}))
}

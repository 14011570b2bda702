//! Mappings that would let nobody in, or not the one who is meant.

use super::repeats::repeats;
use crate::cluster::region::Partition;
use crate::spec::problems::{Problems, quoted};
use crate::spec::{AwsAuthentication, Manifest, format, suggest};

const PATH: &str = "spec.authentication.aws";
const BACKENDS: [&str; 3] = [
    AwsAuthentication::CRD,
    AwsAuthentication::EKS_CONFIG_MAP,
    AwsAuthentication::MOUNTED_FILE,
];
/// The authenticator also has one for nodes' names, which takes AWS credentials that it does not get.
const VARIABLES: [&str; 4] = [
    "{{AccessKeyID}}",
    "{{AccountID}}",
    "{{SessionName}}",
    "{{SessionNameRaw}}",
];

pub(super) fn check(manifest: &Manifest, problems: &mut Problems) {
    let Some(settings) = &manifest.cluster.addons.authentication.aws else {
        return;
    };
    backends(settings, problems);
    mappings(settings, Partition::of(manifest.region()), problems);
    if let Some(id) = &settings.cluster_id
        && !format::only(id, "._-:/@")
    {
        problems
            .error(
                format!("{PATH}.clusterID"),
                format!("{} cannot be signed as a header", quoted(id)),
            )
            .hint("use letters, digits and . _ - : / @");
    }
    let server = &manifest.cluster.components.kube_api_server;
    let flag = "authentication-token-webhook-config-file";
    if server.authentication_token_webhook_config_file.is_some()
        || server.extra_args.contains_key(flag)
    {
        problems
            .error(PATH, "the API server takes only one token webhook")
            .hint(format!("remove this, or `{flag}` from `kubeAPIServer`"));
    }
}

fn backends(settings: &AwsAuthentication, problems: &mut Problems) {
    let (modes, mut refuse) = (settings.backends(), problems.errors_in(PATH));
    for mode in modes.iter().filter(|mode| !BACKENDS.contains(mode)) {
        let message = format!("{} is not a backend", quoted(mode));
        refuse("backendMode", &message, &suggest::choice(mode, &BACKENDS));
    }
    for (_, mode) in repeats(&modes) {
        let message = format!("{} is listed twice", quoted(mode));
        refuse("backendMode", &message, "remove one of the two");
    }
    let has_mappings = !settings.identity_mappings.is_empty();
    if has_mappings && modes.contains(&AwsAuthentication::MOUNTED_FILE) {
        let message = "`MountedFile` replaces the configuration that holds `identityMappings`";
        let hint = "move your ConfigMap's mappings to `identityMappings`, and remove this mode";
        refuse("backendMode", message, hint);
    }
    drop(refuse);
    if !has_mappings && modes.is_empty() {
        problems.warn(PATH, "nobody is mapped, so nobody can log in with IAM").hint(
            "add `identityMappings`, or for the ConfigMap that kops reads, `backendMode: MountedFile`",
        );
    }
}

fn mappings(settings: &AwsAuthentication, partition: Partition, problems: &mut Problems) {
    let all = &settings.identity_mappings;
    let path = |index: usize, field: &str| format!("{PATH}.identityMappings[{index}].{field}");
    for (index, _) in repeats(all.iter().map(|it| it.caller().to_lowercase())) {
        problems
            .error(
                path(index, "arn"),
                "an earlier mapping is for the same identity",
            )
            .hint("keep one, with all the groups; letter case and a role's path do not count");
    }
    for (index, mapping) in all.iter().enumerate() {
        if mapping.arn.split(':').nth(1) != Some(partition.name) {
            let message = "nobody can log in from another partition";
            problems
                .warn(path(index, "arn"), message)
                .hint(format!("the cluster's is `{}`", partition.name));
        }
        let mut check_name = |field: &str, name: &str| {
            let fixed = (VARIABLES.iter()).fold(name.to_owned(), |rest, it| rest.replace(it, ""));
            let (message, hint) = if name.trim().is_empty() || name.contains(char::is_control) {
                ("is not a name", "write one, such as `ada`".to_owned())
            } else if fixed.contains("{{") {
                let hint = format!("the choices are {}", VARIABLES.join(", "));
                ("has a variable that is not filled in", hint)
            } else if name.contains("{{SessionName") && !mapping.is_role() {
                let hint = "only a role has sessions: write the person's name".to_owned();
                ("would get no session name", hint)
            } else {
                return;
            };
            let message = format!("{} {message}", quoted(name));
            problems.error(path(index, field), message).hint(hint);
        };
        check_name("username", &mapping.username);
        for (place, group) in mapping.groups.iter().enumerate() {
            check_name(&format!("groups[{place}]"), group);
        }
    }
}

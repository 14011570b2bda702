//! Workload identity: each link from the published keys to the pod must be there.

use std::collections::HashSet;

use super::iam;
use crate::spec::format::is_dns_name;
use crate::spec::problems::{Problems, quoted};
use crate::spec::{ClusterSpec, IssuerDiscovery, ServiceAccountPermissions};

const DISCOVERY: &str = "spec.serviceAccountIssuerDiscovery";
const ACCOUNTS: &str = "spec.iam.serviceAccountExternalPermissions";
const ADDON_ROLES: &str = "spec.iam.useServiceAccountExternalPermissions";
const WEBHOOK: &str = "spec.podIdentityWebhook.enabled";

pub(super) fn check(cluster: &ClusterSpec, problems: &mut Problems) {
    let addons = &cluster.addons;
    let accounts = &cluster.iam.service_account_external_permissions;
    if let Some(settings) = &addons.service_account_issuer_discovery {
        discovery(settings, problems);
    }
    let certificates = &addons.cert_manager;
    let addons_have_roles = cluster.iam.use_service_account_external_permissions;
    let answers_challenges = certificates.enabled && !certificates.hosted_zone_ids.is_empty();
    for (path, needs_provider) in [
        (ACCOUNTS, !accounts.is_empty()),
        (ADDON_ROLES, addons_have_roles),
        ("spec.certManager.hostedZoneIDs", answers_challenges),
    ] {
        if needs_provider && !addons.has_oidc_provider() {
            problems
                .error(path, "IAM does not trust this cluster's service accounts")
                .hint("set `discoveryStore` and `enableAWSOIDCProvider: true` in `serviceAccountIssuerDiscovery`");
        }
    }
    let has_webhook = addons.pod_identity_webhook.enabled;
    if has_webhook && !certificates.enabled {
        let message = "the webhook gets its certificate from cert-manager";
        let hint = "set `certManager.enabled: true`";
        problems.error(WEBHOOK, message).hint(hint);
    }
    if !has_webhook && !accounts.is_empty() {
        let message = "nothing hands these roles to pods";
        let hint =
            "set `podIdentityWebhook.enabled: true`, or mount the token in each pod yourself";
        problems.warn(ACCOUNTS, message).hint(hint);
    }
    let mut seen = HashSet::new();
    for (index, account) in accounts.iter().enumerate() {
        let path = format!("{ACCOUNTS}[{index}]");
        service_account(&path, account, problems);
        // A role's name spells the wildcard out.
        if !seen.insert((account.namespace.replace('*', "wildcard"), &account.name)) {
            problems
                .error(format!("{path}.name"), "an earlier entry has the same role")
                .hint("put both sets of permissions in one entry");
        }
    }
}

fn discovery(settings: &IssuerDiscovery, problems: &mut Problems) {
    if settings.enable_aws_oidc_provider && settings.discovery_store.is_none() {
        let message = "IAM has nowhere to read the cluster's keys";
        problems
            .error(format!("{DISCOVERY}.enableAWSOIDCProvider"), message)
            .hint("set `discoveryStore` to an `s3://` prefix that anyone can read");
    }
    for (index, audience) in settings.additional_audiences.iter().enumerate() {
        if !(1..=255).contains(&audience.len()) {
            let message = "IAM takes an audience of 1 to 255 characters";
            problems
                .error(format!("{DISCOVERY}.additionalAudiences[{index}]"), message)
                .hint("write it like `sts.amazonaws.com`");
        }
    }
}

fn service_account(path: &str, account: &ServiceAccountPermissions, problems: &mut Problems) {
    if !is_dns_name(&account.name) {
        let message = format!("{} cannot name a service account", quoted(&account.name));
        problems
            .error(format!("{path}.name"), message)
            .hint("use lower-case letters, digits, hyphens and dots");
    }
    let namespace = &account.namespace;
    if namespace.contains('.') || !is_dns_name(&namespace.replace('*', "x")) {
        let message = format!("{} cannot name a namespace", quoted(namespace));
        problems
            .error(format!("{path}.namespace"), message)
            .hint("use lower-case letters, digits, hyphens, and `*` as a wildcard");
    }
    match &account.aws.inline_policy {
        Some(text) => iam::statements(&format!("{path}.aws.inlinePolicy"), text, problems),
        None if account.aws.policy_arns.is_empty() => {
            problems
                .error(format!("{path}.aws"), "grants nothing")
                .hint("give `policyARNs`, an `inlinePolicy`, or both");
        }
        None => {}
    }
}

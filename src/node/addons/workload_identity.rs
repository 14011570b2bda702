//! Users' permissions for service accounts, and the webhook that hands their roles to pods.

use serde_json::{Map, Value, json};

use super::addon::{Addon, SYSTEM_NAMESPACE, parse_objects};
use super::context::Context;
use super::grants::{Grant, Grantee};
use super::issuer::{AUDIENCE, role_arn};
use crate::cluster::policy::Statement;
use crate::error::Result;

const WEBHOOK: &str = "pod-identity-webhook";
const WEBHOOK_IMAGE: &str = "public.ecr.aws/eks/amazon-eks-pod-identity-webhook:v0.6.17";
const WEBHOOK_OBJECTS: &str = include_str!("../../../templates/addons/pod-identity-webhook.yaml");
/// The webhook itself cannot run without the pods in these.
const VITAL_NAMESPACES: [&str; 3] = [SYSTEM_NAMESPACE, "calico-system", "tigera-operator"];

pub fn user_grants(cx: &Context) -> Result<Vec<Grant>> {
    let accounts = cx.cluster.iam.service_account_external_permissions.iter();
    accounts
        .map(|account| {
            let statements = account.aws.statements()?.into_iter();
            Ok(Grant {
                to: Grantee::ServiceAccount {
                    namespace: account.namespace.clone(),
                    name: account.name.clone(),
                },
                statements: statements.map(|fields| Statement(fields.into())).collect(),
                policy_arns: account.aws.policy_arns.clone(),
            })
        })
        .collect()
}

/// Upstream has no chart for it.
pub fn webhook(cx: &Context) -> Result<Option<Addon>> {
    if !cx.cluster.addons.pod_identity_webhook.enabled {
        return Ok(None);
    }
    let mut objects = parse_objects(WEBHOOK_OBJECTS)?;
    objects.extend([roles_config_map(cx)?, deployment(cx), registration()]);
    Ok(Some(Addon::of_objects(WEBHOOK, objects)))
}

/// With this, a service account needs no annotation.
fn roles_config_map(cx: &Context) -> Result<Value> {
    let accounts = cx.cluster.iam.service_account_external_permissions.iter();
    let roles: Map<String, Value> = accounts
        .filter(|account| account.namespace == "*" || !account.namespace.contains('*'))
        .map(|account| {
            let role = role_arn(cx.identity, &account.namespace, &account.name);
            let entry = json!({"RoleARN": role, "Audience": AUDIENCE, "UseRegionalSTS": true});
            (format!("{}/{}", account.namespace, account.name), entry)
        })
        .collect();
    Ok(json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": WEBHOOK, "namespace": SYSTEM_NAMESPACE},
        "data": {"config": serde_json::to_string_pretty(&roles)?},
    }))
}

fn deployment(cx: &Context) -> Value {
    let labels = json!({"app": WEBHOOK});
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": WEBHOOK, "namespace": SYSTEM_NAMESPACE},
        "spec": {
            "replicas": cx.cluster.addons.pod_identity_webhook.replicas.unwrap_or(2),
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels},
                "spec": {
                    "serviceAccountName": WEBHOOK,
                    "priorityClassName": "system-cluster-critical",
                    "tolerations": cx.control_plane_tolerations(),
                    "topologySpreadConstraints": [{
                        "maxSkew": 1,
                        "topologyKey": "kubernetes.io/hostname",
                        "whenUnsatisfiable": "ScheduleAnyway",
                        "labelSelector": {"matchLabels": labels},
                    }],
                    "securityContext": {"runAsNonRoot": true, "runAsUser": 65534},
                    "containers": [{
                        "name": WEBHOOK,
                        "image": cx.image(WEBHOOK_IMAGE),
                        "command": [
                            "/webhook",
                            "--in-cluster=false",
                            "--port=8443",
                            format!("--namespace={SYSTEM_NAMESPACE}"),
                            "--watch-config-map",
                            format!("--token-audience={AUDIENCE}"),
                            "--sts-regional-endpoint",
                            format!("--aws-default-region={}", cx.identity.region),
                            "--logtostderr",
                        ],
                        "ports": [{"name": "https", "containerPort": 8443}],
                        "readinessProbe": {"httpGet": {"path": "/healthz", "port": "https", "scheme": "HTTPS"}},
                        "volumeMounts": [{"name": "cert", "mountPath": "/etc/webhook/certs", "readOnly": true}],
                    }],
                    "volumes": [{"name": "cert", "secret": {"secretName": "pod-identity-webhook-cert"}}],
                },
            },
        },
    })
}

/// While the webhook is down, a pod waits rather than start without its role, unless it is vital.
fn registration() -> Value {
    let webhooks = [("workloads", "NotIn", "Fail"), ("system", "In", "Ignore")].map(|(name, operator, on_failure)| {
        json!({
            "name": format!("{name}.{WEBHOOK}.amazonaws.com"),
            "failurePolicy": on_failure,
            "namespaceSelector": {"matchExpressions": [
                {"key": "kubernetes.io/metadata.name", "operator": operator, "values": VITAL_NAMESPACES},
            ]},
            "objectSelector": {"matchExpressions": [
                {"key": "eks.amazonaws.com/skip-pod-identity-webhook", "operator": "DoesNotExist"},
            ]},
            "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}],
            "clientConfig": {"service": {"name": WEBHOOK, "namespace": SYSTEM_NAMESPACE, "path": "/mutate"}},
            "admissionReviewVersions": ["v1beta1"],
            "sideEffects": "None",
            "timeoutSeconds": 5,
        })
    });
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {
            "name": WEBHOOK,
            "annotations": {"cert-manager.io/inject-ca-from": format!("{SYSTEM_NAMESPACE}/{WEBHOOK}")},
        },
        "webhooks": webhooks,
    })
}

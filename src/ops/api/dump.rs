//! What a bug report needs. It holds no key, Secret, pod spec or user data, and no free text of the spec.

use futures::StreamExt;
use k8s_openapi::api::core::v1::Event;
use serde::Serialize;
use serde_json::{Value, json};

use super::validation::Validation;
use super::{connect, diagnose};
use crate::cluster::Role;
use crate::cluster::fleet::Fleet;
use crate::error::Result;
use crate::kube::{Access, Budget, Kube, SYSTEM_NAMESPACE};
use crate::ops::{self, Session};
use crate::spec::Document;
use crate::spec::secrets::{redact, scrub, without_logins};

pub struct Dump {
    pub report: Value,
    /// By instance id.
    pub consoles: Vec<(String, String)>,
}

/// A part that cannot be read is reported in its place, since a broken cluster is the usual subject.
pub async fn gather(session: &Session, access: &Access, most_consoles: usize) -> Result<Dump> {
    let (fleet, kube) = tokio::join!(ops::fleet::read(session), connect(session, access));
    let validation = async {
        let mut validation = Validation::run(session, &kube.clone()?, 0).await?;
        // Console output is left to the files that are asked for.
        validation.explain_launches(session).await;
        Ok(validation)
    };
    let (validation, kubernetes): (Result<Validation>, _) =
        tokio::join!(validation, async { from_api(&kube.clone()?).await });
    let consoles = match &fleet {
        Ok(fleet) => consoles(session, fleet, validation.as_ref().ok(), most_consoles).await,
        Err(_) => Vec::new(),
    };
    let documents = session.state.documents.iter().map(redacted);
    let mut report = json!({
        "kedger": env!("CARGO_PKG_VERSION"),
        "takenAt": jiff::Timestamp::now(),
        "revision": session.state.revision,
        "spec": documents.collect::<Result<Vec<_>>>()?,
        "pins": session.state.pins,
        "fleet": or_error(fleet),
        "validation": or_error(validation),
        "kubernetes": or_error(kubernetes),
    });
    scrub(&mut report);
    Ok(Dump { report, consoles })
}

fn or_error(part: Result<impl Serialize>) -> Value {
    match part {
        Ok(part) => json!(part),
        Err(error) => json!({"error": error.to_string()}),
    }
}

async fn from_api(kube: &Kube) -> Result<Value> {
    let warning = |event: Event| {
        let object = event.involved_object;
        Some(json!({
            "involvedObject": {"kind": object.kind.unwrap_or_default(), "name": object.name.unwrap_or_default()},
            "reason": event.reason.unwrap_or_default(),
            "message": event.message.unwrap_or_default(),
            "lastTimestamp": event.last_timestamp,
        }))
    };
    let warnings = Some("type=Warning".to_owned());
    let (nodes, pods, budgets, events) = tokio::try_join!(
        kube.nodes(),
        kube.pods(Some(SYSTEM_NAMESPACE), |_| true),
        kube.budgets(None),
        kube.list(Some(SYSTEM_NAMESPACE), warnings, warning),
    )?;
    let nodes = nodes.iter().map(|node| {
        json!({
            "name": node.name,
            "providerID": node.provider_id,
            "created": node.created,
            "unschedulable": node.unschedulable,
            "taints": node.taints,
            "labels": node.labels,
            "problem": node.problem,
        })
    });
    let pods = pods.iter().map(|pod| {
        json!({"name": pod.name, "node": pod.node, "phase": pod.phase, "problem": pod.problem})
    });
    Ok(json!({
        "nodes": Vec::from_iter(nodes),
        "systemPods": Vec::from_iter(pods),
        "systemWarnings": events,
        "budgets": Vec::from_iter(budgets.iter().map(Budget::describe)),
    }))
}

async fn consoles(
    session: &Session,
    fleet: &Fleet,
    validation: Option<&Validation>,
    most: usize,
) -> Vec<(String, String)> {
    let nodes = || validation.iter().flat_map(|found| &found.nodes);
    let is_ready = |id: &str| nodes().any(|it| it.instance_id == id && it.status == "True");
    let mut instances = Vec::from_iter(fleet.instances());
    instances
        .sort_by_cached_key(|(group, it)| (group.role != Role::ControlPlane, is_ready(&it.id)));
    instances.truncate(most);
    let read = futures::stream::iter(instances).map(async |(_, instance)| {
        let text = diagnose::console_output(&session.aws, &instance.id).await;
        let text = text.unwrap_or_else(|error| error.to_string());
        (instance.id.clone(), without_logins(&text))
    });
    read.buffered(5).collect().await
}

fn redacted(document: &Document) -> Result<Value> {
    if ![Document::CLUSTER, Document::GROUP].contains(&document.kind.as_str()) {
        return Ok(json!({"kind": document.kind, "name": document.name}));
    }
    let mut value = document.to_value()?;
    redact(&mut value);
    Ok(value)
}

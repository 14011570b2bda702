//! What a bug report needs. It holds no key, Secret, pod spec or user data, and no free text of the spec.

use futures::StreamExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::validation::Validation;
use crate::cluster::Role;
use crate::cluster::fleet::Fleet;
use crate::error::Result;
use crate::kube::{
    Access, BUDGETS, Budget, Kube, NODES, Node, Pod, SYSTEM_NAMESPACE, diagnose, drain, pods_in,
};
use crate::ops::{self, Session};
use crate::spec::Document;
use crate::spec::secrets::{redact, scrub, without_logins};

pub struct Dump {
    pub report: Value,
    /// By instance id.
    pub consoles: Vec<(String, String)>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Event {
    involved_object: Involved,
    reason: String,
    message: String,
    last_timestamp: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Involved {
    kind: String,
    name: String,
}

/// A part that cannot be read is reported in its place, since a broken cluster is the usual subject.
pub async fn gather(session: &Session, access: &Access, most_consoles: usize) -> Result<Dump> {
    let (fleet, kube) = tokio::join!(ops::fleet::read(session), access.connect(session));
    let validation = async {
        let mut validation = Validation::run(session, &kube.clone()?, 0).await?;
        // Console output is left to the files that are asked for.
        let failures = &mut validation.findings.failures;
        let groups = failures
            .iter_mut()
            .filter(|found| found.subject == crate::kube::health::Subject::InstanceGroup);
        diagnose::explain(&session.aws, &validation.fleet, groups).await;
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
    part.map_or_else(
        |error| json!({"error": error.to_string()}),
        |part| json!(part),
    )
}

async fn from_api(kube: &Kube) -> Result<Value> {
    let pods = pods_in(SYSTEM_NAMESPACE);
    let events =
        format!("/api/v1/namespaces/{SYSTEM_NAMESPACE}/events?fieldSelector=type%3DWarning");
    let (nodes, pods, budgets, events) = tokio::try_join!(
        kube.list::<Node>(NODES),
        kube.list::<Pod>(&pods),
        kube.list::<Budget>(BUDGETS),
        kube.list::<Event>(&events),
    )?;
    let nodes = nodes.iter().map(|node| {
        json!({
            "name": node.name(),
            "providerID": node.spec.provider_id,
            "created": node.metadata.creation_timestamp,
            "unschedulable": node.spec.unschedulable,
            "taints": node.spec.taints,
            "labels": node.metadata.labels,
            "problem": node.problem(),
        })
    });
    let pods = pods.iter().map(|pod| {
        json!({"name": pod.metadata.name, "node": pod.spec.node_name, "phase": pod.status.phase, "problem": pod.problem()})
    });
    Ok(json!({
        "nodes": Vec::from_iter(nodes),
        "systemPods": Vec::from_iter(pods),
        "systemWarnings": events,
        "budgets": Vec::from_iter(budgets.iter().map(drain::describe)),
    }))
}

async fn consoles(
    session: &Session,
    fleet: &Fleet,
    validation: Option<&Validation>,
    most: usize,
) -> Vec<(String, String)> {
    let ready = validation
        .iter()
        .flat_map(|found| &found.nodes)
        .filter(|node| node.status == "True");
    let ready: Vec<&String> = ready.map(|node| &node.instance_id).collect();
    let mut instances: Vec<_> = fleet.instances().collect();
    instances.sort_by_cached_key(|(group, instance)| {
        (
            group.role != Role::ControlPlane,
            ready.contains(&&instance.id),
        )
    });
    let read =
        futures::stream::iter(instances.into_iter().take(most)).map(async |(_, instance)| {
            let text = diagnose::console_output(&session.aws, &instance.id).await;
            (
                instance.id.clone(),
                without_logins(&text.unwrap_or_else(|error| error.to_string())),
            )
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

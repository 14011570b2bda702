//! `get instances`: what AWS runs for the cluster, with what Kubernetes knows of it if it answers.

use std::time::Duration;

use jiff::Timestamp;
use semver::Version;
use serde::Serialize;

use super::output::Format;
use crate::cluster::Role;
use crate::cluster::fleet::{Group, Instance};
use crate::cluster::instance::Membership;
use crate::error::{Error, Result};
use crate::kube::{Access, Survey};
use crate::ops::{self, Session};
use crate::roll::targets;
use crate::spec::yaml;
use crate::ui;

/// The list is most needed when the API is down, so it waits little.
const API_PATIENCE: Duration = Duration::from_secs(5);

/// With kops's names.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    id: &'a str,
    node_name: Option<&'a str>,
    status: &'static str,
    roles: [&'static str; 1],
    #[serde(rename = "internalIP")]
    internal_ip: &'a str,
    #[serde(rename = "externalIP")]
    external_ip: Option<&'a str>,
    instance_group: &'a str,
    machine_type: &'a str,
    state: &'a str,
    zone: &'a str,
    /// Unknown without the API, and for an instance that has no Node.
    ready: Option<bool>,
    reasons: Vec<String>,
}

pub async fn run(session: &Session, access: &Access, format: Format) -> Result<()> {
    let nodes = async { ops::api::connect(session, access).await?.nodes().await };
    let (fleet, nodes) = tokio::join!(
        ops::fleet::read(session),
        tokio::time::timeout(API_PATIENCE, nodes)
    );
    let fleet = fleet?;
    let nodes = nodes.unwrap_or_else(|_| Err(Error::new("the API did not answer")));
    let nodes = nodes.unwrap_or_else(|error| {
        ui::warn(format_args!("showing only what AWS knows: {error}"));
        Vec::new()
    });
    let survey = Survey::new(fleet, session.manifest.region(), nodes, Vec::new());
    let version = &session.manifest.cluster.kubernetes_version;
    let instances = survey.fleet.instances();
    let rows: Vec<Row> = instances
        .map(|(group, instance)| row(&survey, group, instance, version))
        .collect();
    match format {
        Format::Json => ui::json(&rows)?,
        Format::Yaml => ui::data(yaml::to_string(&rows)?),
        Format::Table => ui::data(table(&rows)?),
    }
    for (node, kind) in &survey.unmanaged {
        let (name, kind) = (&node.name, kind.describe());
        ui::note(format_args!("node {name} is unmanaged: {kind}"));
    }
    Ok(())
}

fn row<'a>(
    survey: &'a Survey,
    group: &'a Group,
    instance: &'a Instance,
    version: &Version,
) -> Row<'a> {
    let node = survey.node(instance);
    let mut reasons = targets::reasons(group, instance, node, Timestamp::now());
    let coming = Some(version).filter(|version| group.launches.as_ref() != Some(version));
    reasons.extend(instance.upgrade_reason(coming));
    Row {
        id: &instance.id,
        node_name: (group.role != Role::Bastion).then(|| survey.node_name(instance)),
        status: match instance.membership() {
            Membership::Detached => "Detached",
            _ if reasons.is_empty() => "UpToDate",
            _ => "NeedsUpdate",
        },
        roles: [match group.role {
            Role::Bastion => "bastion",
            Role::ControlPlane => "control-plane",
            Role::Node => "node",
        }],
        internal_ip: &instance.private_ip,
        external_ip: instance.public_ip.as_deref(),
        instance_group: &group.name,
        machine_type: &instance.instance_type,
        state: match instance.lifecycle_state.as_deref() {
            Some("InService") | None => &instance.state,
            Some(unusual) => unusual,
        },
        zone: &instance.zone,
        ready: node.map(|node| node.is_ready),
        reasons,
    }
}

fn table(rows: &[Row]) -> Result<String> {
    let header = [
        "ID",
        "NODE-NAME",
        "STATUS",
        "ROLES",
        "STATE",
        "INTERNAL-IP",
        "EXTERNAL-IP",
        "INSTANCE-GROUP",
        "MACHINE-TYPE",
        "READY",
    ];
    let cells = rows.iter().map(|row| {
        let ready = row
            .ready
            .map_or("-", |ready| if ready { "True" } else { "False" });
        let (node, external) = (row.node_name.unwrap_or("-"), row.external_ip.unwrap_or("-"));
        let cells = [
            row.id,
            node,
            row.status,
            row.roles[0],
            row.state,
            row.internal_ip,
            external,
            row.instance_group,
            row.machine_type,
            ready,
        ];
        cells.map(str::to_owned).into()
    });
    ui::table(&header, cells)
}

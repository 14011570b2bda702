//! Before an upgrade: asks the cluster what it uses, and says what the new version would leave behind.

use std::collections::BTreeSet;

use super::connect;
use crate::error::{Error, Result};
use crate::kube::Access;
use crate::kube::usage::{DeprecatedCall, HelmRelease};
use crate::ops::Session;
use crate::plan::outlook::{Outlook, Step};
use crate::ui;

#[derive(Default)]
struct Usage {
    calls: BTreeSet<DeprecatedCall>,
    releases: Vec<HelmRelease>,
    /// What could not be read.
    gaps: Vec<String>,
}

/// It only tells: the spec may have to change while the API is away. `servers` is how many run.
pub async fn show(
    session: &Session,
    access: &Access,
    step: Step<'_>,
    servers: usize,
) -> Result<()> {
    if !step.changes_minor() {
        return Ok(());
    }
    let mut usage = Usage::default();
    if session.node_store().is_ok()
        && let Err(error) = read(session, access, servers, &mut usage).await
    {
        usage.gaps.push(error.to_string());
    }
    let outlook = Outlook::new(step, &session.manifest, &usage.calls, &usage.releases);
    let version = format!("Kubernetes 1.{}", step.to.minor);
    if !outlook.removed.is_empty() {
        let rows = outlook
            .removed
            .into_iter()
            .flat_map(|((api, resource), users)| {
                let row = move |user| vec![api.clone(), resource.clone(), user];
                users.into_iter().map(row)
            });
        let table = ui::table(&["API", "RESOURCE", "USED BY"], rows)?;
        ui::data(format_args!(
            "\n{version} removes APIs that are in use:\n{table}"
        ));
    } else if usage.gaps.is_empty() {
        ui::data(format_args!(
            "\nNo API that {version} removes was found in use."
        ));
    }
    if !outlook.misfits.is_empty() {
        let rows = (outlook.misfits.into_iter())
            .map(|it| vec![it.name, it.version, it.supports, it.pinned_by]);
        let table = ui::table(&["ADD-ON", "VERSION", "SUPPORTS", "PINNED BY"], rows)?;
        ui::data(format_args!(
            "\nThe makers of these add-ons do not vouch for {version}:\n{table}"
        ));
    }
    for gap in usage.gaps {
        ui::warn(format_args!(
            "not all that the cluster uses was checked: {gap}"
        ));
    }
    Ok(())
}

async fn read(session: &Session, access: &Access, servers: usize, usage: &mut Usage) -> Result<()> {
    if servers == 0 {
        return Err(Error::new("no control-plane instance is running"));
    }
    let _asking = ui::Progress::spinner("Asking the cluster what it uses");
    let kube = connect(session, access).await?;
    let (calls, met) = kube.deprecated_calls(servers).await?;
    usage.calls = calls;
    if met < servers {
        (usage.gaps).push(format!("only {met} of {servers} API servers answered"));
    }
    for release in kube.helm_releases().await? {
        match release {
            Ok(release) => usage.releases.push(release),
            Err(error) => usage.gaps.push(error.to_string()),
        }
    }
    Ok(())
}

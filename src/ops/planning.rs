//! Reads AWS and makes the plan of an update. Nothing here writes.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use semver::Version;

use super::cloud::{self, Rivals, Settling};
use super::{Session, account_settings, fleet, node_store};
use crate::cluster::Role;
use crate::cluster::names::{self, CONFIG_TAG, Identity, VERSION_TAG};
use crate::cluster::pins::Pins;
use crate::error::Result;
use crate::facts::{Facts, checksums};
use crate::model::{self, Layout, Model};
use crate::plan::file::Choices;
use crate::plan::{self, Action, Change, Circumstances, Claims, Plan, Removal, Report};
use crate::resources::compute::instances::{self, Instances};
use crate::resources::compute::launch_template::LaunchTemplate;
use crate::resources::storage::objects::{NodeConfig, Object};
use crate::resources::storage::volume::Volume;
use crate::resources::{
    self, Any, Cloud, Desired, Found, Inventory, Key, Kind, Lookup, Reader, Ref, Variant, Wanted,
};
use crate::spec::{self, Manifest};
use crate::{aws, node};

pub struct Planned {
    pub plan: Plan,
    pub report: Report,
    pub choices: Choices,
    /// To store before the first write.
    pub pins: Pins,
    /// What remains to be remembered once the whole plan is applied.
    pub final_claims: Claims,
    /// What the plan was made from.
    pub identity: Identity,
    pub live: Inventory,
}

impl Planned {
    /// Only these changes, for a command that has no business with the rest of the spec.
    pub fn narrowed(self, session: &Session, keeps: impl Fn(&Change) -> bool) -> Self {
        let mut changes = self.plan.changes;
        changes.retain(keeps);
        let mut pins = session.state.pins.clone();
        for key in changes.iter().map(|change| change.key().to_string()) {
            let claims = self.pins.claims.get(&key).cloned();
            pins.claims.extend(claims.map(|claims| (key, claims)));
        }
        pins.etcd_volumes = self.pins.etcd_volumes;
        pins.checksums.extend(self.pins.checksums);
        let plan = Plan {
            changes,
            ids: self.plan.ids,
            ..Plan::default()
        };
        let whole = self.report;
        Self {
            report: Report::new(&plan, &whole.cluster, &whole.account, &whole.region),
            plan,
            choices: self.choices,
            final_claims: pins.claims.clone(),
            pins,
            identity: self.identity,
            live: self.live,
        }
    }
}

/// `pins` are the stored ones, or stand in for them.
pub async fn plan(
    session: &Session,
    mut pins: Pins,
    mut choices: Choices,
    is_writing: bool,
) -> Result<Planned> {
    let manifest = &session.manifest;
    plan::check_pins(manifest, &pins)?;
    let (store, store_note) = Box::pin(node_store::choose(session)).await?;
    node_store::check(session, &store)?;
    let cloud = cloud::open(session, &store);
    let mut settling = Settling::new(session, is_writing);
    let (identity, facts, layout, worker_version, mut model, mut live, reader) = loop {
        let reader = cloud::reader(session, &cloud);
        let listed = Inventory::read_by(&reader, &[Lookup::Listed]);
        let (account, rivals, facts, live) = futures::join!(
            cloud::account(session),
            Rivals::read(session, &cloud),
            Facts::read(&session.aws, manifest, &session.state.id, &choices.images),
            listed
        );
        // In the order in which their errors explain each other.
        let (account, mut live, rivals) = (account?, live?, rivals?);
        if settling
            .misses(&live, |key| key.kind.lookup() == Lookup::Listed)
            .await
        {
            continue;
        }
        rivals.refuse(&cloud, &live)?;
        let facts = facts?;
        let identity = Identity {
            name: manifest.name.clone(),
            id: session.state.id.clone(),
            region: manifest.region().to_owned(),
            account,
        };
        let layout = Layout::new(
            manifest,
            &identity.id,
            facts.vpc.as_ref(),
            &live,
            &choices.subnet_cidrs,
        )?;
        let allowed = worker_version(manifest, &pins, &live)?;
        let worker_version = choices.worker_version.clone().unwrap_or(allowed);
        choices.checksums = checksums::resolve(
            downloads(manifest, &facts, &worker_version),
            &choices.checksums,
        )
        .await?;
        let inputs = model::Inputs {
            manifest,
            identity: &identity,
            facts: &facts,
            layout: &layout,
            live: &live,
            store: &store,
            has_own_bucket: cloud.has_own_bucket(),
            checksums: &choices.checksums,
            worker_version: &worker_version,
        };
        let model = model::build(&inputs)?;
        reader.look_for(
            model
                .desired
                .iter()
                .map(|wanted| wanted.key.clone())
                .filter(|key| key.kind.lookup() == Lookup::Named),
        );
        live.extend(
            Inventory::read_by(&reader, &[Lookup::Named])
                .await?
                .into_all(),
        );
        if !settling
            .misses(&live, |key| model.desired.get(key).is_some())
            .await
        {
            break (identity, facts, layout, worker_version, model, live, reader);
        }
    };
    plan::check_data(manifest, &pins, &live)?;
    let (contents, versions) = futures::try_join!(
        contents(&cloud, &model.desired, &live),
        fleet::versions(&session.aws, &live)
    )?;
    for (key, resource) in contents {
        live.get_mut(&key)
            .expect("it was read from the inventory")
            .resource = resource;
    }

    let mut plan = Plan::converge(&model.desired, &live, &pins.claims, choices.strict)?;
    plan.notes.splice(0..0, std::mem::take(&mut model.notes));
    plan.notes.extend(store_note);
    plan.remove(prune(&reader, &model, &live).await?);
    let wanted_version = &manifest.cluster.kubernetes_version;
    plan.unfinished_upgrade = (worker_version != *wanted_version).then(|| wanted_version.clone());
    plan.notes.extend(plan.unfinished_upgrade.iter().map(|wanted| {
        format!("Workers and add-ons stay at {worker_version} until the whole control plane runs {wanted}. `kedger rolling-update cluster --yes` rolls it, gives them {wanted}, and rolls the workers.")
    }));
    let around = Circumstances {
        model: &model,
        live: &live,
        versions: &versions,
        kubernetes: wanted_version,
        cloud_only: choices.cloud_only,
        now: jiff::Timestamp::now(),
    };
    if !choices.is_to_be_narrowed {
        plan.nodes = plan::effects(&plan, &around)?;
        plan.nodes
            .extend(plan::removal_effects(&plan, &live, choices.cloud_only)?);
        plan::hand_over(&mut plan, &live);
    }
    if plan.nodes.iter().any(|effect| effect.is_behind) {
        plan.unfinished_upgrade = Some(wanted_version.clone());
    }
    let mut unfinished: BTreeSet<String> = plan
        .kept
        .iter()
        .map(|kept| kept.found.key.to_string())
        .collect();
    unfinished.extend(
        live.iter()
            .filter(|found| found.ownership == resources::Ownership::Released)
            .map(|found| found.key.to_string()),
    );
    if let Some(groups) = &choices.only_groups {
        limit_to(groups, &mut plan);
        unfinished.extend(pins.claims.keys().cloned());
    }
    let members = manifest.cluster.etcd_members().len();
    if !choices.is_to_be_narrowed {
        plan::check_quorum(&mut plan, &model.desired, members)?;
        let unchecked = Box::pin(account_settings::check(&session.aws, &identity, &plan)).await?;
        plan.notes.extend(unchecked);
    }

    let mut final_claims = plan::claims(&model.desired);
    for (key, claims) in &final_claims {
        pins.claims
            .entry(key.clone())
            .or_default()
            .extend(claims.iter().cloned());
    }
    final_claims.extend(
        pins.claims
            .clone()
            .into_iter()
            .filter(|(key, _)| unfinished.contains(key)),
    );
    let unnamed = manifest
        .groups
        .iter()
        .filter(|group| group.spec.image.is_none());
    pins.default_images = unnamed
        .map(|group| {
            (
                group.name.clone(),
                facts.images.of_group(&group.name).id.clone(),
            )
        })
        .collect();
    (choices.images, choices.subnet_cidrs) =
        (facts.images.by_request, layout.chosen(&manifest.cluster));
    let version = &manifest.cluster.kubernetes_version;
    let pins = Pins {
        account: Some(identity.account.clone()),
        region: Some(identity.region.clone()),
        node_store: Some(store.clone()),
        kubernetes_version: Some(version.clone()),
        etcd_version: Some(node::etcd_version(&manifest.cluster, version)),
        networking: Some(manifest.cluster.networking.provider().to_owned()),
        images: choices.images.clone(),
        checksums: choices.checksums.clone(),
        subnet_cidrs: choices.subnet_cidrs.clone(),
        etcd_volumes: live
            .of::<Volume>()
            .filter(|(_, volume)| volume.state == Volume::READY)
            .map(|(found, _)| (Volume::member(&found.key.name).to_owned(), found.id.clone()))
            .collect(),
        ..pins
    };
    let mut report = Report::new(&plan, &identity.name, &identity.account, &identity.region);
    show_draft(session, &mut report)?;
    Ok(Planned {
        report,
        plan,
        choices,
        pins,
        final_claims,
        identity,
        live,
    })
}

fn show_draft(session: &Session, report: &mut Report) -> Result<()> {
    let stored = session.stored_documents();
    report.spec = plan::spec_changes(stored, &session.state.documents)?;
    let was_protected =
        || spec::load_stored(stored).is_ok_and(|old| old.manifest.cluster.deletion_protection);
    if !report.spec.is_empty() && !session.manifest.cluster.deletion_protection && was_protected() {
        report
            .notes
            .push("This turns deletionProtection off.".to_owned());
    }
    Ok(())
}

/// The version for workers and add-ons: the oldest that the control plane runs.
fn worker_version(manifest: &Manifest, pins: &Pins, live: &Inventory) -> Result<Version> {
    let running = |role| {
        let all = live
            .of::<Instances>()
            .flat_map(|(_, instances)| &instances.0)
            .filter(|instance| instances::is_alive(instance));
        let tags = all
            .map(|instance| aws::ec2_tags(instance.tags()))
            .filter(|tags| tags.contains_key(names::role_tags(role)[0]));
        tags.filter_map(|tags| tags.get(VERSION_TAG)?.parse().ok())
            .collect::<Vec<Version>>()
    };
    let (control_plane, wanted) = (
        running(Role::ControlPlane),
        &manifest.cluster.kubernetes_version,
    );
    plan::check_versions(manifest, pins, &control_plane, &running(Role::Node))?;
    Ok(control_plane.iter().min().unwrap_or(wanted).clone())
}

fn downloads(
    manifest: &Manifest,
    facts: &Facts,
    worker_version: &Version,
) -> BTreeSet<node::Download> {
    let kinds: BTreeSet<(Role, &str)> = manifest
        .groups
        .iter()
        .map(|group| {
            (
                group.spec.role,
                facts.images.of_group(&group.name).architecture.as_str(),
            )
        })
        .collect();
    let of_kind = |(role, architecture)| {
        node::unpinned_downloads(
            manifest,
            architecture,
            model::version_for(manifest, role, worker_version),
            role,
        )
    };
    kinds.into_iter().flat_map(of_kind).collect()
}

/// The wanted objects that exist, with their contents, which listing leaves out.
async fn contents(
    cloud: &Cloud<'_>,
    desired: &Desired,
    live: &Inventory,
) -> Result<Vec<(Key, Any)>> {
    let ids = live.ids();
    let objects = live.of::<Object>().filter_map(|(found, have)| {
        Some((found, have, Object::of(&desired.get(&found.key)?.resource)?))
    });
    let objects = objects.map(async |(found, have, want)| {
        Result::<_>::Ok((
            found.key.clone(),
            have.loaded(cloud, want.content.resolve(&ids)).await?.into(),
        ))
    });

    let instances = live
        .of::<Instances>()
        .flat_map(|(_, instances)| &instances.0);
    let in_use: BTreeSet<String> = instances
        .filter_map(|instance| aws::ec2_tags(instance.tags()).remove(CONFIG_TAG))
        .collect();
    let current: BTreeMap<&str, &String> = live
        .of::<LaunchTemplate>()
        .filter_map(|(_, template)| {
            Some((template.group(), template.instance_tags.get(CONFIG_TAG)?))
        })
        .collect();
    let configs = live.of::<NodeConfig>().filter_map(|(found, have)| {
        Some((
            found,
            have,
            NodeConfig::of(&desired.get(&found.key)?.resource)?,
        ))
    });
    let configs = configs.map(async |(found, have, want)| {
        let current = (found.group.as_deref())
            .and_then(|group| current.get(group))
            .map(|digest| digest.as_str());
        Result::<_>::Ok((
            found.key.clone(),
            have.loaded(cloud, want, current, &in_use).await?.into(),
        ))
    });
    let (objects, configs) = futures::try_join!(try_join_all(objects), try_join_all(configs))?;
    Ok([objects, configs].concat())
}

/// What has left the spec. The VPC is searched for strangers only if they could be in the way.
async fn prune(reader: &Reader<'_>, model: &Model, live: &Inventory) -> Result<Removal> {
    // Such as our own internet gateway, once the spec borrows the VPC that it is in.
    let named: BTreeSet<Ref> = model
        .desired
        .iter()
        .flat_map(Wanted::prerequisites)
        .collect();
    let is_unwanted = |found: &Found| match found.key.kind {
        Kind::Instances => found.group.is_some() && !model.placements.contains_key(&found.key.name),
        Kind::Volume | Kind::ClusterKeys | Kind::NodeBucket => false,
        _ => model.desired.get(&found.key).is_none() && !named.contains(&Ref::id(&found.id)),
    };
    let removal = Removal::new(live, is_unwanted, &[]);
    if !(removal.deleted.iter()).any(|found| resources::can_be_held(found.key.kind)) {
        return Ok(removal);
    }
    Ok(Removal::new(
        live,
        is_unwanted,
        &resources::holders(reader).await?,
    ))
}

/// Leaves the other groups as they are, and so deletes nothing that they might use.
fn limit_to(groups: &BTreeSet<String>, plan: &mut Plan) {
    let before = plan.changes.len();
    plan.changes.retain(|change| {
        change
            .group()
            .map_or(change.action() != Action::Delete, |group| {
                groups.contains(group)
            })
    });
    plan.nodes.retain(|effect| groups.contains(&effect.group));
    plan.left_out = before - plan.changes.len();
    if plan.left_out > 0 {
        plan.notes.push(format!(
            "This plan is limited to some groups, and leaves out {}.",
            crate::ui::count(plan.left_out, "change")
        ));
    }
}

//! Reads a cluster's running machines, and compares each with what its group launches now.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use aws_sdk_ec2::types as ec2;
use futures::future::try_join_all;
use jiff::Timestamp;

use super::{Session, cloud};
use crate::aws::{self, Aws, Listing};
use crate::cluster::fleet::{Fleet, Group, Instance};
use crate::cluster::names::{self, VERSION_TAG};
use crate::cluster::region::hostname_domain;
use crate::cluster::{HostnameType, Role};
use crate::error::Result;
use crate::plan::staleness::{Launch, Versions};
use crate::resources::compute::auto_scaling_group::AutoScalingGroup;
use crate::resources::compute::instances::{self, Instances};
use crate::resources::compute::launch_template::{self, LaunchTemplate};
use crate::resources::network::subnet::Subnet;
use crate::resources::{Found, Inventory, Kind, Ownership};

/// A template's versions never change, so a roll, which reads the fleet again and again, fetches each once.
static FETCHED: Mutex<Versions> = Mutex::new(Versions::new());

/// The versions that the live instances were launched from.
pub async fn versions(aws: &Aws, live: &Inventory) -> Result<Versions> {
    let fetched = || FETCHED.lock().expect("nothing panics while it is held");
    let mut known = fetched().clone();
    known.extend(
        live.of::<LaunchTemplate>()
            .map(|(found, latest)| ((found.id.clone(), latest.version), latest.clone())),
    );
    let launched = live
        .of::<Instances>()
        .flat_map(|(_, instances)| &instances.0)
        .filter_map(instances::template_version);
    let missing: BTreeSet<_> = launched
        .filter(|version| !known.contains_key(version))
        .collect();
    // One for each call, since a single deleted version would fail the others with it.
    let reads = missing.into_iter().map(async |version| {
        Result::<_>::Ok(
            launch_template::version(aws, &version.0, version.1)
                .await?
                .map(|template| (version, template)),
        )
    });
    let read: Versions = try_join_all(reads).await?.into_iter().flatten().collect();
    fetched().extend(read.clone());
    known.extend(read);
    Ok(known)
}

/// The hostname type of each subnet that the groups launch in, by id.
async fn hostnames(aws: &Aws, live: &Inventory) -> Result<BTreeMap<String, HostnameType>> {
    let ids: BTreeSet<String> = live
        .of::<AutoScalingGroup>()
        .flat_map(|(found, _)| found.needs())
        .filter(|id| id.starts_with("subnet-"))
        .collect();
    let ids = Vec::from_iter(ids);
    let describe = |ids: &[String]| {
        aws.ec2()
            .describe_subnets()
            .filters(aws::filter("subnet-id", ids))
            .all()
    };
    let subnets = try_join_all(ids.chunks(aws::FILTER_VALUES).map(describe))
        .await?
        .concat();
    subnets
        .iter()
        .map(|subnet| {
            Ok((
                aws::string(subnet.subnet_id()),
                HostnameType::of(&Subnet::from_aws(subnet)?.hostname_type),
            ))
        })
        .collect()
}

fn instance(
    found: &ec2::Instance,
    group: &AutoScalingGroup,
    region: &str,
    stale: Vec<String>,
) -> Instance {
    let (id, private_ip, tags) = (
        aws::string(found.instance_id()),
        aws::string(found.private_ip_address()),
        aws::ec2_tags(found.tags()),
    );
    let hostname_type = HostnameType::of(instances::hostname_type(found));
    let state = aws::string(
        found
            .state()
            .and_then(|state| state.name())
            .map(|name| name.as_str()),
    );
    Instance {
        node_name: match hostname_type {
            HostnameType::ResourceName => id.clone(),
            HostnameType::IpName => format!(
                "ip-{}.{}",
                private_ip.replace('.', "-"),
                hostname_domain(region)
            ),
        },
        lifecycle_state: group.state_of(found).map(str::to_owned),
        zone: instances::zone(found).to_owned(),
        subnet_id: aws::string(found.subnet_id()),
        public_ip: aws::non_empty(found.public_ip_address()),
        instance_type: aws::string(found.instance_type().map(|kind| kind.as_str())),
        launched_at: found
            .launch_time()
            .and_then(|time| Timestamp::from_second(time.secs()).ok())
            .unwrap_or_default(),
        kubernetes_version: tags
            .get(VERSION_TAG)
            .and_then(|version| version.parse().ok()),
        id,
        private_ip,
        hostname_type,
        state,
        tags,
        stale,
    }
}

pub async fn read(session: &Session) -> Result<Fleet> {
    let Some(store) = &session.state.pins.node_store else {
        return Ok(Fleet::default());
    };
    let cloud = cloud::open(session, store);
    let reader = cloud::reader(session, &cloud);
    let live = Inventory::read(
        &reader,
        [
            Kind::AutoScalingGroup,
            Kind::LaunchTemplate,
            Kind::Instances,
        ],
    )
    .await?;
    if live.of::<AutoScalingGroup>().next().is_none() {
        // The likeliest cause of an empty fleet is another account's credentials.
        cloud::account(session).await?;
    }
    let (versions, hostnames) = futures::try_join!(
        versions(&session.aws, &live),
        hostnames(&session.aws, &live)
    )?;
    let ids = live.ids();
    let group = |(found, have): (&Found, &AutoScalingGroup)| {
        let name = &found.key.name;
        let template = live
            .named::<LaunchTemplate>(name)
            .filter(|_| found.ownership == Ownership::Ours);
        let mut launch = template.map(|(_, template)| {
            Launch::new(
                template,
                have,
                |subnet| hostnames.get(subnet).copied(),
                &versions,
                &ids,
            )
        });
        let mut running: Vec<&ec2::Instance> = live
            .named::<Instances>(name)
            .into_iter()
            .flat_map(|(_, instances)| &instances.0)
            .collect();
        // A member that is retagged `shared` is listed under its own id. It counts, and is never stale.
        let released = have
            .members
            .keys()
            .filter_map(|id| live.named::<Instances>(id))
            .flat_map(|(_, instances)| &instances.0);
        running.retain(|found| instances::is_alive(found));
        let ours = running.into_iter().map(|found| {
            instance(
                found,
                have,
                cloud.region,
                launch
                    .as_mut()
                    .map(|launch| launch.reasons(found))
                    .unwrap_or_default(),
            )
        });
        let instances = ours
            .chain(
                released
                    .filter(|found| instances::is_alive(found))
                    .map(|found| instance(found, have, cloud.region, Vec::new())),
            )
            .collect();
        let has_role = |role: &Role| found.tags.contains_key(names::role_tags(*role)[0]);
        let in_spec = (cloud.groups.get(name)).and_then(|group| session.manifest.group(group));
        let updated =
            template.filter(|(it, _)| in_spec.is_some() && it.ownership == Ownership::Ours);
        Group {
            name: found.group.clone().unwrap_or_else(|| name.clone()),
            launches: updated.and_then(|(_, it)| it.instance_tags.get(VERSION_TAG)?.parse().ok()),
            role: in_spec
                .map(|group| group.spec.role)
                .or([Role::ControlPlane, Role::Bastion]
                    .into_iter()
                    .find(has_role))
                .unwrap_or(Role::Node),
            auto_scaling_group: name.clone(),
            min_size: have.min,
            max_size: have.max,
            desired_capacity: have.desired_capacity,
            target_group_arns: have
                .target_groups
                .values()
                .filter_map(|arn| ids.id(arn))
                .map(str::to_owned)
                .collect(),
            classic_load_balancers: have.classic_balancers.iter().cloned().collect(),
            suspended_processes: have.suspended.iter().cloned().collect(),
            instances,
        }
    };
    let mut groups: Vec<Group> = live.of::<AutoScalingGroup>().map(group).collect();
    groups.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(Fleet { groups })
}

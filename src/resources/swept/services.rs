//! The load balancers that Kubernetes made for Services and Ingresses, with their target groups and security groups.

use std::rc::Rc;

use aws_sdk_ec2::types as ec2;
use futures::future::try_join_all;

use super::leftovers::{has_our_name, swept};
use super::provenance::{Doubt, MADE_FOR_TAG, evidence};
use crate::aws::{self, Listing};
use crate::error::Result;
use crate::resources::network::in_vpc::{Balancer, balancers, vpc_groups, vpc_ids};
use crate::resources::network::load_balancer::{delete_balancer, tags_of};
use crate::resources::network::{rules, security_group, target_group};
use crate::resources::tags::elb_tags;
use crate::resources::{Cx, Fields, Found, Lookup, Ownership, Reader, Ref, Resource, Tags};

/// A target group or security group with the cluster's name. AWS keeps no time of their making.
struct Part {
    id: String,
    name: String,
    vpc: String,
    doubt: Option<Doubt>,
    /// The load balancers that use it.
    users: Vec<String>,
}

/// Kubernetes's load balancers with their parts, each judged.
struct Services {
    balancers: Vec<Found>,
    target_groups: Vec<Part>,
    security_groups: Vec<Part>,
}

async fn target_groups(reader: &Reader<'_>) -> Result<Vec<Part>> {
    let request = reader.aws.elb().describe_target_groups().page_size(400);
    let (mut all, vpcs, evidence) =
        futures::try_join!(request.all(), vpc_ids(reader), evidence(reader))?;
    all.retain(|it| vpcs.contains(&aws::string(it.vpc_id())));
    let arns: Vec<String> = all
        .iter()
        .map(|it| aws::string(it.target_group_arn()))
        .collect();
    let tags = tags_of(reader, &arns).await?;
    let parts = all.into_iter().zip(arns).filter_map(|(it, id)| {
        let tags = tags
            .get(&id)
            .filter(|tags| has_our_name(reader, &id, tags))?;
        Some(Part {
            doubt: evidence.doubt(tags, it.vpc_id.as_slice(), None),
            name: it.target_group_name?,
            vpc: it.vpc_id?,
            users: it.load_balancer_arns.unwrap_or_default(),
            id,
        })
    });
    Ok(parts.collect())
}

async fn security_groups(reader: &Reader<'_>) -> Result<Vec<Part>> {
    let (groups, balancers, evidence) =
        futures::try_join!(vpc_groups(reader), balancers(reader), evidence(reader))?;
    let part = |group: &ec2::SecurityGroup| {
        let (id, tags) = (group.group_id.clone()?, aws::ec2_tags(group.tags()));
        let users = balancers.iter().filter(|it| it.uses.contains(&id));
        has_our_name(reader, &id, &tags).then(|| Part {
            id: id.clone(),
            name: aws::string(group.group_name()),
            vpc: aws::string(group.vpc_id()),
            doubt: evidence.doubt(&tags, group.vpc_id.as_slice(), None),
            users: users.map(|it| it.id.clone()).collect(),
        })
    };
    Ok(groups.iter().filter_map(part).collect())
}

async fn read_services(reader: &Reader<'_>) -> Result<Services> {
    let (balancers, mut target_groups, mut security_groups, evidence) = futures::try_join!(
        balancers(reader),
        target_groups(reader),
        security_groups(reader),
        evidence(reader)
    )?;
    let judged: Vec<(&Balancer, Option<Doubt>)> = balancers
        .iter()
        .filter(|it| has_our_name(reader, &it.id, &it.tags))
        .map(|it| (it, evidence.doubt(&it.tags, &it.uses, it.made)))
        .collect();
    let is_ours = |id: &String| {
        judged
            .iter()
            .any(|(it, doubt)| it.id == *id && doubt.is_none())
    };
    // What only our load balancers use is ours too.
    let mut vouched = Vec::new();
    for part in target_groups.iter_mut().chain(&mut security_groups) {
        let is_open = matches!(part.doubt, Some(Doubt::Lacks(_) | Doubt::Namesake(_)));
        if is_open && !part.users.is_empty() && part.users.iter().all(is_ours) {
            part.doubt = None;
            vouched.push((part.id.clone(), part.users.clone()));
        }
    }
    let found = |(it, doubt): &(&Balancer, Option<Doubt>)| {
        let targets = target_groups
            .iter()
            .filter(|group| group.users.contains(&it.id));
        let its = vouched.iter().filter(|(_, users)| users.contains(&it.id));
        let have = ServiceBalancer {
            vouched: its.map(|(id, _)| id.clone()).collect(),
            doubt: doubt.clone(),
        };
        swept(&it.name, &it.id, have)
            .using(it.uses.iter().chain(targets.map(|group| &group.id)))
            .using(evidence.witness())
    };
    Ok(Services {
        balancers: judged.iter().map(found).collect(),
        target_groups,
        security_groups,
    })
}

async fn services(reader: &Reader<'_>) -> Result<Rc<Services>> {
    reader
        .shared("services", Box::pin(read_services(reader)))
        .await
}

#[derive(Debug, Clone)]
pub struct ServiceBalancer {
    /// Its parts that nothing else shows to be ours. They are tagged before it goes, so that a rerun still knows them.
    vouched: Vec<String>,
    pub doubt: Option<Doubt>,
}

async fn tag_as_ours(cx: &Cx<'_>, id: &str) -> Result<()> {
    let tags = Tags::from([(MADE_FOR_TAG.to_owned(), cx.cluster_id.to_owned())]);
    // Through `remove`, since a part that is gone needs no tag.
    if id.starts_with("arn:") {
        let request = cx
            .aws
            .elb()
            .add_tags()
            .resource_arns(id)
            .set_tags(Some(elb_tags(&tags)));
        cx.remove("elasticloadbalancing:AddTags", || request.clone().send())
            .await
    } else {
        let request = cx
            .aws
            .ec2()
            .create_tags()
            .resources(id)
            .set_tags(Some(aws::to_ec2_tags(&tags)));
        cx.remove("ec2:CreateTags", || request.clone().send()).await
    }
}

impl Resource for ServiceBalancer {
    const LOOKUP: Lookup = Lookup::Swept;

    fn fields(&self, fields: &mut Fields) {
        fields.list("partsToTag", &self.vouched);
    }

    async fn list(reader: &Reader<'_>) -> Result<Vec<Found>> {
        Ok(services(reader).await?.balancers.clone())
    }

    async fn delete(&self, cx: &Cx<'_>) -> Result<()> {
        try_join_all(self.vouched.iter().map(|id| tag_as_ours(cx, id))).await?;
        if cx.id.starts_with("arn:") {
            return delete_balancer(cx).await;
        }
        cx.remove("elasticloadbalancing:DeleteLoadBalancer", || {
            cx.aws
                .classic_elb()
                .delete_load_balancer()
                .load_balancer_name(&cx.id)
                .send()
        })
        .await
    }
}

#[derive(Debug, Clone)]
pub struct ServiceTargetGroup {
    pub doubt: Option<Doubt>,
}

impl Resource for ServiceTargetGroup {
    const LOOKUP: Lookup = Lookup::Swept;

    fn fields(&self, _fields: &mut Fields) {}

    async fn list(reader: &Reader<'_>) -> Result<Vec<Found>> {
        let found = |part: &Part| {
            let doubt = part.doubt.clone();
            // While the VPC exists, a rerun can still find it.
            swept(&part.name, &part.id, Self { doubt }).using([&part.vpc])
        };
        Ok(services(reader)
            .await?
            .target_groups
            .iter()
            .map(found)
            .collect())
    }

    async fn delete(&self, cx: &Cx<'_>) -> Result<()> {
        target_group::delete_target_group(cx).await
    }
}

#[derive(Debug, Clone)]
pub struct ServiceSecurityGroup {
    vpc: Ref,
    pub doubt: Option<Doubt>,
}

impl Resource for ServiceSecurityGroup {
    const LOOKUP: Lookup = Lookup::Swept;

    fn fields(&self, fields: &mut Fields) {
        fields.refs("vpc", [&self.vpc]);
    }

    /// With their rules, since such groups can refer to each other and to ours.
    async fn list(reader: &Reader<'_>) -> Result<Vec<Found>> {
        let found = |part: &Part| {
            let (vpc, doubt) = (Ref::id(&part.vpc), part.doubt.clone());
            swept(&part.name, &part.id, Self { vpc, doubt })
        };
        let (ours, others): (Vec<Found>, Vec<Found>) = services(reader)
            .await?
            .security_groups
            .iter()
            .map(found)
            .partition(|found| found.ownership == Ownership::Ours);
        Ok([rules::rules_of(reader, &ours).await?, ours, others].concat())
    }

    async fn delete(&self, cx: &Cx<'_>) -> Result<()> {
        security_group::delete_group(cx).await
    }
}

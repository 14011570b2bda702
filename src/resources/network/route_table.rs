use std::collections::BTreeMap;
use std::rc::Rc;

use aws_sdk_ec2::types::{self as ec2, ResourceType, RouteOrigin};
use futures::future::try_join_all;

use crate::aws::{self, Listing};
use crate::error::{Error, Result};
use crate::resources::{Created, Cx, Diff, Fields, Found, Reader, Ref, Resource};

#[derive(Debug, Clone)]
pub struct RouteTable {
    pub vpc: Ref,
    /// Targets by IPv4 destination.
    pub routes: BTreeMap<String, Ref>,
}

pub async fn our_route_tables(reader: &Reader<'_>) -> Result<Rc<Vec<ec2::RouteTable>>> {
    let request = reader
        .aws
        .ec2()
        .describe_route_tables()
        .filters(reader.our_tag());
    reader.shared("route tables", request.all()).await
}

pub fn is_main(table: &ec2::RouteTable) -> bool {
    table
        .associations()
        .iter()
        .any(|association| association.main() == Some(true))
}

pub fn is_associated(subnet: &ec2::Subnet, table: &ec2::RouteTable) -> bool {
    let mut associations = table.associations().iter();
    associations.any(|it| it.subnet_id() == subnet.subnet_id())
}

/// The table that routes a subnet: the one that it is associated with, else its VPC's main one.
pub fn table_of<'a>(
    subnet: &ec2::Subnet,
    tables: &'a [ec2::RouteTable],
) -> Option<&'a ec2::RouteTable> {
    let main = || {
        tables
            .iter()
            .find(|table| is_main(table) && table.vpc_id() == subnet.vpc_id())
    };
    let associated = tables.iter().find(|table| is_associated(subnet, table));
    associated.or_else(main)
}

fn route(reader: &Reader<'_>, route: &ec2::Route) -> Option<(String, Ref)> {
    let is_static = route.origin() != Some(&RouteOrigin::EnableVgwRoutePropagation)
        && route.gateway_id() != Some("local");
    let targets = [
        route.nat_gateway_id(),
        route.transit_gateway_id(),
        route.vpc_peering_connection_id(),
        route.gateway_id(),
        route.carrier_gateway_id(),
        route.local_gateway_id(),
        route.core_network_arn(),
        // An attached interface is reported with its instance, whichever was asked for.
        route
            .network_interface_id()
            .filter(|id| reader.borrowed.contains(*id)),
        route.instance_id(),
        route.network_interface_id(),
    ];
    is_static.then_some((
        route.destination_cidr_block()?.to_owned(),
        Ref::found(targets.into_iter().flatten().next()),
    ))
}

/// `CreateRoute` and `ReplaceRoute` have one parameter for each kind of target.
macro_rules! aimed {
    ($request:expr, $target:expr) => {
        match $target.split('-').next() {
            Some("nat") => $request.nat_gateway_id($target),
            Some("tgw") => $request.transit_gateway_id($target),
            Some("pcx") => $request.vpc_peering_connection_id($target),
            Some("i") => $request.instance_id($target),
            Some("eni") => $request.network_interface_id($target),
            Some("igw" | "vgw") => $request.gateway_id($target),
            _ => {
                return Err(Error::new(format!(
                    "{} cannot be a route's target",
                    $target
                )))
            }
        }
    };
}

pub async fn delete_route(cx: &Cx<'_>, table: &str, destination: &str) -> Result<()> {
    cx.remove("ec2:DeleteRoute", || {
        cx.aws
            .ec2()
            .delete_route()
            .route_table_id(table)
            .destination_cidr_block(destination)
            .send()
    })
    .await
}

impl Resource for RouteTable {
    fn fields(&self, fields: &mut Fields) {
        let Self { vpc, routes } = self;
        fields.refs("vpc", [vpc]).immutable();
        for (destination, target) in routes {
            fields.ref_entry("route", destination, target);
        }
    }

    async fn list(reader: &Reader<'_>) -> Result<Vec<Found>> {
        let found = |table: &ec2::RouteTable| {
            let routes = table
                .routes()
                .iter()
                .filter_map(|it| route(reader, it))
                .collect();
            reader.ec2_found(
                table.route_table_id(),
                table.tags(),
                Self {
                    vpc: Ref::found(table.vpc_id()),
                    routes,
                },
            )
        };
        Ok(our_route_tables(reader).await?.iter().map(found).collect())
    }

    async fn create(&self, cx: &Cx<'_>) -> Result<Created<Self>> {
        let request = cx
            .aws
            .ec2()
            .create_route_table()
            .client_token(aws::client_token())
            .vpc_id(cx.id_of(&self.vpc)?)
            .tag_specifications(cx.ec2_tags(ResourceType::RouteTable));
        let made = cx
            .call("ec2:CreateRouteTable", || request.clone().send())
            .await?;
        Created::new(
            made.route_table().and_then(|table| table.route_table_id()),
            Self {
                vpc: self.vpc.clone(),
                routes: BTreeMap::new(),
            },
        )
    }

    async fn update(&self, have: &Self, diff: &Diff, cx: &Cx<'_>) -> Result<()> {
        let set = async |destination: String| {
            let target = &cx.id_of(&self.routes[&destination])?;
            if have.routes.contains_key(&destination) {
                let request = cx
                    .aws
                    .ec2()
                    .replace_route()
                    .route_table_id(&cx.id)
                    .destination_cidr_block(destination);
                let request = aimed!(request, target);
                cx.ensure("ec2:ReplaceRoute", &[], || request.clone().send())
                    .await
            } else {
                let request = cx
                    .aws
                    .ec2()
                    .create_route()
                    .route_table_id(&cx.id)
                    .destination_cidr_block(destination);
                let request = aimed!(request, target);
                cx.ensure("ec2:CreateRoute", &["RouteAlreadyExists"], || {
                    request.clone().send()
                })
                .await
            }
        };
        try_join_all(diff.set("route").into_iter().map(set)).await?;
        try_join_all(
            diff.removed("route")
                .iter()
                .map(|destination| delete_route(cx, &cx.id, destination)),
        )
        .await?;
        Ok(())
    }

    /// Our subnets have left it by now. Anyone else's association is theirs to undo, so it blocks.
    async fn delete(&self, cx: &Cx<'_>) -> Result<()> {
        cx.remove("ec2:DeleteRouteTable", || {
            cx.aws
                .ec2()
                .delete_route_table()
                .route_table_id(&cx.id)
                .send()
        })
        .await
    }
}

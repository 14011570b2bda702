//! The kinds of resource. Each is one struct, for both what is wanted and what was found.

mod context;
mod envelope;
mod fields;
mod holders;
mod in_vpc;
mod inventory;
mod provenance;
mod reference;
mod strangers;
mod tags;
mod watch;

pub mod address;
pub mod auto_scaling_group;
pub mod bucket;
pub mod dns;
pub mod event_rule;
pub mod external_records;
pub mod group_parts;
pub mod instance_profile;
pub mod instances;
pub mod internet_gateway;
pub mod issuer;
pub mod key_pair;
pub mod launch_template;
pub mod leftovers;
pub mod load_balancer;
pub mod mixed_instances;
pub mod nat_gateway;
pub mod objects;
pub mod planted;
pub mod queue;
pub mod role;
pub mod route_table;
pub mod rules;
pub mod s3_endpoint;
pub mod security_group;
pub mod services;
pub mod subnet;
pub mod subnet_tags;
pub mod target_group;
pub mod volume;
pub mod vpc;

use futures::FutureExt;
use futures::future::LocalBoxFuture;

use crate::error::{Error, Result};

pub use context::{Cloud, Cx, Reader};
pub use envelope::{Desired, Found, Ownership, Wanted, has_role, is_standard_tag};
pub use fields::{Diff, FieldChange, Fields};
pub use holders::{Holder, can_be_held, holders};
pub use inventory::Inventory;
pub use reference::{Ids, Key, Output, Outputs, Ref, Text};
pub use strangers::volumes_of;
pub use tags::{Tagger, Tags, retag};

/// What a create call made: its id, and the fields that it already has.
pub struct Created<R> {
    pub id: String,
    pub have: R,
    pub outputs: Outputs,
}

impl<R> Created<R> {
    fn new(id: Option<&str>, have: R) -> Result<Self> {
        let id = id.ok_or_else(|| Error::new("AWS's reply has no id"))?;
        Ok(Self {
            id: id.to_owned(),
            have,
            outputs: Outputs::new(),
        })
    }
}

/// How a kind's resources are found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lookup {
    /// By our tags, or under a path that holds the cluster's id.
    Listed,
    /// By the names that the spec gives and those that the state remembers.
    Named,
    /// Made by Kubernetes or AWS, and read only when the cluster is deleted.
    Swept,
}

pub trait Resource: Clone + Into<Any> {
    const LOOKUP: Lookup = Lookup::Listed;
    const TAGGER: Tagger = Tagger::Ec2;

    fn fields(&self, fields: &mut Fields);

    fn described(&self) -> Fields {
        let mut fields = Fields::default();
        self.fields(&mut fields);
        fields
    }

    async fn list(reader: &Reader<'_>) -> Result<Vec<Found>>;

    /// Makes the one tagged call. `update` then does the rest, so that a crash in between is ordinary drift.
    async fn create(&self, _cx: &Cx<'_>) -> Result<Created<Self>> {
        Err(Error::new("this kind is only ever deleted"))
    }

    /// Changes everything but tags. Kinds whose fields are all immutable have nothing to do.
    async fn update(&self, _have: &Self, _diff: &Diff, _cx: &Cx<'_>) -> Result<()> {
        Ok(())
    }

    async fn delete(&self, cx: &Cx<'_>) -> Result<()>;
}

/// A kind's struct, as one case of [`Any`].
pub trait Variant {
    const KIND: Kind;
    fn of(any: &Any) -> Option<&Self>;
}

/// Apart from [`Kind::list`], whose stack frame would otherwise hold every kind's future at once in a debug build.
fn boxed_list<'a, R: Resource + 'a>(reader: &'a Reader) -> LocalBoxFuture<'a, Result<Vec<Found>>> {
    R::list(reader).boxed_local()
}

macro_rules! kinds {
    ($($module:ident::$kind:ident $label:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind { $($kind,)* }

        #[derive(Debug, Clone)]
        pub enum Any { $($kind(Box<$module::$kind>),)* }

        $(impl From<$module::$kind> for Any {
            fn from(resource: $module::$kind) -> Self { Self::$kind(Box::new(resource)) }
        }

        impl Variant for $module::$kind {
            const KIND: Kind = Kind::$kind;
            fn of(any: &Any) -> Option<&Self> {
                if let Any::$kind(resource) = any { Some(resource) } else { None }
            }
        })*

        impl Kind {
            pub const ALL: &[Kind] = &[$(Kind::$kind,)*];

            /// The name in plans and in the state.
            pub fn label(self) -> &'static str {
                match self { $(Self::$kind => $label,)* }
            }

            pub fn lookup(self) -> Lookup {
                match self { $(Self::$kind => $module::$kind::LOOKUP,)* }
            }

            pub fn tagger(self) -> Tagger {
                match self { $(Self::$kind => $module::$kind::TAGGER,)* }
            }

            pub fn list<'a>(self, reader: &'a Reader) -> LocalBoxFuture<'a, Result<Vec<Found>>> {
                match self { $(Self::$kind => boxed_list::<$module::$kind>(reader),)* }
            }
        }

        impl Any {
            pub fn kind(&self) -> Kind {
                match self { $(Self::$kind(_) => Kind::$kind,)* }
            }

            pub fn fields(&self) -> Fields {
                match self { $(Self::$kind(resource) => resource.described(),)* }
            }

            pub fn create<'a>(&'a self, cx: &'a Cx) -> LocalBoxFuture<'a, Result<Created<Any>>> {
                match self { $(Self::$kind(resource) => async {
                    resource.create(cx).await.map(|made| Created { id: made.id, have: made.have.into(), outputs: made.outputs })
                }.boxed_local(),)* }
            }

            pub fn update<'a>(&'a self, have: &'a Any, diff: &'a Diff, cx: &'a Cx) -> LocalBoxFuture<'a, Result<()>> {
                match (self, have) {
                    $((Self::$kind(want), Self::$kind(have)) => want.update(have, diff, cx).boxed_local(),)*
                    _ => unreachable!("resources are matched by a key that holds their kind"),
                }
            }

            pub fn delete<'a>(&'a self, cx: &'a Cx) -> LocalBoxFuture<'a, Result<()>> {
                match self { $(Self::$kind(resource) => resource.delete(cx).boxed_local(),)* }
            }
        }
    };
}

// In the order in which plans show them.
kinds! {
    vpc::Vpc "vpc",
    vpc::VpcCidr "vpc-cidr",
    internet_gateway::InternetGateway "internet-gateway",
    route_table::RouteTable "route-table",
    subnet::Subnet "subnet",
    subnet_tags::SubnetTags "subnet-tags",
    address::Address "elastic-ip",
    nat_gateway::NatGateway "nat-gateway",
    s3_endpoint::S3Endpoint "s3-endpoint",
    security_group::SecurityGroup "security-group",
    rules::Rules "security-group-rules",
    role::Role "iam-role",
    instance_profile::InstanceProfile "instance-profile",
    issuer::OidcProvider "oidc-provider",
    issuer::IssuerDocument "issuer-document",
    key_pair::KeyPair "ssh-key",
    target_group::TargetGroup "target-group",
    load_balancer::LoadBalancer "load-balancer",
    dns::DnsRecord "dns-record",
    dns::ZoneLink "dns-zone-link",
    queue::Queue "queue",
    event_rule::EventRule "event-rule",
    bucket::NodeBucket "bucket",
    objects::ClusterKeys "cluster-keys",
    objects::Object "object",
    objects::NodeConfig "node-config",
    objects::NodeFiles "node-files",
    volume::Volume "etcd-volume",
    launch_template::LaunchTemplate "launch-template",
    auto_scaling_group::AutoScalingGroup "auto-scaling-group",
    group_parts::LifecycleHook "lifecycle-hook",
    group_parts::WarmPool "warm-pool",
    instances::Instances "instances",
    external_records::ExternalRecord "external-dns-record",
    services::ServiceBalancer "service-load-balancer",
    services::ServiceTargetGroup "service-target-group",
    services::ServiceSecurityGroup "service-security-group",
    planted::PlantedEndpoint "aws-managed-endpoint",
    planted::PlantedGroup "aws-managed-security-group",
    leftovers::PodInterface "pod-interface",
    leftovers::PodRoute "pod-route",
    leftovers::DataVolume "data-volume",
}

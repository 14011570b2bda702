//! The kinds of resource. Each is one struct, for both what is wanted and what was found.

mod context;
mod envelope;
mod fields;
mod holders;
mod inventory;
mod reference;
mod strangers;
mod tags;
mod watch;

pub mod compute;
pub mod events;
pub mod iam;
pub mod network;
pub mod storage;
pub mod swept;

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
    ($($area:ident::$module:ident::$kind:ident $label:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind { $($kind,)* }

        #[derive(Debug, Clone)]
        pub enum Any { $($kind(Box<$area::$module::$kind>),)* }

        $(impl From<$area::$module::$kind> for Any {
            fn from(resource: $area::$module::$kind) -> Self { Self::$kind(Box::new(resource)) }
        }

        impl Variant for $area::$module::$kind {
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
                match self { $(Self::$kind => $area::$module::$kind::LOOKUP,)* }
            }

            pub fn tagger(self) -> Tagger {
                match self { $(Self::$kind => $area::$module::$kind::TAGGER,)* }
            }

            pub fn list<'a>(self, reader: &'a Reader) -> LocalBoxFuture<'a, Result<Vec<Found>>> {
                match self { $(Self::$kind => boxed_list::<$area::$module::$kind>(reader),)* }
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
    network::vpc::Vpc "vpc",
    network::vpc::VpcCidr "vpc-cidr",
    network::internet_gateway::InternetGateway "internet-gateway",
    network::route_table::RouteTable "route-table",
    network::subnet::Subnet "subnet",
    network::subnet_tags::SubnetTags "subnet-tags",
    network::address::Address "elastic-ip",
    network::nat_gateway::NatGateway "nat-gateway",
    network::s3_endpoint::S3Endpoint "s3-endpoint",
    network::security_group::SecurityGroup "security-group",
    network::rules::Rules "security-group-rules",
    iam::role::Role "iam-role",
    iam::instance_profile::InstanceProfile "instance-profile",
    iam::issuer::OidcProvider "oidc-provider",
    iam::issuer::IssuerDocument "issuer-document",
    compute::key_pair::KeyPair "ssh-key",
    network::target_group::TargetGroup "target-group",
    network::load_balancer::LoadBalancer "load-balancer",
    network::dns::DnsRecord "dns-record",
    network::dns::ZoneLink "dns-zone-link",
    events::queue::Queue "queue",
    events::event_rule::EventRule "event-rule",
    storage::bucket::NodeBucket "bucket",
    storage::objects::ClusterKeys "cluster-keys",
    storage::objects::Object "object",
    storage::objects::NodeConfig "node-config",
    storage::objects::NodeFiles "node-files",
    storage::volume::Volume "etcd-volume",
    compute::launch_template::LaunchTemplate "launch-template",
    compute::auto_scaling_group::AutoScalingGroup "auto-scaling-group",
    compute::group_parts::LifecycleHook "lifecycle-hook",
    compute::group_parts::WarmPool "warm-pool",
    compute::instances::Instances "instances",
    swept::external_records::ExternalRecord "external-dns-record",
    swept::services::ServiceBalancer "service-load-balancer",
    swept::services::ServiceTargetGroup "service-target-group",
    swept::services::ServiceSecurityGroup "service-security-group",
    swept::planted::PlantedEndpoint "aws-managed-endpoint",
    swept::planted::PlantedGroup "aws-managed-security-group",
    swept::leftovers::PodInterface "pod-interface",
    swept::leftovers::PodRoute "pod-route",
    swept::leftovers::DataVolume "data-volume",
}

//! Asks AWS, before the first write, whether what a plan adds can work.
//!
//! A check makes no call unless the plan adds something that it covers. It refuses only what is
//! sure to fail, and otherwise warns. One that cannot be made is noted and skipped.

mod account;
mod actions;
mod caller;
mod groups;
mod images;
mod names;
mod node_access;
mod node_bucket;
mod quotas;
mod references;
mod resource_policy;
mod room;
mod routes;
mod simulation;
mod vcpus;

use std::collections::BTreeMap;
use std::time::Duration;

use aws_config::SdkConfig;
use futures::FutureExt;
use futures::future::{LocalBoxFuture, join_all, try_join_all};

use crate::aws::{Aws, Bucket};
use crate::cluster::names::{Identity, NodeStore};
use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::resources::network::load_balancer::{LoadBalancer, Placement};
use crate::resources::{Found, Inventory, Key, Kind, Ref, Variant};
use crate::spec::{self, Manifest};

pub use node_bucket::Obstacle;

/// A service that cannot be reached from here must not hold the plan up for long.
const PATIENCE: Duration = Duration::from_secs(45);

pub struct Preflight<'a> {
    pub aws: &'a Aws,
    pub manifest: &'a Manifest,
    pub identity: &'a Identity,
    pub store: &'a NodeStore,
    pub plan: &'a Plan,
    pub live: &'a Inventory,
    /// A dry run may have credentials that only read.
    pub is_applying: bool,
}

#[derive(Debug)]
struct Finding {
    problem: String,
    way_out: String,
    is_certain: bool,
}

impl Finding {
    fn new(problem: impl Into<String>, way_out: impl Into<String>) -> Self {
        Self {
            problem: problem.into(),
            way_out: way_out.into(),
            is_certain: true,
        }
    }

    fn certain_if(self, is_certain: bool) -> Self {
        Self { is_certain, ..self }
    }
}

type Findings = Result<Vec<Finding>>;

/// What is checked, and the check.
type Check<'a> = (&'static str, LocalBoxFuture<'a, Findings>);

fn check<'a>(subject: &'static str, work: impl Future<Output = Findings> + 'a) -> Check<'a> {
    (subject, work.boxed_local())
}

/// Judges all of these at once.
async fn each<T, F: Future<Output = Result<Option<Finding>>>>(
    items: impl IntoIterator<Item = T>,
    judge: impl FnMut(T) -> F,
) -> Findings {
    let findings = try_join_all(items.into_iter().map(judge)).await?;
    Ok(findings.into_iter().flatten().collect())
}

/// A resource that the plan creates or updates.
struct Changed<'a, R> {
    name: &'a str,
    want: &'a R,
    have: Option<&'a R>,
}

impl<'a> Preflight<'a> {
    /// The refusals as one error, or else the notes for the plan. `bucket` is the node store's.
    pub async fn run(&self, config: &SdkConfig, bucket: &Bucket) -> Result<Vec<String>> {
        let mut checks = vec![check(
            "`configBase`",
            node_bucket::check(self, config, bucket),
        )];
        checks.extend(references::checks(self));
        checks.extend(account::checks(self));
        checks.extend(names::checks(self));
        checks.extend([
            check("the images", images::check(self)),
            check("borrowed subnets' routes", routes::check_tables(self)),
            check("borrowed subnets' ACLs", routes::check_acls(self)),
            check("the room in subnets", room::check(self)),
            check("the quotas of vCPUs", vcpus::check(self)),
        ]);
        checks.extend(quotas::checks(self));
        checks.extend(node_access::checks(self));
        checks.push(check("your permissions", caller::check(self)));
        let outcomes = checks.into_iter().map(async |(subject, work)| {
            let late = |_| Err(Error::new("AWS did not answer in time"));
            let outcome = tokio::time::timeout(PATIENCE, work).await;
            (subject, outcome.unwrap_or_else(late))
        });

        let mut findings = Vec::from_iter(groups::crowded_etcd_zone(self));
        let mut skipped: BTreeMap<String, Vec<&str>> = BTreeMap::new();
        for (subject, outcome) in join_all(outcomes).await {
            match outcome {
                Ok(found) => findings.extend(found),
                Err(error) => skipped.entry(brief(&error)).or_default().push(subject),
            }
        }
        let (refusals, warnings): (Vec<_>, Vec<_>) =
            findings.into_iter().partition(|finding| finding.is_certain);
        let refusals = refusals.into_iter();
        let errors = refusals.map(|it| Error::new(it.problem).hint(it.way_out));
        if let Some(error) = Error::of_all(errors.collect()) {
            return Err(error);
        }
        let warnings = warnings.into_iter();
        let warnings = warnings.map(|it| format!("Warning: {}; {}.", it.problem, it.way_out));
        let skipped = skipped
            .into_iter()
            .map(|(why, subjects)| format!("Not checked: {} ({why}).", subjects.join(", ")));
        Ok(warnings.chain(skipped).collect())
    }

    fn changed<R: Variant + 'a>(&self) -> impl Iterator<Item = Changed<'a, R>> + use<'a, R> {
        self.plan.changes.iter().filter_map(|change| {
            Some(Changed {
                name: &change.key().name,
                want: R::of(&change.wanted()?.resource)?,
                have: change.found().and_then(Found::get),
            })
        })
    }

    fn created<R: Variant + 'a>(&self) -> impl Iterator<Item = Changed<'a, R>> + use<'a, R> {
        self.changed().filter(|changed| changed.have.is_none())
    }

    /// The places that load balancers gain.
    fn new_placements(&self) -> Vec<(&'a LoadBalancer, &'a Placement)> {
        let of = |it: Changed<'a, LoadBalancer>| {
            let is_new = move |zone| {
                it.have
                    .is_none_or(|have| !have.placements.contains_key(zone))
            };
            let placements = it.want.placements.iter();
            placements.filter_map(move |(zone, place)| is_new(zone).then_some((it.want, place)))
        };
        self.changed().flat_map(of).collect()
    }

    /// None if the plan makes it.
    fn vpc(&self) -> Option<&'a str> {
        let own = || self.live.get(&Key::new(Kind::Vpc, &self.manifest.name));
        let borrowed = self.manifest.cluster.network_id.as_deref();
        borrowed.or_else(|| Some(&own()?.id))
    }

    /// The spec's subnet that a wanted resource refers to.
    fn subnet(&self, reference: &Ref) -> Option<&'a spec::Subnet> {
        let mut all = self.manifest.cluster.subnets.iter();
        all.find(|subnet| match reference {
            Ref::Id(id) => subnet.id.as_ref() == Some(id),
            Ref::Ours(key) => key.name == format!("{}.{}", subnet.name, self.manifest.name),
        })
    }
}

/// The call and its error code, without AWS's long message.
fn brief(error: &Error) -> String {
    match (error.message().split_once(": "), error.code()) {
        (Some((action, _)), Some(code)) => format!("{action}: {code}"),
        _ => error.message().to_owned(),
    }
}

/// Runs a listing for as many values as it takes, and not at all for none.
async fn in_chunks<T>(
    values: impl IntoIterator<Item = impl Into<String>>,
    size: usize,
    list: impl AsyncFn(Vec<String>) -> Result<Vec<T>>,
) -> Result<Vec<T>> {
    let mut values: Vec<String> = values.into_iter().map(Into::into).collect();
    values.sort();
    values.dedup();
    let listings = values.chunks(size).map(|chunk| list(chunk.to_vec()));
    let listed = try_join_all(listings).await?;
    Ok(listed.into_iter().flatten().collect())
}

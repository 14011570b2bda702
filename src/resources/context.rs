//! What a kind is given to read and to write with.

use std::any::Any as AnyType;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;
use std::time::Duration;

use aws_config::SdkConfig;
use aws_sdk_ec2::types::{Filter, ResourceType, TagSpecification};
use ipnet::Ipv4Net;
use tokio::sync::{OnceCell, SetOnce};

use super::watch::Watches;
use super::{Found, Ids, Key, Kind, Output, Ownership, Ref, Tags, Text};
use crate::aws::{self, Aws, Bucket, During, Pacer, Retry};
use crate::cluster::names::{self, GROUP_TAG, ID_TAG, NAME_TAG, NodeStore};
use crate::error::{Context, Error, Result};

/// One cluster's part of an account.
pub struct Cloud<'a> {
    pub aws: &'a Aws,
    pub config: &'a SdkConfig,
    pub cluster: &'a str,
    pub cluster_id: &'a str,
    pub region: &'a str,
    /// The spec's `cloudLabels`.
    pub labels: &'a Tags,
    /// Ids that the spec names. What they name is never ours to change, whatever its tags say.
    pub borrowed: BTreeSet<String>,
    pub borrowed_vpc: Option<&'a str>,
    /// The spec's instance groups, by the logical name of their resources.
    pub groups: BTreeMap<String, &'a str>,
    /// The range for which the cloud controller writes routes, if it does.
    pub routed_pod_range: Option<Ipv4Net>,
    pub node_store: NodeStore,
    pub node_bucket: Bucket,
    pub pacer: Pacer,
    /// How long to wait for AWS to finish with something.
    pub patience: Duration,
    /// A teardown goes on without a node store whose bucket is gone.
    pub is_teardown: bool,
    /// Once set, no further call is made.
    pub halted: SetOnce<()>,
    pub watches: Watches,
}

impl Cloud<'_> {
    /// The code of the error that ends a step after a halt.
    pub const HALTED: &'static str = "Halted";

    /// The name of the bucket that a cluster makes when it is given none.
    pub fn own_bucket_name(cluster_id: &str) -> String {
        format!("kedger-{cluster_id}")
    }

    pub fn has_own_bucket(&self) -> bool {
        self.node_store.bucket == Self::own_bucket_name(self.cluster_id)
    }

    pub fn our_tag(&self) -> Filter {
        aws::filter(format!("tag:{ID_TAG}"), [self.cluster_id])
    }

    /// The tags of a security group's rule or a load balancer's listener.
    pub fn part_tags(&self) -> Tags {
        let mut tags = self.labels.clone();
        tags.insert(ID_TAG.to_owned(), self.cluster_id.to_owned());
        tags
    }

    pub fn ownership(&self, id: &str, tags: &Tags) -> Ownership {
        if tags
            .get(ID_TAG)
            .is_none_or(|owner| owner != self.cluster_id)
        {
            Ownership::Foreign
        } else if self.borrowed.contains(id)
            || tags
                .get(&names::cluster_tag(self.cluster))
                .is_some_and(|value| value == "shared")
        {
            Ownership::Released
        } else {
            Ownership::Ours
        }
    }

    /// Our own tag counts first, since kops's can be overwritten by a tool that manages tags.
    pub fn group_of(&self, tags: &Tags) -> Option<String> {
        let in_spec = tags.get(NAME_TAG).and_then(|name| self.groups.get(name));
        in_spec
            .map(|group| (*group).to_owned())
            .or_else(|| tags.get(GROUP_TAG).cloned())
    }

    pub fn check_not_halted(&self) -> Result<()> {
        if self.halted.initialized() {
            Err(Error::new("stopped").with_code(Self::HALTED))
        } else {
            Ok(())
        }
    }

    pub fn iam_path(&self) -> String {
        format!("/kedger/{}/", self.cluster_id)
    }
}

/// One reading of AWS. Kinds that need the same listing share it.
pub struct Reader<'a> {
    cloud: &'a Cloud<'a>,
    wanted: RefCell<BTreeSet<Key>>,
    remembered: BTreeSet<Key>,
    listings: RefCell<HashMap<&'static str, Rc<dyn AnyType>>>,
}

impl<'a> std::ops::Deref for Reader<'a> {
    type Target = Cloud<'a>;

    fn deref(&self) -> &Self::Target {
        self.cloud
    }
}

impl<'a> Reader<'a> {
    pub fn new(cloud: &'a Cloud<'a>, remembered: BTreeSet<Key>) -> Self {
        Self {
            cloud,
            wanted: RefCell::default(),
            remembered,
            listings: RefCell::default(),
        }
    }

    /// Adds to what the kinds that are looked up by name look for.
    pub fn look_for(&self, keys: impl IntoIterator<Item = Key>) {
        self.wanted.borrow_mut().extend(keys);
    }

    pub fn names(&self, kind: Kind) -> Vec<String> {
        let wanted = self.wanted.borrow();
        wanted
            .union(&self.remembered)
            .filter(|key| key.kind == kind)
            .map(|key| key.name.clone())
            .collect()
    }

    pub fn wants(&self, kind: Kind) -> bool {
        self.wanted.borrow().iter().any(|key| key.kind == kind)
    }

    pub fn wants_named(&self, kind: Kind, name: &str) -> bool {
        let wanted = self.wanted.borrow();
        wanted
            .iter()
            .any(|key| key.kind == kind && key.name == name)
    }

    /// Runs a listing once, however many kinds ask for it.
    pub async fn shared<T: 'static>(
        &self,
        name: &'static str,
        list: impl Future<Output = Result<T>>,
    ) -> Result<Rc<T>> {
        let new = || Rc::new(OnceCell::<Result<Rc<T>>>::new()) as Rc<dyn AnyType>;
        let cell = self
            .listings
            .borrow_mut()
            .entry(name)
            .or_insert_with(new)
            .clone();
        let cell: Rc<OnceCell<Result<Rc<T>>>> =
            cell.downcast().expect("a listing's name fixes its type");
        cell.get_or_init(|| async { Box::pin(list).await.map(Rc::new) })
            .await
            .clone()
    }

    pub fn ec2_found(
        &self,
        id: Option<&str>,
        tags: &[aws_sdk_ec2::types::Tag],
        resource: impl Into<super::Any>,
    ) -> Found {
        Found::tagged(self, id, aws::ec2_tags(tags), resource)
    }
}

/// One step of an apply.
pub struct Cx<'a> {
    pub cloud: &'a Cloud<'a>,
    pub ids: &'a RefCell<Ids>,
    pub key: &'a Key,
    pub tags: &'a Tags,
    /// The resource's id, once it has one.
    pub id: String,
    pub retry: Retry,
}

impl<'a> std::ops::Deref for Cx<'a> {
    type Target = Cloud<'a>;

    fn deref(&self) -> &Self::Target {
        self.cloud
    }
}

impl Cx<'_> {
    /// The same step, for the resource with this id.
    pub fn on(&self, id: &str) -> Self {
        Self {
            id: id.to_owned(),
            ..*self
        }
    }

    /// The same step, for a call in which "not found" is an answer.
    pub fn settled(&self) -> Self {
        Self {
            retry: Retry::Settled,
            ..self.on(&self.id)
        }
    }

    pub fn name(&self) -> &str {
        &self.key.name
    }

    pub fn id_of(&self, to: &Ref) -> Result<String> {
        self.ids
            .borrow()
            .id(to)
            .map(str::to_owned)
            .context(format_args!("{to:?} has no id yet"))
    }

    pub fn ids_of<'r>(&self, refs: impl IntoIterator<Item = &'r Ref>) -> Result<Vec<String>> {
        refs.into_iter().map(|to| self.id_of(to)).collect()
    }

    pub fn resolve(&self, text: &Text) -> Result<String> {
        text.resolve(&self.ids.borrow())
            .context("a value that it holds is still unknown")
    }

    pub fn publish(&self, output: Output, value: String) {
        self.ids
            .borrow_mut()
            .set_output(self.key, output, Some(value));
    }

    pub fn ec2_tags(&self, resource: ResourceType) -> TagSpecification {
        TagSpecification::builder()
            .resource_type(resource)
            .set_tags(Some(aws::to_ec2_tags(self.tags)))
            .build()
    }

    /// Makes a call, paced, and again while its error is one that passes.
    pub async fn call<T, R: During<T>, F: Future<Output = R>>(
        &self,
        action: &'static str,
        send: impl Fn() -> F,
    ) -> Result<T> {
        let mut waiting = crate::wait::Wait::backing_off();
        loop {
            tokio::select! {
                () = self.pacer.admit(action) => {}
                _ = self.halted.wait() => {}
            }
            self.check_not_halted()?;
            let error = match Box::pin(send()).await.during(action) {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            // What the spec names by id is not about to appear.
            let is_misnamed = aws::is_not_found(&error)
                && self.borrowed.iter().any(|id| error.message().contains(id));
            if is_misnamed
                || !waiting
                    .pause_within(self.retry.allowance(&error, self.patience))
                    .await
            {
                return Err(error);
            }
        }
    }

    /// A call whose reply does not matter, and for which these codes mean that it is already done.
    pub async fn ensure<T, R: During<T>, F: Future<Output = R>>(
        &self,
        action: &'static str,
        done: &[&str],
        send: impl Fn() -> F,
    ) -> Result<()> {
        match self.call(action, send).await {
            Err(error) if !done.iter().any(|code| error.has_code(code)) => Err(error),
            _ => Ok(()),
        }
    }

    /// A call that removes something. If that is already gone, so much the better.
    pub async fn remove<T, R: During<T>, F: Future<Output = R>>(
        &self,
        action: &'static str,
        send: impl Fn() -> F,
    ) -> Result<()> {
        let reply = self
            .call(action, || async {
                aws::absent(send().await.during(action))
            })
            .await;
        reply.map(drop)
    }

    /// Asks until there is an answer.
    pub async fn wait_for<T>(
        &self,
        what: &str,
        probe: impl AsyncFn() -> Result<Option<T>>,
    ) -> Result<T> {
        let mut waiting = crate::wait::Wait::backing_off();
        loop {
            self.check_not_halted()?;
            if let Some(answer) = probe().await? {
                return Ok(answer);
            }
            if !waiting.pause_within(self.patience).await {
                let waited = humantime::format_duration(self.patience);
                return Err(Error::new(format!("waited {waited} for {what}"))
                    .hint("Run the same command again to go on waiting."));
            }
        }
    }
}

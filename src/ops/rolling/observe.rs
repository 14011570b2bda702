//! Reads AWS and Kubernetes together, again and again.

use std::collections::BTreeSet;

use futures::future::try_join_all;

use super::Request;
use crate::cluster::Role;
use crate::cluster::fleet::Fleet;
use crate::error::{Error, Result};
use crate::kube::{Kube, NODES, PODS, Pod, SYSTEM_NAMESPACE, Survey, is_transient, pods_in};
use crate::ops::{self, Session};

pub struct Observer<'a> {
    session: &'a Session,
    /// None if the roll does without the API.
    pub kube: Option<Kube>,
    /// Where critical pods live, once known. Listing every pod on each look would strain a large cluster.
    namespaces: Option<BTreeSet<String>>,
}

pub enum Observation {
    Whole(Survey),
    /// The API did not answer, as when its only member is being replaced.
    ApiAway(Survey, Error),
}

impl<'a> Observer<'a> {
    pub async fn new(session: &'a Session, request: &Request) -> Result<Self> {
        let has_nodes = session.manifest.groups.iter().any(|group| {
            group.spec.role != Role::Bastion && request.scope.includes(&group.name, group.spec.role)
        });
        let kube = match has_nodes && !request.options.cloud_only {
            true => Some(request.options.access.connect(session).await?),
            false => None,
        };
        Ok(Self {
            session,
            kube,
            namespaces: None,
        })
    }

    /// `correct` may amend the fleet with what AWS has been told but does not show yet.
    pub async fn look(&mut self, correct: impl FnOnce(&mut Fleet)) -> Result<Observation> {
        let from_api = async {
            let Some(kube) = &self.kube else {
                return Ok((Vec::new(), Vec::new()));
            };
            let paths = match &self.namespaces {
                Some(known) => known.iter().map(|namespace| pods_in(namespace)).collect(),
                None => vec![PODS.to_owned()],
            };
            let pods = try_join_all(paths.iter().map(|path| kube.list::<Pod>(path)));
            tokio::try_join!(kube.list(NODES), pods)
        };
        let (fleet, from_api) = tokio::join!(ops::fleet::read(self.session), from_api);
        let mut fleet = fleet?;
        correct(&mut fleet);
        let (nodes, pods) = match from_api {
            Ok(answer) => answer,
            Err(error) if is_transient(&error) => {
                return Ok(Observation::ApiAway(Survey::of_aws_alone(fleet), error));
            }
            Err(error) => return Err(error),
        };
        let pods: Vec<Pod> = pods
            .into_iter()
            .flatten()
            .filter(Pod::is_critical)
            .collect();
        self.namespaces.get_or_insert_with(|| {
            let found = pods.iter().map(|pod| pod.metadata.namespace.clone());
            found.chain([SYSTEM_NAMESPACE.to_owned()]).collect()
        });
        let region = self.session.manifest.region();
        Ok(Observation::Whole(Survey::new(fleet, region, nodes, pods)))
    }
}

//! Reads AWS and Kubernetes together, again and again.

use std::collections::BTreeSet;

use futures::future::try_join_all;

use crate::cluster::Role;
use crate::cluster::fleet::Fleet;
use crate::error::{Error, Result};
use crate::kube::{Kube, SYSTEM_NAMESPACE, Survey, is_transient};
use crate::ops::{Session, api, fleet};
use crate::roll::request::Request;

pub struct Observer<'a> {
    session: &'a Session,
    /// None if the roll does without the API.
    pub kube: Option<Kube>,
    /// Where critical pods live, once known. Listing every pod on each look would strain a large cluster.
    namespaces: Option<BTreeSet<String>>,
}

impl<'a> Observer<'a> {
    pub async fn new(session: &'a Session, request: &Request) -> Result<Self> {
        session.refuse_if_stopped()?;
        let has_nodes = session.manifest.groups.iter().any(|group| {
            group.spec.role != Role::Bastion && request.scope.includes(&group.name, group.spec.role)
        });
        let kube = match has_nodes && !request.options.cloud_only {
            true => Some(api::connect(session, &request.options.access).await?),
            false => None,
        };
        Ok(Self {
            session,
            kube,
            namespaces: None,
        })
    }

    /// With the error if the API did not answer, as when its only member is being replaced.
    /// `correct` may amend the fleet with what AWS has been told but does not show yet.
    pub async fn look(
        &mut self,
        correct: impl FnOnce(&mut Fleet),
    ) -> Result<(Survey, Option<Error>)> {
        let from_api = async {
            let kube = self.kube.as_ref()?;
            let namespaces = match &self.namespaces {
                Some(known) => known.iter().map(|it| Some(it.as_str())).collect(),
                None => vec![None],
            };
            let pods = (namespaces.into_iter()).map(|it| kube.pods(it, |pod| pod.is_critical));
            Some(tokio::try_join!(kube.nodes(), try_join_all(pods)))
        };
        let (fleet, from_api) = tokio::join!(fleet::read(self.session), from_api);
        let mut fleet = fleet?;
        correct(&mut fleet);
        let (nodes, pods) = match from_api.transpose() {
            Ok(Some((nodes, pods))) => (nodes, pods.concat()),
            Err(error) if !is_transient(&error) => return Err(error),
            unanswered => return Ok((Survey::of_aws_alone(fleet), unanswered.err())),
        };
        self.namespaces.get_or_insert_with(|| {
            let found = pods.iter().map(|pod| pod.namespace.clone());
            found.chain([SYSTEM_NAMESPACE.to_owned()]).collect()
        });
        let region = self.session.manifest.region();
        Ok((Survey::new(fleet, region, nodes, pods), None))
    }
}

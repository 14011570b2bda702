//! What a step to the next minor of Kubernetes would leave behind: APIs in use, and add-ons.

use std::collections::{BTreeMap, BTreeSet};

use semver::{Comparator, Version};
use serde::Deserialize;
use serde_json::Value;

use crate::kube::usage::{DeprecatedCall, HelmRelease};
use crate::node::addons::{self, Misfit};
use crate::spec::Manifest;

/// The first minor that does not serve these resources, by the lifecycle tags and the types of `k8s.io/api`.
#[rustfmt::skip]
const REMOVED: [(u64, &str, &[&str]); 12] = [
    (33, "authentication.k8s.io/v1beta1", &["selfsubjectreviews"]),
    (33, "networking.k8s.io/v1alpha1", &["ipaddresses", "servicecidrs"]),
    (34, "admissionregistration.k8s.io/v1beta1", &["validatingadmissionpolicies", "validatingadmissionpolicybindings"]),
    (34, "resource.k8s.io/v1alpha3", &["deviceclasses", "resourceclaims", "resourceclaimtemplates", "resourceslices"]),
    (35, "certificates.k8s.io/v1alpha1", &["podcertificaterequests"]),
    (35, "storage.k8s.io/v1alpha1", &["volumeattributesclasses"]),
    (35, "storagemigration.k8s.io/v1alpha1", &["storageversionmigrations"]),
    (36, "scheduling.k8s.io/v1alpha1", &["workloads"]),
    (37, "certificates.k8s.io/v1alpha1", &["clustertrustbundles"]),
    (37, "networking.k8s.io/v1beta1", &["ipaddresses", "servicecidrs"]),
    (37, "scheduling.k8s.io/v1alpha2", &["podgroups", "workloads"]),
    (37, "storage.k8s.io/v1beta1", &["volumeattributesclasses"]),
];

#[derive(Debug, Clone, Copy)]
pub struct Step<'a> {
    pub from: &'a Version,
    pub to: &'a Version,
}

impl Step<'_> {
    /// A patch removes nothing.
    pub fn changes_minor(self) -> bool {
        self.from.minor < self.to.minor
    }

    fn crosses(self, minor: u64) -> bool {
        self.from.minor < minor && minor <= self.to.minor
    }

    fn removes(self, api_version: &str, resource: &str) -> bool {
        REMOVED.iter().any(|(minor, api, resources)| {
            self.crosses(*minor) && *api == api_version && resources.contains(&resource)
        })
    }
}

#[derive(Debug, Default)]
pub struct Outlook {
    /// Who uses each API version and resource that goes.
    pub removed: BTreeMap<(String, String), BTreeSet<String>>,
    pub misfits: Vec<Misfit>,
}

impl Outlook {
    pub fn new(
        step: Step,
        manifest: &Manifest,
        calls: &BTreeSet<DeprecatedCall>,
        releases: &[HelmRelease],
    ) -> Self {
        let mut outlook = Self {
            misfits: addons::misfits(&manifest.cluster, step.to.minor),
            ..Self::default()
        };
        for call in calls {
            if call.removed_in.is_some_and(|minor| step.crosses(minor))
                || step.removes(&call.api_version, &call.resource)
            {
                outlook.add_use(&call.api_version, &call.resource, "a client of the API");
            }
        }
        for object in &manifest.objects {
            let name = object["metadata"]["name"].as_str().unwrap_or_default();
            outlook.add_object(step, object, &format!("{name} in the manifest"));
        }
        for release in releases {
            outlook.add_release(step, manifest, release);
        }
        outlook
    }

    fn add_use(&mut self, api_version: &str, resource: &str, user: &str) {
        let key = (api_version.to_owned(), resource.to_owned());
        self.removed.entry(key).or_default().insert(user.to_owned());
    }

    fn add_object(&mut self, step: Step, object: &Value, user: &str) {
        let [api_version, kind] =
            ["apiVersion", "kind"].map(|field| object[field].as_str().unwrap_or_default());
        let resource = plural(kind);
        if step.removes(api_version, &resource) {
            self.add_use(api_version, &resource, user);
        }
    }

    fn add_release(&mut self, step: Step, manifest: &Manifest, release: &HelmRelease) {
        let place = format!("the Helm release {}/{}", release.namespace, release.name);
        for document in release.manifest.split("\n---") {
            if let Ok(head) = serde_yaml::from_str::<Head>(document) {
                let object = serde_json::json!({"apiVersion": head.api_version, "kind": head.kind});
                self.add_object(step, &object, &place);
            }
        }
        let chart = &release.chart.metadata;
        if let Some(range) = &chart.kube_version
            && allows(range, step.to) == Some(false)
        {
            let charts = &manifest.cluster.addons.charts;
            let is_ours = charts.iter().any(|it| it.name == release.name);
            self.misfits.push(Misfit {
                name: release.name.clone(),
                version: chart.version.clone(),
                supports: range.clone(),
                pinned_by: if is_ours {
                    "spec.charts".to_owned()
                } else {
                    place
                },
            });
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Head {
    api_version: String,
    kind: String,
}

fn plural(kind: &str) -> String {
    let kind = kind.to_lowercase();
    match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if kind.ends_with('s') => format!("{kind}es"),
        None => format!("{kind}s"),
    }
}

/// Whether a chart's `kubeVersion` takes this release. None if it cannot be read.
fn allows(range: &str, version: &Version) -> Option<bool> {
    let mut is_allowed = false;
    for choice in range.split("||") {
        let choice = match choice.split_once(" - ") {
            Some((first, last)) => format!(">={first} <={last}"),
            None => choice.to_owned(),
        };
        let (mut holds, mut operator) = (true, "");
        for word in choice.split([' ', ',']).filter(|word| !word.is_empty()) {
            let bound = word.trim_start_matches(['<', '>', '=', '!', '^', '~']);
            if bound.len() < word.len() {
                operator = &word[..word.len() - bound.len()];
            }
            if !bound.is_empty() {
                holds &= compare(std::mem::take(&mut operator), bound, version)?;
            }
        }
        is_allowed |= holds;
    }
    Some(is_allowed)
}

/// Helm's bounds differ from Cargo's: a bare one is exact, and `-0` may follow two numbers.
fn compare(operator: &str, bound: &str, version: &Version) -> Option<bool> {
    let bound = bound.trim_start_matches('v').split(['-', '+']).next()?;
    let is_negated = operator == "!=";
    let operator = if is_negated || operator.is_empty() {
        "="
    } else {
        operator
    };
    let comparator = Comparator::parse(&format!("{operator}{bound}")).ok()?;
    Some(comparator.matches(version) != is_negated)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_charts_range_is_read_as_helm_reads_it() {
        let version = Version::new(1, 34, 10);
        for (range, expected) in [
            (">=1.22.0-0", Some(true)),
            (">= 1.19-0 < 1.34.0-0", Some(false)),
            (">=v1.19.0, <=1.34", Some(true)),
            ("1.30 - 1.33", Some(false)),
            ("1.33.x || 1.34.x", Some(true)),
            ("1.33", Some(false)),
            ("^1.20.0-0", Some(true)),
            ("~1.33.0", Some(false)),
            (">1.20 !=1.34.10", Some(false)),
            ("", Some(true)),
            ("recent", None),
        ] {
            assert_eq!(allows(range, &version), expected, "{range}");
        }
    }

    #[test]
    fn an_api_goes_only_in_the_step_that_crosses_its_removal() {
        let removes = |from, to, kind| {
            let (from, to) = (&Version::new(1, from, 0), &Version::new(1, to, 0));
            Step { from, to }.removes("admissionregistration.k8s.io/v1beta1", &plural(kind))
        };
        assert!(removes(33, 34, "ValidatingAdmissionPolicy"));
        assert!(!removes(33, 34, "MutatingAdmissionPolicy"));
        assert!(!removes(32, 33, "ValidatingAdmissionPolicy"));
        assert!(!removes(34, 35, "ValidatingAdmissionPolicy"));
        assert_eq!(plural("IPAddress"), "ipaddresses");
    }
}

//! Settings with which the chosen Kubernetes would not start, by the lists in `releases.txt`.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use semver::Version;
use serde_json::{Map, Value};

use super::components::{Texts, programs};
use crate::error::{Error, Result};
use crate::spec::problems::{Problems, Severity, quoted};
use crate::spec::{ComponentFields, InstanceGroup, Kubelet, Manifest, suggest};

/// By kind and name, the minor versions that have it.
type Lists = HashMap<&'static str, BTreeMap<&'static str, Vec<u64>>>;

static LISTS: LazyLock<Lists> = LazyLock::new(|| {
    let mut lists = Lists::new();
    let paragraphs = include_str!("releases.txt").split("\n\n").skip(1);
    for (head, names) in paragraphs.filter_map(|paragraph| paragraph.split_once(':')) {
        let mut words = head.split(' ');
        let list = lists.entry(words.next().unwrap_or_default()).or_default();
        let minors: Vec<u64> = words.filter_map(|minor| minor.parse().ok()).collect();
        for name in names.split_whitespace() {
            list.entry(name).or_default().extend(&minors);
        }
    }
    lists
});

fn minors_with(kind: &str, name: &str) -> Option<&'static [u64]> {
    LISTS[kind].get(name).map(Vec::as_slice)
}

/// The newest patch of this minor version that the lists were taken from.
fn listed_patch(minor: u64) -> Option<u64> {
    let mut patches = LISTS["patch"].iter();
    let (patch, _) = patches.find(|(_, minors)| minors.contains(&minor))?;
    patch.parse().ok()
}

/// Holds settings against one version.
struct Review<'a> {
    version: &'a Version,
    problems: &'a mut Problems,
}

/// The entries of a flag such as `a=true,b=false`.
fn pairs(flag: &str) -> impl Iterator<Item = (&str, &str)> {
    let entries = flag.split(',').map(str::trim).filter(|it| !it.is_empty());
    entries.map(|entry| entry.split_once('=').unwrap_or((entry, "")))
}

impl<'a> Review<'a> {
    /// None for an unsupported version, which has an error of its own.
    fn new(version: &'a Version, problems: &'a mut Problems) -> Option<Self> {
        let is_listed = version.major == 1 && listed_patch(version.minor).is_some();
        is_listed.then_some(Self { version, problems })
    }

    fn report(&mut self, path: &str, message: String, hint: String, is_certain: bool) {
        let message = format!("Kubernetes 1.{} {message}", self.version.minor);
        let problem = match is_certain {
            true => self.problems.error_unless_stored(path.to_owned(), message),
            false => self.problems.warn(path, message),
        };
        problem.hint(hint);
    }

    fn name(&mut self, path: &str, kind: &str, what: &str, name: &str) {
        let minor = self.version.minor;
        let (minors, shown) = (minors_with(kind, name), quoted(name));
        let hint = match minors {
            Some(minors) if minors.contains(&minor) => return,
            Some(minors) if minors.iter().all(|other| *other < minor) => {
                let last = minors.last().map(|last| format!(": 1.{last} was the last"));
                let message = format!("no longer has the {what} {shown}");
                let hint = format!("remove it{}", last.unwrap_or_default());
                return self.report(path, message, hint, true);
            }
            Some(minors) => format!("remove it until the cluster runs 1.{}", minors[0]),
            None => {
                let known = LISTS[kind].iter().filter(|(_, it)| it.contains(&minor));
                suggest::nearest(name, known.map(|(name, _)| *name)).map_or_else(
                    || "correct or remove it".to_owned(),
                    |best| format!("did you mean `{best}`?"),
                )
            }
        };
        // A patch release can bring a gate with a fix.
        let is_certain = kind != "gate" || Some(self.version.patch) <= listed_patch(minor);
        let has = if is_certain { "has" } else { "seems to have" };
        self.report(path, format!("{has} no {what} {shown}"), hint, is_certain);
    }

    fn gate(&mut self, path: &str, name: &str, state: &str) {
        self.name(path, "gate", "feature gate", name);
        let (locked, always) = match state {
            "true" => ("always-false", "off"),
            "false" => ("always-true", "on"),
            _ => return,
        };
        if minors_with(locked, name).is_some_and(|minors| minors.contains(&self.version.minor)) {
            let message = format!("always has the feature gate `{name}` {always}");
            self.report(path, message, "remove it".to_owned(), true);
        }
    }

    fn gates(&mut self, path: &str, gates: &Option<Texts>, config: &Map<String, Value>) {
        let more = config.get("featureGates").and_then(Value::as_object);
        for (name, state) in more.into_iter().flatten() {
            let path = format!("{path}.extraConfig.featureGates");
            self.gate(&path, name, &state.to_string());
        }
        for (name, state) in gates.iter().flatten() {
            if more.is_none_or(|more| !more.contains_key(name)) {
                self.gate(&format!("{path}.featureGates.{name}"), name, state);
            }
        }
    }

    fn flags(&mut self, path: &str, program: &str, flags: &Texts) {
        for (flag, value) in flags {
            let path = format!("{path}.extraArgs.{flag}");
            if minors_with(program, flag).is_some() {
                self.name(&path, program, "flag", flag);
            }
            for (name, state) in pairs(value) {
                match flag.as_str() {
                    "feature-gates" => self.gate(&path, name.trim_start_matches("kube:"), state),
                    "enable-admission-plugins" | "disable-admission-plugins" => {
                        self.name(&path, "plugin", "admission plugin", name);
                    }
                    "runtime-config" => self.api(&path, name),
                    _ => {}
                }
            }
        }
    }

    fn api(&mut self, path: &str, key: &str) {
        // `api/all` and the core group's `v1/pods` name no group.
        if let [group, version, ..] = Vec::from_iter(key.split('/'))[..]
            && !["", "api", "v1"].contains(&group)
        {
            self.name(path, "api", "API", &format!("{group}/{version}"));
        }
    }

    fn kubelet(&mut self, path: &str, kubelet: &Kubelet) {
        self.flags(path, "kubelet", &kubelet.extra_args);
        self.gates(path, &kubelet.feature_gates, &kubelet.extra_config);
    }

    fn cluster(&mut self, fields: &ComponentFields) {
        let server = &fields.kube_api_server;
        // A flag in `extraArgs` takes the place of the field.
        for (path, program, gates, flags) in programs(fields) {
            self.flags(path, program, flags);
            if !flags.contains_key("feature-gates") {
                self.gates(path, gates, &Map::new());
            }
        }
        let is_replaced = |flag: &str| server.extra_args.contains_key(flag);
        for (verb, flag, plugins) in [
            ("enable", "enable", &server.enable_admission_plugins),
            ("append", "enable", &server.append_admission_plugins),
            ("disable", "disable", &server.disable_admission_plugins),
        ] {
            let plugins = plugins.iter().flatten().enumerate();
            for (index, list) in
                plugins.filter(|_| !is_replaced(&format!("{flag}-admission-plugins")))
            {
                let path = format!("spec.kubeAPIServer.{verb}AdmissionPlugins[{index}]");
                for (name, _) in pairs(list) {
                    self.name(&path, "plugin", "admission plugin", name);
                }
            }
        }
        let apis = server.runtime_config.iter().flatten();
        for (key, _) in apis.filter(|_| !is_replaced("runtime-config")) {
            self.api("spec.kubeAPIServer.runtimeConfig", key);
        }
        self.kubelet("spec.kubelet", &fields.kubelet);
        self.kubelet("spec.masterKubelet", &fields.master_kubelet);
        if fields.kube_proxy_enabled() {
            let proxy = &fields.kube_proxy;
            self.gates("spec.kubeProxy", &proxy.feature_gates, &proxy.extra_config);
        }
    }
}

pub(super) fn cluster(manifest: &Manifest, problems: &mut Problems) {
    if let Some(mut review) = Review::new(&manifest.cluster.kubernetes_version, problems) {
        review.cluster(&manifest.cluster.components);
    }
}

pub(super) fn group(manifest: &Manifest, group: &InstanceGroup, problems: &mut Problems) {
    if let Some(mut review) = Review::new(&manifest.cluster.kubernetes_version, problems) {
        review.kubelet("spec.kubelet", &group.spec.components.kubelet);
    }
}

/// For a stored spec, which loads with such settings so that it can still be mended or deleted.
pub fn refuse_removed_settings(manifest: &Manifest) -> Result<()> {
    let mut errors = Vec::new();
    let mut refuse = |document: &str, check: &dyn Fn(&mut Problems)| {
        let mut problems = Problems::default();
        check(&mut problems);
        problems.0.retain(|it| it.severity == Severity::Error);
        for problem in problems.0 {
            let hint = problem.hint.unwrap_or_default();
            let error = Error::new(problem.message).prefixed(problem.path);
            errors.push(error.hint(format!("{hint} (`kedger edit {document}`)")));
        }
    };
    refuse("cluster", &|problems| cluster(manifest, problems));
    for it in &manifest.groups {
        let document = format!("ig {}", it.name);
        refuse(&document, &|problems| group(manifest, it, problems));
    }
    Error::of_all(errors).map_or(Ok(()), Err)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::spec::SUPPORTED_MINORS;
    use crate::spec::problems::Problem;

    fn review(version: &str, fields: Value) -> Vec<Problem> {
        let (version, mut problems) = (version.parse().unwrap(), Problems::default());
        let mut review = Review::new(&version, &mut problems).unwrap();
        review.cluster(&serde_json::from_value(fields).unwrap());
        problems.0
    }

    fn objections(version: &str, fields: Value) -> Vec<String> {
        let line = |it: Problem| format!("{} ({})", it.message, it.hint.unwrap());
        review(version, fields).into_iter().map(line).collect()
    }

    #[test]
    fn every_supported_minor_has_its_lists() {
        for minor in SUPPORTED_MINORS {
            assert!(listed_patch(minor).is_some(), "1.{minor}");
            for (kind, name) in [
                ("gate", "AllBeta"),
                ("plugin", "NodeRestriction"),
                ("api", "apps/v1"),
            ] {
                assert!(minors_with(kind, name).unwrap().contains(&minor));
            }
        }
    }

    #[test]
    fn what_a_version_lacks_is_named_wherever_it_is_set() {
        let gone = json!({"TTLAfterFinished": "true"});
        for fields in [
            json!({"kubeAPIServer": {"featureGates": gone}}),
            json!({"kubeControllerManager": {"featureGates": gone}}),
            json!({"kubeScheduler": {"extraArgs": {"feature-gates": "AllBeta=true,kube:TTLAfterFinished=true"}}}),
            json!({"kubelet": {"featureGates": gone}}),
            json!({"masterKubelet": {"extraConfig": {"featureGates": {"TTLAfterFinished": true}}}}),
            json!({"kubeProxy": {"featureGates": gone}}),
        ] {
            assert_eq!(
                objections("1.36.99", fields),
                ["Kubernetes 1.36 no longer has the feature gate `TTLAfterFinished` (remove it)"]
            );
        }
        let server = json!({"kubeAPIServer": {
            "enableAdmissionPlugins": ["PodSecurityPolicy", "AlwaysPullImage", "PodResizeValidator"],
            "runtimeConfig": {"batch/v2alpha1": "true", "api/all": "true", "apps/v1/daemonsets": "true"},
            "featureGates": {"SidecarContainers": "false"},
            "extraArgs": {"cloud-provider": "external", "watch-cache": "false"},
        }});
        assert_eq!(
            objections("1.34.3", server),
            [
                "Kubernetes 1.34 no longer has the flag `cloud-provider` (remove it: 1.32 was the last)",
                "Kubernetes 1.34 always has the feature gate `SidecarContainers` on (remove it)",
                "Kubernetes 1.34 no longer has the admission plugin `PodSecurityPolicy` (remove it)",
                "Kubernetes 1.34 has no admission plugin `AlwaysPullImage` (did you mean `AlwaysPullImages`?)",
                "Kubernetes 1.34 has no admission plugin `PodResizeValidator` (remove it until the cluster runs 1.36)",
                "Kubernetes 1.34 has no API `batch/v2alpha1` (correct or remove it)",
            ]
        );
    }

    #[test]
    fn what_never_reaches_a_program_or_may_have_come_with_a_patch_is_not_refused() {
        let gone = json!({"TTLAfterFinished": "true"});
        let unused = json!({
            "kubeProxy": {"enabled": false, "featureGates": gone},
            "kubeScheduler": {"featureGates": gone, "extraArgs": {"feature-gates": "AllBeta=true"}},
        });
        assert_eq!(objections("1.36.3", unused), [""; 0]);

        let gate = json!({"kubelet": {"featureGates": {"BackportedFix": "true"}}});
        let is_certain = |version| review(version, gate.clone())[0].severity == Severity::Error;
        assert!(is_certain("1.36.3") && !is_certain("1.36.99"));
    }
}

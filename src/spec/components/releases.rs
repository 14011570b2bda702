//! Settings with which the chosen Kubernetes would not start, by the lists in `releases.txt`.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use semver::Version;
use serde_json::{Map, Value};

use super::{ComponentFields, Kubelet};
use crate::error::{Error, Result};
use crate::spec::problems::quoted;
use crate::spec::{Manifest, Problems, suggest};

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

struct Objection {
    path: String,
    message: String,
    hint: String,
    is_certain: bool,
}

struct Review<'a> {
    version: &'a Version,
    objections: Vec<Objection>,
}

type Texts = BTreeMap<String, String>;

/// The entries of a flag such as `a=true,b=false`.
fn pairs(flag: &str) -> impl Iterator<Item = (&str, &str)> {
    let entries = flag.split(',').map(str::trim).filter(|it| !it.is_empty());
    entries.map(|entry| entry.split_once('=').unwrap_or((entry, "")))
}

impl<'a> Review<'a> {
    fn of(version: &'a Version, review: impl FnOnce(&mut Self)) -> Vec<Objection> {
        let objections = Vec::new();
        let mut all = Self {
            version,
            objections,
        };
        // An unsupported version has an error of its own.
        if version.major == 1 && listed_patch(version.minor).is_some() {
            review(&mut all);
        }
        all.objections
    }

    fn object(&mut self, path: &str, message: String, hint: String, is_certain: bool) {
        self.objections.push(Objection {
            path: path.to_owned(),
            message: format!("Kubernetes 1.{} {message}", self.version.minor),
            hint,
            is_certain,
        });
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
                return self.object(path, message, hint, true);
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
        self.object(path, format!("{has} no {what} {shown}"), hint, is_certain);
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
            self.object(path, message, "remove it".to_owned(), true);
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

    /// A flag in `extraArgs` takes the place of the field.
    fn program(&mut self, path: &str, program: &str, gates: &Option<Texts>, flags: &Texts) {
        self.flags(path, program, flags);
        if !flags.contains_key("feature-gates") {
            self.gates(path, gates, &Map::new());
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
        let (controllers, scheduler) = (&fields.kube_controller_manager, &fields.kube_scheduler);
        #[rustfmt::skip]
        let programs = [
            ("spec.kubeAPIServer", "kube-apiserver", &server.feature_gates, &server.extra_args),
            ("spec.kubeControllerManager", "kube-controller-manager", &controllers.feature_gates, &controllers.extra_args),
            ("spec.kubeScheduler", "kube-scheduler", &scheduler.feature_gates, &scheduler.extra_args),
        ];
        for (path, program, gates, flags) in programs {
            self.program(path, program, gates, flags);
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

fn of_cluster(manifest: &Manifest) -> Vec<Objection> {
    let cluster = &manifest.cluster;
    Review::of(&cluster.kubernetes_version, |review| {
        review.cluster(&cluster.components);
    })
}

fn of_group(manifest: &Manifest, kubelet: &Kubelet) -> Vec<Objection> {
    Review::of(&manifest.cluster.kubernetes_version, |review| {
        review.kubelet("spec.kubelet", kubelet);
    })
}

fn report(objections: Vec<Objection>, problems: &mut Problems) {
    for objection in objections {
        match objection.is_certain {
            true => problems.error_unless_stored(objection.path, objection.message),
            false => problems.warn(objection.path, objection.message),
        }
        .hint(objection.hint);
    }
}

pub(super) fn check_cluster(manifest: &Manifest, problems: &mut Problems) {
    report(of_cluster(manifest), problems);
}

pub(super) fn check_group(manifest: &Manifest, kubelet: &Kubelet, problems: &mut Problems) {
    report(of_group(manifest, kubelet), problems);
}

/// For a stored spec, which loads with such settings so that it can still be mended or deleted.
pub fn refuse_removed_settings(manifest: &Manifest) -> Result<()> {
    let groups = manifest.groups.iter().map(|group| {
        let objections = of_group(manifest, &group.spec.components.kubelet);
        (format!("ig {}", group.name), objections)
    });
    let documents = [("cluster".to_owned(), of_cluster(manifest))];
    let mut errors = Vec::new();
    for (document, objections) in documents.into_iter().chain(groups) {
        errors.extend(objections.iter().filter(|it| it.is_certain).map(|it| {
            Error::new(format!("{}: {}", it.path, it.message))
                .hint(format!("{} (`kedger edit {document}`)", it.hint))
        }));
    }
    Error::of_all(errors).map_or(Ok(()), Err)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::spec::SUPPORTED_MINORS;

    fn objections(version: &str, fields: Value) -> Vec<String> {
        let fields: ComponentFields = serde_json::from_value(fields).unwrap();
        let all = Review::of(&version.parse().unwrap(), |review| review.cluster(&fields));
        let line = |it: Objection| format!("{} ({})", it.message, it.hint);
        all.into_iter().map(line).collect()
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

        let is_certain = |version: &str| {
            let gate = |review: &mut Review| review.gate("", "BackportedFix", "true");
            Review::of(&version.parse().unwrap(), gate)[0].is_certain
        };
        assert!(is_certain("1.36.3") && !is_certain("1.36.99"));
    }
}

//! Checks of what goes onto a node. Names end up in paths, units and commands, so their form is strict.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use semver::Version;
use serde_json::Value;

use super::*;
use crate::cluster::Role;
use crate::spec::format::only;
use crate::spec::{InstanceGroup, Manifest, NoEffect, Problems, Rules, duration};

/// etcd refuses to start if a variable names a flag that it is also given.
const OUR_ETCD_VARIABLES: [&str; 12] = [
    "ETCD_ADVERTISE_",
    "ETCD_CERT_FILE",
    "ETCD_CLIENT_CERT_AUTH",
    "ETCD_DATA_DIR",
    "ETCD_FEATURE_GATES",
    "ETCD_INITIAL_",
    "ETCD_KEY_FILE",
    "ETCD_LISTEN_",
    "ETCD_NAME",
    "ETCD_PEER_",
    "ETCD_SNAPSHOT_COUNT",
    "ETCD_TRUSTED_CA_FILE",
];

impl Rules for ComponentFields {
    const WITHOUT_EFFECT: &[NoEffect] = &[
        NoEffect::always(
            "Cluster.spec.etcdClusters[].manager.image",
            "etcd runs without etcd-manager",
        ),
        NoEffect::always(
            "Cluster.spec.etcdClusters[].manager.logLevel",
            "etcd runs without etcd-manager",
        ),
        NoEffect::when(
            "Cluster.spec.kubeProxy.bindAddress",
            &["0.0.0.0"],
            "that is the default",
        ),
    ];

    fn check_cluster(manifest: &Manifest, problems: &mut Problems) {
        let fields = &manifest.cluster.components;
        check_assets(&fields.assets, problems);
        check_kubelet("spec.kubelet", &fields.kubelet, problems);
        check_kubelet("spec.masterKubelet", &fields.master_kubelet, problems);
        check_machine(&fields.machine, problems);
        check_api_server(&fields.kube_api_server, problems);
        let (controllers, scheduler) = (&fields.kube_controller_manager, &fields.kube_scheduler);
        check_flags(
            "spec.kubeControllerManager",
            &controllers.feature_gates,
            &controllers.extra_args,
            problems,
        );
        check_flags(
            "spec.kubeScheduler",
            &scheduler.feature_gates,
            &scheduler.extra_args,
            problems,
        );
        check_flags(
            "spec.kubeProxy",
            &fields.kube_proxy.feature_gates,
            &BTreeMap::new(),
            problems,
        );
        let mode = fields.kube_proxy.proxy_mode.as_deref();
        if mode.is_some_and(|mode| !["iptables", "nftables", "ipvs"].contains(&mode)) {
            problems.error(
                "spec.kubeProxy.proxyMode",
                "the modes are `iptables`, `nftables` and `ipvs`",
            );
        }
        check_etcd(manifest, problems);
        releases::check_cluster(manifest, problems);
    }

    fn check_group(manifest: &Manifest, group: &InstanceGroup, problems: &mut Problems) {
        let fields = &group.spec.components;
        releases::check_group(manifest, &fields.kubelet, problems);
        check_kubelet("spec.kubelet", &fields.kubelet, problems);
        check_machine(&fields.machine, problems);
        let mut names = BTreeSet::from(["nodeup.sh"]);
        for (index, part) in fields.additional_user_data.iter().enumerate() {
            if !only(&part.name, "._-") || !names.insert(&part.name) {
                problems
                    .error(
                        format!("spec.additionalUserData[{index}].name"),
                        "a part needs a file name of its own",
                    )
                    .hint("use letters, digits and `._-`; `nodeup.sh` is taken");
            }
        }
        let is_shaped =
            fields.machine != MachineFields::default() || fields.kubelet != Kubelet::default();
        if group.spec.role == Role::Bastion && is_shaped {
            problems
                .error("spec.role", "a bastion takes no kubelet, containerd, file, hook, sysctl or package settings")
                .hint("use `additionalUserData`");
        }
    }
}

fn is_http_url(text: &str) -> bool {
    let rest = text
        .strip_prefix("https://")
        .or(text.strip_prefix("http://"));
    rest.is_some_and(|rest| only(rest, "./:_-~%+=@"))
}

fn is_image(text: &str) -> bool {
    only(text, "./:_-@") && !text.contains("://") && !text.starts_with('-')
}

fn check_assets(assets: &Assets, problems: &mut Problems) {
    for (field, url) in [
        ("fileRepository", &assets.file_repository),
        ("chartRepository", &assets.chart_repository),
    ] {
        if url.as_deref().is_some_and(|url| !is_http_url(url)) {
            problems
                .error(
                    format!("spec.assets.{field}"),
                    "this is not an HTTP address",
                )
                .hint("write it as `https://mirror.example.com/path`");
        }
    }
    for (field, name) in [
        ("containerProxy", &assets.container_proxy),
        ("containerRegistry", &assets.container_registry),
    ] {
        if name.as_deref().is_some_and(|name| !is_image(name)) {
            problems
                .error(
                    format!("spec.assets.{field}"),
                    "this is not the name of a registry",
                )
                .hint("write it without a scheme, as `registry.example.com/path`");
        }
    }
    if assets.container_proxy.is_some() && assets.container_registry.is_some() {
        problems.error(
            "spec.assets.containerRegistry",
            "set this or `containerProxy`, not both",
        );
    }
    if assets
        .versions
        .helm
        .as_ref()
        .is_some_and(|helm| helm.major < 4)
    {
        problems.error("spec.assets.versions.helm", "add-ons need Helm 4 or later");
    }
}

fn check_flags(
    path: &str,
    gates: &Option<BTreeMap<String, String>>,
    extra: &BTreeMap<String, String>,
    problems: &mut Problems,
) {
    for (gate, state) in gates.iter().flatten() {
        if !only(gate, "") || !["true", "false"].contains(&state.as_str()) {
            problems.error(
                format!("{path}.featureGates"),
                format!("`{gate}` must be a gate's name, set to true or false"),
            );
        }
    }
    for name in extra
        .keys()
        .filter(|name| !only(name, "-_") || name.starts_with('-'))
    {
        problems
            .error(
                format!("{path}.extraArgs"),
                format!("`{name}` is not the name of a flag"),
            )
            .hint("leave out the leading dashes, as in `event-ttl: 2h`");
    }
}

fn check_kubelet(path: &str, kubelet: &Kubelet, problems: &mut Problems) {
    check_flags(path, &kubelet.feature_gates, &kubelet.extra_args, problems);
    for (field, list, separator, example) in [
        ("evictionHard", &kubelet.eviction_hard, '<', "100Mi"),
        ("evictionSoft", &kubelet.eviction_soft, '<', "200Mi"),
        (
            "evictionSoftGracePeriod",
            &kubelet.eviction_soft_grace_period,
            '=',
            "30s",
        ),
        (
            "evictionMinimumReclaim",
            &kubelet.eviction_minimum_reclaim,
            '=',
            "100Mi",
        ),
    ] {
        if list
            .as_deref()
            .is_some_and(|list| threshold_list(list, separator).is_none())
        {
            problems
                .error(
                    format!("{path}.{field}"),
                    "this is not a list of signals and values",
                )
                .hint(format!(
                    "separate entries such as `memory.available{separator}{example}` with commas"
                ));
        }
    }
    if kubelet.extra_config.contains_key("providerID") {
        problems.error(
            format!("{path}.extraConfig"),
            "each node sets its own `providerID`",
        );
    }
    for flag in ["config", "hostname-override", "node-ip", "provider-id"] {
        if kubelet.extra_args.contains_key(flag) {
            problems.error(
                format!("{path}.extraArgs"),
                format!("each node sets its own `{flag}`"),
            );
        }
    }
}

fn check_api_server(server: &ApiServer, problems: &mut Problems) {
    let mut error = |field: &str, message: &str| {
        problems.error(format!("spec.kubeAPIServer.{field}"), message);
    };
    if server
        .service_node_port_range
        .as_deref()
        .is_some_and(|range| port_range(range).is_none())
    {
        error(
            "serviceNodePortRange",
            "this is not a range of ports, such as `30000-32767`",
        );
    }
    if server.oidc_issuer_url.is_some() != server.oidc_client_id.is_some() {
        error(
            "oidcIssuerURL",
            "`oidcIssuerURL` and `oidcClientID` go together",
        );
    }
    if server.oidc_issuer_url.is_some() && server.authentication_config_file.is_some() {
        error(
            "authenticationConfigFile",
            "the API server takes this or the `oidc` fields, not both",
        );
    }
    let disabled = server.disable_admission_plugins.iter().flatten();
    if disabled
        .into_iter()
        .any(|plugin| plugin == "NodeRestriction")
    {
        error(
            "disableAdmissionPlugins",
            "NodeRestriction is what keeps a node to its own name",
        );
    }
    if server
        .audit_log_path
        .as_deref()
        .is_some_and(|path| path != "-" && path.matches('/').count() < 2)
    {
        error(
            "auditLogPath",
            "this must be `-` or a file in a directory, such as `/var/log/kubernetes/audit.log`",
        );
    }
    check_flags(
        "spec.kubeAPIServer",
        &server.feature_gates,
        &server.extra_args,
        problems,
    );
}

fn check_machine(machine: &MachineFields, problems: &mut Problems) {
    check_containerd(&machine.containerd, problems);
    for (index, file) in machine.file_assets.iter().enumerate() {
        let at = |field: &str| format!("spec.fileAssets[{index}].{field}");
        let path = file.destination();
        if !path.starts_with('/') || path.ends_with('/') || path.contains(char::is_control) {
            problems.error(at("path"), "a file needs a `name`, or an absolute `path`");
        }
        if file.bytes().is_none() {
            problems.error(
                at("content"),
                "this is not base64, though `isBase64` says so",
            );
        }
        let is_octal =
            |mode: &str| (3..=4).contains(&mode.len()) && mode.chars().all(|c| c.is_digit(8));
        if file.mode.as_deref().is_some_and(|mode| !is_octal(mode)) {
            problems.error(at("mode"), "this is not a mode in octal, such as \"0644\"");
        }
        check_roles(at("roles"), &file.roles, problems);
    }
    for (index, hook) in machine.hooks.iter().enumerate() {
        check_hook(&format!("spec.hooks[{index}]"), hook, problems);
    }
    for (index, line) in machine.sysctl_parameters.iter().enumerate() {
        let name = line.split_once('=').map_or("", |(name, _)| name.trim());
        if !only(name, "._-/*") || line.contains(char::is_control) {
            problems.error(
                format!("spec.sysctlParameters[{index}]"),
                "this is not `name=value`",
            );
        }
    }
    for (index, package) in machine.packages.iter().enumerate() {
        if !only(package, ".+-") || package.trim_matches('-') != package {
            problems.error(
                format!("spec.packages[{index}]"),
                "this is not the name of a package",
            );
        }
    }
}

fn check_roles(path: String, roles: &[Role], problems: &mut Problems) {
    if roles.contains(&Role::Bastion) {
        problems.warn(
            path,
            "bastions get no files or hooks, only `additionalUserData`",
        );
    }
}

fn check_hook(path: &str, hook: &Hook, problems: &mut Problems) {
    let units = hook.name.iter().chain(&hook.requires).chain(&hook.before);
    for unit in units.filter(|unit| !only(unit, "._-@:") || unit.starts_with(['-', '.'])) {
        problems.error(
            path,
            format!("`{}` is not the name of a unit", unit.escape_debug()),
        );
    }
    if hook.disabled && hook.name.is_none() {
        problems.error(path, "a disabled hook needs the `name` of the unit");
    }
    if !hook.disabled && hook.manifest.is_some() == hook.exec_container.is_some() {
        problems.error(path, "a hook needs either `manifest` or `execContainer`");
    }
    let is_ordered = !hook.requires.is_empty() || !hook.before.is_empty();
    if hook.use_raw_manifest && (is_ordered || hook.exec_container.is_some()) {
        problems.error(
            path,
            "with `useRawManifest`, `manifest` is the whole unit and nothing can be added",
        );
    }
    if hook
        .exec_container
        .as_ref()
        .is_some_and(|container| !is_image(&container.image))
    {
        problems.error(
            format!("{path}.execContainer.image"),
            "this is not the name of an image",
        );
    }
    check_roles(format!("{path}.roles"), &hook.roles, problems);
}

fn check_containerd(containerd: &Containerd, problems: &mut Problems) {
    if containerd
        .version
        .as_ref()
        .is_some_and(|version| *version < Version::new(1, 7, 0))
    {
        problems.error("spec.containerd.version", "containerd must be 1.7 or later");
    }
    let is_scalar = |value: &Value| value.is_string() || value.is_number() || value.is_boolean();
    for (path, value) in &containerd.config_additions {
        let is_list = value
            .as_array()
            .is_some_and(|items| items.iter().all(is_scalar));
        if toml_path(path).is_none() || !(is_scalar(value) || is_list) {
            problems.error(
                "spec.containerd.configAdditions",
                format!("`{path}` must be a dotted path to one value or a list"),
            );
        }
    }
    let shapes_ours = !containerd.config_additions.is_empty()
        || containerd.sandbox_image.is_some()
        || containerd.log_level.is_some();
    if containerd.config_override.is_some() && shapes_ours {
        problems.error(
            "spec.containerd.configOverride",
            "this replaces the file that `configAdditions`, `sandboxImage` and `logLevel` change",
        );
    }
    for (registry, mirrors) in &containerd.registry_mirrors {
        let is_host = registry == "*" || (only(registry, ".:-") && !registry.starts_with('.'));
        if !is_host || !mirrors.iter().all(|url| is_http_url(url)) {
            problems.error(
                "spec.containerd.registryMirrors",
                format!("`{registry}` must be a registry's host, with a list of HTTP addresses"),
            );
        }
    }
}

fn check_etcd(manifest: &Manifest, problems: &mut Problems) {
    let mut clusters = manifest.cluster.etcd_clusters.iter().enumerate();
    let Some((index, etcd)) = clusters.find(|(_, etcd)| etcd.name == "main") else {
        return;
    };
    let at = |field: &str| format!("spec.etcdClusters[{index}].{field}");
    let EtcdFields {
        version,
        image,
        manager,
        ..
    } = &etcd.settings;
    let supported = Version::new(3, 5, 11)..Version::new(3, 8, 0);
    if version
        .as_ref()
        .is_some_and(|version| !supported.contains(version))
    {
        problems.error(
            at("version"),
            "etcd must be 3.7, 3.6, or 3.5.11 or a later 3.5",
        );
    }
    if image.as_deref().is_some_and(|image| !is_image(image)) {
        problems.error(at("image"), "this is not the name of an image");
    }
    let interval = manager.backup_interval.as_deref().and_then(duration);
    if interval.is_some_and(|interval| interval < Duration::from_mins(5)) {
        problems.error(
            at("manager.backupInterval"),
            "backups must be at least 5m apart",
        );
    }
    if !manager
        .listen_metrics_urls
        .iter()
        .all(|url| is_http_url(url) && !url.contains('@'))
    {
        problems.error(
            at("manager.listenMetricsURLs"),
            "each must be an address such as `http://0.0.0.0:8081`",
        );
    }
    for (index, EnvironmentVariable { name, .. }) in manager.env.iter().enumerate() {
        let path = at(&format!("manager.env[{index}].name"));
        if name.starts_with("ETCD_MANAGER_") {
            problems
                .error(
                    path,
                    format!("`{name}` is not supported: etcd runs without etcd-manager"),
                )
                .hint("`backupInterval` and `backupRetentionDays` set the backups");
        } else if OUR_ETCD_VARIABLES.iter().any(|ours| name.starts_with(ours))
            || name.ends_with("_CORRUPT_CHECK")
            || name.ends_with("_PROGRESS_NOTIFY_INTERVAL")
        {
            problems
                .error(
                    path,
                    format!("`{name}` is not supported: it is set already"),
                )
                .hint("`listenMetricsURLs` adds addresses for metrics");
        }
    }
    // Each name becomes part of a host name.
    let mut hosts = BTreeSet::new();
    for (index, member) in etcd.etcd_members.iter().enumerate() {
        let label = member.name.to_lowercase().replace(['.', '_'], "-");
        if label.len() > 58 || label.ends_with('-') || !hosts.insert(label) {
            problems.error(
                at(&format!("etcdMembers[{index}].name")),
                "a member's name must end in a letter or digit, have 58 characters at most, and differ from the others by more than case and punctuation",
            );
        }
    }
}

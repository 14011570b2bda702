//! Settings with which a pod network would not render, or not start.

use semver::Version;

use crate::spec::format::dns_name;
use crate::spec::problems::Problems;
use crate::spec::{Calico, Cilium, Manifest};

/// The first whose operator can run on a node that the cloud controller has not initialised.
const OLDEST_CILIUM: Version = Version::new(1, 18, 2);
const IPSEC_SECRET: &str = "cilium-ipsec-keys";

/// Whether it applies, the field, what is wrong, and the hint.
type Conflict = (bool, &'static str, &'static str, &'static str);

pub(super) fn check(manifest: &Manifest, problems: &mut Problems) {
    let networking = &manifest.cluster.networking;
    if let chosen @ [_, _, ..] = &networking.chosen()[..] {
        let message = format!(
            "has {}, and a cluster has one pod network",
            chosen.join(" and ")
        );
        problems.error("spec.networking", message).hint("keep one");
    }
    let has_stand_in =
        networking.cni.is_some() || networking.cilium.iter().any(Cilium::replaces_kube_proxy);
    if !manifest.cluster.components.kube_proxy_enabled() && !has_stand_in {
        problems
            .error(
                "spec.kubeProxy.enabled",
                "nothing else here serves Services",
            )
            .hint("remove the line, or set `networking.cilium.enableNodePort: true`");
    }
    if let Some(settings) = &networking.cilium {
        report("cilium", &cilium(settings), problems);
        ipsec_keys(manifest, settings, problems);
    }
    if let Some(settings) = &networking.calico {
        report("calico", &calico(settings), problems);
    }
}

fn report(network: &str, conflicts: &[Conflict], problems: &mut Problems) {
    for (_, field, message, hint) in conflicts.iter().filter(|conflict| conflict.0) {
        problems
            .error(format!("spec.networking.{network}.{field}"), *message)
            .hint(*hint);
    }
}

fn cilium(settings: &Cilium) -> Vec<Conflict> {
    let (eni, tunnel) = (settings.uses_eni(), settings.tunnel.as_deref());
    let mesh_name = settings.mesh_name();
    let is_mesh_name = |name: &String| name.len() <= 32 && dns_name(name).as_ref() == Some(name);
    let id = settings.cluster_id.unwrap_or(0);
    vec![
        (
            settings.version.iter().any(|it| *it < OLDEST_CILIUM),
            "version",
            "before 1.18.2, Cilium's operator does not start on a new cluster",
            "use a later version, or remove the line",
        ),
        (
            !eni && tunnel == Some("disabled"),
            "tunnel",
            "without a tunnel the VPC cannot route pods' addresses",
            "set `ipam: eni`, or use `vxlan`",
        ),
        (
            eni && tunnel.is_some_and(|tunnel| tunnel != "disabled"),
            "tunnel",
            "with `ipam: eni` there is no tunnel",
            "remove the line",
        ),
        (
            !eni && settings.disable_masquerade,
            "disableMasquerade",
            "the VPC could not answer pods",
            "set `ipam: eni`, or remove the line",
        ),
        (
            settings.enable_bpf_masquerade && !settings.replaces_kube_proxy(),
            "enableBPFMasquerade",
            "needs Cilium's own node ports",
            "set `enableNodePort: true`",
        ),
        (
            settings.node_encryption == Some(true) && !settings.uses_wireguard(),
            "nodeEncryption",
            "only WireGuard encrypts traffic between nodes",
            "set `enableEncryption: true` and `encryptionType: wireguard`",
        ),
        (
            settings.ingress.enabled && settings.enable_l7_proxy == Some(false),
            "enableL7Proxy",
            "the Ingress controller needs the proxy",
            "remove the line, or turn `ingress` off",
        ),
        (
            !mesh_name.iter().all(is_mesh_name),
            "clusterName",
            "Cilium does not allow this name",
            "use up to 32 lower-case letters, digits, hyphens and dots",
        ),
        (
            id != 0 && mesh_name.is_none_or(|name| name == "default"),
            "clusterID",
            "a cluster in a mesh needs a name too",
            "set `clusterName`",
        ),
        (
            eni && id >= 128,
            "clusterID",
            "with `ipam: eni`, Cilium's chart refuses a number above 127",
            "use a number from 1 to 127",
        ),
    ]
}

fn ipsec_keys(manifest: &Manifest, settings: &Cilium, problems: &mut Problems) {
    let mut objects = manifest.objects.iter();
    let has_keys =
        objects.any(|it| it["kind"] == "Secret" && it["metadata"]["name"] == IPSEC_SECRET);
    if settings.enable_encryption && !settings.uses_wireguard() && !has_keys {
        problems
            .warn(
                "spec.networking.cilium.enableEncryption",
                format!("no node will be ready until kube-system has the Secret {IPSEC_SECRET}"),
            )
            .hint("add it to the manifest, or set `encryptionType: wireguard`, which needs none");
    }
}

fn calico(settings: &Calico) -> Vec<Conflict> {
    let source_check = settings.aws_src_dst_check.as_deref();
    vec![
        (
            settings.uses_ipip() && settings.vxlan_mode.is_some(),
            "vxlanMode",
            "the encapsulation is IP in IP",
            "use `ipipMode`, or `encapsulationMode: vxlan`",
        ),
        (
            !settings.uses_ipip() && settings.ipip_mode.is_some(),
            "ipipMode",
            "the encapsulation is VXLAN",
            "use `vxlanMode`, or `encapsulationMode: ipip`",
        ),
        (
            settings.is_cross_subnet() && source_check == Some("Enable"),
            "awsSrcDstCheck",
            "EC2 would drop traffic between the pods of a subnet",
            "remove the line, or use the mode `Always`",
        ),
    ]
}

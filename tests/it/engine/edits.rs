//! From any spec, through any edits, the account ends as a fresh create of the last spec would leave it.

use fastrand::Rng;

use super::drift::settings;
use super::*;

const EDITS: usize = 3;

fn pick(rng: &mut Rng, options: &[Value]) -> Value {
    options[rng.usize(..options.len())].clone()
}

/// An object with some of these fields, each with one of its values.
fn some_of(rng: &mut Rng, mut base: Value, fields: Value) -> Value {
    for (field, options) in fields.as_object().unwrap() {
        if rng.bool() {
            base[field] = pick(rng, options.as_array().unwrap());
        }
    }
    base
}

pub(super) fn document(kind: &str, name: &str, spec: Value) -> String {
    format!(
        "---\n{}\n",
        json!({"apiVersion": "kops.k8s.io/v1alpha2", "kind": kind, "metadata": {"name": name}, "spec": spec})
    )
}

/// Each spec is drawn anew, but for what cannot change.
fn random_spec(rng: &mut Rng) -> String {
    let (mut subnets, mut private) = (Vec::new(), Vec::new());
    for (index, zone) in ["a", "b", "c"].into_iter().enumerate() {
        if index == 0 || rng.bool() {
            let subnet = |name: String, kind: &str, block: usize| json!({"name": name, "type": kind, "zone": format!("eu-west-1{zone}"), "cidr": format!("172.20.{block}.0/24")});
            subnets.push(subnet(format!("utility-{zone}"), "Utility", index));
            subnets.push(some_of(
                rng,
                subnet(zone.to_owned(), "Private", 10 + index),
                json!({"hostnameType": ["ip-name", "resource-name"]}),
            ));
            private.push(json!([zone]));
        }
    }
    let cluster = json!({"kubernetesVersion": "1.36.3", "networkCIDR": "172.20.0.0/16", "subnets": subnets, "etcdClusters": [{"name": "main", "etcdMembers": [{"name": "a", "instanceGroup": "control-plane"}]}]});
    let cluster = some_of(
        rng,
        cluster,
        json!({
            "additionalNetworkCIDRs": [["172.21.0.0/16"], ["172.21.0.0/16", "172.22.0.0/16"]],
            "additionalPolicies": [{"node": r#"[{"Effect": "Allow", "Action": ["s3:ListBucket"], "Resource": "*"}]"#}],
            "cloudLabels": [{"team": "web"}, {"team": "data", "cost": "7"}],
            "clusterAutoscaler": [{"enabled": true}],
            "kubernetesApiAccess": [["0.0.0.0/0", "::/0"], ["10.0.0.0/8"]],
            "nodeTerminationHandler": [{"enabled": true, "enableSQSTerminationDraining": true}],
            "sshAccess": [["10.0.0.0/8"]],
            "topology": [{"natGateways": "Single"}],
        }),
    );
    let mut manifest = document("Cluster", CLUSTER, cluster)
        + &document(
            "InstanceGroup",
            "control-plane",
            json!({"role": "ControlPlane", "subnets": ["a"]}),
        );
    for name in ["blue", "green", "bastions"] {
        if rng.bool() {
            let group = json!({"role": if name == "bastions" { "Bastion" } else { "Node" }, "subnets": pick(rng, &private), "minSize": rng.u8(0..=1), "maxSize": 2});
            let settings = json!({
                "cloudLabels": [{"tier": "1"}],
                "machineType": ["m5.large", "t3.large"],
                "mixedInstancesPolicy": [{"instances": ["m6i.large", "m5.large"]}, {"instances": ["m5.large"], "onDemandAboveBase": 0, "spotInstancePools": 3}],
                "rootVolumeSize": [40],
                "suspendProcesses": [["AZRebalance"], ["AZRebalance", "ScheduledActions"]],
            });
            manifest += &document("InstanceGroup", name, some_of(rng, group, settings));
        }
    }
    manifest
}

#[expect(
    clippy::print_stderr,
    reason = "a failure shows the specs that led to it"
)]
fn converges(seed: u64) {
    let (mut rng, edited, fresh) = (Rng::with_seed(seed), Sandbox::new(), Sandbox::new());
    let apply = |sandbox: &Sandbox, manifest: &str| {
        eprintln!("seed {seed}:\n{manifest}");
        sandbox
            .line(&format!("{APPLY} --prune -f -"))
            .stdin(manifest)
            .ok();
        sandbox.assert_settled();
    };
    let specs: Vec<String> = (0..=EDITS).map(|_| random_spec(&mut rng)).collect();
    specs.iter().for_each(|manifest| apply(&edited, manifest));
    // What old instances use goes only after a roll.
    // Through EC2, since no termination handler is there to release a lifecycle hook.
    let old: Vec<Value> = edited
        .resources("instance")
        .iter()
        .map(|instance| instance["InstanceId"].clone())
        .collect();
    edited.aws("ec2", "TerminateInstances", json!({"InstanceIds": old}));
    edited.apply();
    apply(&fresh, &specs[EDITS]);
    assert_same(&settings(&fresh), &settings(&edited));
    edited.delete_all();
}

#[test]
fn edits_end_where_a_fresh_create_would() {
    let seeds = if std::env::var_os("KEDGER_SWEEP").is_some() {
        40
    } else {
        3
    };
    (0..seeds).for_each(converges);
}

//! The clusters that meet faults. Each is created, edited and deleted.

use std::sync::OnceLock;

use super::*;

pub(super) struct Scenario {
    /// An account with what the cluster needs, and its manifest before and after the edit.
    prepare: fn() -> (Sandbox, [String; 2]),
    clean: OnceLock<Clean>,
}

/// What a run with no fault does.
pub(super) struct Clean {
    pub created: Value,
    pub edited: Value,
    pub deleted: Value,
    pub writes: BTreeSet<String>,
}

/// A network of its own, and its state in S3.
pub(super) static PLAIN: Scenario = Scenario {
    prepare: || (Sandbox::new(), [private_cluster(), edited_cluster()]),
    clean: OnceLock::new(),
};

/// A borrowed network, a local state, and the kinds of resource that [`PLAIN`] lacks.
pub(super) static FEATURED: Scenario = Scenario {
    prepare: featured,
    clean: OnceLock::new(),
};

impl Scenario {
    pub fn ready(&self) -> Sandbox {
        let (sandbox, [first, edited]) = (self.prepare)();
        sandbox.load(&first);
        sandbox.write("edited.yaml", edited);
        sandbox
    }

    pub fn clean(&self) -> &Clean {
        self.clean.get_or_init(|| {
            let sandbox = self.ready();
            let [created, edited, deleted] = [APPLY, &edit(), DELETE].map(|command| {
                sandbox.line(command).ok();
                sandbox.anonymous_snapshot()
            });
            assert_same(&(self.prepare)().0.anonymous_snapshot(), &deleted);
            Clean {
                created,
                edited,
                deleted,
                writes: sandbox.writes().into_iter().collect(),
            }
        })
    }

    /// Deletes the cluster, and checks that the account is as it was before.
    #[track_caller]
    pub fn delete(&self, sandbox: &Sandbox) {
        sandbox.line(DELETE).ok();
        assert_same(&self.clean().deleted, &sandbox.anonymous_snapshot());
    }
}

/// Private subnets, so that NAT gateways take part, in one zone, so that runs are short.
pub(super) fn private_cluster() -> String {
    example("minimal").replace(
        "type: Public }\n  api",
        "type: Private }\n    - { name: utility-a, zone: eu-west-1a, type: Utility }\n  api",
    )
}

/// The same after an edit that creates, updates and deletes.
fn edited_cluster() -> String {
    let moved = private_cluster()
        .replace("203.0.113.0/24", "198.51.100.0/24")
        .replace("name: nodes", "name: workers");
    moved
        .replace("type: Private }", "type: Private, hostnameType: ip-name }")
        .replacen(
            "spec:\n",
            "spec:\n  additionalNetworkCIDRs: [172.21.0.0/16]\n  cloudLabels: { team: web }\n",
            1,
        )
}

pub(super) fn edit() -> String {
    format!("{APPLY} --prune -f edited.yaml")
}

fn featured() -> (Sandbox, [String; 2]) {
    let sandbox = Sandbox::with_local_state();
    let theirs = TheirNetwork::new(&sandbox);
    examples::prepared(&sandbox, "dns-bastion");
    examples::prepared(&sandbox, "workload-identity");
    let address = sandbox.aws("ec2", "AllocateAddress", json!({"Domain": "vpc"}));
    let other_nat = json!({"SubnetId": theirs.public, "AllocationId": address["AllocationId"]});
    let other_nat =
        text(&sandbox.aws("ec2", "CreateNatGateway", other_nat)["NatGateway"]["NatGatewayId"]);
    let [blue, green] = ["blue", "green"].map(|name| {
        let targets = json!({"Name": name, "Protocol": "TCP", "Port": 30080, "VpcId": theirs.vpc});
        text(&sandbox.aws("elbv2", "CreateTargetGroup", targets)["TargetGroups"][0]["TargetGroupArn"])
    });
    let listener = json!({"Protocol": "TCP", "LoadBalancerPort": 80, "InstancePort": 30080});
    sandbox.aws(
        "elb",
        "CreateLoadBalancer",
        json!({"LoadBalancerName": "legacy", "Subnets": [theirs.public], "Listeners": [listener]}),
    );
    let policy = json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "s3:ListBucket", "Resource": "*"}]});
    let policy = sandbox.aws(
        "iam",
        "CreatePolicy",
        json!({"PolicyName": "theirs", "PolicyDocument": policy.to_string()}),
    );
    let first = include_str!("featured.yaml")
        .replace("VPC", &theirs.vpc)
        .replace("SUBNET", &theirs.public)
        .replace("NAT", &theirs.nat)
        .replace("POLICY", &text(&policy["Policy"]["Arn"]))
        .replace("TARGETS", &blue);
    let kept = first
        .lines()
        .filter(|line| !line.ends_with("# until the edit"));
    let edited = Vec::from_iter(kept)
        .join("\n")
        .replace(&theirs.nat, &other_nat)
        .replace(&blue, &green)
        .replace("volumeSize: 20", "volumeSize: 30")
        .replace("team: web", "team: shop")
        .replace("bastionPublicName: bastion.", "bastionPublicName: door.");
    (sandbox, [first, edited])
}

use super::*;

const STANDARD_VCPUS: &str = "L-1216C47A";

#[test]
fn the_readmes_cluster_needs_more_vcpus_than_a_new_account_has() {
    let sandbox = Sandbox::new();
    sandbox.line("create cluster --zones eu-west-1a,eu-west-1b,eu-west-1c --control-plane-count 3 --topology private").ok();
    sandbox.faults(json!({"quotas": {STANDARD_VCPUS: 5}}));
    sandbox.refuses(
        APPLY,
        &[
            "would need 12 vCPUs of standard on-demand instances in eu-west-1, where it uses 0, and the quota is 5",
            "--quota-code L-1216C47A --desired-value 14",
        ],
    );
    sandbox.faults(json!({"quotas": {STANDARD_VCPUS: 12}}));
    assert_says(
        &notes(&sandbox),
        &["Warning: while instances are replaced the account needs 14 vCPUs"],
    );
    sandbox.faults(json!({"quotas": {STANDARD_VCPUS: 14, "L-0263D0A3": 5}}));
    assert_eq!(notes(&sandbox), "");
}

#[test]
fn a_running_cluster_is_refused_only_what_needs_more_vcpus() {
    let sandbox = stored("minimal");
    sandbox.change("ig nodes", &["spec.minSize=2", "spec.maxSize=9"]);
    sandbox.apply();
    sandbox.faults(json!({"quotas": {STANDARD_VCPUS: 6, "L-DB2E81BA": 0, "L-34B43A08": 0}}));
    for (edit, saying) in [
        (
            "spec.minSize=3",
            "need 8 vCPUs of standard on-demand instances in eu-west-1, where it uses 6",
        ),
        ("spec.machineType=m6i.xlarge", "need 10 vCPUs"),
        (
            "spec.machineType=g4dn.xlarge",
            "need 8 vCPUs of G and VT on-demand",
        ),
    ] {
        sandbox.change("ig nodes", &["spec.minSize=2", edit]);
        sandbox.refuses(APPLY, &[saying]);
    }
    sandbox.change(
        "ig nodes",
        &["spec.machineType=t3.medium", "spec.maxPrice=0.1"],
    );
    assert_says(
        &notes(&sandbox),
        &["Warning: the account would need 4 vCPUs of standard spot"],
    );

    // An account that is over its quota can still change and shrink.
    sandbox.faults(json!({"quotas": {STANDARD_VCPUS: 2}}));
    sandbox.change(
        "ig nodes",
        &[
            "spec.maxPrice",
            "spec.kubelet.maxPods=50",
            "spec.maxSize=20",
        ],
    );
    sandbox.apply();
}

#[test]
fn the_accounts_counted_quotas_hold_what_it_has_and_what_the_plan_adds() {
    let sandbox = stored("ha-private");
    for _ in 0..5 {
        TheirNetwork::new(&sandbox);
    }
    let ranges = Vec::from_iter((0..61).map(|n| format!("198.51.100.{n}/32"))).join(",");
    sandbox.change(
        "cluster",
        &[&format!("spec.kubernetesApiAccess=[{ranges}]")],
    );
    let low = json!({"L-F678F1CE": 5, "L-A4707A72": 5, "L-0263D0A3": 7, "L-FE5A380F": 5, "L-0EA8095F": 60, "L-CDE20ADC": 2});
    sandbox.faults(json!({"quotas": low}));
    sandbox.refuses(
        APPLY,
        &[
            "VPCs: eu-west-1 has 5, the plan adds 1, and the quota is 5",
            "internet gateways: eu-west-1 has 5",
            "Elastic IPs: eu-west-1 has 5, the plan adds 3, and the quota is 7",
            "NAT gateways: eu-west-1a has 5, the plan adds 1",
            "security group api-elb.demo.example.com needs",
            "auto scaling groups: eu-west-1 has 0",
            "there are 6 problems",
            "`topology.natGateways: Single`",
        ],
    );

    let denied =
        json!([{"effect": "error", "action": "GetServiceQuota", "code": "AccessDeniedException"}]);
    sandbox.faults(json!({"rules": denied}));
    assert_says(
        &notes(&sandbox),
        &[
            "Warning: VPCs: eu-west-1 has 5, the plan adds 1, and the quota is 5 unless it was raised",
        ],
    );
    sandbox.faults(json!({}));
    assert_eq!(notes(&sandbox), "");
}

#[test]
fn a_role_takes_only_so_many_policies() {
    let sandbox = stored("minimal");
    let document = policy(json!([{"Effect": "Allow", "Action": "s3:GetObject", "Resource": "*"}]));
    let arns = (0..11).map(|n| {
        let params = json!({"PolicyName": format!("p{n}"), "PolicyDocument": document});
        sandbox.aws("iam", "CreatePolicy", params)["Policy"]["Arn"].take()
    });
    let arns = Value::from_iter(arns);
    sandbox.change("cluster", &[&format!("spec.externalPolicies.node={arns}")]);
    sandbox.refuses(APPLY, &["needs 11 managed policies, and the quota is 10"]);
}

#[test]
fn a_subnet_must_have_room_and_may_be_filled() {
    let sandbox = stored("minimal");
    sandbox.change("cluster", &["spec.subnets[0].cidr=172.20.0.0/28"]);
    let resize = |size: u32| {
        sandbox.change(
            "ig nodes",
            &[
                &format!("spec.minSize={size}"),
                &format!("spec.maxSize={size}"),
            ],
        );
    };
    resize(10);
    sandbox.refuses(
        APPLY,
        &["needs 12 addresses in subnet a, where 11 are free"],
    );
    resize(9);
    sandbox.apply();
    assert_eq!(sandbox.instances_of("nodes").len(), 9);
    resize(10);
    sandbox.refuses(APPLY, &["in subnet a, where 0 are free"]);
    resize(9);
    sandbox.load("apiVersion: kops.k8s.io/v1alpha2\nkind: InstanceGroup\nmetadata: {name: bastions}\nspec: {role: Bastion, subnets: [a]}\n");
    sandbox.refuses(APPLY, &["and a load balancer needs 8"]);
}

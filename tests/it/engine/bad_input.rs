//! What only AWS can show to be wrong is refused before any write.

use super::*;

#[test]
fn types_zones_and_images_are_checked_by_name() {
    let sandbox = stored("minimal");
    for (target, edit, saying) in [
        (
            "ig nodes",
            "spec.mixedInstancesPolicy.instances=m6i.large,m6g.large",
            "instance group nodes: its instance types differ in architecture: m6i.large is amd64 and m6g.large is arm64",
        ),
        (
            "ig nodes",
            "spec.machineType=m6i.enormous",
            "eu-west-1 has no Linux instance type m6i.enormous",
        ),
        (
            "ig nodes",
            "spec.image=ami-0123456789abcdef0",
            "eu-west-1 has no image ami-0123456789abcdef0",
        ),
        (
            "ig nodes",
            "spec.image=ssm:/no/such/image",
            "no SSM parameter /no/such/image",
        ),
        (
            "ig nodes",
            "spec.image=ubuntu/ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-arm64-server-*",
            "t3.medium is amd64, and the image",
        ),
        (
            "ig nodes",
            "spec.additionalSecurityGroups=sg-0123456789abcdef0",
            "no security group sg-0123456789abcdef0",
        ),
        (
            "cluster",
            "spec.subnets[0].zone=eu-west-1z",
            "this account has no zone eu-west-1z",
        ),
        ("cluster", "spec.sshKeyName=lost", "no key pair lost"),
        (
            "cluster",
            "spec.dnsZone=example.com",
            "no public hosted zone example.com",
        ),
        (
            "cluster",
            "spec.configBase=s3://no-such-bucket/x",
            "no-such-bucket",
        ),
    ] {
        sandbox.change(target, &[edit]);
        sandbox.refuses(APPLY, &[saying]);
        sandbox.load(&example("minimal"));
    }
}

#[test]
fn a_type_that_a_zone_lacks_is_refused() {
    let sandbox = Sandbox::in_region("us-east-1");
    sandbox.load(&example("minimal").replace("eu-west-1a", "us-east-1e"));
    sandbox.refuses(
        APPLY,
        &[
            "instance group control-plane: us-east-1e does not offer t3.medium",
            "us-east-1a",
        ],
    );
}

#[test]
fn a_borrowed_network_must_be_as_the_spec_says() {
    let sandbox = Sandbox::new();
    let theirs = TheirNetwork::new(&sandbox);
    let overlap = format!(
        "10.0.32.0/24 overlaps 10.0.32.0/20, the range of {}",
        theirs.private
    );
    for (edit, saying) in [
        (
            "spec.networkID=vpc-0123456789abcdef0",
            "no VPC vpc-0123456789abcdef0",
        ),
        ("spec.networkCIDR=10.1.0.0/16", "has no range 10.1.0.0/16"),
        (
            "spec.subnets[0].id=subnet-0123456789abcdef0",
            "has no subnet subnet-0123456789abcdef0",
        ),
        (
            "spec.subnets[0].cidr=10.0.0.0/24",
            "has the range 10.0.0.0/20, not 10.0.0.0/24",
        ),
        ("spec.subnets[1].cidr=10.0.32.0/24", &overlap),
        (
            "spec.subnets[1].cidr=10.5.0.0/24",
            "10.5.0.0/24 is outside the VPC",
        ),
        (
            "spec.subnets[1].egress=nat-0123456789abcdef0",
            "no NAT gateway nat-0123456789abcdef0",
        ),
        (
            "spec.podCIDR=10.0.128.0/17",
            "podCIDR 10.0.128.0/17 overlaps 10.0.0.0/16",
        ),
    ] {
        sandbox.load(&theirs.manifest());
        sandbox.change("cluster", &[edit]);
        sandbox.refuses(APPLY, &[saying]);
    }
}

#[test]
fn what_cannot_change_is_refused() {
    let sandbox = applied("minimal");
    sandbox.refuses(
        "edit cluster --set spec.subnets[0].cidr=172.20.128.0/19",
        &["cannot change", "cidr of subnet a"],
    );
    for (edit, saying) in [
        (
            "spec.api.loadBalancer.type=Internal",
            "cannot change scheme from internet-facing to internal",
        ),
        (
            "spec.etcdClusters[0].etcdMembers[0].volumeSize=10",
            "has 20 GiB, and cannot shrink to 10",
        ),
        (
            "spec.etcdClusters[0].etcdMembers[0].name=z",
            "etcd member a has a volume, and is not in the spec",
        ),
        (
            "spec.networking.calico={}",
            "networking cannot change from cilium to calico",
        ),
        (
            "spec.kubernetesVersion=1.35.7",
            "Kubernetes cannot go back from 1.36.3 to 1.35.7",
        ),
    ] {
        sandbox.change("cluster", &[edit]);
        sandbox.refuses(APPLY, &[saying]);
        sandbox.load(&example("minimal"));
    }
    sandbox.load(
        &example("minimal")
            .replace("name: a, zone", "cidr: 172.20.0.0/19, name: b, zone")
            .replace("[a]", "[b]"),
    );
    sandbox.refuses(
        APPLY,
        &["overlaps 172.20.0.0/19, the range of the cluster's subnet a.demo.example.com"],
    );
}

#[test]
fn lost_data_stops_the_plan() {
    let sandbox = applied("ha-private");
    let lose = |member: &str| {
        let volume = sandbox.id_of("volume", &format!("{member}.etcd-main"));
        sandbox.aws("ec2", "DeleteVolume", json!({"VolumeId": volume}));
        volume
    };
    let keys = sandbox.snapshot()["object"]
        .as_object()
        .unwrap()
        .keys()
        .find(|key| key.ends_with("config/keys"))
        .unwrap()
        .replace("kedger-state/", "");
    sandbox.aws(
        "s3",
        "DeleteObject",
        json!({"Bucket": "kedger-state", "Key": keys}),
    );
    sandbox.refuses(APPLY, &["its keys are missing", &keys]);
    let first = lose("a");
    sandbox.refuses(APPLY, &[&first, "kedger restore volume"]);
    let (second, third) = (lose("b"), lose("c"));
    sandbox.refuses(APPLY, &[&first, &second, &third, "kedger restore cluster"]);
    sandbox.delete_all();
}

#[test]
fn missing_credentials_get_one_clear_error() {
    let sandbox = Sandbox::with_local_state();
    sandbox.load(&example("minimal"));
    let output = sandbox
        .line(APPLY)
        .env_remove("AWS_ACCESS_KEY_ID")
        .env_remove("AWS_SECRET_ACCESS_KEY")
        .fails();
    assert_says(&output.stderr, &["No usable AWS credentials"]);
    assert_eq!(
        (output.stderr.matches("error:").count(), sandbox.log().len()),
        (1, 0),
        "{output}"
    );
}

#[test]
fn terraform_output_is_refused() {
    stored("minimal").refuses(
        "update cluster --target terraform",
        &["--target terraform is not supported"],
    );
}

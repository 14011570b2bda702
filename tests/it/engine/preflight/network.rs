//! Borrowed networks, and the subnets that a cluster takes.

use super::*;

fn table_of(sandbox: &Sandbox, subnet: &str) -> Value {
    let filters = json!([{"Name": "association.subnet-id", "Values": [subnet]}]);
    sandbox.aws("ec2", "DescribeRouteTables", json!({"Filters": filters}))["RouteTables"][0]["RouteTableId"].take()
}

#[test]
fn a_subnet_that_is_not_what_its_type_says_is_refused() {
    let sandbox = Sandbox::new();
    let theirs = TheirNetwork::new(&sandbox);
    let swapped = TheirNetwork {
        public: theirs.private.clone(),
        private: theirs.public.clone(),
        ..theirs
    };
    sandbox.load(&swapped.all_borrowed());
    sandbox.refuses(
        APPLY,
        &[
            &format!("({}) is not public, as a public load balancer needs: its default route leads to nat-", swapped.public),
            "no way out: its default route leads to igw-",
        ],
    );
    sandbox.load(&swapped.manifest());
    sandbox.change(
        "cluster",
        &[
            "spec.subnets[1].egress",
            "spec.api.loadBalancer.type=Internal",
        ],
    );
    sandbox.refuses(APPLY, &["is not public, as a NAT gateway needs"]);
}

#[test]
fn nodes_need_a_way_out_unless_they_may_have_a_mirror() {
    let sandbox = Sandbox::new();
    let theirs = TheirNetwork::new(&sandbox);
    let unroute = |subnet: &str| {
        let route = json!({"RouteTableId": table_of(&sandbox, subnet), "DestinationCidrBlock": "0.0.0.0/0"});
        sandbox.aws("ec2", "DeleteRoute", route);
    };
    unroute(&theirs.public);
    sandbox.load(&theirs.manifest());
    sandbox.refuses(
        APPLY,
        &[&format!("the NAT gateway {} is no way out", theirs.nat)],
    );

    sandbox.aws(
        "ec2",
        "DeleteNatGateway",
        json!({"NatGatewayId": theirs.nat}),
    );
    sandbox.load(&theirs.all_borrowed());
    sandbox.change("cluster", &["spec.api.loadBalancer.type=Internal"]);
    let saying = "no way out: it has no working default route";
    sandbox.refuses(APPLY, &[&theirs.private, saying]);
    sandbox.change(
        "cluster",
        &["spec.assets.fileRepository=https://mirror.example.com"],
    );
    assert_says(&notes(&sandbox), &["Warning: subnet a", saying]);
}

#[test]
fn two_halves_are_a_default_route() {
    let sandbox = Sandbox::new();
    let theirs = TheirNetwork::new(&sandbox);
    let table = table_of(&sandbox, &theirs.private);
    let route = |range| json!({"RouteTableId": table, "DestinationCidrBlock": range});
    sandbox.aws("ec2", "DeleteRoute", route("0.0.0.0/0"));
    sandbox.load(&theirs.all_borrowed());
    for (half, is_whole) in [("0.0.0.0/1", false), ("128.0.0.0/1", true)] {
        let mut route = route(half);
        route["NatGatewayId"] = json!(theirs.nat);
        sandbox.aws("ec2", "CreateRoute", route);
        assert_eq!(notes(&sandbox).contains("no way out"), !is_whole);
    }
}

#[test]
fn a_network_acl_that_blocks_https_is_refused() {
    let sandbox = Sandbox::new();
    let theirs = TheirNetwork::new(&sandbox);
    sandbox.load(&theirs.all_borrowed());
    let ec2 = |action, params| sandbox.aws("ec2", action, params);
    let acl = ec2(
        "DescribeNetworkAcls",
        json!({"Filters": [{"Name": "vpc-id", "Values": [theirs.vpc]}]}),
    )["NetworkAcls"][0]["NetworkAclId"]
        .take();
    let deny = |number: u32, range: &str| {
        let entry = json!({"NetworkAclId": acl, "RuleNumber": number, "Egress": true, "RuleAction": "deny", "Protocol": "6", "CidrBlock": range, "PortRange": {"From": 1, "To": 1023}});
        ec2("CreateNetworkAclEntry", entry);
    };
    deny(10, "198.51.100.0/24");
    deny(200, "0.0.0.0/0");
    assert_eq!(notes(&sandbox), "");
    deny(20, "0.0.0.0/0");
    sandbox.refuses(APPLY, &["lets no HTTPS out"]);
}

#[test]
fn a_subnet_of_ours_takes_little_of_a_borrowed_vpc_and_brings_no_endpoint() {
    let sandbox = Sandbox::new();
    sandbox.load(&TheirNetwork::new(&sandbox).manifest());
    sandbox.apply();
    assert_eq!(sandbox.ours("subnet", "a").1["CidrBlock"], "10.0.16.0/23");
    assert_eq!(sandbox.resources("vpc-endpoint").len(), 0);
}

#[test]
fn the_balancer_keeps_its_subnet_whatever_is_listed_before_it() {
    let sandbox = applied("minimal");
    let before = sandbox.resources("load-balancer");
    for first in [
        "{name: b, zone: eu-west-1a, type: Public}",
        "{name: c, zone: eu-west-1a, type: Utility}",
    ] {
        let subnets =
            format!("spec.subnets=[{first}, {{name: a, zone: eu-west-1a, type: Public}}]");
        sandbox.change("cluster", &["spec.subnets", &subnets]);
        sandbox.apply();
        assert_eq!(sandbox.resources("subnet").len(), 2);
        assert_eq!(sandbox.resources("load-balancer"), before);
    }
}

#[test]
fn of_two_private_zones_the_one_in_the_clusters_vpc_is_taken() {
    let sandbox = Sandbox::new();
    let (theirs, other) = (TheirNetwork::new(&sandbox), TheirNetwork::new(&sandbox));
    let zone = |vpc: &str| {
        let params = json!({"Name": "example.com", "CallerReference": vpc, "VPC": {"VPCId": vpc, "VPCRegion": "eu-west-1"}, "HostedZoneConfig": {"PrivateZone": true}});
        text(&sandbox.aws("route53", "CreateHostedZone", params)["HostedZone"]["Id"])
            .replace("/hostedzone/", "")
    };
    let zones = [zone(&theirs.vpc), zone(&other.vpc)];
    for (network, zone) in [&theirs, &other].into_iter().zip(zones) {
        sandbox.load(&network.all_borrowed());
        sandbox.change("cluster", &["spec.topology.dns.type=Private"]);
        assert!(changes(&sandbox.plan()).contains(&format!("create dns-record api in {zone}")));
    }
    sandbox.load(&example("minimal"));
    sandbox.change("cluster", &["spec.topology.dns.type=Private"]);
    sandbox.refuses(APPLY, &["several hosted zones are named example.com"]);
}

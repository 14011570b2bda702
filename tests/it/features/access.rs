use super::*;

/// The target of a name's alias record, or null.
fn alias(cluster: &Cluster, zone: &str, name: &str) -> Value {
    let record = cluster.contents()["record"][format!("{zone}/{name}./A")].take();
    let target = record["AliasTarget"]["DNSName"].as_str();
    target.map(|name| name.trim_end_matches('.')).into()
}

fn balancer(cluster: &Cluster, prefix: &str) -> Value {
    let mut all = cluster.sandbox.resources("load-balancer").into_iter();
    let found = all.find(|it| it["LoadBalancerName"].as_str().unwrap().starts_with(prefix));
    found.unwrap_or_default()
}

/// Who may reach each security group's SSH port by a rule for it alone.
fn ssh_rules(cluster: &Cluster) -> Vec<String> {
    let groups = cluster.contents()["security-group"].take();
    let name = |id: &Value| {
        Some(
            groups[id.as_str()?]["GroupName"]
                .as_str()?
                .replace(&format!(".{CLUSTER}"), ""),
        )
    };
    let rules = cluster.sandbox.resources("security-group-rule").into_iter();
    let mut rules: Vec<String> = rules
        .filter(|rule| rule["FromPort"] == 22)
        .map(|rule| {
            let range = rule["CidrIpv4"].as_str().map(str::to_owned);
            let source = name(&rule["ReferencedGroupInfo"]["GroupId"]).or(range);
            format!("{} > {}", source.unwrap(), name(&rule["GroupId"]).unwrap())
        })
        .collect();
    rules.sort();
    rules
}

#[test]
fn the_apis_record_follows_its_name_and_zone() {
    let mut cluster = Cluster::new();
    let vpc = cluster
        .sandbox
        .aws("ec2", "CreateVpc", json!({"CidrBlock": "10.0.0.0/16"}));
    let public = cluster.zone("example.com", None);
    let private = cluster.zone("example.com", Some(&vpc["Vpc"]["VpcId"]));
    let linked = |cluster: &Cluster| {
        let zone = cluster
            .sandbox
            .aws("route53", "GetHostedZone", json!({"Id": private}));
        zone["VPCs"].as_array().unwrap().len()
    };
    let before = cluster.contents();
    cluster.spec["dnsZone"] = "example.com".into();
    cluster.apply();
    let target = balancer(&cluster, "api")["DNSName"].take();
    assert!(target.is_string());
    assert_eq!(alias(&cluster, &public, "api.demo.example.com"), target);

    set(
        &mut cluster.spec,
        json!({"masterPublicName": "kube.example.com", "topology": {"dns": {"type": "Private"}}}),
    );
    assert_has(
        cluster.apply(),
        &["control-plane: 1 of 1 instance must be rolled"],
    );
    assert_eq!(alias(&cluster, &private, "kube.example.com"), target);
    assert_lacks(cluster.names("record").concat(), &["api.demo"]);
    assert_eq!(linked(&cluster), 2);

    set(
        &mut cluster.spec,
        json!({"dnsZone": null, "topology": {"dns": {"type": "None"}}}),
    );
    cluster.apply();
    assert_eq!(cluster.contents()["record"], before["record"]);
    assert_eq!(linked(&cluster), 1);

    set(
        &mut cluster.spec,
        json!({"dnsZone": private, "topology": {"dns": {"type": "Private"}}}),
    );
    cluster.apply();
    assert_eq!(alias(&cluster, &private, "kube.example.com"), target);
    cluster.delete(&before);
    assert_eq!(linked(&cluster), 1);
}

#[test]
fn no_plan_promises_to_unlink_a_zones_last_vpc() {
    let mut cluster = Cluster::new();
    let params = json!({"CidrBlock": "10.0.0.0/16"});
    let theirs = cluster.sandbox.aws("ec2", "CreateVpc", params)["Vpc"]["VpcId"].take();
    let zone = cluster.zone("example.com", Some(&theirs));
    set(
        &mut cluster.spec,
        json!({"dnsZone": zone, "topology": {"dns": {"type": "Private"}}}),
    );
    cluster.apply();
    let link = json!({"HostedZoneId": zone, "VPC": {"VPCId": theirs, "VPCRegion": REGION}});
    cluster
        .sandbox
        .aws("route53", "DisassociateVPCFromHostedZone", link);
    assert_has(cluster.apply(), &["No changes"]);

    set(
        &mut cluster.spec,
        json!({"dnsZone": null, "topology": null}),
    );
    assert_lacks(cluster.apply(), &["dns-zone-link"]);
}

#[test]
fn a_plan_shows_the_address_that_the_apis_record_was_given_by_hand() {
    let mut cluster = Cluster::new();
    let zone = cluster.zone("example.com", None);
    cluster.spec["dnsZone"] = "example.com".into();
    cluster.apply();
    let record = json!({"Name": format!("api.{CLUSTER}."), "Type": "A", "TTL": 60, "ResourceRecords": [{"Value": "192.0.2.1"}]});
    let batch = json!({"Changes": [{"Action": "UPSERT", "ResourceRecordSet": record}]});
    cluster.sandbox.aws(
        "route53",
        "ChangeResourceRecordSets",
        json!({"HostedZoneId": zone, "ChangeBatch": batch}),
    );
    assert_has(cluster.apply(), &["alias: 192.0.2.1 -> api-"]);
}

#[test]
fn a_missing_zone_or_someone_elses_record_stops_the_plan() {
    let mut cluster = Cluster::new();
    cluster.spec["dnsZone"] = "example.com".into();
    assert_has(cluster.refusal(), &["no public hosted zone example.com"]);

    let zone = cluster.zone("example.com", None);
    for (name, kind, value) in [
        ("a.example.com", "A", "192.0.2.1"),
        ("c.example.com", "CNAME", "example.org"),
    ] {
        let record =
            json!({"Name": name, "Type": kind, "TTL": 60, "ResourceRecords": [{"Value": value}]});
        let batch = json!({"Changes": [{"Action": "CREATE", "ResourceRecordSet": record}]});
        cluster.sandbox.aws(
            "route53",
            "ChangeResourceRecordSets",
            json!({"HostedZoneId": zone, "ChangeBatch": batch}),
        );
        cluster.spec["masterPublicName"] = name.into();
        assert_has(cluster.refusal(), &[name]);
    }
    cluster.delete(&cluster.contents());
}

#[test]
fn more_certificate_names_roll_only_the_control_plane() {
    let mut cluster = Cluster::new();
    cluster.apply();
    cluster.spec["additionalSans"] = json!(["kube.example.org", "192.0.2.7"]);
    let added = cluster.apply();
    assert_has(
        &added,
        &[
            "kube.example.org",
            "192.0.2.7",
            "control-plane: 1 of 1 instance must be rolled",
        ],
    );
    assert_lacks(&added, &["nodes: 1 of 1"]);
}

#[test]
fn a_bastion_takes_over_ssh_until_it_is_deleted() {
    let mut cluster = Cluster::new();
    let zone = cluster.zone("example.com", None);
    let before = cluster.contents();
    set(
        &mut cluster.spec,
        json!({"dnsZone": "example.com", "sshAccess": ["192.0.2.0/24"]}),
    );
    cluster.apply();
    let direct = ["192.0.2.0/24 > masters", "192.0.2.0/24 > nodes"];
    assert_eq!(ssh_rules(&cluster), direct);

    cluster.others = vec![document(
        "InstanceGroup",
        "bastions",
        &json!({"role": "Bastion", "subnets": ["a"]}),
    )];
    cluster.spec["topology"] = json!({"bastion": {"bastionPublicName": "ssh.example.com"}});
    assert_has(cluster.apply(), &[NO_ROLL]);
    assert_eq!(
        ssh_rules(&cluster),
        [
            "192.0.2.0/24 > bastion-elb",
            "bastion > masters",
            "bastion > nodes",
            "bastion-elb > bastion"
        ]
    );
    let front = balancer(&cluster, "bastion");
    assert_eq!(front["Scheme"], "internet-facing");
    assert_eq!(alias(&cluster, &zone, "ssh.example.com"), front["DNSName"]);
    let bastions = cluster.named("auto-scaling-group", "bastions");
    let targets =
        &cluster.contents()["target-group"][bastions["TargetGroupARNs"][0].as_str().unwrap()];
    assert_eq!(targets["Port"], 22);
    let instance = &cluster.contents()["instance"][targets["Targets"][0]["Id"].as_str().unwrap()];
    assert_eq!(instance["Tags"]["kops.k8s.io/instancegroup"], "bastions");

    set(
        &mut cluster.spec,
        json!({"topology": null, "sshAccess": ["198.51.100.0/24"]}),
    );
    cluster.apply();
    assert_eq!(alias(&cluster, &zone, "ssh.example.com"), Value::Null);
    assert_eq!(ssh_rules(&cluster)[0], "198.51.100.0/24 > bastion-elb");

    cluster
        .sandbox
        .kedger(&["delete", "instancegroup", "bastions", "--yes"])
        .ok();
    cluster.others.clear();
    cluster.spec["sshAccess"] = json!(["192.0.2.0/24"]);
    cluster.apply();
    assert_eq!(ssh_rules(&cluster), direct);
    assert_lacks(cluster.contents(), &["bastion"]);
    cluster.delete(&before);
}

#[test]
fn a_group_joins_and_leaves_existing_load_balancers() {
    let mut cluster = Cluster::new();
    let vpc = cluster.borrow_network();
    let [blue, green] = ["blue", "green"].map(|name| {
        let params = json!({"Name": name, "Protocol": "TCP", "Port": 30080, "VpcId": vpc});
        cluster.sandbox.aws("elbv2", "CreateTargetGroup", params)["TargetGroups"][0]["TargetGroupArn"].take()
    });
    let classic = json!({
        "LoadBalancerName": "legacy", "Scheme": "internal", "Subnets": [cluster.spec["subnets"][0]["id"]],
        "Listeners": [{"Protocol": "TCP", "LoadBalancerPort": 80, "InstancePort": 30080}],
    });
    cluster.sandbox.aws("elb", "CreateLoadBalancer", classic);
    let before = cluster.contents();
    let attached = |cluster: &Cluster| {
        let group = cluster.named("auto-scaling-group", "nodes");
        assert_eq!(group["HealthCheckType"], "EC2");
        json!([group["TargetGroupARNs"], group["LoadBalancerNames"]])
    };

    cluster.nodes["externalLoadBalancers"] = json!([{"targetGroupArn": blue}]);
    cluster.apply();
    assert_eq!(attached(&cluster), json!([[blue], []]));

    cluster.nodes["externalLoadBalancers"] =
        json!([{"targetGroupArn": green}, {"loadBalancerName": "legacy"}]);
    assert_has(cluster.apply(), &[NO_ROLL]);
    assert_eq!(attached(&cluster), json!([[green], ["legacy"]]));

    cluster.nodes["externalLoadBalancers"] = json!([]);
    cluster.apply();
    assert_eq!(attached(&cluster), json!([[], []]));

    cluster.nodes["externalLoadBalancers"] =
        json!([{"targetGroupArn": blue}, {"loadBalancerName": "legacy"}]);
    cluster.apply();
    cluster.delete(&before);
}

//! ExternalDNS's records, when the cluster is deleted.

use super::*;

/// A cluster with a record for its API, in a zone that the tests write to as ExternalDNS would.
struct Zone {
    cluster: Cluster,
    id: String,
}

fn plain(name: &str, kind: &str, value: &str) -> Value {
    json!({"Name": format!("{name}.example.com."), "Type": kind, "TTL": 300, "ResourceRecords": [{"Value": value}]})
}

fn alias(name: &str, kind: &str, target: &str) -> Value {
    let target = json!({"DNSName": format!("{target}."), "HostedZoneId": "Z32O12XQLNTSW2", "EvaluateTargetHealth": true});
    json!({"Name": format!("{name}.example.com."), "Type": kind, "AliasTarget": target})
}

fn mark_of(owner: &str, name: &str) -> Value {
    let labels = format!(
        "heritage=external-dns,external-dns/owner={owner},external-dns/resource=service/shop/web"
    );
    plain(name, "TXT", &format!("\"{labels}\""))
}

fn mark(name: &str) -> Value {
    mark_of(&format!("kedger-{CLUSTER}"), name)
}

fn weighted(mut record: Value, identifier: &str) -> Value {
    set(
        &mut record,
        json!({"SetIdentifier": identifier, "Weight": 50}),
    );
    record
}

impl Zone {
    fn new(provider: &str) -> Self {
        let mut cluster = Cluster::new();
        let id = cluster.zone("example.com", None);
        set(
            &mut cluster.spec,
            json!({"dnsZone": "example.com", "externalDns": {"provider": provider}}),
        );
        Self { cluster, id }
    }

    fn add(&self, records: impl IntoIterator<Item = Value>) {
        let create = |record| json!({"Action": "CREATE", "ResourceRecordSet": record});
        let changes: Vec<Value> = records.into_iter().map(create).collect();
        let params = json!({"HostedZoneId": self.id, "ChangeBatch": {"Changes": changes}});
        self.cluster
            .sandbox
            .aws("route53", "ChangeResourceRecordSets", params);
    }

    fn records(&self) -> Value {
        let params = json!({"HostedZoneId": self.id, "MaxItems": "1000"});
        self.cluster
            .sandbox
            .aws("route53", "ListResourceRecordSets", params)["ResourceRecordSets"]
            .take()
    }

    /// Makes a Service's load balancer, and returns its DNS name.
    fn service(&self) -> String {
        let sandbox = &self.cluster.sandbox;
        let params = json!({
            "LoadBalancerName": "aservice", "Subnets": [sandbox.resources("subnet")[0]["SubnetId"]],
            "Listeners": [{"Protocol": "TCP", "LoadBalancerPort": 80, "InstancePort": 30080}],
            "Tags": [{"Key": format!("kubernetes.io/cluster/{CLUSTER}"), "Value": "owned"}],
        });
        let made = sandbox.aws("elb", "CreateLoadBalancer", params);
        made["DNSName"].as_str().unwrap().to_owned()
    }

    fn delete(&self) -> crate::sandbox::Kedger {
        self.cluster.sandbox.kedger(&["delete", "cluster", "--yes"])
    }
}

#[test]
fn marked_records_go_before_their_targets_and_no_others() {
    let zone = Zone::new("external-dns");
    // More than a page, ahead of the cluster's.
    zone.add((0..310).map(|number| plain(&format!("a{number}"), "A", "192.0.2.1")));
    zone.add([
        plain("shop", "MX", "10 mail.example.org"),
        plain("theirs", "CNAME", "example.org"),
        mark_of(&format!("kedger-{CLUSTER}.au"), "cname-theirs"),
        weighted(plain("split", "CNAME", "example.org"), "green"),
        weighted(mark_of("other", "cname-split"), "green"),
    ]);
    let before = zone.records();
    zone.cluster.apply();
    assert_has(zone.cluster.bundle(), &[&format!("kedger-{CLUSTER}")]);
    let target = zone.service();
    zone.add([
        alias("shop", "A", &target),
        mark("cname-shop"),
        alias("shop", "AAAA", &target),
        mark("aaaa-shop"),
        plain("node", "A", "192.0.2.7"),
        mark("a-node"),
        plain("\\052.apps", "CNAME", &target),
        mark("cname-\\052.apps"),
        weighted(plain("split", "CNAME", &target), "blue"),
        weighted(mark("cname-split"), "blue"),
        mark("a-lost"),
    ]);
    let sandbox = &zone.cluster.sandbox;
    let preview = sandbox.kedger(&["delete", "cluster"]).ok().stdout;
    let going = [
        "shop.example.com A",
        "shop.example.com AAAA",
        "node.example.com A",
        "*.apps.example.com CNAME",
        "split.example.com CNAME (blue)",
        "a-lost.example.com TXT",
    ];
    for name in going {
        assert_has(
            &preview,
            &[&format!("- external-dns-record {name} in {}", zone.id)],
        );
    }
    assert_eq!(preview.matches("external-dns-record").count(), going.len());

    let refusal =
        json!({"effect": "error", "action": "ChangeResourceRecordSets", "code": "AccessDenied"});
    sandbox.faults(json!({"rules": [refusal]}));
    zone.delete().fails();
    assert_eq!(sandbox.resources("classic-load-balancer").len(), 1);
    sandbox.faults(json!({}));
    zone.delete().ok();
    assert_eq!(zone.records(), before);
}

#[test]
fn a_mark_that_a_namesake_may_have_written_counts_only_on_our_load_balancers() {
    for (provider, reason) in [
        ("none", "runs no ExternalDNS"),
        (
            "external-dns",
            "another cluster of this name, at west.example.com",
        ),
    ] {
        let zone = Zone::new(provider);
        zone.cluster.apply();
        let api = zone.cluster.sandbox.resources("load-balancer")[0]["LoadBalancerName"].take();
        let api = format!("{}-0123.elb.us-west-2.amazonaws.com", api.as_str().unwrap());
        if provider == "external-dns" {
            let its_mark = plain(
                "_kedger.west",
                "TXT",
                "\"kedger-cluster-id=0123456789abcdef\"",
            );
            zone.add([alias("west", "A", &api), its_mark]);
        }
        let target = zone.service();
        zone.add([
            plain("theirs", "CNAME", "example.org"),
            mark("cname-theirs"),
            plain("by-hand", "CNAME", &target),
            alias("shop", "A", &format!("dualstack.{target}")),
            mark("cname-shop"),
        ]);
        let preview = zone.delete().ok().stdout;
        let kept = preview.split_once("Keep:").unwrap().1;
        assert_has(
            kept,
            &[
                "theirs.example.com",
                reason,
                "by-hand.example.com",
                "will still point at",
            ],
        );
        assert_has(zone.records(), &["\"theirs.", "cname-theirs.", "by-hand."]);
        assert_lacks(zone.records(), &["shop.example.com"]);
    }
}

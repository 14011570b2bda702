use super::*;

fn addons(cluster: &Cluster) -> Vec<String> {
    let bundle = cluster.bundle();
    let names = bundle
        .lines()
        .filter_map(|line| line.strip_prefix("addon "));
    names.map(str::to_owned).collect()
}

#[test]
fn controllers_come_and_go_with_what_they_need_from_aws() {
    let mut cluster = Cluster::new();
    let zone = cluster.zone("example.com", None);
    let before = cluster.contents();
    cluster.apply();
    let plain = (cluster.spec.clone(), cluster.contents());
    let defaults = [
        "aws-cloud-controller-manager",
        "cilium",
        "aws-ebs-csi-driver",
    ];
    assert_eq!(addons(&cluster), defaults);

    let on = json!({"enabled": true});
    let controllers = json!({
        "certManager": on, "snapshotController": on, "clusterAutoscaler": on, "nodeTerminationHandler": on,
        "awsLoadBalancerController": on, "metricsServer": on, "nodeProblemDetector": on,
        "externalDns": {"provider": "external-dns"},
    });
    set(&mut cluster.spec, controllers);
    assert_has(
        cluster.apply(),
        &[
            "addon cluster-autoscaler",
            "autoscaling:SetDesiredCapacity",
            NO_ROLL,
        ],
    );
    assert_eq!(addons(&cluster).len(), 11);
    let [queue] = &cluster.sandbox.resources("queue")[..] else {
        panic!("expected one queue");
    };
    let queue_arn = queue["Attributes"]["QueueArn"].as_str().unwrap();
    let rules = cluster.sandbox.resources("event-rule");
    assert_eq!(rules.len(), 4);
    for rule in rules {
        assert_eq!(rule["Targets"][0]["Arn"], queue_arn);
        assert_has(queue, &[rule["Arn"].as_str().unwrap()]);
    }
    assert_has(
        cluster.named("role", "masters"),
        &[queue_arn, &format!("hostedzone/{zone}")],
    );
    assert_eq!(
        cluster.named("role", "nodes"),
        plain.1["role"][format!("nodes.{CLUSTER}")]
    );
    let marks = [
        "k8s.io/cluster-autoscaler/enabled",
        "EC2_INSTANCE_TERMINATING",
    ];
    assert_has(cluster.named("auto-scaling-group", "nodes"), &marks);
    assert_lacks(
        cluster.named("auto-scaling-group", "control-plane.masters"),
        &marks,
    );

    cluster.spec["nodeTerminationHandler"]["enableRebalanceDraining"] = true.into();
    cluster.spec["nodeTerminationHandler"]["enableScheduledEventDraining"] = false.into();
    cluster.spec["clusterAutoscaler"]["expander"] = "most-pods".into();
    assert_has(
        cluster.apply(),
        &["expander: random", "expander: most-pods", NO_ROLL],
    );
    for holder in [
        cluster.names("event-rule").concat(),
        cluster.contents()["queue"].to_string(),
    ] {
        assert_has(&holder, &["RebalanceRecommendation"]);
        assert_lacks(&holder, &["ScheduledChange"]);
    }

    cluster.spec = plain.0;
    assert_has(cluster.apply(), &[NO_ROLL]);
    assert_eq!(addons(&cluster), defaults);
    for kind in [
        "queue",
        "event-rule",
        "role",
        "record",
        "auto-scaling-group",
    ] {
        assert_eq!(cluster.contents()[kind], plain.1[kind], "{kind}");
    }
    cluster.delete(&before);
}

#[test]
fn every_addon_fits_the_control_planes_role_and_goes_with_the_cluster() {
    let mut cluster = Cluster::new();
    cluster.zone("example.com", None);
    let before = cluster.contents();
    let on = json!({"enabled": true});
    let everything = json!({
        "networking": {"amazonvpc": {}}, "iam": {"allowContainerRegistry": true},
        "snapshotController": on, "clusterAutoscaler": on, "nodeTerminationHandler": on,
        "awsLoadBalancerController": {"enabled": true, "enableWAF": true, "enableWAFv2": true, "enableShield": true},
        "externalDns": {"provider": "external-dns"},
    });
    set(&mut cluster.spec, everything);
    cluster.apply();
    assert_has(
        cluster.named("role", "nodes"),
        &["ec2:AssignPrivateIpAddresses"],
    );
    cluster.delete(&before);
}

#[test]
fn a_plan_shows_charts_and_objects_but_no_secret() {
    let mut cluster = Cluster::new();
    cluster.apply();
    let chart = json!({
        "name": "shop", "repository": "https://charts.example.com", "version": "1.0.0",
        "values": {"replicas": 3, "dsn": "hunter2-in-values"},
    });
    cluster.spec["charts"] = json!([chart]);
    cluster.others = vec![json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "database"}, "stringData": {"key": "hunter2-old"},
    })];
    cluster.store();
    for arguments in [
        ["-o", "text"],
        ["-o", "json"],
        ["-o", "markdown"],
        ["--save-plan", "plan"],
    ] {
        let plan = cluster
            .sandbox
            .kedger(&["update", "cluster"])
            .args(arguments)
            .ok();
        assert_has(
            &plan,
            &["addon shop", "replicas: 3", "dsn", "name: database"],
        );
        assert_lacks(&plan, &["hunter2"]);
    }
    let saved = std::fs::read_to_string(cluster.sandbox.home().join("plan")).unwrap();
    assert_lacks(saved + &cluster.apply(), &["hunter2"]);
    assert_has(cluster.bundle(), &["hunter2-in-values", "hunter2-old"]);

    cluster.others[0]["stringData"]["key"] = "hunter2-new".into();
    let rotated = cluster.apply();
    assert_has(&rotated, &["1 to update", "secret", NO_ROLL]);
    assert_lacks(&rotated, &["hunter2"]);
    assert_has(cluster.bundle(), &["hunter2-new"]);

    cluster.spec["charts"] = json!([]);
    let removed = cluster.apply();
    assert_has(&removed, &["addon shop", NO_ROLL]);
    assert_lacks(removed, &["hunter2"]);
    assert_lacks(cluster.bundle(), &["addon shop"]);
}

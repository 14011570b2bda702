//! Which group a resource belongs to, whatever the groups are called.

use super::*;

fn with_groups(names: &[&str]) -> Sandbox {
    let sandbox = stored("minimal");
    for name in names {
        sandbox.load(&format!("apiVersion: kops.k8s.io/v1alpha2\nkind: InstanceGroup\nmetadata: {{name: {name}}}\nspec: {{role: Node, subnets: [a], minSize: 1, maxSize: 1}}\n"));
    }
    sandbox.apply();
    sandbox
}

#[test]
fn deleting_a_group_spares_one_whose_name_begins_with_its_own() {
    let sandbox = with_groups(&["spark", "spark.masters"]);
    let kept = sandbox.instances_of("spark.masters");
    sandbox.line("delete ig spark --yes --cloudonly").ok();
    assert_eq!(sandbox.instances_of("spark").len(), 0);
    assert_eq!(sandbox.instances_of("spark.masters"), kept);
    sandbox.assert_settled();
}

#[test]
fn a_worker_group_that_is_named_like_a_control_plane_is_rolled_and_deleted() {
    let sandbox = with_groups(&["spark.masters"]);
    sandbox.change("ig spark.masters", &["spec.machineType=m5.large"]);
    sandbox
        .line(&format!("{APPLY} --instance-group spark.masters"))
        .ok();
    sandbox.assert_settled();
    sandbox
        .line("rolling-update cluster --yes --cloudonly")
        .ok();
    assert_eq!(
        sandbox.instances_of("spark.masters")[0]["InstanceType"],
        "m5.large"
    );

    sandbox
        .line("delete ig spark.masters --yes --cloudonly")
        .ok();
    assert!(!sandbox.snapshot().to_string().contains("spark"));
}

#[test]
fn a_group_tag_that_was_overwritten_gives_no_group_to_another() {
    let sandbox = with_groups(&["spark"]);
    let tag = json!({"ResourceId": format!("nodes.{CLUSTER}"), "ResourceType": "auto-scaling-group", "Key": "kops.k8s.io/instancegroup", "Value": "spark", "PropagateAtLaunch": true});
    sandbox.aws("autoscaling", "CreateOrUpdateTags", json!({"Tags": [tag]}));
    let workers = sandbox.instances_of("nodes");
    sandbox.line("delete ig spark --yes --cloudonly").ok();
    assert_eq!(sandbox.instances_of("nodes"), workers);
    assert_eq!(
        changes(&sandbox.plan()),
        ["update auto-scaling-group nodes"]
    );
}

#[test]
fn a_worker_group_cannot_take_over_what_a_control_plane_group_has_in_aws() {
    let sandbox = applied("minimal");
    let renamed = example("minimal")
        .replace("name: control-plane", "name: members")
        .replace("instanceGroup: control-plane", "instanceGroup: members");
    sandbox.write(
        "takes.yaml",
        renamed.replace("name: nodes", "name: control-plane.masters"),
    );
    sandbox.refuses(
        &format!("{APPLY} -f takes.yaml --prune"),
        &["is a control-plane group's"],
    );

    let extra = "---\napiVersion: kops.k8s.io/v1alpha2\nkind: InstanceGroup\nmetadata: {name: control-plane}\nspec: {role: Node, subnets: [a]}\n";
    sandbox.load(&format!("{renamed}{extra}"));
    sandbox.refuses(
        "delete ig control-plane --yes --cloudonly",
        &["is still a control-plane group"],
    );
}

#[test]
fn a_name_that_another_clusters_group_has_in_aws_is_refused_in_the_plan() {
    let sandbox = with_groups(&["spark.b"]);
    let neighbour = example("minimal").replace(CLUSTER, &format!("b.{CLUSTER}"));
    sandbox.write("b.yaml", neighbour.replace("name: nodes", "name: spark"));
    sandbox.refuses(
        &format!("{APPLY} -f b.yaml"),
        &["launch-template spark.b.demo.example.com exists, and is not this cluster's"],
    );
}

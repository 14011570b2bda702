//! One manifest for several clusters, from its first plan to `delete -f`.

use super::*;

const OBJECT: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: motd, namespace: default}\ndata: {text: hello}\n";
const STAGING: &str = "-f base --set metadata.name=staging.example.com";

#[test]
fn a_directory_with_settings_is_planned_applied_and_deleted_beside_its_original() {
    let sandbox = Sandbox::with_local_state();
    for (number, document) in example("minimal").split("---\n").enumerate() {
        sandbox.write(&format!("base/{number}.yaml"), document);
    }
    sandbox.line(&format!("{APPLY} -f base")).ok();
    let before = sandbox.snapshot();

    let staging = format!("{STAGING} --set ig/nodes:spec.minSize=1");
    sandbox
        .line(&format!(
            "update cluster {staging} --save-plan base/plan.json"
        ))
        .ok();
    let apply = "update cluster --plan base/plan.json --yes --create-kube-config=false";
    sandbox.refuses(
        &format!("{apply} {STAGING}"),
        &["InstanceGroup/nodes in the files is not"],
    );
    sandbox.line(&format!("{apply} {staging}")).ok();
    sandbox
        .line(&format!("update cluster {staging} --detailed-exitcode"))
        .ok();
    let groups = sandbox.snapshot()["auto-scaling-group"].take();
    assert_eq!(groups["nodes.staging.example.com"]["MinSize"], 1);
    assert_eq!(groups["nodes.demo.example.com"]["MinSize"], 2);

    sandbox.clear_log();
    assert_says(
        &sandbox.line(&format!("delete {STAGING}")).ok().stdout,
        &["Cluster staging.example.com", "Must specify --yes"],
    );
    assert_eq!(sandbox.writes(), [""; 0]);
    sandbox.refuses(
        &format!("delete {STAGING} --name {CLUSTER} --yes"),
        &["several clusters"],
    );
    sandbox.line(&format!("delete {STAGING} --yes")).ok();
    assert_same(&before, &sandbox.snapshot());

    sandbox.change("cluster", &["spec.deletionProtection=true"]);
    sandbox.refuses("delete -f base --yes", &["has deletionProtection"]);
}

#[test]
fn files_without_a_cluster_delete_only_their_groups_and_objects() {
    let sandbox = stored("minimal");
    let minimal = example("minimal");
    let documents = Vec::from_iter(minimal.split("---\n"));
    let batch = documents[2].replace("name: nodes", "name: batch");
    sandbox.write("more.yaml", format!("{batch}---\n{OBJECT}"));
    sandbox.write("control-plane.yaml", documents[1]);
    sandbox.line("create -f more.yaml").ok();
    sandbox.line(APPLY).ok();

    let delete = "delete --yes --cloudonly -f more.yaml";
    sandbox.refuses(
        &format!("{delete} control-plane.yaml"),
        &["cannot do without control-plane"],
    );
    sandbox.refuses(
        &format!("{delete} --delete-volumes"),
        &["for a whole cluster"],
    );
    sandbox.line("delete --yes cluster").fails();
    sandbox.clear_log();
    assert_says(
        &sandbox.line("delete -f more.yaml").ok().stdout,
        &[
            "- auto-scaling-group batch.",
            "ConfigMap/default/motd leaves the spec",
            "Must specify --yes",
        ],
    );
    assert_eq!(sandbox.writes(), [""; 0]);

    // Killed once the group has left the state, and before the object has.
    sandbox.faults(
        json!({"rules": [{"effect": "hang_after", "action": "PutObject", "key": "*/state.json"}]}),
    );
    let mut running = sandbox.line(delete).spawn();
    assert!(sandbox.hangs(&mut running));
    running.kill();
    sandbox.faults(json!({}));
    assert_says(
        &sandbox.line(delete).ok().stderr,
        &["not stored, so not deleted: InstanceGroup/batch"],
    );
    assert_eq!(sandbox.line("get all -o yaml").ok().stdout, minimal);
    assert_eq!(
        [
            sandbox.instances_of("batch").len(),
            sandbox.instances_of("nodes").len()
        ],
        [0, 2]
    );
    sandbox.refuses(delete, &["not found"]);
}

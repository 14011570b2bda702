use proptest::prelude::*;

use super::*;
use crate::kubernetes_yaml;
use crate::spec::tests::seeded;
use crate::spec::yaml::tests::awkward_text;

fn bundle_with(values: Value, objects: &[Value]) -> String {
    let chart = json!({"name": "mine", "repository": "https://charts.example.com", "version": "1.0.0", "values": values});
    let loaded = load(json!({"charts": [chart]}), json!({}), objects).unwrap();
    catalogue_of(&loaded.manifest).unwrap().bundle
}

/// The values of the last chart, as the installer unpacks them.
fn values_in(bundle: &str) -> String {
    last_block(bundle, "values")
}

fn last_block(bundle: &str, name: &str) -> String {
    let (_, rest) = bundle.rsplit_once(&format!("\n{name}:\n")).unwrap();
    let block = rest.lines().take_while(|line| line.starts_with([' ', '!']));
    block.map(|line| format!("{}\n", &line[2..])).collect()
}

#[test]
fn a_users_text_cannot_leave_its_block() {
    let values = json!({
        "text": "one\n\nend\naddon other\n---\n! two\n",
        "password": "a\nend\n\nb",
        "end\naddon key": ["\r\n", "{{ x }}", " ", "\u{85}\u{2028}", 1, null, {}, [["a"], []]],
    });
    let bundle = bundle_with(values.clone(), &[]);
    assert_eq!(kubernetes_yaml::read(&values_in(&bundle)).unwrap(), values);
    assert_eq!(bundle.lines().filter(|line| *line == "end").count(), 1);
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn every_string_reaches_helm_and_kubectl(key in awkward_text(), text in awkward_text()) {
        let data = json!({&key: text});
        let values = json!({"texts": data, "list": [text], "counts": {&key: 1}});
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": data});
        let bundle = bundle_with(values.clone(), &[object]);
        prop_assert_eq!(kubernetes_yaml::read(&values_in(&bundle)), Ok(values));
        let applied = kubernetes_yaml::read(&last_block(&bundle, "objects")).unwrap();
        prop_assert_eq!(&applied["data"], &data);
    }
}

#[test]
fn a_plan_sees_only_the_names_in_the_vpc_cnis_environment() {
    let env = [
        ("A", "hidden"),
        ("B", "hidden: 1\n\nhidden: 2\n"),
        ("C", "off"),
    ];
    let env = env.map(|(name, value)| json!({"name": name, "value": value}));
    let cluster = json!({"networking": {"amazonvpc": {"env": env}}});
    let overlay = json!({"addonValues": {"aws-vpc-cni": {"env": {"D": "hidden"}, "shown": 1}}});
    let bundles = [cluster.clone(), with(cluster, overlay)];
    let [plain, overlaid] = bundles.map(|it| catalogue_of(&manifest(it)).unwrap().bundle);
    let of_first_release =
        "addon aws-vpc-cni\nvalues:\n  \"env\":\n    A: hidden\n    \"C\":\n      \"off\"\n";
    assert!(redacted(&overlaid).contains("shown: 1"));
    for bundle in [&plain, &overlaid, of_first_release] {
        let shown = redacted(bundle);
        let cni = shown.split("addon aws-vpc-cni").nth(1).unwrap();
        let cni = cni.split("\naddon ").next().unwrap();
        assert!(cni.contains("    A:\n      (secret)\n"), "{cni}");
        assert!(!cni.contains("hidden") && !cni.contains("off"), "{cni}");
    }
}

#[test]
fn a_plan_sees_neither_secrets_nor_the_strings_in_a_users_values() {
    let values = json!({
        "auth": {"pw": "hidden\n\nhidden", "shown-1": 3},
        "keys": ["hidden", {"a": "hidden"}, 7, []],
        "env": [{"name": "hidden", "shown-2": null}],
        "createSecret": true,
    });
    let secret = |name: &str, annotations: Value| {
        json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "annotations": annotations},
            "data": {"a": "hidden"}, "stringData": {"b": "hidden\nhidden"},
        })
    };
    let pasted = json!({"kubectl.kubernetes.io/last-applied-configuration": "hidden"});
    let bundle = bundle_with(
        values,
        &[secret("shown-3", json!({})), secret("pasted", pasted)],
    );
    assert_eq!(bundle.matches("hidden").count(), 12);
    let shown = redacted(&bundle);
    assert!(!shown.contains("hidden"), "{shown}");
    for text in ["shown-1", "shown-2", "shown-3", "createSecret: true"] {
        assert!(shown.contains(text), "{text} is not in {shown}");
    }
}

#[test]
fn beside_a_users_values_ours_are_still_shown() {
    let values = json!({"cilium": {"ipam": {"mine": "hidden"}, "rollOutCiliumPods": "hidden"}});
    let cluster =
        json!({"addonValues": values, "cloudConfig": {"awsEBSCSIDriver": {"enabled": false}}});
    let bundle = catalogue_of(&manifest(cluster)).unwrap().bundle;
    let values = kubernetes_yaml::read(&values_in(&bundle)).unwrap();
    assert_eq!(
        values["ipam"],
        json!({"mode": "kubernetes", "mine": "hidden"})
    );
    let shown = redacted(&bundle);
    assert!(
        shown.contains("mode: kubernetes") && !shown.contains("hidden"),
        "{shown}"
    );
}

#[test]
fn a_namespace_comes_before_what_is_in_it() {
    let object =
        |kind: &str| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "team"}});
    let bundle = bundle_with(json!({}), &[object("ResourceQuota"), object("Namespace")]);
    assert!(bundle.find("kind: Namespace").unwrap() < bundle.find("kind: ResourceQuota").unwrap());
}

#[test]
fn only_unfinished_addons_are_failures() {
    let status = [
        ("cilium", "installed 0123456789abcdef"),
        ("cilium.release", "kube-system"),
        ("mine", "failed Error: no such chart "),
        ("new", "installing"),
    ];
    let status = status.map(|(key, value)| (key.to_owned(), value.to_owned()));
    let found = failures(&status.into()).into_iter();
    let found: Vec<_> = found
        .map(|it| format!("{} {}", it.addon, it.message))
        .collect();
    assert_eq!(
        found,
        ["mine failed: Error: no such chart", "new is being changed"]
    );
    assert_eq!(failures(&BTreeMap::new()).len(), 1);
}

//! Files as people save them mean the same as clean ones.

use super::*;

/// The stored cluster with its defaults filled in.
#[track_caller]
fn meaning(file: impl Into<Vec<u8>>) -> Value {
    let sandbox = Sandbox::with_local_state();
    kedger(&sandbox, "create -f -").stdin(file).ok();
    kedger(&sandbox, "get all --full -o json").ok().json()
}

#[test]
fn other_encodings_and_layouts_change_nothing() {
    let clean = meaning(manifest());
    let sandbox = stored(Sandbox::with_local_state());
    let as_json = kedger(&sandbox, "get all -o json").ok().json();
    let json_documents = Vec::from_iter(as_json.as_array().unwrap().iter().map(Value::to_string));
    let utf16 = format!("\u{feff}{}", manifest())
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect::<Vec<_>>();
    let anchored = manifest_with(
        "spec:\n  role: Node\n  subnets: [main]\n",
        "x-base: &base\n  role: Node\n  subnets: [main]\n  maxSize: 99\nspec:\n  <<: *base\n",
    );
    let variants: [(&str, Vec<u8>); _] = [
        ("CRLF", manifest().replace('\n', "\r\n").into()),
        ("byte order mark", format!("\u{feff}{}", manifest()).into()),
        (
            "joined files with marks",
            format!("\u{feff}{CLUSTER_DOCUMENT}---\n\u{feff}{GROUP_DOCUMENTS}").into(),
        ),
        ("UTF-16", utf16),
        ("no last newline", manifest().trim_end().into()),
        ("trailing blanks", manifest().replace('\n', "  \n").into()),
        (
            "empty documents",
            format!("---\n---\n# none\n---\n{}---\n...\n---\nnull\n", manifest()).into(),
        ),
        (
            "directive",
            format!("%YAML 1.1\n---\n{}", manifest()).into(),
        ),
        (
            "groups first",
            format!("{GROUP_DOCUMENTS}--- # then\n{CLUSTER_DOCUMENT}").into(),
        ),
        ("anchors and merge keys", anchored.into()),
        ("a JSON list", serde_json::to_vec_pretty(&as_json).unwrap()),
        ("JSON documents", json_documents.join("\n---\n").into()),
    ];
    for (name, bytes) in variants {
        assert_eq!(meaning(bytes), clean, "{name}");
    }
}

#[test]
fn old_and_loose_spellings_change_nothing() {
    let clean = meaning(manifest());
    for (old, new) in [
        ("kops.k8s.io/v1alpha2", "kops/v1alpha2"),
        ("role: ControlPlane", "role: Master"),
        ("1.36.3", "v1.36.3"),
        ("1.36.3", "'1.36.3'"),
        ("minSize: 2", "minSize: \"2\""),
        ("minSize: 2", "minSize: 2.0"),
        ("name: demo.example.com", "name: Demo.Example.COM"),
        ("172.20.32.0/19", "172.20.32.1/19"),
        ("203.0.113.0/24", "203.0.113.9/24"),
        (
            "  api:",
            "  topology: {masters: public, nodes: public}\n  api:",
        ),
        (
            "  api:",
            "  cloudProvider: aws\n  channel: stable\n  sshAccess:\n  api:",
        ),
    ] {
        assert_eq!(meaning(manifest_with(old, new)), clean, "{new}");
    }
}

#[test]
fn labels_and_tags_stay_as_typed() {
    let loose = "code: 0420\n    spot: yes\n    release: 1.30\n    big: 1e3\n    day: 2024-01-02\n    1.10: on";
    let text = manifest_with("tier: front", loose)
        .replace("team: web", &format!("{loose}\n    Équipe: Zoë Müller"));
    let full = meaning(text);

    let mut expected = json!({"code": "0420", "spot": "yes", "release": "1.30", "big": "1e3", "day": "2024-01-02", "1.10": "on"});
    assert_eq!(full[2]["spec"]["nodeLabels"], expected);
    expected["Équipe"] = "Zoë Müller".into();
    assert_eq!(full[0]["spec"]["cloudLabels"], expected);
}

#[test]
fn names_may_have_capitals_and_dots() {
    let full = meaning(
        manifest_with("name: nodes", "name: Nodes.t3.Large")
            .replace("[main]", "[Main.A]")
            .replacen("name: main", "name: Main.A", 1),
    );
    assert_eq!(full[1]["metadata"]["name"], "Nodes.t3.Large");
    assert_eq!(full[1]["spec"]["subnets"], json!(["Main.A"]));
}

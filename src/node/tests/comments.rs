//! Our comments stay off nodes, so that editing one makes no node stale.

use super::*;
use crate::node::templates::without_comments;

#[test]
fn nodes_get_no_comment_of_ours() {
    let hooks = json!([{"execContainer": {"image": "busybox"}}]);
    let cluster = json!({"hooks": hooks, "networking": {"kubenet": {}}});
    for group in ["masters", "workers"] {
        let config = rendered(group, cluster.clone(), json!({}));
        let body = config.body.lines().skip(3);
        for line in body.chain(str::from_utf8(&config.user_data).unwrap().lines()) {
            let is_comment = line.trim_start().starts_with('#') || line.contains(" # ");
            assert!(!is_comment || line == "#!/bin/bash", "{line}");
        }
    }
}

#[test]
fn editing_a_comment_changes_nothing_and_dropping_it_changes_no_script() {
    for (path, text) in sources("templates/node") {
        let edited = text.replace("\n# ", "\n# cat <<END\n\n  # More. ");
        assert_eq!(without_comments(&edited), without_comments(&text), "{path}");
        if path.ends_with(".sh") || path.contains("/bin/") {
            let parsed = |text: &str| bash(&format!("all() {{\n{text}}}\ndeclare -f all"));
            assert_eq!(parsed(&without_comments(&text)), parsed(&text), "{path}");
        }
    }
}

#[test]
fn shebangs_here_documents_and_users_comments_stay() {
    let script = "#!/bin/bash\ncat <<'A_B' >a\n# kept\n\nA_B\ncat <<<A $((1 << B))\n";
    assert_eq!(without_comments(&format!("{script}# gone\n")), script);

    let theirs = "# theirs\n\n  # too\n";
    let workers = json!({
        "fileAssets": [{"name": "a", "content": theirs}],
        "hooks": [{"name": "b", "manifest": theirs}],
        "additionalUserData": [{"name": "c", "type": "text/x-shellscript", "content": theirs}],
    });
    let config = rendered("workers", json!({}), workers);
    let disk = Disk::of(&config);
    assert_eq!(disk.read("/srv/kubernetes/assets/a"), theirs);
    assert!(disk.read("/etc/systemd/system/b.service").contains(theirs));
    assert!(str::from_utf8(&config.user_data).unwrap().contains(theirs));
}

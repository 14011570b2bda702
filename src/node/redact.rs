//! Node configuration and user data as a plan shows them: without the text in which users may keep secrets.

use super::control_plane::KUBEADM_CONFIG;
use super::etcd;
use super::files::PRIVATE_END;
use super::user_data::{MULTIPART, OUR_PART};

const HIDDEN: &str = "(not shown)\n";

/// Any other text comes back as it is.
pub fn redacted(text: &str) -> String {
    match text.strip_prefix(MULTIPART) {
        Some(rest) => without_users_parts(text, rest.split('"').next().unwrap_or_default()),
        None => without_private_files(text),
    }
}

fn without_users_parts(message: &str, boundary: &str) -> String {
    let ours = format!("filename=\"{OUR_PART}\"");
    let parts: Vec<_> = message
        .split(&format!("\n--{boundary}"))
        .map(|part| match part.split_once("\n\n") {
            Some((headers, _)) if !headers.ends_with(&ours) => format!("{headers}\n\n{HIDDEN}"),
            _ => part.to_owned(),
        })
        .collect();
    // The boundary is a digest of the parts.
    parts.join("\n--boundary").replace(boundary, "boundary")
}

fn without_private_files(script: &str) -> String {
    let mut shown = String::new();
    let mut lines = script.split_inclusive('\n');
    while let Some(line) = lines.next() {
        let Some(end) = here_document_end(line) else {
            shown += line;
            continue;
        };
        let content = lines.by_ref().take_while(|line| line.trim_end() != end);
        let content: Vec<&str> = content.collect();
        let is_at = |path: &str| line.contains(&format!("put {path} 0644 "));
        let is_text = line.starts_with("put ");
        let content = if is_text && is_at(etcd::POD) {
            without_environment(&content, "    env:")
        } else if is_text && is_at(KUBEADM_CONFIG) {
            without_environment(&content, "  extraEnvs:")
        } else if end.starts_with(PRIVATE_END) || is_at(etcd::POD) {
            HIDDEN.to_owned()
        } else {
            content.concat()
        };
        // The end's length tells something of the content.
        let stem = end.trim_end_matches('_');
        shown.extend([&line.replace(end, stem), &content, stem, "\n"]);
    }
    shown
}

/// YAML without the list under a key, which is given with its margin.
fn without_environment(lines: &[&str], key: &str) -> String {
    let margin = &key[..key.len() - key.trim_start().len()];
    let is_in_list = |line: &&&str| {
        let rest = line.strip_prefix(margin);
        **line == "\n" || rest.is_some_and(|rest| rest.starts_with([' ', '-']))
    };
    let (mut shown, mut lines) = (String::new(), lines.iter().peekable());
    while let Some(line) = lines.next() {
        if line.strip_prefix(key).is_some_and(|list| list != " []\n") {
            shown.extend([key, " ", HIDDEN]);
            while lines.next_if(is_in_list).is_some() {}
        } else {
            shown += line;
        }
    }
    shown
}

pub(super) fn here_document_end(line: &str) -> Option<&str> {
    let rest = match line.strip_prefix("base64 -d <<'") {
        Some(rest) => rest,
        None => line.strip_prefix("put ")?.rsplit_once("<<'")?.1,
    };
    rest.split('\'').next()
}

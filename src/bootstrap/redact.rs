//! Node configuration and user data as a plan shows them: without the text in which users may keep secrets.

use super::etcd;
use super::files::PRIVATE_END;
use super::user_data::{MULTIPART, OUR_PART};

const HIDDEN: &str = "(not shown)\n";
/// Starts the one line of etcd's pod that is hidden.
const ETCD_ENVIRONMENT: &str = "    env: ";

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
        let is_etcd = line.contains(&format!("put {} ", etcd::POD));
        if end.starts_with(PRIVATE_END) || (is_etcd && line.starts_with("base64 ")) {
            // The end's length tells something of the content.
            shown.extend([&line.replace(end, PRIVATE_END), HIDDEN, PRIVATE_END, "\n"]);
            continue;
        }
        shown += line;
        for line in content {
            match line.strip_prefix(ETCD_ENVIRONMENT) {
                Some(list) if is_etcd && list != "[]\n" => shown.extend([ETCD_ENVIRONMENT, HIDDEN]),
                _ => shown += line,
            }
        }
        shown.extend([end, "\n"]);
    }
    shown
}

fn here_document_end(line: &str) -> Option<&str> {
    let rest = match line.strip_prefix("base64 -d <<'") {
        Some(rest) => rest,
        None => line.strip_prefix("put ")?.rsplit_once("<<'")?.1,
    };
    rest.split('\'').next()
}

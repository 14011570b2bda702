//! `--set` and `--unset` on files, where each must say which document it means.

use super::parts::Part;
use super::{CLUSTER_LABEL, Document, File, check, cluster_name, join, split};
use crate::error::{Context, Error, Result};

const GROUP_WORDS: [&str; 2] = ["ig/", "instancegroup/"];
const EVERY_GROUP: &str = "InstanceGroup/*";

/// Splits at the commas that start another path, so that a value may hold commas of its own.
pub fn separate(list: &str) -> Vec<&str> {
    let starts_path = |rest: &str| {
        let roots = ["spec.", "cluster.spec.", "metadata."];
        let next = rest.split(',').next().unwrap_or_default();
        roots.iter().any(|root| rest.starts_with(root)) || names_document(next)
    };
    let (mut parts, mut start) = (Vec::new(), 0);
    for (comma, _) in list.match_indices(',') {
        if starts_path(&list[comma + 1..]) {
            parts.push(&list[start..comma]);
            start = comma + 1;
        }
    }
    parts.push(&list[start..]);
    parts
}

/// Whether it starts with `Kind/name:`.
fn names_document(item: &str) -> bool {
    let path = item.split('=').next().unwrap_or_default();
    let has_kind = path.starts_with(|c: char| c.is_ascii_uppercase())
        || GROUP_WORDS.iter().any(|word| path.starts_with(word));
    has_kind
        && path
            .split_once('/')
            .is_some_and(|(_, rest)| rest.contains(':'))
}

fn label(document: &Document) -> String {
    format!("{}/{}", document.kind, document.name)
}

/// The places of the documents that an item is for, and the item without their name.
fn addressed(item: &str, documents: &[Document]) -> Result<(Vec<usize>, String)> {
    let places = |is_meant: &dyn Fn(&Document) -> bool| {
        Vec::from_iter((0..documents.len()).filter(|at| is_meant(&documents[*at])))
    };
    let have = || Vec::from_iter(documents.iter().map(label)).join(", ");
    if !names_document(item) {
        let meant = places(&|it| it.kind == Document::CLUSTER || documents.len() == 1);
        if meant.len() != 1 {
            return Err(Error::new(format!(
                "`{item}` is for the Cluster, and the files have {}",
                meant.len()
            ))
            .hint(format!(
                "name a document, as in ig/nodes:{item}; the files have {}",
                have()
            )));
        }
        return Ok((meant, item.to_owned()));
    }
    let item = match GROUP_WORDS.iter().find_map(|word| item.strip_prefix(word)) {
        Some(rest) => format!("{}/{rest}", Document::GROUP),
        None => item.to_owned(),
    };
    // An object's name can hold a colon itself, so the longest that fits is the one.
    let groups = documents.iter().filter(|it| it.kind == Document::GROUP);
    let labels = (documents.iter().map(label)).chain(groups.map(|_| EVERY_GROUP.to_owned()));
    let fitting = labels.filter(|label| item.starts_with(&format!("{label}:")));
    let Some(named) = fitting.max_by_key(String::len) else {
        let named = item.split(':').next().unwrap_or_default();
        return Err(
            Error::new(format!("the files have no {named}")).hint(format!("they have {}", have()))
        );
    };
    let is_all = named == EVERY_GROUP;
    let meant = places(&|it| label(it) == named || (is_all && it.kind == Document::GROUP));
    Ok((meant, item[named.len() + 1..].to_owned()))
}

/// Renames the Cluster, and relabels what names it as its cluster.
fn rename(documents: &mut [Document], parts: &[Part], old: &str, new: &str) -> Result<()> {
    for (document, part) in documents.iter_mut().zip(parts) {
        if part.cluster.as_deref() != Some(old) {
            continue;
        }
        if document.kind == Document::CLUSTER {
            document.set_text(&["metadata", "name"], new)?;
            document.name = new.to_owned();
        }
        let metadata = part.origin.root.get("metadata");
        if metadata.is_some_and(|it| {
            it.get("labels")
                .is_some_and(|it| it.get(CLUSTER_LABEL).is_some())
        }) {
            document.set_text(&["metadata", "labels", CLUSTER_LABEL], new)?;
        }
    }
    Ok(())
}

/// Two clusters would otherwise share a DNS name or a bucket's prefix without anyone noticing.
fn left_over(documents: &[Document], old: &str, new: &str) -> Vec<String> {
    let has_old = |document: &&Document| {
        let text = document.to_value().unwrap_or_default().to_string();
        let text = if new.contains(old) {
            text.replace(new, "")
        } else {
            text
        };
        text.contains(old)
    };
    let warning = |it: &Document| {
        format!(
            "{} still has {old} in a value: set that too, unless it is meant",
            label(it)
        )
    };
    documents.iter().filter(has_old).map(warning).collect()
}

/// The files with these edits, and warnings. A file that none touches stays as it is.
pub fn with_overrides(
    mut files: Vec<File>,
    unset: &[String],
    set: &[String],
) -> Result<(Vec<File>, Vec<String>)> {
    if unset.is_empty() && set.is_empty() {
        return Ok((files, Vec::new()));
    }
    let parts = split(&files)?;
    // Each command says in its own words that there is nothing in them.
    if parts.is_empty() {
        return Ok((files, Vec::new()));
    }
    if parts.iter().any(|part| !part.faults.0.is_empty()) {
        // Fails, where an edit could hide a key that is given twice.
        check(&files, true)?;
    }
    let written = Vec::from_iter(parts.iter().map(|part| part.document.clone()));
    let mut documents = written.clone();

    let mut unwanted = vec![Vec::new(); documents.len()];
    for item in unset.iter().flat_map(|list| separate(list)) {
        let (places, path) = addressed(item, &written)?;
        places
            .into_iter()
            .for_each(|at| unwanted[at].push(path.clone()));
    }
    for (document, paths) in documents.iter_mut().zip(&unwanted) {
        let paths = Vec::from_iter(paths.iter().map(String::as_str));
        document.unset(&paths).context(label(document))?;
    }
    let mut renamed = None;
    for item in set.iter().flat_map(|list| separate(list)) {
        let (places, assignment) = addressed(item, &written)?;
        for at in places {
            let Document { kind, name, .. } = &written[at];
            match assignment.strip_prefix("metadata.name=") {
                Some(new) if kind == Document::CLUSTER => {
                    renamed = Some((name, cluster_name(new)?))
                }
                _ => (documents[at].set(&assignment)).context(label(&written[at]))?,
            }
        }
    }
    let mut warnings = Vec::new();
    if let Some((old, new)) = renamed.filter(|(old, new)| *old != new) {
        rename(&mut documents, &parts, old, &new)?;
        warnings = left_over(&documents, old, &new);
    }

    for (order, file) in files.iter_mut().enumerate() {
        let its = (0..parts.len()).filter(|at| parts[*at].origin.source.order == order);
        if its.clone().any(|at| documents[at] != written[at]) {
            file.bytes = join(its.map(|at| &documents[at])).into_bytes();
            file.name += " after --set";
        }
    }
    Ok((files, warnings))
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLUSTER: &str = "apiVersion: kops.k8s.io/v1alpha2\nkind: Cluster\nmetadata:\n  name: a.example.com # ours\nspec:\n  sshKeyName: admin\n";
    const ROLE: &str = "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: 'system:x'}\n";

    fn group(name: &str) -> String {
        format!(
            "apiVersion: kops.k8s.io/v1alpha2\nkind: InstanceGroup\nmetadata:\n  name: {name}\n  labels: {{{CLUSTER_LABEL}: a.example.com}}\nspec:\n  maxSize: 1\n"
        )
    }

    fn edited(texts: &[&str], unset: &[&str], set: &[&str]) -> Result<(Vec<String>, Vec<String>)> {
        let file = |text: &&str| File {
            name: "file".to_owned(),
            bytes: text.as_bytes().to_vec(),
        };
        let [unset, set] =
            [unset, set].map(|all| Vec::from_iter(all.iter().map(|it| it.to_string())));
        let (files, warnings) = with_overrides(texts.iter().map(file).collect(), &unset, &set)?;
        let texts = files
            .into_iter()
            .map(|it| String::from_utf8(it.bytes).unwrap());
        Ok((texts.collect(), warnings))
    }

    #[test]
    fn only_a_comma_before_a_path_separates() {
        assert_eq!(
            separate(r#"spec.a=1,cluster.spec.b=["x","y"],spec.c=d,e=f,A/b=c:d,ig/n:spec.e=1"#),
            [
                "spec.a=1",
                r#"cluster.spec.b=["x","y"]"#,
                "spec.c=d,e=f,A/b=c:d",
                "ig/n:spec.e=1"
            ]
        );
    }

    #[test]
    fn each_edit_reaches_the_documents_that_it_names_and_no_other() {
        let (web, web_2) = (group("web"), group("web.2"));
        let all = [CLUSTER, web.as_str(), web_2.as_str(), ROLE];
        let role = "ClusterRole.rbac.authorization.k8s.io/system:x:metadata.labels.a=b";
        for (item, expected) in [
            ("spec.sshKeyName=Key/a:b", [true, false, false, false]),
            ("ig/web:spec.maxSize=2", [false, true, false, false]),
            (
                "InstanceGroup/web.2:spec.maxSize=2",
                [false, false, true, false],
            ),
            ("ig/*:spec.maxSize=2", [false, true, true, false]),
            (role, [false, false, false, true]),
        ] {
            let (texts, _) = edited(&all, &[], &[item]).unwrap();
            let differs = Vec::from_iter(texts.iter().zip(all).map(|(new, old)| new != old));
            assert_eq!(differs, expected, "{item}");
        }
        let (texts, _) = edited(&all[..2], &["spec.sshKeyName,ig/web:spec.maxSize"], &[]).unwrap();
        assert!(!texts.concat().contains("admin") && !texts.concat().contains("maxSize"));
        let (texts, _) = edited(&[&web], &[], &["spec.maxSize=7"]).unwrap();
        assert_eq!(texts, [web.replace("maxSize: 1", "maxSize: 7")]);
    }

    #[test]
    fn an_edit_that_reaches_no_document_is_an_error() {
        let (web, db) = (group("web"), group("db"));
        for (item, message) in [
            ("spec.maxSize=2", "is for the Cluster"),
            ("ig/wbe:spec.maxSize=2", "no InstanceGroup/wbe"),
            ("ig/web:metadata.name=db", "another object"),
        ] {
            let error = edited(&[&web, &db], &[], &[item]).unwrap_err();
            assert!(error.message().contains(message), "{error}");
        }
    }

    #[test]
    fn a_new_name_reaches_the_labels_and_other_uses_are_pointed_out() {
        let (web, name) = (group("web"), "metadata.name=Stage.a.example.com");
        let (texts, warnings) = edited(&[CLUSTER, &web], &[], &[name]).unwrap();
        let expected = [CLUSTER, web.as_str()].map(|it| it.replace("a.example", "stage.a.example"));
        assert_eq!((texts, warnings), (expected.to_vec(), Vec::new()));

        let api = "spec.masterPublicName=api.a.example.com";
        let (_, warnings) = edited(&[CLUSTER, &web], &[], &[name, api]).unwrap();
        assert!(matches!(&warnings[..], [only] if only.starts_with("Cluster/stage.")));
    }
}

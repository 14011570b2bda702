//! Files, and the documents in them.

use std::io::Read;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::problems::{Problems, quoted};
use super::shape::Shape;
use super::yaml::{self, Fault, Node};
use super::{decode, suggest};
use crate::error::{Context, Error, Result};

pub const API_VERSION: &str = "kops.k8s.io/v1alpha2";
/// The label by which a group or key names its cluster.
pub const CLUSTER_LABEL: &str = "kops.k8s.io/cluster";
const MAX_FILE_BYTES: usize = 8 << 20;

#[derive(Debug, Clone)]
pub struct File {
    pub name: String,
    pub bytes: Vec<u8>,
}

impl File {
    /// Reads a file, or standard input for `-`, stopping just past the size that loading refuses.
    pub fn read(path: &str) -> Result<Self> {
        let name = if path == "-" { "<stdin>" } else { path }.to_owned();
        let mut bytes = Vec::new();
        let limit = MAX_FILE_BYTES as u64 + 1;
        match path {
            "-" => std::io::stdin().take(limit).read_to_end(&mut bytes),
            _ => std::fs::File::open(path).and_then(|f| f.take(limit).read_to_end(&mut bytes)),
        }
        .context(format_args!("cannot read {name}"))?;
        Ok(Self { name, bytes })
    }
}

/// One YAML document with its comments: the unit that is stored.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Document {
    /// One of the constants, or `Kind.group` for a plain Kubernetes object.
    pub kind: String,
    /// `namespace/name` for a plain object that has a namespace.
    pub name: String,
    pub text: String,
}

impl Document {
    pub const CLUSTER: &str = "Cluster";
    pub const GROUP: &str = "InstanceGroup";
    pub const SSH: &str = "SSHCredential";
    pub(super) const KINDS: [&str; 3] = [Self::CLUSTER, Self::GROUP, Self::SSH];

    pub fn from_value(value: &Json) -> Result<Self> {
        let root = Node::from_json(value);
        let mut problems = Problems::default();
        let Some((kind, name)) = identify(&root, &mut problems) else {
            let reasons = problems.0.iter();
            let reasons = reasons.map(|problem| format!("{}: {}", problem.path, problem.message));
            return Err(Error::new(reasons.collect::<Vec<_>>().join("; ")));
        };
        let text = yaml::to_text(&root);
        Ok(Self { kind, name, text })
    }

    /// Everything that was written, with aliases resolved and each scalar of its field's type.
    pub fn to_value(&self) -> Result<Json> {
        let root = self.root()?;
        Ok(match Shape::of_kind(&self.kind) {
            Some(shape) => decode::as_written(&root, shape),
            None => root.to_json(),
        })
    }

    pub fn to_file(&self) -> File {
        File {
            name: format!("{}/{}", self.kind, self.name),
            bytes: self.text.clone().into_bytes(),
        }
    }

    /// Whether the two describe the same object.
    pub fn is_same(&self, other: &Self) -> bool {
        self.kind == other.kind && self.name == other.name
    }

    /// Whether it is a Secret, or has a field in which people put credentials.
    pub fn may_hold_secret(&self) -> bool {
        self.kind == "Secret"
            || self
                .to_value()
                .map_or(true, |value| super::secrets::may_hold_secret(&value))
    }

    pub(super) fn root(&self) -> Result<Node> {
        let tree = yaml::parse(&self.text, &mut { yaml::ALIAS_BUDGET });
        Ok(tree.map_err(|fault| Error::new(fault.message))?.root)
    }
}

/// The documents as one file.
pub fn join<'a>(documents: impl IntoIterator<Item = &'a Document>) -> String {
    let texts = documents.into_iter().map(|document| document.text.as_str());
    texts.collect::<Vec<_>>().join("---\n")
}

/// A document, and where it came from.
#[derive(Debug, Clone)]
pub struct Part {
    pub document: Document,
    /// The cluster that it says it belongs to.
    pub cluster: Option<String>,
    pub(super) origin: Origin,
    pub(super) faults: Vec<Fault>,
}

#[derive(Debug, Clone)]
pub(super) struct Origin {
    pub source: Arc<Source>,
    /// Where in the source the tree's spans start from.
    pub offset: usize,
    pub root: Node,
}

#[derive(Debug)]
pub(super) struct Source {
    pub name: String,
    pub text: String,
    /// The file's place among those read together.
    pub order: usize,
}

/// The documents of some files.
#[derive(Default)]
pub(super) struct Contents {
    pub parts: Vec<Part>,
    /// What could not be read as far as a kind and a name.
    pub unreadable: Vec<(Origin, Problems)>,
}

impl Contents {
    pub fn of(files: &[File]) -> Result<Self> {
        let mut contents = Self::default();
        for (order, file) in files.iter().enumerate() {
            if file.bytes.len() > MAX_FILE_BYTES {
                let limit = MAX_FILE_BYTES >> 20;
                return Err(Error::new(format!("{} is over {limit} MiB", file.name))
                    .hint("check that it is a manifest, or split it into several files"));
            }
            contents.add_file(file, order);
        }
        Ok(contents)
    }

    fn add_file(&mut self, file: &File, order: usize) {
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&file.bytes);
        // Files that were joined with `cat` each bring their byte order mark.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let text = text.replace("\n\u{feff}", "\n");
        let is_bad = |c: char| {
            (c.is_ascii_control() && c != '\n' && c != '\t') || (is_malformed && c == '\u{fffd}')
        };
        let bad = text.find(is_bad);
        let source = Arc::new(Source {
            name: file.name.clone(),
            text: match bad {
                Some(_) => text.replace(is_bad, "\u{fffd}"),
                None => text,
            },
            order,
        });
        let origin = |offset, root| Origin {
            source: source.clone(),
            offset,
            root,
        };
        if let Some(at) = bad {
            let message = "this is not UTF-8 text, or holds a control character";
            let fault = Fault::new(&(at..at), message, "save the file as UTF-8");
            return self.refuse(origin(0, Node::map([])), vec![fault], Problems::default());
        }

        let first = self.parts.len();
        let mut alias_budget = yaml::ALIAS_BUDGET;
        let mut comments = String::new();
        for (offset, chunk) in chunks(&source.text) {
            let body = without_markers(chunk);
            if body.lines().all(is_filler) {
                comments.extend(
                    body.split_inclusive('\n')
                        .filter(|line| !line.starts_with('%')),
                );
                continue;
            }
            let tree = match yaml::parse(chunk, &mut alias_budget) {
                Ok(tree) => tree,
                Err(fault) => {
                    self.refuse(
                        origin(offset, Node::map([])),
                        vec![fault],
                        Problems::default(),
                    );
                    continue;
                }
            };
            let is_json = serde_json::from_str::<serde::de::IgnoredAny>(&body).is_ok();
            let roots = tree.root.items().filter(|_| is_json);
            let mut faults = tree.faults;
            for root in roots.unwrap_or(std::slice::from_ref(&tree.root)) {
                if !root.is_null() {
                    let converted = is_json.then(|| yaml::to_text(root));
                    let text = std::mem::take(&mut comments) + converted.as_ref().unwrap_or(&body);
                    let faults = std::mem::take(&mut faults);
                    self.add(origin(offset, root.clone()), tidy(&text), faults);
                }
            }
        }
        if let Some(last) = self.parts[first..].last_mut() {
            // A comment that is indented could become part of a block of text.
            let comments = comments
                .lines()
                .map(str::trim)
                .filter(|line| !line.is_empty());
            last.document
                .text
                .extend(comments.flat_map(|line| [line, "\n"]));
        }
    }

    fn add(&mut self, origin: Origin, text: String, faults: Vec<Fault>) {
        let mut problems = Problems::default();
        let Some((kind, name)) = identify(&origin.root, &mut problems) else {
            return self.refuse(origin, faults, problems);
        };
        let label = || {
            origin
                .root
                .get("metadata")?
                .get("labels")?
                .get(CLUSTER_LABEL)
        };
        let cluster = match kind.as_str() {
            Document::CLUSTER => Some(name.clone()),
            _ => label().and_then(Node::text).map(str::to_lowercase),
        };
        self.parts.push(Part {
            document: Document { kind, name, text },
            cluster,
            origin,
            faults,
        });
    }

    fn refuse(&mut self, origin: Origin, faults: Vec<Fault>, mut problems: Problems) {
        faults.into_iter().for_each(|fault| problems.fault(fault));
        self.unreadable.push((origin, problems));
    }
}

/// Whether a line starts with `---` or `...`, which is a marker even inside a block of text.
fn has_marker(line: &str, marker: &str) -> bool {
    line.strip_prefix(marker)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with([' ', '\t', '\n']))
}

/// Each document's offset and text. They are parsed apart, so that one syntax error hides no other.
fn chunks(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let (mut cuts, mut offset) = (vec![0], 0);
    for line in text.split_inclusive('\n') {
        if has_marker(line, "---") {
            cuts.push(offset);
        }
        offset += line.len();
        if has_marker(line, "...") {
            cuts.push(offset);
        }
    }
    cuts.push(text.len());
    (1..cuts.len()).map(move |end| (cuts[end - 1], &text[cuts[end - 1]..cuts[end]]))
}

fn without_markers(chunk: &str) -> String {
    let unmarked = |line| match has_marker(line, "---") || has_marker(line, "...") {
        true => line[3..].trim_start(),
        false => line,
    };
    chunk.split_inclusive('\n').map(unmarked).collect()
}

/// A blank line, comment or directive.
fn is_filler(line: &str) -> bool {
    line.starts_with('%') || matches!(line.trim_start().chars().next(), None | Some('#'))
}

fn tidy(text: &str) -> String {
    let text = text.trim_start_matches('\n');
    let last_lines_matter = text.contains("|+") || text.contains(">+");
    match text.trim_end_matches('\n') {
        _ if last_lines_matter && text.ends_with('\n') => text.to_owned(),
        trimmed => format!("{trimmed}\n"),
    }
}

/// The kind and name under which a document is stored.
fn identify(root: &Node, problems: &mut Problems) -> Option<(String, String)> {
    const START: &str =
        "a document has `apiVersion: kops.k8s.io/v1alpha2`, `kind`, `metadata` and `spec`";
    let field = |key| root.get(key).and_then(Node::text);
    if root.items().is_some() {
        problems.error("", "this is a list, not a document").hint(
            "put `---` between documents; a list of them must be strict JSON, with no comment or trailing comma",
        );
        return None;
    }
    let Some(kind) = field("kind") else {
        problems
            .error("", "this document has no `kind`")
            .hint(START);
        return None;
    };
    let Some(version) = field("apiVersion") else {
        let message = "this document has no `apiVersion`";
        problems.error("", message).hint(START);
        return None;
    };
    let group = version.rsplit_once('/').map_or("", |(group, _)| group);
    let is_ours = Document::KINDS.contains(&kind);
    // Other projects have a `Cluster` too, but a typo must not pass for one of theirs.
    let is_kops = suggest::nearest(group, ["kops.k8s.io", "kops"]).is_some()
        || (is_ours && (kind != Document::CLUSTER || !group.contains('.')));
    let metadata = |key| root.get("metadata")?.get(key)?.text();
    let name = metadata("name").filter(|name| !name.is_empty());

    if is_kops && ![API_VERSION, "kops/v1alpha2"].contains(&version) {
        let message = format!("{} is not supported", quoted(version));
        let hint = format!("use {API_VERSION}, which `kops get -o yaml` writes");
        problems.error("apiVersion", message).hint(hint);
    } else if (is_kops && !is_ours) || matches!(kind, "KubeSchedulerConfiguration" | "List") {
        let hint = match kind {
            "KubeSchedulerConfiguration" => "use the Cluster's `spec.kubeScheduler`".to_owned(),
            "List" => "put each item in a document of its own".to_owned(),
            _ => suggest::choice(kind, &Document::KINDS),
        };
        let message = format!("{} is not supported", quoted(kind));
        problems.error("kind", message).hint(hint);
    } else if let Some(name) = name.or((kind == Document::SSH).then_some("admin")) {
        return Some(match (is_kops, metadata("namespace")) {
            (true, _) if kind == Document::CLUSTER => (kind.to_owned(), name.to_lowercase()),
            (true, _) => (kind.to_owned(), name.to_owned()),
            (false, namespace) => (
                [kind, group].join(".").trim_end_matches('.').to_owned(),
                namespace.map_or(name.to_owned(), |space| format!("{space}/{name}")),
            ),
        });
    } else {
        let hint = "add `name:` under `metadata:`";
        problems.error("metadata.name", "is missing").hint(hint);
    }
    None
}

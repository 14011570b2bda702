//! `edit cluster` and `edit instancegroup`.

use super::editor::Editor;
use super::files::{self, Leniency};
use super::output::print_diff;
use super::{Global, editor};
use crate::error::{Context, Error, Result};
use crate::spec::{self, Document, File, Loaded, separate};
use crate::store::{self, State, Store};
use crate::ui;

#[derive(Debug, clap::Subcommand)]
pub enum Target {
    /// Edit a cluster in $KUBE_EDITOR or $EDITOR, or with --set and --unset
    Cluster {
        /// The cluster's name
        cluster: Option<String>,
        #[command(flatten)]
        overrides: Overrides,
    },
    /// Edit an instance group in $KUBE_EDITOR or $EDITOR, or with --set and --unset
    #[command(visible_aliases = ["instancegroups", "ig"])]
    Instancegroup {
        /// The group's name
        group: String,
        #[command(flatten)]
        overrides: Overrides,
    },
}

#[derive(Debug, clap::Args)]
pub struct Overrides {
    /// Set a field, as in spec.subnets[0].hostnameType=ip-name
    #[arg(long, alias = "override", value_name = "PATH=VALUE")]
    set: Vec<String>,
    /// Remove a field; this comes before any --set
    #[arg(long, value_name = "PATH")]
    unset: Vec<String>,
    #[command(flatten)]
    pub leniency: Leniency,
}

impl Overrides {
    pub fn is_empty(&self) -> bool {
        self.set.is_empty() && self.unset.is_empty()
    }

    pub fn apply(&self, document: &mut Document) -> Result<()> {
        let unset = self.unset.iter().flat_map(|list| separate(list));
        document.unset(&Vec::from_iter(unset))?;
        for assignment in self.set.iter().flat_map(|list| separate(list)) {
            document.set(assignment)?;
        }
        Ok(())
    }
}

pub async fn run(global: &Global, target: Target) -> Result<()> {
    let (cluster, group, overrides) = match target {
        Target::Cluster { cluster, overrides } => (cluster, None, overrides),
        Target::Instancegroup { group, overrides } => (None, Some(group), overrides),
    };
    let (store, state) = global.read(cluster).await?;
    let mut document = match group {
        Some(name) => state.group(&name)?.clone(),
        None => (state.of_kind(Document::CLUSTER).next().cloned())
            .context("the state holds no Cluster document")?,
    };
    let edit = Edit {
        store: &store,
        state: &state,
        lenient: overrides.leniency.lenient,
    };
    if !overrides.is_empty() {
        overrides.apply(&mut document)?;
        edit.directly(&document).await
    } else if editor::is_available() {
        edit.in_editor(&document).await
    } else {
        Err(Error::new("there is no terminal to open an editor in")
            .hint("use --set and --unset, or `kedger replace -f FILE`, or set EDITOR"))
    }
}

/// Puts one document, new or changed, into a cluster's state.
pub struct Edit<'a> {
    pub store: &'a Store,
    pub state: &'a State,
    pub lenient: bool,
}

impl Edit<'_> {
    pub async fn directly(&self, document: &Document) -> Result<()> {
        self.save(self.check(document, document.to_file())?).await
    }

    pub async fn in_editor(&self, document: &Document) -> Result<()> {
        let mut editor = Editor::new(document)?;
        let outcome = match editor.run(|file| self.check(document, file)) {
            Ok(Some(loaded)) => self.save(loaded).await,
            Ok(None) => {
                ui::status("Edit cancelled: the file was empty.");
                Ok(())
            }
            Err(error) => Err(error),
        };
        editor.finish(outcome)
    }

    /// The whole spec with `file` in place of `document`.
    pub fn check(&self, document: &Document, file: File) -> Result<Loaded> {
        let files = [file];
        if !matches!(spec::split(&files)?.as_slice(), [part] if part.document.is_same(document)) {
            return Err(Error::new(format!(
                "an edit must leave {} one document, with the same kind and name",
                store::label(document)
            ))
            .hint("`kedger create -f FILE` adds documents"));
        }
        let loaded = spec::merge(&self.state.documents, &files, self.lenient)?;
        self.state.allows(&loaded.manifest)?;
        Ok(loaded)
    }

    async fn save(&self, loaded: Loaded) -> Result<()> {
        crate::ops::show_remarks(&loaded);
        print_diff(&self.state.documents, &loaded.documents);
        files::save(self.store, self.state, &loaded.documents).await
    }
}

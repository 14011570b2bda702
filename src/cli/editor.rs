//! Editing one document in the user's editor, without ever losing what was typed.

use std::fs;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::Command;

use crate::env;
use crate::error::{Context, Error, Result};
use crate::spec::{Document, File};

/// Starts each line that we add to the file, and take out again.
const MARK: &str = "#kedger|";

/// Whether opening an editor is likely to work.
pub fn is_available() -> bool {
    chosen_editor().is_some() || std::io::stdin().is_terminal()
}

fn chosen_editor() -> Option<String> {
    env::setting("KUBE_EDITOR").or_else(|| env::setting("EDITOR"))
}

/// The file outlives the process unless [`Self::finish`] finds that it is not needed.
pub struct Editor {
    path: PathBuf,
    original: String,
    /// Bytes, so that the loader can point at any that are not text.
    typed: Vec<u8>,
}

impl Editor {
    pub fn new(document: &Document) -> Result<Self> {
        let mut file = tempfile::Builder::new();
        let file = file.prefix("kedger-edit-").suffix(".yaml").tempfile()?;
        Ok(Self {
            path: file.keep()?.1,
            original: document.text.clone(),
            typed: document.text.clone().into_bytes(),
        })
    }

    /// Opens the editor until `check` accepts the text, or the user leaves it as it was rejected.
    /// Gives none if the user empties the file.
    pub fn run<T>(&mut self, check: impl Fn(File) -> Result<T>) -> Result<Option<T>> {
        let mut header = String::new();
        loop {
            let before = self.typed.clone();
            fs::write(&self.path, [header.as_bytes(), &before].concat())?;
            let launched = self.launch();
            let saved = fs::read(&self.path).context(self.path.display())?;
            let saved = saved.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&saved);
            let lines = saved.split_inclusive(|byte| *byte == b'\n');
            let typed = lines.filter(|line| !line.starts_with(MARK.as_bytes()));
            self.typed = typed.flatten().copied().collect();
            fs::write(&self.path, &self.typed)?;
            launched?;
            if self.typed.trim_ascii().is_empty() {
                return Ok(None);
            }
            let error = match check(self.file(0)) {
                Ok(accepted) => return Ok(Some(accepted)),
                Err(error) if self.typed == before && !header.is_empty() => return Err(error),
                Err(error) => error,
            };
            // Checked again lower down, so that the line numbers are those of the reopened file.
            let lowered = check(self.file(header_for(&error).lines().count())).err();
            header = header_for(&lowered.unwrap_or(error));
        }
    }

    /// Removes the file, unless it holds work that a failure would lose.
    pub fn finish(self, outcome: Result<()>) -> Result<()> {
        let untouched = fs::read(&self.path).is_ok_and(|text| text == self.original.as_bytes());
        if outcome.is_ok() || untouched {
            let _ = fs::remove_file(&self.path);
            return outcome;
        }
        let path = self.path.display();
        outcome.map_err(|error| error.hint(format!("nothing was stored; your text is in {path}")))
    }

    fn file(&self, blank_lines: usize) -> File {
        File {
            name: self.path.display().to_string(),
            bytes: [&b"\n".repeat(blank_lines), &self.typed[..]].concat(),
        }
    }

    fn launch(&self) -> Result<()> {
        let editor = chosen_editor().unwrap_or_else(|| "vi".to_owned());
        let cannot_run = |why: &dyn std::fmt::Display| {
            Error::new(format!("cannot run the editor `{editor}`: {why}"))
                .hint("set KUBE_EDITOR or EDITOR to one that is installed")
        };
        let words = shlex::split(&editor).unwrap_or_default();
        let Some((program, arguments)) = words.split_first() else {
            return Err(cannot_run(&"it is not a command"));
        };
        let status = (Command::new(program).args(arguments).arg(&self.path)).status();
        let status = status.map_err(|why| cannot_run(&why))?;
        if !status.success() {
            let message = format!("the editor `{editor}` failed ({status})");
            return Err(Error::new(message));
        }
        Ok(())
    }
}

fn header_for(error: &Error) -> String {
    let mut text = format!("Correct this, or quit without saving to give up.\n\n{error}");
    for hint in error.hints() {
        text.push_str(&format!("\nhint: {hint}"));
    }
    text.lines()
        .map(|line| format!("{MARK} {line}\n"))
        .collect()
}

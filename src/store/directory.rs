//! A local directory with the conditional writes of a bucket.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use sha2::{Digest, Sha256};

use crate::aws::{Condition, Put};

#[derive(Clone)]
pub struct Directory(pub PathBuf);

impl Directory {
    pub fn get(&self, key: &str) -> io::Result<Option<(Vec<u8>, String)>> {
        let bytes = unless_missing(fs::read(self.0.join(key)))?;
        Ok(bytes.map(|bytes| {
            let etag = etag_of(&bytes);
            (bytes, etag)
        }))
    }

    pub fn put(&self, key: &str, bytes: &[u8], condition: &Condition) -> io::Result<Put> {
        let _lock = self.lock_root()?;
        let stored = self.get(key)?.map(|(_, etag)| etag);
        let met = match condition {
            Condition::Always => true,
            Condition::Absent => stored.is_none(),
            Condition::Matches(etag) => stored.as_ref() == Some(etag),
        };
        if !met {
            return Ok(Put::Conflict);
        }
        let path = self.0.join(key);
        let folder = path.parent().unwrap_or(&self.0);
        fs::create_dir_all(folder)?;
        // Readers take no lock, so they must see the whole file or none of it.
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        File::open(folder)?.sync_all()?;
        Ok(Put::Written {
            etag: etag_of(bytes),
        })
    }

    /// Whether the file is now gone. With an ETag, it stays if it has changed.
    pub fn delete(&self, key: &str, etag: Option<&str>) -> io::Result<bool> {
        let _lock = self.lock_root()?;
        let Some((_, stored)) = self.get(key)? else {
            return Ok(true);
        };
        if etag.is_some_and(|etag| etag != stored) {
            return Ok(false);
        }
        let path = self.0.join(key);
        fs::remove_file(&path)?;
        for folder in path.ancestors().skip(1) {
            if folder == self.0 || fs::remove_dir(folder).is_err() {
                break;
            }
        }
        Ok(true)
    }

    /// The keys directly under a prefix that ends in a slash.
    pub fn list(&self, prefix: &str) -> io::Result<Vec<String>> {
        let entries = unless_missing(fs::read_dir(self.0.join(prefix)))?;
        let entries = entries.into_iter().flatten();
        entries
            .map(|entry| Ok(format!("{prefix}{}", entry?.file_name().display())))
            .collect()
    }

    /// Keeps other writers out until the result is dropped or the process dies.
    fn lock_root(&self) -> io::Result<File> {
        fs::create_dir_all(&self.0)?;
        let root = File::open(&self.0)?;
        root.lock()?;
        Ok(root)
    }
}

fn etag_of(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn racing_writers_lose_no_update() {
        let root = tempfile::tempdir().unwrap();
        let directory = Directory(root.path().to_owned());
        let append = || loop {
            let (mut bytes, condition) = match directory.get("a/b").unwrap() {
                Some((bytes, etag)) => (bytes, Condition::Matches(etag)),
                None => (Vec::new(), Condition::Absent),
            };
            bytes.push(0);
            if directory.put("a/b", &bytes, &condition).unwrap() != Put::Conflict {
                return;
            }
        };
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(append);
            }
        });
        assert_eq!(directory.get("a/b").unwrap().unwrap().0.len(), 8);
    }
}

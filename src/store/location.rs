//! Where a state store is.

use std::fmt::{self, Display};
use std::path::PathBuf;

use crate::error::{Error, Result};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Location {
    /// The prefix is empty or ends in a slash.
    S3 {
        bucket: String,
        prefix: String,
    },
    Directory(PathBuf),
}

impl Location {
    pub fn parse(text: &str) -> Result<Self> {
        let refuse = |why: &str| {
            Error::new(format!("cannot use {text:?} as the state store: {why}"))
                .hint("give s3://BUCKET, s3://BUCKET/PREFIX or a directory")
        };
        match text.split_once("://") {
            Some(("s3", rest)) => {
                let (bucket, path) = rest.split_once('/').unwrap_or((rest, ""));
                let allowed = |c: char| c.is_ascii_alphanumeric() || ".-_".contains(c);
                if bucket.is_empty() || !bucket.chars().all(allowed) {
                    return Err(refuse("it names no valid bucket"));
                }
                let parts = path.split('/').filter(|part| !part.is_empty());
                Ok(Self::S3 {
                    bucket: bucket.to_owned(),
                    prefix: parts.flat_map(|part| [part, "/"]).collect(),
                })
            }
            Some(("file", "")) => Err(refuse("it names no directory")),
            Some(("file", path)) => Ok(Self::Directory(std::path::absolute(path)?)),
            Some((scheme, _)) => Err(refuse(&format!("{scheme}:// is not supported"))),
            None if text.starts_with("s3:") => Err(refuse("`s3:` needs two slashes")),
            None if text.starts_with('~') => Err(refuse("`~` is not expanded here")),
            None if text.is_empty() => Err(refuse("it is empty")),
            None => Ok(Self::Directory(std::path::absolute(text)?)),
        }
    }
}

impl Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::S3 { bucket, prefix } => {
                f.write_str(format!("s3://{bucket}/{prefix}").trim_end_matches('/'))
            }
            Self::Directory(path) => path.display().fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_place_are_equal() {
        for (text, clean) in [
            ("s3://b", "s3://b"),
            ("s3://b//", "s3://b"),
            ("s3://b//team/a/", "s3://b/team/a"),
            ("file:///var/state", "/var/state"),
        ] {
            let location = Location::parse(text).unwrap();
            assert_eq!(location, Location::parse(clean).unwrap());
            assert_eq!(location.to_string(), clean);
        }
    }

    #[test]
    fn a_mistyped_url_does_not_become_a_directory() {
        for text in ["", "s3://", "s3:/b", "s3:///b", "gs://b", "file://", "~/s"] {
            assert!(Location::parse(text).is_err(), "{text}");
        }
    }
}

//! The state store: one object for each cluster, in S3 or a local directory.

mod pins;

pub use pins::*;

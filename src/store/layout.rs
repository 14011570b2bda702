//! The names and the encoding of the store's objects.

use crate::error::Result;
use crate::spec;

/// No cluster can have this name, so kops, which keeps a directory for each, never meets our files.
pub const ROOT: &str = "_kedger";

pub fn object_key(folder: &str, cluster: &str) -> Result<String> {
    let cluster = spec::cluster_name(cluster)?;
    Ok(format!("{ROOT}/{folder}/{cluster}.json"))
}

pub fn to_json(value: &impl serde::Serialize) -> Result<Vec<u8>> {
    let mut bytes = serde_json::to_vec_pretty(value)?;
    bytes.push(b'\n');
    Ok(bytes)
}

pub fn random_id() -> String {
    // Each half of a UUID has a few fixed bits, in different places.
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    format!("{:016x}", high ^ low)
}

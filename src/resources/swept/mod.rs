//! What Kubernetes or AWS made for the cluster. Only `delete cluster` reads it.

pub mod external_records;
pub mod leftovers;
pub mod planted;
pub mod provenance;
pub mod services;

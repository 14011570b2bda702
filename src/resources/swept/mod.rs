//! What Kubernetes or AWS made for the cluster. Only `delete cluster` reads it.

pub mod aws_managed;
pub mod evidence;
pub mod external_records;
pub mod leftovers;
pub mod services;

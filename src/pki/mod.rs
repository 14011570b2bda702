//! The cluster's certificate authorities and keys.

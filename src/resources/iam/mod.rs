//! Roles, instance profiles and the token issuer.

pub mod instance_profile;
pub mod issuer;
pub mod role;

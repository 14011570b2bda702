//! Integration tests: the real binary and SDK against the sandbox. One binary, to link once.

mod backups;
mod control_plane;
mod draining;
mod engine;
mod fake_kube;
mod features;
mod kubeconfig;
#[path = "../kubernetes_yaml/mod.rs"]
mod kubernetes_yaml;
mod layers;
mod leaks;
mod logins;
mod outlook;
mod output;
mod rolling;
mod rolling_interrupted;
pub mod sandbox;
mod state;
mod upgrading;
mod validating;

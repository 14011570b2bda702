//! Builds and runs Kubernetes clusters on AWS from a declarative spec.
//!
//! The product is the `kedger` command; the library only gives it an entry point.

mod addons;
mod apply;
mod aws;
mod bootstrap;
mod cli;
mod env;
mod error;
mod facts;
mod fleet;
mod graph;
mod kube;
#[cfg(test)]
#[path = "../tests/kubernetes_yaml/mod.rs"]
mod kubernetes_yaml;
mod model;
mod names;
mod ops;
mod pki;
mod plan;
mod policy;
mod preflight;
mod region;
mod resources;
mod rolling;
mod spec;
mod store;
mod ui;

/// Runs the command in this process's arguments and returns its exit code.
pub fn run() -> std::process::ExitCode {
    cli::run()
}

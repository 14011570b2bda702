//! Builds and runs Kubernetes clusters on AWS from a declarative spec.
//!
//! The product is the `kedger` command; the library only gives it an entry point.

mod aws;
mod cli;
mod cluster;
mod env;
mod error;
mod facts;
mod graph;
mod kube;
#[cfg(test)]
#[path = "../tests/kubernetes_yaml/mod.rs"]
mod kubernetes_yaml;
mod model;
mod node;
mod ops;
mod plan;
mod preflight;
mod resources;
mod roll;
mod spec;
mod store;
mod ui;
mod wait;

/// Runs the command in this process's arguments and returns its exit code.
pub fn run() -> std::process::ExitCode {
    cli::run()
}

//! The options that every command takes.

#[derive(Debug, clap::Args)]
pub struct Global {
    /// The cluster's name [env: KEDGER_CLUSTER_NAME, KOPS_CLUSTER_NAME]
    #[arg(long, global = true)]
    pub name: Option<String>,
    /// The state store: s3://bucket/prefix or a directory [env: KEDGER_STATE_STORE, KOPS_STATE_STORE]
    #[arg(long, global = true)]
    pub state: Option<String>,
}

impl Global {
    pub fn start_logging(&self) {}
}

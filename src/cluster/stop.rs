//! The record that a cluster is stopped, or on its way there or back.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::error::Error;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stop {
    pub since: Timestamp,
    pub phase: Phase,
    /// Desired capacities by auto scaling group, for as long as an autoscaler can still change them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub sizes: BTreeMap<String, u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Phase {
    /// etcd is backed up, and every instance still runs.
    Draining,
    /// The pods have ended, and the API is no longer needed.
    Terminating,
    Stopped,
    Starting,
}

impl Stop {
    /// To follow "the cluster is".
    pub fn state(&self) -> String {
        match self.phase {
            Phase::Draining | Phase::Terminating => "partly stopped".to_owned(),
            Phase::Stopped => format!("stopped since {}", self.since.strftime("%F %R UTC")),
            Phase::Starting => "partly started".to_owned(),
        }
    }

    pub fn may_have_api(&self) -> bool {
        matches!(self.phase, Phase::Draining | Phase::Starting)
    }

    /// For a command that needs the cluster to run.
    pub fn refusal(&self, cluster: &str) -> Error {
        let [start, stop] =
            ["start", "stop"].map(|it| format!("`kedger {it} cluster {cluster} --yes`"));
        let hint = match self.phase {
            Phase::Draining | Phase::Terminating => {
                format!("{stop} finishes that, and {start} undoes it")
            }
            Phase::Stopped => format!("{start} starts it"),
            Phase::Starting => format!("{start} finishes that, and {stop} undoes it"),
        };
        Error::new(format!("cluster {cluster} is {}", self.state())).hint(hint)
    }
}

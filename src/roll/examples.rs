//! A small cluster for the tests of this module.

use jiff::Timestamp;

use super::decide::{GroupView, Health, Machine, Stage};
use super::limits::Limits;
use super::request::{Checks, Request, Single};
use crate::cluster::fleet::{Fleet, Group};
use crate::cluster::instance::{Instance, Membership};
use crate::cluster::{Role, names, protocol};
use crate::kube::{Node, Survey};
use crate::spec::{self, File, Manifest};

pub const NOW: Timestamp = Timestamp::UNIX_EPOCH;
pub const CLUSTER_ID: &str = "0123";

/// With the groups `masters` and `workers`, and this `rollingUpdate` for both.
pub fn manifest(rolling_update: &str) -> Manifest {
    let text = format!(
        "apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata: {{name: test.example.com}}
spec:
  kubernetesVersion: 1.36.3
  networkCIDR: 172.20.0.0/16
  subnets: [{{name: a, zone: eu-west-1a, type: Public}}]
  etcdClusters: [{{name: main, etcdMembers: [{{name: a, instanceGroup: masters}}]}}]
  rollingUpdate: {rolling_update}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {{name: masters}}
spec: {{role: ControlPlane, subnets: [a]}}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {{name: workers}}
spec: {{role: Node, subnets: [a]}}
"
    );
    let file = File {
        name: "cluster.yaml".to_owned(),
        bytes: text.into_bytes(),
    };
    spec::load(&[file], false).unwrap().manifest
}

pub fn request() -> Request {
    Request {
        scope: Default::default(),
        options: Default::default(),
        pace: Default::default(),
        checks: Checks {
            validate_count: 2,
            fail_on_validate_error: true,
        },
    }
}

pub fn single(name: &str, surge: bool) -> Option<Single> {
    let name = name.to_owned();
    Some(Single { name, surge })
}

/// Of running members that are up to date.
pub fn group(name: &str, role: Role, ids: &[&str]) -> Group {
    let instance = |id: &&str| Instance {
        id: id.to_string(),
        node_name: format!("node-{id}"),
        state: "running".to_owned(),
        lifecycle_state: Some("InService".to_owned()),
        tags: [(names::ID_TAG.to_owned(), CLUSTER_ID.to_owned())].into(),
        ..Instance::default()
    };
    Group {
        name: name.to_owned(),
        role,
        launches: None,
        auto_scaling_group: name.to_owned(),
        min_size: 0,
        max_size: 9,
        desired_capacity: ids.len() as u32,
        target_group_arns: Vec::new(),
        classic_load_balancers: Vec::new(),
        suspended_processes: Vec::new(),
        instances: ids.iter().map(instance).collect(),
    }
}

pub fn workers(ids: &[&str]) -> Group {
    group("workers", Role::Node, ids)
}

pub fn masters(ids: &[&str]) -> Group {
    group("masters", Role::ControlPlane, ids)
}

pub fn tag(instance: &mut Instance, key: &str, value: &str) {
    instance.tags.insert(key.to_owned(), value.to_owned());
}

pub fn surge(instance: &mut Instance) {
    instance.lifecycle_state = None;
    tag(instance, names::DETACHED_TAG, "workers");
}

/// The healthy Node of a worker.
pub fn node(id: &str) -> Node {
    Node {
        name: format!("node-{id}"),
        labels: [(protocol::WORKER_LABEL.to_owned(), String::new())].into(),
        is_ready: true,
        ..Node::default()
    }
}

pub fn annotated(id: &str, key: &str, value: &str) -> Node {
    Node {
        annotations: [(key.to_owned(), value.to_owned())].into(),
        ..node(id)
    }
}

pub fn cordoned(id: &str) -> Node {
    annotated(id, "kedger.io/draining", "cordoned")
}

pub fn tainted(id: &str) -> Node {
    let taints = serde_yaml::from_str("[{key: kops.k8s.io/scheduled-for-update}]").unwrap();
    Node { taints, ..node(id) }
}

pub fn survey(groups: Vec<Group>, nodes: Vec<Node>) -> Survey {
    Survey::new(Fleet { groups }, "eu-west-1", nodes, Vec::new())
}

/// `o`ld, `n`ew, or current and `p`resent before the run. It is a ready, unmarked member, but for:
/// `D`etached, `W`arm; `!` down, `?` degraded; `e` without etcd; `t`ainted, `c`ordoned, `d`raining, drained `x`.
pub fn machine(id: String, word: &str) -> Machine {
    let mut machine = Machine {
        id,
        membership: Membership::Member,
        old: word.starts_with('o'),
        predates_run: !word.starts_with('n'),
        health: Health::Ready,
        runs_etcd: !word.contains(['e', '!']),
        stage: Stage::Unmarked,
    };
    for letter in word.chars() {
        match letter {
            'D' => machine.membership = Membership::Detached,
            'W' => machine.membership = Membership::Warm,
            '!' => machine.health = Health::Down,
            '?' => machine.health = Health::Degraded,
            't' => machine.stage = Stage::Tainted,
            'c' => machine.stage = Stage::Cordoned,
            'd' => machine.stage = Stage::Draining,
            'x' => machine.stage = Stage::Drained,
            _ => {}
        }
    }
    machine
}

/// `nodes 3 1/0 o o n` is a group that wants 3, may surge by 1 with 0 unavailable, and has three machines.
/// Its name gives its role. `*` after the name means that it has its turn, and `-` that it does not drain.
pub fn group_view(line: &str) -> GroupView {
    let words = Vec::from_iter(line.split([' ', '/']));
    let name = words[0].trim_end_matches(['*', '-']);
    let role = match name {
        _ if name.starts_with("cp") => Role::ControlPlane,
        _ if name.starts_with("bastion") => Role::Bastion,
        _ => Role::Node,
    };
    let machine = |(index, word): (usize, &&str)| machine(format!("{name}{index}"), word);
    GroupView {
        name: name.to_owned(),
        role,
        desired: words[1].parse().unwrap(),
        limits: Limits {
            surge: words[2].parse().unwrap(),
            unavailable: words[3].parse().unwrap(),
            drain_and_terminate: !words[0].contains('-'),
        },
        has_turn: words[0].contains('*'),
        machines: words[4..].iter().enumerate().map(machine).collect(),
    }
}

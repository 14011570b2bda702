//! One cluster of a sequence: the spec that the test believes in, and the part that its machines play.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::super::edits::document;
use super::*;
use crate::sandbox::{REGION, STATE_BUCKET};

#[derive(Debug, Clone)]
pub struct Workers {
    pub min: u8,
    pub max: u8,
    pub machine_type: &'static str,
}

#[derive(Debug, Clone)]
pub struct Spec {
    /// The group of each etcd member. Member 0 is named `m0`.
    pub control_plane: Vec<String>,
    pub workers: BTreeMap<String, Workers>,
    pub api_access: &'static str,
}

impl Spec {
    pub fn groups(&self) -> BTreeSet<String> {
        let all = self.control_plane.iter().chain(self.workers.keys());
        all.cloned().collect()
    }

    pub fn manifest(&self, name: &str) -> String {
        let member = |(index, group)| json!({"name": format!("m{index}"), "instanceGroup": group});
        let members = Vec::from_iter(self.control_plane.iter().enumerate().map(member));
        let cluster = json!({
            "kubernetesVersion": "1.36.3",
            "networkCIDR": "172.20.0.0/16",
            "subnets": [{"name": "a", "zone": "eu-west-1a", "type": "Public"}],
            "kubernetesApiAccess": [self.api_access],
            "etcdClusters": [{"name": "main", "etcdMembers": members}],
        });
        let mut manifest = document("Cluster", name, cluster);
        for group in &self.control_plane {
            let spec = json!({"role": "ControlPlane", "subnets": ["a"]});
            manifest += &document("InstanceGroup", group, spec);
        }
        for (group, it) in &self.workers {
            let spec = json!({"role": "Node", "subnets": ["a"], "minSize": it.min, "maxSize": it.max, "machineType": it.machine_type});
            manifest += &document("InstanceGroup", group, spec);
        }
        manifest
    }
}

pub struct Cluster<'a> {
    pub sandbox: &'a Sandbox,
    pub name: &'static str,
    pub spec: Spec,
    /// Groups that were resized by hand since the last apply.
    pub grown: BTreeSet<String>,
    /// `delete ig` took the last workers, whose role and security group go with the next apply.
    pub has_unused_role: bool,
    /// Ports that were opened to the world by hand.
    pub open_ports: BTreeSet<u16>,
}

impl Cluster<'_> {
    pub fn kedger(&self, line: &str) -> Kedger {
        self.sandbox
            .line(line)
            .env("KEDGER_CLUSTER_NAME", self.name)
    }

    /// Its resources of one kind, by id.
    pub fn owned<'s>(&self, snapshot: &'s Value, kind: &str) -> Vec<(&'s String, &'s Value)> {
        let all = snapshot[kind].as_object().into_iter().flatten();
        all.filter(|(_, it)| it["Tags"]["KubernetesCluster"] == self.name)
            .collect()
    }

    /// Its state, and everything that carries its id or lies in its VPC.
    pub fn part_of(&self, snapshot: &Value) -> Value {
        let mut marks = vec![format!("/clusters/{}.json", self.name)];
        for (id, vpc) in self.owned(snapshot, "vpc") {
            marks.extend([id.clone(), text(&vpc["Tags"]["kedger.io/cluster-id"])]);
        }
        let mut part = snapshot.clone();
        for all in part.as_object_mut().unwrap().values_mut() {
            all.as_object_mut().unwrap().retain(|id, it| {
                let described = format!("{id} {it}");
                marks.iter().any(|mark| described.contains(mark))
            });
        }
        let kinds = part.as_object_mut().unwrap();
        kinds.retain(|_, all| *all != json!({}));
        part
    }

    /// Runs a command, and plays the control plane if it waits for one.
    pub fn run(&self, command: Kedger) -> Output {
        let (mut running, mut last) = (command.spawn(), Instant::now());
        running.wait_until(|| {
            if last.elapsed() > Duration::from_secs(1) {
                self.play_members();
                last = Instant::now();
            }
            false
        });
        running.wait()
    }

    /// As booted members would: each takes its volume if that is free and says so, and backups are served.
    pub fn play_members(&self) {
        let ec2 = |action, params| self.sandbox.try_aws(REGION, "ec2", action, params);
        let filters = |more: &[(&str, &str)]| {
            let all = [&[("tag:KubernetesCluster", self.name)], more].concat();
            let filter = |(name, value)| json!({"Name": name, "Values": [value]});
            json!({"Filters": Vec::from_iter(all.into_iter().map(filter))})
        };
        let volumes = ec2("DescribeVolumes", filters(&[("tag-key", ETCD_TAG)])).unwrap();
        for volume in volumes["Volumes"].as_array().unwrap() {
            let tags = volume["Tags"].as_array().unwrap().iter();
            let tag = |key: &str| text(&tags.clone().find(|it| it["Key"] == key).unwrap()["Value"]);
            let member: usize = tag(ETCD_TAG)[1..2].parse().unwrap();
            let root = format!(
                "_kedger/nodes/{}/{}",
                self.name,
                tag("kedger.io/cluster-id")
            );
            let object =
                |path: &str| json!({"Bucket": STATE_BUCKET, "Key": format!("{root}/{path}")});
            if member == 0 {
                self.serve_backup(object);
            }
            if volume["State"] != "available" {
                continue;
            }
            let running = filters(&[
                (
                    &format!("tag:{GROUP_TAG}"),
                    &self.spec.control_plane[member],
                ),
                ("instance-state-name", "running"),
            ]);
            let found = ec2("DescribeInstances", running).unwrap();
            // The newest wins, so that the holder cannot be told by its age.
            if let Some(newest) = found["Reservations"].as_array().unwrap().last() {
                let instance = &newest["Instances"][0]["InstanceId"];
                let attachment = json!({"VolumeId": volume["VolumeId"], "InstanceId": instance, "Device": "/dev/xvdu"});
                // A running command may have terminated it meanwhile.
                if ec2("AttachVolume", attachment).is_ok() {
                    for word in ["members", "ready"] {
                        self.sandbox.aws(
                            "s3",
                            "PutObject",
                            object(&format!("etcd/{word}/m{member}")),
                        );
                    }
                }
            }
        }
    }

    fn serve_backup(&self, object: impl Fn(&str) -> Value) {
        let request = object("etcd/backup-request");
        let asked = self
            .sandbox
            .try_aws(REGION, "s3", "GetObject", request.clone());
        if let Ok(asked) = asked {
            let backup = object(&format!("backups/{}.db.gz", text(&asked["Body"])));
            self.sandbox.aws("s3", "PutObject", backup);
            self.sandbox.aws("s3", "DeleteObject", request);
        }
    }
}

//! Random edits, renames, changes by hand and deletes, on two clusters that share an account.
//!
//! The sandbox holds every write against its preview and etcd's quorum. This adds what a truthful
//! preview can still get wrong: a neighbour or another group that suffers, and work left unsaid.

mod cluster;

use std::mem;

use fastrand::Rng;

use self::cluster::{Cluster, Spec, Workers};
use super::*;

const GROUP_TAG: &str = "kops.k8s.io/instancegroup";
const ETCD_TAG: &str = "k8s.io/etcd/main";
/// It ends in [`CLUSTER`], so its group `spark` and that one's `spark.b` have one name in AWS.
const NEIGHBOUR: &str = "b.demo.example.com";
const NAMES: [&str; 8] = [
    "spark",
    "spark.masters",
    "spark.b",
    "spark.masters.b",
    "masters",
    "nodes",
    "cp0.masters",
    "b",
];

#[derive(Debug, Clone, Copy)]
enum Step {
    Edit,
    AddGroup,
    PruneGroup,
    RenameWorkers,
    RenameMember,
    RenameAllMembers,
    GrowWorkersByHand,
    GrowMemberByHand,
    OpenPortByHand,
    Roll,
    ReplaceMemberWhileOneIsDown,
    DeleteGroup,
    DeleteCluster,
}

/// A sequence is these in a random order, so that even one seed meets them all.
const STEPS: [Step; 15] = [
    Step::Edit,
    Step::Edit,
    Step::AddGroup,
    Step::PruneGroup,
    Step::RenameWorkers,
    Step::RenameMember,
    Step::RenameAllMembers,
    Step::GrowWorkersByHand,
    Step::GrowMemberByHand,
    Step::OpenPortByHand,
    Step::Roll,
    Step::ReplaceMemberWhileOneIsDown,
    Step::DeleteGroup,
    Step::DeleteGroup,
    Step::DeleteCluster,
];

fn random_workers(rng: &mut Rng) -> Workers {
    let min = rng.u8(0..=2);
    Workers {
        min,
        max: rng.u8(min.max(1)..=3),
        machine_type: rng.choice(["m5.large", "t3.large"]).unwrap(),
    }
}

fn first_spec(rng: &mut Rng, members: usize) -> Spec {
    let workers = ["spark", "spark.masters"].map(|name| (name.to_owned(), random_workers(rng)));
    Spec {
        control_plane: (0..members).map(|index| format!("cp{index}")).collect(),
        workers: workers.into(),
        api_access: "203.0.113.0/24",
    }
}

/// The spec after a step that edits it.
fn edited(mut spec: Spec, step: Step, rng: &mut Rng) -> Spec {
    let taken = spec.groups();
    let free = NAMES.into_iter().filter(|name| !taken.contains(*name));
    let free = rng.choice(Vec::from_iter(free)).unwrap().to_owned();
    let workers = rng.choice(spec.workers.keys()).cloned();
    match (step, workers) {
        (Step::Edit, Some(group)) => {
            spec.workers.insert(group, random_workers(rng));
            spec.api_access = rng.choice(["203.0.113.0/24", "198.51.100.0/24"]).unwrap();
        }
        (Step::PruneGroup, Some(group)) => drop(spec.workers.remove(&group)),
        (Step::RenameWorkers, Some(group)) => {
            let settings = spec.workers.remove(&group).unwrap();
            spec.workers.insert(free, settings);
        }
        (Step::RenameMember, _) => *rng.choice(&mut spec.control_plane).unwrap() = free,
        (Step::RenameAllMembers, _) => {
            for group in &mut spec.control_plane {
                group.insert_str(0, "new-");
            }
        }
        _ => drop(spec.workers.insert(free, random_workers(rng))),
    }
    spec
}

impl Cluster<'_> {
    fn take(&mut self, step: Step, rng: &mut Rng) {
        let workers = rng.choice(self.spec.workers.keys()).cloned();
        match (step, workers) {
            (Step::GrowWorkersByHand, Some(group)) => self.grow(&group),
            (Step::GrowMemberByHand, _) => {
                let group = rng.choice(&self.spec.control_plane).unwrap().clone();
                self.grow(&group);
                if rng.bool() {
                    self.free_volumes(&group);
                }
                self.apply(self.spec.clone(), rng);
            }
            (Step::OpenPortByHand, _) => self.open_port(rng),
            (Step::Roll, _) => self.roll(rng),
            (Step::ReplaceMemberWhileOneIsDown, _) => self.replace_member_while_one_is_down(rng),
            (Step::DeleteGroup, Some(group)) => self.delete_group(&group),
            (Step::DeleteCluster, _) => {
                self.delete(rng);
                assert!(self.apply(self.spec.clone(), rng), "it cannot be made anew");
            }
            _ => drop(self.apply(edited(self.spec.clone(), step, rng), rng)),
        }
    }

    /// False for a refusal, which must explain itself and leave the cluster as it was.
    #[expect(clippy::print_stderr, reason = "a failure shows what led to it")]
    fn attempt(&self, line: &str, stdin: &str) -> bool {
        eprintln!("  kedger {line}");
        let before = self.part_of(&self.sandbox.snapshot());
        let output = self.run(self.kedger(line).stdin(stdin));
        if output.code != Some(0) {
            eprintln!("  refused: {}", output.stderr.trim_end());
            assert_eq!(output.code, Some(1), "{output}");
            let advises = |word| output.stderr.contains(word);
            assert!(advises("hint:") || advises("help:"), "{output}");
            assert_same(&before, &self.part_of(&self.sandbox.snapshot()));
        }
        output.code == Some(0)
    }

    #[expect(clippy::print_stderr, reason = "a failure shows what led to it")]
    fn apply(&mut self, spec: Spec, rng: &mut Rng) -> bool {
        eprintln!("  {spec:?}");
        let format = rng.choice(["text", "json", "markdown"]).unwrap();
        let line = format!("{APPLY} --prune -f - -o {format}");
        let old = mem::replace(&mut self.spec, spec);
        let is_applied = self.attempt(&line, &self.spec.manifest(self.name));
        if is_applied {
            self.grown.clear();
            self.has_unused_role = false;
        } else {
            self.spec = old;
        }
        is_applied
    }

    fn roll(&self, rng: &mut Rng) {
        let format = rng.choice(["table", "json", "yaml"]).unwrap();
        let group = rng.choice(self.spec.groups()).unwrap();
        let scope = match rng.bool() {
            true => format!("--force --instance-group {group}"),
            false => String::new(),
        };
        let pace = "--control-plane-interval 0s --node-interval 0s --post-drain-delay 0s";
        let line = format!("rolling-update cluster --yes --cloudonly {pace} -o {format} {scope}");
        self.attempt(&line, "");
    }

    /// The sandbox objects if the command goes ahead.
    fn replace_member_while_one_is_down(&self, rng: &mut Rng) {
        let snapshot = self.sandbox.snapshot();
        let mut volumes = self.owned(&snapshot, "volume");
        volumes.retain(|(_, it)| it["Tags"][ETCD_TAG].is_string());
        volumes.sort_by_key(|(_, it)| it["Tags"][ETCD_TAG].as_str());
        rng.shuffle(&mut volumes);
        let holder = |index: usize| text(&volumes[index].1["Attachments"][0]["InstanceId"]);
        let (down, replaced) = (
            json!({"InstanceIds": [holder(0)]}),
            holder(volumes.len() - 1),
        );
        self.sandbox.aws("ec2", "StopInstances", down.clone());
        let line = format!("delete instance {replaced} --yes --cloudonly --validation-timeout 2s");
        self.run(self.kedger(&line));
        self.sandbox.aws("ec2", "TerminateInstances", down);
    }

    fn delete_group(&mut self, group: &str) {
        let others = |cluster: &Self| {
            let snapshot = cluster.sandbox.snapshot();
            let mut instances = cluster.owned(&snapshot, "instance");
            instances.retain(|(_, it)| it["Tags"][GROUP_TAG] != group);
            BTreeSet::from_iter(instances.into_iter().map(|(id, _)| id.clone()))
        };
        let before = others(self);
        if self.attempt(&format!("delete ig {group} --yes --cloudonly"), "") {
            self.spec.workers.remove(group);
            self.grown.remove(group);
            self.has_unused_role = self.spec.workers.is_empty();
        }
        assert_eq!(others(self), before, "another group lost instances");
    }

    fn delete(&mut self, rng: &mut Rng) {
        let format = rng.choice(["text", "json", "markdown"]).unwrap();
        self.kedger(&format!("{DELETE} -o {format}")).ok();
        assert_eq!(self.part_of(&self.sandbox.snapshot()), json!({}));
        self.open_ports.clear();
    }

    fn grow(&mut self, group: &str) {
        let snapshot = self.sandbox.snapshot();
        let mut groups = self.owned(&snapshot, "auto-scaling-group").into_iter();
        let (name, found) = groups
            .find(|(_, it)| it["Tags"][GROUP_TAG] == group)
            .unwrap();
        let size = found["MaxSize"].as_u64().unwrap() + 1;
        let sizes = json!({"AutoScalingGroupName": name, "MaxSize": size, "DesiredCapacity": size});
        self.sandbox
            .aws("autoscaling", "UpdateAutoScalingGroup", sizes);
        self.grown.insert(group.to_owned());
    }

    /// So that the volume passes to the group's newest instance.
    fn free_volumes(&self, group: &str) {
        let snapshot = self.sandbox.snapshot();
        for (id, volume) in self.owned(&snapshot, "volume") {
            let holder = volume["Attachments"][0]["InstanceId"].as_str();
            let holder = &snapshot["instance"][holder.unwrap_or_default()];
            if volume["Tags"][ETCD_TAG].is_string() && holder["Tags"][GROUP_TAG] == group {
                self.sandbox
                    .aws("ec2", "DetachVolume", json!({"VolumeId": id}));
            }
        }
        self.play_members();
    }

    fn open_port(&mut self, rng: &mut Rng) {
        let snapshot = self.sandbox.snapshot();
        let mut groups = self.owned(&snapshot, "security-group");
        groups.sort_by_key(|(_, it)| it["GroupName"].as_str());
        let (id, _) = rng.choice(groups).unwrap();
        let port = rng.choice([2379, 10250]).unwrap();
        let rule = json!({"IpProtocol": "tcp", "FromPort": port, "ToPort": port, "IpRanges": [{"CidrIp": "0.0.0.0/0"}]});
        let opening = json!({"GroupId": id, "IpPermissions": [rule]});
        self.sandbox
            .aws("ec2", "AuthorizeSecurityGroupIngress", opening);
        self.open_ports.insert(port);
    }

    /// AWS has the spec's groups and no others, and the next plan is empty or says what remains.
    fn assert_matches_its_spec(&self, snapshot: &Value) {
        let group_of = |(_, it): (_, &Value)| text(&it["Tags"][GROUP_TAG]);
        let groups_of =
            |kind| BTreeSet::from_iter(self.owned(snapshot, kind).into_iter().map(group_of));
        assert_eq!(groups_of("auto-scaling-group"), self.spec.groups());
        assert!(groups_of("instance").is_subset(&self.spec.groups()));

        let plan = self
            .kedger("update cluster --cloudonly -o json")
            .ok()
            .json();
        let mut pending = Vec::from_iter(plan["changes"].as_array().unwrap());
        let of_role = [
            "security-group",
            "security-group-rules",
            "iam-role",
            "instance-profile",
        ];
        pending.retain(|it| !(self.has_unused_role && of_role.contains(&&*text(&it["kind"]))));
        assert_eq!(pending.len(), self.grown.len(), "{plan:#}");
        for port in &self.open_ports {
            assert_says(&plan.to_string(), &[&format!("tcp {port} from 0.0.0.0/0")]);
        }
        for (id, instance) in self.owned(snapshot, "instance") {
            let group = text(&instance["Tags"][GROUP_TAG]);
            let wanted = self.spec.workers.get(&group);
            let mut effects = plan["nodes"].as_array().unwrap().iter();
            assert!(
                wanted.is_none_or(|it| instance["InstanceType"] == it.machine_type)
                    || effects.any(|effect| effect["group"] == group),
                "{id} of {group} is out of date, and the plan does not say so: {plan:#}"
            );
        }
    }
}

#[expect(clippy::print_stderr, reason = "a failure shows what led to it")]
fn holds(seed: u64) {
    let (rng, sandbox) = (&mut Rng::with_seed(seed), &Sandbox::new());
    eprintln!("KEDGER_SEED={seed}");
    let members = [3, rng.choice([1, 3]).unwrap()];
    let mut clusters = [(CLUSTER, members[0]), (NEIGHBOUR, members[1])].map(|(name, members)| {
        let mut cluster = Cluster {
            sandbox,
            name,
            spec: first_spec(rng, members),
            grown: BTreeSet::new(),
            has_unused_role: false,
            open_ports: BTreeSet::new(),
        };
        assert!(cluster.apply(cluster.spec.clone(), rng));
        cluster.play_members();
        cluster
    });
    let (mut steps, mut snapshot) = (STEPS, sandbox.snapshot());
    rng.shuffle(&mut steps);
    for step in steps {
        rng.shuffle(&mut clusters);
        let [cluster, other] = &mut clusters;
        eprintln!("{}: {step:?}", cluster.name);
        let before = other.part_of(&snapshot);
        cluster.take(step, rng);
        cluster.play_members();
        snapshot = sandbox.snapshot();
        assert_same(&before, &other.part_of(&snapshot));
        cluster.assert_matches_its_spec(&snapshot);
    }
    let [first, last] = &mut clusters;
    first.delete(rng);
    assert_same(&last.part_of(&snapshot), &last.part_of(&sandbox.snapshot()));
    last.delete(rng);
    let mut left = sandbox.snapshot();
    left["bucket"]
        .as_object_mut()
        .unwrap()
        .remove("kedger-state");
    assert_eq!(left, json!({"bucket": {}}));
}

#[test]
fn random_sequences_harm_nothing_else_and_leave_nothing_behind() {
    match (
        std::env::var("KEDGER_SEED"),
        std::env::var_os("KEDGER_SWEEP"),
    ) {
        (Ok(seed), _) => holds(seed.parse().expect("KEDGER_SEED is a number")),
        (_, Some(_)) => (0..40).for_each(holds),
        _ => (0..2).for_each(holds),
    }
}

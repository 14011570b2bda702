use super::*;
use crate::cluster::instance::Instance;
use crate::resources::Tags;
use crate::resources::compute::launch_template::LaunchTemplate;
use crate::resources::fixtures::{found, holder, inventory, with};

/// The names that go, then each that stays with its reason. What is named `wanted…` is in the spec.
fn sorted(live: &Inventory, holders: &[Holder]) -> Vec<String> {
    let removal = Removal::new(live, |it| !it.key.name.starts_with("wanted"), holders);
    let deleted = Vec::from_iter(removal.deleted.iter().map(|it| &*it.key.name));
    let kept = removal.kept.iter();
    let kept = kept.map(|it| format!("{}: {:?}", it.found.key.name, it.why).replace('"', ""));
    [deleted.join(" ")].into_iter().chain(kept).collect()
}

fn goes(lines: &[&str], holders: &[Holder]) -> String {
    sorted(&inventory(lines), holders).remove(0)
}

fn instance(line: &str, id: &str, volumes: &[&str]) -> Found {
    let instance = Instance {
        id: id.to_owned(),
        volumes: volumes.iter().map(|id| id.to_string()).collect(),
        ..Instance::default()
    };
    with(line, Instances::new(vec![instance]))
}

#[test]
fn only_what_is_ours_and_unwanted_goes() {
    let live = inventory(&[
        "queue ours",
        "queue wanted",
        "queue theirs foreign",
        "queue left released",
        "queue wanted-left released",
    ]);
    assert_eq!(sorted(&live, &[]), ["ours", "left: Released"]);
}

#[test]
fn what_is_released_keeps_all_that_it_needs_and_nothing_else() {
    let live = inventory(&[
        "vpc v",
        "vpc-cidr range part-of=v",
        "route-table t needs=v",
        "subnet a released needs=t,b",
        "subnet b released",
        "subnet other needs=t",
    ]);
    assert_eq!(
        sorted(&live, &[]),
        [
            "other",
            "v: NeededBy(route-table t)",
            "range: NeededBy(vpc v)",
            "t: NeededBy(subnet a)",
            "a: Released",
            "b: Released",
        ]
    );
}

#[test]
fn what_old_instances_use_stays_until_they_are_rolled() {
    let live = inventory(&[
        "iam-role r",
        "instance-profile p needs=r",
        "instances wanted needs=p",
        "subnet a",
        "instances leaving needs=a",
    ]);
    assert_eq!(
        sorted(&live, &[]),
        [
            "a leaving",
            "r: UntilRolled(wanted)",
            "p: UntilRolled(wanted)"
        ]
    );
}

#[test]
fn a_stranger_blocks_what_it_holds_and_all_behind_that() {
    let live = inventory(&[
        "vpc v",
        "route-table t needs=v",
        "subnet a needs=t,b",
        "subnet b",
        "subnet free",
        "subnet wanted",
    ]);
    let holders = [holder("x", &["a", "b", "wanted"]), holder("y", &["a"])];
    assert_eq!(
        sorted(&live, &holders),
        [
            "free",
            "v: BehindBlocked(route-table t)",
            "t: BehindBlocked(subnet a)",
            "a: Blocked([x, y])",
            "b: Blocked([x])",
        ]
    );
}

#[test]
fn only_the_clusters_own_holders_block_nothing() {
    let holders = [holder("x", &["a"])];
    assert_eq!(goes(&["subnet a", "pod-interface x"], &holders), "a x");
    assert_eq!(goes(&["subnet a", "pod-interface x doubted"], &holders), "");
    assert_eq!(
        goes(&["subnet a", "pod-interface x released"], &holders),
        ""
    );
    let live = [found("subnet a"), instance("instances n", "x", &[])];
    assert_eq!(sorted(&live.into_iter().collect(), &holders), ["a n"]);
}

#[test]
fn a_nat_gateway_stays_only_if_something_can_send_through_it() {
    let goes = |more: &[&str], holders: &[Holder]| {
        let way_out = [
            "subnet a needs=t",
            "route-table t needs=n",
            "nat-gateway n needs=ip",
            "elastic-ip ip",
        ];
        goes(&[&way_out, more].concat(), holders)
    };
    let silent = |id| Holder {
        may_send: false,
        ..holder("x", &[id])
    };
    assert_eq!(goes(&[], &[silent("a")]), "ip n");
    assert_eq!(goes(&[], &[silent("n")]), "t a");
    assert_eq!(goes(&[], &[holder("x", &["a"])]), "");
    assert_eq!(goes(&["instances wanted needs=a"], &[]), "");
    assert_eq!(goes(&["subnet b released needs=t"], &[]), "a");
}

#[test]
fn data_and_configuration_stay_with_what_cannot_do_without_them() {
    let goes = |user: &str| {
        let data = [
            "node-config web group=web",
            "node-config db group=db",
            "node-files files",
            "etcd-volume etcd",
            "queue q",
        ];
        goes(&[&data[..], &[user]].concat(), &[])
    };
    let group = "auto-scaling-group g released tag:kops.k8s.io/instancegroup=web";
    assert_eq!(goes(group), "q db etcd");
    assert_eq!(
        goes(&format!("{group} tag:k8s.io/role/control-plane=1")),
        "q db"
    );
    assert_eq!(goes("etcd-volume kept released"), "q db web etcd");
    assert_eq!(goes("bucket b released"), "q db web etcd");
    assert_eq!(goes("subnet s released"), "q db web files etcd");
}

#[test]
fn a_released_instance_keeps_its_volumes_and_a_template_its_key() {
    let template = LaunchTemplate {
        ssh_key: Some("used".to_owned()),
        ..LaunchTemplate::default()
    };
    let mut live = inventory(&[
        "ssh-key used",
        "ssh-key other",
        "queue used id=q",
        "data-volume attached",
        "data-volume loose",
    ]);
    live.extend([
        with("launch-template t released", template),
        instance("instances i released", "i", &["attached"]),
    ]);
    assert_eq!(sorted(&live, &[])[0], "other used loose");
    assert!(sorted(&live, &[]).contains(&"used: NeededBy(launch-template t)".to_owned()));
}

#[test]
fn a_group_with_a_released_member_is_not_deleted() {
    let goes = |member: &str| {
        let group = AutoScalingGroup {
            members: [("i".to_owned(), "InService".to_owned())].into(),
            ..AutoScalingGroup::default()
        };
        let live = [with("auto-scaling-group g", group), found(member)];
        sorted(&live.into_iter().collect(), &[]).remove(0)
    };
    assert_eq!(goes("instances i released"), "");
    assert_eq!(goes("instances i"), "g i");
    assert_eq!(goes("instances detached released"), "g");
}

#[test]
fn a_tag_that_another_cluster_needs_stays_on_a_borrowed_subnet() {
    let removal = |neighbour: &str| {
        let tags = [
            ("receipt", "elb"),
            ("kubernetes.io/role/elb", "1"),
            (neighbour, "shared"),
        ];
        let tags = Tags::from(tags.map(|(key, value)| (key.to_owned(), value.to_owned())));
        let subnet_tags = SubnetTags::found("c", "receipt", tags);
        let live = [with("subnet-tags s", subnet_tags)];
        let removal = Removal::new(&live.into_iter().collect(), |_| true, &[]);
        let going = removal.deleted[0].resource.fields().values();
        let reasons = Vec::from_iter(removal.kept.into_iter().map(|it| it.why));
        (going.join(" "), reasons)
    };
    assert_eq!(
        removal("kubernetes.io/cluster/c"),
        ("1 elb".to_owned(), vec![])
    );
    assert_eq!(
        removal("kubernetes.io/cluster/other"),
        ("elb".to_owned(), vec![Why::Lent])
    );
}

#[test]
fn each_blocker_is_named_once() {
    let both = ["x".to_owned(), "y".to_owned(), "z".to_owned()];
    let blocked = [("a".to_owned(), &both[..]), ("b".to_owned(), &both[..1])];
    assert_eq!(
        by_blocker(blocked.into_iter()),
        ["a, b: in use by x", "a: in use by y, z"]
    );
}

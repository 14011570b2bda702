//! One decision at a time. `simulation` runs whole rolls.

use super::*;
use crate::roll::examples::group_view;

/// Each case is groups, and the decision as `active groups: steps`.
#[track_caller]
fn check_with(adjust: impl Fn(&mut View), cases: &[(&str, &str)]) {
    for (groups, expected) in cases {
        let mut view = View {
            groups: groups.split(", ").map(group_view).collect(),
            etcd_members: groups.matches("cp").count(),
            parallel_groups: 1,
            critical_pods_are_up: true,
        };
        adjust(&mut view);
        let decision = decide(&view);
        let active = Vec::from_iter(decision.active.iter().map(|it| &*view.groups[*it].name));
        let steps = decision.steps.iter();
        let steps = steps.map(|step| format!(" {:?} {}", step.action, step.machine.id));
        let decided = format!("{}:{}", active.join(" "), Vec::from_iter(steps).join(","));
        assert_eq!(decided, *expected, "{groups}");
    }
}

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    check_with(|_| {}, cases);
}

#[test]
fn one_canary_goes_first() {
    check(&[
        ("a 3 2/2 o o o", "a: Detach a0"),
        ("a 3 0/2 o o o", "a: Drain a0"),
        ("a 3 2/2 oD o o", "a:"),
        ("a 3 2/2 oD o o n!", "a:"),
        ("a 3 2/2 oD o o n?", "a:"),
        ("a 3 0/2 od o o", "a:"),
        ("a 2 0/1 od o o", "a:"),
        // Its replacement was scaled in, so it is spare, and none is detached beside the drain.
        ("a 2 2/0 oD o o", "a: Drain a0"),
        ("a 2 1/0 oDd o o", "a:"),
        ("a 2 2/0 oDd o o", "a: Detach a1"),
    ]);
}

#[test]
fn after_the_canary_the_limits_are_used_in_full() {
    check(&[
        ("a 3 1/0 o oD o n", "a: Taint a0, Taint a2, Drain a1"),
        ("a 3 1/0 ot ot n", "a: Detach a0"),
        ("a 4 2/0 ot ot ot p", "a: Detach a0, Detach a1"),
        ("a 4 2/0 otD ot ot n n!", "a: Detach a1"),
        ("a 4 0/2 ot ot ot n", "a: Drain a0, Drain a1"),
        ("a 4 0/2 od ot ot n", "a: Drain a1"),
        ("a 4 0/2 ot ot n n!", "a: Drain a0"),
        ("a 4 1/1 ot ot ot n", "a: Drain a0, Detach a1"),
        ("a 4 0/3 ot n n n", "a: Drain a0"),
        // However many are spare, no more drain at once than the limits add up to.
        (
            "a 1 1/2 ot ot ot ot n",
            "a: Drain a0, Drain a1, Drain a2, Detach a3",
        ),
        ("a 1 0/2 od ot ot ot n", "a: Drain a1"),
    ]);
}

#[test]
fn what_was_begun_is_carried_on() {
    check(&[
        ("a 3 0/1 oc ox od", "a: Drain a0, Terminate a1"),
        ("a 2 1/0 o o oW", "a: Terminate a2"),
        ("cp 1 0/1 p!, a 3 1/0 oc ox o", "a: Drain a0, Terminate a1"),
    ]);
}

#[test]
fn machines_that_are_down_go_before_those_that_serve() {
    check(&[
        ("a 3 2/0 o o! o!", "a: Drain a1"),
        ("a 5 2/0 o o o o! o!", "a: Drain a3"),
        ("a 4 1/1 o! o! o! n", "a: Drain a0, Drain a1"),
        ("a 4 1/1 o! o! n! n", "a: Drain a0"),
        ("a 4 1/1 o! o! p! n", "a: Drain a0, Drain a1"),
        ("a 4 1/1 o! o! n", "a: Drain a0"),
        ("a 4 1/1 o! o! od n", "a: Drain a0"),
        ("a 5 1/1 o! o! od n", "a:"),
        ("a 2 1/0 o! oD! n!", "a: Drain a1"),
        ("a 2 1/0 o? o", "a: Detach a0"),
    ]);
}

#[test]
fn without_drains_a_group_is_tainted_and_surged() {
    check(&[
        ("a- 2 0/1 o ot", "a: Taint a0"),
        ("a- 2 1/0 o! o", "a: Taint a0, Taint a1, Detach a1"),
        ("a- 2 1/0 ot ot", "a: Detach a0"),
        ("a- 2 2/0 otD ot n", "a: Detach a1"),
        ("a- 2 1/0 otD ot n", ":"),
        ("a- 2 2/0 otD n n", ":"),
        ("a- 2 1/0 ot! oc", ":"),
        ("a- 1 0/1 oc otW", "a: Terminate a1"),
        ("cp- 1 0/1 o", "cp: Taint cp0"),
        ("cp- 1 0/1 ot", ":"),
    ]);
}

#[test]
fn groups_take_turns() {
    check(&[
        (
            "bastion 1 1/0 o, cp 1 0/1 o, a 1 1/0 o",
            "bastion: Detach bastion0",
        ),
        ("cp 1 0/1 o, a 1 1/0 o", "cp: Drain cp0"),
        ("a 1 1/0 o, b 1 1/0 o", "a: Detach a0"),
        ("a 1 1/0 o, b* 1 1/0 o", "b: Detach b0"),
        ("a 1 1/0 o, b 1 1/0 oD n!", "b:"),
        ("a 1 1/0 o, b 1 0/1 oc", "b: Drain b0"),
        ("a 1 1/0 o, b 1 1/0 ot", "a: Detach a0"),
        ("a* 1 1/0 n!, b 1 1/0 o", "a:"),
        ("a* 1 1/0, b 1 1/0 o", "a:"),
        ("a* 2 1/0 n p!, b 1 1/0 o", "b: Detach b0"),
        ("a 1 1/0 n!", ":"),
    ]);
    check_with(
        |view| view.parallel_groups = 3,
        &[
            (
                "a 1 1/0 o, b 1 1/0 o, c 1 1/0 o, d* 1 1/0 n!",
                "d a b: Detach a0, Detach b0",
            ),
            (
                "bastionA 1 1/0 o, bastionB 1 1/0 o",
                "bastionA: Detach bastionA0",
            ),
            ("bastion 1 1/0 o, a 1 1/0 o", "bastion: Detach bastion0"),
        ],
    );
}

#[test]
fn workers_wait_for_a_healthy_cluster_and_bastions_do_not() {
    check(&[
        ("cp 1 0/1 p?, a 1 1/0 o", "a:"),
        ("cp 1 0/1, a 1 1/0 o", "a:"),
        ("cp 1 0/1 p, a 1 1/0 o, b 1 1/0 p!", "a: Detach a0"),
        ("bastion 1 0/1 o, cp 1 0/1 p!", "bastion: Drain bastion0"),
    ]);
    check_with(
        |view| view.critical_pods_are_up = false,
        &[
            ("a 1 0/1 o", "a:"),
            ("a 1 1/0 o", "a: Detach a0"),
            ("a 1 0/1 o!", "a: Drain a0"),
            ("bastion 1 0/1 o", "bastion: Drain bastion0"),
            ("cp 1 0/1 o", "cp:"),
            ("cp 1 0/1 o?", "cp: Drain cp0"),
            ("cp 1 0/1 oc", "cp: Drain cp0"),
        ],
    );
}

/// Each case has one machine for each member.
#[track_caller]
fn check_members(cases: &[(&str, &str)]) {
    for (machines, expected) in cases {
        let groups = ('A'..).zip(machines.split(' '));
        let groups = groups.map(|(name, it)| {
            let turn = if it.starts_with('n') { "*" } else { "" };
            format!("cp{name}{turn} 1 0/1 {it}")
        });
        check(&[(&Vec::from_iter(groups).join(", "), expected)]);
    }
}

#[test]
fn the_member_that_etcd_needs_least_goes_first() {
    check_members(&[
        ("o o o", "cpA: Drain cpA0"),
        ("ot p p", "cpA: Drain cpA0"),
        ("ot oc o", "cpB: Drain cpB0"),
        ("o od o", "cpB:"),
        ("o ox o", "cpB: Terminate cpB0"),
        ("oc o? o", "cpB: Drain cpB0"),
        ("o o? o!", "cpC: Drain cpC0"),
    ]);
}

#[test]
fn a_member_waits_for_the_others() {
    check_members(&[
        ("n! o o", "cpA:"),
        ("n? o! o", "cpA:"),
        ("n o o", "cpB: Drain cpB0"),
        ("ox p p", "cpA: Terminate cpA0"),
        ("ox p? p", "cpA:"),
        ("o? p? p", "cpA:"),
        ("ox pe p", "cpA:"),
        ("oe o? p", "cpA:"),
        ("o! o! p", "cpA:"),
        ("o! o! p p p", "cpA: Drain cpA0"),
        ("o! o! o! p p", "cpA:"),
    ]);
}

use super::*;
use crate::cluster::names;
use crate::roll::examples::*;

const CLUSTER_TAG: &str = "kubernetes.io/cluster/test.example.com";

/// A line for each target, and for each instance that is left alone.
fn chosen(scope: &Scope, survey: &Survey, upgrade: Option<&Version>) -> Result<Vec<String>> {
    let (targets, left) = choose(&manifest("{}"), CLUSTER_ID, scope, survey, upgrade, NOW)?;
    let targets = (targets.iter()).map(|(id, why)| format!("{id}: {}", why.join("; ")));
    Ok(targets.chain(left.iter().map(Error::to_string)).collect())
}

fn forced() -> Scope {
    Scope {
        force: true,
        ..Scope::default()
    }
}

#[test]
fn each_target_has_its_reason() {
    let mut group = workers(&["fresh", "stale", "aged", "asked", "cordoned", "surged", "t"]);
    // A run was killed between the tag and the detach.
    tag(&mut group.instances[0], names::DETACHED_TAG, "workers");
    group.instances[1].stale = vec!["image a -> b".to_owned()];
    group.instances[2].launched_at = "1900-01-01T00:00:00Z".parse().unwrap();
    surge(&mut group.instances[5]);
    let nodes = vec![
        annotated("asked", marks::NEEDS_UPDATE, ""),
        cordoned("cordoned"),
        tainted("t"),
    ];
    let survey = survey(vec![group], nodes);
    let lines = chosen(&Scope::default(), &survey, None).unwrap();
    assert!(lines[0].starts_with("aged: its certificates last until 19"));
    assert_eq!(
        lines[1..],
        [
            "asked: annotated kops.k8s.io/needs-update",
            "cordoned: cordoned by an unfinished roll",
            "stale: image a -> b",
            "surged: detached by an unfinished roll",
            "t: tainted by an unfinished roll",
        ]
    );
    let mut all = lines;
    all.insert(3, "fresh: --force".to_owned());
    assert_eq!(chosen(&forced(), &survey, None).unwrap(), all);
}

#[test]
fn not_even_force_takes_what_is_not_the_rolls() {
    let mut ours = workers(&[
        "ours", "standby", "by-hand", "shared", "mistyped", "foreign",
    ]);
    tag(&mut ours.instances[0], CLUSTER_TAG, "owned");
    ours.instances[1].lifecycle_state = Some("Standby".to_owned());
    ours.instances[2].lifecycle_state = None;
    tag(&mut ours.instances[3], CLUSTER_TAG, "shared");
    tag(&mut ours.instances[4], CLUSTER_TAG, "Shared");
    tag(&mut ours.instances[5], names::ID_TAG, "another");
    let groups = vec![masters(&["m"]), ours, group("gone", Role::Node, &["g"])];
    let survey = survey(groups, vec![node("theirs")]);
    let mut scope = forced();
    scope.roles = vec![Role::Node];
    assert_eq!(
        chosen(&scope, &survey, None).unwrap(),
        [
            "ours: --force".to_owned(),
            format!("shared is left alone: its {CLUSTER_TAG} tag is not `owned`"),
            format!("mistyped is left alone: its {CLUSTER_TAG} tag is not `owned`"),
            "foreign is left alone: its kedger.io/cluster-id tag is not this cluster's".to_owned(),
        ]
    );
    (scope.roles, scope.groups) = (Vec::new(), vec!["masters".to_owned()]);
    assert_eq!(chosen(&scope, &survey, None).unwrap(), ["m: --force"]);

    for (name, expected) in [
        ("ours", "ours: requested"),
        ("node-by-hand", "by-hand: requested"),
        ("standby", "standby is in state Standby in its"),
        ("shared", "shared is left alone"),
        ("node-theirs", "node node-theirs is unmanaged"),
        ("nobody", "nobody is no instance or node of"),
    ] {
        let mut scope = forced();
        scope.instance = single(name, true);
        match chosen(&scope, &survey, None) {
            Ok(lines) => assert_eq!(lines, [expected]),
            Err(error) => assert!(error.message().starts_with(expected), "{error}"),
        }
    }
}

#[test]
fn an_interrupted_removal_stops_a_roll() {
    let nodes = vec![annotated("a", "kedger.io/draining", "cordoned,retiring")];
    let error = chosen(&forced(), &survey(vec![workers(&["a"])], nodes), None).unwrap_err();
    assert!(error.message().contains("was interrupted"));
}

#[test]
fn workers_are_upgraded_only_by_a_roll_that_frees_them() {
    let (old, new) = (Version::new(1, 35, 0), Version::new(1, 36, 3));
    let mut groups = vec![masters(&["m"]), workers(&["w"])];
    for (group, launches) in groups.iter_mut().zip([&new, &old]) {
        group.launches = Some(launches.clone());
        tag(&mut group.instances[0], names::VERSION_TAG, "1.35.0");
    }
    let held = |group: usize, minor| is_held_back(&groups[group], &Version::new(1, minor, 0));
    assert_eq!(
        [held(0, 37), held(1, 35), held(1, 36)],
        [false, false, true]
    );
    let mut survey = survey(groups, Vec::new());
    assert_eq!(
        chosen(&Scope::default(), &survey, Some(&new)).unwrap(),
        ["w: Kubernetes version 1.35.0 -> 1.36.3"]
    );

    let (all, mut only_masters) = (request(), request());
    only_masters.scope.roles = vec![Role::ControlPlane];
    let targets = Targets::from([("m".to_owned(), Vec::new())]);
    for (settings, request, targets, expected) in [
        ("{}", &all, &targets, Some((&old, &new))),
        ("{}", &all, &Targets::new(), None),
        ("{}", &only_masters, &targets, None),
        ("{drainAndTerminate: false}", &all, &targets, None),
    ] {
        let found = upgrade(&manifest(settings), request, &survey.fleet, targets);
        assert_eq!(found, expected, "{settings} {targets:?}");
    }
    let member = &mut survey.fleet.groups[0].instances[0];
    tag(member, names::VERSION_TAG, "1.36.3");
    assert!(upgrade(&manifest("{}"), &all, &survey.fleet, &Targets::new()).is_some());
}

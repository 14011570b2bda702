//! The scripts' own decisions, under bash.

use super::*;

#[test]
fn a_node_is_named_as_the_cloud_controller_expects_in_every_region() {
    for (zone, domain) in [
        ("eu-west-1a", "eu-west-1.compute.internal"),
        ("us-east-1a", "ec2.internal"),
    ] {
        let subnets = json!({"subnets": [{"name": "a", "zone": zone, "type": "Public"}]});
        let disk = Disk::for_group("masters", subnets);
        let name = |dns_name: &str| {
            disk.run(
                &["lib/identity.sh"],
                &format!("name_of i-0abc 10.0.1.5 {dns_name}"),
            )
        };
        assert_eq!(
            name("ip-10-0-1-5.corp.example"),
            format!("ip-10-0-1-5.{domain}\n")
        );
        assert_eq!(name(&format!("i-0abc.{domain}")), "i-0abc\n");
    }
}

#[test]
fn old_backups_go_with_all_their_versions_but_the_newest_stays() {
    let expired = |backups: &[&str], drop_before: &str| {
        let lines: String = backups
            .iter()
            .map(|id| format!("backups/{id}.db.gz v1\nbackups/{id}.db.gz v2\n"))
            .collect();
        on_control_plane(
            &["lib/retention.sh"],
            &format!(
                "expired 20260309T000000Z {drop_before} <<END\nbackups/notes.txt v1\n{lines}END\n"
            ),
        )
    };
    let backups = [
        "20260101T000000Z-manual",
        "20260305T001500Z-scheduled",
        "20260305T003000Z-scheduled",
        "20260305T004000Z-manual",
        "20260309T001500Z-scheduled",
        "20260309T003000Z-scheduled",
    ];
    assert_eq!(
        expired(&backups, "20260201T000000Z"),
        "backups/20260101T000000Z-manual.db.gz v1\nbackups/20260101T000000Z-manual.db.gz v2\n\
         backups/20260305T003000Z-scheduled.db.gz v1\nbackups/20260305T003000Z-scheduled.db.gz v2\n"
    );
    let all_old = expired(&backups, "20270101T000000Z");
    assert_eq!(all_old.lines().count(), 10);
    assert!(!all_old.contains(backups[5]));
}

#[test]
fn defragmenting_stalls_one_member_at_a_time_and_only_while_all_are_healthy() {
    let defragmented = |wasteful: &str, falls_sick: &str| {
        on_control_plane(
            &["lib/space.sh"],
            &format!(
                r#"log() {{ :; }}
            other_endpoints() {{ echo b,c; }}
            etcd_ctl() {{
              case $* in
                'endpoint status'*)
                  [[ $ENDPOINTS =~ ^({wasteful})$ ]] && used=1 || used=900
                  echo '[{{"Status":{{"dbSize":1000,"dbSizeInUse":'$used'}}}}]' ;;
                'endpoint health --cluster') [[ -z ${{sick:-}} ]] ;;
                *defrag)
                  printf '(%s' "${{ENDPOINTS/https*/self}}"; sleep 0.05; printf ')'
                  [[ $ENDPOINTS != '{falls_sick}' ]] || sick=yes ;;
              esac
            }}
            defragment 500 all_healthy
            "#
            ),
        )
    };
    assert_eq!(defragmented(".*", ""), "(b)(c)(self)");
    assert_eq!(defragmented("c", ""), "(c)");
    assert_eq!(defragmented(".*", "b"), "(b)");
}

#[test]
fn replies_are_read_by_their_structure() {
    let reply = r#"<?xml version="1.0"?>
        <R xmlns="http://ec2.amazonaws.com/doc/2016-11-15/"><reservationSet><item><instancesSet><item>
          <networkInterfaceSet><item><privateIpAddress>10.9.9.9</privateIpAddress></item></networkInterfaceSet>
          <tagSet><item><value>a&amp;b</value><key>kops.k8s.io/instancegroup</key></item></tagSet>
          <privateIpAddress>10.0.0.1</privateIpAddress><privateDnsName/><instanceId>i-1</instanceId>
        </item></instancesSet></item></reservationSet></R>"#;
    let nodes = r#"[{"metadata": {"annotations": {"providerID": "no"}}, "spec": {}},
        {"spec": {"providerID": "a\nb"}}, {"spec": {"providerID": "aws:\/\/\/z\/i-1"}}]"#;
    let script = format!(
        "ec2() {{ echo '{reply}'; }}; instances
        json 'spec providerID?' <<<'{nodes}'
        json 'spec providerID' <<<'{nodes}' 2>/dev/null || echo missing
        s3() {{ echo '<ListBucketResult><Contents>'; }}; s3_list a 2>/dev/null || echo cut short"
    );
    assert_eq!(
        on_control_plane(&[], &script),
        "i-1|10.0.0.1||||a&b\n\n\"a\\nb\"\naws:///z/i-1\nmissing\ncut short\n"
    );
}

#[test]
fn every_page_of_versions_is_listed() {
    let script = "s3() {
          if [[ $1 != *key-marker=root%2Fa%3Ab*version-id-marker=1* ]]; then
            echo '<R><IsTruncated>true</IsTruncated><NextKeyMarker>root/a%3Ab</NextKeyMarker>
              <NextVersionIdMarker>1</NextVersionIdMarker>
              <Version><Key>root/a%3Ab</Key><IsLatest>true</IsLatest><VersionId>1</VersionId></Version></R>'
          else
            echo '<R><IsTruncated>false</IsTruncated>
              <DeleteMarker><Key>root/c</Key><IsLatest>true</IsLatest><VersionId>3</VersionId></DeleteMarker>
              <Version><Key>root/c</Key><IsLatest>false</IsLatest><VersionId>2</VersionId></Version></R>'
          fi
        }
        s3_list_versions ''";
    let listed = on_control_plane(&[], script);
    assert_eq!(listed, "a:b 1 latest\nc 2 earlier\nc 3 marker\n");
}

#[test]
fn etcd_may_fill_a_third_of_its_volume() {
    let script = "stat() { echo $((size << 30)); }; for size in 2 20 100; do quota; done";
    let quotas = on_control_plane(&["lib/etcd.sh"], script);
    assert_eq!(quotas, "2147483648\n7158278826\n8589934592\n");
}

#[test]
fn coredns_grows_with_the_cluster_and_keeps_a_number_set_by_hand() {
    let script = "leading() { :; }; kubectl() { seq $count; }
        system() { if [[ $1 == get ]]; then echo found 5; else json 'spec replicas' <<<$5; fi; }
        for count in 1 2 32 33 80 1000; do scale_coredns; done";
    assert_eq!(
        on_control_plane(&["bin/addons"], script),
        "1\n2\n2\n3\n63\n"
    );
}

#[test]
fn a_healthy_leader_defragments_once_an_hour() {
    let script = "RUN=$(mktemp -d); etcd_metric() { echo 1; }; report_alarms() { :; }; follow_order() { :; }
        all_healthy() { :; }; defragment() { echo -n done; }
        for age in 0 59 61; do keep_up; echo -n ,; touch -d \"$age minutes ago\" $RUN/defragmented; done
        keep_up; rm -r $RUN";
    assert_eq!(on_control_plane(&["bin/upkeep"], script), "done,,,done");
}

use super::*;

/// Part of a spec, and the field that its error names.
const REFUSED: &str = r#"
- [{networking: {cilium: {}, calico: {}}}, spec.networking]
- [{networking: {cilium: {version: 1.18.1}}}, cilium.version]
- [{networking: {cilium: {tunnel: disabled}}}, cilium.tunnel]
- [{networking: {cilium: {ipam: eni, tunnel: vxlan}}}, cilium.tunnel]
- [{networking: {cilium: {disableMasquerade: true}}}, disableMasquerade]
- [{networking: {cilium: {enableBPFMasquerade: true}}}, enableBPFMasquerade]
- [{networking: {cilium: {enableEncryption: true, nodeEncryption: true}}}, nodeEncryption]
- [{networking: {cilium: {enableL7Proxy: false, ingress: {enabled: true}}}}, enableL7Proxy]
- [{networking: {cilium: {clusterName: Upper}}}, clusterName]
- [{networking: {cilium: {clusterID: 3}}}, clusterID]
- [{networking: {cilium: {ipam: eni, clusterName: a, clusterID: 128}}}, clusterID]
- [{networking: {calico: {ipipMode: Always, vxlanMode: Always}}}, vxlanMode]
- [{networking: {calico: {ipipMode: Always, encapsulationMode: vxlan}}}, ipipMode]
- [{networking: {calico: {crossSubnet: true, awsSrcDstCheck: Enable}}}, awsSrcDstCheck]
- [{networking: {amazonvpc: {env: [{name: ADDITIONAL_ENI_TAGS, value: a=b}]}}}, ADDITIONAL_ENI_TAGS]
- [{kubeProxy: {enabled: false}}, kubeProxy.enabled]
- [{cloudControllerManager: {configureCloudRoutes: true}}, configureCloudRoutes]
- [{cloudControllerManager: {extraArgs: {--v: "4"}}}, extraArgs]
- [{cloudConfig: {elbSecurityGroup: "sg-1\nRoleARN = a"}}, elbSecurityGroup]
- [{clusterAutoscaler: {expander: "priority,price"}}, expander]
- [{clusterAutoscaler: {scaleDownUtilizationThreshold: "50"}}, scaleDownUtilizationThreshold]
- [{clusterAutoscaler: {scaleDownUnneededTime: 1d}}, scaleDownUnneededTime]
- [{clusterAutoscaler: {customPriorityExpanderConfig: {high: [a]}}}, customPriorityExpanderConfig.high]
- [{nodeTerminationHandler: {enableRebalanceMonitoring: true}}, enableRebalanceMonitoring]
- [{nodeTerminationHandler: {managedASGTag: "aws:mine"}}, managedASGTag]
- [{metricsServer: {image: "two words"}}, metricsServer.image]
- [{snapshotController: {enabled: true, installDefaultClass: true}, cloudConfig: {awsEBSCSIDriver: {enabled: false}}}, installDefaultClass]
- [{certManager: {enabled: true, hostedZoneIDs: [Z1]}}, hostedZoneIDs]
- [{podIdentityWebhook: {enabled: true}}, podIdentityWebhook.enabled]
- [{serviceAccountIssuerDiscovery: {enableAWSOIDCProvider: true}}, enableAWSOIDCProvider]
- [{serviceAccountIssuerDiscovery: {discoveryStore: "https://keys"}}, discoveryStore]
- [{serviceAccountIssuerDiscovery: {additionalAudiences: [""]}}, additionalAudiences]
- [{iam: {useServiceAccountExternalPermissions: true}}, useServiceAccountExternalPermissions]
- [{iam: {permissionsBoundary: "arn:aws:iam::123456789012:role/a"}}, permissionsBoundary]
- [{externalDns: {provider: dns-controller}}, externalDns.provider]
- [{externalDns: {watchIngress: true}}, spec.externalDns]
- [{externalDns: {provider: external-dns}, topology: {dns: {type: None}}}, externalDns.provider]
- [{networking: {flannel: {backend: udp}}}, flannel.backend]
- [{addonValues: {cillium: {}}}, addonValues.cillium]
- [{authentication: {kopeio: {}}}, kopeio]
- [{authentication: {aws: {backendMode: "CRD,Ldap"}}}, backendMode]
- [{authentication: {aws: {clusterID: "a b"}}}, clusterID]
- [{authentication: {aws: {}}, kubeAPIServer: {authenticationTokenWebhookConfigFile: /a}}, one token webhook]
- [{authentication: {aws: {backendMode: MountedFile, identityMappings: [{arn: "arn:aws:iam::123456789012:user/a", username: a}]}}}, backendMode]
- [{authentication: {aws: {identityMappings: [{arn: "arn:aws:iam::123456789012:role/*", username: a}]}}}, IAM user or role]
- [{authentication: {aws: {identityMappings: [{arn: "arn:aws:sts::123456789012:assumed-role/a/b", username: a}]}}}, IAM user or role]
- [{authentication: {aws: {identityMappings: [{arn: "arn:aws:iam::123456789012:user/a", username: "{{SessionName}}"}]}}}, no session name]
- [{authentication: {aws: {identityMappings: [{arn: "arn:aws:iam::123456789012:role/a", username: a, groups: ["{{Team}}"]}]}}}, not filled in]
- [{authentication: {aws: {identityMappings: [{arn: "arn:aws:iam::123456789012:role/a", username: a}, {arn: "arn:aws:iam::123456789012:role/x/A", username: b}]}}}, same identity]
"#;

/// The messages alone: an excerpt of the file would name every field.
fn refusal(cluster: Value) -> String {
    let outcome = load(cluster.clone(), json!({}), &[]).and_then(|it| catalogue_of(&it.manifest));
    let Err(error) = outcome else {
        panic!("{cluster} was accepted");
    };
    let lines = error.message().lines();
    lines.filter(|line| !line.contains('│')).collect()
}

#[track_caller]
fn assert_refused(cluster: Value, field: &str) {
    let refusal = refusal(cluster);
    assert!(refusal.contains(field), "{field} is not in {refusal}");
}

#[test]
fn settings_that_cannot_work_are_refused_by_field() {
    for (cluster, field) in cases::<(Value, String)>(REFUSED) {
        assert_refused(cluster, &field);
    }
}

#[test]
fn a_charts_fields_cannot_become_options_or_lines() {
    let chart = json!({"name": "mine", "repository": "oci://registry.example.com/charts", "version": "v1.0.0"});
    catalogue_of(&manifest(json!({"charts": [chart]}))).unwrap();
    for (field, text) in [
        ("name", "a.b"),
        ("name", &"a".repeat(54)),
        ("chart", "--help"),
        ("chart", "../a"),
        ("repository", "file:///etc"),
        ("repository", "https://user:password@example.com"),
        ("repository", "https://example.com\nend"),
        ("version", "^1.0"),
        ("sha256", "abc"),
        ("namespace", "a b"),
    ] {
        let chart = with(chart.clone(), json!({field: text}));
        let path = format!("spec.charts[0].{field}");
        assert_refused(json!({"charts": [chart]}), &path);
    }
    assert_refused(json!({"charts": [chart, chart]}), "spec.charts[1].name");
    let namesake = with(chart, json!({"name": "cilium"}));
    assert_refused(
        json!({"charts": [namesake]}),
        "a built-in add-on is called cilium",
    );
    assert_refused(
        json!({"addonValues": {"calico": {}}}),
        "calico is not installed",
    );
}

#[test]
fn a_service_accounts_role_must_be_possible() {
    const PATH: &str = "serviceAccountExternalPermissions";
    let account = json!({"name": "app", "namespace": "shop", "aws": {"policyARNs": ["arn:aws:iam::aws:policy/A"]}});
    let cluster = |accounts: Value| with(trusted_issuer(), json!({"iam": {PATH: accounts}}));
    for (change, field) in [
        (json!({"name": "*"}), "name"),
        (json!({"namespace": "a:b"}), "namespace"),
        (json!({"aws": {"policyARNs": []}}), "aws"),
        (json!({"aws": {"inlinePolicy": "{}"}}), "aws.inlinePolicy"),
    ] {
        let accounts = json!([with(account.clone(), change)]);
        assert_refused(cluster(accounts), &format!("{PATH}[0].{field}"));
    }
    assert_refused(
        cluster(json!([account, account])),
        &format!("{PATH}[1].name"),
    );
    assert_refused(json!({"iam": {PATH: [account]}}), "IAM does not trust");

    let loaded = load(cluster(json!([account])), json!({}), &[]).unwrap();
    let warnings = loaded.warnings.concat();
    assert!(warnings.contains("nothing hands these roles to pods"));
}

#[test]
fn settings_that_fall_short_are_warned_of() {
    for (cluster, text) in [
        (
            json!({"networking": {"cilium": {"enableEncryption": true}}}),
            "cilium-ipsec-keys",
        ),
        (
            json!({"cloudLabels": {"query": "a=b"}}),
            "will be missing from the volumes",
        ),
        (
            json!({"clusterAutoscaler": {"customPriorityExpanderConfig": {"1": ["a"]}}}),
            "no expander reads it",
        ),
    ] {
        let warnings = load(cluster, json!({}), &[]).unwrap().warnings.concat();
        assert!(warnings.contains(text), "{text} is not in {warnings}");
    }
}

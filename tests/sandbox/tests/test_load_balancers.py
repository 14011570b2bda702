from sandbox.tests.conftest import refused


def create_nlb(aws, **settings):
    assert aws.gateway
    settings = {"Name": "api", "Type": "network", "Subnets": aws.subnets} | settings
    return aws.elbv2.create_load_balancer(**settings)["LoadBalancers"][0]["LoadBalancerArn"]


def create_target_group(aws, port=443):
    made = aws.elbv2.create_target_group(Name="api", Protocol="TCP", Port=port, VpcId=aws.vpc)
    return made["TargetGroups"][0]["TargetGroupArn"]


def create_listener(aws, balancer, protocol="TCP"):
    actions = [{"Type": "forward", "TargetGroupArn": create_target_group(aws)}]
    return aws.elbv2.create_listener(
        LoadBalancerArn=balancer, Protocol=protocol, Port=443, DefaultActions=actions
    )["Listeners"][0]


def test_an_nlb_has_a_managed_interface_in_each_subnet(aws):
    group = aws.security_group()
    arn = create_nlb(aws, SecurityGroups=[group])
    filters = [{"Name": "description", "Values": [f"ELB net/api/{arn.rpartition('/')[2]}"]}]

    def interfaces():
        return aws.ec2.describe_network_interfaces(Filters=filters)["NetworkInterfaces"]

    assert [(i["SubnetId"], i["InterfaceType"], i["RequesterManaged"]) for i in interfaces()] == [
        (subnet, "network_load_balancer", True) for subnet in aws.subnets
    ]
    with refused("DependencyViolation"):
        aws.ec2.delete_security_group(GroupId=group)
    aws.elbv2.set_subnets(LoadBalancerArn=arn, Subnets=aws.subnets[:1])
    assert len(interfaces()) == 1
    aws.elbv2.delete_load_balancer(LoadBalancerArn=arn)
    assert interfaces() == []


def test_a_repeated_create_returns_the_first_unless_it_differs(aws):
    arn = create_nlb(aws)
    assert create_nlb(aws) == arn
    assert create_target_group(aws) == create_target_group(aws)
    listener = create_listener(aws, arn)
    assert create_listener(aws, arn)["ListenerArn"] == listener["ListenerArn"]
    assert "SslPolicy" not in listener

    with refused("DuplicateLoadBalancerName"):
        create_nlb(aws, Scheme="internal")
    with refused("DuplicateTargetGroupName"):
        create_target_group(aws, port=80)
    with refused("DuplicateListener"):
        create_listener(aws, arn, "UDP")


def test_a_listener_has_a_certificate_only_while_it_speaks_tls(aws):
    plain = create_listener(aws, create_nlb(aws))
    certificate = aws.iam.upload_server_certificate(
        ServerCertificateName="api", CertificateBody="x", PrivateKey="x"
    )["ServerCertificateMetadata"]["Arn"]

    def modify(**params):
        return aws.elbv2.modify_listener(ListenerArn=plain["ListenerArn"], **params)["Listeners"][0]

    secure = modify(Protocol="TLS", Certificates=[{"CertificateArn": certificate}])
    assert (secure["Protocol"], secure["Certificates"][0]["CertificateArn"]) == ("TLS", certificate)
    assert modify(Protocol="TCP") == plain


def test_what_an_nlb_refuses(aws):
    with refused("InvalidSubnet", "no internet gateway"):
        aws.elbv2.create_load_balancer(Name="api", Type="network", Subnets=aws.subnets)
    with refused("ValidationError"):
        create_nlb(aws, Name="api.example.com")
    with refused("InvalidConfigurationRequest"):
        aws.elbv2.set_security_groups(
            LoadBalancerArn=create_nlb(aws), SecurityGroups=[aws.security_group()]
        )


def test_a_target_group_is_free_once_its_balancer_is_gone(aws):
    arn = create_nlb(aws)
    create_listener(aws, arn)
    group = create_target_group(aws)
    attributes = aws.elbv2.describe_target_group_attributes(TargetGroupArn=group)["Attributes"]
    assert {"Key": "preserve_client_ip.enabled", "Value": "true"} in attributes
    with refused("ResourceInUse"):
        aws.elbv2.delete_target_group(TargetGroupArn=group)

    aws.elbv2.delete_load_balancer(LoadBalancerArn=arn)
    assert not aws.elbv2.describe_target_groups()["TargetGroups"][0]["LoadBalancerArns"]
    for _ in range(2):
        aws.elbv2.delete_target_group(TargetGroupArn=group)
    with refused("TargetGroupNotFound"):
        aws.elbv2.describe_tags(ResourceArns=[group])


def test_deregistering_twice_leaves_a_target_unused(aws):
    target = {"TargetGroupArn": create_target_group(aws), "Targets": [{"Id": aws.launch()}]}
    aws.elbv2.register_targets(**target)
    for _ in range(2):
        aws.elbv2.deregister_targets(**target)
    [health] = aws.elbv2.describe_target_health(**target)["TargetHealthDescriptions"]
    assert health["TargetHealth"]["State"] == "unused"


def test_a_health_check_can_become_https(aws):
    check = {
        "HealthCheckProtocol": "HTTPS",
        "HealthCheckPath": "/readyz",
        "Matcher": {"HttpCode": "200"},
    }
    aws.elbv2.modify_target_group(TargetGroupArn=create_target_group(aws), **check)
    assert aws.elbv2.describe_target_groups()["TargetGroups"][0].items() >= check.items()


def test_more_than_ten_tags(aws):
    arn = create_nlb(aws, Tags=[{"Key": f"k{n}", "Value": ""} for n in range(20)])
    aws.elbv2.add_tags(ResourceArns=[arn], Tags=[{"Key": "more", "Value": "1"}])
    assert len(aws.elbv2.describe_tags(ResourceArns=[arn])["TagDescriptions"][0]["Tags"]) == 21


def test_a_classic_balancer_holds_its_subnets(aws):
    aws.elb.create_load_balancer(
        LoadBalancerName="a1",
        Listeners=[{"Protocol": "TCP", "LoadBalancerPort": 80, "InstancePort": 30080}],
        Subnets=aws.subnets,
        Scheme="internal",
        Tags=[{"Key": "a", "Value": "b"}],
    )
    assert aws.snapshot()["classic-load-balancer"]["a1"]["Tags"] == {"a": "b"}
    with refused("DependencyViolation"):
        aws.ec2.delete_subnet(SubnetId=aws.subnets[0])
    aws.elb.delete_load_balancer(LoadBalancerName="a1")
    aws.ec2.delete_subnet(SubnetId=aws.subnets[0])

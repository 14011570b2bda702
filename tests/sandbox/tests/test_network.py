import pytest

from sandbox.tests.conftest import Aws, refused, tagged


def routes(aws, table):
    return aws.ec2.describe_route_tables(RouteTableIds=[table])["RouteTables"][0]["Routes"]


def new_table(aws):
    return aws.ec2.create_route_table(VpcId=aws.vpc)["RouteTable"]["RouteTableId"]


def test_a_subnet_keeps_its_hostname_type_and_takes_one_attribute_a_call(aws):
    change = {"SubnetId": aws.subnets[0], "PrivateDnsHostnameTypeOnLaunch": "resource-name"}
    with refused("InvalidParameterCombination"):
        aws.ec2.modify_subnet_attribute(**change, MapPublicIpOnLaunch={"Value": True})
    aws.ec2.modify_subnet_attribute(**change)

    [subnet] = aws.ec2.describe_subnets(SubnetIds=aws.subnets[:1])["Subnets"]
    assert subnet["PrivateDnsNameOptionsOnLaunch"]["HostnameType"] == "resource-name"
    assert not subnet["MapPublicIpOnLaunch"]


def test_ranges_lose_their_host_bits(aws):
    subnet = aws.ec2.create_subnet(VpcId=aws.vpc, CidrBlock="10.0.6.1/27")["Subnet"]
    assert subnet["CidrBlock"] == "10.0.6.0/27"


def test_a_secondary_range_stays_while_a_subnet_is_in_it(aws):
    block = aws.ec2.associate_vpc_cidr_block(VpcId=aws.vpc, CidrBlock="10.1.0.0/16")
    association = block["CidrBlockAssociation"]["AssociationId"]
    subnet = aws.ec2.create_subnet(VpcId=aws.vpc, CidrBlock="10.1.0.0/24")["Subnet"]["SubnetId"]
    with refused("InvalidCidrBlock.InUse"):
        aws.ec2.disassociate_vpc_cidr_block(AssociationId=association)
    aws.ec2.delete_subnet(SubnetId=subnet)
    aws.ec2.disassociate_vpc_cidr_block(AssociationId=association)
    assert len(aws.snapshot()["vpc"][aws.vpc]["CidrBlockAssociationSet"]) == 1


def test_a_network_comes_down_only_in_order_and_leaves_nothing(aws):
    ec2, group, table = aws.ec2, aws.security_group(), new_table(aws)
    nat, address = aws.nat_gateway()
    instance = aws.launch(SecurityGroupIds=[group], SubnetId=aws.subnets[1])
    ec2.associate_route_table(RouteTableId=table, SubnetId=aws.subnets[0])

    for blocked in (
        lambda: ec2.delete_subnet(SubnetId=aws.subnets[0]),
        lambda: ec2.delete_subnet(SubnetId=aws.subnets[1]),
        lambda: ec2.delete_security_group(GroupId=group),
        lambda: ec2.delete_route_table(RouteTableId=table),
        lambda: ec2.detach_internet_gateway(InternetGatewayId=aws.gateway, VpcId=aws.vpc),
        lambda: ec2.delete_vpc(VpcId=aws.vpc),
    ):
        with refused("DependencyViolation"):
            blocked()
    with refused("InvalidIPAddress.InUse"):
        ec2.release_address(AllocationId=address)

    ec2.terminate_instances(InstanceIds=[instance])
    ec2.delete_nat_gateway(NatGatewayId=nat)
    ec2.release_address(AllocationId=address)
    for subnet in aws.subnets:
        ec2.delete_subnet(SubnetId=subnet)
    ec2.delete_route_table(RouteTableId=table)
    ec2.detach_internet_gateway(InternetGatewayId=aws.gateway, VpcId=aws.vpc)
    ec2.delete_internet_gateway(InternetGatewayId=aws.gateway)
    with refused("DependencyViolation"):
        ec2.delete_vpc(VpcId=aws.vpc)
    ec2.delete_security_group(GroupId=group)
    ec2.delete_vpc(VpcId=aws.vpc)
    assert aws.snapshot() == {}
    assert aws.instance(instance)["State"]["Name"] == "terminated"


def test_a_route_to_a_deleted_gateway_is_a_black_hole_until_replaced(aws):
    (nat, _), table = aws.nat_gateway(), new_table(aws)
    default = {"RouteTableId": table, "DestinationCidrBlock": "0.0.0.0/0"}
    aws.ec2.create_route(**default, NatGatewayId=nat)
    with refused("RouteAlreadyExists"):
        aws.ec2.create_route(**default, GatewayId=aws.gateway)
    aws.ec2.delete_nat_gateway(NatGatewayId=nat)
    assert routes(aws, table)[1]["State"] == "blackhole"

    aws.ec2.replace_route(**default, GatewayId=aws.gateway)
    assert (routes(aws, table)[1]["State"], routes(aws, table)[1]["GatewayId"]) == (
        "active",
        aws.gateway,
    )


def test_a_subnet_has_one_route_table(aws):
    aws.ec2.associate_route_table(RouteTableId=new_table(aws), SubnetId=aws.subnets[0])
    with refused("Resource.AlreadyAssociated"):
        aws.ec2.associate_route_table(RouteTableId=new_table(aws), SubnetId=aws.subnets[0])


def test_an_endpoints_routes_follow_its_tables(aws):
    first, second = new_table(aws), new_table(aws)
    endpoint = aws.ec2.create_vpc_endpoint(
        VpcId=aws.vpc,
        ServiceName="com.amazonaws.eu-west-1.s3",
        RouteTableIds=[first],
        TagSpecifications=tagged("vpc-endpoint", a="b"),
    )["VpcEndpoint"]
    assert endpoint["Tags"] == [{"Key": "a", "Value": "b"}]
    endpoint = endpoint["VpcEndpointId"]
    aws.ec2.modify_vpc_endpoint(
        VpcEndpointId=endpoint, AddRouteTableIds=[second], RemoveRouteTableIds=[first]
    )
    assert [route["GatewayId"] for route in routes(aws, first)] == ["local"]
    assert [route["GatewayId"] for route in routes(aws, second)] == ["local", endpoint]
    assert routes(aws, second)[1]["DestinationPrefixListId"].startswith("pl-")

    assert aws.ec2.delete_vpc_endpoints(VpcEndpointIds=[endpoint])["Unsuccessful"] == []
    assert len(routes(aws, second)) == 1
    assert aws.ec2.delete_vpc_endpoints(VpcEndpointIds=[endpoint])["Unsuccessful"]


def test_a_nat_gateway_holds_a_managed_interface(aws):
    nat, address = aws.nat_gateway()
    [interface] = aws.ec2.describe_network_interfaces()["NetworkInterfaces"]
    assert (interface["InterfaceType"], interface["RequesterManaged"]) == ("nat_gateway", True)
    [details] = aws.ec2.describe_nat_gateways()["NatGateways"][0]["NatGatewayAddresses"]
    assert (details["AllocationId"], details["PrivateIp"]) == (address, "10.0.0.4")
    with refused("InvalidNetworkInterface.InUse"):
        aws.ec2.delete_network_interface(NetworkInterfaceId=interface["NetworkInterfaceId"])


def test_a_public_nat_gateway_fails_without_an_internet_gateway(aws):
    address = aws.ec2.allocate_address()["AllocationId"]
    aws.ec2.create_nat_gateway(SubnetId=aws.subnets[0], AllocationId=address)
    [gateway] = aws.ec2.describe_nat_gateways()["NatGateways"]
    assert (gateway["State"], gateway["FailureCode"]) == ("failed", "Gateway.NotAttached")


def test_rules_are_normalised_and_keep_their_descriptions(aws):
    group, other = aws.security_group(), aws.security_group("other")
    permission = {
        "IpProtocol": "4",
        "IpRanges": [{"CidrIp": "10.1.2.3/8"}],
        "Ipv6Ranges": [{"CidrIpv6": "2001:DB8::1/32"}],
        "UserIdGroupPairs": [{"GroupId": other, "Description": "peers"}],
    }
    rules = aws.ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=[permission])
    v4, v6, peers = rules["SecurityGroupRules"]
    assert (v4["CidrIpv4"], v4["FromPort"], v6["CidrIpv6"]) == ("10.0.0.0/8", -1, "2001:db8::/32")
    assert (peers["ReferencedGroupInfo"]["GroupId"], peers["Description"]) == (other, "peers")
    [described] = aws.ec2.describe_security_groups(GroupIds=[group])["SecurityGroups"]
    assert described["IpPermissions"][0]["UserIdGroupPairs"][0]["Description"] == "peers"

    with refused("InvalidPermission.Duplicate"):
        aws.ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=[permission])
    with refused("DependencyViolation"):
        aws.ec2.delete_security_group(GroupId=other)
    rule_ids = [peers["SecurityGroupRuleId"]]
    aws.ec2.revoke_security_group_ingress(GroupId=group, SecurityGroupRuleIds=rule_ids)
    aws.ec2.delete_security_group(GroupId=other)


def test_a_rule_can_be_modified_but_not_with_quotes(aws):
    group = aws.security_group()
    of_group = [{"Name": "group-id", "Values": [group]}]
    [rule] = aws.ec2.describe_security_group_rules(Filters=of_group)["SecurityGroupRules"]

    def describe_as(text):
        wanted = {"IpProtocol": "-1", "CidrIpv4": "0.0.0.0/0", "Description": text}
        update = {"SecurityGroupRuleId": rule["SecurityGroupRuleId"], "SecurityGroupRule": wanted}
        aws.ec2.modify_security_group_rules(GroupId=group, SecurityGroupRules=[update])

    with refused("InvalidParameterValue"):
        describe_as("the cluster's")
    describe_as("out")
    [rule] = aws.ec2.describe_security_group_rules(Filters=of_group)["SecurityGroupRules"]
    assert (rule["IsEgress"], rule["Description"]) == (True, "out")


def test_dhcp_options_are_tagged_and_outlive_their_vpc(aws):
    options = aws.ec2.create_dhcp_options(
        DhcpConfigurations=[{"Key": "domain-name", "Values": ["corp.example"]}],
        TagSpecifications=tagged("dhcp-options", a="b"),
    )["DhcpOptions"]["DhcpOptionsId"]
    aws.ec2.associate_dhcp_options(DhcpOptionsId=options, VpcId=aws.vpc)
    aws.ec2.delete_vpc(VpcId=aws.vpc)
    assert aws.snapshot()["dhcp-options"][options]["Tags"] == {"a": "b"}


@pytest.mark.parametrize(
    ("zone", "region", "partition"),
    [
        ("us-west-2-lax-1a", "us-west-2", "aws"),
        ("us-east-1-wl1-bos-wlz-1", "us-east-1", "aws"),
        ("cn-north-1a", "cn-north-1", "aws-cn"),
        ("us-gov-east-1a", "us-gov-east-1", "aws-us-gov"),
        ("us-isob-east-1a", "us-isob-east-1", "aws-iso-b"),
        ("eusc-de-east-1a", "eusc-de-east-1", "aws-eusc"),
    ],
)
def test_every_zone_form_can_run_an_instance(sandbox, zone, region, partition):
    aws = Aws(sandbox, region)
    assert aws.sts.get_caller_identity()["Arn"].startswith(f"arn:{partition}:iam::{aws.id}:")
    assert aws.ec2.describe_availability_zones(ZoneNames=[zone])["AvailabilityZones"]
    subnet = aws.ec2.create_subnet(VpcId=aws.vpc, CidrBlock="10.0.9.0/24", AvailabilityZone=zone)
    instance = aws.launch(SubnetId=subnet["Subnet"]["SubnetId"], IamInstanceProfile=aws.profile())
    assert aws.instance(instance)["Placement"]["AvailabilityZone"] == zone
    assert aws.snapshot()["role"]["nodes"]["Arn"].startswith(f"arn:{partition}:")

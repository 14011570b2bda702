import pytest

from sandbox.tests.conftest import policy, refused, tagged

LAUNCH_TAGS = [
    *tagged("instance", team="a"),
    *tagged("volume", team="a"),
    *tagged("network-interface", team="a"),
]


def strict(aws, *only, **more):
    aws.control("POST", "strict", {"only": only, "region": aws.region} | more)


def test_the_accounts_key_may_do_only_what_the_operators_policy_allows(aws):
    strict(aws, "operator_policy")
    assert aws.vpc
    with refused("UnauthorizedOperation", "ec2:CreateDhcpOptions"):
        aws.ec2.create_dhcp_options(DhcpConfigurations=[])


def test_a_balancer_needs_the_actions_that_depend_on_its_creation(aws):
    allowed = ["elasticloadbalancing:*", "ec2:Describe*", "iam:CreateServiceLinkedRole"]
    profile = aws.profile({"Effect": "Allow", "Action": allowed, "Resource": "*"})
    issue = {"instance": aws.launch(IamInstanceProfile=profile), "region": aws.region}
    key = aws.control("POST", "credentials", issue)
    client = aws.client("elbv2", key["AccessKeyId"], key["SecretAccessKey"], key["Token"])
    balancer = {"Name": "api", "Type": "network", "Scheme": "internal", "Subnets": aws.subnets}
    with refused("AccessDenied", "ec2:GetSecurityGroupsForVpc"):
        client.create_load_balancer(**balancer, SecurityGroups=[aws.security_group()])
    client.create_load_balancer(**balancer)


def test_the_accounts_metadata_tags_refuse_a_slash_unless_the_launch_turns_them_off(aws):
    strict(aws, "metadata_defaults")
    tags = tagged("instance", **{"k8s.io/role": "node"})
    with refused("InvalidParameterValue", "not a valid tag key"):
        aws.launch(TagSpecifications=tags)
    aws.launch(TagSpecifications=tags, MetadataOptions={"InstanceMetadataTags": "disabled"})


@pytest.mark.parametrize(("tags", "size"), [(LAUNCH_TAGS[:2], 0), (LAUNCH_TAGS, 1)])
def test_a_tag_policy_covers_all_that_a_launch_makes(aws, tags, size):
    aws.create_group(size=0, LaunchTemplate=aws.template(TagSpecifications=tags))
    strict(aws, "tag_policy", required_tags=["team"])
    aws.update_group(MinSize=1)
    assert len(aws.members()) == size
    with refused("UnauthorizedOperation", "service control policy"):
        aws.ec2.allocate_address(TagSpecifications=tagged("elastic-ip", Name="a"))


def test_a_group_cannot_launch_with_a_default_key_that_admits_only_the_account(aws):
    root = {"Principal": {"AWS": f"arn:aws:iam::{aws.id}:root"}}
    document = policy(root | {"Effect": "Allow", "Action": "kms:*", "Resource": "*"})
    key = aws.kms.create_key(Policy=document)["KeyMetadata"]["Arn"]
    aws.ec2.modify_ebs_default_kms_key_id(KmsKeyId=key)
    disk = {"DeviceName": "/dev/sda1", "Ebs": {"Encrypted": True}}
    aws.create_group(LaunchTemplate=aws.template(BlockDeviceMappings=[disk]))
    assert not aws.members()
    assert "InvalidKMSKey" in str(aws.autoscaling.describe_scaling_activities())


def test_a_locked_bucket_needs_a_checksum_and_keeps_its_versions(aws):
    aws.bucket()
    strict(aws, "locked_buckets")
    upload = {"service": "s3", "action": "PutObject", "region": aws.region}
    aws.control("POST", "call", upload | {"params": {"Bucket": "state", "Key": "k"}}, status=400)
    version = aws.s3.put_object(Bucket="state", Key="k", Body=b"x")["VersionId"]
    with refused("AccessDenied"):
        aws.s3.delete_object(Bucket="state", Key="k", VersionId=version)


def test_guarddutys_endpoint_holds_the_subnets(aws):
    strict(aws, "guardduty")
    aws.ec2.terminate_instances(InstanceIds=[aws.launch()])
    with refused("DependencyViolation"):
        aws.ec2.delete_subnet(SubnetId=aws.subnets[1])


def test_only_the_owner_adds_subnets_to_a_shared_vpc(aws):
    assert aws.vpc
    strict(aws, "shared_vpcs")
    with refused("UnauthorizedOperation"):
        assert aws.subnets

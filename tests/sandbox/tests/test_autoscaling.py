from sandbox.tests.conftest import refused

GROUP = {"AutoScalingGroupName": "g"}


def mixed(template, *types, **split):
    overrides = [{"InstanceType": kind} for kind in types]
    launch = {"LaunchTemplateSpecification": template, "Overrides": overrides}
    return {"LaunchTemplate": launch, "InstancesDistribution": split}


def test_bounds(aws):
    aws.create_group(size=2)
    for wrong in ({"MinSize": 6}, {"DesiredCapacity": 6}, {"MaxInstanceLifetime": 60}):
        with refused("ValidationError"):
            aws.update_group(**wrong)
    with refused("ValidationError", "min size"):
        aws.autoscaling.terminate_instance_in_auto_scaling_group(
            InstanceId=aws.members()[0], ShouldDecrementDesiredCapacity=True
        )
    aws.update_group(MinSize=0, MaxSize=1, MaxInstanceLifetime=86400)
    assert (len(aws.members()), aws.group()["MaxInstanceLifetime"]) == (1, 86400)
    aws.update_group(MaxInstanceLifetime=0)
    assert "MaxInstanceLifetime" not in aws.group()


def test_a_group_is_created_once_and_deleted_only_by_force(aws):
    template = aws.template()
    aws.create_group(LaunchTemplate=template)
    with refused("AlreadyExists"):
        aws.create_group(LaunchTemplate=template)
    with refused("ResourceInUse"):
        aws.autoscaling.delete_auto_scaling_group(**GROUP)
    aws.autoscaling.delete_auto_scaling_group(**GROUP, ForceDelete=True)
    assert not {"auto-scaling-group", "instance", "volume"} & aws.snapshot().keys()


def test_a_template_is_checked_when_a_group_takes_it(aws):
    with refused("ValidationError", "Invalid IAM Instance Profile name"):
        aws.create_group(LaunchTemplate=aws.template(IamInstanceProfile={"Name": "missing"}))
    with refused("ValidationError", "architecture"):
        aws.create_group(LaunchTemplate=aws.template("arm", InstanceType="m7g.large"))


def test_instances_spread_over_zones(aws):
    aws.create_group(size=4)
    assert sorted(m["AvailabilityZone"][-1] for m in aws.group()["Instances"]) == [*"aabb"]


def test_replacements_take_the_place_of_the_old_in_target_groups(aws):
    made = aws.elbv2.create_target_group(Name="api", Protocol="TCP", Port=443, VpcId=aws.vpc)
    arn = made["TargetGroups"][0]["TargetGroupArn"]
    aws.create_group(size=2, TargetGroupARNs=[arn])
    terminated, detached = aws.members()

    aws.ec2.terminate_instances(InstanceIds=[terminated])
    aws.autoscaling.detach_instances(
        **GROUP, InstanceIds=[detached], ShouldDecrementDesiredCapacity=False
    )

    health = aws.elbv2.describe_target_health(TargetGroupArn=arn)["TargetHealthDescriptions"]
    assert [item["Target"]["Id"] for item in health] == aws.members()
    assert len({*aws.members(), terminated, detached}) == 4
    instance = aws.snapshot()["instance"][detached]
    assert instance["State"]["Name"] == "running"
    assert "aws:autoscaling:groupName" not in instance["Tags"]


def test_a_detached_instance_can_come_back_within_the_maximum(aws):
    aws.create_group(MaxSize=1)
    instance = {**GROUP, "InstanceIds": aws.members()}
    aws.autoscaling.detach_instances(**instance, ShouldDecrementDesiredCapacity=False)
    with refused("ValidationError", "max size"):
        aws.autoscaling.attach_instances(**instance)
    aws.update_group(MaxSize=2)
    aws.autoscaling.attach_instances(**instance)
    assert (aws.group()["DesiredCapacity"], aws.members()[1:]) == (2, instance["InstanceIds"])


def test_a_suspended_launch_launches_nothing(aws):
    aws.create_group(size=0)
    aws.autoscaling.suspend_processes(**GROUP, ScalingProcesses=["Launch"])
    aws.update_group(MinSize=1)
    assert aws.members() == []
    aws.autoscaling.resume_processes(**GROUP)
    assert len(aws.members()) == 1


def test_a_mixed_policy_there_and_back(aws):
    template = aws.template()
    aws.create_group(size=0, LaunchTemplate=template)
    policy = mixed(template, "m6i.large", "m5.large", OnDemandPercentageAboveBaseCapacity=50)
    aws.update_group(MixedInstancesPolicy=policy, MinSize=3)

    assert "LaunchTemplate" not in aws.group()
    instances = [aws.instance(member) for member in aws.members()]
    assert {instance["InstanceType"] for instance in instances} == {"m6i.large"}
    assert [instance.get("InstanceLifecycle") for instance in instances] == [None, "spot", None]
    aws.update_group(LaunchTemplate=template)
    assert "MixedInstancesPolicy" not in aws.group()


def test_a_mixed_policy_refuses_a_spot_template(aws):
    template = aws.template(InstanceMarketOptions={"MarketType": "spot"})
    with refused("InvalidQueryParameter", "Spot"):
        aws.create_group(MixedInstancesPolicy=mixed(template, "m5.large"))


def test_requirements_choose_a_type(aws):
    policy = mixed(aws.template())
    bounds = {"VCpuCount": {"Min": 4, "Max": 4}, "MemoryMiB": {"Min": 16384}}
    policy["LaunchTemplate"]["Overrides"] = [{"InstanceRequirements": bounds}]
    aws.create_group(MixedInstancesPolicy=policy)
    assert aws.group()["Instances"][0]["InstanceType"].endswith(".xlarge")


def test_a_hook_holds_a_termination(aws):
    aws.create_group()
    hook = {**GROUP, "LifecycleHookName": "drain"}
    aws.autoscaling.put_lifecycle_hook(
        **hook, LifecycleTransition="autoscaling:EC2_INSTANCE_TERMINATING", HeartbeatTimeout=300
    )
    [described] = aws.autoscaling.describe_lifecycle_hooks(**GROUP)["LifecycleHooks"]
    assert "RoleARN" not in described
    [old] = aws.members()

    aws.autoscaling.terminate_instance_in_auto_scaling_group(
        InstanceId=old, ShouldDecrementDesiredCapacity=False
    )
    assert [m["LifecycleState"] for m in aws.group()["Instances"]] == [
        "Terminating:Wait",
        "InService",
    ]
    aws.autoscaling.complete_lifecycle_action(
        **hook, InstanceId=old, LifecycleActionResult="CONTINUE"
    )
    assert old not in aws.members()


def test_scaling_out_draws_on_the_warm_pool(aws):
    aws.create_group(MaxSize=2)
    aws.autoscaling.put_warm_pool(**GROUP)
    [warm] = aws.autoscaling.describe_warm_pool(**GROUP)["Instances"]
    assert aws.instance(warm["InstanceId"])["State"]["Name"] == "stopped"

    aws.autoscaling.set_desired_capacity(**GROUP, DesiredCapacity=2)
    assert aws.members()[1] == warm["InstanceId"]
    aws.autoscaling.delete_warm_pool(**GROUP)
    assert "WarmPoolConfiguration" not in aws.group()


def test_a_failed_launch_shows_in_the_activities_and_is_retried(aws):
    aws.faults(launch_error="We currently do not have sufficient capacity.")
    aws.create_group()
    aws.sandbox.call(aws.id, "autoscaling", "DescribeAutoScalingGroups", {}, aws.region)
    assert aws.members() == []
    [activity] = aws.autoscaling.describe_scaling_activities(**GROUP)["Activities"]
    assert (activity["StatusCode"], "sufficient" in activity["StatusMessage"]) == ("Failed", True)
    aws.faults()
    assert len(aws.members()) == 1


def test_groups_are_found_by_tag(aws):
    aws.create_group(size=0)
    tag = {"ResourceId": "g", "ResourceType": "auto-scaling-group", "Key": "a", "Value": "b"}
    aws.autoscaling.create_or_update_tags(Tags=[tag | {"PropagateAtLaunch": False}])

    def count(value):
        filters = [{"Name": "tag:a", "Values": [value]}]
        return len(
            aws.autoscaling.describe_auto_scaling_groups(Filters=filters)["AutoScalingGroups"]
        )

    assert (count("b"), count("c")) == (1, 0)
    aws.autoscaling.delete_tags(Tags=[tag])
    assert count("b") == 0

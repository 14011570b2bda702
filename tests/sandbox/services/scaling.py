"""What an auto scaling group does by itself: keep its size, spread out, and replace."""

import math
import uuid
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from sandbox.account import Region
from sandbox.model import AwsError, Json, now, tag_map
from sandbox.services import catalogue, images, instances, keys, launch_templates
from sandbox.services.resources import SUBNET

GROUP_TAG = "aws:autoscaling:groupName"
LAUNCHING = "autoscaling:EC2_INSTANCE_LAUNCHING"
TERMINATING = "autoscaling:EC2_INSTANCE_TERMINATING"


@dataclass
class Group:
    region: Region
    settings: Json
    """Fields of DescribeAutoScalingGroups, except for tags and instances."""
    tags: dict[str, Json] = field(default_factory=dict)
    members: dict[str, Json] = field(default_factory=dict)
    warm: dict[str, Json] = field(default_factory=dict)
    hooks: dict[str, Json] = field(default_factory=dict)
    activities: list[Json] = field(default_factory=list)
    _is_reconciling: bool = False

    @property
    def name(self) -> str:
        return self.settings["AutoScalingGroupName"]

    @property
    def active(self) -> list[Json]:
        return [m for m in self.members.values() if "Terminating" not in m["LifecycleState"]]

    def is_suspended(self, process: str) -> bool:
        return any(p["ProcessName"] == process for p in self.settings["SuspendedProcesses"])

    def record(self, description: str, failure: str | None = None) -> Json:
        activity = {
            "ActivityId": str(uuid.uuid4()),
            "AutoScalingGroupName": self.name,
            "Description": description,
            "Cause": "The group's instances differed from its desired capacity, or a user asked.",
            "StartTime": now(),
            "EndTime": now(),
            "Progress": 100,
            "StatusCode": "Failed" if failure else "Successful",
            "StatusMessage": failure,
        }
        self.activities.insert(0, activity)
        return activity

    def reconcile(self) -> None:
        # Launching and terminating notify us, which would start a second pass inside this one.
        if self._is_reconciling:
            return
        self._is_reconciling = True
        try:
            self._scale_in()
            self._scale_out()
            self._size_warm_pool()
        except AwsError as error:
            failure = f"{error.message} Launching EC2 instance failed."
            if not self.activities or self.activities[0]["StatusMessage"] != failure:
                self.record(f"Launching a new EC2 instance.  Status Reason: {failure}", failure)
        finally:
            self._is_reconciling = False
        if "Status" in self.settings and not self.members and not self.warm:
            self.region.groups.pop(self.name, None)

    def _scale_in(self) -> None:
        while len(self.active) > self.settings["DesiredCapacity"]:
            exposed = [member for member in self.active if not member["ProtectedFromScaleIn"]]
            if not exposed or self.is_suspended("Terminate"):
                break
            crowding = Counter(member["AvailabilityZone"] for member in self.active)
            self.retire(max(exposed, key=lambda member: crowding[member["AvailabilityZone"]]))

    def _scale_out(self) -> None:
        while len(self.active) < self.settings["DesiredCapacity"] and self._may_launch():
            member = self.warm.pop(next(iter(self.warm))) if self.warm else self._launch()
            self.members[member["InstanceId"]] = member | {"LifecycleState": "Pending"}
            instances.boot(self.region, self.region.instances[member["InstanceId"]])

    def _may_launch(self) -> bool:
        return not self.is_suspended("Launch")

    def _size_warm_pool(self) -> None:
        for instance_id in list(self.warm)[self._warm_target() :]:
            del self.warm[instance_id]
            instances.terminate(self.region, self.region.instances[instance_id])
        while len(self.warm) < self._warm_target() and self._may_launch():
            member = self._launch()
            state = self.settings["WarmPoolConfiguration"]["PoolState"]
            self.warm[member["InstanceId"]] = member | {"LifecycleState": f"Warmed:{state}"}
            instance = self.region.instances[member["InstanceId"]]
            instances.set_state(
                self.region, instance, "running" if state == "Running" else "stopped"
            )

    def _warm_target(self) -> int:
        if not (pool := self.settings.get("WarmPoolConfiguration")):
            return 0
        prepared = pool.get("MaxGroupPreparedCapacity", self.settings["MaxSize"])
        return max(pool["MinSize"], prepared - self.settings["DesiredCapacity"])

    def _launch(self) -> Json:
        region = self.region
        if region.faults.launch_error:
            raise AwsError("InsufficientInstanceCapacity", region.faults.launch_error)
        crowding = Counter(member["AvailabilityZone"] for member in self.active)
        subnets = sorted(
            subnets_of(region, self.settings),
            key=lambda s: (crowding[s.availability_zone], s.availability_zone, s.cidr),
        )
        offered = catalogue.offered_types(region.name)
        choices = [
            (s, *choice) for s in subnets for choice in launch_choices(region, self.settings)
        ]
        subnet, version, data = next(
            (c for c in choices if c[2].get("InstanceType") in offered[c[0].availability_zone]),
            choices[0],
        )
        if self._needs_spot():
            data = data | {"InstanceMarketOptions": {"MarketType": "spot"}}
        tags = self._instance_tags() | instances.template_tags(version)
        for mapping in data.get("BlockDeviceMappings", []):
            keys.check_scaling_may_use(region, mapping.get("Ebs", {}))
        instance = instances.create(region, data, subnet, tags)
        self.record(f"Launching a new EC2 instance: {instance.id}")
        return self._membership(instance) | {
            "LaunchTemplate": {
                "LaunchTemplateId": version["LaunchTemplateId"],
                "LaunchTemplateName": version["LaunchTemplateName"],
                "Version": str(version["VersionNumber"]),
            },
        }

    def _membership(self, instance: Any) -> Json:
        return {
            "InstanceId": instance.id,
            "InstanceType": instance.instance_type,
            "AvailabilityZone": instance.availability_zone,
            "HealthStatus": "Healthy",
            "ProtectedFromScaleIn": self.settings["NewInstancesProtectedFromScaleIn"],
        }

    def attach(self, instance: Any) -> None:
        """Adds a running instance. The group did not launch it, so it shows no template."""
        self.members[instance.id] = self._membership(instance)
        self.region.ec2.tags[instance.id] |= self._instance_tags()
        self.record(f"Attaching an existing EC2 instance: {instance.id}")
        self._pass_hooks(self.members[instance.id], "Pending:Wait", LAUNCHING)

    def _instance_tags(self) -> dict[str, str]:
        propagated = tag_map(tag for tag in self.tags.values() if tag["PropagateAtLaunch"])
        return propagated | {GROUP_TAG: self.name}

    def _needs_spot(self) -> bool:
        if not (policy := self.settings.get("MixedInstancesPolicy")):
            return False
        split, size = policy["InstancesDistribution"], len(self.active) + 1
        base = min(size, split["OnDemandBaseCapacity"])
        wanted = base + math.ceil(
            (size - base) * split["OnDemandPercentageAboveBaseCapacity"] / 100
        )
        running = (self.region.instances[member["InstanceId"]] for member in self.active)
        return sum(instance.lifecycle != "spot" for instance in running) >= wanted

    def retire(self, member: Json) -> Json:
        """Takes an instance out of service and, once any hook lets it, terminates it."""
        activity = self.record(f"Terminating EC2 instance: {member['InstanceId']}")
        self.set_registered(member["InstanceId"], False)
        self._pass_hooks(member, "Terminating:Wait", TERMINATING)
        return activity

    def _pass_hooks(self, member: Json, waiting: str, transition: str) -> None:
        def time_out() -> None:
            if member["LifecycleState"] == waiting and member["InstanceId"] in self.members:
                self.proceed(member, hook["DefaultResult"] if hook else "CONTINUE")

        hook = next(
            (h for h in self.hooks.values() if h["LifecycleTransition"] == transition), None
        )
        member["LifecycleState"] = waiting
        self.region.account.after(hook["HeartbeatTimeout"] * 1000 if hook else 0, time_out)

    def proceed(self, member: Json, result: str) -> None:
        """Ends an instance's wait on a lifecycle hook."""
        if member["LifecycleState"] == "Pending:Wait" and result == "CONTINUE":
            member["LifecycleState"] = "InService"
            self.set_registered(member["InstanceId"], True)
        else:
            member["LifecycleState"] = "Terminating"
            instances.terminate(self.region, self.region.instances[member["InstanceId"]])

    def set_registered(self, instance_id: str, is_registered: bool) -> None:
        if is_registered and self.is_suspended("AddToLoadBalancer"):
            return
        for arn in self.settings["TargetGroupARNs"]:
            if target_group := self.region.elbv2.target_groups.get(arn):
                target_group.targets.pop(instance_id, None)
                if is_registered:
                    target = {"Id": instance_id, "Port": target_group.port}
                    target_group.targets[instance_id] = target

    def notice(self, instance: Any) -> None:
        """Follows a change in the EC2 state of one of our instances."""
        member = self.members.get(instance.id)
        if instance.state == "terminated":
            self.members.pop(instance.id, None)
            self.warm.pop(instance.id, None)
        elif member and instance.state == "shutting-down":
            member["LifecycleState"] = "Terminating"
        elif member and instance.state == "running" and member["LifecycleState"] == "Pending":
            self._pass_hooks(member, "Pending:Wait", LAUNCHING)
        self.reconcile()


def subnets_of(region: Region, settings: Json) -> list[Any]:
    ids = settings["VPCZoneIdentifier"].split(",")
    return [SUBNET.get(region, subnet_id.strip()) for subnet_id in ids]


def launch_choices(region: Region, settings: Json) -> list[tuple[Json, Json]]:
    """Each template version and launch data that a group may use, the preferred one first."""
    mixed = settings.get("MixedInstancesPolicy", {}).get("LaunchTemplate", {})
    choices = []
    for override in mixed.get("Overrides") or [{}]:
        reference = (mixed | override).get("LaunchTemplateSpecification")
        reference = reference or settings["LaunchTemplate"]
        template = launch_templates.find(
            region, {"LaunchTemplateId": reference["LaunchTemplateId"]}
        )
        version = launch_templates.version_of(template, reference["Version"])
        data = version["LaunchTemplateData"]
        if requirements := override.get("InstanceRequirements"):
            architecture = images.get(region, data.get("ImageId", ""))["Architecture"]
            if not (types := catalogue.types_meeting(requirements, architecture)[:20]):
                raise AwsError("ValidationError", "No instance type meets the requirements.")
        else:
            types = [(data | override).get("InstanceType", "m1.small")]
        choices += [(version, data | {"InstanceType": kind}) for kind in types]
    return choices


def _follow_instance(region: Region, instance_id: str) -> None:
    instance = region.instances[instance_id]
    if instance.state in ("shutting-down", "terminated"):
        for target_group in region.elbv2.target_groups.values():
            target_group.targets.pop(instance_id, None)
    if group := region.groups.get(region.ec2.tags[instance_id].get(GROUP_TAG)):
        group.notice(instance)


instances.state_observers.append(_follow_instance)

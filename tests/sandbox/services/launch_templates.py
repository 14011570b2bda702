"""Launch templates. We keep them: moto mangles their versions, tags and user data."""

from copy import deepcopy

from sandbox import limits
from sandbox.account import Region
from sandbox.emulator import handles
from sandbox.model import AwsError, Call, Json, new_id, now, tag_map
from sandbox.services.filters import Filters
from sandbox.services.resources import TEMPLATE, requested_tags


def find(region: Region, reference: Json) -> Json:
    """The template that has the `LaunchTemplateId` or `LaunchTemplateName` in `reference`."""
    template_id, name = reference.get("LaunchTemplateId"), reference.get("LaunchTemplateName")
    if bool(template_id) == bool(name):
        code = "InvalidParameterCombination" if name else "MissingParameter"
        raise AwsError(code, "Specify either a launch template ID or a launch template name.")
    if template_id:
        return TEMPLATE.get(region, template_id)
    for template in region.templates.values():
        if template["LaunchTemplateName"] == name:
            return template
    message = f"The specified launch template, with template name {name}, does not exist."
    raise AwsError("InvalidLaunchTemplateName.NotFoundException", message)


def version_of(template: Json, version: str | None) -> Json:
    aliases = {"$Latest": "LatestVersionNumber", "$Default": "DefaultVersionNumber"}
    version = version or "$Default"
    number = str(template[aliases[version]]) if version in aliases else version
    if number not in template["Versions"]:
        message = f"Launch template version {version} does not exist."
        raise AwsError("InvalidLaunchTemplateId.VersionNotFound", message)
    is_default = int(number) == template["DefaultVersionNumber"]
    return template["Versions"][number] | {"DefaultVersion": is_default}


def _check_data(data: Json) -> None:
    limits.decode_user_data(data.get("UserData", ""))
    for specification in data.get("TagSpecifications", []):
        limits.check_ec2_tags(tag_map(specification.get("Tags", [])))
    if not 1 <= data.get("MetadataOptions", {}).get("HttpPutResponseHopLimit", 1) <= 64:
        raise AwsError("InvalidParameterValue", "The hop limit must be between 1 and 64")


def _add_version(call: Call, template: Json, data: Json) -> Json:
    template["VersionsMade"] = number = template["VersionsMade"] + 1
    template["LatestVersionNumber"] = number
    template["Versions"][str(number)] = call.pick("VersionDescription") | {
        "LaunchTemplateId": template["LaunchTemplateId"],
        "LaunchTemplateName": template["LaunchTemplateName"],
        "VersionNumber": number,
        "CreateTime": now(),
        "CreatedBy": template["CreatedBy"],
        "LaunchTemplateData": deepcopy(data),
    }
    return version_of(template, str(number))


@TEMPLATE.finisher
def _finish_template(region: Region, template: Json, item: Json) -> None:
    del item["Versions"], item["VersionsMade"]


@handles("ec2", "CreateLaunchTemplate")
def create_template(call: Call) -> Json:
    region, name = call.region, call["LaunchTemplateName"]
    if any(other["LaunchTemplateName"] == name for other in region.templates.values()):
        message = "Launch template name already in use."
        raise AwsError("InvalidLaunchTemplateName.AlreadyExistsException", message)
    _check_data(call["LaunchTemplateData"])
    template_id = new_id("lt")
    template = region.templates[template_id] = {
        "LaunchTemplateId": template_id,
        "LaunchTemplateName": name,
        "CreateTime": now(),
        "CreatedBy": region.arn("iam", "root"),
        "DefaultVersionNumber": 1,
        "Versions": {},
        "VersionsMade": 0,
    }
    _add_version(call, template, call["LaunchTemplateData"])
    region.ec2.tags[template_id] = requested_tags(call, "launch-template")
    return {"LaunchTemplate": TEMPLATE.describe(region, template_id)}


@handles("ec2", "CreateLaunchTemplateVersion")
def create_version(call: Call) -> Json:
    template, data = find(call.region, call.params), call["LaunchTemplateData"]
    _check_data(data)
    if "SourceVersion" in call.params:
        data = version_of(template, call["SourceVersion"])["LaunchTemplateData"] | data
    return {"LaunchTemplateVersion": _add_version(call, template, data)}


@handles("ec2", "ModifyLaunchTemplate")
def modify_template(call: Call) -> Json:
    template = find(call.region, call.params)
    version = version_of(template, call.get("DefaultVersion"))
    template["DefaultVersionNumber"] = version["VersionNumber"]
    return {"LaunchTemplate": TEMPLATE.describe(call.region, template["LaunchTemplateId"])}


@handles("ec2", "DeleteLaunchTemplate")
def delete_template(call: Call) -> Json:
    described = TEMPLATE.describe(call.region, find(call.region, call.params)["LaunchTemplateId"])
    del call.region.templates[described["LaunchTemplateId"]]
    return {"LaunchTemplate": described}


@handles("ec2", "DeleteLaunchTemplateVersions")
def delete_versions(call: Call) -> Json:
    template = find(call.region, call.params)
    if len(call["Versions"]) > 200:
        raise AwsError("InvalidParameterValue", "At most 200 versions can be deleted in a call")
    deleted, failed = [], []
    for number in call["Versions"]:
        item = template | {"VersionNumber": int(number)}
        if int(number) == template["DefaultVersionNumber"]:
            error = {"Code": "unexpectedError", "Message": "The default version cannot be deleted"}
            failed.append(item | {"ResponseError": error})
        elif template["Versions"].pop(number, None):
            deleted.append(item)
        else:
            failed.append(item | {"ResponseError": {"Code": "launchTemplateVersionDoesNotExist"}})
    template["LatestVersionNumber"] = max(map(int, template["Versions"]))
    return {
        "SuccessfullyDeletedLaunchTemplateVersions": deleted,
        "UnsuccessfullyDeletedLaunchTemplateVersions": failed,
    }


@handles("ec2", "DescribeLaunchTemplates")
def describe_templates(call: Call) -> Json:
    names = call.get("LaunchTemplateNames", [])
    for name in names:
        find(call.region, {"LaunchTemplateName": name})
    found = TEMPLATE.select(call)
    return {"LaunchTemplates": [t for t in found if not names or t["LaunchTemplateName"] in names]}


@handles("ec2", "DescribeLaunchTemplateVersions")
def describe_versions(call: Call) -> Json:
    wanted = call.get("Versions", [])
    if call.pick("LaunchTemplateId", "LaunchTemplateName"):
        templates = [find(call.region, call.params)]
    elif wanted and set(wanted) <= {"$Latest", "$Default"}:
        templates = list(call.region.templates.values())
    else:
        message = "Without a launch template, only $Latest and $Default can be described."
        raise AwsError("MissingParameter", message)
    low, high = int(call.get("MinVersion", 1)), int(call.get("MaxVersion", 2**31))
    versions = (
        version_of(template, version)
        for template in templates
        for version in wanted or reversed(template["Versions"])
    )
    in_range = (version for version in versions if low <= version["VersionNumber"] <= high)
    return {"LaunchTemplateVersions": Filters(call, "LaunchTemplateVersion").select(in_range)}

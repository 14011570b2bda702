"""SSH key pairs."""

import base64
import hashlib
from typing import Any

from sandbox.account import Region
from sandbox.emulator import handles, moto
from sandbox.model import AwsError, Call, Json
from sandbox.services.resources import KEY_PAIR


@KEY_PAIR.finisher
def _finish_key_pair(region: Region, pair: Any, item: Json) -> None:
    # AWS replaces the comment with the pair's name.
    algorithm, blob = pair.material_public.decode().split()[:2]
    item["PublicKey"] = f"{algorithm} {blob} {pair.key_name}\n"
    if pair.key_type == "ed25519":
        digest = hashlib.sha256(base64.b64decode(blob)).digest()
        item["KeyFingerprint"] = base64.b64encode(digest).decode()


@handles("ec2", "ImportKeyPair")
def import_key_pair(call: Call) -> Json:
    if len(call["KeyName"]) > 255 or not call["KeyName"].isascii():
        raise AwsError("InvalidParameterValue", "A key name has up to 255 ASCII characters")
    return KEY_PAIR.describe(call.region, moto(call)["KeyPairId"])


@handles("ec2", "DescribeKeyPairs")
def describe_key_pairs(call: Call) -> Json:
    names = call.get("KeyNames", [])
    for name in names:
        if name not in call.region.ec2.key_pairs:
            raise AwsError("InvalidKeyPair.NotFound", f"The key pair '{name}' does not exist")
    pairs = [pair for pair in KEY_PAIR.select(call) if not names or pair["KeyName"] in names]
    if not call.get("IncludePublicKey"):
        for pair in pairs:
            del pair["PublicKey"]
    return {"KeyPairs": pairs}


@handles("ec2", "DeleteKeyPair")
def delete_key_pair(call: Call) -> Json:
    name = call.get("KeyName") or KEY_PAIR.get(call.region, call["KeyPairId"]).key_name
    pair = call.region.ec2.key_pairs.pop(name, None)
    return {"Return": True, "KeyPairId": pair and pair.id}

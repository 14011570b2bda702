"""SQS."""

from sandbox.emulator import handles, moto
from sandbox.model import Call, Json


@handles("sqs", "ReceiveMessage")
def receive_message(call: Call) -> Json:
    """Answers at once, since a long poll would hold up every other call."""
    return moto(Call(call.region, "sqs", call.action, call.params | {"WaitTimeSeconds": 0}))

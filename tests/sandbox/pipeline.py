"""The path of one AWS request: identity, faults, permission, limits, the service, the log."""

import json
import time
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import sandbox.sts  # noqa: F401  (registers its handlers)
from sandbox import (
    access,
    consistency,
    constraints,
    limits,
    paging,
    permissions,
    presigned,
    strict,
    web_identity,
    wire,
)
from sandbox.account import DEFAULT_REGION, LOCK, Account, Cloud
from sandbox.audit import watch
from sandbox.faults import Faults
from sandbox.model import AwsError, Call, Json, Reply, Request, Session, to_json
from sandbox.services import iam, s3


@dataclass
class Outcome:
    """A reply, and what the server is to do with it once it has left the lock."""

    reply: Reply
    faults: Faults | None = None
    effect: str | None = None
    log_entry: Json | None = None


def serve(cloud: Cloud, request: Request) -> Outcome:
    start, request = time.time(), presigned.with_signature_in_headers(request)
    anonymous = wire.Scope("", DEFAULT_REGION, "s3")
    scope = wire.scope_of(request) or web_identity.scope_of(request) or anonymous
    with LOCK:
        try:
            account, session = access.identify(cloud, request, scope)
        except AwsError as error:
            return Outcome(wire.encode_error(scope.service, error))
        account.run_due_timers()
        faults = account.faults
        conditions = map(request.headers.get, ("if-match", "if-none-match", "range"))
        key = (scope, request.method, request.target, request.body, *conditions)
        if key in account.recording:
            entry, reply = account.recording[key]
            entry, effect = entry | {"replayed": True}, None
        else:
            entry = {"service": scope.service, "region": scope.region, "replayed": False}
            reply, effect = _handle(account, session, scope, request, entry, watch.watching)
            if faults.replay and not entry["write"] and not effect:
                account.recording[key] = (entry, reply)
        entry.update(start=start, end=time.time(), status=reply.status, error=reply.error)
        entry["fault"] = effect
        account.log.append(entry)
        return Outcome(reply, faults, effect, entry)


def serve_directly(account: Account, request: Request) -> Reply:
    """For a test's own calls, which meet no faults and stay out of the log."""
    scope = wire.scope_of(request)
    assert scope
    with LOCK:
        account.run_due_timers()
        faults, hidden = account.faults, account.hidden_until
        # A shortage of capacity is a fact about the zone, whoever causes the launch.
        account.faults, account.hidden_until = Faults(launch_error=faults.launch_error), {}
        try:
            return _handle(account, None, scope, request, {}, nullcontext)[0]
        finally:
            account.faults, account.hidden_until = faults, hidden


def _handle(
    account: Account,
    session: Session | None,
    scope: wire.Scope,
    request: Request,
    entry: Json,
    around: Callable[[Call], AbstractContextManager[object]],
) -> tuple[Reply, str | None]:
    entry.update(action="", params={}, write=False, iam_action="", dependent_actions=[], key=None)
    entry["principal"] = session.arn if session else None
    effect = None
    try:
        region = account.region(scope.region)
        if scope.service == "s3":
            call = s3.decode(request, region)
        else:
            call = wire.decode(request, region, scope.service)
        call.session = session
        entry.update(
            action=call.action,
            params=json.loads(to_json(call.params)),
            write=call.is_write,
            iam_action=permissions.iam_action(call),
            dependent_actions=permissions.dependent_actions(call),
            key=call.get("Key"),
        )
        effect = account.faults.effect_on(call)
        if effect == "hang":
            return Reply(0), effect
        if call.is_write:
            account.recording.clear()
        if session:
            access.check_signature(request, scope, session)
            access.authorize(call, session)
        if around is not nullcontext:
            strict.check(call)
        with around(call):
            if scope.service == "s3":
                params = s3.modelled_params(call)
                constraints.check(call, params)
                return s3.serve(call, params), effect
            constraints.check(call, call.params)
            limits.check(call)
            return wire.encode(call, paging.paged(call, _result)), effect
    except AwsError as error:
        return wire.encode_error(scope.service, error), effect
    except Exception as error:
        # A 500 would be retried for minutes, and hide the cause.
        traceback.print_exc()
        message = f"The sandbox failed on {scope.service}:{entry['action']}: {error!r}"
        return wire.encode_error(scope.service, AwsError("SandboxError", message, 400)), effect


def _result(call: Call) -> Json:
    if call.get("DryRun"):
        raise AwsError("DryRunOperation", "Request would have succeeded, but DryRun is set.", 412)
    if call.is_write:
        return _write_once(call)
    consistency.refuse_hidden(call)
    result = consistency.without_hidden(call, paging.everything(call))
    faults = call.region.faults
    if faults.reformat_policies and call.service == "iam":
        result = iam.with_reformatted_policies(result, faults.dice("policies"))
    if faults.shuffle and call.service != "route53":
        result = paging.shuffled(result, faults.dice(f"shuffle {call.action}"))
    return result


def _write_once(call: Call) -> Json:
    """Answers a repeated `ClientToken` with the first call's result."""
    tokens, token = call.region.account.client_tokens, call.get("ClientToken")
    key, params = (call.region.name, call.action, token), to_json(call.params)
    if token and len(token) > 64 and "LaunchTemplate" not in call.action:
        raise AwsError("InvalidParameterValue", "A client token has at most 64 characters")
    if key in tokens:
        if tokens[key][0] != params:
            message = f"The client token {token} was already used with other parameters"
            raise AwsError("IdempotentParameterMismatch", message)
        return tokens[key][1]
    consistency.refuse_hidden(call)
    result = paging.everything(call)
    consistency.hide_created(call, result)
    if token:
        tokens[key] = (params, result)
    return result

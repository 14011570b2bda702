"""Evaluates IAM policies: an explicit deny wins, and otherwise some statement must allow."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from sandbox.model import Json, as_list, unimplemented

_TOKEN = re.compile(r"\$\{[^}]*\}|.", re.DOTALL)


def allows(documents: Iterable[Json], action: str, resource: str, context: Json) -> bool:
    return effects(documents, action, resource, context) == {"Allow"}


def effects(documents: Iterable[Json], action: str, resource: str, context: Json) -> set[str]:
    """Those of the statements that apply."""
    known = {key.lower(): value for key, value in context.items() if value is not None}
    return {
        statement["Effect"]
        for document in documents
        for statement in as_list(document["Statement"])
        # Policies of the older version have no variables.
        if _applies(statement, action, resource, known, document.get("Version") == "2012-10-17")
    }


def _applies(statement: Json, action: str, resource: str, context: Json, expand: bool) -> bool:
    variables = context if expand else None

    def covers(field: str, matches: Callable[[str], bool]) -> bool:
        if field in statement:
            return any(map(matches, as_list(statement[field])))
        return not any(map(matches, as_list(statement[f"Not{field}"])))

    return (
        covers("Action", lambda pattern: _matches(pattern.lower(), action.lower(), None))
        and covers("Resource", lambda pattern: _matches(pattern, resource, variables))
        and all(
            _holds(operator, as_list(wanted), context.get(key.lower()), variables)
            for operator, tests in statement.get("Condition", {}).items()
            for key, wanted in tests.items()
        )
    )


def _matches(pattern: str, text: str, variables: Json | None, wildcards: bool = True) -> bool:
    parts = []
    for token in _TOKEN.findall(pattern):
        if token.startswith("${") and variables is not None:
            name = token[2:-1].lower()
            value = name if name in ("*", "?", "$") else variables.get(name)
            if not isinstance(value, str):
                return False
            parts.append(re.escape(value))
        elif wildcards and token in ("*", "?"):
            parts.append(".*" if token == "*" else ".")
        else:
            parts.append(re.escape(token))
    return re.fullmatch("".join(parts), text, re.DOTALL) is not None


def _holds(operator: str, wanted: list[Any], actual: Any, variables: Json | None) -> bool:
    quantifier, _, test = operator.rpartition(":")
    wanted = [str(value).lower() if isinstance(value, bool) else str(value) for value in wanted]
    if test == "Null":
        return str(actual is None).lower() in wanted
    negated = "Not" in test
    if actual is None:
        unquantified = negated and not quantifier
        return test.endswith("IfExists") or quantifier == "ForAllValues" or unquantified
    test = test.removesuffix("IfExists").replace("Not", "")

    def passes(value: str) -> bool:
        if test in ("Bool", "StringEqualsIgnoreCase"):
            return negated != (value.lower() in map(str.lower, wanted))
        if test not in ("StringEquals", "StringLike", "ArnEquals", "ArnLike"):
            raise unimplemented(f"the condition operator {operator}")
        wildcards = test != "StringEquals"
        return negated != any(_matches(w, value, variables, wildcards) for w in wanted)

    return (all if quantifier == "ForAllValues" else any)(map(passes, as_list(actual)))

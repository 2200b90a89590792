"""Decides from Neo4j's own plan and parser whether a query only reads the graph.

A read transaction refuses writes and nothing else: it would load a URL, list settings and end
other people's transactions.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from neo4j import Transaction
from neo4j.exceptions import ClientError

from catalog.errors import InvalidQuery

_EXPLAIN = "EXPLAIN\n"
_ONLY_READS = "Raw Cypher only reads the catalog, with clauses such as MATCH, WITH and RETURN."
_REFUSED_OPERATORS = {
    "LoadCSV": "loads a file or a URL",
    "ProcedureCall": "calls a procedure",
    "Show": "administers the database",
    "Terminate": "administers the database",
    "Transaction": "starts transactions of its own",
}
_POSITION = re.compile(r"\(line (\d+), column (\d+) \(offset: (\d+)\)\)")
_COMMENT = r"//[^\n]*|/\*.*?\*/"
_BLANK = re.compile(rf"(?:[\s;]|{_COMMENT})*+", re.DOTALL)
# A comment, a string or a quoted name is matched whole, so that a `$` inside it is passed over.
_PARAMETER = re.compile(
    rf"""{_COMMENT}|'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+"|`[^`]*`|\$(?:(\w+)|`([^`]+)`)""",
    re.DOTALL,
)


def parameter_names(query: str) -> set[str]:
    """For `RETURN $a, '$b' // $c`, return {"a"}."""
    return {plain or quoted for plain, quoted in _PARAMETER.findall(query)} - {""}


def _spelled(word: str) -> str:
    """Match a word as Cypher reads it: in any case, and with any letter as a Unicode escape."""
    return "".join(rf"(?:{c}|\\u+0*(?:{ord(c):x}|{ord(c.upper()):x}))" for c in word)


# `CALL {` and `CALL (` start a subquery, and no procedure's name can start that way.
_LOAD_OR_CALL = re.compile(
    rf"{_spelled('load')}|{_spelled('call')}(?![ \t\r\n]*[{{(])", re.IGNORECASE
)


def check(tx: Transaction, query: str, parameters: dict[str, Any]) -> None:
    """Raise InvalidQuery unless the query parses and only reads. Nothing of it is run."""
    if _BLANK.fullmatch(query):
        raise InvalidQuery("The query is empty. Write one, such as MATCH (m:Model) RETURN m.name.")
    try:
        summary = tx.run(_EXPLAIN + query, parameters).consume()
    except ClientError as error:
        if "TransactionTimedOut" in (error.code or ""):
            raise
        raise InvalidQuery(_POSITION.sub(_without_explain, error.message or "")) from None
    for operator in _operators(summary.plan or {}):
        for start, what in _REFUSED_OPERATORS.items():
            if operator.startswith(start):
                raise InvalidQuery(f"This query {what}. {_ONLY_READS}")
    if summary.query_type != "r" or not summary.plan:
        what = "administers the database" if summary.query_type == "s" else "writes"
        raise InvalidQuery(f"This query {what}. {_ONLY_READS}")
    _check_hidden_plans(tx, query, parameters)


def _check_hidden_plans(tx: Transaction, query: str, parameters: dict[str, Any]) -> None:
    """A subquery inside an expression, as in `[x IN xs | COUNT {…}]`, shows no operators.

    So the parser is asked: with LOAD and CALL misspelt, a query still parses if they were only in
    names, strings and comments, and does not if either was a clause.
    """
    misspelt = _LOAD_OR_CALL.sub(r"\g<0>_", query)
    if misspelt == query:
        return
    try:
        tx.run(_EXPLAIN + misspelt, parameters).consume()
    except ClientError:
        raise InvalidQuery(
            f"This query calls a procedure, or loads a file or a URL. {_ONLY_READS}"
        ) from None


def _operators(plan: Mapping[str, Any]) -> Iterator[str]:
    pending = [plan]
    while pending:
        operator = pending.pop()
        yield operator.get("operatorType", "")
        pending += operator.get("children", [])


def _without_explain(position: re.Match[str]) -> str:
    line, column, offset = map(int, position.groups())
    return f"(line {max(line - 1, 1)}, column {column} (offset: {max(offset - len(_EXPLAIN), 0)}))"

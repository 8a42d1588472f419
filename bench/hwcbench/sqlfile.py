"""Reads files of queries: the suites' own and the user's.

A comment of the form "-- NAME [SETTING=VALUE]..." just above a query names it and gives it
settings.  One of the form "-- parameters: $1 = '42', $2 = NULL", as in the server's log, gives it
values.  SET and RESET statements apply to the queries below them.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import webencodings  # type: ignore[import]

from .common import BenchError, Settings, undecodable

_TOKEN = re.compile(
    r"""(?P<space>\s+)
      | (?P<comment>--[^\n]*)
      | (?P<block>/\*)
      | (?P<quoted>[eE]'(?:[^'\\]|\\.|'')*' | '(?:[^']|'')*' | "(?:[^"]|"")*")
      | (?P<dollar>\$(?:[^\W\d]\w*)?\$)
      | (?P<parameter>\$[0-9]+\b)
      | (?P<unclosed>[eE]?'|")
      | (?P<psql>\\[^\n]*)
      | (?P<word>\w[\w$]*)
      | (?P<symbol>.)""",
    re.VERBOSE | re.DOTALL,
)
_NAME_COMMENT = re.compile(r"--\s*(?:name:\s*)?(\S*\w\S*)((?:\s+[\w.]+=\S+)*)\s*")
_PARAMETERS_COMMENT = re.compile(r"--\s*parameters:(.*)", re.IGNORECASE)
_VALUE = re.compile(r"\s*\$([0-9]+)\s*=\s*('(?:[^']|'')*'|NULL)\s*(?:,|$)", re.IGNORECASE)
_VALUES_EXAMPLE = "-- parameters: $1 = '42', $2 = NULL"
_QUERY_STARTS = {"select", "with", "values", "table", "("}
_WRITE_STARTS = {"insert", "update", "delete", "merge"}
_PSQL_DISPLAY_COMMAND = re.compile(r"\\(timing|x|a|t|echo|pset|set\s+ON_ERROR_STOP)\b")


@dataclass
class Query:
    name: str
    sql: str
    settings: Settings = field(default_factory=dict)
    setup: list[str] = field(default_factory=list)  # runs first, and is rolled back afterwards


@dataclass(frozen=True)
class _Token:
    kind: str
    text: str
    line: int


def read_queries(path: Path) -> list[Query]:
    queries = parse_queries(read_text(path), str(path))
    if not queries:
        raise BenchError(f"{path}: the file holds no query")
    return queries


def read_text(path: Path) -> str:
    """UTF-8, or the UTF-16 that a byte order mark announces."""
    try:
        text, _ = webencodings.decode(path.read_bytes(), "utf-8", errors="strict")
    except UnicodeDecodeError as error:
        raise undecodable(path, error) from None
    if "\0" in text:
        raise BenchError(f"{path}: holds zero bytes; save the file as UTF-8")
    return re.sub(r"\r\n?", "\n", text).rstrip("\x1a")


def parse_queries(text: str, source: str, *, may_write: bool = False) -> list[Query]:
    starts = _QUERY_STARTS | _WRITE_STARTS if may_write else _QUERY_STARTS
    queries: list[Query] = []
    setup: list[str] = []
    for comments, tokens in _statements(text, source):
        sql = "".join(token.text for token in tokens).strip()
        first = tokens[0]
        if first.text.lower() in ("set", "reset"):
            setup.append(sql)
        elif first.text.lower() in starts:
            name, settings = f"{Path(source).name}:{first.line}", {}
            value_lists = [m[1] for m in map(_PARAMETERS_COMMENT.fullmatch, comments) if m]
            others = [c for c in comments if not _PARAMETERS_COMMENT.fullmatch(c)]
            if others and (named := _NAME_COMMENT.fullmatch(others[-1])):
                name = named[1]
                settings = dict(pair.split("=", 1) for pair in named[2].split())
            texts = [sql]
            if any(token.kind == "parameter" for token in tokens):
                place = f"{source}:{first.line}"
                texts = [_with_values(tokens, values, place) for values in value_lists or [""]]
            queries += [Query(name, each, dict(settings), list(setup)) for each in texts]
        else:
            raise BenchError(
                f"{source}:{first.line}: only queries and SET can be timed, not {first.text!r}"
            )
    return queries


def _with_values(tokens: list[_Token], listed: str, place: str) -> str:
    """A quoted literal takes its type from its place, and also fits forms such as "date $1"."""
    if _VALUE.sub("", listed).strip():
        raise BenchError(f"{place}: write the values like this: {_VALUES_EXAMPLE}")
    values = {int(number): value for number, value in _VALUE.findall(listed)}
    used = {int(token.text[1:]) for token in tokens if token.kind == "parameter"}
    if missing := used - set(values):
        raise BenchError(
            f"{place}: ${min(missing)} has no value; above the query, write: {_VALUES_EXAMPLE}"
        )
    if extra := set(values) - used:
        raise BenchError(f"{place}: the query has no ${min(extra)}")

    def text_of(token: _Token) -> str:
        if token.kind != "parameter":
            return token.text
        value: str = values[int(token.text[1:])]
        # This form means the same whatever standard_conforming_strings is.
        return " E" + value.replace("\\", "\\\\") if "\\" in value else value

    return "".join(map(text_of, tokens)).strip()


def split_statements(text: str, source: str) -> list[str]:
    """Of any kind, without their comments."""
    return [
        "".join(" " if token.kind == "comment" else token.text for token in tokens).strip()
        for _, tokens in _statements(text, source)
    ]


def _statements(text: str, source: str) -> Iterator[tuple[list[str], list[_Token]]]:
    """Yields each statement's tokens with the comments above it."""
    comments: list[str] = []
    tokens: list[_Token] = []
    ended_on_line = 0
    for token in _tokens(text, source):
        if token.kind == "psql":
            if not _PSQL_DISPLAY_COMMAND.match(token.text):
                command = token.text.split()[0]
                raise BenchError(f"{source}:{token.line}: {command} works only in psql")
        elif token.text == ";":
            if tokens:
                yield comments, tokens
            comments, tokens, ended_on_line = [], [], token.line
        elif tokens or token.kind not in ("space", "comment"):
            tokens.append(token)
        elif token.kind == "comment" and token.line > ended_on_line:
            comments.append(token.text)
    if tokens:
        yield comments, tokens


def _tokens(text: str, source: str) -> Iterator[_Token]:
    position, line = 0, 1
    while match := _TOKEN.match(text, position):
        kind, end = str(match.lastgroup), match.end()
        if kind == "block":
            kind, end = "comment", _end_of_block_comment(text, position)
        elif kind == "dollar":
            closing = text.find(match[0], end)
            kind, end = "quoted", closing + len(match[0]) if closing >= 0 else -1
        if kind == "unclosed" or end < 0:
            raise BenchError(f"{source}:{line}: this {match[0]} is never closed")
        yield _Token(kind, text[position:end], line)
        line += text.count("\n", position, end)
        position = end


def _end_of_block_comment(text: str, start: int) -> int:
    depth = 0
    for mark in re.compile(r"/\*|\*/").finditer(text, start):
        depth += 1 if mark[0] == "/*" else -1
        if depth == 0:
            return mark.end()
    return -1


def split_ordering(sql: str) -> tuple[str, str, str]:
    """The query up to its outermost ORDER BY, that clause, and the LIMIT or FETCH after it."""
    parts = ["", "", ""]
    part = depth = 0
    for token in _tokens(sql, "query"):
        depth += (token.text == "(") - (token.text == ")")
        if depth == 0:
            part = {"order": 1, "limit": 2, "fetch": 2}.get(token.text.lower(), part)
        parts[part] += token.text
    return parts[0], parts[1], parts[2]


def order_by_keys(sql: str) -> list[str]:
    """The outermost ORDER BY's expressions, without their directions; empty if there is none."""
    words = []
    depth = 0
    for token in _tokens(sql, "query"):
        depth += token.text == "("
        if depth == 0 and token.kind not in ("space", "comment"):
            words.append(token.text.lower() if token.kind == "word" else token.text)
        depth -= token.text == ")"
        if depth == 0 and token.text == ")":
            words.append("()")

    starts = [i + 2 for i in range(len(words)) if words[i : i + 2] == ["order", "by"]]
    if not starts:
        return []
    keys = [""]
    for word in words[starts[0] :]:
        if word in ("limit", "offset", "fetch", "for"):
            break
        if word == ",":
            keys.append("")
        elif not (keys[-1] and word in ("asc", "desc", "nulls", "first", "last")):
            keys[-1] += word
    return keys


def fill_in(sql: str, variables: Mapping[str, float | str]) -> str:
    """Replaces psql-style :variables, so that the suites' files also run in psql."""
    return re.sub(r"(?<!:):([a-z_]+)", lambda m: str(variables.get(m[1], m[0])), sql)

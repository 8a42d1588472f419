"""Draws queries whose result SQL defines completely, over the tables of tables.py.

Every subquery in FROM has the tables' columns, so anything can stand anywhere.  A rough count of
rows goes along with each part, and keeps results and stock's nested loops small.  The first choice
of each draw is the simplest.
"""

import itertools
from typing import NamedTuple

from whole_queries.tables import COLUMNS, POISONED_C, Table

MAX_ROWS = 4000
MAX_PAIRS = 150_000

# Each condition between two relations comes with the share of the pairs that it lets through.
EQUALITIES = (
    ("{l}.id = {r}.id", 1 / 600),
    ("{l}.b = {r}.id", 1 / 600),
    ("{r}.b = {l}.id", 1 / 600),
    ("{l}.a = {r}.id", 1 / 100),
    ("{l}.id = {r}.a", 1 / 100),
    ("{l}.b = {r}.b", 1 / 600),
    ("{l}.a = {r}.a", 1 / 30),
    ("{l}.c = {r}.c", 1 / 6),
    ("{l}.k = {r}.k", 1 / 100),
    ("{l}.s = {r}.s", 1 / 50),
    ("{l}.d = {r}.d", 1 / 400),
    ("{l}.n = {r}.a", 1 / 1000),
    ("{l}.id + 1 = {r}.id", 1 / 600),
    ("{l}.a = {r}.a AND {l}.c = {r}.c", 1 / 150),
    ("coalesce({l}.b, 0) = {r}.b", 1 / 600),
)
INEQUALITIES = (
    ("{l}.id < {r}.id", 1 / 2),
    ("{r}.d <= {l}.d", 1 / 2),
    ("{l}.n > {r}.n", 1 / 2),
    ("{l}.k >= {r}.k", 1 / 2),
    ("{l}.s < {r}.s", 1 / 2),
    ("{l}.c <> {r}.c", 1),
    ("{l}.b BETWEEN {r}.b AND {r}.b + 3", 1 / 150),
    ("{r}.id BETWEEN {l}.a - 1 AND {l}.a + 1", 1 / 50),
    ("{l}.d >= {r}.d AND {l}.d < {r}.d + 7", 1 / 50),
    ("{r}.d <= {l}.d AND ({r}.c IS NULL OR {r}.d + {r}.c > {l}.d)", 1 / 20),
    ("({l}.a, {l}.b) > ({r}.a, {r}.b)", 1 / 2),
    ("{l}.a IS NOT DISTINCT FROM {r}.a", 1 / 25),
    ("{l}.s LIKE {r}.s || '%'", 1 / 25),
    ("{l}.id IN ({r}.a, {r}.b)", 1 / 100),
)
FILTERS = (
    "{t}.c < 3", "{t}.c = 1", "{t}.id < 30", "{t}.id = 7", "{t}.id > 0", "{t}.a IN (0, 1, 5, 20)",
    "{t}.b BETWEEN 10 AND 400", "{t}.b IS NOT NULL", "{t}.s LIKE 'w1%'", "{t}.n > 50.5",
    "{t}.d < date '2020-09-01'", "{t}.id % 3 = 0", "({t}.a IS NULL OR {t}.a > 4)", "{t}.z <> 0",
    "{t}.c IS DISTINCT FROM 2", f"{{t}}.c <> {POISONED_C}",
)  # fmt: skip
NUMBERS = ("{t}.id", "{t}.a", "{t}.b", "{t}.c", "{t}.a + {u}.c", "coalesce({t}.c, {u}.a)")

# Each raises an error on a poisoned row of t.
FALLIBLE_NUMBERS = (
    "60 / {t}.z",
    "{u}.a / {t}.z",
    "{t}.x::int + {u}.c",
    "({u}.n / {t}.z)::int",
    "({t}.c * 250000000 + {u}.c) % 50",
    "checked({t}.z) + {u}.c",
)
FUNCTIONS = """CREATE FUNCTION checked(z int) RETURNS int IMMUTABLE PARALLEL SAFE LANGUAGE plpgsql
    AS $$ BEGIN IF z = 0 THEN RAISE data_exception; END IF; RETURN z; END $$"""

AGGREGATES = (
    "count(*)", "sum({x})", "min({x})", "max({x})", "count({x})", "count(DISTINCT {x})",
    "round(avg({x}))", "coalesce(sum({x}), 0)", "max({x}) - min({x}) + count(*)",
    "count(*) FILTER (WHERE {x} > 2)", "sum({x}) / nullif(count(*), 0)",
)  # fmt: skip
ALL_COLUMNS = ", ".join(str(i + 1) for i in range(len(COLUMNS)))


class Query(NamedTuple):
    sql: str
    is_ordered: bool


class Scope(NamedTuple):
    """A FROM clause with its WHERE."""

    sql: str
    aliases: list
    rows: float


class Grammar:
    def __init__(self, rng, tables, scale, *, has_workers):
        self.rng = rng
        self.tables = list(tables)
        self.max_rows, self.max_pairs = MAX_ROWS * scale, MAX_PAIRS * scale
        self.numbers = itertools.count()
        self.may_fail = self.rng.randrange(3) > 0

        # With workers, chance decides which rows stock reaches, apart from those of the result.
        self.has_workers = has_workers
        self.may_fail_inside = self.may_fail and not has_workers

    def chance(self, one_in):
        return self.rng.randrange(one_in) == one_in - 1

    def pick(self, *choices):
        return choices[self.rng.randrange(len(choices))]

    def column(self, aliases, names=COLUMNS):
        return f"{self.pick(*aliases)}.{self.pick(*names)}"

    def number(self, aliases, *, is_result=False):
        t, u = self.pick(*aliases), self.pick(*aliases)
        if not (self.may_fail if is_result else self.may_fail_inside) or not self.chance(2):
            return self.pick(*NUMBERS).format(t=t, u=u)
        form = self.pick(*FALLIBLE_NUMBERS)
        return self.pick(form, form, f"CASE WHEN {{t}}.z <> 0 THEN {form} END").format(t=t, u=u)

    def aggregate(self, aliases, *, is_result=False):
        return self.pick(*AGGREGATES).format(x=self.number(aliases, is_result=is_result))

    def filter(self, aliases):
        if self.chance(3):
            # A scan's own filter fails in a pass over the table, but not in look-ups.
            named = self.pick([self.pick(*aliases)], aliases)
            return f"{self.number(named)} {self.pick('> 1', '< 25', '<> 2')}"
        return self.pick(*FILTERS).format(t=self.pick(*aliases))

    def link(self, left, right, pairs, *, needs_equality=False):
        """A condition between one of the left aliases and the right one, and the pairs it leaves."""

        def one_of(forms):
            form, share = self.pick(*forms)
            return form.format(l=self.pick(*left), r=right), share

        kind = (
            "equal"
            if needs_equality
            else self.pick(*["equal"] * 6, "range", "range", "or", "cross")
        )
        if kind == "or":
            arms = [one_of(EQUALITIES + INEQUALITIES[6:]) for _ in range(self.pick(2, 2, 3))]
            parts = [(f"({' OR '.join(sql for sql, _ in arms)})", sum(share for _, share in arms))]
        else:
            parts = (
                [one_of(EQUALITIES if kind == "equal" else INEQUALITIES)] if kind != "cross" else []
            )
        if self.chance(4):
            parts.append(one_of(INEQUALITIES[:6]))
        for _, share in parts:
            pairs *= share
        if pairs > self.max_rows:
            parts.append(one_of(EQUALITIES[:3]))
            pairs *= parts[-1][1]
        conditions = [sql for sql, _ in parts]
        if self.chance(4):
            conditions.insert(self.pick(len(conditions), 0), self.filter([right, self.pick(*left)]))
        return " AND ".join(conditions) or "true", pairs

    def source(self, depth, most_rows):
        if depth > 0 and self.chance(4):
            sql, rows = self.derived(depth - 1, most_rows)
            return Table(f"({sql})", rows)
        fitting = sorted(
            (t for t in self.tables if t.rows <= max(most_rows, 70)), key=lambda t: t.rows
        )
        return self.pick(*fitting, *fitting[1:], *fitting[2:], *fitting[2:], *fitting[-2:])

    def scope(self, count, depth, most_rows, outer=()):
        """Joins so many relations.  If there are outer aliases, it is correlated with them."""
        aliases = [f"r{next(self.numbers)}"]
        first = self.source(depth, most_rows)
        sql, rows = f"{first.name} {aliases[0]}", first.rows
        for _ in range(count - 1):
            alias, room = f"r{next(self.numbers)}", self.max_pairs / max(rows, 1)
            if depth > 0 and self.chance(7):
                inner, each = self.derived(0, room, aliases)
                kind = self.pick("JOIN", "LEFT JOIN")
                on = self.filter([alias, aliases[0]]) if self.chance(4) else "true"
                sql += f"\n{kind} LATERAL ({inner}) {alias} ON {on}"
                rows *= max(1, each)
            else:
                kind = self.pick(*["JOIN"] * 6, "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN")
                is_large = not outer and self.chance(3)
                right = self.source(depth, min(most_rows, room * (10 if is_large else 1)))
                needs_equality = is_large or kind == "FULL JOIN"
                on, pairs = self.link(
                    aliases, alias, rows * right.rows, needs_equality=needs_equality
                )
                sql += f"\n{kind} {right.name} {alias} ON {on}"
                rows = max(
                    pairs, rows / 2, right.rows if kind in ("RIGHT JOIN", "FULL JOIN") else 0
                )
            aliases.append(alias)

        conditions = [self.filter(aliases) for _ in range(self.pick(0, 0, 1, 1, 2))]
        if depth > 0 and self.chance(3):
            conditions.append(self.test(aliases, depth - 1, rows))
        if outer:
            correlation, share = self.link(outer, self.pick(*aliases), 1)
            conditions.insert(self.pick(0, len(conditions)), correlation)
            rows *= share
        return Scope(sql + f"\nWHERE {' AND '.join(conditions)}" * bool(conditions), aliases, rows)

    def derived(self, depth, most_rows, outer=()):
        """A SELECT with the tables' columns, and its number of rows."""
        kind = self.pick(
            "plain", "fenced", "grouped", "grouped", "union", "first", "distinct", "window"
        )
        if kind == "union":
            (a, rows), (b, more) = (self.derived(0, most_rows / 2, outer) for _ in range(2))
            return (
                f"({a}) {self.pick('UNION ALL', 'UNION ALL', 'UNION', 'EXCEPT')} ({b})",
                rows + more,
            )

        inner = self.scope(
            self.pick(1, 1, 2, 3) if depth else self.pick(1, 1, 2), depth, most_rows, outer
        )
        values = {name: self.column(inner.aliases, [name]) for name in COLUMNS}
        head, tail, rows = "", "", inner.rows
        if kind == "grouped":
            keys = self.pick(["id"], ["a"], ["b", "c"], ["k"], ["s", "c"], [])
            tail = f" GROUP BY {', '.join(values[key] for key in keys)}" * bool(keys)
            for name in (name for name in COLUMNS if name not in keys):
                values[name] = (
                    "(SELECT k FROM t0 LIMIT 0)" if name == "k" else f"min({values[name]})"
                )
            if "b" not in keys:
                values["b"] = f"({self.aggregate(inner.aliases)})::int8"
            rows = min(rows, 600 if keys else 1)
        elif kind == "window":
            function = self.pick("rank()", "count(*)", f"max({values['c']})")
            values["c"] = (
                f"({function} OVER (PARTITION BY {values['a']} ORDER BY {values['d']}) % 9)::int"
            )
        elif kind == "first":
            limit = self.pick(1, 3, 50)
            tail, rows = (
                f" ORDER BY {self.pick('d DESC', 'id', 'n')}, {ALL_COLUMNS} LIMIT {limit}",
                min(rows, limit),
            )
        elif kind == "distinct":
            head = "DISTINCT "
        else:
            tail = " OFFSET 0" * (kind == "fenced")
            if self.chance(3):
                values["a"] = f"({self.number(inner.aliases)})::int"
        if outer and rows > 5:
            tail += f" ORDER BY {ALL_COLUMNS} LIMIT 5" * (
                kind in ("distinct", "window") or not tail
            )
        outputs = ", ".join(f"{value} AS {name}" for name, value in values.items())
        return f"SELECT {head}{outputs} FROM {inner.sql}{tail}", rows

    def subquery(self, outer, depth, calls, *, is_correlated=True):
        most_rows = self.max_pairs / max(calls, 1)
        return self.scope(self.pick(1, 1, 1, 2), depth, most_rows, outer if is_correlated else ())

    def scalar(self, outer, depth, calls):
        kind = self.pick("aggregate", "aggregate", "aggregate", "first", "look-up", "array")
        if kind == "look-up" and self.may_fail_inside:
            # It finds two rows for a poisoned id.
            table = self.pick(
                *(t for t in self.tables if t.rows * calls <= 3 * self.max_pairs or t.rows < 99)
            )
            key = self.column(outer, ["id", "a", "b"])
            return f"(SELECT {self.number(['one'])} FROM {table.name} one WHERE one.id = {key})"
        inner = self.subquery(outer, depth, calls, is_correlated=not self.chance(6))
        if kind == "first":
            order = f"{self.column(inner.aliases, ['d', 'id', 'n'])} {self.pick('DESC', 'ASC')}"
            return f"(SELECT {self.number(inner.aliases)} FROM {inner.sql} ORDER BY {order}, 1 LIMIT 1)"
        if kind == "array":
            return f"(ARRAY(SELECT {self.number(inner.aliases)} FROM {inner.sql} ORDER BY 1))[2]"
        having = " HAVING count(*) > 1" * self.chance(8)
        return f"(SELECT {self.aggregate(inner.aliases)} FROM {inner.sql}{having})"

    def test(self, outer, depth, calls):
        """A condition with a subquery."""
        kind = self.pick("exists", "exists", "in", "in", "pair", "quantified", "scalar", "scalar")
        negation = self.pick("", "NOT ")
        if kind == "scalar":
            sql = f"{self.number(outer)} {self.pick('<', '>=', '=')} {self.scalar(outer, depth, calls)}"
        else:
            inner = self.subquery(
                outer, depth, calls, is_correlated=kind == "exists" or self.chance(3)
            )
            names = [self.pick("id", "a", "b", "k", "s", "d"), "c"][: 1 + (kind == "pair")]
            ours, theirs = (
                ", ".join(self.column(a, [n]) for n in names) for a in (outer, inner.aliases)
            )
            if kind == "exists":
                sql = f"{negation}EXISTS (SELECT FROM {inner.sql})"
            elif kind == "quantified":
                operator = self.pick("< ANY", ">= ALL", "<> ALL")
                sql = f"{self.number(outer)} {operator} (SELECT {self.number(inner.aliases)} FROM {inner.sql})"
            else:
                sql = f"({ours}) {negation}IN (SELECT {theirs} FROM {inner.sql})"
        form = self.pick(
            *["{0}"] * 4,
            "({1} OR {0})",
            "({0} OR {1})",
            "CASE WHEN {1} THEN {0} ELSE true END",
            "({0}) IS NOT FALSE",
        )
        return form.format(sql, self.filter(outer))

    def with_clause(self):
        parts = []
        for i in range(self.pick(0, 0, 0, 1, 1, 2)):
            sql, rows = self.derived(1, self.max_rows)
            parts.append(f"w{i} AS {self.pick('', 'MATERIALIZED ', 'NOT MATERIALIZED ')}({sql})")
            self.tables += [Table(f"w{i}", rows)] * 3
        return f"WITH {', '.join(parts)}\n" * bool(parts)

    def output(self, scope):
        kind = self.pick("column", "column", "column", "number", "number", "scalar", "test")
        if kind == "scalar":
            value = self.scalar(scope.aliases, 1, scope.rows)
            return self.pick(
                value, value, f"CASE WHEN {self.filter(scope.aliases)} THEN {value} END"
            )
        if kind == "test":
            return f"({self.test(scope.aliases, 1, scope.rows)})::int"
        if kind == "number":
            return self.number(scope.aliases, is_result=True)
        return self.column(scope.aliases)

    def look_ups(self):
        """A join whose filters fail unless the tables are reached through their indexes."""
        sql = f"{self.pick(*self.tables[1:4]).name} r"
        aliases = ["r"]
        for alias in ("u", "v", "w")[: self.pick(1, 2, 3)]:
            key = self.column(aliases, ["id", "a", "b"])
            test = self.pick(*FALLIBLE_NUMBERS).format(t=alias, u=alias)
            sql += f"\n{self.pick('JOIN', 'LEFT JOIN')} {self.pick(*self.tables[3:6]).name} {alias}"
            sql += f" ON {alias}.id = {key} AND {test} > 1"
            aliases.append(alias)
        return f"SELECT r.id, {self.column(aliases)} FROM {sql}\nWHERE {self.filter(['r'])}"

    def query(self):
        with_clause = self.with_clause()
        kind = self.pick(
            "rows", "rows", "groups", "groups", "total", "distinct", "scalars", "look-ups"
        )
        if kind == "look-ups" and self.may_fail_inside:
            return Query(self.look_ups(), False)
        if kind == "scalars":
            table = self.pick(*self.tables[2:])
            parts = [
                f"(SELECT {self.aggregate(['one'])} FROM {table.name} one WHERE {self.filter(['one'])})"
                for _ in range(self.pick(2, 3, 5))
            ]
            form = self.pick(
                "SELECT {}, {}", "SELECT * FROM {} p, {} q", "SELECT CASE WHEN {} > 9 THEN {} END"
            )
            return Query(
                with_clause + " UNION ALL ".join(map(form.format, parts, parts[1:])), False
            )

        scope = self.scope(self.pick(1, 2, 2, 3, 3, 4, 5, 6, 7), 2, self.max_rows)
        tail = ""
        if kind not in ("groups", "total"):
            outputs = [self.output(scope) for _ in range(self.pick(1, 2, 3))]
        else:
            keys = [
                self.column(scope.aliases) for _ in range(self.pick(1, 1, 2) * (kind == "groups"))
            ]
            outputs = keys + [
                self.aggregate(scope.aliases, is_result=True) for _ in range(self.pick(1, 2, 3))
            ]
            if self.chance(3):
                outputs.append(f"{self.pick('sum', 'avg')}({self.column(scope.aliases, ['n'])})")
            if keys:
                tail = " GROUP BY " + self.pick("{}", "{}", "{}", "ROLLUP ({})").format(
                    ", ".join(keys)
                )
                tail += " HAVING count(*) > 1" * self.chance(5)
        if is_ordered := self.chance(2):
            positions = ", ".join(
                f"{i + 1}{self.pick('', '', ' DESC')}" for i in range(len(outputs))
            )
            tail += f" ORDER BY {positions}"
            if self.chance(2) and not (self.has_workers and self.may_fail):
                tail += f" LIMIT {self.pick(1, 10, 100)}"
        head = f"{with_clause}SELECT {'DISTINCT ' * (kind == 'distinct')}{', '.join(outputs)}"
        return Query(f"{head}\nFROM {scope.sql}{tail}", is_ordered)

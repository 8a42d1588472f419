"""Draws statements over the tables of tables.sql.

Every relation, however it is derived, has the tables' columns and a unique "id".  So any rule can
take any relation as its input, no join multiplies rows, and "id" breaks every tie.
"""

import random
from dataclasses import dataclass

NARROW = ("id", "ref", "skew", "grp", "echo", "amount", "day", "tenant", "label")
LONG = ("body", "doc", "tags", "big")


@dataclass(frozen=True)
class Relation:
    sql: str
    rows: int  # at most
    has_long_values: bool = False
    indexed: tuple = ()

    @property
    def columns(self):
        return NARROW + LONG if self.has_long_values else NARROW


@dataclass(frozen=True)
class Statement:
    sql: str  # may be several commands, of which the last gives the answer
    explainable: str  # the part whose plan matters
    setup: str = ""  # runs before each run, in another connection
    ordered: bool = False
    any_rows: bool = False  # SQL does not say which rows it returns, only how many
    cold: bool = False  # also worth running on evicted tables


FACT = Relation("fact", 60000, indexed=("id", "ref", "grp"))
DIM = Relation("dim", 4000, indexed=("id",))
TOASTED = Relation("toasted", 15000, has_long_values=True, indexed=("id", "ref"))
PACKED = Relation("packed", 5000, has_long_values=True, indexed=("id",))
QUEUE = Relation("queue", 30000, indexed=("id", "ref", "grp"))
STALE = Relation("stale", 15000, indexed=("id", "ref"))
RAW = Relation("raw", 15000)
TINY = Relation("tiny", 5)
TABLES = [FACT, FACT, DIM, TOASTED, TOASTED, PACKED, QUEUE, QUEUE, STALE, RAW, TINY]

# In these forms, @ stands for a relation's alias and a dot, and {n} for a number from 1 to 99.
CONDITIONS = [
    "@id < {n}0",
    "@id < {n}00",
    "@id BETWEEN {n}00 AND {n}00 + 3000",
    "@id % {n} = 0",
    "@ref = {n}",
    "@ref < {n}",
    "@ref < {n}0",
    "@ref IN ({n}, {n}1, {n}2, 7)",
    "@grp = {n}",
    "@grp < {n}",
    "@grp IN (3, 11, {n})",
    "@grp = {n} AND @echo = {n}",
    "@grp <> @echo + @id / 59990",
    "@grp > @echo - (@id % 1000 = 0)::int",
    "@skew = 1",
    "@skew > {n}",
    "@amount > {n}0",
    "@amount IS NULL",
    "@day BETWEEN date '2020-01-01' + {n} AND date '2020-09-01' + {n}",
    "extract(dow FROM @day) = 3",
    "@tenant = 'tenant{n}'",
    "@tenant IN ('tenant{n}', 'tenant7')",
    "@label LIKE '{n}%'",
    "@label < '{n}'",
    "@label ~ '^[a-c].*{n}'",
    "CASE WHEN @grp = 0 THEN false ELSE 100 / @grp > 3 END",
]
LONG_CONDITIONS = [
    "@body = 'n/a'",
    "@body <> @label",
    "@body IN ('', 'n/a', '{n}')",
    "@body NOT IN ('', 'n/a')",
    "@body IS DISTINCT FROM 'n/a'",
    "@body IS NOT NULL",
    "@body LIKE '{n}%'",
    "@body > '{n}'",
    "starts_with(@body, '{n}')",
    "substr(@body, 1, 2) = '{n}'",
    "octet_length(@body) % 3 = 0",
    "@doc ->> 'status' = 's1'",
    "@doc ->> 'status' IN ('s1', 's2')",
    "(@doc ->> 'n')::int < {n}0",
    """@doc @> '{{"status": "s3"}}'""",
    "@doc ? 'n'",
    "{n} = ANY (@tags)",
    "@tags && ARRAY[{n}, 5]",
    "@tags[1] < {n}",
    "@big > {n}e502",
    "@big IN (0, {n})",
]
INDEX_CONDITIONS = {
    FACT: ["@id < {n}00", "@ref < {n}0", "@grp IN (3, {n})", "@day < date '2020-03-01' + {n}"],
    TOASTED: ["@ref < {n}0", "@doc ->> 'status' IN ('s1', 's2', 's{n}')"],
    QUEUE: ["@id < {n}00", "@id < 10000 + {n}00", "@ref < {n}0", "@grp < {n}"],
    STALE: ["@id > {n}00", "@ref < {n}0"],
}
CHEAP_CONDITIONS = ["@tenant = 'tenant{n}'", "@label LIKE '{n}%'", "@grp = {n}", "@skew > {n}"]
NUMBERS = [
    "@ref",
    "@grp",
    "@skew",
    "@amount",
    "@amount * @grp + {n}",
    "@id % {n}",
    "length(@tenant)",
    "coalesce(@amount, @ref)",
    "CASE @grp % 4 WHEN 0 THEN @ref WHEN 1 THEN @skew WHEN 2 THEN {n} END",
    "length(repeat(@label, CASE WHEN @id BETWEEN 3001 AND 3600 THEN 2000 ELSE 1 END))",
]
LONG_NUMBERS = [
    "length(@body)",
    "octet_length(@body)",
    "(@doc ->> 'n')::int",
    "length(@doc ->> 'text')",
    "cardinality(@tags)",
    "@tags[2]",
    "sign(@big)",
    "coalesce(@amount, length(@body))",
    "CASE WHEN @grp = {n} THEN length(@body) ELSE 0 END",
    "CASE @doc ->> 'status' WHEN 's1' THEN 1 WHEN 's2' THEN 2 WHEN 's3' THEN 3 ELSE 0 END",
    "CASE @body WHEN '' THEN 1 WHEN 'n/a' THEN 2 ELSE 0 END",
]
TEXTS = [
    "@tenant",
    "@label",
    "left(@label, 2)",
    "upper(@tenant) || @grp",
    "to_char(@day, 'YYYY-MM')",
    "repeat('a', 300) || @id",
]
LONG_TEXTS = [
    "@doc ->> 'status'",
    "substr(@body, 1, 3)",
    "left(@body, 2)",
    "nullif(@body, '')",
    "@body",
]
KEYS = ["@grp", "@ref", "@skew", "@tenant", "@day", "@label", "@id % 7"]
LONG_KEYS = ["@body", "@doc", "@tags", "@big", "@doc ->> 'status'"]
AGGREGATES = [
    "count(*)",
    "sum({number})",
    "avg({number})",
    "max({number})",
    "count({text})",
    "length(min({text}))",
    "count(DISTINCT {key})",
    "count({key})",
    "sum({number}) FILTER (WHERE {condition})",
    "cardinality(array_agg({text}))",
    "cardinality(array_agg(repeat(@label, 30)))",
    "length(string_agg({text}, ','))",
    "hashtext(string_agg(@tenant, ',' ORDER BY @id))",
    "jsonb_array_length(jsonb_agg(@label))",
    "percentile_disc(0.5) WITHIN GROUP (ORDER BY @ref)",
]
WINDOW_CALLS = [
    "row_number() OVER ({window})",
    "rank() OVER ({window})",
    "sum({number}) OVER ({window})",
    "lag({number}) OVER ({window})",
    "length(first_value({text}) OVER ({window}))",
    "max({number}) OVER ({window} ROWS BETWEEN 3 PRECEDING AND 1 FOLLOWING)",
    "count(*) OVER ()",
]


class Grammar:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.aliases = 0

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, share):
        return self.random.random() < share

    def alias(self):
        self.aliases += 1
        return f"t{self.aliases}"

    # Expressions

    def form(self, relation, alias, forms, long_forms=()):
        may_be_long = long_forms and relation.has_long_values
        chosen = long_forms if may_be_long and self.chance(0.55) else forms
        text = self.pick(*chosen).format(n=self.random.randint(1, 99))
        return qualify(text, alias)

    def number(self, relation, alias):
        return self.form(relation, alias, NUMBERS, LONG_NUMBERS)

    def text(self, relation, alias):
        return self.form(relation, alias, TEXTS, LONG_TEXTS)

    def key(self, relation, alias):
        return self.form(relation, alias, KEYS, LONG_KEYS)

    def condition(self, relation, alias):
        count = self.pick(1, 1, 1, 2, 2, 3)
        terms = [self.form(relation, alias, CONDITIONS, LONG_CONDITIONS) for _ in range(count)]
        return f"({self.pick(' AND ', ' AND ', ' AND ', ' OR ').join(terms)})"

    def where(self, relation, alias, share=0.6):
        return f" WHERE {self.condition(relation, alias)}" if self.chance(share) else ""

    def order(self, relation, alias):
        if self.chance(0.25):
            return f"ORDER BY {alias}.id"
        key = self.pick(self.key, self.key, self.number, self.text)(relation, alias)
        return f"ORDER BY {key}{self.pick('', ' DESC')}, {alias}.id"

    def call(self, forms, relation, alias):
        partition = f"PARTITION BY {self.key(relation, alias)} " if self.chance(0.7) else ""
        return qualify(self.pick(*forms), alias).format(
            number=self.number(relation, alias),
            text=self.text(relation, alias),
            key=self.key(relation, alias),
            condition=self.condition(relation, alias),
            window=partition + self.order(relation, alias),
        )

    # Subqueries

    def correlation(self, outer, outer_alias):
        """A table, its alias, and FROM and WHERE clauses that are cheap for each outer row."""
        cheap = (t for t in TABLES if t.indexed or t.rows * outer.rows <= 500_000)
        inner = self.pick(FACT, self.pick(*cheap))
        alias = self.alias()
        keys = [
            key
            for key in inner.indexed or ("id", "ref")
            if key != "grp" or outer.rows < 200  # it has hundreds of rows for each value
        ]
        key = self.pick(*keys, keys[-1])
        outer_key = self.pick("id", "ref", "skew") if key == "id" or outer.rows <= 6000 else "id"
        clauses = f"FROM {inner.sql} {alias} WHERE {alias}.{key} = {outer_alias}.{outer_key}"
        if self.chance(0.4):
            clauses += f" AND {self.condition(inner, alias)}"
        return inner, alias, clauses

    def scalar_subquery(self, outer, outer_alias):
        inner, alias, clauses = self.correlation(outer, outer_alias)
        number = self.number(inner, alias)
        subquery = self.pick(
            f"(SELECT {self.pick('sum', 'max', 'count')}({number}) {clauses})",
            f"(SELECT {number} {clauses} {self.order(inner, alias)} LIMIT 1)",
        )
        return self.pick(
            subquery,
            f"coalesce({outer_alias}.amount, {subquery})",
            f"CASE WHEN {self.condition(outer, outer_alias)} THEN {subquery} END",
            f"CASE WHEN {outer_alias}.id < 10 THEN {subquery} END",
        )

    def subquery_condition(self, outer, outer_alias):
        _, _, clauses = self.correlation(outer, outer_alias)
        other, alias = self.pick(*TABLES), self.alias()
        listed = f"(SELECT {alias}.ref FROM {other.sql} {alias}{self.where(other, alias, 0.8)})"
        first_will_do = (
            f"EXISTS (SELECT FROM fact {alias} WHERE {alias}.{self.pick('grp', 'echo')}"
            f" = {outer_alias}.grp % 5 + 1 AND {alias}.ref <> {outer_alias}.id)"
        )
        test = self.pick(
            f"EXISTS (SELECT {clauses})",
            f"NOT EXISTS (SELECT {clauses})",
            f"{outer_alias}.id {self.pick('IN', 'NOT IN')} {listed}",
            f"{self.scalar_subquery(outer, outer_alias)} > 20",
            first_will_do if outer.rows <= 15000 else f"{outer_alias}.skew IN {listed}",
        )
        guard = self.condition(outer, outer_alias)
        return self.pick(test, f"{guard} AND {test}", f"({guard} OR {test})")

    # Relations

    def relation(self, depth):
        if depth == 0:
            return self.pick(*TABLES)
        rule = self.pick(
            *(self.filtered, self.joined, self.joined, self.semi_joined, self.semi_joined),
            *(self.with_subquery, self.lateral, self.windowed, self.distinct_on, self.sorted),
            *(self.with_cte, self.union, self.regrouped, self.projected),
        )
        source, alias = self.relation(depth - 1), self.alias()
        sql, rows = rule(source, alias)
        return Relation(f"({sql})", rows, source.has_long_values)

    def select(self, source, alias, **replaced):
        """The source's columns, some of them replaced."""
        if not replaced:
            return f"SELECT {alias}.* FROM {source.sql} {alias}"
        columns = (
            f"{replaced[name]} AS {name}" if name in replaced else f"{alias}.{name}"
            for name in source.columns
        )
        return f"SELECT {', '.join(columns)} FROM {source.sql} {alias}"

    def filtered(self, source, alias):
        fence = self.pick("", " OFFSET 0")
        return self.select(source, alias) + self.where(source, alias, 1) + fence, source.rows

    def projected(self, source, alias):
        grows = f"repeat({alias}.label, CASE WHEN {alias}.id BETWEEN 3001 AND 3600 THEN 1500 END)"
        replaced = self.pick(
            {"amount": self.number(source, alias)},
            {"tenant": self.text(source, alias)},
            {"tenant": f"coalesce({grows}, {alias}.tenant)"},
        )
        return f"{self.select(source, alias, **replaced)} OFFSET 0", source.rows

    def joined(self, source, alias):
        other, name = self.relation(self.pick(0, 0, 0, 1)), self.alias()
        replaced = {"amount": self.number(other, name), "tenant": f"{name}.tenant"}
        kind, rows = self.pick("JOIN", "JOIN", "LEFT JOIN"), source.rows
        if kind == "JOIN" and self.chance(0.4):
            on = f"{name}.{self.pick('ref', 'skew')} = {alias}.id"
            replaced["id"], rows = f"{name}.id", other.rows
        else:
            on = f"{name}.id = {alias}.{self.pick('id', 'ref', 'skew')}"
            if source.has_long_values and other.has_long_values and self.chance(0.4):
                on += f" AND {name}.body {self.pick('=', '<>')} {alias}.body"
        if self.chance(0.4):
            on += f" AND {self.condition(other, name)}"
        join = f" {kind} {other.sql} {name} ON {on}"
        return self.select(source, alias, **replaced) + join + self.where(source, alias), rows

    def semi_joined(self, source, alias):
        condition = self.subquery_condition(source, alias)
        return f"{self.select(source, alias)} WHERE {condition}", source.rows

    def with_subquery(self, source, alias):
        select = self.select(source, alias, amount=self.scalar_subquery(source, alias))
        return select + self.where(source, alias), source.rows

    def lateral(self, source, alias):
        inner, name, clauses = self.correlation(source, alias)
        top = f"SELECT {self.number(inner, name)} AS x {clauses} {self.order(inner, name)} LIMIT 1"
        select = self.select(source, alias, amount=f"{name}.x")
        return f"{select}, LATERAL ({top}) {name}{self.where(source, alias)}", source.rows

    def windowed(self, source, alias):
        select = self.select(source, alias, amount=self.call(WINDOW_CALLS, source, alias))
        select += self.where(source, alias)
        return self.pick(select, f"SELECT * FROM ({select}) w WHERE amount <= 3"), source.rows

    def distinct_on(self, source, alias):
        key = self.key(source, alias)
        return (
            f"SELECT DISTINCT ON ({key}) {alias}.* FROM {source.sql} {alias}"
            f"{self.where(source, alias)} ORDER BY {key}, {alias}.id"
        ), source.rows

    def sorted(self, source, alias):
        select = self.select(source, alias) + self.where(source, alias)
        rows = self.pick(10, 150, 3000, source.rows)
        return f"{select} {self.order(source, alias)} LIMIT {rows}", min(rows, source.rows)

    def with_cte(self, source, alias):
        name = f"{alias}_cte"
        reader = self.pick(
            f"SELECT * FROM {name}",
            f"SELECT * FROM {name} WHERE ref > (SELECT avg(ref) FROM {name})",
            f"SELECT * FROM {name} WHERE id IN (SELECT skew FROM {name})",
        )
        body = self.select(source, alias) + self.where(source, alias)
        return f"WITH {name} AS MATERIALIZED ({body}) {reader}", source.rows

    def union(self, source, alias):
        other = self.pick(*(t for t in TABLES if t.has_long_values == source.has_long_values))
        name = self.alias()
        even = self.select(source, alias, id=f"{alias}.id * 2") + self.where(source, alias)
        odd = self.select(other, name, id=f"{name}.id * 2 + 1") + self.where(other, name)
        return f"{even} UNION ALL {odd}", source.rows + other.rows

    def regrouped(self, source, alias):
        other, name = self.pick(*TABLES), self.alias()
        totals = (
            f"SELECT {name}.ref, {self.call(AGGREGATES, other, name)} AS x"
            f" FROM {other.sql} {name}{self.where(other, name)} GROUP BY 1"
        )
        select = self.select(source, alias, amount=f"{name}.x")
        join = f" JOIN ({totals}) {name} ON {name}.ref = {alias}.id"
        return select + join + self.where(source, alias), min(source.rows, 4000)

    # Statements

    def statement(self):
        # Simple statements are cheap to try, and no other node's cost hides what they waste.
        if self.chance(0.45):
            scans = (self.long_scan, self.index_scan, self.subquery_scan)
            return self.pick(*scans, *scans, *scans, self.large_values)(self.alias())
        rule = self.pick(
            *(self.total, self.total, self.total, self.grouping, self.grouping, self.distinct),
            *(self.page, self.first_rows, self.cursor, self.select_into, self.insert),
        )
        return rule(self.relation(self.pick(0, 0, 0, 1, 1, 1, 1, 2)), self.alias())

    def source_clauses(self, source, alias):
        share = 0.9 if source in TABLES else 0.2
        return f"FROM {source.sql} {alias}{self.where(source, alias, share)}"

    def aggregates(self, source, alias):
        calls = [self.call(AGGREGATES, source, alias) for _ in range(self.pick(1, 1, 2))]
        return ", ".join(calls if source in TABLES else [*calls, f"sum({alias}.amount)"])

    def rows(self, source, alias):
        values = f"{alias}.id, {alias}.amount, {self.number(source, alias)} AS x"
        return f"SELECT {values} {self.source_clauses(source, alias)}"

    def long_scan(self, alias):
        table = self.pick(TOASTED, TOASTED, PACKED)
        terms = [self.form(table, alias, LONG_CONDITIONS)]
        if self.chance(0.5):
            cheap = self.form(table, alias, CHEAP_CONDITIONS)
            terms.insert(self.pick(0, 0, 1), cheap)
        result = self.pick("*", self.number(table, alias), self.text(table, alias))
        sql = f"SELECT count({result}) FROM {table.sql} {alias} WHERE {' AND '.join(terms)}"
        return Statement(sql, sql)

    def index_scan(self, alias):
        table = self.pick(*INDEX_CONDITIONS)
        condition = self.form(table, alias, INDEX_CONDITIONS[table])
        result = self.pick("count(*)", f"max({alias}.label)", f"sum({alias}.amount)")
        sql = f"SELECT {result} FROM {table.sql} {alias} WHERE {condition}"
        return Statement(sql, sql, cold=True)

    def subquery_scan(self, alias):
        table = self.pick(DIM, DIM, DIM, RAW, STALE, PACKED)
        if self.chance(0.6):
            total = f"sum({self.scalar_subquery(table, alias)})"
            sql = f"SELECT {total} FROM {table.sql} {alias}{self.where(table, alias, 0.4)}"
        else:
            condition = self.subquery_condition(table, alias)
            sql = f"SELECT count(*) FROM {table.sql} {alias} WHERE {condition}"
        return Statement(sql, sql)

    def large_values(self, alias):
        table = self.pick(RAW, STALE)
        times = self.pick("80", f"CASE WHEN {alias}.id BETWEEN 3001 AND 3600 THEN 1500 ELSE 1 END")
        fence = self.pick("", " OFFSET 0")
        values = f"SELECT grp, repeat(label, {times}) AS x FROM {table.sql} {alias}{fence}"
        size = self.pick("sum(length(x))", "cardinality(array_agg(x))", "length(string_agg(x, ''))")
        sql = f"SELECT {size} FROM ({values}) q{self.pick('', ' GROUP BY grp')}"
        return Statement(sql, sql)

    def total(self, source, alias):
        sql = f"SELECT {self.aggregates(source, alias)} {self.source_clauses(source, alias)}"
        return Statement(sql, sql, cold=source in TABLES)

    def grouping(self, source, alias):
        key = self.key(source, alias)
        groups = self.pick(key, key, f"{key}, {alias}.echo", f"ROLLUP ({key}, {alias}.echo)")
        clauses = f"{self.source_clauses(source, alias)} GROUP BY {groups}"
        sql = digest(f"SELECT {self.aggregates(source, alias)} {clauses}")
        return Statement(sql, sql)

    def distinct(self, source, alias):
        keys = f"{self.key(source, alias)}, {alias}.{self.pick('grp', 'id')}"
        select = f"SELECT DISTINCT {keys} {self.source_clauses(source, alias)}"
        sql = (
            f"SELECT count(*) FROM ({select}{self.pick('', ' LIMIT 20', ' ORDER BY 2 LIMIT 20')}) q"
        )
        return Statement(sql, sql)

    def page(self, source, alias):
        limit = self.pick("LIMIT 1", "LIMIT 20", "LIMIT 20 OFFSET 500", "LIMIT 2000")
        sql = f"{self.rows(source, alias)} {self.order(source, alias)} {limit}"
        return Statement(sql, sql, ordered=True)

    def first_rows(self, source, alias):
        sql = f"{self.rows(source, alias)} LIMIT {self.pick(1, 20, 500)}"
        return Statement(sql, sql, any_rows=True)

    def cursor(self, source, alias):
        order = self.pick("", f" {self.order(source, alias)}")
        declare = f"DECLARE c NO SCROLL CURSOR FOR {self.rows(source, alias)}{order}"
        sql = f"{declare}; FETCH {self.pick(1, 20, 500)} FROM c"
        return Statement(sql, declare, ordered=bool(order), any_rows=not order)

    def select_into(self, source, alias):
        """PL/pgSQL stops at the first row, and reuses a generic plan from the sixth turn on."""
        query = f"SELECT * FROM ({self.rows(source, alias)}) q WHERE id % 3 <>"
        turns = 30 if source in TABLES and not source.has_long_values else 2
        function = f"""
            CREATE OR REPLACE FUNCTION turns_with_a_row() RETURNS int LANGUAGE plpgsql AS $$
            DECLARE first record; hits int := 0;
            BEGIN
                FOR turn IN 1..{turns} LOOP
                    {query} turn % 3 INTO first;
                    hits := hits + found::int;
                END LOOP;
                RETURN hits;
            END $$"""
        return Statement("SELECT turns_with_a_row()", f"{query} 1", setup=function)

    def insert(self, source, alias):
        # The planner cannot tell how many rows the second kind of source has.
        new = self.pick(
            f"SELECT {alias}.id {self.source_clauses(source, alias)}",
            "SELECT x::int AS id FROM string_to_table("
            f"(SELECT string_agg({alias}.id::text, ',') FROM {source.sql} {alias}), ',') x OFFSET 0",
        )
        insert = (
            f"INSERT INTO ledger SELECT id, 0 FROM ({new}) new WHERE id < 20000"
            " AND NOT EXISTS (SELECT FROM ledger WHERE ledger.id = new.id)"
        )
        sql = f"{insert}; SELECT count(*), sum(id) FROM ledger WHERE ref + 0 = 0"
        return Statement(sql, insert, setup="CALL refill_ledger()")


def qualify(form, alias):
    return form.replace("@", f"{alias}.").replace(f"{alias}.>", "@>")


def digest(query):
    """Stands for a large result, whatever its order."""
    return f"SELECT count(*), sum(hashtext(q::text)) FROM ({query}) q"


def draw(seed, number):
    return Grammar(f"{seed}/{number}").statement()

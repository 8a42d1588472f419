"""An application's queries, with PostgreSQL's default settings, in a database with ICU."""

from .common import read_sql
from .dataset import schema_name, sql_dataset
from .measure import Staging
from .session import Session
from .sqlfile import fill_in, parse_queries
from .suite import DEFAULT_SETTINGS, NOT_SLOWER, Job, Suite, Target

_ROWS_AT_SCALE_1 = {
    "users": 200_000,
    "products": 20_000,
    "orders": 700_000,
    "order_items": 1_400_000,
    "events": 1_000_000,
    "metrics": 1_000_000,
    "subscriptions": 100_000,
}
_TARGETS = {
    "join.scd_fx": 100,
    "join.asof": 10,
    "join.range_mrr": 5,
    "join.or_identity": 3,
    "orm.count_all": 20,
    "orm.subquery_latest": 3,
    "rec.referrals": 4,
    "set.except": 4,
    "set.intersect": 4,
    "write.merge": 5,
    "write.update": 5,
}


def suite(session: Session) -> Suite:
    scale = session.options.scale
    rows = {table: round(count * scale) for table, count in _ROWS_AT_SCALE_1.items()}
    schema = schema_name("shop", scale)
    data = sql_dataset(
        schema, "shop/load.sql", {**rows, "scale": scale, "schema": schema}, "shop/changes.sql"
    )
    long_lists = {
        "order_ids": ",".join(str(1 + i * 7919 % rows["orders"]) for i in range(5000)),
        "emails": ",".join(f"'user{i * 37}@mail.example'" for i in range(2000)),
    }
    text = fill_in(read_sql("shop/queries.sql"), long_lists)
    jobs = [
        Job(
            query,
            data,
            Target(_TARGETS.get(query.name, NOT_SLOWER), parallel_share=1),
            staging=Staging(writes=query.name.startswith("write.")),
        )
        for query in parse_queries(text, "queries.sql", may_write=True)
    ]
    locale = session.options.libc_locale
    collation = f"the C library's collation {locale}" if locale else "the ICU collation en-US"
    if not locale and not session.server.has_icu():
        names = [job.query.name for job in jobs]
        session.skip(list(filter(session.selects, names)), "the server has no ICU collations")
        jobs = []
    return Suite(
        "shop",
        f"A shop's queries, scale {scale:g}",
        jobs,
        DEFAULT_SETTINGS | {"timezone": "UTC"},
        with_duckdb=False,
        notes=[f"This suite's database has {collation}."],
        default_workers=2,
        in_collated_database=True,
        mean_target=Target(6, parallel_share=1),
        weak_share_target=0.1,
    )

#!/usr/bin/python3
"""usage: writers_test.py [STEPS [SCENARIO...]]

Connections without hwc change a table in every way, while others compare cached scans of it with
stock's.  One driver takes all their turns, so a seed always gives the same history, and nothing
changes between the two scans of a comparison.  Only "races" lets the writers run by themselves.
HWC_TEST_SEED changes the seed.
"""

import contextlib
import os
import random
import sys
import threading
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor

import psycopg
from support import connect
from support.cache import (
    MINIMAL_WAL,
    Pages,
    Reader,
    await_replay,
    copy_frozen,
    in_any_order,
    in_order,
    promote,
    server,
    standby_of,
)

SEED = int(os.environ.get("HWC_TEST_SEED", "1"))
STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 700

# The padding makes few rows fill more than one of the cache's ranges of pages.
ROWS = 3000
TABLE = """DROP TABLE IF EXISTS t;
    CREATE TABLE t (id int, k int, f float8, n numeric, tag text, note text, pad text)
        WITH (fillfactor = 90, parallel_workers = 2);
    ALTER TABLE t ALTER pad SET STORAGE plain, ALTER note SET STORAGE external;
    CREATE INDEX ON t (id)"""
LOADED = "t (id, k, f, n, tag, note, pad)"
COLUMNS = ["id", "k", "f", "n", "tag", "left(note, 9)", "upper(tag)", "md5(note)"]
EXTRA_COLUMNS = ["int", "int DEFAULT 1", "int DEFAULT 2", "text DEFAULT 'a'", "numeric DEFAULT 1.5"]
ISOLATION_LEVELS = ["READ COMMITTED", "REPEATABLE READ", "REPEATABLE READ", "SERIALIZABLE"]
LOCKS = ["KEY SHARE", "KEY SHARE", "SHARE", "NO KEY UPDATE", "UPDATE"]
SERIALIZATION_FAILURE, LOCK_NOT_AVAILABLE = "40001", "55P03"

# Each of these kinds of scan must take some pages from the cache.
KINDS = ["forced", "default", "parallel", "cursor", "own changes", *ISOLATION_LEVELS]
cached_pages = Counter()


def new_rows(first, count, salt):
    return f"""SELECT g, h % 500, 1e9 / (h | 1), (h % 9999 / 100.0)::numeric(9, 2),
            nullif('tag ' || h % 7, 'tag 0'), repeat(h::text, CASE h % 97 WHEN 0 THEN 300 ELSE 1 END),
            repeat('-', 700)
        FROM generate_series({first}, {first + count - 1}) g, abs(hashint4(g # {salt}) / 2) h"""


def random_change(draw):
    """Passes over the rows that another transaction has locked."""
    first, count = draw.randrange(ROWS), draw.choice([1, 1, 3, 20, 60])

    def locked(mode, condition=f"id BETWEEN {first} AND {first + count - 1}"):
        return f"ctid = ANY (ARRAY(SELECT ctid FROM t WHERE {condition} FOR {mode} SKIP LOCKED))"

    setting = draw.choice(["k = k + 1", "f = f / 3", "n = n + 0.005", "tag = 'new', note = k"])
    return draw.choices(
        [
            f"INSERT INTO {LOADED} {new_rows(first, count, draw.randrange(10**9))}",
            f"UPDATE t SET {setting} WHERE {locked('NO KEY UPDATE')}",
            f"UPDATE t SET {setting} WHERE {locked('NO KEY UPDATE', f'k = {first % 500}')}",
            f"DELETE FROM t WHERE {locked('UPDATE')}",
            f"DELETE FROM t WHERE {locked('UPDATE', f'id > {ROWS - count}')}",
            f"SELECT FROM t WHERE id / 300 = {first // 300} FOR {draw.choice(LOCKS)} SKIP LOCKED",
        ],
        [4, 4, 1, 3, 1, 3],
    )[0]


def random_rows(draw, columns):
    low = draw.randrange(ROWS)
    condition = draw.choice(
        [
            "k >= 0",
            "k < 400",
            f"k = {low % 500}",
            f"id + 0 BETWEEN {low} AND {low + 30}",
            "tag = 'new' OR tag IS NULL",
            "n < 20 AND f > 0",
        ]
    )
    return f"SELECT {', '.join(draw.sample(columns, draw.randint(1, 3)))} FROM t WHERE {condition}"


def random_query(draw, columns, *, parallel):
    rows = random_rows(draw, columns)
    source = rows[rows.index("FROM") :]
    return draw.choice(
        [
            in_any_order(rows) if parallel else in_order(rows),
            in_any_order(rows) if parallel else in_order(rows),
            f"SELECT count(*), {'sum(n)' if parallel else 'float8send(sum(f))'} {source}",
            f"SELECT tag, count(*), sum(k), min(id) {source} GROUP BY 1 ORDER BY 1",
            f"SELECT k, id {source} ORDER BY k DESC, id LIMIT 7",
            f"SELECT count(*), sum(a.k) FROM t a JOIN (SELECT id {source}) b ON a.k = b.id + 0",
            "SELECT count(*) FROM t",
        ]
    )


class Session:
    """A connection, and the state of its transaction."""

    def __init__(self, name, cluster, *, reads, writes):
        self.name, self.cluster, self.writes = name, cluster, writes
        self.reader = Reader(host=cluster.directory) if reads else None
        self.connection = self.reader.connection if reads else cluster.connect()
        self.end()

        # The holder of a lock gets no turn meanwhile, so no wait would ever end.
        self.connection.execute("SET lock_timeout = '10ms'")

    def end(self):
        self.level = None
        self.savepoints = 0
        self.has_cursor = self.has_written = False


class History:
    def __init__(self, scenario, primary, standby=None):
        self.draw = random.Random(f"{SEED} {scenario}")
        self.standby = standby
        self.log = deque(maxlen=30)
        self.pages = Pages()
        self.prepared = []
        self.columns = COLUMNS
        self.readers = [
            Session(f"reader {i}", standby or primary, reads=True, writes=not standby)
            for i in range(3)
        ]
        self.replayer = standby and standby.connect()
        self.write_on(primary)
        self.run(self.keeper, TABLE, f"INSERT INTO {LOADED} {new_rows(0, ROWS, 0)}", "ANALYZE t")

    def write_on(self, cluster):
        self.keeper, *self.writers = (
            Session(f"writer {i}", cluster, reads=False, writes=True) for i in range(4)
        )

    def close(self):
        self.end_all()
        for session in (self.keeper, *self.writers, *self.readers):
            session.connection.close()
        if self.replayer:
            self.replayer.close()

    def run(self, session, *statements):
        for statement in statements:
            self.log.append(f"{session.name}: {' '.join(statement.split())}")
            session.connection.execute(statement)

    @contextlib.contextmanager
    def turn_of(self, session):
        """Core may end a transaction: for a conflict with another one, or with recovery."""
        if self.standby and session.reader:
            await_replay(self.keeper.connection, self.replayer)
        try:
            yield
        except psycopg.OperationalError as error:
            if self.standby and session.reader and session.level:
                session.connection.close()
                session.__init__(session.name, self.standby, reads=True, writes=False)
            elif error.sqlstate in (SERIALIZATION_FAILURE, LOCK_NOT_AVAILABLE):
                self.run(session, "ROLLBACK")
                session.end()
            else:
                raise

    def begin(self, session):
        session.level = self.draw.choice(ISOLATION_LEVELS[: 3 if self.standby else 4])
        self.run(session, f"BEGIN ISOLATION LEVEL {session.level}", "SELECT")

    def finish(self, session):
        ending = self.draw.choice(["COMMIT", "COMMIT", "ROLLBACK", "PREPARE"])
        if ending != "PREPARE":
            self.run(session, ending)
        elif session.reader or len(self.prepared) > 2:
            self.run(session, "COMMIT")
        else:
            name = str(self.draw.random())
            self.run(session, f"PREPARE TRANSACTION '{name}'")
            self.prepared.append(name)
        session.end()

    def finish_prepared(self):
        if self.prepared:
            ending = self.draw.choice(["COMMIT", "ROLLBACK"])
            self.run(self.keeper, f"{ending} PREPARED '{self.prepared.pop(0)}'")

    def end_all(self):
        for session in self.writers + self.readers:
            if session.level:
                with self.turn_of(session):
                    self.finish(session)
        while self.prepared:
            self.finish_prepared()

    def change(self, session):
        self.run(session, random_change(self.draw))
        session.has_written = session.level is not None

    def write(self):
        session = self.draw.choice(self.writers)
        chance = self.draw.random()
        with self.turn_of(session):
            if not session.level and chance < 0.5:
                self.begin(session)
                self.change(session)
            elif not session.level or chance < 0.25:
                self.change(session)
            elif chance < 0.4:
                self.run(session, "SAVEPOINT s")
                session.savepoints += 1
                self.change(session)
            elif chance < 0.6 and session.savepoints:
                self.run(session, self.draw.choice(["RELEASE s", "ROLLBACK TO s; RELEASE s"]))
                session.savepoints -= 1
            else:
                self.finish(session)

    def compare(self, session):
        parallel, forced = self.draw.random() < 0.06, self.draw.random() < 0.6
        query = random_query(self.draw, self.columns, parallel=parallel)
        self.run(
            session,
            f"SET hwc.force = {forced}; SET max_parallel_workers_per_gather = {2 * parallel}",
        )
        self.log.append(f"{session.name} compares: {query}")
        pages = session.reader.compare(query)
        self.pages += pages
        kinds = ["forced" if forced else "default", session.level]
        for kind in kinds + ["parallel"] * parallel + ["own changes"] * session.has_written:
            cached_pages[kind] += pages.cached

    def use_cursor(self, session):
        if not session.has_cursor:
            query = random_rows(self.draw, self.columns)
            self.run(session, f"SET hwc.force = {self.draw.random() < 0.7}")
            self.log.append(f"{session.name} declares: {query}")
            session.reader.declare("c", query)
        self.log.append(f"{session.name} fetches")
        session.has_cursor = not session.has_cursor or self.draw.random() < 0.4
        session.reader.fetch("c", self.draw.choice([1, 30, 900]) if session.has_cursor else "ALL")
        if not session.has_cursor:
            cached_pages["cursor"] += session.reader.close("c").cached

    def read(self):
        session = self.draw.choice(self.readers)
        chance = self.draw.random()
        with self.turn_of(session):
            if not session.level and chance < 0.25:
                self.begin(session)
            elif session.level and chance < 0.2:
                if session.has_cursor:
                    session.reader.fetch("c", "ALL")
                    cached_pages["cursor"] += session.reader.close("c").cached
                self.finish(session)
            elif session.level and chance < 0.35:
                self.use_cursor(session)
            elif session.level and chance < 0.45 and session.writes:
                self.change(session)
            else:
                self.compare(session)

    def vacuum(self):
        """Half of the time nothing holds it back.  Otherwise it must not wait for pins or locks."""
        if self.draw.random() < 0.5:
            self.end_all()
            options = f"FREEZE {self.draw.random() < 0.3}"
        else:
            options = "TRUNCATE off"
        self.run(
            self.keeper,
            f"SET vacuum_freeze_min_age = {self.draw.choice([0, 10**6])}",
            f"VACUUM ({options}, INDEX_CLEANUP {self.draw.random() < 0.8}) t",
        )

    def load(self, session):
        self.log.append(f"{session.name} loads frozen rows")
        rows = new_rows(0, ROWS // 2, self.draw.randrange(10**9))
        copy_frozen(session.connection, LOADED, rows)

    def alter(self):
        """A reader that does it compares in between.  Another may keep its snapshot from before."""
        self.end_all()
        with self.turn_of(bystander := self.readers[0]):
            self.begin(bystander)
        session = self.draw.choice([self.keeper, self.keeper if self.standby else self.readers[1]])
        columns = self.columns

        def compare():
            for _ in range(2 if session.reader else 0):
                self.compare(session)

        self.run(session, "BEGIN")
        kind = self.draw.choice(["column", "column", "reload", "reload", "rewrite"])
        if kind == "column":
            definition = self.draw.choice(EXTRA_COLUMNS)
            self.run(session, f"ALTER TABLE t DROP IF EXISTS extra, ADD extra {definition}")
            self.columns = [*COLUMNS, "extra", "coalesce(extra::text, '')"]
        elif kind == "rewrite":
            rewrites = ["CLUSTER t USING t_id_idx", "ALTER TABLE t ALTER k TYPE int USING k # 1"]
            self.run(session, self.draw.choice(rewrites))
        else:
            for truncates in (True, self.draw.random() < 0.3):
                if truncates:
                    self.run(session, "TRUNCATE t")
                self.load(session)
                compare()
        compare()
        if self.draw.random() < 0.3:
            self.columns = columns
            self.run(session, "ROLLBACK")
        else:
            self.run(session, "COMMIT", "ANALYZE t (id, k)")
        with self.turn_of(bystander):
            self.compare(bystander)

    def keep_one_column(self):
        """The next scans find their filter's column in the cache, and perhaps no other."""
        session = self.draw.choice(self.readers)
        with self.turn_of(session):
            self.run(session, "SELECT hwc_uncache('t')", "SELECT hwc_cache('t', '{k}')")

    def checkpoint(self):
        """With checksums, the next hint bit then moves a page's LSN."""
        self.run(self.keeper, "CHECKPOINT")

    def proceed(self, steps):
        actions = {
            self.read: 110,
            self.write: 70,
            self.finish_prepared: 8,
            self.vacuum: 8,
            self.alter: 1.5,
            self.keep_one_column: 1.5,
            self.checkpoint: 1,
        }
        try:
            for action in self.draw.choices(list(actions), list(actions.values()), k=steps):
                action()
        except (AssertionError, psycopg.Error):
            print(f"With seed {SEED}, the last steps were:", *self.log, sep="\n")
            raise

    def promote(self):
        """The readers keep their snapshots and cursors.  The writers' transactions are lost."""
        await_replay(self.keeper.connection, self.replayer)
        for session in self.readers:
            with self.turn_of(session):
                self.run(session, "SELECT")
        promote(self.replayer)
        for session in (self.keeper, *self.writers):
            session.connection.close()
        self.write_on(self.standby)
        self.standby = None

    def assert_cache_was_used(self):
        """A scan that fills a range counts all its pages as the heap's."""
        print(self.pages, end=" ", flush=True)
        assert self.pages.cached > self.pages.heap / 4, "too few pages came from the cache"
        self.pages = Pages()


def on_a_primary(scenario, settings=None, *, checksums):
    with server(settings, checksums=checksums) as primary:
        history = History(scenario, primary)
        history.proceed(STEPS)
        history.assert_cache_was_used()
        history.close()


def on_a_standby(scenario, *, checksums):
    with server(checksums=checksums) as primary, standby_of(primary) as standby:
        history = History(scenario, primary, standby)
        history.proceed(STEPS * 2 // 3)
        history.assert_cache_was_used()
        history.promote()
        history.proceed(STEPS // 3)
        history.assert_cache_was_used()
        history.close()


def races(scenario):
    """A reader's two scans share a snapshot, and pages change while they are checked and filled."""
    done = threading.Event()

    def write(number):
        draw = random.Random(f"{SEED} writer {number}")
        with connect() as connection:
            while not done.is_set():
                with contextlib.suppress(psycopg.errors.DeadlockDetected):
                    ending = draw.choice(["COMMIT", "COMMIT", "ROLLBACK"])
                    connection.execute(f"BEGIN; {random_change(draw)}")
                connection.execute(ending)
                if draw.random() < 0.2:
                    connection.execute("VACUUM (SKIP_LOCKED, TRUNCATE off) t")
                done.wait(0.005)

    def read(number):
        draw = random.Random(f"{SEED} reader {number}")
        pages = Pages()
        with Reader() as reader:
            for _ in range(STEPS // 20):
                reader.execute(f"BEGIN ISOLATION LEVEL {draw.choice(ISOLATION_LEVELS[2:])}")
                for _ in range(2):
                    pages += reader.compare(random_query(draw, COLUMNS, parallel=False))
                reader.execute("COMMIT")
        return pages

    with server(), connect() as connection, ThreadPoolExecutor(4) as pool:
        connection.execute(f"{TABLE}; INSERT INTO {LOADED} {new_rows(0, ROWS, 0)}; ANALYZE t")
        writers = [pool.submit(write, number) for number in range(2)]
        try:
            pages = sum(pool.map(read, range(2)), Pages())
        finally:
            done.set()
        for writer in writers:
            writer.result()
    print(pages, end="")


SCENARIOS = {
    "checksums": lambda name: on_a_primary(name, checksums=True),
    "races": races,
    "standby": lambda name: on_a_standby(name, checksums=SEED % 2 == 0),
    "no-checksums": lambda name: on_a_primary(name, checksums=False),
    "minimal": lambda name: on_a_primary(name, MINIMAL_WAL, checksums=False),
}

if __name__ == "__main__":
    for name in sys.argv[2:] or SCENARIOS:
        print(f"{name}:", end=" ", flush=True)
        SCENARIOS[name](name)
        print()
    assert sys.argv[2:] or all(cached_pages[kind] for kind in KINDS), cached_pages

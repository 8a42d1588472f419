"""A join, and a way to tell who has run it."""

TABLE = """CREATE TABLE t AS
        SELECT i AS id, i % 100 AS k, md5(i::text) AS s FROM generate_series(1, 6000) i;
    GRANT SELECT ON t TO PUBLIC; ANALYZE t"""
JOIN = "SELECT count(*) FROM t a JOIN t b USING (id) WHERE a.k >= 0"
PREPARE = f"PREPARE j (int) AS {JOIN.replace('0', '$1')}"


def joins_of(db):
    return next(row[1] for row in db.execute("SELECT * FROM hwc_stats()") if row[0] == "join")


def uses_hwc(db, query=JOIN, prepare=False):
    before = joins_of(db)
    assert db.execute(query, prepare=prepare).fetchall() == [(6000,)]
    return joins_of(db) > before


def status_of(db, name):
    query = "SELECT status, detail, remedy FROM hwc_status() WHERE name = %s"
    return db.execute(query, [name]).fetchone()

"""Extensions that bring types, operators and indexes of their own."""

from neighbour import Neighbour


class Pgvector(Neighbour):
    extension = "vector"
    tables = """
        CREATE FUNCTION random_vector(n int) RETURNS vector
            RETURN (SELECT array_agg(random()) FROM generate_series(1, n))::vector;
        CREATE TABLE kind AS SELECT i AS kind, 'kind ' || i AS name FROM generate_series(0, 19) i;
        CREATE TABLE item AS
            SELECT i AS id, i % 20 AS kind, CASE WHEN i % 97 > 0 THEN random_vector(8) END AS v,
                   ARRAY[i % 3, i % 5, -0.0::float4]::vector(3) AS coarse,
                   CASE WHEN i % 20 = 0 THEN random_vector(1536) END AS toasted
            FROM generate_series(1, 4000) i;
        CREATE TABLE graph AS SELECT id, kind, v::vector(8) FROM item;
        CREATE TABLE lists AS TABLE graph;
        CREATE INDEX hnsw ON graph USING hnsw (v vector_l2_ops);
        CREATE INDEX ivfflat ON lists USING ivfflat (v vector_l2_ops) WITH (lists = 40)"""

    POINT = "'[0.1,0.9,0.3,0.5,0.5,0.2,0.8,0.4]'"

    def test_exact_search(self):
        for operator in ("<->", "<=>", "<#>", "<+>"):
            self.compare(
                f"SELECT id, v FROM item WHERE kind < 15 ORDER BY v {operator} {self.POINT} LIMIT 9",
                "HwcScan",
            )
        self.compare(
            """SELECT id, toasted FROM item
            ORDER BY toasted <=> (SELECT toasted FROM item WHERE id = 20), id""",
            "HwcSort",
        )

    def test_approximate_search(self):
        """These indexes miss rows, so the answer is stock's only if the plan keeps the index."""
        for table, index in (("graph", "hnsw"), ("lists", "ivfflat")):
            nearest = f"SELECT id, kind FROM {table} ORDER BY v <-> {self.POINT} LIMIT 30"
            self.compare(nearest, index)
            self.compare(nearest.replace("ORDER", "WHERE kind < 10 ORDER"), index)
            self.compare(
                f"SELECT name, sum(id) FROM ({nearest}) n JOIN kind USING (kind) GROUP BY 1 ORDER BY 1",
                index,
                "HwcAgg",
            )
            self.compare(
                f"""SELECT id, name FROM {table} JOIN kind USING (kind)
                ORDER BY v <-> {self.POINT} LIMIT 10""",
                index,
            )
            self.compare(
                f"""SELECT i.id, n.id FROM item i,
                    LATERAL (SELECT id FROM {table} ORDER BY v <-> i.v LIMIT 5) n
                WHERE i.id < 60 ORDER BY 1, 2""",
                index,
            )

    def test_vectors_as_keys(self):
        self.compare("SELECT coarse, count(*), sum(coarse) FROM item GROUP BY 1 ORDER BY 1")
        self.compare("SELECT id FROM item ORDER BY v::halfvec, id", "HwcSort")
        self.compare("SELECT kind, avg(coarse) FROM item GROUP BY 1 ORDER BY 1", "HwcScan")
        self.compare(
            """SELECT count(*), sum(vector_dims(b.toasted))
            FROM item a JOIN item b ON a.id = b.id + 15 AND a.coarse = b.coarse""",
            "HwcRadixJoin",
        )


class PostGIS(Neighbour):
    extension = "postgis"
    tables = """
        CREATE TABLE place AS
            SELECT i AS id, i % 10 AS kind,
                   CASE WHEN i % 89 > 0 THEN ST_Point(random() * 50, random() * 50, 4326) END AS geom
            FROM generate_series(1, 4000) i;
        CREATE TABLE zone AS
            SELECT i AS id, i % 10 AS kind,
                   ST_Buffer(ST_Point(random() * 50, random() * 50, 4326), 3,
                             CASE WHEN i % 10 = 0 THEN 400 ELSE 4 END) AS geom
            FROM generate_series(1, 60) i;
        CREATE TABLE bare AS SELECT * FROM place WHERE id <= 500;
        CREATE INDEX gist ON place USING gist (geom)"""

    def test_spatial_joins(self):
        for condition in ("ST_Contains(z.geom, p.geom)", "ST_DWithin(z.geom, p.geom, 0.5)"):
            query = f"SELECT z.id, count(p.id) FROM zone z LEFT JOIN place p ON {condition}"
            self.compare(f"{query} GROUP BY 1 ORDER BY 1", "gist", "HwcAgg")
        self.compare(
            """SELECT z.id, p.id FROM zone z JOIN bare p
            ON z.kind = p.kind AND ST_Intersects(z.geom, p.geom) ORDER BY 1, 2""",
            "HwcScan",
        )
        self.compare(
            """SELECT id FROM bare p
            WHERE NOT EXISTS (SELECT FROM zone z WHERE z.geom && p.geom) ORDER BY 1""",
            "HwcScan",
        )
        self.compare("SELECT count(*) FROM place JOIN bare USING (geom)", "HwcScan")

    def test_nearest(self):
        self.compare(
            """SELECT z.id, n.id FROM zone z, LATERAL
                (SELECT id FROM place p ORDER BY p.geom <-> ST_Centroid(z.geom) LIMIT 3) n
            ORDER BY 1, 2""",
            "gist",
        )
        self.compare(
            """SELECT id FROM bare
            ORDER BY ST_Distance(geom::geography, 'POINT(9 9)'), id LIMIT 20""",
            "HwcScan",
        )

    def test_groupings(self):
        self.compare(
            "SELECT ST_SnapToGrid(geom, 5), count(*) FROM place GROUP BY 1 ORDER BY 1", "HwcAgg"
        )
        self.compare(
            """SELECT kind, ST_Extent(geom), ST_MakeLine(geom ORDER BY id), count(DISTINCT geom)
            FROM place GROUP BY 1 ORDER BY 1""",
            "HwcScan",
        )
        self.compare(
            """SELECT kind, round(ST_Area(ST_Union(geom))::numeric, 6)
            FROM zone GROUP BY 1 ORDER BY 1""",
            "HwcScan",
        )

    def test_orders_and_windows(self):
        self.compare("SELECT id FROM place ORDER BY geom, id", "HwcSort")
        self.compare(
            """SELECT id, ST_Distance(geom, lag(geom) OVER (PARTITION BY kind ORDER BY id))
            FROM place ORDER BY 1""",
            "HwcScan",
        )
        self.compare(
            "SELECT id, ST_ClusterDBSCAN(geom, 2, 1) OVER (ORDER BY id) FROM bare ORDER BY 1",
            "HwcScan",
        )
        self.compare(
            "SELECT id, count(*) FROM zone, ST_DumpPoints(geom) GROUP BY 1 ORDER BY 1", "HwcAgg"
        )

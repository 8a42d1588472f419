-- Guards filters on window functions with several windows: rows past a lower window's run condition, counts as run conditions, and frames whose edges do not move evenly.
CREATE TABLE t AS SELECT i AS id, i % 40 AS g, i % 7 AS h, nullif(hashint4(i) % 9, 0) AS v, round(i / 8.0, i % 3) AS n,
  timestamptz '2021-01-25 00:00+00' + i * interval '47 min' AS at FROM generate_series(1, 3000) i;
ANALYZE t;
SELECT * FROM (SELECT id, count(v) OVER (PARTITION BY h) AS c, row_number() OVER (PARTITION BY g ORDER BY id) AS r FROM t) q WHERE r <= 2 ORDER BY 1;
SELECT * FROM (SELECT id, row_number() OVER (PARTITION BY h ORDER BY id) AS s, row_number() OVER (PARTITION BY g ORDER BY id) AS r FROM t) q WHERE r <= 2 AND s <= 9 ORDER BY 1;
SELECT * FROM (SELECT id, count(v) OVER (PARTITION BY g ORDER BY id) AS c FROM t) q WHERE c <= 3 ORDER BY 1;
SELECT * FROM (SELECT id, count(*) FILTER (WHERE v > 0) OVER (PARTITION BY g ORDER BY id ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING) AS c FROM t) q WHERE c >= 33 ORDER BY 1;
SELECT * FROM (SELECT id, count(v) OVER (PARTITION BY g) AS c FROM t) q WHERE c = 67 ORDER BY 1;
SELECT * FROM (SELECT id, count(v) OVER (PARTITION BY g ORDER BY h GROUPS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS c FROM t) q WHERE c < 12 ORDER BY 1;
SELECT * FROM (SELECT id, ntile(9) OVER w AS a, percent_rank() OVER w AS b, cume_dist() OVER w AS c FROM t WINDOW w AS (PARTITION BY g ORDER BY h, id)) q WHERE a <= 2 AND b < 0.2 AND c <= 0.15 ORDER BY 1;
SELECT * FROM (SELECT id, row_number() OVER (PARTITION BY g ORDER BY id) AS r FROM t) q WHERE r <= (SELECT 2) ORDER BY 1;
SELECT k, (SELECT count(*) FROM (SELECT row_number() OVER (PARTITION BY g ORDER BY id) AS r FROM t) q WHERE r <= k) FROM generate_series(0, 3) k ORDER BY 1;
-- The weight is defined for the rows that the filter keeps. Core hides later ranks from the upper window.
SELECT * FROM (SELECT id, row_number() OVER (PARTITION BY g ORDER BY id) AS r, 60 / (5 - row_number() OVER (PARTITION BY g ORDER BY id)) AS weight, count(*) OVER () AS total FROM t) q WHERE r <= 2 ORDER BY 1;
SELECT * FROM (SELECT id, row_number() OVER (PARTITION BY g ORDER BY id) AS r, 60 / (5 - row_number() OVER (PARTITION BY g ORDER BY id)) AS weight FROM t) q WHERE r <= 2 ORDER BY 1;
SELECT * FROM (SELECT id, row_number() OVER (PARTITION BY g ORDER BY id) AS r, 60 / (3 - row_number() OVER (PARTITION BY g ORDER BY id)) AS weight FROM t) q WHERE r <= 2 ORDER BY 1;
-- A month before the 29th, 30th and 31st is the same day, so these edges go back and forth.
SET timezone = 'Europe/Berlin';
SELECT id, count(*) OVER w, sum(n) OVER w, first_value(id) OVER w, last_value(id) OVER w FROM t WINDOW w AS (ORDER BY at RANGE '1 month' PRECEDING) ORDER BY 1;
SELECT id, count(*) OVER w, min(v) OVER w FROM t WINDOW w AS (ORDER BY at RANGE BETWEEN '1 month' FOLLOWING AND '1 month 2 hours' FOLLOWING) ORDER BY 1;
SELECT id, nth_value(id, 3) OVER w FROM t WINDOW w AS (ORDER BY at DESC RANGE BETWEEN '1 month' PRECEDING AND '29 days' PRECEDING) ORDER BY 1;
SELECT id, last_value(id) OVER w FROM t WINDOW w AS (ORDER BY at RANGE BETWEEN '30 days' PRECEDING AND '1 month' PRECEDING) ORDER BY 1;
SELECT id, count(*) OVER w FROM t WINDOW w AS (ORDER BY at RANGE BETWEEN '30 days' PRECEDING AND '1 month' PRECEDING) ORDER BY 1;
SELECT id, sum(n) OVER w, avg(n) OVER w, var_samp(n) OVER w, bool_or(v > 6) OVER w, sum(at - '2021-01-01') OVER w FROM t WINDOW w AS (PARTITION BY h ORDER BY id ROWS BETWEEN 3 PRECEDING AND 2 PRECEDING) ORDER BY 1;
SELECT id, sum(v) OVER (ORDER BY v NULLS FIRST RANGE BETWEEN 2 FOLLOWING AND UNBOUNDED FOLLOWING), count(*) OVER (ORDER BY v DESC RANGE BETWEEN UNBOUNDED PRECEDING AND 2147483647 PRECEDING) FROM t ORDER BY 1;
SELECT id, lag(v, -2147483648, id) OVER w, lead(v, 0) OVER w, nth_value(v, 2147483647) OVER w, ntile(2147483647) OVER w FROM t WINDOW w AS (PARTITION BY g ORDER BY id ROWS BETWEEN 9223372036854775807 PRECEDING AND 5 FOLLOWING) ORDER BY 1;
SELECT id, sum(v) OVER (PARTITION BY g ORDER BY id ROWS BETWEEN CURRENT ROW AND 9223372036854775807 FOLLOWING) FROM t ORDER BY 1;
SELECT id, count(*) OVER (PARTITION BY g ORDER BY h GROUPS BETWEEN 9223372036854775807 FOLLOWING AND UNBOUNDED FOLLOWING) FROM t ORDER BY 1;
SELECT id, count(*) OVER (PARTITION BY g ORDER BY h RANGE 1 PRECEDING), count(*) OVER (PARTITION BY h ORDER BY h GROUPS 1 PRECEDING) FROM t WHERE g = h ORDER BY 1;
-- The first row that fails a lower window's condition still has its results, and later rows have none of them.
SELECT * FROM (SELECT id, row_number() OVER w AS r, 60 / (3 - row_number() OVER w), count(*) OVER () FROM t WINDOW w AS (PARTITION BY g ORDER BY id)) q WHERE r <= 2 ORDER BY 1;
SELECT * FROM (SELECT id, rank() OVER w AS r, 60 / (2500 - lag(id) OVER w), 60 / (2000 - max(id) OVER w), sum(n) OVER w, count(*) OVER () FROM t WINDOW w AS (ORDER BY id)) q WHERE r <= 3 ORDER BY 1;
SELECT * FROM (SELECT id, rank() OVER w AS r, 60 / length(lead(nullif(n::text, '')) OVER w), count(*) OVER () FROM t WINDOW w AS (PARTITION BY g ORDER BY h, id)) q WHERE r = 2 ORDER BY 1;
SELECT * FROM (SELECT id, row_number() OVER w AS r, 60 / coalesce(row_number() OVER w, 0), count(*) OVER () FROM t WINDOW w AS (PARTITION BY g ORDER BY id)) q WHERE r <= 2 ORDER BY 1;
SELECT k, (SELECT sum(weight + total) FROM (SELECT row_number() OVER w AS r, 60 / (6 - row_number() OVER w) AS weight, count(*) OVER () AS total FROM t WINDOW w AS (PARTITION BY g ORDER BY id)) q WHERE r <= k) FROM (VALUES (0), (4), (NULL), (1)) v(k) ORDER BY 1;

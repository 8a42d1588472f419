-- The kinds of query that BI tools, dbt models and ORMs send.  Each returns a few rows, in a
-- definite order.

-- analyst.daily
SELECT date_trunc('day', departed AT TIME ZONE 'America/New_York')::date AS day, count(*),
       round(avg(delay), 2), sum(CASE WHEN delay > 15 THEN 1 ELSE 0 END) AS late
FROM flights GROUP BY day ORDER BY day LIMIT 10;

-- analyst.weekly
SELECT date_trunc('week', created_at, 'Europe/Berlin') AS week, status, count(*), sum(amount)
FROM bookings GROUP BY week, status ORDER BY week, status LIMIT 10;

-- analyst.monthly
SELECT to_char(departed, 'YYYY-MM') AS month, count(*), max(delay) FROM flights GROUP BY month ORDER BY month;

-- analyst.search
SELECT upper(name), count(*) FROM customers
WHERE name ILIKE '%núñ%' OR lower(email) LIKE '%77@example.org' GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10;

-- analyst.json
SELECT props ->> 'channel' AS channel, props -> 'utm' ->> 'source' AS source, count(*), sum(amount) AS total,
       round(avg((props ->> 'bags')::int), 3)
FROM bookings WHERE props @> '{"cabin": "economy"}' AND status = 'paid'
GROUP BY channel, source ORDER BY total DESC, channel, source LIMIT 10;

-- analyst.moving
SELECT origin, count(*) FILTER (WHERE delay > 15 AND previous > 15) AS streaks, round(max(smoothed), 2)
FROM (SELECT origin, delay, lag(delay) OVER w AS previous, avg(delay) OVER (w ROWS 6 PRECEDING) AS smoothed
      FROM flights WINDOW w AS (PARTITION BY origin ORDER BY departed, id)) s
GROUP BY origin ORDER BY streaks DESC, origin LIMIT 10;

-- analyst.running
SELECT count(*) FILTER (WHERE so_far > 2000), count(*) FILTER (WHERE amount * 2 > total)
FROM (SELECT amount, sum(amount) OVER (PARTITION BY customer_id ORDER BY created_at) AS so_far,
             sum(amount) OVER (PARTITION BY customer_id) AS total FROM bookings) s;

-- analyst.latest
SELECT status, count(*), sum(amount)
FROM (SELECT *, row_number() OVER (PARTITION BY customer_id ORDER BY created_at DESC, id DESC) AS place
      FROM bookings) s
WHERE place = 1 GROUP BY status ORDER BY status;

-- analyst.distinct_on
SELECT DISTINCT ON (origin, destination) origin, destination, id, delay
FROM flights ORDER BY origin, destination, delay DESC, id OFFSET 50000 LIMIT 10;

-- analyst.top_three
SELECT origin, id, delay
FROM (SELECT *, rank() OVER (PARTITION BY origin ORDER BY delay DESC, id) AS place FROM flights) s
WHERE place <= 3 ORDER BY delay DESC, id LIMIT 10;

-- analyst.not_in
SELECT count(*) FROM customers
WHERE id > :customers - 100 AND id NOT IN (SELECT customer_id FROM bookings WHERE status = 'paid');

-- analyst.per_customer
SELECT id, email, (SELECT count(*) FROM bookings b WHERE b.customer_id = c.id) AS bookings,
       (SELECT coalesce(sum(amount), 0) FROM bookings b WHERE b.customer_id = c.id AND status = 'paid') AS spent
FROM customers c ORDER BY spent DESC, id LIMIT 10;

-- analyst.lateral
SELECT recent.status, count(*), sum(recent.amount)
FROM customers c,
     LATERAL (SELECT status, amount FROM bookings WHERE customer_id = c.id
              ORDER BY created_at DESC, id DESC LIMIT 2) recent
GROUP BY 1 ORDER BY 1;

-- analyst.rollup
SELECT state, origin, count(*) AS n, sum(distance), round(avg(delay), 2)
FROM flights JOIN airports ON iata = origin GROUP BY ROLLUP (state, origin) ORDER BY n DESC, state, origin LIMIT 10;

-- analyst.cube
SELECT status, props ->> 'cabin' AS cabin, extract(isodow FROM created_at) AS day, sum(amount) AS total
FROM bookings GROUP BY CUBE (1, 2, 3) ORDER BY total DESC, 1, 2, 3 LIMIT 10;

-- analyst.percentile
SELECT origin, count(*) AS n, percentile_cont(0.5) WITHIN GROUP (ORDER BY delay),
       percentile_cont(0.95) WITHIN GROUP (ORDER BY delay)
FROM flights GROUP BY origin ORDER BY n DESC, origin LIMIT 10;

-- analyst.lists
SELECT origin, count(DISTINCT destination) AS n, md5(string_agg(DISTINCT destination, ',' ORDER BY destination))
FROM flights GROUP BY origin ORDER BY n DESC, origin LIMIT 10;

-- analyst.keyset
SELECT id, customer_id, amount FROM bookings WHERE (created_at, id) < ('2001-04-01 UTC', 500000)
ORDER BY created_at DESC, id DESC LIMIT 10;

-- Queries of dashboards, ORMs, analysts and nightly jobs.  Every run of write.* is rolled back.

-- dash.revenue_month
SELECT CAST(date_trunc('month', created_at) AS date) AS m, status, count(*), sum(total), avg(total)
FROM orders
GROUP BY 1, 2 ORDER BY 1, 2;

-- dash.date_bin
SELECT date_bin('6 hours', ts, timestamptz '2025-01-01 00:00+00') AS t, avg(value), max(value)
FROM metrics
WHERE metric = 'cpu'
GROUP BY 1 ORDER BY 1 LIMIT 100;

-- dash.grafana_epoch
SELECT floor(extract(epoch FROM ts) / 3600) * 3600 AS "time", host, avg(value)
FROM metrics
WHERE ts BETWEEN '2025-05-01T00:00:00Z' AND '2025-06-30T00:00:00Z'
GROUP BY 1, 2 ORDER BY 1, 2 LIMIT 100;

-- dash.grafana_day
SELECT floor(extract(epoch FROM ts) / 300) * 300 AS "time", avg(value)
FROM metrics
WHERE ts BETWEEN '2025-06-01T00:00:00Z' AND '2025-06-02T00:00:00Z' AND metric = 'latency'
GROUP BY 1 ORDER BY 1 LIMIT 100;

-- dash.gapfill
SELECT d::date, count(o.id), coalesce(sum(o.total), 0)
FROM generate_series(timestamptz '2025-01-01', '2025-06-30', '1 day') d
LEFT JOIN orders o ON date_trunc('day', o.created_at) = d
GROUP BY 1 ORDER BY 1;

-- dash.gapfill_range
SELECT d::date, count(o.id), coalesce(sum(o.total), 0)
FROM generate_series(timestamptz '2025-01-01', '2025-06-30', '1 day') d
LEFT JOIN orders o ON o.created_at >= d AND o.created_at < d + interval '1 day'
GROUP BY 1 ORDER BY 1;

-- dash.case_filter
SELECT tenant_id, count(*) FILTER (WHERE status = 'paid'),
       count(*) FILTER (WHERE status IN ('shipped', 'delivered')),
       sum(CASE WHEN status = 'refunded' THEN total ELSE 0 END),
       sum(CASE WHEN coupon IS NOT NULL THEN 1 ELSE 0 END)::float / count(*),
       avg(total) FILTER (WHERE channel = 'web'),
       round(100.0 * sum(discount) / nullif(sum(total), 0), 2), max(created_at)
FROM orders
GROUP BY 1 ORDER BY 1 LIMIT 20;

-- dash.enum_text
SELECT status::text, count(*)
FROM orders
WHERE status::text IN ('paid', 'shipped', 'delivered')
GROUP BY 1 ORDER BY 1;

-- dash.tenant_tz
SELECT (o.created_at AT TIME ZONE t.tz)::date AS d, sum(o.total)
FROM orders o
JOIN tenants t ON t.id = o.tenant_id
GROUP BY 1 ORDER BY 1 DESC LIMIT 30;

-- dash.regex
SELECT count(*) FROM events WHERE url ~ '/products/[0-9]+$' AND user_agent !~* 'bot|spider';

-- dash.split_part
SELECT split_part(url, '/', 4) AS section, count(*)
FROM events
WHERE url NOT LIKE '%search%'
GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 20;

-- dash.jsonb_cast
SELECT properties->>'device', sum((properties->>'value')::numeric), count(*)
FROM events
WHERE (properties->>'logged_in')::boolean
GROUP BY 1 ORDER BY 1;

-- dash.jsonb_path
SELECT properties #>> '{geo,city}', count(*)
FROM events
WHERE properties ? 'geo'
GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10;

-- dash.dau
SELECT occurred_at::date, count(DISTINCT user_id), count(DISTINCT session_id)
FROM events
GROUP BY 1 ORDER BY 1;

-- dash.p95
SELECT name, percentile_cont(ARRAY[0.5, 0.95, 0.99]) WITHIN GROUP (ORDER BY duration_ms)
FROM events
GROUP BY 1 ORDER BY 1;

-- dash.unnest
SELECT t, count(*) FROM events, unnest(flags) t GROUP BY 1 ORDER BY 1;

-- dash.rollup
SELECT channel, currency, sum(total), count(*) FROM orders GROUP BY ROLLUP (1, 2) ORDER BY 1, 2;

-- dash.histogram
SELECT floor(total / 25.0) * 25.0 AS bin, count(*) FROM orders GROUP BY 1 ORDER BY 1;

-- func.sql_inline
SELECT channel, sum(net_amount(total, discount, tax)) FROM orders GROUP BY 1 ORDER BY 1;

-- func.plpgsql_row
SELECT order_band(total), count(*) FROM orders GROUP BY 1 ORDER BY 1;

-- func.volatile_twice
SELECT o.channel, safe_div(sum(i.quantity * i.unit_price), count(*)),
       safe_div(sum(i.quantity), count(*))
FROM orders o
JOIN order_items i ON i.order_id = o.id
GROUP BY 1 ORDER BY 1;

-- func.volatile_once
SELECT o.channel, safe_div(sum(i.quantity * i.unit_price), count(*)), sum(i.quantity)
FROM orders o
JOIN order_items i ON i.order_id = o.id
GROUP BY 1 ORDER BY 1;

-- rls.revenue
SELECT u.country, count(*), sum(o.total)
FROM my_orders o
JOIN my_users u ON u.id = o.user_id
GROUP BY 1 ORDER BY 1;

-- rls.events
SELECT name, count(DISTINCT user_id)
FROM my_events
WHERE occurred_at >= '2025-05-01' AND properties->>'device' = 'mobile'
GROUP BY 1 ORDER BY 1;

-- orm.big_in
SELECT count(*), sum(quantity * unit_price) FROM order_items WHERE order_id IN (:order_ids);

-- orm.big_in_text
SELECT count(*), sum(total) FROM orders WHERE contact_email IN (:emails);

-- orm.exists
SELECT count(*)
FROM users u
WHERE u.is_active
  AND EXISTS (SELECT 1 FROM orders o WHERE o.user_id = u.id AND o.status = 'refunded')
  AND NOT EXISTS (SELECT 1 FROM subscriptions s WHERE s.user_id = u.id);

-- orm.distinct_page
SELECT DISTINCT u.*
FROM users u
JOIN orders o ON o.user_id = u.id
WHERE u.tenant_id = 1 AND o.status = 'paid'
ORDER BY u.created_at DESC, u.id LIMIT 25;

-- orm.count_distinct
SELECT count(*)
FROM (SELECT DISTINCT u.*
      FROM users u
      JOIN orders o ON o.user_id = u.id
      WHERE u.tenant_id = 1 AND o.status = 'paid') subquery;

-- orm.count_all
SELECT count(*) FROM events;

-- orm.offset_page
SELECT * FROM orders WHERE tenant_id = 1 ORDER BY created_at DESC, id DESC LIMIT 25 OFFSET 5000;

-- orm.first_page
SELECT o.*, u.email
FROM orders o
JOIN users u ON u.id = o.user_id
WHERE o.tenant_id = 2 AND o.status = 'refunded' AND u.country = 'JP'
ORDER BY o.created_at DESC, o.id LIMIT 25;

-- orm.admin_search
SELECT count(*)
FROM users
WHERE UPPER(email::text) LIKE UPPER('%ann%')
  OR UPPER(first_name::text) LIKE UPPER('%ann%')
  OR UPPER(last_name::text) LIKE UPPER('%ann%');

-- orm.subquery_latest
SELECT u.id, (SELECT o.created_at FROM orders o WHERE o.user_id = u.id
              ORDER BY o.created_at DESC LIMIT 1) AS last
FROM users u
WHERE u.tenant_id = 2
ORDER BY 2 DESC NULLS LAST, 1 LIMIT 25;

-- orm.prisma_lateral
SELECT md5(string_agg(j::text, '' ORDER BY id))
FROM (SELECT o.id, jsonb_build_object('id', o.id, 'total', o.total, 'items', l.items) AS j
      FROM orders o
      LEFT JOIN LATERAL (SELECT coalesce(jsonb_agg(jsonb_build_object('p', i.product_id, 'q', i.quantity)
                                                   ORDER BY i.id), '[]') AS items
                         FROM order_items i
                         WHERE i.order_id = o.id) l ON true
      WHERE o.tenant_id = 77) s;

-- orm.json_agg
SELECT count(*), sum(length(j::text))
FROM (SELECT user_id,
             json_agg(json_build_object('id', id, 'total', total, 'status', status) ORDER BY id) AS j
      FROM orders
      WHERE tenant_id = 1
      GROUP BY 1) s;

-- orm.array_agg
SELECT count(*), sum(cardinality(a)), sum(length(s))
FROM (SELECT user_id, array_agg(id ORDER BY id) a, string_agg(DISTINCT channel, ',') s
      FROM orders
      GROUP BY 1) x;

-- ana.funnel_join
SELECT count(DISTINCT a.session_id), count(DISTINCT b.session_id)
FROM events a
LEFT JOIN events b
  ON b.session_id = a.session_id
  AND b.name = 'purchase'
  AND b.occurred_at BETWEEN a.occurred_at AND a.occurred_at + interval '1 hour'
WHERE a.name = 'add_to_cart';

-- ana.retention
WITH f AS (SELECT user_id, date_trunc('month', min(created_at)) c FROM orders GROUP BY 1)
SELECT f.c::date, extract(month FROM age(date_trunc('month', o.created_at), f.c))::int AS k,
       count(DISTINCT o.user_id)
FROM orders o
JOIN f USING (user_id)
GROUP BY 1, 2 ORDER BY 1, 2;

-- ana.rfm
SELECT r, m, count(*)
FROM (SELECT ntile(5) OVER (ORDER BY max(created_at), user_id) r,
             ntile(5) OVER (ORDER BY sum(total), user_id) m
      FROM orders
      GROUP BY user_id) s
GROUP BY 1, 2 ORDER BY 1, 2;

-- ana.basket
SELECT a.product_id, b.product_id, count(*)
FROM order_items a
JOIN order_items b ON a.order_id = b.order_id AND a.product_id < b.product_id
GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2 LIMIT 10;

-- set.union
SELECT count(*) FROM (SELECT user_id FROM orders UNION SELECT user_id FROM events) s;

-- set.intersect
SELECT count(*)
FROM (SELECT user_id FROM orders INTERSECT SELECT user_id FROM events WHERE name = 'purchase') s;

-- set.except
SELECT count(*) FROM (SELECT id FROM users EXCEPT SELECT user_id FROM orders) s;

-- rec.referrals
WITH RECURSIVE t AS (SELECT id, 0 AS d
                     FROM users
                     WHERE referred_by IS NULL
                     UNION ALL
                     SELECT u.id, t.d + 1
                     FROM users u
                     JOIN t ON u.referred_by = t.id)
SELECT d, count(*)
FROM t
GROUP BY 1 ORDER BY 1;

-- rec.category_sales
WITH RECURSIVE t AS (SELECT id, id AS root
                     FROM categories
                     WHERE parent_id IS NULL
                     UNION ALL
                     SELECT c.id, t.root
                     FROM categories c
                     JOIN t ON c.parent_id = t.id)
SELECT root, sum(i.quantity * i.unit_price)
FROM t
JOIN products p ON p.category_id = t.id
JOIN order_items i ON i.product_id = p.id
GROUP BY 1 ORDER BY 1;

-- join.range_mrr
SELECT m::date, count(*), sum(s.mrr)
FROM generate_series(date '2024-01-01', '2025-06-01', '1 month') m
JOIN subscriptions s ON s.started_on <= m AND (s.ended_on IS NULL OR s.ended_on > m)
GROUP BY 1 ORDER BY 1;

-- join.range_campaign
SELECT c.name, count(*), sum(o.total)
FROM campaigns c
JOIN orders o ON o.created_at BETWEEN c.starts_at AND c.ends_at
GROUP BY 1 ORDER BY 1;

-- join.scd_fx
SELECT o.currency, sum(o.total * f.rate)
FROM orders o
JOIN fx_rates f
  ON f.currency = o.currency
  AND o.created_at >= f.valid_from
  AND o.created_at < f.valid_to
GROUP BY 1 ORDER BY 1;

-- join.asof
SELECT o.currency, sum(o.total * f.rate)
FROM orders o
CROSS JOIN LATERAL (SELECT rate
                    FROM fx_rates f
                    WHERE f.currency = o.currency AND f.valid_from <= o.created_at
                    ORDER BY f.valid_from DESC LIMIT 1) f
WHERE o.created_at >= '2025-04-01'
GROUP BY 1 ORDER BY 1;

-- join.or_identity
SELECT count(*)
FROM orders o
JOIN users u ON u.email = o.contact_email OR u.phone = o.contact_phone
WHERE o.tenant_id = 77 AND u.tenant_id = 77;

-- join.or_indexed
SELECT count(*)
FROM orders o
JOIN users u ON u.id = o.user_id OR u.email = o.contact_email
WHERE o.created_at >= '2025-06-01';

-- join.jsonb_key
SELECT p.category_id, count(*)
FROM events e
JOIN products p ON p.id = (e.properties->>'product_id')::bigint
WHERE e.name = 'add_to_cart'
GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10;

-- write.update
UPDATE daily t SET rev = s.rev
FROM (SELECT o.tenant_id, o.created_at::date AS d, sum(i.quantity * i.unit_price) AS rev, count(*) AS n
      FROM orders o
      JOIN order_items i ON i.order_id = o.id
      GROUP BY 1, 2) s
WHERE (t.tenant_id, t.d) = (s.tenant_id, s.d) AND t.rev <> s.rev;

-- write.delete
DELETE FROM subscriptions s
WHERE s.ended_on < '2024-04-01'
  AND s.user_id NOT IN (SELECT user_id FROM orders WHERE status = 'paid' AND total > 450);

-- write.merge
MERGE INTO daily t
USING (SELECT o.tenant_id, o.created_at::date AS d, sum(i.quantity * i.unit_price) AS rev, count(*) AS n
       FROM orders o
       JOIN order_items i ON i.order_id = o.id
       GROUP BY 1, 2) s
ON t.tenant_id = s.tenant_id AND t.d = s.d
WHEN MATCHED AND t.rev <> s.rev THEN UPDATE SET rev = s.rev
WHEN NOT MATCHED THEN INSERT VALUES (s.tenant_id, s.d, s.rev, s.n);

-- write.filter
UPDATE events SET referrer = NULL WHERE duration_ms > 7600 AND name = 'search';

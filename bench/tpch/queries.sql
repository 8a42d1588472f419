-- The 22 business questions of TPC-H, with the specification's validation parameters.  Each keeps
-- the shape that makes it hard (correlated subqueries, NOT IN, OR across tables).  Every ORDER BY
-- is total, so a query has one right answer.  PostgreSQL and DuckDB both run this file unchanged.

-- Pricing summary of everything shipped.
-- q1
SELECT l_returnflag, l_linestatus,
       sum(l_quantity) AS quantity,
       sum(l_extendedprice) AS list_price,
       sum(l_extendedprice * (1 - l_discount)) AS discounted,
       sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) AS charged,
       avg(l_quantity) AS mean_quantity,
       avg(l_extendedprice) AS mean_price,
       avg(l_discount) AS mean_discount,
       count(*) AS line_count
FROM lineitem
WHERE l_shipdate <= date '1998-12-01' - interval '90 days'
GROUP BY 1, 2
ORDER BY 1, 2;

-- The cheapest European supplier of each brass part of one size.
-- q2
SELECT s_acctbal, s_name, n_name, p_partkey, p_mfgr, s_address, s_phone, s_comment
FROM part
JOIN partsupp ON ps_partkey = p_partkey
JOIN supplier ON s_suppkey = ps_suppkey
JOIN nation ON n_nationkey = s_nationkey
JOIN region ON r_regionkey = n_regionkey
WHERE p_size = 15 AND p_type LIKE '%BRASS' AND r_name = 'EUROPE'
  AND ps_supplycost = (SELECT min(offer.ps_supplycost)
                       FROM partsupp offer
                       JOIN supplier s ON s.s_suppkey = offer.ps_suppkey
                       JOIN nation n ON n.n_nationkey = s.s_nationkey
                       JOIN region r ON r.r_regionkey = n.n_regionkey
                       WHERE offer.ps_partkey = p_partkey AND r.r_name = 'EUROPE')
ORDER BY s_acctbal DESC, n_name, s_name, p_partkey
LIMIT 100;

-- The most valuable orders not yet shipped.
-- q3
SELECT l_orderkey, sum(l_extendedprice * (1 - l_discount)) AS revenue, o_orderdate, o_shippriority
FROM customer
JOIN orders ON o_custkey = c_custkey
JOIN lineitem ON l_orderkey = o_orderkey
WHERE c_mktsegment = 'BUILDING'
  AND o_orderdate < date '1995-03-15' AND l_shipdate > date '1995-03-15'
GROUP BY 1, 3, 4
ORDER BY revenue DESC, o_orderdate, l_orderkey
LIMIT 10;

-- One quarter's orders with a late line, by priority.
-- q4
SELECT o_orderpriority, count(*) AS late_orders
FROM orders
WHERE o_orderdate >= date '1993-07-01' AND o_orderdate < date '1993-07-01' + interval '3 months'
  AND EXISTS (SELECT 1 FROM lineitem WHERE l_orderkey = o_orderkey AND l_commitdate < l_receiptdate)
GROUP BY 1
ORDER BY 1;

-- Revenue from domestic trade in each Asian nation.
-- q5
SELECT n_name, sum(l_extendedprice * (1 - l_discount)) AS revenue
FROM customer
JOIN orders ON o_custkey = c_custkey
JOIN lineitem ON l_orderkey = o_orderkey
JOIN supplier ON s_suppkey = l_suppkey AND s_nationkey = c_nationkey
JOIN nation ON n_nationkey = s_nationkey
JOIN region ON r_regionkey = n_regionkey
WHERE r_name = 'ASIA'
  AND o_orderdate >= date '1994-01-01' AND o_orderdate < date '1994-01-01' + interval '1 year'
GROUP BY 1
ORDER BY revenue DESC, n_name;

-- What one year's small discounts cost.
-- q6
SELECT sum(l_extendedprice * l_discount) AS forgone
FROM lineitem
WHERE l_shipdate >= date '1994-01-01' AND l_shipdate < date '1994-01-01' + interval '1 year'
  AND l_discount BETWEEN 0.05 AND 0.07 AND l_quantity < 24;

-- Trade between France and Germany, by year and direction.
-- q7
SELECT seller.n_name AS exporter, buyer.n_name AS importer,
       extract(year FROM l_shipdate) AS ship_year,
       sum(l_extendedprice * (1 - l_discount)) AS revenue
FROM supplier
JOIN lineitem ON l_suppkey = s_suppkey
JOIN orders ON o_orderkey = l_orderkey
JOIN customer ON c_custkey = o_custkey
JOIN nation seller ON seller.n_nationkey = s_nationkey
JOIN nation buyer ON buyer.n_nationkey = c_nationkey
WHERE (seller.n_name = 'FRANCE' AND buyer.n_name = 'GERMANY'
       OR seller.n_name = 'GERMANY' AND buyer.n_name = 'FRANCE')
  AND l_shipdate BETWEEN date '1995-01-01' AND date '1996-12-31'
GROUP BY 1, 2, 3
ORDER BY 1, 2, 3;

-- Brazil's share of the American market for one type of part.
-- q8
SELECT extract(year FROM o_orderdate) AS order_year,
       sum(CASE WHEN seller.n_name = 'BRAZIL' THEN l_extendedprice * (1 - l_discount) ELSE 0 END)
       / sum(l_extendedprice * (1 - l_discount)) AS market_share
FROM part
JOIN lineitem ON l_partkey = p_partkey
JOIN supplier ON s_suppkey = l_suppkey
JOIN orders ON o_orderkey = l_orderkey
JOIN customer ON c_custkey = o_custkey
JOIN nation buyer ON buyer.n_nationkey = c_nationkey
JOIN region ON r_regionkey = buyer.n_regionkey
JOIN nation seller ON seller.n_nationkey = s_nationkey
WHERE r_name = 'AMERICA' AND p_type = 'ECONOMY ANODIZED STEEL'
  AND o_orderdate BETWEEN date '1995-01-01' AND date '1996-12-31'
GROUP BY 1
ORDER BY 1;

-- Profit on green parts, by the supplier's nation and year.
-- q9
SELECT n_name, extract(year FROM o_orderdate) AS order_year,
       sum(l_extendedprice * (1 - l_discount) - ps_supplycost * l_quantity) AS profit
FROM part
JOIN lineitem ON l_partkey = p_partkey
JOIN supplier ON s_suppkey = l_suppkey
JOIN partsupp ON ps_partkey = l_partkey AND ps_suppkey = l_suppkey
JOIN orders ON o_orderkey = l_orderkey
JOIN nation ON n_nationkey = s_nationkey
WHERE p_name LIKE '%green%'
GROUP BY 1, 2
ORDER BY 1, 2 DESC;

-- The customers who returned the most in one quarter.
-- q10
SELECT c_custkey, c_name, sum(l_extendedprice * (1 - l_discount)) AS returned,
       c_acctbal, n_name, c_address, c_phone, c_comment
FROM customer
JOIN orders ON o_custkey = c_custkey
JOIN lineitem ON l_orderkey = o_orderkey
JOIN nation ON n_nationkey = c_nationkey
WHERE o_orderdate >= date '1993-10-01' AND o_orderdate < date '1993-10-01' + interval '3 months'
  AND l_returnflag = 'R'
GROUP BY c_custkey, c_name, c_acctbal, c_phone, n_name, c_address, c_comment
ORDER BY returned DESC, c_custkey
LIMIT 20;

-- The parts that make up most of Germany's stock.  The threshold, 0.0001 divided by the scale, is
-- one over the number of suppliers.
-- q11
SELECT ps_partkey, sum(ps_supplycost * ps_availqty) AS stock_value
FROM partsupp
JOIN supplier ON s_suppkey = ps_suppkey
JOIN nation ON n_nationkey = s_nationkey
WHERE n_name = 'GERMANY'
GROUP BY 1
HAVING sum(ps_supplycost * ps_availqty)
       > (SELECT sum(ps_supplycost * ps_availqty) / (SELECT count(*) FROM supplier)
          FROM partsupp
          JOIN supplier ON s_suppkey = ps_suppkey
          JOIN nation ON n_nationkey = s_nationkey
          WHERE n_name = 'GERMANY')
ORDER BY stock_value DESC, ps_partkey;

-- Whether cheap shipping makes urgent orders late.
-- q12
SELECT l_shipmode,
       sum(CASE WHEN o_orderpriority = '1-URGENT' OR o_orderpriority = '2-HIGH'
                THEN 1 ELSE 0 END) AS urgent_lines,
       sum(CASE WHEN o_orderpriority <> '1-URGENT' AND o_orderpriority <> '2-HIGH'
                THEN 1 ELSE 0 END) AS other_lines
FROM orders
JOIN lineitem ON l_orderkey = o_orderkey
WHERE l_shipmode IN ('MAIL', 'SHIP') AND l_commitdate < l_receiptdate AND l_shipdate < l_commitdate
  AND l_receiptdate >= date '1994-01-01' AND l_receiptdate < date '1994-01-01' + interval '1 year'
GROUP BY 1
ORDER BY 1;

-- How many customers have placed how many ordinary orders.
-- q13
SELECT order_count, count(*) AS customers
FROM (SELECT c_custkey, count(o_orderkey) AS order_count
      FROM customer
      LEFT JOIN orders ON o_custkey = c_custkey AND o_comment NOT LIKE '%special%requests%'
      GROUP BY 1) per_customer
GROUP BY 1
ORDER BY 2 DESC, 1 DESC;

-- The share of one month's revenue that came from promotions.
-- q14
SELECT 100.00 * sum(CASE WHEN p_type LIKE 'PROMO%' THEN l_extendedprice * (1 - l_discount) ELSE 0 END)
       / sum(l_extendedprice * (1 - l_discount)) AS promoted_percent
FROM lineitem
JOIN part ON p_partkey = l_partkey
WHERE l_shipdate >= date '1995-09-01' AND l_shipdate < date '1995-09-01' + interval '1 month';

-- One quarter's top supplier.
-- q15
WITH sales AS (
    SELECT l_suppkey AS seller, sum(l_extendedprice * (1 - l_discount)) AS revenue
    FROM lineitem
    WHERE l_shipdate >= date '1996-01-01' AND l_shipdate < date '1996-01-01' + interval '3 months'
    GROUP BY 1)
SELECT s_suppkey, s_name, s_address, s_phone, revenue
FROM supplier
JOIN sales ON seller = s_suppkey
WHERE revenue = (SELECT max(revenue) FROM sales)
ORDER BY 1;

-- How many suppliers without complaints offer each kind of part.
-- q16
SELECT p_brand, p_type, p_size, count(DISTINCT ps_suppkey) AS suppliers
FROM partsupp
JOIN part ON p_partkey = ps_partkey
WHERE p_brand <> 'Brand#45' AND p_type NOT LIKE 'MEDIUM POLISHED%'
  AND p_size IN (49, 14, 23, 45, 19, 3, 36, 9)
  AND ps_suppkey NOT IN (SELECT s_suppkey FROM supplier WHERE s_comment LIKE '%Customer%Complaints%')
GROUP BY 1, 2, 3
ORDER BY 4 DESC, 1, 2, 3;

-- Yearly revenue from unusually small orders of some parts.
-- q17
SELECT sum(l_extendedprice) / 7.0 AS yearly_revenue
FROM lineitem
JOIN part ON p_partkey = l_partkey
WHERE p_brand = 'Brand#23' AND p_container = 'MED BOX'
  AND l_quantity < (SELECT 0.2 * avg(usual.l_quantity)
                    FROM lineitem usual
                    WHERE usual.l_partkey = p_partkey);

-- The largest orders by quantity, with their customers.
-- q18
SELECT c_name, c_custkey, o_orderkey, o_orderdate, o_totalprice, sum(l_quantity) AS quantity
FROM customer
JOIN orders ON o_custkey = c_custkey
JOIN lineitem ON l_orderkey = o_orderkey
WHERE o_orderkey IN (SELECT l_orderkey FROM lineitem GROUP BY 1 HAVING sum(l_quantity) > 300)
GROUP BY 1, 2, 3, 4, 5
ORDER BY o_totalprice DESC, o_orderdate, o_orderkey
LIMIT 100;

-- Revenue from three classes of parts flown and delivered in person.  The planner has to find the
-- join condition inside the OR.  'AIR REG' matches no row, here as in the specification.
-- q19
SELECT sum(l_extendedprice * (1 - l_discount)) AS revenue
FROM lineitem
JOIN part
  ON p_partkey = l_partkey AND p_brand = 'Brand#12' AND p_size BETWEEN 1 AND 5
     AND p_container IN ('SM CASE', 'SM BOX', 'SM PACK', 'SM PKG') AND l_quantity BETWEEN 1 AND 11
  OR p_partkey = l_partkey AND p_brand = 'Brand#23' AND p_size BETWEEN 1 AND 10
     AND p_container IN ('MED BAG', 'MED BOX', 'MED PKG', 'MED PACK') AND l_quantity BETWEEN 10 AND 20
  OR p_partkey = l_partkey AND p_brand = 'Brand#34' AND p_size BETWEEN 1 AND 15
     AND p_container IN ('LG CASE', 'LG BOX', 'LG PACK', 'LG PKG') AND l_quantity BETWEEN 20 AND 30
WHERE l_shipmode IN ('AIR', 'AIR REG') AND l_shipinstruct = 'DELIVER IN PERSON';

-- Canadian suppliers who hold too many forest-coloured parts.
-- q20
SELECT s_name, s_address
FROM supplier
JOIN nation ON n_nationkey = s_nationkey
WHERE n_name = 'CANADA'
  AND s_suppkey IN (
      SELECT ps_suppkey
      FROM partsupp
      WHERE ps_partkey IN (SELECT p_partkey FROM part WHERE p_name LIKE 'forest%')
        AND ps_availqty > (SELECT 0.5 * sum(l_quantity)
                           FROM lineitem
                           WHERE l_partkey = ps_partkey AND l_suppkey = ps_suppkey
                             AND l_shipdate >= date '1994-01-01'
                             AND l_shipdate < date '1994-01-01' + interval '1 year'))
ORDER BY 1;

-- Saudi suppliers who alone were late on an order shared with others.
-- q21
SELECT s_name, count(*) AS delays
FROM supplier
JOIN lineitem late ON late.l_suppkey = s_suppkey
JOIN orders ON o_orderkey = late.l_orderkey
JOIN nation ON n_nationkey = s_nationkey
WHERE n_name = 'SAUDI ARABIA' AND o_orderstatus = 'F' AND late.l_receiptdate > late.l_commitdate
  AND EXISTS (SELECT 1 FROM lineitem other
              WHERE other.l_orderkey = late.l_orderkey AND other.l_suppkey <> late.l_suppkey)
  AND NOT EXISTS (SELECT 1 FROM lineitem also_late
                  WHERE also_late.l_orderkey = late.l_orderkey
                    AND also_late.l_suppkey <> late.l_suppkey
                    AND also_late.l_receiptdate > also_late.l_commitdate)
GROUP BY 1
ORDER BY 2 DESC, 1
LIMIT 100;

-- Well-off customers in seven countries who have never ordered.
-- q22
SELECT substring(c_phone FROM 1 FOR 2) AS country_code, count(*) AS customers,
       sum(c_acctbal) AS balance
FROM customer
WHERE substring(c_phone FROM 1 FOR 2) IN ('13', '31', '23', '29', '30', '18', '17')
  AND c_acctbal > (SELECT avg(c_acctbal)
                   FROM customer
                   WHERE c_acctbal > 0.00
                     AND substring(c_phone FROM 1 FOR 2) IN ('13', '31', '23', '29', '30', '18', '17'))
  AND NOT EXISTS (SELECT 1 FROM orders WHERE o_custkey = c_custkey)
GROUP BY 1
ORDER BY 1;

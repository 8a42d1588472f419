-- A sharded fact table joined with a small, filtered local table: one brand's revenue by size.
-- filtered
SELECT p_size, count(*) AS lines, sum(l_extendedprice * (1 - l_discount)) AS revenue
FROM lineitem
JOIN part ON p_partkey = l_partkey
WHERE p_brand = 'Brand#23'
GROUP BY 1
ORDER BY 1;

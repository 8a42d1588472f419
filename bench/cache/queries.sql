-- Scans that have little else to do, so that the cost of filling the cache shows.  The suite also
-- takes q1 and q6 from the TPC-H-style queries.

-- wide
SELECT * FROM lineitem WHERE l_partkey = 77;

-- like
SELECT count(*) FROM lineitem WHERE l_comment LIKE '%special%';

-- count
SELECT count(*) FROM lineitem;

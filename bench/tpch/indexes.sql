-- Without these, stock runs the subqueries of q17 and q20 as one scan of lineitem per outer row.
CREATE INDEX lineitem_part_supplier ON lineitem (l_partkey, l_suppkey);
CREATE INDEX orders_customer ON orders (o_custkey);

-- The table and its indexes are evicted before every run.

-- cold.scan
select sum(amount) from history;
-- cold.bitmap_range
select sum(amount) from history where day between :rows / 20 and :rows / 5;
-- cold.bitmap_scattered enable_indexscan=off
select sum(amount) from history where account < :rows / 10000;
-- cold.index_range
select sum(amount) from history where id between :rows / 20 and :rows / 10;
-- cold.index_join
select sum(amount) from generate_series(1, :rows / 20000 + 1) wanted join history on account = wanted;

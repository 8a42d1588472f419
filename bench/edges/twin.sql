-- A scan marks the dead index entries that it meets, which speeds up every later scan.

-- dead.index
select count(payload) from queue where id < :rows / 20;
-- dead.index_only
select count(*) from queue where state = 0;
-- dead.lookup
select count(payload) from generate_series(1, :rows / 200) wanted join queue on id = wanted;

-- Batches pass through Append and Subquery Scan: with members of both kinds, pruning at run time,
-- rescans, workers, and readers that stop early.
create temp table source as select i as id, i % 7 as g, nullif(i % 50, 0) as v, 'n' || i % 90 as name
    from generate_series(1, 9000) i;
create table parts (id int, g int, v int, name text) partition by range (id);
create table parts_low partition of parts for values from (minvalue) to (3000);
create table parts_empty partition of parts for values from (3000) to (3001);
create table parts_high (name text, v int, g int, id int);
alter table parts attach partition parts_high for values from (3001) to (maxvalue);
insert into parts select * from source where id <> 3000;
create index on parts_high (v);
analyze parts;

select g, count(v), max(name) from parts group by g order by g;
select g, count(v), min(name) from (
    select g, v, name from parts union all select n, null, 'made ' || n from generate_series(1, 1500) n
    union all select g, v * 2, name from source where v > 9 union all select 1, 2, 'one') u
group by g order by g limit 9;
select count(*), sum(v) from parts where id > (select 4000) and v in (3, 4);
select n, (select sum(v) from parts where id between n * 1000 and n * 1500) from generate_series(0, 7) n;
select count(*), sum(total) from (select g, name, sum(v) as total from parts group by 1, 2 offset 0) t
    join source s using (name) where total > 350;

-- No row past the limit is divided by.
select count(*) from (select p.id from (select id, 1 / (id - 2000) as q from parts) p
                      left join (select * from source offset 0) s on s.id = p.id + p.q limit 1500) t;

set parallel_setup_cost = 0;
set parallel_tuple_cost = 0;
set min_parallel_table_scan_size = 0;
set max_parallel_workers_per_gather = 2;
select g, count(v), max(name) from parts group by g order by g;
select count(*), sum(a.v) from parts a join parts b on a.id = b.v;
drop table parts;

-- One query a line, after its name. Unless a name line says otherwise, work_mem is 256MB.
-- A large OFFSET makes the server produce every row while sending only the last;
-- skipping that work would be a special case for the benchmark.

-- join.large
select sum(r.v::int8 + s.v) from r join s using (k);
-- join.spill work_mem=4MB
select sum(r.v::int8 + s.v) from r join s using (k);
-- join.skew
select sum(r.v::int8 + z.v) from r join skewed z using (k);
-- join.selective
select count(*), sum(s.v) from r join s using (k) where r.v <= :r_rows / 100;
-- join.text
select count(*), sum(p.id) from people p join visits v using (name);
-- join.anti
select count(*) from r where not exists (select 1 from skewed z where z.k = r.k);
-- join.small
select count(*), sum(d.kind) from people p join dim d on d.id = p.dim_id;
-- join.rows
select count(x.*) from (select p.*, v.v from people p join visits v using (name) offset :visits_rows - 1) x;

-- sort.int
select k from (select * from t order by k offset :t_rows - 1) x;
-- sort.spill work_mem=4MB
select k from (select * from t order by k offset :t_rows - 1) x;
-- sort.multi
select id from (select id, joined, dim_id from people order by joined desc, dim_id, id offset :people_rows - 1) x;
-- sort.numeric
select balance from (select id, balance from people order by balance offset :people_rows - 1) x;
-- sort.text
select name from (select * from visits order by name collate "C" offset :visits_rows - 1) x;
-- sort.collated
select name from (select id, name from people order by name collate "en-US-x-icu" offset :people_rows - 1) x;
-- sort.wide work_mem=1GB
select * from people order by dim_id, id offset :people_rows - 1;
-- sort.top
select * from t order by k, v limit 10;
-- sort.presorted
select * from t order by v offset :t_rows - 1;

-- agg.few
select joined, count(*), sum(balance), avg(balance) from people group by 1 order by 1 limit 1;
-- agg.many
select k, count(*), sum(v) from s group by k order by 2 desc, 1 limit 1;
-- agg.distinct
select count(distinct name) from visits;

-- flights.join
select count(*), sum(f.delay) from flights f join airports a on a.iata = f.origin join airports b on b.iata = f.destination where a.state <> b.state;
-- flights.self
select count(*) from flights a join flights b on a.origin = b.destination and a.departed = b.departed;
-- flights.sort
select * from flights order by origin, destination, departed, delay, distance offset 2999999;
-- flights.routes
select a.state, b.state, count(*), avg(f.delay) from flights f join airports a on a.iata = f.origin join airports b on b.iata = f.destination group by 1, 2 order by 3 desc, 1, 2 limit 1;

-- A large OFFSET makes the server produce every row while sending only the last, or none.

-- small.filter
select count(*) from small where amount > 700 and label like 'a%';
-- small.join
select name, sum(amount) from small join kind k on k.id = kind group by 1 order by 2 desc limit 3;
-- small.lookup
select sum(region) from small s join parent p on p.id = s.parent where s.id < 400;
-- medium.sort
select * from medium order by label offset 29999;
-- medium.join
select region, count(*) from medium m join parent p on p.id = m.parent group by 1;
-- medium.range
select sum(amount) from fact where id < 8000;

-- limit.filter
select id from fact where amount = 1000 and kind < 50 limit 20;
-- limit.join
select f.id from fact f join parent p on p.id = f.parent where region = 7 and a = 3 limit 100;
-- limit.ordered
select f.id from fact f join parent p on p.id = f.parent where region = 7 and a = 3 order by f.id limit 200;
-- limit.exists
select count(*) from kind k where exists (select from fact f where f.kind = k.id and f.amount > k.id offset 0);

-- rescan.aggregate
select sum((select sum(amount) from fact f where f.parent = p.id)) from parent p where region < 10;
-- rescan.scan
select sum((select count(*) from kind k where k.id > m.kind)) from medium m;
-- rescan.top
select sum(t.id) from parent p, lateral (select id from fact f where f.parent = p.id order by amount desc limit 2) t where region < 10;
-- rescan.join
select sum((select max(q.region) from fact f join parent q on q.id = f.kind where f.parent = p.id)) from parent p where region < 5;

-- wide.sort
select * from many_columns order by parent, id offset :rows / 20 - 1;
-- wide.top
select * from many_columns order by parent, id limit 10;
-- wide.join
select * from many_columns a join many_columns b on b.id = a.parent offset :rows;
-- wide.values
select max(length(body)) from (select * from long_values order by parent offset 0) t;
-- wide.lookup
select count(body) from medium m join long_values l on l.id = m.parent;

-- partitions.aggregate
select kind, sum(amount) from parted group by 1;
-- partitions.join
select count(*) from parted t join parent p on p.id = t.parent where region = 3;
-- partitions.filter
select * from parted where label like '000%';

-- estimate.low
select sum(g.amount) from fact f join fact g on g.parent = f.parent where f.a = 1 and f.b = 1 and f.c = 1;
-- estimate.text
select sum(g.amount) from fact f join fact g on g.label = f.label where f.a = 1 and f.b = 1 and f.c = 1;
-- estimate.high
select g.kind, count(*) from fact f join fact g on g.parent = f.parent where f.a > f.b group by 1;
-- estimate.sort
select * from fact where a = 1 and b = 1 and c = 1 order by amount, id offset :rows / 32 - 1;

-- index.ordered
select * from fact where id >= 0 and id < :rows / 4 order by id offset :rows / 4 - 1;
-- index.scattered
select * from fact where label < '1' order by label offset :rows / 16;
-- index.only
select id from fact order by id offset :rows - 1;
-- index.one_each
select sum((select amount from fact f where f.id = p.id * 7)) from parent p;
-- index.one_sum_each
select sum((select sum(amount) from fact f where f.label = m.label)) from medium m;
-- index.cached
select sum((select sum(region) from parent p where p.id = f.kind)) from fact f where id < :rows / 10;

-- with.twice
with t as (select parent, kind, amount from fact where a < 16) select (select sum(amount) from t), count(*) from t where kind = 3;
-- with.limit
with t as materialized (select id from fact where amount = 1000) select * from t limit 20;

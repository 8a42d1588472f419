-- In each of these, core avoids work that a batch is tempted to do.

-- toast.cheap_first
select count(*) from document where tenant = 'tenant7' and doc ->> 'status' = 's1';
-- toast.in_list
select count(*) from document where body not in ('', 'n/a');
-- toast.recheck enable_indexscan=off
select count(*), max(id) from document where doc ->> 'stage' in ('1', '2');
-- compressed.filter
select count(*) from packed where doc @> '{"status": {"phase": "p1"}}';
-- compressed.fields
select count(doc ->> 'ref'), count(doc -> 'status') from packed;
-- compressed.coalesce
select id from packed where coalesce(native::text, doc ->> 'ref') = '77';
-- compressed.page
select id, doc ->> 'ref', length(doc ->> 'body') from packed order by hashint4(id), id limit 20;

-- expression.nested_case
select sum(case case case region :recode end :recode end :recode end) from job where id <= :rows / 100;
-- expression.long_case
select sum(case id :long_case end) from job where id % 20 = 0 and id <= :rows / 100;
-- expression.pivot
select :pivot from job where began <= :rows / 1000;

-- subquery.few_rows
select id, (select sum(cost) from step where job = j.id) from job j where ended < began;
-- subquery.few_tops
select j.id, l.id from job j, lateral (select id from step where job = j.id order by id desc limit 3) l where ended < began;
-- subquery.coalesce
select sum(coalesce(region, (select max(cost) from step where job = j.id))) from job j;
-- subquery.case
select sum(case when id < 10 then (select count(*) from step where job = j.id) else 0 end) from job j;
-- subquery.or
select count(*) from job j where id > 20 or (select max(cost) from step where job = j.id) > 90;

-- first.semi_join
select count(*) from job j where id <= :rows / 100 and exists (select from step s where s.kind = j.region and s.id <> j.id);
-- first.rescan
select count(*) from job j where id <= :rows / 100 and (region < 0 or exists (select from step s where s.state = j.region % 5 and s.cost > j.id));

-- or.join
select count(*), count(parent) from job left join link on parent = name or child = name;
-- or.lists
select count(*) from job where name in (select parent from few_links) or name in (select child from few_links);

-- long.prefix work_mem=4MB
select count(*) from (select * from job order by repeat('a', 300) || lpad(id::text, 10, '0') offset 0) t;
-- long.results work_mem=4MB
select sum(length(x)) from (select repeat(name, case when id * 200 / :rows = 1 and id % 10000 < 1000 then 3000 else 1 end) as x from job offset 0) t;
-- long.arrays work_mem=4MB
select region, cardinality(array_agg(repeat(name, 30))) from job group by 1;

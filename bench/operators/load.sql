-- Tables for queries.sql.  The variables are row counts, from hwcbench/operators.py.

-- Join inputs. Keys are sparse and in random order; every row of s matches r.
create table r as select hashint4(i) as k, i as v from generate_series(1, :r_rows) i;
create table s as select hashint4(1 + (hashint8(i) & 2147483647) % :r_rows) as k, i as v
  from generate_series(1, :s_rows) i;
create table dim as select i as id, i % 50 as kind from generate_series(1, :dim_rows) i;
create table skewed as
  select hashint4(floor(:r_rows ^ ((hashint8(i) & 2147483647) / 2147483648.0)::float8)::int) as k, i as v
  from generate_series(1, :skewed_rows) i;

-- Sort and aggregate inputs.
create table t as select hashint4(i) as k, i as v from generate_series(1, :t_rows) i;
create table people as
  select i as id,
         left(md5(i::text), 8 + i % 17) as name,
         1 + (hashint4(i) & 2147483647) % :dim_rows as dim_id,
         date '2020-01-01' + (hashint4(i + 1) & 1023) as joined,
         ((hashint4(i + 2) % 10000000) / 100.0)::numeric(12, 2) as balance,
         repeat(md5((-i)::text), 3) as note
  from generate_series(1, :people_rows) i;
create table visits as
  select left(md5(p::text), 8 + p % 17) as name, i as v
  from generate_series(1, :visits_rows) i, lateral (select 1 + (hashint8(i) & 2147483647) % :people_rows as p) x;

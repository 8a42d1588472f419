create table t as select hashint4(i) as k, i as v from (select generate_series(1, :t_rows) as i) numbers;

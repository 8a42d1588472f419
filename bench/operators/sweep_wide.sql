create table wide as
  select hashint4(i) as k, i as v, rpad('', :bytes, md5(i::text)) as payload
  from generate_series(1, :rows) i;

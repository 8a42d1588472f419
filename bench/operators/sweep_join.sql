-- Every row of s matches one of r.  The matches follow Zipf's law, drawn by inverting its continuous
-- form; exponent 0 is uniform.
create table r as select hashint4(i) as k, i as v from generate_series(1, :r_rows) i;
create table s as
  select hashint4(floor(case when :zipf = 1 then (:r_rows + 1)::float8 ^ u
                             else (1 + u * ((:r_rows + 1)::float8 ^ (1 - :zipf) - 1)) ^ (1 / (1 - :zipf)::float8)
                        end)::int) as k,
         i as v
  from (select generate_series(1, :s_rows) as i) numbers,
       lateral (select (hashint8(i) & 2147483647) / 2147483648::float8 as u) uniform;

CREATE TABLE history AS
SELECT i AS id, i AS day, (hashint4(i) & 2147483647) % (:rows / 100) AS account, i % 100 AS amount,
       repeat('x', 100) AS payload
FROM generate_series(1, :rows / 2) i;
ALTER TABLE history ADD PRIMARY KEY (id);
CREATE INDEX ON history (account);
CREATE INDEX ON history USING brin (day);

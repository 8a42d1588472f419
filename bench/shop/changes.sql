-- Made after the vacuum, to leave dead rows and pages that are not all-visible.  Autovacuum is off
-- for these two tables.
SET LOCAL timezone = 'UTC';
UPDATE orders SET updated_at = updated_at + interval '1 d' WHERE id % 37 = 0;
UPDATE users SET last_login = timestamptz '2025-06-30' WHERE email LIKE '%77@%';

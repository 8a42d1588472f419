# Each statement waits for rows that another transaction has updated, deleted or moved to another
# partition.  At READ COMMITTED it then rechecks them, and at the other levels it fails.

setup { CALL reset_stock(); }

session other
setup { BEGIN; }
step change {
    UPDATE stock SET amount = amount + 100 WHERE id IN (7, 8, 1100);
    UPDATE stock SET kind = kind + 1 WHERE id IN (14, 22, 1107);
    UPDATE stock SET id = 5000 WHERE id = 28;
    DELETE FROM stock WHERE id = 35;
    UPDATE delivery SET amount = 1000 WHERE id = 7;
    UPDATE shelf SET amount = amount + 100 WHERE id IN (7, 1107);
}
step move { UPDATE shelf SET id = 5000 WHERE id = 7; }
step commit { COMMIT; }

session ours
setup { BEGIN; }
step filter { UPDATE stock SET amount = amount * 2 WHERE kind = 0 AND id > 0; }
step grouped {
    UPDATE stock SET amount = stock.amount + d.total
    FROM (SELECT id, sum(amount) AS total, min(note) FROM delivery GROUP BY id) d
    WHERE d.id = stock.id AND stock.kind = 0;
}
step joined {
    UPDATE stock SET amount = amount + k.step FROM kind k WHERE k.id = stock.kind AND k.id < 2;
}
step not_in {
    DELETE FROM stock WHERE kind = 0 AND amount NOT IN (SELECT amount + 100 FROM delivery);
}
step correlated {
    UPDATE stock SET amount = amount + (SELECT sum(amount) FROM delivery d WHERE d.id = stock.kind + 1)
    WHERE id % 7 = 0;
}
step initplans {
    UPDATE stock SET amount = amount + (SELECT count(*) FROM delivery WHERE amount > 1)
    WHERE amount < (SELECT max(amount) + 20 FROM delivery WHERE id > 9);
}
step semi { DELETE FROM stock WHERE (id, kind) IN (SELECT id, id % 7 FROM delivery WHERE id < 99); }
step with_query {
    WITH d AS MATERIALIZED (SELECT id, sum(amount) AS total FROM delivery GROUP BY id)
    UPDATE stock SET amount = amount + total + (SELECT count(*) FROM d WHERE id < stock.kind)
    FROM d WHERE d.id = stock.id AND d.id < 40;
}
step recursive {
    WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 200)
    DELETE FROM stock WHERE id < 40 AND (kind = 3 OR EXISTS (SELECT FROM r WHERE n = amount + 0 * kind));
}
step merge {
    MERGE INTO stock s USING (SELECT id, sum(amount) AS total FROM delivery GROUP BY id) d
    ON s.id = d.id
    WHEN MATCHED AND s.amount > 100 THEN DELETE
    WHEN MATCHED THEN UPDATE SET amount = s.amount + total
    WHEN NOT MATCHED THEN INSERT VALUES (d.id, 9, total);
}
step modifying_with {
    WITH gone AS (DELETE FROM stock USING kind k WHERE k.id = kind AND k.step = 1 RETURNING amount)
    SELECT count(*), sum(amount) FROM gone;
}
step partitions {
    UPDATE shelf SET amount = amount + k.step FROM kind k WHERE k.id = shelf.kind AND k.id = 0;
}
step pruned_subquery {
    UPDATE stock SET amount = amount + (SELECT kind + 1 FROM shelf WHERE shelf.id = stock.id)
    WHERE id % 7 = 0;
}
step pruned_join {
    UPDATE stock SET amount = stock.amount + 1 FROM shelf, kind k
    WHERE shelf.id = stock.id AND k.id = shelf.kind + 0 * stock.id AND stock.id % 7 = 0;
}
step lock_sorted {
    SELECT id + 1, amount FROM (
        SELECT * FROM stock WHERE kind = 0 AND id > 0 ORDER BY id / 10, amount LIMIT 6 FOR UPDATE) s;
}
step lock_joined {
    SELECT s.id, s.amount, total
    FROM stock s JOIN (SELECT id, sum(amount) AS total FROM delivery GROUP BY id) d USING (id)
    WHERE kind = 0 AND id < 50 ORDER BY id FOR SHARE OF s;
}
step skip_locked { SELECT id FROM stock WHERE kind = 0 AND id > 0 ORDER BY id + 0 LIMIT 5 FOR UPDATE SKIP LOCKED; }
step end { COMMIT; }
step show {
    SELECT count(*), sum(hashtext(s::text)) FROM (TABLE stock UNION ALL TABLE shelf) s;
}

permutation change filter commit end show
permutation change grouped commit end show
permutation change joined commit end show
permutation change not_in commit end show
permutation change correlated commit end show
permutation change initplans commit end show
permutation change semi commit end show
permutation change with_query commit end show
permutation change recursive commit end show
permutation change merge commit end show
permutation change modifying_with commit end show
permutation change partitions commit end show
permutation move partitions commit end show
permutation change pruned_subquery commit end show
permutation change pruned_join commit end show
permutation change lock_sorted commit end
permutation change lock_joined commit end
permutation change skip_locked commit end

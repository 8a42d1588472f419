DELETE FROM queue WHERE id <= :rows / 20 AND id % 1000 <> 0;
UPDATE queue SET state = 1 WHERE state = 0 AND id <= :rows / 4 - :rows / 400;

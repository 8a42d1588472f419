# Each transaction inserts a row where the other has found none, so they cannot both commit.
#
# expect: could not serialize access due to read/write dependencies

setup { CALL reset_accounts(); DELETE FROM account WHERE id IN (15, 2500); }
setup { VACUUM (INDEX_CLEANUP on) account; }

session one
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step read1 { SELECT sum(balance) FROM seen WHERE id BETWEEN 15 AND 15; }
step write1 { INSERT INTO account VALUES (2500, 1); }
step commit1 { COMMIT; }
teardown { CALL check_that_hwc_ran(); }

session two
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step read2 { SELECT sum(balance) FROM seen WHERE id BETWEEN 2500 AND 2500; }
step write2 { INSERT INTO account VALUES (15, 1); }
step commit2 { COMMIT; }

permutation read1 read2 write1 write2 commit1 commit2
permutation write1 write2 read1 read2 commit2 commit1
permutation read1 write1 read2 commit1 write2 commit2
permutation read1 write1 commit1 read2 write2 commit2

# Each transaction changes a row that the other reads, so they cannot both commit.
#
# expect: could not serialize access due to read/write dependencies

setup { CALL reset_accounts(); }
setup { VACUUM account; }

session one
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step read1 { SELECT sum(balance) FROM seen WHERE id BETWEEN 10 AND 20; }
step write1 { DELETE FROM account WHERE ctid = '(9,1)'; }
step commit1 { COMMIT; }
teardown { CALL check_that_hwc_ran(); }

session two
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step read2 { SELECT sum(balance) FROM seen WHERE id BETWEEN 1000 AND 2900; }
step write2 { UPDATE account SET balance = 0 WHERE ctid = '(0,15)'; }
step commit2 { COMMIT; }

permutation read1 read2 write1 write2 commit1 commit2
permutation write1 write2 read1 read2 commit2 commit1
permutation read1 write1 read2 commit1 write2 commit2
permutation read1 write1 commit1 read2 write2 commit2

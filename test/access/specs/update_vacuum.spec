# A snapshot keeps its rows through updates, deletes, pruning and VACUUM.
#
# expect: (?s)step before:.*3000\|30000.*step during:.*3000\|30000.*step after:.*2000\|21000

setup { CALL reset_accounts(); }
setup { VACUUM account; }

session reader
setup { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step before { SELECT count(*), sum(balance) FROM seen; }
step during { SELECT count(*), sum(balance) FROM seen; }
step after { COMMIT; SELECT count(*), sum(balance) FROM seen; }
teardown { CALL check_that_hwc_ran(); }

session writer
setup { BEGIN; }
step change
{
	UPDATE account SET note = 1 WHERE id % 5 = 0;
	UPDATE account SET balance = balance + 1 WHERE id % 3 = 1;
	DELETE FROM account WHERE id % 3 = 0;
}
step commit { COMMIT; }
step abort { ROLLBACK; }

session cleaner
step vacuum { VACUUM (INDEX_CLEANUP on) account; }

permutation before change commit vacuum during after
permutation change before vacuum commit during vacuum after
permutation change commit before vacuum during after
permutation before change abort vacuum during after

/*
 * lookups.h
 *	  Runs the remote queries on the inner side of a nested loop for many outer rows at once.
 *
 * The plan is core's own: a Nested Loop that sets parameters, and rescans an inner side with
 * remote scans that use them.  That covers every kind of join, LATERAL subqueries and shards,
 * and is right as it stands.  When the executor starts, such a loop is made to read its outer
 * rows ahead.  A scan that needs the rows for one of them asks for those of the following ones
 * too, and keeps them until the loop gets there.
 *
 *	 loops.c       finds the loops and their scans
 *	 read_ahead.c  keeps the outer rows
 *	 answers.c     sends their keys, and keeps what each has found
 */
#ifndef HWC_REMOTE_LOOKUPS_LOOKUPS_H
#define HWC_REMOTE_LOOKUPS_LOOKUPS_H

/* Installs the executor's hooks. */
extern void hwc_lookups_init(void);

#endif

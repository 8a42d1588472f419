/*
 * local.h
 *	  Whether the local database is one of a transaction's writers.
 */
#ifndef HWC_REMOTE_COMMIT_LOCAL_H
#define HWC_REMOTE_COMMIT_LOCAL_H

/* Row locks, sequences, rows of temporary tables and what was rolled back do not count. */
extern bool hwc_has_written_locally(void);

#endif

/*
 * worker.h
 *	  The background worker that runs the resolver for as long as hwc_commit_log has entries.
 */
#ifndef HWC_REMOTE_COMMIT_WORKER_H
#define HWC_REMOTE_COMMIT_WORKER_H

/* Locks on hwc_commit_log as an object, which do not conflict with those on the relation */
#define HWC_LOCK_OF_WORKER 1	/* held by the database's worker */
#define HWC_LOCK_OF_RESOLVING 2 /* held by whoever removes entries */

/* Starts the worker unless it runs.  Call it after adding entries, so that it cannot miss them. */
extern void hwc_worker_ensure(Oid table);

/* The same if there are entries, as there may be after a restart. */
extern void hwc_worker_resume(void);

/* The same when the library is loaded, if the server has only just started. */
extern void hwc_worker_resume_at_load(void);

#endif

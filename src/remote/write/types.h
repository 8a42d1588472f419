/*
 * types.h
 *	  The remote types of the columns that a statement computes with or assigns to.
 *
 * A scan that finds other types than it has assumed just starts again; see fdw/declared.h.  A write
 * cannot, so it asks first.  The session remembers the answer, and from then on the question
 * travels with the statement, only to confirm it.
 *
 * That is still a large part of a one-row UPDATE or DELETE.  So where the server has hwc, such a
 * statement gets a guard instead: a condition that is false if the table's columns have changed.
 */
#ifndef HWC_REMOTE_WRITE_TYPES_H
#define HWC_REMOTE_WRITE_TYPES_H

#include "remote/write/direct.h"
#include "remote/write/stream.h"

typedef struct HwcRemoteTypes
{
	List *converted; /* as in declared.h */
	List *casts;	 /* for each assigned column, the name of its remote type, or NULL if it fits */
	char *question;
	bool needs_confirming; /* the question has to go ahead of the statement */
	char *guard;		   /* if not NULL, the statement has to have this condition instead */
	int nfields;
} HwcRemoteTypes;

extern HwcRemoteTypes hwc_types_find(const HwcDirect *direct, HwcConnection *connection);

/* Takes the stream's next reply, and raises an error if the statement should have been another. */
extern void hwc_types_confirm(const HwcRemoteTypes *types, const HwcDirect *direct,
							  HwcWriteStream *stream);

/* Returns false if the guard kept the statement from changing rows.  It must then be made anew. */
extern bool hwc_types_guard_held(const HwcRemoteTypes *types, HwcConnection *connection,
								 int64 changed);

#endif

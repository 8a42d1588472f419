/*
 * caught.c
 *	  Catches an error as PL/pgSQL's exception blocks do.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/resowner.h"

#include "inspect/caught.h"

ErrorData *
hwc_catch_error(void (*work)(void *), void *arg)
{
	MemoryContext caller = CurrentMemoryContext;
	ResourceOwner callers_owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(caller);
	PG_TRY();
	{
		work(arg);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
	CurrentResourceOwner = callers_owner;
	return error;
}

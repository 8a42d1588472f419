/*
 * hooks.h
 *	  Where statements are kept from hwc, marked and timed.
 */
#ifndef HWC_ADMIN_STATEMENTS_HOOKS_H
#define HWC_ADMIN_STATEMENTS_HOOKS_H

#include "tcop/pquery.h"

extern void hwc_supervision_init(void);

/* To be called after hwc's other executor hooks are installed, so that their time is counted. */
extern void hwc_timing_init(void);

static inline bool
hwc_is_in_explain(void)
{
	return ActivePortal != NULL && ActivePortal->commandTag == CMDTAG_EXPLAIN;
}

#endif

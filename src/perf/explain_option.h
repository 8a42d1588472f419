/*
 * explain_option.h
 *	  EXPLAIN's PERF option, on the versions that let an extension add one.
 */
#ifndef HWC_PERF_EXPLAIN_OPTION_H
#define HWC_PERF_EXPLAIN_OPTION_H

extern void hwc_explain_option_init(void);

#endif

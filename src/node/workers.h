/*
 * workers.h
 *	  Brings the statistics of hwc's nodes from parallel workers to the leader.
 */
#ifndef HWC_NODE_WORKERS_H
#define HWC_NODE_WORKERS_H

/* Defines a hidden setting, and installs an executor hook. */
extern void hwc_workers_init(void);

#endif

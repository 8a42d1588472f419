/*
 * upkeep.h
 *	  Gives back the memory of columns that no longer exist, and what exceeds the limit.
 *
 * All of these need a transaction and accept interrupts.  They do nothing without an arena.
 */
#ifndef HWC_CACHE_UPKEEP_H
#define HWC_CACHE_UPKEEP_H

#include "nodes/pg_list.h"

/* Drops the outdated columns of one table, of some tables in turn, or of all. */
extern void hwc_cache_sweep_table(Oid table);
extern void hwc_cache_sweep_some(void);
extern void hwc_cache_sweep(void);

/* Evicts what exceeds the limit, or what is in the way of the reservations. */
extern void hwc_cache_trim(void);
extern void hwc_cache_yield(void);

/* Drops all that is cached of a table, or for InvalidOid of this database. */
extern void hwc_cache_drop(Oid table);

/* Says that this transaction may have outdated a table's columns, or dropped a database. */
extern void hwc_cache_note_altered_table(Oid table);
extern void hwc_cache_note_dropped_database(void);

#endif

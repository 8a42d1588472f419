/*
 * target.h
 *	  What a command sends for each row of a foreign table, and the SQL that applies it.
 */
#ifndef HWC_REMOTE_WRITE_TARGET_H
#define HWC_REMOTE_WRITE_TARGET_H

#include "nodes/execnodes.h"

#include "codec/layout.h"
#include "vector/batch.h"

/* UPDATE and DELETE send the row's identity first; see fdw/identity.h. */
enum
{
	HWC_SENT_TABLE,
	HWC_SENT_CTID,
	HWC_SENT_IDENTITY
};

typedef struct HwcSentColumn
{
	AttrNumber attribute;
	const char *name; /* the remote one, quoted */
	HwcColumnType type;
	HwcStorage storage;
	FmgrInfo output;
} HwcSentColumn;

typedef struct HwcWriteTarget
{
	CmdType operation;
	bool skips_conflicts; /* ON CONFLICT DO NOTHING */
	const char *name;	  /* the remote one, quoted */
	int ncolumns;
	HwcSentColumn *columns;
	List *regenerated;		 /* the names of the generated columns that an UPDATE sets */
	bool depends_on_session; /* can settings change the text of a value? */
} HwcWriteTarget;

/* Whose user mapping a command uses */
extern Oid hwc_target_user(ResultRelInfo *result, EState *estate);

/* Raises an error if the table is published. */
extern void hwc_target_check(Oid table);

extern HwcWriteTarget hwc_target_describe(ResultRelInfo *result, EState *estate, CmdType operation);

/* The first words of its statements, such as DELETE FROM public.orders */
extern char *hwc_target_summary(CmdType operation, const char *name);

/* One statement for all rows of a flat batch, which has the target's columns */
extern StringInfoData hwc_target_statement(HwcWriteTarget *target, const HwcBatch *rows);

/* The statement for one row, with a parameter for each column */
extern char *hwc_target_template(HwcWriteTarget *target);

/* Runs that for the batch's only row, once it has been prepared under this name. */
extern char *hwc_target_execution(HwcWriteTarget *target, const char *name, const HwcBatch *rows);

#endif

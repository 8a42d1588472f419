/*
 * relation.c
 *	  The function behind a share, and what the planner learns about its rows.
 *
 * Only core's Function Scan calls it.  Where hwc is enabled, scan.c reads the share instead.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_statistic.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/supportnodes.h"
#include "utils/rel.h"
#include "utils/selfuncs.h"
#include "utils/tuplestore.h"

#include "remote/share/reader.h"
#include "remote/share/relation.h"

#define NARGUMENTS 4

static get_relation_stats_hook_type previous_stats_hook;

PG_FUNCTION_INFO_V1(hwc_remote_share);
PG_FUNCTION_INFO_V1(hwc_remote_share_support);

/* hwc_remote_share(shuffle, input, rows, keys) */
Datum
hwc_remote_share(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	HwcShareReader *reader;
	const HwcBatch *batch;
	Datum *values;
	bool *nulls;
	int natts;

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	natts = result->setDesc->natts;
	values = palloc(sizeof(Datum) * natts);
	nulls = palloc(sizeof(bool) * natts);
	reader = hwc_share_reader_create(PG_GETARG_INT32(0), PG_GETARG_INT32(1), result->setDesc);
	while ((batch = hwc_share_reader_next(reader)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		hwc_result_reader_flatten(reader->frames);
		for (int row = 0; row < batch->nrows; row++)
		{
			for (int c = 0; c < natts; c++)
			{
				values[c] = batch->columns[c].values[row];
				nulls[c] = hwc_is_null(&batch->columns[c], row);
			}
			tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
		}
	}
	return (Datum) 0;
}

static bool
describe_call(const Node *node, HwcShareCall *call)
{
	const FuncExpr *expr = (const FuncExpr *) node;
	Datum values[NARGUMENTS];
	FmgrInfo function;

	if (node == NULL || !IsA(node, FuncExpr) || list_length(expr->args) != NARGUMENTS)
		return false;
	for (int a = 0; a < NARGUMENTS; a++)
	{
		const Const *argument = list_nth(expr->args, a);

		if (!IsA(argument, Const) || argument->constisnull)
			return false;
		values[a] = argument->constvalue;
	}
	fmgr_info(expr->funcid, &function);
	if (function.fn_addr != hwc_remote_share)
		return false;
	*call = (HwcShareCall){.function = expr->funcid,
						   .shuffle = DatumGetInt32(values[0]),
						   .input = DatumGetInt32(values[1]),
						   .rows = DatumGetInt64(values[2]),
						   .keys = DatumGetInt64(values[3])};
	return true;
}

bool
hwc_is_share_call(List *functions, HwcShareCall *call)
{
	return hwc_shares_exist() && list_length(functions) == 1 &&
		   describe_call(linitial_node(RangeTblFunction, functions)->funcexpr, call);
}

Datum
hwc_remote_share_support(PG_FUNCTION_ARGS)
{
	SupportRequestRows *request = (SupportRequestRows *) PG_GETARG_POINTER(0);
	HwcShareCall call;

	if (!IsA(request, SupportRequestRows) || !describe_call(request->node, &call))
		PG_RETURN_POINTER(NULL);
	request->rows = (double) Max(call.rows, 1);
	PG_RETURN_POINTER(request);
}

/*
 * As in pg_statistic: negative for a share of the rows, and 0 if unknown.  The first key stands for
 * all, so that their product is right.  A broadcast has no keys, but is usually the side whose join
 * columns are unique.  Without any figure, core would rather sort than hash it.
 */
static double
distinct_values(const HwcShareCall *call, const RelOptInfo *rel, AttrNumber attribute)
{
	const HwcShuffleShare *share = hwc_share_find(call->shuffle);
	List *keys;

	if (share == NULL || share->state != HWC_SHARE_SENT || call->input < 0 ||
		call->input >= share->setup.ninputs || attribute < 1)
		return 0;
	keys = share->setup.inputs[call->input].keys;
	if (keys == NIL)
		return rel && bms_next_member(rel->attr_needed[attribute - rel->min_attr], 0) > 0 ? -1 : 0;
	if (linitial_int(keys) == attribute - 1)
		return (double) Max(call->keys, 1);
	return list_member_int(keys, attribute - 1) ? 1 : 0;
}

static HeapTuple
make_statistics(double distinct)
{
	Relation catalog = table_open(StatisticRelationId, AccessShareLock);
	Datum values[Natts_pg_statistic] = {[Anum_pg_statistic_stadistinct - 1] =
											Float4GetDatum((float4) distinct)};
	bool nulls[Natts_pg_statistic];
	HeapTuple tuple;

	for (int a = 1; a <= Natts_pg_statistic; a++)
		nulls[a - 1] = a >= Anum_pg_statistic_stanumbers1;
	tuple = heap_form_tuple(RelationGetDescr(catalog), values, nulls);
	table_close(catalog, AccessShareLock);
	return tuple;
}

static const RelOptInfo *
rel_of(const PlannerInfo *root, const RangeTblEntry *entry)
{
	for (int r = 1; r < root->simple_rel_array_size; r++)
		if (root->simple_rte_array[r] == entry)
			return root->simple_rel_array[r];
	return NULL;
}

static bool
supply_statistics(PlannerInfo *root, RangeTblEntry *entry, AttrNumber attribute,
				  VariableStatData *data)
{
	HwcShareCall call;
	double distinct;

	if (entry->rtekind != RTE_FUNCTION || !hwc_is_share_call(entry->functions, &call) ||
		(distinct = distinct_values(&call, rel_of(root, entry), attribute)) == 0)
		return previous_stats_hook && previous_stats_hook(root, entry, attribute, data);
	data->statsTuple = make_statistics(distinct);
	data->freefunc = heap_freetuple;
	return true;
}

void
hwc_share_relation_init(void)
{
	previous_stats_hook = get_relation_stats_hook;
	get_relation_stats_hook = supply_statistics;
	hwc_share_scan_init();
}

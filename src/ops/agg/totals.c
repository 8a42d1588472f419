/*
 * totals.c
 *	  Makes the expressions with which one aggregation sums up the results of another.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/syscache.h"

#include "ops/agg/totals.h"

/* Those that totals remove from a query, or add to it. */
static const Oid traded_functions[] = {
	F_AVG_INT2,		F_AVG_INT4,		F_AVG_INT8,	   F_AVG_NUMERIC, F_COUNT_,
	F_COUNT_ANY,	F_SUM_INT2,		F_SUM_INT4,	   F_SUM_INT8,	  F_SUM_NUMERIC,
	F_INT8_NUMERIC, F_NUMERIC_INT8, F_NUMERIC_DIV,
};

static bool
has_default_rights(Oid function)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	bool is_default;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);
	is_default = heap_attisnull(tuple, Anum_pg_proc_proacl, NULL);
	ReleaseSysCache(tuple);
	return is_default;
}

/* Core records no dependency on a built-in function, since it checks rights at each start. */
static void
depend_on(Oid function, PlannedStmt *statement)
{
	uint32 hash = GetSysCacheHashValue1(PROCOID, ObjectIdGetDatum(function));
	PlanInvalItem *item;
	ListCell *cell;

	foreach(cell, statement->invalItems)
	{
		item = lfirst(cell);
		if (item->cacheId == PROCOID && item->hashValue == hash)
			return;
	}
	item = makeNode(PlanInvalItem);
	item->cacheId = PROCOID;
	item->hashValue = hash;

	/* The last items are those of plan/expiry.c. */
	statement->invalItems = lcons(item, list_copy(statement->invalItems));
}

bool
hwc_may_use_totals(PlannedStmt *statement)
{
	for (int f = 0; f < lengthof(traded_functions); f++)
	{
		if (!has_default_rights(traded_functions[f]))
			return false;
		depend_on(traded_functions[f], statement);
	}
	return true;
}

Aggref *
hwc_applied_to(const Aggref *model, Expr *argument)
{
	Aggref *aggref = makeNode(Aggref);

	*aggref = *model;
	aggref->aggfilter = NULL;
	aggref->aggdistinct = NIL;
	aggref->aggstar = argument == NULL;
	aggref->args = argument ? list_make1(makeTargetEntry(argument, 1, NULL, false)) : NIL;
	aggref->aggargtypes = argument ? list_make1_oid(exprType((Node *) argument)) : NIL;
	return aggref;
}

static Aggref *
make_aggregate(Oid function, Oid type, Oid state_type, Expr *argument)
{
	return hwc_applied_to(&(Aggref){.xpr.type = T_Aggref,
									.aggfnoid = function,
									.aggtype = type,
									.aggtranstype = state_type,
									.aggkind = AGGKIND_NORMAL,
									.location = -1},
						  argument);
}

Aggref *
hwc_sum_of(Expr *value)
{
	switch (exprType((Node *) value))
	{
		case INT2OID:
			return make_aggregate(F_SUM_INT2, INT8OID, INT8OID, value);
		case INT4OID:
			return make_aggregate(F_SUM_INT4, INT8OID, INT8OID, value);
		case INT8OID:
			return make_aggregate(F_SUM_INT8, NUMERICOID, INTERNALOID, value);
		default:
			return make_aggregate(F_SUM_NUMERIC, NUMERICOID, INTERNALOID, value);
	}
}

Aggref *
hwc_count_of(Expr *value, Oid type)
{
	return make_aggregate(value ? F_COUNT_ANY : F_COUNT_, type, INT8OID, value);
}

bool
hwc_is_float_sum(const Aggref *aggref)
{
	return aggref->aggfnoid == F_SUM_FLOAT4 || aggref->aggfnoid == F_SUM_FLOAT8;
}

static Expr *
cast(Expr *value, Oid function, Oid type)
{
	return (Expr *) makeFuncExpr(function, type, list_make1(value), InvalidOid, InvalidOid,
								 COERCE_EXPLICIT_CAST);
}

Expr *
hwc_as_bigint(Expr *value)
{
	return cast(value, F_INT8_NUMERIC, INT8OID);
}

Expr *
hwc_as_numeric(Expr *value)
{
	return cast(value, F_NUMERIC_INT8, NUMERICOID);
}

Expr *
hwc_zero_for_null(Expr *bigint)
{
	CoalesceExpr *result = makeNode(CoalesceExpr);

	result->coalescetype = INT8OID;
	result->args = list_make2(
		bigint, makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(0), false, true));
	result->location = -1;
	return (Expr *) result;
}

Expr *
hwc_average_of(Expr *sum, Expr *count)
{
	return (Expr *) makeFuncExpr(F_NUMERIC_DIV, NUMERICOID, list_make2(sum, count), InvalidOid,
								 InvalidOid, COERCE_EXPLICIT_CALL);
}

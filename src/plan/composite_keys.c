/*
 * composite_keys.c
 *	  Corrects core for taking the columns of a join's key to be independent.
 *
 * Core multiplies the columns' selectivities, and expects a tiny part of the rows that such a join
 * usually returns.  It then builds nested loops on top.  So a join on all columns of a unique key
 * is taken to follow a foreign key.  Only estimates depend on that, so a mistake costs only time.
 */
#include "postgres.h"

#include <math.h>

#include "optimizer/optimizer.h"

#include "model/walk.h"
#include "plan/composite_keys.h"

/* A plain column of this table that the class has, or 0.  If "wanted" is not 0, only that one. */
static AttrNumber
column_in_class(const EquivalenceClass *class, Index table, AttrNumber wanted)
{
	ListCell *cell;

	foreach(cell, class->ec_members)
	{
		const Expr *member = lfirst_node(EquivalenceMember, cell)->em_expr;
		const Var *column =
			(const Var *) (IsA(member, RelabelType) ? ((const RelabelType *) member)->arg : member);

		if (IsA(column, Var) && (Index) column->varno == table && column->varattno > 0 &&
			(wanted == 0 || column->varattno == wanted))
			return column->varattno;
	}
	return 0;
}

/* Finds the column of the referring table that is joined to one of the key's. */
static bool
match_column(const PlannerInfo *root, ForeignKeyOptInfo *key, int position)
{
	ListCell *cell;

	foreach(cell, root->eq_classes)
	{
		EquivalenceClass *class = lfirst(cell);

		if (!class->ec_has_const &&
			column_in_class(class, key->ref_relid, key->confkey[position]) &&
			(key->conkey[position] = column_in_class(class, key->con_relid, 0)) != 0)
		{
			key->eclass[position] = class;
			key->nmatched_ec++;
			return true;
		}
	}
	return false;
}

static bool
have_foreign_key(const PlannerInfo *root, Index one, Index other)
{
	ListCell *cell;

	foreach(cell, root->fkey_list)
	{
		const ForeignKeyOptInfo *key = lfirst(cell);

		if ((key->con_relid == one && key->ref_relid == other) ||
			(key->con_relid == other && key->ref_relid == one))
			return true;
	}
	return false;
}

static bool
assume_key(PlannerInfo *root, const RelOptInfo *referring, const IndexOptInfo *index)
{
	ForeignKeyOptInfo key = {.type = T_ForeignKeyOptInfo,
							 .con_relid = referring->relid,
							 .ref_relid = index->rel->relid,
							 .nkeys = index->nkeycolumns};

	if (have_foreign_key(root, key.con_relid, key.ref_relid))
		return false;
	for (int k = 0; k < key.nkeys; k++)
		if ((key.confkey[k] = (AttrNumber) index->indexkeys[k]) == 0 ||
			!match_column(root, &key, k))
			return false;
	root->fkey_list = lappend(root->fkey_list, memcpy(palloc(sizeof(key)), &key, sizeof(key)));
	return true;
}

bool
hwc_assume_foreign_keys(PlannerInfo *root, RelOptInfo *table)
{
	bool found = false;
	ListCell *cell;

	if (table->reloptkind != RELOPT_BASEREL || !table->has_eclass_joins)
		return false;
	foreach(cell, table->indexlist)
	{
		const IndexOptInfo *index = lfirst(cell);

		if (!index->unique || index->nkeycolumns < 2 || index->indpred != NIL)
			continue;
		for (int r = 1; r < root->simple_rel_array_size; r++)
		{
			const RelOptInfo *other = root->simple_rel_array[r];

			if (other != NULL && other != table && other->reloptkind == RELOPT_BASEREL)
				found |= assume_key(root, other, index);
		}
	}
	return found;
}

/* The rows with one value of the most selective of the columns that a look-up binds, or else 0. */
static double
rows_if_related(const IndexPath *path, Oid table)
{
	const IndexOptInfo *index = path->indexinfo;
	double most = 0;
	ListCell *cell;

	foreach(cell, path->indexclauses)
	{
		const IndexClause *clause = lfirst(cell);
		double distinct =
			hwc_stated_distinct(table, (AttrNumber) index->indexkeys[clause->indexcol]);

		if (clause->rinfo->mergeopfamilies == NIL)
			return 0;
		most = Max(most, distinct < 0 ? -distinct * index->rel->tuples : distinct);
	}
	return most >= 1 ? index->rel->tuples / most : 0;
}

void
hwc_doubt_composite_look_ups(RelOptInfo *rel, Oid table)
{
	ListCell *cell;

	foreach(cell, rel->pathlist)
	{
		IndexPath *path = lfirst(cell);
		double rows;

		if (!IsA(path, IndexPath) || path->path.param_info == NULL || path->indexinfo->unique ||
			list_length(path->indexclauses) < 2)
			continue;

		/* As in the model, the truth is taken to lie between the two extremes. */
		rows = Max(path->indexselectivity * rel->tuples, 1);
		path->path.total_cost += Max(sqrt(rows * rows_if_related(path, table)) - rows, 0) *
								 (random_page_cost + cpu_index_tuple_cost);
	}
}

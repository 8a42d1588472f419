/*
 * program.c
 *	  What the expressions of one program share: their input's columns, and a context for core's
 *	  code.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "expr/tree.h"
#include "vector/system_columns.h"

#define MAX_KEPT_BYTES ((Size) 8 << 20)

/* After an error, the transaction's abort restores the role. */
void
hwc_compile_as(Oid role, void (*compile)(void *argument), void *argument)
{
	Oid current;
	int flags;

	GetUserIdAndSecContext(&current, &flags);
	SetUserIdAndSecContext(role, flags | SECURITY_LOCAL_USERID_CHANGE);
	compile(argument);
	SetUserIdAndSecContext(current, flags);
}

void
hwc_program_rescan(HwcProgram *program)
{
	ListCell *cell;

	program->scan++;
	foreach(cell, program->stateful)
	{
		HwcExpr *expr = lfirst(cell);

		expr->known = false;
		if (expr->memo)
			hwc_memo_reset(expr->memo);
	}
	if (program->econtext)
		ResetExprContext(program->econtext);
}

bool
hwc_program_may_keep(const HwcProgram *program, Size size)
{
	return program->kept_bytes + size <= Min((Size) work_mem * 1024 / 4, MAX_KEPT_BYTES);
}

int
hwc_program_column_of(const HwcProgram *program, const Var *var)
{
	if (var->varattno == SelfItemPointerAttributeNumber)
		return program->first_columns + HWC_CTID_COLUMN;
	if (var->varattno == TableOidAttributeNumber)
		return program->first_columns + HWC_TABLEOID_COLUMN;
	Assert(var->varattno > 0);
	return (var->varno == INNER_VAR ? program->first_columns : 0) + var->varattno - 1;
}

typedef struct ColumnSearch
{
	const HwcProgram *program;
	Bitmapset *columns;
	List *vars; /* one for each */
} ColumnSearch;

static bool
collect_columns(Node *node, ColumnSearch *search)
{
	int column;

	if (node == NULL)
		return false;
	if (!IsA(node, Var))
		return expression_tree_walker(node, collect_columns, search);
	column = hwc_program_column_of(search->program, (Var *) node);
	if (!bms_is_member(column, search->columns))
		search->vars = lappend(search->vars, node);
	search->columns = bms_add_member(search->columns, column);
	return false;
}

static ColumnSearch
search_columns(const HwcProgram *program, Node *node)
{
	ColumnSearch search = {program};

	collect_columns(node, &search);
	return search;
}

Bitmapset *
hwc_program_columns(const HwcProgram *program, Node *node)
{
	return search_columns(program, node).columns;
}

List *
hwc_program_vars(const HwcProgram *program, Node *node)
{
	return search_columns(program, node).vars;
}

static TupleTableSlot *
null_slot(HwcProgram *program, TupleDesc desc)
{
	if (desc == NULL)
		return NULL;
	return ExecStoreAllNullTuple(
		ExecInitExtraTupleSlot(program->parent->state, desc, &TTSOpsVirtual));
}

ExprContext *
hwc_program_econtext(HwcProgram *program)
{
	if (program->econtext == NULL)
		program->econtext = CreateExprContext(program->parent->state);
	return program->econtext;
}

void
hwc_program_prepare_slots(HwcProgram *program, HwcExpr *expr)
{
	ExprContext *econtext = hwc_program_econtext(program);

	if (expr->nargs > 0 && econtext->ecxt_outertuple == NULL && econtext->ecxt_innertuple == NULL)
	{
		econtext->ecxt_scantuple = econtext->ecxt_outertuple = null_slot(program, program->first);
		econtext->ecxt_innertuple = null_slot(program, program->inner);
	}
	expr->fields =
		MemoryContextAllocZero(econtext->ecxt_per_query_memory, sizeof(HwcSlotField) * expr->nargs);
	for (int a = 0; a < expr->nargs; a++)
	{
		const Var *var = (const Var *) expr->args[a]->source;
		TupleTableSlot *slot =
			var->varno == INNER_VAR ? econtext->ecxt_innertuple : econtext->ecxt_outertuple;

		if (slot == NULL)
			elog(ERROR, "expression reads a column of an input that its node lacks");
		if (var->varattno > 0)
			expr->fields[a] = (HwcSlotField){.value = &slot->tts_values[var->varattno - 1],
											 .isnull = &slot->tts_isnull[var->varattno - 1]};
	}
}

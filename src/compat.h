/*
 * compat.h
 *	  Every difference between PostgreSQL 15 to 19.
 */
#ifndef HWC_COMPAT_H
#define HWC_COMPAT_H

/* A new version may give core's nodes a meaning that hwc would silently ignore. */
#if PG_VERSION_NUM < 150000 || PG_VERSION_NUM >= 200000
#error "hwc has been ported only to PostgreSQL 15 to 19"
#endif

#include "access/htup_details.h"
#include "executor/instrument.h"
#include "nodes/tidbitmap.h"
#include "utils/datetime.h"
#include "utils/guc_tables.h"
#include "utils/pg_locale.h"

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#define hwc_function_aclcheck(function, role)                                                      \
	object_aclcheck(ProcedureRelationId, function, role, ACL_EXECUTE)
#define hwc_owns_relation(relation, role) object_ownercheck(RelationRelationId, relation, role)
#define HWC_TUPLES_RETURNED(relation) ((relation)->pgstat_info->counts.tuples_returned)
#define HWC_TUPLES_FETCHED(relation) ((relation)->pgstat_info->counts.tuples_fetched)
#define HWC_RELATION_FILE(relation) ((relation)->rd_locator)
#define HWC_FILE_TABLESPACE(relation) ((relation)->rd_locator.spcOid)
#define HWC_FILE_NUMBER(relation) ((relation)->rd_locator.relNumber)
#define HWC_FIRST_NEW_FILE_SUBID(relation) ((relation)->rd_firstRelfilelocatorSubid)
#define hwc_init_buffer_tag(tag, relation, block)                                                  \
	InitBufferTag(tag, &(relation)->rd_locator, MAIN_FORKNUM, block)
#define hwc_btree_root(index, table) _bt_getroot(index, table, BT_READ)
#define HWC_IS_CLONED_CLAUSE(clause) ((clause)->is_clone)
#define HWC_HAS_PARALLEL_RIGHT_JOINS true
#define HWC_IS_PRESORTED(aggref) ((aggref)->aggpresorted)
#define hwc_forget_presorting(aggref) ((aggref)->aggpresorted = false)
#define HWC_IS_RIGHT_ANTI(jointype) ((jointype) == JOIN_RIGHT_ANTI)
#define HWC_FORCE_PARALLEL_SETTING "debug_parallel_query"
#define hwc_forces_parallel_mode() (debug_parallel_query != DEBUG_PARALLEL_OFF)
#else
PGDLLEXPORT void _PG_init(void);
#define hwc_function_aclcheck(function, role) pg_proc_aclcheck(function, role, ACL_EXECUTE)
#define hwc_owns_relation(relation, role) pg_class_ownercheck(relation, role)
#define HWC_TUPLES_RETURNED(relation) ((relation)->pgstat_info->t_counts.t_tuples_returned)
#define HWC_TUPLES_FETCHED(relation) ((relation)->pgstat_info->t_counts.t_tuples_fetched)
#define HWC_RELATION_FILE(relation) ((relation)->rd_node)
#define HWC_FILE_TABLESPACE(relation) ((relation)->rd_node.spcNode)
#define HWC_FILE_NUMBER(relation) ((relation)->rd_node.relNode)
#define HWC_FIRST_NEW_FILE_SUBID(relation) ((relation)->rd_firstRelfilenodeSubid)
#define hwc_init_buffer_tag(tag, relation, block)                                                  \
	INIT_BUFFERTAG(*(tag), (relation)->rd_node, MAIN_FORKNUM, block)
#define hwc_btree_root(index, table) _bt_getroot(index, BT_READ)
#define HWC_IS_CLONED_CLAUSE(clause) false
#define HWC_HAS_PARALLEL_RIGHT_JOINS false
#define HWC_IS_PRESORTED(aggref) false
#define hwc_forget_presorting(aggref) ((void) 0)
#define HWC_IS_RIGHT_ANTI(jointype) false
#define HWC_FORCE_PARALLEL_SETTING "force_parallel_mode"
#define hwc_forces_parallel_mode() (force_parallel_mode != FORCE_PARALLEL_OFF)
#endif

#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#define HWC_EXECUTOR_RUN_PARAMS QueryDesc *query, ScanDirection direction, uint64 count
#define HWC_EXECUTOR_RUN_ARGS query, direction, count
#define HWC_EXECUTOR_RUN_ALL(query) query, ForwardScanDirection, 0
#define HWC_HAS_EXPLAIN_OPTIONS
#define HWC_RECHECKS_SHARE_PRUNING
#define HWC_EXPLAIN_RELATIONS(es) ((es)->rtable_size)
#define HWC_DISABLED_NODES(plan) ((plan)->disabled_nodes)
#define hwc_collation_is_c(collation) (pg_newlocale_from_collation(collation)->collate_is_c)
#define HWC_MERGE_DESCENDS(join, k) ((join)->mergeReversals[k])
#define HWC_IS_RIGHT_SEMI(jointype) ((jointype) == JOIN_RIGHT_SEMI)
#define HWC_MAY_STAY_CLOSED(statement, relid) (!bms_is_member(relid, (statement)->unprunableRelids))
#define hwc_stop_pruning(append) ((append)->part_prune_index = -1)
#define HWC_PRUNING(append) ((append)->part_prune_index)
#define hwc_matching_subplans(pruning) ExecFindMatchingSubPlans(pruning, false, NULL)
#define hwc_name_window(window, name) ((window)->winname = pstrdup(name))
#else
#define HWC_EXECUTOR_RUN_PARAMS QueryDesc *query, ScanDirection direction, uint64 count, bool once
#define HWC_EXECUTOR_RUN_ARGS query, direction, count, once
#define HWC_EXECUTOR_RUN_ALL(query) query, ForwardScanDirection, 0, true
#define HWC_EXPLAIN_RELATIONS(es) list_length((es)->rtable)
#define HWC_DISABLED_NODES(plan) 0
#define hwc_collation_is_c(collation) lc_collate_is_c(collation)
#define HWC_MERGE_DESCENDS(join, k) ((join)->mergeStrategies[k] == BTGreaterStrategyNumber)
#define HWC_IS_RIGHT_SEMI(jointype) false
#define HWC_MAY_STAY_CLOSED(statement, relid) false
#define hwc_stop_pruning(append) ((append)->part_prune_info = NULL)
#define HWC_PRUNING(append) ((append)->part_prune_info)
#define hwc_matching_subplans(pruning) ExecFindMatchingSubPlans(pruning, false)
#define hwc_name_window(window, name) ((void) 0)
#endif

/* The join type with the sides exchanged.  False if this version has none. */
static inline bool
hwc_reverse_join_type(JoinType type, JoinType *reversed)
{
	*reversed = type == JOIN_LEFT ? JOIN_RIGHT : type;
#if PG_VERSION_NUM >= 160000
	if (type == JOIN_ANTI)
		*reversed = JOIN_RIGHT_ANTI;
#endif
#if PG_VERSION_NUM >= 180000
	if (type == JOIN_SEMI)
		*reversed = JOIN_RIGHT_SEMI;
#endif
	return *reversed != JOIN_ANTI && *reversed != JOIN_SEMI;
}

/* Does a constraint that has been validated keep NULLs out of a column, counted from 0? */
#if PG_VERSION_NUM >= 180000
#define HWC_IS_NEVER_NULL(desc, column)                                                            \
	(TupleDescCompactAttr(desc, column)->attnullability == ATTNULLABLE_VALID)
#else
#define HWC_IS_NEVER_NULL(desc, column) (TupleDescAttr(desc, column)->attnotnull)
#endif

/* For a range table entry that has been copied from one query to another */
#if PG_VERSION_NUM >= 160000
#define HWC_COPY_RIGHTS(entry, from, to)                                                           \
	((to)->rteperminfos =                                                                          \
		 lappend((to)->rteperminfos,                                                               \
				 copyObject(list_nth((from)->rteperminfos, (int) (entry)->perminfoindex - 1))),    \
	 (entry)->perminfoindex = list_length((to)->rteperminfos))
#else
#define HWC_COPY_RIGHTS(entry, from, to) ((void) 0)
#endif

/* Giving a query its id, and memory that a setting's check hook hands to core */
#if PG_VERSION_NUM >= 160000
#define hwc_jumble_query(query, text) JumbleQuery(query)
#define hwc_allocate_for_setting(size) guc_malloc(LOG, size)
#else
#define hwc_jumble_query(query, text) JumbleQuery(query, text)
#define hwc_allocate_for_setting(size) malloc(size)
#endif

/* It grows whenever a transaction that has written ends, on a standby too. */
#if PG_VERSION_NUM >= 170000
#define HWC_COMPLETED_TRANSACTIONS (TransamVariables->xactCompletionCount)
#else
#define HWC_COMPLETED_TRANSACTIONS (ShmemVariableCache->xactCompletionCount)
#endif

/* The first member of Port.  Its header needs Kerberos's, which few have installed. */
#define HWC_CLIENT_SOCKET (MyProcPort ? *(pgsocket *) MyProcPort : PGINVALID_SOCKET)

/* Whose user mapping a foreign scan uses; InvalidOid for the current user's. */
#if PG_VERSION_NUM >= 160000
#define HWC_FOREIGN_SCAN_USER(plan, range_table) ((plan)->checkAsUser)
#else
#define HWC_FOREIGN_SCAN_USER(plan, range_table)                                                   \
	(rt_fetch((plan)->scan.scanrelid, range_table)->checkAsUser)
#endif

/* The same for a table that is written to */
#if PG_VERSION_NUM >= 160000
#define HWC_ENTRY_USER(query, entry)                                                               \
	(getRTEPermissionInfo((query)->rteperminfos, entry)->checkAsUser)
#define HWC_RESULT_USER(result, estate) ExecGetResultRelCheckAsUser(result, estate)
#else
#define HWC_ENTRY_USER(query, entry) ((entry)->checkAsUser)
#define HWC_RESULT_USER(result, estate)                                                            \
	(exec_rt_fetch((result)->ri_RangeTableIndex > 0                                                \
					   ? (result)->ri_RangeTableIndex                                              \
					   : (result)->ri_RootResultRelInfo->ri_RangeTableIndex,                       \
				   estate)                                                                         \
		 ->checkAsUser)
#endif

#if PG_VERSION_NUM >= 190000
#define hwc_insert_index_tuples(result, slot, estate)                                              \
	ExecInsertIndexTuples(result, estate, 0, slot, NIL, NULL)
#elif PG_VERSION_NUM >= 160000
#define hwc_insert_index_tuples(result, slot, estate)                                              \
	ExecInsertIndexTuples(result, slot, estate, false, false, NULL, NIL, false)
#else
#define hwc_insert_index_tuples(result, slot, estate)                                              \
	ExecInsertIndexTuples(result, slot, estate, false, false, NULL, NIL)
#endif

/* A wait event set that outlives transactions, and how ForeignPaths are made */
#if PG_VERSION_NUM >= 180000
#define hwc_create_lasting_wait_set(n) CreateWaitEventSet(NULL, n)
#define HWC_FOREIGN_PATH_COSTS(startup, total) 0, startup, total
#define HWC_FOREIGN_PATH_REST NULL, NIL, NIL
#define HWC_PATHKEY_DESCENDS(pathkey) ((pathkey)->pk_cmptype == COMPARE_GT)
#elif PG_VERSION_NUM >= 170000
#define hwc_create_lasting_wait_set(n) CreateWaitEventSet(NULL, n)
#define HWC_FOREIGN_PATH_COSTS(startup, total) startup, total
#define HWC_FOREIGN_PATH_REST NULL, NIL, NIL
#define HWC_PATHKEY_DESCENDS(pathkey) ((pathkey)->pk_strategy == BTGreaterStrategyNumber)
#else
#define hwc_create_lasting_wait_set(n) CreateWaitEventSet(TopMemoryContext, n)
#define HWC_FOREIGN_PATH_COSTS(startup, total) startup, total
#define HWC_FOREIGN_PATH_REST NULL, NIL
#define HWC_PATHKEY_DESCENDS(pathkey) ((pathkey)->pk_strategy == BTGreaterStrategyNumber)
#endif

/* An unordered path for all of a foreign table, join or grouping */
#define hwc_foreign_path(root, rel, startup, total)                                                \
	(IS_UPPER_REL(rel) ? create_foreign_upper_path(root, rel, NULL, (rel)->rows,                   \
												   HWC_FOREIGN_PATH_COSTS(startup, total), NIL,    \
												   HWC_FOREIGN_PATH_REST)                          \
					   : (IS_JOIN_REL(rel) ? create_foreign_join_path : create_foreignscan_path)(  \
							 root, rel, NULL, (rel)->rows, HWC_FOREIGN_PATH_COSTS(startup, total), \
							 NIL, (rel)->lateral_relids, HWC_FOREIGN_PATH_REST))

#if PG_VERSION_NUM >= 170000
#define HWC_SNAPSHOTS_EXPIRE false
#else
#define HWC_SNAPSHOTS_EXPIRE (old_snapshot_threshold >= 0)
#endif

/* Do core's sequential scans read through a read stream, and its bitmap scans too? */
#if PG_VERSION_NUM >= 180000
#include "storage/read_stream.h"
#define HWC_STREAMS_SCANS (READ_STREAM_SEQUENTIAL | READ_STREAM_FULL | READ_STREAM_USE_BATCHING)
#define HWC_STREAMS_BITMAPS
#elif PG_VERSION_NUM >= 170000
#include "storage/read_stream.h"
#define HWC_STREAMS_SCANS (READ_STREAM_SEQUENTIAL | READ_STREAM_FULL)
#endif

/* Starting an index scan, alone or with other processes */
#if PG_VERSION_NUM >= 190000
#define hwc_index_beginscan(table, index, snapshot, nkeys)                                         \
	index_beginscan(table, index, snapshot, NULL, nkeys, 0, 0)
#define hwc_index_beginscan_parallel(table, index, nkeys, shared)                                  \
	index_beginscan_parallel(table, index, NULL, nkeys, 0, shared, 0)
#define hwc_index_share_scan index_parallelscan_initialize
#elif PG_VERSION_NUM >= 180000
#define hwc_index_beginscan(table, index, snapshot, nkeys)                                         \
	index_beginscan(table, index, snapshot, NULL, nkeys, 0)
#define hwc_index_beginscan_parallel(table, index, nkeys, shared)                                  \
	index_beginscan_parallel(table, index, NULL, nkeys, 0, shared)
#define hwc_index_share_scan(table, index, snapshot, shared)                                       \
	index_parallelscan_initialize(table, index, snapshot, false, true, 0, NULL, shared)
#else
#define hwc_index_beginscan(table, index, snapshot, nkeys)                                         \
	index_beginscan(table, index, snapshot, nkeys, 0)
#define hwc_index_beginscan_parallel(table, index, nkeys, shared)                                  \
	index_beginscan_parallel(table, index, nkeys, 0, shared)
#define hwc_index_share_scan index_parallelscan_initialize
#endif

#if PG_VERSION_NUM >= 180000 && PG_VERSION_NUM < 190000
#define hwc_index_shared_scan_size(index, nkeys, snapshot)                                         \
	index_parallelscan_estimate(index, nkeys, 0, snapshot, false, true, 0)
#elif PG_VERSION_NUM >= 170000
#define hwc_index_shared_scan_size(index, nkeys, snapshot)                                         \
	index_parallelscan_estimate(index, nkeys, 0, snapshot)
#else
#define hwc_index_shared_scan_size(index, nkeys, snapshot)                                         \
	index_parallelscan_estimate(index, snapshot)
#endif

/* Goes through a bitmap alone, or with other processes if "shared" is valid. */
#if PG_VERSION_NUM >= 180000
#define HwcBitmapIterator TBMIterator
#define hwc_bitmap_begin tbm_begin_iterate
#define hwc_bitmap_end tbm_end_iterate
#else
typedef struct HwcBitmapIterator
{
	TBMIterator *own;
	TBMSharedIterator *shared;
} HwcBitmapIterator;

static inline HwcBitmapIterator
hwc_bitmap_begin(TIDBitmap *bitmap, dsa_area *area, dsa_pointer shared)
{
	if (DsaPointerIsValid(shared))
		return (HwcBitmapIterator){.shared = tbm_attach_shared_iterate(area, shared)};
	return (HwcBitmapIterator){.own = tbm_begin_iterate(bitmap)};
}

static inline void
hwc_bitmap_end(HwcBitmapIterator *iterator)
{
	if (iterator->shared)
		tbm_end_shared_iterate(iterator->shared);
	else
		tbm_end_iterate(iterator->own);
}
#endif

/* The next block, invalid at the end.  Returns how many offsets it has, or -1 if it is lossy. */
static inline int
hwc_bitmap_next(HwcBitmapIterator *iterator, BlockNumber *block, OffsetNumber *offsets,
				bool *recheck)
{
#if PG_VERSION_NUM >= 180000
	TBMIterateResult page;

	*block = tbm_iterate(iterator, &page) ? page.blockno : InvalidBlockNumber;
	*recheck = true;
	if (*block == InvalidBlockNumber || page.lossy)
		return -1;
	*recheck = page.recheck;
	return tbm_extract_page_tuple(&page, offsets, TBM_MAX_TUPLES_PER_PAGE);
#else
	TBMIterateResult *page =
		iterator->shared ? tbm_shared_iterate(iterator->shared) : tbm_iterate(iterator->own);

	*block = page ? page->blockno : InvalidBlockNumber;
	*recheck = true;
	if (page == NULL || page->ntuples < 0)
		return -1;
	*recheck = page->recheck;
	memcpy(offsets, page->offsets, sizeof(OffsetNumber) * page->ntuples);
	return page->ntuples;
#endif
}

/* TZ, DTZ, DYNTZ or UNKNOWN_FIELD; -1 on an error. */
static inline int
hwc_decode_zone_abbreviation(char *name, int *offset, pg_tz **zone)
{
#if PG_VERSION_NUM >= 160000
	DateTimeErrorExtra extra;
	int kind;

	return DecodeTimezoneAbbrev(0, name, &kind, offset, zone, &extra) == 0 ? kind : -1;
#else
	return DecodeTimezoneAbbrev(0, name, offset, zone);
#endif
}

/* Where a setting's current value came from.  15 does not export find_option(). */
static inline GucSource
hwc_setting_source(const char *name)
{
#if PG_VERSION_NUM >= 160000
	return find_option(name, false, false, ERROR)->source;
#else
	for (int i = 0; i < GetNumConfigOptions(); i++)
	{
		if (strcmp(get_guc_variables()[i]->name, name) == 0)
			return get_guc_variables()[i]->source;
	}
	elog(ERROR, "unrecognized configuration parameter \"%s\"", name);
#endif
}

/* Core's check, with its hook, that the current user may read these columns of an RTE's table */
#if PG_VERSION_NUM >= 160000
#define hwc_check_select(entry, columns)                                                           \
	((entry)->perminfoindex = 1,                                                                   \
	 ExecCheckPermissions(list_make1(entry),                                                       \
						  list_make1((&(RTEPermissionInfo){.type = T_RTEPermissionInfo,            \
														   .relid = (entry)->relid,                \
														   .inh = (entry)->inh,                    \
														   .requiredPerms = ACL_SELECT,            \
														   .selectedCols = (columns)})),           \
						  true))
#define HWC_CHECK_PERMS_PARAMS List *range_table, List *rights, bool raises
#define hwc_schema_aclcheck(schema, role)                                                          \
	object_aclcheck(NamespaceRelationId, schema, role, ACL_USAGE)
#else
#define hwc_check_select(entry, columns)                                                           \
	((entry)->requiredPerms = ACL_SELECT, (entry)->selectedCols = (columns),                       \
	 ExecCheckRTPerms(list_make1(entry), true))
#define HWC_CHECK_PERMS_PARAMS List *range_table, bool raises
#define hwc_schema_aclcheck(schema, role) pg_namespace_aclcheck(schema, role, ACL_USAGE)
#endif

/* The built-in functions that draw random values */
#if PG_VERSION_NUM >= 180000
#define HWC_RANDOM_FUNCTIONS                                                                       \
	F_RANDOM_, F_RANDOM_INT4_INT4, F_RANDOM_INT8_INT8, F_RANDOM_NUMERIC_NUMERIC, F_RANDOM_NORMAL,  \
		F_UUIDV4, F_UUIDV7_
#elif PG_VERSION_NUM >= 170000
#define HWC_RANDOM_FUNCTIONS                                                                       \
	F_RANDOM_, F_RANDOM_INT4_INT4, F_RANDOM_INT8_INT8, F_RANDOM_NUMERIC_NUMERIC, F_RANDOM_NORMAL
#elif PG_VERSION_NUM >= 160000
#define HWC_RANDOM_FUNCTIONS F_RANDOM, F_RANDOM_NORMAL
#else
#define HWC_RANDOM_FUNCTIONS F_RANDOM
#endif

/* An unplanned query's target list, with its grouping keys in terms of the relations in FROM */
#if PG_VERSION_NUM >= 180000
#define hwc_target_list_on_inputs(query)                                                           \
	((query)->hasGroupRTE                                                                          \
		 ? (List *) flatten_group_exprs(NULL, query, (Node *) (query)->targetList)                 \
		 : (query)->targetList)
#else
#define hwc_target_list_on_inputs(query) ((query)->targetList)
#endif

/* What a MERGE evaluates to tell whether a row is matched by its source */
#if PG_VERSION_NUM >= 170000
#define HWC_MERGE_JOIN_CONDITIONS(write) ((write)->mergeJoinConditions)
#define HWC_MERGE_JOIN_CONDITION(query) ((query)->mergeJoinCondition)
#else
#define HWC_MERGE_JOIN_CONDITIONS(write) NIL
#define HWC_MERGE_JOIN_CONDITION(query) ((query)->jointree->quals)
#endif

/* The columns of pg_collation and pg_database with ICU's locale and rules.  15 has no rules. */
#if PG_VERSION_NUM >= 170000
#define HWC_COLLATION_ICU_COLUMNS Anum_pg_collation_colllocale, Anum_pg_collation_collicurules
#define HWC_DATABASE_ICU_COLUMNS Anum_pg_database_datlocale, Anum_pg_database_daticurules
#elif PG_VERSION_NUM >= 160000
#define HWC_COLLATION_ICU_COLUMNS Anum_pg_collation_colliculocale, Anum_pg_collation_collicurules
#define HWC_DATABASE_ICU_COLUMNS Anum_pg_database_daticulocale, Anum_pg_database_daticurules
#else
#define HWC_COLLATION_ICU_COLUMNS Anum_pg_collation_colliculocale, InvalidAttrNumber
#define HWC_DATABASE_ICU_COLUMNS Anum_pg_database_daticulocale, InvalidAttrNumber
#endif

/* An SQL/JSON expression, which may depend on settings without naming a function */
#if PG_VERSION_NUM >= 170000
#define HWC_IS_SQL_JSON(node) (IsA(node, JsonConstructorExpr) || IsA(node, JsonExpr))
#elif PG_VERSION_NUM >= 160000
#define HWC_IS_SQL_JSON(node) IsA(node, JsonConstructorExpr)
#else
#define HWC_IS_SQL_JSON(node) false
#endif

/* The table that a PgStat_TableStatus is for */
#if PG_VERSION_NUM >= 160000
#define HWC_COUNTED_TABLE(status) ((status)->id)
#else
#define HWC_COUNTED_TABLE(status) ((status)->t_id)
#endif

/* Since 18, the statistics count the workers that a statement has planned and launched. */
#if PG_VERSION_NUM >= 180000
#define hwc_count_launch(estate, context)                                                          \
	((estate)->es_parallel_workers_to_launch += (context)->nworkers_to_launch,                     \
	 (estate)->es_parallel_workers_launched += (context)->nworkers_launched)
#else
#define hwc_count_launch(estate, context) ((void) 0)
#endif

/* From PostgreSQL 17 on, REFRESH runs a view's query with a safe search_path. */
#if PG_VERSION_NUM >= 170000
#define hwc_restrict_search_path() ((void) NewGUCNestLevel(), RestrictSearchPath())
#else
#define hwc_restrict_search_path() ((void) 0)
#endif

/* What 19 has added to SQL, and hwc leaves to core */
#if PG_VERSION_NUM >= 190000
#define HWC_HAS_NULL_TREATMENT(call) ((call)->ignore_nulls != NO_NULLTREATMENT)
#define HWC_IS_FOR_PORTION(write) ((write)->forPortionOf != NULL)
#else
#define HWC_HAS_NULL_TREATMENT(call) false
#define HWC_IS_FOR_PORTION(write) false
#endif

/* Calling the planner and its hooks.  Since 19 they learn which EXPLAIN the plan is for. */
#if PG_VERSION_NUM >= 190000
#define HWC_PLANNER_PARAMS                                                                         \
	Query *query, const char *text, int options, ParamListInfo parameters, struct ExplainState *es
#define HWC_PLANNER_ARGS query, text, options, parameters, es
#define HWC_PLANNER_EXPLAIN es
#define hwc_call_planner(planner, query, text, options, parameters, es)                            \
	(planner)(query, text, options, parameters, es)
#define HWC_JUMBLE_STATE const JumbleState
#else
#define HWC_PLANNER_PARAMS Query *query, const char *text, int options, ParamListInfo parameters
#define HWC_PLANNER_ARGS query, text, options, parameters
#define HWC_PLANNER_EXPLAIN NULL
#define hwc_call_planner(planner, query, text, options, parameters, es)                            \
	(planner)(query, text, options, parameters)
#define HWC_JUMBLE_STATE JumbleState
#endif
#define hwc_plan_query(query, text, options, parameters)                                           \
	hwc_call_planner(pg_plan_query, query, text, options, parameters, NULL)

/*
 * Making paths.  Since 19 a relation may have a twin whose rows are partly aggregated, and one
 * whose rows are deduplicated for a semi join.  Before, core deduplicated its cheapest path.
 */
#if PG_VERSION_NUM >= 190000
#define HWC_IS_GROUPED_REL(rel) IS_GROUPED_REL(rel)
#define hwc_forget_grouped_rel(rel) ((rel)->grouped_rel = NULL)
#define HWC_DEDUPLICATED_REL(rel) ((rel)->unique_rel)
#define hwc_deduplicated_path(root, rel, path, semi_join) ((rel)->unique_rel->cheapest_total_path)
#define hwc_material_path(rel, path) create_material_path(rel, path, true)
#define hwc_initial_cost_nestloop(root, workspace, type, outer, inner, extra)                      \
	initial_cost_nestloop(root, workspace, type, PGS_NESTLOOP_PLAIN, outer, inner, extra)
#define hwc_append_path(root, rel, paths)                                                          \
	create_append_path(root, rel, (AppendPathInput){.subpaths = (paths)}, NIL, NULL, 0, false, -1)
#define hwc_merge_append_path(root, rel, paths, order)                                             \
	create_merge_append_path(root, rel, paths, NIL, order, NULL)
#define HWC_RELATION_HOOK build_simple_rel_hook
#define HWC_RELATION_HOOK_TYPE build_simple_rel_hook_type
#define HWC_RELATION_HOOK_PARAMS PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *entry
#define HWC_RELATION_HOOK_ARGS root, rel, entry
#else
#define HWC_IS_GROUPED_REL(rel) false
#define hwc_forget_grouped_rel(rel) ((void) 0)
#define HWC_DEDUPLICATED_REL(rel) (rel)
#define hwc_deduplicated_path(root, rel, path, semi_join)                                          \
	((rel)->cheapest_total_path = (path), (rel)->cheapest_unique_path = NULL,                      \
	 (Path *) create_unique_path(root, rel, path, semi_join))
#define hwc_material_path create_material_path
#define hwc_initial_cost_nestloop initial_cost_nestloop
#define hwc_append_path(root, rel, paths)                                                          \
	create_append_path(root, rel, paths, NIL, NIL, NULL, 0, false, -1)
#define hwc_merge_append_path(root, rel, paths, order)                                             \
	create_merge_append_path(root, rel, paths, order, NULL)
#define HWC_RELATION_HOOK get_relation_info_hook
#define HWC_RELATION_HOOK_TYPE get_relation_info_hook_type
#define HWC_RELATION_HOOK_PARAMS PlannerInfo *root, Oid table, bool is_parent, RelOptInfo *rel
#define HWC_RELATION_HOOK_ARGS root, table, is_parent, rel
#endif

/* Fields of plans.  19 no longer says whether an UPDATE assigns to a partition key. */
#if PG_VERSION_NUM >= 190000
#define HWC_MAY_MOVE_ROWS(write)                                                                   \
	((write)->rootRelation != 0 &&                                                                 \
	 ((write)->operation == CMD_UPDATE || (write)->operation == CMD_MERGE))
#define HWC_WRITES_TO(statement, relid) bms_is_member(relid, (statement)->resultRelationRelids)
#define hwc_name_initplan(link)                                                                    \
	((link)->isInitPlan = true, (link)->plan_name = psprintf("hwc_%d", (link)->plan_id))
#define hwc_let_result_replace_agg(result) ((result)->result_type = RESULT_TYPE_UPPER)
#else
#define HWC_MAY_MOVE_ROWS(write) ((write)->partColsUpdated)
#define HWC_WRITES_TO(statement, relid) list_member_int((statement)->resultRelations, relid)
#define hwc_name_initplan(link) ((link)->plan_name = psprintf("InitPlan %d", (link)->plan_id))
#define hwc_let_result_replace_agg(result) ((void) 0)
#endif

/* Instrumentation.  Since 19 the executor allocates a query's own, and before that others did. */
#if PG_VERSION_NUM >= 190000
#define HWC_TRIGGER_CALLS(instrument) ((double) (instrument)->firings)
#define HWC_NODE_TIMER(instrument) (&(instrument)->instr)
#define HWC_NODE_SECONDS(instrument) INSTR_TIME_GET_DOUBLE((instrument)->instr.total)
#define hwc_abandon_query_timer(query) ((query)->query_instr = NULL)
#define hwc_register_boolean_option(name, handler)                                                 \
	RegisterExtensionExplainOption(name, handler, GUCCheckBooleanExplainOption)
#else
typedef Instrumentation NodeInstrumentation;
#define HWC_TRIGGER_CALLS(instrument) ((instrument)->ntuples + (instrument)->tuplecount)
#define HWC_NODE_TIMER(instrument) (instrument)
#define HWC_NODE_SECONDS(instrument) ((instrument)->total)
#define hwc_abandon_query_timer(query)                                                             \
	do                                                                                             \
	{                                                                                              \
		if ((query)->totaltime)                                                                    \
			INSTR_TIME_SET_ZERO((query)->totaltime->starttime);                                    \
	} while (0)
#define hwc_register_boolean_option RegisterExtensionExplainOption
#endif

/* Heap scans, buffers and tuples */
#if PG_VERSION_NUM >= 190000
#define hwc_table_beginscan(table, snapshot) table_beginscan(table, snapshot, 0, NULL, 0)
#define hwc_table_beginscan_parallel(table, shared) table_beginscan_parallel(table, shared, 0)
#define hwc_choose_first_block(table, worker, shared)                                              \
	table_block_parallelscan_startblock_init(table, worker, shared, InvalidBlockNumber,            \
											 InvalidBlockNumber)
#define hwc_prune_page(table, buffer)                                                              \
	do                                                                                             \
	{                                                                                              \
		Buffer map_ = InvalidBuffer;                                                               \
		heap_page_prune_opt(table, buffer, &map_, false);                                          \
		if (BufferIsValid(map_))                                                                   \
			ReleaseBuffer(map_);                                                                   \
	} while (0)
#define HWC_BUFFER_STATE(descriptor) pg_atomic_read_u64(&(descriptor)->state)
#define hwc_alloc_table_slot(slots, desc, ops) ExecAllocTableSlot(slots, desc, ops, 0)
#else
#define hwc_table_beginscan(table, snapshot) table_beginscan(table, snapshot, 0, NULL)
#define hwc_table_beginscan_parallel table_beginscan_parallel
#define hwc_choose_first_block table_block_parallelscan_startblock_init
#define hwc_prune_page heap_page_prune_opt
#define HWC_BUFFER_STATE(descriptor) pg_atomic_read_u32(&(descriptor)->state)
#define hwc_alloc_table_slot ExecAllocTableSlot
#define TupleDescFinalize(desc) ((void) 0)
#endif

/* Since 19, only one of the processes that share a page's lock may set hint bits in it. */
#if PG_VERSION_NUM >= 190000
#define hwc_begin_hints(buffer) BufferBeginSetHintBits(buffer)
#define hwc_finish_hints(buffer) BufferFinishSetHintBits(buffer, true, true)
#else
#define hwc_begin_hints(buffer) true
#define hwc_finish_hints(buffer) MarkBufferDirtyHint(buffer, true)
#endif

/* Before 19, each process has to name a tranche of locks for itself. */
#if PG_VERSION_NUM >= 190000
#define hwc_new_tranche(name) LWLockNewTrancheId(name)
#define hwc_join_tranche(tranche, name) ((void) 0)
#else
#define hwc_new_tranche(name) LWLockNewTrancheId()
#define hwc_join_tranche(tranche, name) LWLockRegisterTranche(tranche, name)
#endif

/* Since 19, the partial states of aggregates over integers have their sums as plain integers. */
#define HWC_SERIALIZES_INT128 (PG_VERSION_NUM >= 190000)

/* Where make_new_heap() is, and whether a backslash in a plain string is an ordinary character */
#if PG_VERSION_NUM >= 190000
#include "commands/repack.h"
#define HWC_HAS_STANDARD_STRINGS true
#else
#include "commands/cluster.h"
#define HWC_HAS_STANDARD_STRINGS standard_conforming_strings
#endif

/* Casts that give an infinity where the result is out of range */
#if PG_VERSION_NUM >= 190000
#include "nodes/miscnodes.h"
#define HWC_CAST_OR_INFINITY(cast, value)                                                          \
	cast##_safe(value, (Node *) &(ErrorSaveContext){.type = T_ErrorSaveContext})
#else
#define HWC_CAST_OR_INFINITY(cast, value) cast##_opt_overflow(value, &(int){0})
#endif

#endif

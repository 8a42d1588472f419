/*
 * operators.c
 *	  The list of operators.  A new one is a folder beside the others, and a line here.
 */
#include "postgres.h"

#include "node/operator.h"
#include "node/stats.h"
#include "ops/operators.h"
#include "ops/subquery/subquery.h"

#define REGISTER(descriptor)                                                                       \
	do                                                                                             \
	{                                                                                              \
		extern const HwcOperator descriptor;                                                       \
		hwc_register_operator(&(descriptor));                                                      \
	} while (0)

/*
 * The order is that of the rows of hwc_stats(), and the one in which operators for the same kind
 * of node are tried.
 */
void
hwc_operators_init(void)
{
	REGISTER(hwc_scan_operator);
	REGISTER(hwc_index_scan_operator);
	REGISTER(hwc_bitmap_scan_operator);
	REGISTER(hwc_adaptive_scan_operator);
	REGISTER(hwc_cte_scan_operator);
	REGISTER(hwc_recursive_union_operator);
	REGISTER(hwc_work_table_scan_operator);
	REGISTER(hwc_project_operator);
	REGISTER(hwc_limit_operator);
	REGISTER(hwc_function_scan_operator);
	REGISTER(hwc_values_scan_operator);
	REGISTER(hwc_project_set_operator);
	REGISTER(hwc_kept_scan_operator);
	hwc_register_operator(&hwc_subquery_operator);
	hwc_subquery_hook = hwc_subquery_of;
	REGISTER(hwc_join_operator);
	REGISTER(hwc_index_join_operator);
	REGISTER(hwc_lateral_join_operator);
	REGISTER(hwc_first_rows_operator);
	REGISTER(hwc_loop_join_operator);
	REGISTER(hwc_function_join_operator);
	REGISTER(hwc_sort_operator);
	REGISTER(hwc_set_op_operator);
	REGISTER(hwc_unique_operator);
	REGISTER(hwc_merge_append_operator);
	REGISTER(hwc_agg_operator);
	hwc_totals_of(HWC_REMOTE_TOTALS);
	REGISTER(hwc_window_operator);
	REGISTER(hwc_exchange_operator);
	REGISTER(hwc_share_operator);
	REGISTER(hwc_gather_operator);
	REGISTER(hwc_sender_operator);
	REGISTER(hwc_read_ahead_operator);
}

/*
 * controls.c
 *	  Defines hwc.sample_stock and hwc.exclude_queries.
 *
 * Both take effect when a statement is planned, so a change discards the cached plans.
 */
#include "postgres.h"

#include "utils/guc.h"
#include "utils/plancache.h"
#include "utils/varlena.h"

#include "compat.h"
#include "admin/statements/controls.h"

double hwc_sample_stock;
const HwcExclusions *hwc_exclusions;

static char *excluded_queries;

static int
compare_ids(const void *a, const void *b)
{
	return (*(const int64 *) a > *(const int64 *) b) - (*(const int64 *) a < *(const int64 *) b);
}

bool
hwc_is_excluded(int64 id)
{
	return hwc_exclusions != NULL &&
		   bsearch(&id, hwc_exclusions->ids, hwc_exclusions->count, sizeof(int64), compare_ids);
}

static bool
parse_id(const char *word, int64 *id)
{
	char *end;

	errno = 0;
	*id = strtoll(word, &end, 10);
	if (errno == 0 && *end == '\0' && *id != 0)
		return true;
	GUC_check_errdetail("\"%s\" is not a query id.", word);
	GUC_check_errhint(
		"Use the signed 64-bit numbers in the column queryid of hwc_stat_statements.");
	return false;
}

static bool
check_exclusions(char **value, void **extra, GucSource source)
{
	HwcExclusions *parsed;
	List *words;
	Size size;

	if (!SplitGUCList(pstrdup(*value), ',', &words))
	{
		GUC_check_errdetail("Query ids must be separated by single commas.");
		return false;
	}
	if (words == NIL)
		return true;

	size = offsetof(HwcExclusions, ids) + sizeof(int64) * list_length(words);
	parsed = palloc(size);
	parsed->count = list_length(words);
	for (int w = 0; w < parsed->count; w++)
		if (!parse_id(list_nth(words, w), &parsed->ids[w]))
			return false;
	qsort(parsed->ids, parsed->count, sizeof(int64), compare_ids);

	if ((*extra = hwc_allocate_for_setting(size)) != NULL)
		memcpy(*extra, parsed, size);
	return *extra != NULL;
}

static void
assign_exclusions(const char *value, void *extra)
{
	if (strcmp(value, excluded_queries ? excluded_queries : "") != 0)
		ResetPlanCache();
	hwc_exclusions = extra;
}

static void
assign_sample_stock(double value, void *extra)
{
	if (value != hwc_sample_stock)
		ResetPlanCache();
}

void
hwc_controls_init(void)
{
	DefineCustomRealVariable(
		"hwc.sample_stock", "Sets the share of executions that run without hwc, for comparison.",
		NULL, &hwc_sample_stock, 0, 0, 1, PGC_USERSET, 0, NULL, assign_sample_stock, NULL);
	DefineCustomStringVariable(
		"hwc.exclude_queries", "Lists the query ids that stay with core.", NULL, &excluded_queries,
		"", PGC_USERSET, GUC_LIST_INPUT | GUC_EXPLAIN, check_exclusions, assign_exclusions, NULL);
}

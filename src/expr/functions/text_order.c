/*
 * text_order.c
 *	  Finds out how a collation orders strings, and has the kernel for <, <=, > and >=.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "expr/functions/text_order.h"
#include "kernel/arith.h"

/*
 * Locales that use the default table of Unicode or of ISO 14651 as it is, in ICU's and the C
 * library's spelling.  Probing could not take the place of this list, since a rule such as Czech's
 * for "ch" shows only in the strings that it is about.
 */
static const char *const plain_locales[] = {"und", "en",	"en-US", "en_US", "en-GB", "en_GB",
											"de",  "de-DE", "de_DE", "fr",	  "fr-FR", "fr_FR"};

/* Where pg_collation or pg_database describes a collation */
typedef struct LocaleColumns
{
	int cache;
	AttrNumber provider;
	AttrNumber libc_locale;
	AttrNumber icu_locale;
	AttrNumber icu_rules;
} LocaleColumns;

static const LocaleColumns of_collation = {COLLOID, Anum_pg_collation_collprovider,
										   Anum_pg_collation_collcollate,
										   HWC_COLLATION_ICU_COLUMNS};
static const LocaleColumns of_database = {DATABASEOID, Anum_pg_database_datlocprovider,
										  Anum_pg_database_datcollate, HWC_DATABASE_ICU_COLUMNS};

/* The name of the collation's locale.  NULL if it has rules of its own, or another provider. */
static char *
locale_of(Oid collation)
{
	bool is_default = collation == DEFAULT_COLLATION_OID;
	const LocaleColumns *columns = is_default ? &of_database : &of_collation;
	HeapTuple tuple =
		SearchSysCache1(columns->cache, ObjectIdGetDatum(is_default ? MyDatabaseId : collation));
	char *locale = NULL;
	bool lacks_rules = true;
	bool isnull;
	char provider;
	Datum name;

	if (!HeapTupleIsValid(tuple))
		return NULL;
	provider = DatumGetChar(SysCacheGetAttr(columns->cache, tuple, columns->provider, &isnull));
	if (columns->icu_rules != InvalidAttrNumber)
		SysCacheGetAttr(columns->cache, tuple, columns->icu_rules, &lacks_rules);
	name = SysCacheGetAttr(
		columns->cache, tuple,
		provider == COLLPROVIDER_ICU ? columns->icu_locale : columns->libc_locale, &isnull);
	if (!isnull && lacks_rules && (provider == COLLPROVIDER_ICU || provider == COLLPROVIDER_LIBC))
		locale = TextDatumGetCString(name);
	ReleaseSysCache(tuple);
	return locale;
}

static bool
is_plain_locale(const char *locale)
{
	Size length = strcspn(locale, ".");

	if (locale[length] != '\0' && pg_strcasecmp(locale + length, ".UTF-8") != 0 &&
		pg_strcasecmp(locale + length, ".utf8") != 0)
		return false;
	for (Size l = 0; l < lengthof(plain_locales); l++)
		if (strlen(plain_locales[l]) == length && strncmp(plain_locales[l], locale, length) == 0)
			return true;
	return false;
}

/* Some C libraries accept any locale's name, and then order by bytes. */
static bool
follows_alphabet(Oid collation)
{
	static const char ascending[][3] = {"19", "9z", "a9", "Aa", "ab", "Ba", "ca"};

	for (Size s = 1; s < lengthof(ascending); s++)
		if (varstr_cmp(ascending[s - 1], 2, ascending[s], 2, collation) >= 0)
			return false;
	return true;
}

HwcTextOrder
hwc_text_order_of(Oid collation)
{
	const char *locale;

	if (!OidIsValid(collation) || !get_collation_isdeterministic(collation))
		return HWC_ORDER_UNKNOWN;
	if (hwc_collation_is_c(collation))
		return HWC_ORDER_BY_BYTES;
	if (GetDatabaseEncoding() == PG_UTF8 && (locale = locale_of(collation)) != NULL &&
		is_plain_locale(locale) && follows_alphabet(collation))
		return HWC_ORDER_BY_ALPHABET;
	return HWC_ORDER_UNKNOWN;
}

/* In a variant, beside the HwcComparison */
#define PADDED 0x100

static HwcTextOrder
order_for(const HwcCall *call)
{
	if (*call->state == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(call->function->flinfo->fn_mcxt);
		HwcTextOrder *order = palloc(sizeof(HwcTextOrder));

		*order = hwc_text_order_of(call->function->fncollation);
		*call->state = order;
		MemoryContextSwitchTo(caller);
	}
	return *(HwcTextOrder *) *call->state;
}

static bool
compare_strings(HwcCall *call)
{
	static const int64 zeros[HWC_BATCH_ROWS];
	HwcTextOrder order = order_for(call);
	int64 *signs;

	if (order == HWC_ORDER_UNKNOWN)
		return false;
	signs = hwc_scratch_array(call->scratch, int64, call->n);
	for (int i = 0; i < call->n; i++)
	{
		signs[i] = hwc_is_null(call->result, i)
					   ? 0
					   : hwc_order_texts(order, call->args[0]->values[i], call->args[1]->values[i],
										 call->variant & PADDED);
		if (signs[i] == HWC_UNDECIDED)
			hwc_leave_to_core(call, i);
	}
	hwc_compare(call->variant & ~PADDED, signs, zeros, call->n, hwc_result_ints(call));
	return true;
}

#define FLAGS (HWC_BYTEWISE | HWC_OFTEN_DECLINES)

const HwcFunction hwc_text_order_functions[] = {
	{F_TEXT_LT, compare_strings, HWC_LT, FLAGS},
	{F_TEXT_LE, compare_strings, HWC_LE, FLAGS},
	{F_TEXT_GT, compare_strings, HWC_GT, FLAGS},
	{F_TEXT_GE, compare_strings, HWC_GE, FLAGS},
	{F_BPCHARLT, compare_strings, PADDED | HWC_LT, FLAGS},
	{F_BPCHARLE, compare_strings, PADDED | HWC_LE, FLAGS},
	{F_BPCHARGT, compare_strings, PADDED | HWC_GT, FLAGS},
	{F_BPCHARGE, compare_strings, PADDED | HWC_GE, FLAGS},
	{InvalidOid},
};

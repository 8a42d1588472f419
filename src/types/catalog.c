/*
 * catalog.c
 *	  The descriptors of the types that hwc knows.  Any other type works through core's functions.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/date.h"
#include "utils/fmgroids.h"
#include "utils/timestamp.h"

#include "types/type.h"

/* The six functions whose names start with this, in the order of HwcComparison. */
#define COMPARED_BY(prefix)                                                                        \
	.comparisons = {prefix##EQ, prefix##NE, prefix##LT, prefix##LE, prefix##GT, prefix##GE}

#define EXTREMES_BY(prefix) .smaller = prefix##SMALLER, .larger = prefix##LARGER

#define NATIVE .encoding = HWC_ENCODING_NATIVE
#define BINARY .encoding = HWC_ENCODING_BINARY

const HwcType hwc_types[] = {
	{INT4OID, HWC_KIND_SIGNED, COMPARED_BY(F_INT4), EXTREMES_BY(F_INT4), NATIVE,
	 .mixed_equalities = {F_INT42EQ, F_INT48EQ}, .fits_in = {INT8OID}},
	{INT8OID, HWC_KIND_SIGNED, COMPARED_BY(F_INT8), EXTREMES_BY(F_INT8), NATIVE,
	 .mixed_equalities = {F_INT82EQ, F_INT84EQ}},
	{INT2OID, HWC_KIND_SIGNED, COMPARED_BY(F_INT2), EXTREMES_BY(F_INT2), NATIVE,
	 .mixed_equalities = {F_INT24EQ, F_INT28EQ}, .fits_in = {INT4OID, INT8OID}},
	{BOOLOID, HWC_KIND_SIGNED, COMPARED_BY(F_BOOL), NATIVE, .smaller = F_BOOLAND_STATEFUNC,
	 .larger = F_BOOLOR_STATEFUNC, .valid = {false, true}},
	{MONEYOID, HWC_KIND_SIGNED, COMPARED_BY(F_CASH_), EXTREMES_BY(F_CASH)},
	{DATEOID, HWC_KIND_SIGNED, COMPARED_BY(F_DATE_), EXTREMES_BY(F_DATE_), NATIVE,
	 .calendar = HWC_CALENDAR_DAYS,
	 .valid = {DATETIME_MIN_JULIAN - POSTGRES_EPOCH_JDATE,
			   DATE_END_JULIAN - POSTGRES_EPOCH_JDATE - 1, DATEVAL_NOEND}},
	{TIMEOID, HWC_KIND_SIGNED, COMPARED_BY(F_TIME_), EXTREMES_BY(F_TIME_), NATIVE,
	 .valid = {0, USECS_PER_DAY}},
	{TIMESTAMPOID, HWC_KIND_SIGNED, COMPARED_BY(F_TIMESTAMP_), EXTREMES_BY(F_TIMESTAMP_), NATIVE,
	 .calendar = HWC_CALENDAR_LOCAL_TIME, .valid = {MIN_TIMESTAMP, END_TIMESTAMP - 1, DT_NOEND}},
	{TIMESTAMPTZOID, HWC_KIND_SIGNED, COMPARED_BY(F_TIMESTAMPTZ_), EXTREMES_BY(F_TIMESTAMPTZ_),
	 NATIVE, .calendar = HWC_CALENDAR_UTC, .valid = {MIN_TIMESTAMP, END_TIMESTAMP - 1, DT_NOEND}},

	/* An enum's order is in the catalog, so only its equality follows from its bits. */
	{ANYENUMOID, HWC_KIND_SIGNED, .comparisons = {[HWC_EQ] = F_ENUM_EQ, [HWC_NE] = F_ENUM_NE}},

	{OIDOID, HWC_KIND_UNSIGNED, COMPARED_BY(F_OID), EXTREMES_BY(F_OID), NATIVE},
	{CHAROID, HWC_KIND_UNSIGNED, COMPARED_BY(F_CHAR), NATIVE},
	{PG_LSNOID, HWC_KIND_UNSIGNED, COMPARED_BY(F_PG_LSN_), EXTREMES_BY(F_PG_LSN_), BINARY},

	{FLOAT8OID, HWC_KIND_FLOAT, COMPARED_BY(F_FLOAT8), NATIVE, .mixed_equalities = {F_FLOAT84EQ}},
	{FLOAT4OID, HWC_KIND_FLOAT, COMPARED_BY(F_FLOAT4), NATIVE, .mixed_equalities = {F_FLOAT48EQ}},
	{NUMERICOID, HWC_KIND_NUMERIC, COMPARED_BY(F_NUMERIC_), NATIVE},

	{TEXTOID, HWC_KIND_BYTES, .is_text = true, NATIVE, .fits_in = {VARCHAROID},
	 .comparisons = {F_TEXTEQ, F_TEXTNE, F_TEXT_LT, F_TEXT_LE, F_TEXT_GT, F_TEXT_GE},
	 .bytewise_less = F_TEXT_PATTERN_LT, .bytewise_greater = F_TEXT_PATTERN_GT},
	{VARCHAROID, HWC_KIND_BYTES, .is_text = true, NATIVE, .fits_in = {TEXTOID}},
	{BPCHAROID, HWC_KIND_PADDED, .is_text = true, COMPARED_BY(F_BPCHAR), NATIVE,
	 .bytewise_less = F_BPCHAR_PATTERN_LT, .bytewise_greater = F_BPCHAR_PATTERN_GT},
	{BYTEAOID, HWC_KIND_BYTES, COMPARED_BY(F_BYTEA), NATIVE},
	{UUIDOID, HWC_KIND_UUID, COMPARED_BY(F_UUID_), NATIVE},
	{INTERVALOID, HWC_KIND_INTERVAL, COMPARED_BY(F_INTERVAL_), BINARY},
	{TIMETZOID, HWC_KIND_TIMETZ, COMPARED_BY(F_TIMETZ_), BINARY},

	/* Types with strings inside are not among these: they would arrive in the client's encoding. */
	{INETOID, BINARY},
	{CIDROID, BINARY},
	{MACADDROID, BINARY},
	{MACADDR8OID, BINARY},
	{BITOID, BINARY},
	{VARBITOID, BINARY},
	{POINTOID, BINARY},
	{BOXOID, BINARY},
	{INT4RANGEOID, BINARY},
	{INT8RANGEOID, BINARY},
	{NUMRANGEOID, BINARY},
	{DATERANGEOID, BINARY},
	{TSRANGEOID, BINARY},
	{TSTZRANGEOID, BINARY},

	{InvalidOid, HWC_KIND_OPAQUE},
};

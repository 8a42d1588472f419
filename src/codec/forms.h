/*
 * forms.h
 *	  In which form the values of each type travel.
 */
#ifndef HWC_CODEC_FORMS_H
#define HWC_CODEC_FORMS_H

#include "kernel/frame.h"

typedef struct HwcColumnType
{
	Oid type;
	int32 typmod;
} HwcColumnType;

extern bool hwc_is_calendar_type(Oid type);

/* The best form between two columns of this type.  Text works for any two types. */
extern HwcForm hwc_form_of(Oid type);

/* Is each value of the first type, bit for bit, the same value of the second? */
extern bool hwc_type_fits_in(HwcColumnType sender, HwcColumnType reader);

/* The best form that gives the reader the value that text would. */
extern HwcForm hwc_form_between(HwcColumnType sender, HwcColumnType reader);

/* Could these integers be values of the type, whose form is HWC_FORM_INTEGER? */
extern bool hwc_integers_are_valid(Oid type, const int64 *values, int n);

#endif

/*
 * layout.h
 *	  Which of a frame's layouts the values of a type take.
 */
#ifndef HWC_CODEC_LAYOUT_H
#define HWC_CODEC_LAYOUT_H

#include "kernel/frame.h"
#include "types/type.h"

typedef struct HwcColumnType
{
	Oid type;
	int32 typmod;
} HwcColumnType;

/* The best layout between two columns of this type.  Text works for any two types. */
extern HwcFrameLayout hwc_layout_of(Oid oid);

/* Is each value of the first type, bit for bit, the same value of the second? */
extern bool hwc_type_fits_in(HwcColumnType writer, HwcColumnType reader);

/* The best layout that gives the reader the value that text would. */
extern HwcFrameLayout hwc_layout_between(HwcColumnType writer, HwcColumnType reader);

/*
 * For a writer that does not know its readers, whose send and receive functions may differ from
 * its own: the type's descriptor if its encoding is native, and else the one for text.
 */
extern const HwcType *hwc_native_type(Oid oid);

#endif

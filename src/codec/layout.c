/*
 * layout.c
 *	  Chooses the layout of a column from its type's descriptor.
 *
 * Only built-in types have the same OID on every server, so all others go as text.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "codec/layout.h"

/* The receive function of an array of text would expect the encoding of the reader's client. */
static bool
is_binary_array(Oid type)
{
	const HwcType *element = hwc_type(get_element_type(type));

	return element->encoding != HWC_ENCODING_TEXT && !element->is_text &&
		   get_array_type(element->oid) == type;
}

HwcFrameLayout
hwc_layout_of(Oid oid)
{
	const HwcType *type = hwc_type(oid);

	if (type->encoding != HWC_ENCODING_NATIVE)
		return type->encoding == HWC_ENCODING_BINARY || is_binary_array(oid) ? HWC_LAYOUT_BINARY
																			 : HWC_LAYOUT_TEXT;
	if (hwc_kind_is_by_value(type->kind))
		return HWC_LAYOUT_INTEGER;
	return type->kind == HWC_KIND_NUMERIC ? HWC_LAYOUT_DECIMAL : HWC_LAYOUT_BYTES;
}

bool
hwc_type_fits_in(HwcColumnType writer, HwcColumnType reader)
{
	const HwcType *type = hwc_type(writer.type);

	if (!OidIsValid(reader.type) || (reader.typmod >= 0 && reader.typmod != writer.typmod))
		return false;
	return reader.type == writer.type || reader.type == type->fits_in[0] ||
		   reader.type == type->fits_in[1];
}

HwcFrameLayout
hwc_layout_between(HwcColumnType writer, HwcColumnType reader)
{
	writer.type = getBaseTypeAndTypmod(writer.type, &writer.typmod);
	return hwc_type_fits_in(writer, reader) ? hwc_layout_of(reader.type) : HWC_LAYOUT_TEXT;
}

const HwcType *
hwc_native_type(Oid oid)
{
	const HwcType *type = hwc_type(oid);

	return type->encoding == HWC_ENCODING_NATIVE ? type : hwc_type(InvalidOid);
}

/*
 * field_dictionary.c
 *	  Copies the entries of columns' dictionaries into one that outlasts them.
 *
 * Equal bytes share an entry.  A value is looked up once for each dictionary that it comes in,
 * since the codes of the latest one are remembered.  Entries are never removed, and the memory
 * goes with the context that it came from.
 *
 * Rows are read back flat if many of them have no code.  So once the values have proved too many,
 * looking up those of further dictionaries would be wasted, and they all stay in their rows.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "kernel/byte_map.h"
#include "store/rows/field_dictionary.h"

/* The arrays take 18 of these for each entry, and the values share the rest. */
#define BYTES_PER_ENTRY 64
#define MIN_ENTRIES 16
#define MAX_ENTRIES 4096

/* A longer value would crowd out many others. */
#define MAX_VALUE_BYTES 256

/* Values that were chosen to collide are left in their rows, so the seed need not be secret. */
#define MAX_PROBES 16

#define NOT_TRANSLATED (HWC_NO_CODE - 1)

struct HwcFieldDictionary
{
	HwcDictionary dictionary;
	HwcStorage type;
	int capacity;
	Datum *entries;
	HwcByteMap map;
	char *next_value;
	char *end_of_values;
	bool has_overflowed;

	/* The latest source */
	uint64 source_id;
	bool takes_source;
	HwcCode *translations; /* our code for each of its codes */
	int ntranslations;
};

Size
hwc_field_dictionary_size(Size bytes)
{
	if (bytes < MIN_ENTRIES * BYTES_PER_ENTRY)
		return 0;
	return pg_prevpower2_size_t(Min(bytes / BYTES_PER_ENTRY, MAX_ENTRIES)) * BYTES_PER_ENTRY;
}

HwcFieldDictionary *
hwc_field_dictionary_create(HwcStorage type, Size bytes, MemoryContext context)
{
	HwcFieldDictionary *field;
	int capacity = (int) (hwc_field_dictionary_size(bytes) / BYTES_PER_ENTRY);
	char *next;

	if (capacity == 0)
		return NULL;
	field = MemoryContextAlloc(context, sizeof(HwcFieldDictionary));
	next = MemoryContextAlloc(context, capacity * BYTES_PER_ENTRY);
	*field = (HwcFieldDictionary){.type = type,
								  .capacity = capacity,
								  .entries = (Datum *) next,
								  .end_of_values = next + capacity * BYTES_PER_ENTRY};
	field->dictionary = (HwcDictionary){.id = hwc_dictionary_id(), .entries = field->entries};

	next += sizeof(Datum) * capacity;
	field->map = hwc_byte_map((uint32 *) next, pg_leftmost_one_pos32(2 * capacity), 0);
	next += sizeof(uint32) * 2 * capacity;
	field->translations = (HwcCode *) next;
	field->next_value = next + sizeof(HwcCode) * capacity;
	return field;
}

const HwcDictionary *
hwc_field_dictionary_entries(const HwcFieldDictionary *field)
{
	return &field->dictionary;
}

static inline HwcBytes
bytes_of_entry(const void *owner, uint32 entry)
{
	const HwcFieldDictionary *field = owner;
	Datum value = field->entries[entry];

	return (HwcBytes){.data = DatumGetPointer(value), .size = hwc_value_size(value, field->type)};
}

HwcCode
hwc_field_dictionary_code(HwcFieldDictionary *field, Datum value)
{
	HwcBytes bytes = {.data = DatumGetPointer(value), .size = hwc_value_size(value, field->type)};
	int code = field->dictionary.count;
	HwcByteMapProbe probe;
	uint32 hash;

	if (bytes.size > MAX_VALUE_BYTES)
		return HWC_NO_CODE;
	hash = hwc_byte_map_hash(&field->map, bytes);
	probe = hwc_byte_map_find(&field->map, bytes, hash, MAX_PROBES, bytes_of_entry, field);
	if (probe.found)
		return (HwcCode) probe.entry;
	if (code == field->capacity || bytes.size > (Size) (field->end_of_values - field->next_value))
	{
		field->has_overflowed = true;
		return HWC_NO_CODE;
	}
	if (probe.vacancy == NULL)
		return HWC_NO_CODE;

	field->entries[code] = PointerGetDatum(memcpy(field->next_value, bytes.data, bytes.size));
	field->next_value += MAXALIGN(bytes.size);
	hwc_byte_map_add(&field->map, probe.vacancy, hash, code);
	field->dictionary.count++;
	return (HwcCode) code;
}

/* Returns whether the source's entries are to get codes. */
static bool
follow(HwcFieldDictionary *field, const HwcDictionary *source)
{
	if (source->id != field->source_id)
	{
		field->source_id = source->id;
		field->takes_source = !field->has_overflowed;
		field->ntranslations = 0;
	}
	if (!field->takes_source || source->count > field->capacity)
		return false;
	for (int c = field->ntranslations; c < source->count; c++)
		field->translations[c] = NOT_TRANSLATED;
	field->ntranslations = Max(field->ntranslations, source->count);
	return true;
}

void
hwc_field_dictionary_translate(HwcFieldDictionary *field, const HwcColumn *column,
							   const HwcRowNumber *selection, int n, HwcCode *codes)
{
	HwcColumn source = *column;
	HwcCode *translations = field->translations;

	if (source.dictionary == &field->dictionary)
		for (int i = 0; i < n; i++)
			codes[i] =
				hwc_is_null(&source, selection[i]) ? HWC_NO_CODE : source.codes[selection[i]];
	else if (!follow(field, source.dictionary))
		for (int i = 0; i < n; i++)
			codes[i] = HWC_NO_CODE;
	else
		for (int i = 0; i < n; i++)
		{
			HwcCode code = source.codes[selection[i]];

			if (hwc_is_null(&source, selection[i]))
				codes[i] = HWC_NO_CODE;
			else if (likely(translations[code] != NOT_TRANSLATED))
				codes[i] = translations[code];
			else
				codes[i] = translations[code] =
					hwc_field_dictionary_code(field, source.dictionary->entries[code]);
		}
}

/*
 * fields.c
 *	  Turns a struct into a List and back, by a table of its fields.
 *
 * The list's first item is an IntList with the bytes of all scalars, and the Node fields follow
 * it.  A plan never leaves the server, so the byte order does not matter, and a double arrives
 * with every bit and without being printed.
 */
#include "postgres.h"

#include "node/fields.h"

typedef struct Packing
{
	List *words;
	List *nodes;
	List **exprs;
} Packing;

/* The next item of each kind */
typedef struct Unpacking
{
	const ListCell *word;
	const ListCell *node;
	const ListCell *expr;
} Unpacking;

static void
pack(const HwcPlanField *fields, const char *data, Packing *packing)
{
	for (const HwcPlanField *field = fields; field->kind != HWC_FIELD_END; field++)
	{
		const char *value = data + field->offset;

		if (field->kind == HWC_FIELD_STRUCT)
			pack(field->members, value, packing);
		else if (field->kind == HWC_FIELD_NODE)
			packing->nodes = lappend(packing->nodes, *(void *const *) value);
		else if (field->kind == HWC_FIELD_EXPR)
			*packing->exprs = lappend(*packing->exprs, *(void *const *) value);
		else
			for (Size done = 0; done < field->size; done += sizeof(int))
			{
				int word = 0;

				memcpy(&word, value + done, Min(field->size - done, sizeof(int)));
				packing->words = lappend_int(packing->words, word);
			}
	}
}

List *
hwc_pack_fields(const HwcPlanField *fields, const void *data, List **exprs)
{
	Packing packing = {.nodes = list_make1(NIL), .exprs = exprs};

	pack(fields, data, &packing);
	linitial(packing.nodes) = packing.words;
	return packing.nodes;
}

static void
unpack(const HwcPlanField *fields, char *data, Unpacking *next)
{
	for (const HwcPlanField *field = fields; field->kind != HWC_FIELD_END; field++)
	{
		char *value = data + field->offset;

		if (field->kind == HWC_FIELD_STRUCT)
			unpack(field->members, value, next);
		else if (field->kind == HWC_FIELD_NODE)
			*(void **) value = lfirst(next->node++);
		else if (field->kind == HWC_FIELD_EXPR)
			*(void **) value = lfirst(next->expr++);
		else
			for (Size done = 0; done < field->size; done += sizeof(int))
				memcpy(value + done, &lfirst_int(next->word++),
					   Min(field->size - done, sizeof(int)));
	}
}

void
hwc_unpack_fields(const HwcPlanField *fields, const List *packed, const List *exprs, void *data)
{
	Unpacking next = {.word = list_head(linitial(packed)),
					  .node = list_head(packed) + 1,
					  .expr = list_head(exprs)};

	unpack(fields, data, &next);
}

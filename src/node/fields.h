/*
 * fields.h
 *	  Keeps a struct in a plan.
 *
 * Core copies a plan with copyObject() and sends it to workers as text, so all that a CustomScan
 * or a ForeignScan carries has to be Nodes.  A table of a struct's fields is enough to turn it
 * into a List and back:
 *
 *		static const HwcPlanField fields[] = {HWC_SCALAR_FIELD(Example, rows),
 *										  HWC_NODE_FIELD(Example, columns),
 *										  HWC_END_OF_FIELDS};
 *
 * Nodes are shared in both directions, never copied.  Plans are cached, so the Nodes of an
 * unpacked struct must not be changed.
 */
#ifndef HWC_NODE_FIELDS_H
#define HWC_NODE_FIELDS_H

#include "nodes/pg_list.h"

typedef enum HwcPlanFieldKind
{
	HWC_FIELD_END,
	HWC_FIELD_SCALAR, /* anything without pointers: a bool, enum, int, Oid, double, or a struct */
	HWC_FIELD_NODE,	  /* a pointer to a Node or a List, or NULL */
	HWC_FIELD_EXPR,	  /* the same, but kept where walkers look: in custom_exprs or fdw_exprs */
	HWC_FIELD_STRUCT  /* a nested struct, with a table of its own */
} HwcPlanFieldKind;

typedef struct HwcPlanField
{
	HwcPlanFieldKind kind;
	uint16 offset;
	uint16 size;						/* of a scalar */
	const struct HwcPlanField *members; /* of a nested struct */
} HwcPlanField;

/* clang-format off */
#define HWC_SCALAR_FIELD(Type, name) \
	{.kind = HWC_FIELD_SCALAR, .offset = offsetof(Type, name), .size = sizeof(((Type *) 0)->name)}
#define HWC_NODE_FIELD(Type, name) {.kind = HWC_FIELD_NODE, .offset = offsetof(Type, name)}
#define HWC_EXPR_FIELD(Type, name) {.kind = HWC_FIELD_EXPR, .offset = offsetof(Type, name)}
#define HWC_STRUCT_FIELD(Type, name, fields) \
	{.kind = HWC_FIELD_STRUCT, .offset = offsetof(Type, name), .members = (fields)}
#define HWC_END_OF_FIELDS {.kind = HWC_FIELD_END}
/* clang-format on */

/*
 * Returns a list for custom_private or fdw_private, and appends the expression fields to *exprs.
 * "exprs" may be NULL if the table has no such field.
 */
extern List *hwc_pack_fields(const HwcPlanField *fields, const void *data, List **exprs);

/* Sets the listed fields of *data from those two lists.  It allocates nothing. */
extern void hwc_unpack_fields(const HwcPlanField *fields, const List *packed, const List *exprs,
							  void *data);

#endif

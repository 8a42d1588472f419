/*
 * shipping.h
 *	  Which expressions mean the same on another server.
 */
#ifndef HWC_REMOTE_FDW_SHIPPING_H
#define HWC_REMOTE_FDW_SHIPPING_H

#include "nodes/parsenodes.h"

/* When an expression can be sent, in ascending order of what the two databases must share */
typedef enum HwcShipping
{
	HWC_SHIP_ALWAYS,
	HWC_SHIP_IF_ENCODABLE, /* the remote encoding has the characters of its values */
	HWC_SHIP_IF_SAME_ENCODING,
	HWC_SHIP_IF_SAME_LOCALE,
	HWC_SHIP_NEVER
} HwcShipping;

struct HwcConnection;

/* The most that this connection's database has in common with ours */
extern HwcShipping hwc_shipping_met(const struct HwcConnection *connection);

/* Raises an error if it no longer has what a plan needs. */
extern void hwc_shipping_require(HwcShipping needs, const struct HwcConnection *connection);

/* Does the connection's database have all characters of this text? */
extern bool hwc_is_encodable(const char *text, const struct HwcConnection *connection);

/* Could it raise an error for some row?  Then it matters on which rows a server evaluates it. */
extern bool hwc_may_raise(Expr *expr);

/* What sending an expression takes.  "tables" are those whose columns the server has. */
extern HwcShipping hwc_shipping_of(Expr *expr, const Bitmapset *tables);
extern HwcShipping hwc_shipping_of_group_key(Expr *key, Oid equality, const Bitmapset *tables);

/* The key is to be sent under hwc_with_collation(). */
extern HwcShipping hwc_shipping_of_sort_key(Expr *key, Oid family, Oid collation,
											const Bitmapset *tables);

/*
 * Is it a time that follows from the clock and constants, such as now() - interval '1 day'?
 * That is worked out here, under the session's settings, and sent as a constant.
 */
extern bool hwc_is_local_time(Node *node);

/* With a COLLATE clause, if its type can have one */
extern Expr *hwc_with_collation(Expr *expr, Oid collation);

/*
 * If this node is a call whose result depends on a collation, makes its arguments name that
 * collation.  The remote columns may have another.  "original" is the same call while it
 * still has its parameters.
 */
extern void hwc_pin_collation(Node *node, Node *original);

#endif

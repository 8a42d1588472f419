/*
 * document.h
 *	  Unpacks a toasted jsonb once for all the fields that a node reads from it.
 */
#ifndef HWC_EXPR_DOCUMENT_H
#define HWC_EXPR_DOCUMENT_H

#include "expr/tree.h"

/* Does this call read only the fields of its first argument that its second, a constant, names? */
extern bool hwc_reads_fields(const HwcExprShape *shape);

/* The node that such calls take in place of a column. */
extern HwcExpr *hwc_document_of(HwcProgram *program, HwcExpr *column);

/* Notes the fields of such a call, if its first argument is a document or comes from one. */
extern void hwc_document_add_reader(HwcExpr *call, Oid function);

/* Notes that the value of an expression is needed in full. */
extern void hwc_document_keep_whole(const HwcExpr *expr);

/* Detoasts a document, and returns its wanted fields in the current memory context. */
extern Datum hwc_document_unpack(const HwcExpr *document, Datum toasted);

#endif

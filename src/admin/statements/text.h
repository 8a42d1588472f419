/*
 * text.h
 *	  The start of a statement's text, without its constants and comments.
 */
#ifndef HWC_ADMIN_STATEMENTS_TEXT_H
#define HWC_ADMIN_STATEMENTS_TEXT_H

#define HWC_TEXT_BYTES 256

/* As core describes it */
typedef struct HwcStatementText
{
	const char *script; /* may be NULL */
	int location;		/* or -1 */
	int length;			/* 0 for all the rest */
} HwcStatementText;

/* It neither allocates nor fails. */
extern void hwc_summarise_text(HwcStatementText text, char summary[HWC_TEXT_BYTES]);

#endif

/*
 * operators.h
 *	  The list of operators.
 */
#ifndef HWC_OPS_OPERATORS_H
#define HWC_OPS_OPERATORS_H

extern void hwc_operators_init(void);

#endif

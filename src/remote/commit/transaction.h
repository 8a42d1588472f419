/*
 * transaction.h
 *	  Ends the remote transactions together with the local one.
 */
#ifndef HWC_REMOTE_COMMIT_TRANSACTION_H
#define HWC_REMOTE_COMMIT_TRANSACTION_H

/* Installs the pool's hooks. */
extern void hwc_transaction_init(void);

#endif

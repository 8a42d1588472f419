/*
 * transaction.h
 *	  Ends the remote transactions together with the local one.
 */
#ifndef HWC_REMOTE_COMMIT_TRANSACTION_H
#define HWC_REMOTE_COMMIT_TRANSACTION_H

/* Installs the pool's hooks, and takes up what a restart has left in doubt. */
extern void hwc_transaction_init(void);

#endif

/*
 * rdma_read.c
 *	  One-sided READs of memory that the sender has granted.
 *
 * Each grant is a read-only region of its own in the link's protection domain, so its key
 * reaches nothing else and works on no other link.
 *
 * The reader posts a chain of READs into a landing buffer, of which only the last is
 * signalled, waits for it, and copies the bytes out.  The buffer is the link's, so a scan
 * that is cancelled leaves nothing behind for the device to write to.
 */
#include "postgres.h"

#ifdef HWC_WITH_RDMA

#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/memutils.h"

#include "machine/facilities.h"
#include "remote/transport/rdma_state.h"
#include "remote/transport/wait.h"

#define LANDING_BYTES ((Size) 512 << 10)

/* A reader's send queue has this much room beside its credits. */
#define MAX_CHAIN (HWC_RDMA_SLOTS * (HWC_RDMA_CHAIN - 1))

typedef struct Grant
{
	dlist_node node;
	const void *owner;
	struct ibv_mr *region;
} Grant;

typedef struct Chain
{
	int n;
	Size bytes;
	struct ibv_send_wr requests[MAX_CHAIN];
	struct ibv_sge entries[MAX_CHAIN];
} Chain;

static const char *
registration_problem(const char *what)
{
	int error = errno;
	int64 memlock = hwc_detect_facilities().memlock_bytes;

	errno = error;
	if (memlock == HWC_MEMLOCK_UNLIMITED)
		return psprintf("%s could not be registered: %m", what);
	return psprintf("%s could not be registered within the memlock limit of %lld kB: %m", what,
					(long long) memlock / 1024);
}

const char *
hwc_rdma_grant(HwcRdma *link, const void *owner, const char *memory, Size size, HwcRdmaKey *key)
{
	Grant *grant = MemoryContextAlloc(TopMemoryContext, sizeof(Grant));

	grant->owner = owner;
	grant->region =
		ibv_reg_mr(link->domain, unconstify(char *, memory), size, IBV_ACCESS_REMOTE_READ);
	if (grant->region == NULL)
	{
		pfree(grant);
		return registration_problem("the columns");
	}
	dlist_push_head(&link->grants, &grant->node);
	*key = (HwcRdmaKey){(uintptr_t) memory, grant->region->rkey};
	return NULL;
}

void
hwc_rdma_revoke(HwcRdma *link, const void *owner)
{
	dlist_mutable_iter iter;

	dlist_foreach_modify(iter, &link->grants)
	{
		Grant *grant = dlist_container(Grant, node, iter.cur);

		if (owner && grant->owner != owner)
			continue;
		dlist_delete(&grant->node);

		/* If this fails, only the end of the process can take the key away from the reader. */
		if ((errno = ibv_dereg_mr(grant->region)) != 0)
			ereport(FATAL, errcode(ERRCODE_SYSTEM_ERROR),
					errmsg("could not revoke an RDMA key: %m"));
		pfree(grant);
	}
}

const char *
hwc_rdma_prepare_reads(HwcRdma *link)
{
	/* iWARP delivers the answer to a READ as a WRITE. */
	bool is_iwarp = link->domain->context->device->transport_type == IBV_TRANSPORT_IWARP;

	if (link->landing_region == NULL)
		link->landing_region = hwc_rdma_register_buffer(
			link, LANDING_BYTES, IBV_ACCESS_LOCAL_WRITE | (is_iwarp ? IBV_ACCESS_REMOTE_WRITE : 0));
	return link->landing_region ? NULL : registration_problem("a buffer");
}

static bool
await_chains(HwcRdma *link, int timeout)
{
	TimestampTz deadline = hwc_deadline_in(timeout);

	CHECK_FOR_INTERRUPTS();
	while (hwc_rdma_poll(link))
	{
		if (link->chains_completed == link->chains_posted)
			return true;
		if (!hwc_wait_for(link->channel->fd, WL_SOCKET_READABLE, deadline))
			break;
	}
	return hwc_rdma_fail(link, "an RDMA READ was not answered in time");
}

static void
add_read(const HwcRdma *link, Chain *chain, const HwcRdmaKey *key, uint64 offset, Size size)
{
	const struct ibv_mr *landing = link->landing_region;
	int n = chain->n++;

	chain->entries[n] =
		(struct ibv_sge){(uintptr_t) landing->addr + chain->bytes, size, landing->lkey};
	chain->requests[n] = (struct ibv_send_wr){.sg_list = &chain->entries[n],
											  .num_sge = 1,
											  .opcode = IBV_WR_RDMA_READ,
											  .wr.rdma = {key->address + offset, key->key}};
	if (n > 0)
		chain->requests[n - 1].next = &chain->requests[n];
	chain->bytes += size;
}

/* Leaves the chain empty, and *to behind its bytes. */
static bool
run_chain(HwcRdma *link, Chain *chain, char **to, int timeout)
{
	struct ibv_qp *queue_pair = link->lanes[link->chains_posted++ % link->nlanes].id->qp;
	struct ibv_send_wr *refused;

	chain->requests[chain->n - 1].send_flags = IBV_SEND_SIGNALED;
	if ((errno = ibv_post_send(queue_pair, chain->requests, &refused)) != 0)
		return hwc_rdma_fail(link, "an RDMA READ could not be posted: %m");
	if (!await_chains(link, timeout))
		return false;
	*to = mempcpy(*to, link->landing_region->addr, chain->bytes);
	chain->n = 0;
	chain->bytes = 0;
	return true;
}

bool
hwc_rdma_read(HwcRdma *link, const HwcRdmaKey *keys, const HwcRdmaExtent *extents, int n, char *to,
			  int timeout)
{
	Chain chain = {0};

	/* A cancelled call may have left a chain under way. */
	if (!await_chains(link, timeout))
		return false;
	for (const HwcRdmaExtent *extent = extents; extent < extents + n; extent++)
		for (Size done = 0, part; done < extent->size; done += part)
		{
			part = Min(extent->size - done, Min(LANDING_BYTES - chain.bytes, link->max_message));
			add_read(link, &chain, &keys[extent->area], extent->offset + done, part);
			if ((chain.n == MAX_CHAIN || chain.bytes == LANDING_BYTES) &&
				!run_chain(link, &chain, &to, timeout))
				return false;
		}
	return chain.n == 0 || run_chain(link, &chain, &to, timeout);
}

#endif

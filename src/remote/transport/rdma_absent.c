/*
 * rdma_absent.c
 *	  The link of a build without rdma-core.  It cannot be opened, so the rest is never called.
 */
#include "postgres.h"

#include "remote/transport/library.h"
#include "remote/transport/rdma.h"

#ifndef HWC_WITH_RDMA

const char *
hwc_rdma_core_problem(void)
{
	return "hwc was built without rdma-core";
}

HwcRdma *
hwc_rdma_create(void)
{
	return NULL;
}

void
hwc_rdma_close(HwcRdma *link)
{
}

const char *
hwc_rdma_problem(const HwcRdma *link)
{
	return hwc_rdma_core_problem();
}

bool
hwc_rdma_open(HwcRdma *link, int socket, HwcRdmaRole role, Size wanted)
{
	return false;
}

Size
hwc_rdma_ring_size(const HwcRdma *link)
{
	return 0;
}

bool
hwc_rdma_listen(HwcRdma *link, HwcRdmaInvitation *invitation)
{
	return false;
}

bool
hwc_rdma_accept(HwcRdma *link, int queue_pairs)
{
	return false;
}

bool
hwc_rdma_connect(HwcRdma *link, int socket, const HwcRdmaInvitation *invitation, int queue_pairs)
{
	return false;
}

bool
hwc_rdma_send(HwcRdma *link, uint64 request, const char *packet, Size size)
{
	return false;
}

bool
hwc_rdma_receive(HwcRdma *link, uint64 request, StringInfo packet)
{
	return false;
}

int
hwc_rdma_descriptor(const HwcRdma *link)
{
	return -1;
}

const char *
hwc_rdma_grant(HwcRdma *link, const void *owner, const char *memory, Size size, HwcRdmaKey *key)
{
	return hwc_rdma_problem(link);
}

void
hwc_rdma_revoke(HwcRdma *link, const void *owner)
{
}

const char *
hwc_rdma_prepare_reads(HwcRdma *link)
{
	return hwc_rdma_problem(link);
}

bool
hwc_rdma_read(HwcRdma *link, const HwcRdmaKey *keys, const HwcRdmaExtent *extents, int n, char *to,
			  int timeout)
{
	return false;
}

HwcRdmaKey
hwc_rdma_ring_key(const HwcRdma *link)
{
	return (HwcRdmaKey){0};
}

void
hwc_rdma_aim(HwcRdma *link, HwcRdmaKey ring)
{
}

bool
hwc_rdma_may_push(const HwcRdma *link, Size size)
{
	return false;
}

void
hwc_rdma_note_reply(HwcRdma *link, uint64 request, bool succeeded)
{
}

uint64
hwc_rdma_push(HwcRdma *link, uint64 request, const char *packet, Size size, int timeout)
{
	return 0;
}

uint64
hwc_rdma_ask_to_skip(HwcRdma *link, uint64 request)
{
	return 0;
}

bool
hwc_rdma_take(HwcRdma *link, uint64 number, StringInfo packet, int timeout)
{
	return false;
}

#endif

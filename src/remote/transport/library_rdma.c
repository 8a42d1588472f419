/*
 * library_rdma.c
 *	  The functions of rdma-core that hwc_fdw calls, also through its headers.  See library.h.
 */
#include "postgres.h"

#include "remote/transport/library.h"

#ifdef HWC_WITH_RDMA

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#define VERBS "libibverbs.so.1"
#define MANAGER "librdmacm.so.1"

/* librdmacm depends on libibverbs, so loading it tests both. */
const char *
hwc_rdma_core_problem(void)
{
	if (dlopen(MANAGER, RTLD_NOW | RTLD_LOCAL) == NULL)
		return psprintf("rdma-core cannot be loaded: %s", dlerror());
	return NULL;
}

/* clang-format off */
HWC_FORWARD(VERBS, void, ibv_ack_cq_events, (struct ibv_cq *cq, unsigned int nevents),
			(cq, nevents))
HWC_FORWARD(VERBS, struct ibv_pd *, ibv_alloc_pd, (struct ibv_context *context), (context))
HWC_FORWARD(VERBS, struct ibv_comp_channel *, ibv_create_comp_channel, (struct
			ibv_context *context), (context))
HWC_FORWARD(VERBS, struct ibv_cq *, ibv_create_cq, (struct ibv_context *context, int
			cqe, void *cq_context, struct ibv_comp_channel *channel, int comp_vector), (context,
			cqe, cq_context, channel, comp_vector))
HWC_FORWARD(VERBS, int, ibv_dealloc_pd, (struct ibv_pd *pd), (pd))
HWC_FORWARD(VERBS, int, ibv_dereg_mr, (struct ibv_mr *mr), (mr))
HWC_FORWARD(VERBS, int, ibv_destroy_comp_channel, (struct ibv_comp_channel *channel), (channel))
HWC_FORWARD(VERBS, int, ibv_destroy_cq, (struct ibv_cq *cq), (cq))
HWC_FORWARD(VERBS, int, ibv_get_cq_event, (struct ibv_comp_channel *channel, struct
			ibv_cq **cq, void **cq_context), (channel, cq, cq_context))
HWC_FORWARD(VERBS, int, ibv_query_port, (struct ibv_context *context, uint8_t port_num,
			struct _compat_ibv_port_attr *port_attr), (context, port_num, port_attr))
HWC_FORWARD(VERBS, struct ibv_mr *, ibv_reg_mr, (struct ibv_pd *pd, void *addr, size_t
			length, int access), (pd, addr, length, access))
HWC_FORWARD(VERBS, struct ibv_mr *, ibv_reg_mr_iova2, (struct ibv_pd *pd, void *addr,
			size_t length, uint64_t iova, unsigned int access), (pd, addr, length, iova, access))
HWC_FORWARD(VERBS, const char *, ibv_wc_status_str, (enum ibv_wc_status status), (status))

HWC_FORWARD(MANAGER, int, rdma_accept, (struct rdma_cm_id *id, struct rdma_conn_param
			*conn_param), (id, conn_param))
HWC_FORWARD(MANAGER, int, rdma_ack_cm_event, (struct rdma_cm_event *event), (event))
HWC_FORWARD(MANAGER, int, rdma_bind_addr, (struct rdma_cm_id *id, struct sockaddr
			*addr), (id, addr))
HWC_FORWARD(MANAGER, int, rdma_connect, (struct rdma_cm_id *id, struct rdma_conn_param
			*conn_param), (id, conn_param))
HWC_FORWARD(MANAGER, struct rdma_event_channel *, rdma_create_event_channel, (void), ())
HWC_FORWARD(MANAGER, int, rdma_create_id, (struct rdma_event_channel *channel, struct
			rdma_cm_id **id, void *context, enum rdma_port_space ps), (channel, id, context, ps))
HWC_FORWARD(MANAGER, int, rdma_create_qp, (struct rdma_cm_id *id, struct ibv_pd *pd,
			struct ibv_qp_init_attr *qp_init_attr), (id, pd, qp_init_attr))
HWC_FORWARD(MANAGER, void, rdma_destroy_event_channel, (struct rdma_event_channel
			*channel), (channel))
HWC_FORWARD(MANAGER, int, rdma_destroy_id, (struct rdma_cm_id *id), (id))
HWC_FORWARD(MANAGER, void, rdma_destroy_qp, (struct rdma_cm_id *id), (id))
HWC_FORWARD(MANAGER, int, rdma_disconnect, (struct rdma_cm_id *id), (id))
HWC_FORWARD(MANAGER, const char *, rdma_event_str, (enum rdma_cm_event_type event), (event))
HWC_FORWARD(MANAGER, int, rdma_get_cm_event, (struct rdma_event_channel *channel, struct
			rdma_cm_event **event), (channel, event))
HWC_FORWARD(MANAGER, __be16, rdma_get_src_port, (struct rdma_cm_id *id), (id))
HWC_FORWARD(MANAGER, int, rdma_listen, (struct rdma_cm_id *id, int backlog), (id, backlog))
HWC_FORWARD(MANAGER, int, rdma_reject, (struct rdma_cm_id *id, const void *private_data,
			uint8_t private_data_len), (id, private_data, private_data_len))
HWC_FORWARD(MANAGER, int, rdma_resolve_addr, (struct rdma_cm_id *id, struct sockaddr
			*src_addr, struct sockaddr *dst_addr, int timeout_ms), (id, src_addr, dst_addr,
			timeout_ms))
HWC_FORWARD(MANAGER, int, rdma_resolve_route, (struct rdma_cm_id *id, int timeout_ms),
			(id, timeout_ms))
/* clang-format on */

#endif

//! Looking up a name: ours, one that only Open MPI has, or a slip.

use crate::Spec;
use crate::registry::AREAS;

/// Names longer than this are not compared with ours, which bounds the work for absurd input.
const LONGEST_NAME: usize = 128;

/// Open MPI's frameworks and components whose settings mean nothing here. Each also covers
/// every name that continues it with `_`.
const FOREIGN_FAMILIES: &str = "\
    accelerator allocator atomic backtrace bml btl_base btl_ofi btl_openib btl_portals4 btl_self \
    btl_smcuda btl_uct btl_ugni btl_usnic coll common compress crcp crs dl errmgr ess event fbtl \
    fcoll filem fs gds grpcomm hook hwloc if initial_wdir installdirs io iof mca memchecker memcpy \
    memheap memory mpool mtl_base mtl_ofi mtl_portals4 mtl_psm mtl_psm2 num_procs odls ompi oob op \
    opal orte osc oshmem part patcher plm pmix pml_base pml_cm pml_monitoring pml_ob1 pml_ucx \
    pml_v propagate prte prteif prtereachable psec pstat ptl ras rcache reachable regx rmaps rml routed rtc rte schizo scoll \
    sharedfp shmem smsc snapc spml sshmem sstore state threads timer topo vprotocol";

/// Open MPI's settings that mean nothing here, in families that Ferry shares: prefix, then endings.
const FOREIGN_NAMES: [(&str, &str); 4] = [
    ("btl_sm_", FOREIGN_BTL_ENDINGS),
    ("btl_vader_", FOREIGN_BTL_ENDINGS),
    ("btl_tcp_", FOREIGN_BTL_ENDINGS),
    (
        "mpi_",
        "abort_delay abort_print_stack add_procs_cutoff built_with_cuda_support dynamics_enabled \
         event_tick_rate have_sparse_group_storage keep_fqdn_hostnames leave_pinned leave_pinned_pipeline \
         no_free_handles oversubscribe paffinity_alone param_check preconnect_all preconnect_mpi show_handle_leaks \
         show_mca_params show_mca_params_file show_mpi_alloc_mem_leaks spc_attach spc_dump_enabled \
         use_sparse_group_storage warn_on_fork",
    ),
];

const FOREIGN_BTL_ENDINGS: &str = "\
    atomic_flags backing_directory bandwidth disable_family eager_limit endpoint_cache exclusivity \
    fbox_max fbox_size fbox_threshold fifo_lazy_free fifo_size flags free_list_inc free_list_max \
    free_list_num get_alignment get_limit latency links max_inline_send max_send_size memcpy_limit \
    min_rdma_pipeline_size num_fifos priority progress_thread put_alignment put_limit rcvbuf \
    rdma_pipeline_frag_size rdma_pipeline_send_length rndv_eager_limit segment_size sndbuf use_cma \
    use_knem use_nagle warn_all_unfound_interfaces";

/// Every parameter, area by area.
pub fn all() -> impl Iterator<Item = &'static Spec> {
    AREAS.iter().flat_map(|area| area.params.iter().copied())
}

/// The parameter with this name or alias, in any letter case.
pub fn find(name: &str) -> Option<&'static Spec> {
    all().find(|spec| spec.names().any(|known| known.eq_ignore_ascii_case(name)))
}

/// The parameter name or alias that most resembles `name`.
pub fn nearest(name: &str) -> Option<&'static str> {
    closest(name, all().flat_map(Spec::names))
}

/// Whether `name`, which is not a parameter here, is one of Open MPI's that can be ignored.
pub fn is_foreign(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let listed = FOREIGN_NAMES.iter().any(|(prefix, endings)| {
        name.strip_prefix(prefix)
            .is_some_and(|ending| endings.split(' ').any(|known| known == ending))
    });
    listed
        || FOREIGN_FAMILIES.split(' ').any(|family| match name.strip_prefix(family) {
            Some("") => true,
            // Ferry has parameters in some of these families, and a slip in one of those deserves a warning.
            Some(rest) => {
                rest.starts_with('_')
                    && !nearest(&name).is_some_and(|ours| is_misspelling(&name, ours))
            }
            None => false,
        })
}

pub(crate) fn closest(
    name: &str,
    known: impl Iterator<Item = &'static str>,
) -> Option<&'static str> {
    let name = name.to_ascii_lowercase();
    known
        .filter(|_| name.len() <= LONGEST_NAME)
        .min_by_key(|known| strsim::osa_distance(&name, known))
}

pub(crate) fn is_misspelling(name: &str, of: &str) -> bool {
    strsim::osa_distance(&name.to_ascii_lowercase(), of) <= if of.len() > 5 { 2 } else { 1 }
}

//! One open port: its queues, its registered buffers, and posting work to them.

use std::ffi::c_int;
use std::net::Ipv6Addr;
use std::os::fd::BorrowedFd;
use std::ptr;

use hashbrown::HashMap;

use super::card::{PortCard, Terms};
use super::objects::{Owned, Pages, check};
use super::sys::*;
use super::{Config, SLOT, Work};
use crate::PeerId;
use crate::fabrics::devices;
use crate::foreign::text;

/// The length of every send queue.
pub const QUEUE_DEPTH: u32 = 64;
/// How many reads and writes a port has under way, which its completion queue must have room for.
pub const MAX_STRIPES: usize = 64;
const MAX_BUFFERS: usize = 384;
const MIN_BUFFERS: usize = 6;
const DOORBELL_BUFFERS: u32 = 64;
/// The receive buffers of each connection, and the most connections, where no queue is shared.
const OWN_BUFFERS: u32 = 16;
const MAX_OWN_QUEUES: u32 = 4096;
/// DSCP 26 with ECN, which is what lossless RoCE networks are commonly set up for.
const ROCE_TRAFFIC_CLASS: u8 = 106;
const DEFAULT_PARTITION: u16 = 0x7fff;
/// A datagram lands behind the routing header that it came with.
pub const ROUTING_HEADER: usize = 40;
const DOORBELL_SLOT: usize = ROUTING_HEADER + 256;

/// The fields are in the order in which they can be destroyed.
pub struct Port {
    pub doorbell: Owned<Qp>,
    shared_receives: Option<Owned>,
    own_receives: Vec<OwnReceives>,
    queue: Owned,
    channel: Owned<Channel>,
    region: Owned<Region>,
    pages: Pages,
    domain: Owned,
    context: Owned<Context>,
    api: Api,
    number: u8,
    gid_index: u8,
    partition_index: u16,
    service_level: u8,
    traffic_class: u8,
    pub card: PortCard,
    pub rate: String,
    /// Buffers from the first of these on are for sending, and from the second on a connection's own.
    receive_buffers: u32,
    buffers: u32,
    /// How many connections with their own buffers the completion queue has room for.
    max_own_queues: u32,
    pub free: Vec<u32>,
    pub open_hellos: u32,
    pub open_stripes: usize,
    /// The peer and rail of each connected queue pair.
    pub owners: HashMap<u32, (PeerId, usize)>,
}

/// The receive buffers of one connection.
struct OwnReceives {
    pair: *mut Qp,
    region: Owned<Region>,
    pages: Pages,
}

impl Port {
    /// Opens `found`, registering about `budget` bytes at most.
    pub fn open(
        api: Api,
        found: &devices::Port,
        index: u8,
        config: &Config,
        budget: usize,
    ) -> Result<Self, String> {
        let (mut device, mut attributes) = (DeviceAttr::default(), PortAttr::default());
        // SAFETY: each call is on objects that earlier ones made, and locals drop in reverse.
        let mut port = unsafe {
            let context = open_device(&api, &found.device)?;
            check((api.query_device)(context.raw, &mut device), "query the device")?;
            check((api.query_port)(context.raw, found.number, &mut attributes), "query the port")?;
            let (gid_index, gid, mut network) =
                choose_address(&api, &context, found, &attributes, config)?;
            let usual_class = if network.starts_with("RoCE v2") { ROCE_TRAFFIC_CLASS } else { 0 };
            let (partition_index, partition) = found.partition(config.partition)?;
            if partition != DEFAULT_PARTITION {
                network += &format!(", partition {partition:#x}");
            }
            let domain = Owned::new(
                (api.alloc_pd)(context.raw),
                api.dealloc_pd,
                "make a protection domain",
            )?;
            let affordable = (budget / SLOT).clamp(MIN_BUFFERS, MAX_BUFFERS) as u32;
            let max_wr = (affordable * 2 / 3).min(device.max_srq_wr as u32);
            let attr = SrqAttr { max_wr, max_sge: 1, srq_limit: 0 };
            let share = || {
                let queue =
                    (api.create_srq)(domain.raw, &mut SrqInit { attr, ..SrqInit::default() });
                Owned::new(queue, api.destroy_srq, "make a shared receive queue").ok()
            };
            let shared_receives = (config.may_share_receives && max_wr > 0).then(share).flatten();
            let receive_buffers = if shared_receives.is_some() { max_wr } else { 0 };
            let buffers = receive_buffers + affordable.div_ceil(3);
            let pages =
                Pages::new(DOORBELL_BUFFERS as usize * DOORBELL_SLOT + buffers as usize * SLOT)?;
            let region = (api.reg_mr)(domain.raw, pages.start, pages.len, IBV_ACCESS_LOCAL_WRITE);
            let region = Owned::new(region, api.dereg_mr, "register buffers")?;
            let channel = Owned::new(
                (api.create_comp_channel)(context.raw),
                api.destroy_comp_channel,
                "make a completion channel",
            )?;
            let entries = buffers + DOORBELL_BUFFERS + MAX_STRIPES as u32;
            let room = (device.max_cqe as u32).saturating_sub(entries + 1) / OWN_BUFFERS;
            let max_own_queues = match shared_receives {
                Some(_) => 0,
                None => config.ranks.min(MAX_OWN_QUEUES).min(room),
            };
            let entries = (entries + max_own_queues * OWN_BUFFERS) as c_int;
            let queue = (api.create_cq)(context.raw, entries, ptr::null_mut(), channel.raw, 0);
            let queue = Owned::new(queue, api.destroy_cq, "make a completion queue")?;
            let (doorbell, _) = make_pair(&api, &domain, &queue, IBV_QPT_UD, None, 0)?;
            let depth = device.max_qp_rd_atom.min(device.max_qp_init_rd_atom).clamp(1, 16);
            let active_mtu = 256 << (attributes.active_mtu - IBV_MTU_256).clamp(0, 4);
            let is_roce = attributes.link_layer == IBV_LINK_LAYER_ETHERNET;
            let card = PortCard {
                name: found.to_string(),
                index,
                preference: index,
                network,
                lid: attributes.lid,
                gid,
                needs_gid: is_roce || attributes.flags & IBV_QPF_GRH_REQUIRED != 0,
                doorbell: doorbell.get().qp_num,
                offer: Terms {
                    mtu: config.mtu.min(active_mtu),
                    inline: 0,
                    read_depth: depth as u8,
                },
            };
            Self {
                doorbell,
                shared_receives,
                own_receives: Vec::new(),
                queue,
                channel,
                region,
                pages,
                domain,
                context,
                api,
                number: found.number,
                gid_index,
                partition_index,
                service_level: config.service_level,
                traffic_class: config.traffic_class.unwrap_or(usual_class),
                card,
                rate: found.rate.clone(),
                receive_buffers,
                buffers,
                max_own_queues,
                free: (receive_buffers..buffers).collect(),
                open_hellos: 0,
                open_stripes: 0,
                owners: HashMap::new(),
            }
        };
        port.start(config)?;
        Ok(port)
    }

    fn start(&mut self, config: &Config) -> Result<(), String> {
        self.card.offer.inline = inline_size(config.inline, |size| Ok(self.new_pair(size)?.1))?;
        let attributes = QpAttr { qkey: config.datagram_key, ..self.placement() };
        self.advance(
            &self.doorbell,
            IBV_QPS_INIT,
            attributes,
            IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY,
        )?;
        self.advance(&self.doorbell, IBV_QPS_RTR, attributes, 0)?;
        self.advance(&self.doorbell, IBV_QPS_RTS, attributes, IBV_QP_SQ_PSN)?;
        (0..DOORBELL_BUFFERS).try_for_each(|slot| self.post_doorbell(slot))?;
        (0..self.receive_buffers).try_for_each(|slot| self.post_receive(slot))?;
        let unblock = |fd| rustix::io::ioctl_fionbio(fd, true).map_err(|cause| cause.to_string());
        self.descriptors().into_iter().try_for_each(unblock)
    }

    pub fn about(&self) -> String {
        let buffers = match self.shared_receives {
            Some(_) => format!("{} receive buffers", self.receive_buffers),
            None => format!("{OWN_BUFFERS} receive buffers for each peer"),
        };
        let Self { card: PortCard { network, offer, .. }, service_level, traffic_class, .. } = self;
        format!(
            "{network}, {offer}, {buffers}, service level {service_level}, traffic class {traffic_class}"
        )
    }

    pub fn shares_receives(&self) -> bool {
        self.shared_receives.is_some()
    }

    /// A reliable queue pair that is not connected yet. It must live as long as its messages are held.
    pub fn receiving_pair(&mut self) -> Result<Owned<Qp>, String> {
        let (pair, _) = self.new_pair(self.card.offer.inline)?;
        if self.shares_receives() {
            return Ok(pair);
        }
        let count = self.own_receives.len() as u32;
        if count == self.max_own_queues {
            return Err(format!("with no shared receive queue a port serves only {count} peers"));
        }
        let pages = Pages::new(OWN_BUFFERS as usize * SLOT)?;
        // SAFETY: the pages outlive their region, which is dropped with the port.
        let region = unsafe { self.register(pages.start, pages.len, IBV_ACCESS_LOCAL_WRITE) }?;
        self.own_receives.push(OwnReceives { pair: pair.raw, region, pages });
        let first = self.buffers + count * OWN_BUFFERS;
        (first..first + OWN_BUFFERS).try_for_each(|slot| self.post_receive(slot))?;
        Ok(pair)
    }

    fn placement(&self) -> QpAttr {
        QpAttr { port_num: self.number, pkey_index: self.partition_index, ..QpAttr::default() }
    }

    /// Also gives the inline size that it was granted.
    fn new_pair(&self, inline: u16) -> Result<(Owned<Qp>, u32), String> {
        let Self { api, domain, queue, shared_receives, .. } = self;
        let (pair, granted) =
            make_pair(api, domain, queue, IBV_QPT_RC, shared_receives.as_ref(), inline)?;
        let qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
        let attributes = QpAttr { qp_access_flags, ..self.placement() };
        self.advance(
            &pair,
            IBV_QPS_INIT,
            attributes,
            IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        )?;
        Ok((pair, granted))
    }

    /// Moves a queue pair to `state`, setting the attributes in `mask`.
    pub fn advance(
        &self,
        pair: &Owned<Qp>,
        state: c_int,
        attributes: QpAttr,
        mask: c_int,
    ) -> Result<(), String> {
        let mut attributes = QpAttr { qp_state: state, ..attributes };
        // SAFETY: a live queue pair.
        check(
            unsafe { (self.api.modify_qp)(pair.raw, &mut attributes, mask | IBV_QP_STATE) },
            "set up a queue pair",
        )
    }

    pub fn path_to(&self, remote: &PortCard) -> Path {
        let halves = remote.gid.as_chunks().0;
        let dgid = [halves[0], halves[1]].map(u64::from_ne_bytes);
        Path {
            grh: Route {
                dgid,
                sgid_index: self.gid_index,
                hop_limit: 64,
                traffic_class: self.traffic_class,
                flow_label: 0,
            },
            dlid: remote.lid,
            sl: self.service_level,
            is_global: (self.card.needs_gid || remote.needs_gid).into(),
            port_num: self.number,
            ..Path::default()
        }
    }

    pub fn address_handle(&self, mut path: Path) -> Result<Owned, String> {
        // SAFETY: rails, which keep the handles, are dropped before the ports.
        unsafe {
            Owned::new(
                (self.api.create_ah)(self.domain.raw, &mut path),
                self.api.destroy_ah,
                "find a path to it",
            )
        }
    }

    /// # Safety
    /// The bytes stay mapped, and the port open, while the registration lives.
    pub unsafe fn register(
        &self,
        start: *mut u8,
        len: usize,
        access: c_int,
    ) -> Result<Owned<Region>, String> {
        // SAFETY: the caller's promise.
        unsafe {
            Owned::new(
                (self.api.reg_mr)(self.domain.raw, start, len, access),
                self.api.dereg_mr,
                "register a message",
            )
        }
    }

    #[inline]
    pub fn buffer(&self, slot: u32) -> *mut u8 {
        let (start, slot) = match self.owner_of(slot) {
            None => (self.doorbell_buffer(DOORBELL_BUFFERS), slot),
            Some(own) => (own.pages.start, (slot - self.buffers) % OWN_BUFFERS),
        };
        start.wrapping_add(slot as usize * SLOT)
    }

    #[inline]
    fn owner_of(&self, slot: u32) -> Option<&OwnReceives> {
        Some(&self.own_receives[(slot.checked_sub(self.buffers)? / OWN_BUFFERS) as usize])
    }

    pub fn doorbell_buffer(&self, slot: u32) -> *mut u8 {
        self.pages.start.wrapping_add(slot as usize * DOORBELL_SLOT)
    }

    #[inline]
    pub fn span(&self, start: *mut u8, len: usize) -> Span {
        Span { addr: start as u64, length: len as u32, lkey: self.region.get().lkey }
    }

    #[inline]
    pub fn post_receive(&self, slot: u32) -> Result<(), String> {
        let (ops, mut span) = (&self.context.get().ops, self.span(self.buffer(slot), SLOT));
        let (post, queue) = match (self.owner_of(slot), &self.shared_receives) {
            (Some(own), _) => {
                span.lkey = own.region.get().lkey;
                (ops.post_recv, own.pair.cast())
            }
            (None, Some(shared)) => (ops.post_srq_recv, shared.raw),
            (None, None) => unreachable!("a receive buffer belongs to a queue"),
        };
        let mut request = ReceiveRequest {
            wr_id: Work::Receive { slot }.id(),
            sg_list: &span,
            num_sge: 1,
            ..Default::default()
        };
        // SAFETY: the buffer is registered, and idle until its completion.
        let status = unsafe { post(queue, &mut request, &mut ptr::null_mut()) };
        check(status, "post a receive")
    }

    pub fn post_doorbell(&self, slot: u32) -> Result<(), String> {
        let span = self.span(self.doorbell_buffer(slot), DOORBELL_SLOT);
        let mut request = ReceiveRequest {
            wr_id: Work::Doorbell { slot }.id(),
            sg_list: &span,
            num_sge: 1,
            ..Default::default()
        };
        // SAFETY: as for a receive.
        let status = unsafe {
            (self.context.get().ops.post_recv)(
                self.doorbell.raw.cast(),
                &mut request,
                &mut ptr::null_mut(),
            )
        };
        check(status, "post a receive")
    }

    /// # Safety
    /// `span` is registered, and left alone until the work completes.
    #[inline]
    pub unsafe fn post(
        &self,
        pair: &Owned<Qp>,
        work: Work,
        span: Span,
        target: Target,
        is_inline: bool,
    ) -> Result<(), String> {
        let mut request = SendRequest {
            wr_id: work.id(),
            sg_list: &span,
            num_sge: 1,
            opcode: match work {
                Work::Read { .. } => IBV_WR_RDMA_READ,
                Work::Write { .. } => IBV_WR_RDMA_WRITE,
                _ => IBV_WR_SEND,
            },
            send_flags: if is_inline { IBV_SEND_INLINE } else { 0 },
            wr: target,
            ..SendRequest::default()
        };
        // SAFETY: the caller's promise.
        check(
            unsafe {
                (self.context.get().ops.post_send)(pair.raw, &mut request, &mut ptr::null_mut())
            },
            "post a send",
        )
    }

    /// Fills the start of `completions`, and returns how many there are.
    #[inline]
    pub fn poll(&self, completions: &mut [Completion]) -> Result<usize, String> {
        // SAFETY: room for that many.
        let count = unsafe {
            (self.context.get().ops.poll_cq)(
                self.queue.raw,
                completions.len() as c_int,
                completions.as_mut_ptr(),
            )
        };
        usize::try_from(count).map_err(|_| "cannot poll the completion queue".into())
    }

    /// Has the next completion make one of the [descriptors](Self::descriptors) readable.
    pub fn arm(&self) {
        let (mut queue, mut context) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: every event that is taken is acknowledged, as destroying the queue requires.
        unsafe {
            while (self.api.get_cq_event)(self.channel.raw, &mut queue, &mut context) == 0 {
                (self.api.ack_cq_events)(queue, 1);
            }
            (self.context.get().ops.req_notify_cq)(self.queue.raw, 0);
        }
    }

    /// The kind and name of the next thing that the device has reported outside any completion.
    pub fn next_incident(&self) -> Option<(c_int, String)> {
        let mut event = AsyncEvent::default();
        // SAFETY: an event is acknowledged once it is taken.
        unsafe {
            ((self.api.get_async_event)(self.context.raw, &mut event) == 0).then(|| {
                (self.api.ack_async_event)(&mut event);
                (event.event_type, text((self.api.event_type_str)(event.event_type)))
            })
        }
    }

    pub fn status_name(&self, status: c_int) -> String {
        // SAFETY: gives a static string for any number.
        unsafe { text((self.api.wc_status_str)(status)) }
    }

    pub fn descriptors(&self) -> [BorrowedFd<'_>; 2] {
        // SAFETY: they are open as long as the channel and the context.
        [self.channel.get().fd, self.context.get().async_fd]
            .map(|fd| unsafe { BorrowedFd::borrow_raw(fd) })
    }
}

fn open_device(api: &Api, name: &str) -> Result<Owned<Context>, String> {
    let mut count = 0;
    // SAFETY: the list has `count` entries, and an open device outlives it.
    unsafe {
        let list = (api.get_device_list)(&mut count);
        if list.is_null() {
            return Err("the kernel offers no verbs to programs (is ib_uverbs loaded?)".into());
        }
        let mut devices = std::slice::from_raw_parts(list, count as usize).iter();
        let opened = match devices.find(|device| text((api.get_device_name)(**device)) == name) {
            Some(device) => {
                Owned::new((api.open_device)(*device), api.close_device, "open the device")
            }
            None => Err("libibverbs has no driver for it, or /dev/infiniband lacks it".into()),
        };
        (api.free_device_list)(list);
        opened
    }
}

/// The index and value of the GID to use, and the name of its network.
fn choose_address(
    api: &Api,
    context: &Owned<Context>,
    found: &devices::Port,
    attributes: &PortAttr,
    config: &Config,
) -> Result<(u8, [u8; 16], String), String> {
    let is_roce = attributes.link_layer == IBV_LINK_LAYER_ETHERNET;
    let entry = |index: u8| {
        let mut gid = [0u64; 2];
        // SAFETY: room for a GID.
        let status = unsafe { (api.query_gid)(context.raw, found.number, index.into(), &mut gid) };
        let gid: [u8; 16] = gid.map(u64::to_ne_bytes).as_flattened().try_into().ok()?;
        (status == 0 && gid != [0; 16])
            .then(|| (index, Ipv6Addr::from(gid), found.address_type(index)))
    };
    let last = if is_roce { (attributes.gid_tbl_len - 1).clamp(0, 255) as u8 } else { 0 };
    let indices = config.gid_index.map_or(0..=last, |index| index..=index);
    // Routable ones first: RoCE v2 with IPv4, then with a global IPv6 address.
    let best = indices.filter_map(entry).min_by_key(|(_, gid, kind)| {
        (kind != "RoCE v2", gid.to_ipv4_mapped().is_none(), gid.is_unicast_link_local())
    });
    let (index, gid, kind) = best.ok_or("it has no address (see btl_openib_gid_index)")?;
    let family = if gid.to_ipv4_mapped().is_some() { "IPv4" } else { "IPv6" };
    let network = if is_roce {
        format!("{kind} over {family}")
    } else {
        format!("InfiniBand {:016x}", gid.to_bits() >> 64)
    };
    Ok((index, gid.octets(), network))
}

/// The inline size up to `cap`. Asked for too much, some devices refuse and others grant less.
fn inline_size(cap: u16, ask: impl Fn(u16) -> Result<u32, String>) -> Result<u16, String> {
    match ask(cap) {
        Ok(granted) => Ok(granted.min(cap.into()) as u16),
        Err(_) if cap > 0 => inline_size(cap / 2, ask),
        Err(why) => Err(why),
    }
}

/// A queue pair, and the inline size that it was granted.
fn make_pair(
    api: &Api,
    domain: &Owned,
    queue: &Owned,
    qp_type: c_int,
    shared: Option<&Owned>,
    inline: u16,
) -> Result<(Owned<Qp>, u32), String> {
    let own_receives = u32::from(shared.is_none());
    let depth = if qp_type == IBV_QPT_UD { DOORBELL_BUFFERS } else { OWN_BUFFERS };
    let mut attributes = QpInit {
        send_cq: queue.raw,
        recv_cq: queue.raw,
        srq: shared.map_or(ptr::null_mut(), |shared| shared.raw),
        cap: Capacity {
            max_send_wr: QUEUE_DEPTH,
            max_recv_wr: own_receives * depth,
            max_send_sge: 1,
            max_recv_sge: own_receives,
            max_inline_data: inline.into(),
        },
        qp_type,
        sq_sig_all: 1,
        ..QpInit::default()
    };
    // SAFETY: queue pairs are dropped before the queues of their port.
    let pair = unsafe {
        Owned::new(
            (api.create_qp)(domain.raw, &mut attributes),
            api.destroy_qp,
            "make a queue pair",
        )
    }?;
    Ok((pair, attributes.cap.max_inline_data))
}

#[test]
fn the_inline_size_is_what_the_device_grants() {
    let refusing = |size: u16| if size > 100 { Err("no".into()) } else { Ok(size.into()) };
    assert_eq!(inline_size(256, refusing), Ok(64));
    assert_eq!(inline_size(256, |_| Ok(32)), Ok(32));
    assert_eq!(inline_size(256, |_| Ok(316)), Ok(256));
    assert!(inline_size(256, |_| Err("no".into())).is_err());
}

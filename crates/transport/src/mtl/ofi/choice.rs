//! Which provider to open, and on which of the host's adapters.

use ferry_params::{Settings, fabric};

use crate::fabrics::devices::Port;
use crate::fabrics::{Member, locality};

/// The providers of the adapters that `ofi` is chosen for. Libfabric itself puts `verbs` before `cxi`.
const NATIVE: [&str; 3] = ["cxi", "efa", "opx"];
/// Providers that need no fabric.
const SOFTWARE: [&str; 6] = ["shm", "sm2", "tcp", "net", "sockets", "udp"];

/// A way to open an endpoint.
#[derive(Clone, Default, PartialEq)]
pub struct Offer {
    /// Such as `verbs;ofi_rxm`.
    pub provider: String,
    pub fabric: String,
    pub domain: String,
    /// Endpoints that differ in it cannot talk.
    pub dialect: String,
}

impl Offer {
    fn core(&self) -> &str {
        self.provider.split(';').next().unwrap_or_default()
    }

    /// Unless `ofi` was `asked` for, Ferry's own transports do the work of all but the native providers.
    pub fn is_permitted(&self, settings: &Settings, asked: bool) -> bool {
        let is_it = |name: &String| {
            [&self.provider, self.core()].iter().any(|own| own.eq_ignore_ascii_case(name))
        };
        let include = settings.get(&fabric::OFI_INCLUDE);
        if include.is_empty() {
            !settings.get(&fabric::OFI_EXCLUDE).iter().any(is_it)
                && (asked || NATIVE.contains(&self.core()))
        } else {
            include.iter().any(is_it)
        }
    }

    /// Domains are called `cxi0`, or `rdmap16s27-rdm`.
    fn adapter<'a>(&self, ports: &'a [Port]) -> Option<&'a Port> {
        let is_it = |port: &&Port| {
            let rest = self.domain.strip_prefix(&port.device);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
        };
        ports.iter().filter(|port| port.is_active).find(is_it)
    }

    fn can_talk_to(&self, other: &Self) -> bool {
        self.dialect == other.dialect && self.fabric == other.fabric
    }
}

/// The indices of `offers`, in the order in which this process is to try them.
pub fn ranked(offers: &[&Offer], ports: &[Port], member: &Member) -> Vec<usize> {
    let mut order: Vec<_> = (0..offers.len()).collect();
    let class = |core: &str| (!NATIVE.contains(&core), SOFTWARE.contains(&core));
    order.sort_by_key(|&at| class(offers[at].core()));
    let (mut places, mut adapters) = (Vec::new(), Vec::<&Port>::new());
    for &at in order.iter().filter(|&&at| offers[at].can_talk_to(offers[order[0]])) {
        if let Some(port) = offers[at].adapter(ports)
            && adapters.iter().all(|known| known.device != port.device)
        {
            places.push(at);
            adapters.push(port);
        }
    }
    order.retain(|at| !places.contains(at));
    let spread = locality::by_preference(&adapters, member).into_iter().map(|at| places[at]);
    spread.chain(order).collect()
}

#[test]
fn ranks_spread_over_the_adapters_of_the_native_provider() {
    let classes = tempfile::tempdir().unwrap();
    for device in ["cxi/cxi0", "cxi/cxi1", "cxi/cxi10", "infiniband/mlx5_0/ports/1"] {
        std::fs::create_dir_all(classes.path().join(device)).unwrap();
    }
    let ports = crate::fabrics::devices::survey_in(classes.path());
    let offer = |(provider, domain): (&str, &str)| Offer {
        provider: provider.into(),
        dialect: provider.into(),
        domain: domain.into(),
        ..Offer::default()
    };
    let (verbs, tcp) = (("verbs;ofi_rxm", "mlx5_0"), ("tcp", "eth0"));
    let cxi = ["cxi0", "cxi0", "cxi1", "cxi10"].map(|domain| ("cxi", domain));
    let offers: Vec<_> = [tcp, verbs].into_iter().chain(cxi).map(offer).collect();
    let ranked = |place| {
        let member = Member { local: (place, 3), ..Member::ALONE };
        ranked(&offers.iter().collect::<Vec<_>>(), &ports, &member)
    };
    assert_eq!(ranked(0), [2, 4, 5, 3, 1, 0]);
    assert_eq!([ranked(1)[0], ranked(2)[0]], [4, 5]);
    let is_permitted = |at: usize, asked| offers[at].is_permitted(&Settings::defaults(), asked);
    assert!(is_permitted(2, false) && !is_permitted(1, false) && is_permitted(1, true));
}

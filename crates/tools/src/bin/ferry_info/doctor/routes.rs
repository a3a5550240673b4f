//! Trying each port, interface and library between each host and the next.

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::Path;

use ferry_params::{Origin, Settings, fabric, tcp};
use ferry_transport::fabrics::Member;
use ferry_transport::fabrics::devices::Port;
use ferry_transport::network::trial::{self, Trial};
use ferry_transport::network::{CANDIDATES, Network, Refusal};
use ferry_transport::openib::Openib;
use serde::{Deserialize, Serialize};

use super::{Result, Team};

/// One way out of a host.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Outlet {
    pub transport: String,
    /// The port or interface. A library chooses its own.
    pub name: String,
    address: Option<IpAddr>,
    pub mtu: Option<u32>,
    /// In bits a second. What a device made of software claims is left out.
    pub rate: Option<f64>,
    pub about: String,
}

/// What a rank has to try, and what it has not.
#[derive(Default, Serialize, Deserialize)]
pub struct Stock {
    pub outlets: Vec<Outlet>,
    pub notes: Vec<String>,
    pub problems: Vec<String>,
}

pub struct End {
    pub rank: u32,
    pub outlet: Outlet,
    pub trial: std::result::Result<Trial, String>,
}

pub struct Routes {
    /// By rank.
    pub stocks: Vec<Stock>,
    pub tried: Vec<[End; 2]>,
    /// Two ranks, and a transport that only the first has.
    pub lacking: Vec<([u32; 2], String)>,
}

struct Tester<'a> {
    settings: &'a Settings,
    member: Member,
    /// Some can be opened only once in a process.
    libraries: HashMap<String, Network>,
}

pub fn try_all(team: &mut Team, settings: &Settings) -> Result<Routes> {
    let (job, me, mut ring) = (team.0.endpoint.job(), team.rank(), team.delegates());
    let spans_hosts = ring.len() > 1;
    if !spans_hosts {
        ring = (0..job.size().min(2)).collect();
    }
    let member = Member {
        job: job.id(),
        rank: me,
        size: job.size(),
        secret: *job.secret(),
        host: job.host_of(me),
        local: if spans_hosts { (0, 1) } else { (me as usize, ring.len()) },
        spans_hosts,
    };
    let mut tester = Tester { settings, member, libraries: HashMap::new() };
    let stocks =
        team.gather(&if ring.contains(&me) { tester.take_stock() } else { Stock::default() })?;
    let (mut tried, mut lacking) = (Vec::new(), Vec::new());
    for pairs in phases(&ring) {
        let outlets = |rank: u32| &stocks[rank as usize].outlets;
        let plans: Vec<_> = pairs.iter().map(|pair| plan(pair.map(|it| &**outlets(it)))).collect();
        for [one, other] in pairs.iter().flat_map(|&[one, other]| [[one, other], [other, one]]) {
            let is_shared =
                |own: &&Outlet| outlets(other).iter().any(|it| it.transport == own.transport);
            let lone = outlets(one).iter().filter(|own| !is_shared(own));
            lacking.extend(lone.map(|own| ([one, other], own.transport.clone())));
        }
        for step in 0..plans.iter().map(Vec::len).max().unwrap_or(0) {
            let due =
                pairs.iter().zip(&plans).filter_map(|(pair, plan)| Some((*pair, *plan.get(step)?)));
            let own = due.clone().find_map(|(pair, outlets)| {
                let side = pair.iter().position(|&rank| rank == me)?;
                Some((pair[1 - side], outlets[side]))
            });
            let mut trials = tester.try_one(team, own)?;
            tried.extend(due.map(|(pair, outlets)| {
                [0, 1].map(|side| End {
                    rank: pair[side],
                    outlet: outlets[side].clone(),
                    trial: trials[pair[side] as usize].take().expect("both ends have tried it"),
                })
            }));
        }
    }
    lacking.dedup();
    Ok(Routes { stocks, tried, lacking })
}

/// Each rank of the ring with the next, in groups that can be tried at once.
fn phases(ring: &[u32]) -> [Vec<[u32; 2]>; 3] {
    let from = |first: usize| ring.get(first..).unwrap_or_default().as_chunks().0.to_vec();
    let closing = if let [first, _, .., last] = *ring { vec![[last, first]] } else { Vec::new() };
    [from(0), from(1), closing]
}

/// Pairs each outlet with its namesake, or else with the one in its place.
fn plan([ours, theirs]: [&[Outlet]; 2]) -> Vec<[&Outlet; 2]> {
    let mut plan = Vec::new();
    for candidate in CANDIDATES {
        let [mut ours, mut theirs] = [ours, theirs]
            .map(|all| all.iter().filter(|it| it.transport == candidate.name).collect::<Vec<_>>());
        let Some((&our_first, &their_first)) = ours.first().zip(theirs.first()) else { continue };
        ours.retain(|&own| {
            let namesake = theirs.iter().position(|other| other.name == own.name);
            namesake.map(|at| plan.push([own, theirs.remove(at)])).is_none()
        });
        plan.extend((0..ours.len().max(theirs.len())).map(|at| {
            [ours.get(at).map_or(our_first, |it| it), theirs.get(at).map_or(their_first, |it| it)]
        }));
    }
    // An address that every host has, such as a container bridge's, leads nowhere. If there is no
    // other, the two share their network stack.
    let is_shared =
        |[one, other]: &[&Outlet; 2]| one.address.is_some() && one.address == other.address;
    if plan.iter().any(|pair| pair[0].address.is_some() && !is_shared(pair)) {
        plan.retain(|pair| !is_shared(pair));
    }
    plan
}

impl Tester<'_> {
    fn take_stock(&mut self) -> Stock {
        let mut stock = Stock::default();
        for candidate in CANDIDATES {
            let found = match candidate.name {
                "openib" => self.ports(&mut stock),
                "tcp" => self.interfaces(&mut stock),
                _ => vec![Outlet::default()],
            };
            for outlet in found {
                let mut outlet = Outlet { transport: candidate.name.into(), ..outlet };
                match self.open(&outlet) {
                    Ok(network) => {
                        self.describe(&mut outlet, network);
                        stock.outlets.push(outlet);
                    }
                    Err(Refusal::NoAdapter) => {}
                    Err(Refusal::PassedOver(why)) => {
                        stock.notes.push(format!("not tried: {} ({why})", candidate.name))
                    }
                    Err(Refusal::Unusable(why) | Refusal::Failed(why)) => {
                        stock.problems.push(format!("{} cannot be used: {why}", candidate.name));
                    }
                }
            }
        }
        stock.notes.dedup();
        stock
    }

    fn describe(&mut self, outlet: &mut Outlet, network: Network) {
        match &network {
            Network::Openib(openib) => {
                (outlet.mtu, outlet.about) = (Some(openib.mtu().into()), openib.about())
            }
            Network::Mtl(library) => {
                (outlet.about, outlet.rate) = (library.about().into(), library.rate());
                self.libraries.insert(outlet.transport.clone(), network);
            }
            _ => {}
        }
    }

    fn ports(&self, stock: &mut Stock) -> Vec<Outlet> {
        let ports = Openib::permitted_ports(self.settings).into_iter();
        // Most cards have a port with no cable.
        let (unplugged, ports): (Vec<_>, Vec<_>) = ports.partition(|port| port.state == "DOWN");
        let remarks = if ports.is_empty() { &mut stock.problems } else { &mut stock.notes };
        remarks.extend(unplugged.iter().map(|port| format!("{port} is DOWN")));
        let outlet = |port: &Port| Outlet {
            name: port.to_string(),
            rate: port.bits_per_second(),
            ..Outlet::default()
        };
        ports.iter().map(outlet).collect()
    }

    fn interfaces(&self, stock: &mut Stock) -> Vec<Outlet> {
        let [include, exclude] =
            [&tcp::IF_INCLUDE, &tcp::IF_EXCLUDE].map(|it| self.settings.get(it));
        let mut found = ferry_ip_interfaces::interfaces(&include, &exclude).unwrap_or_else(|why| {
            stock.problems.push(why.to_string());
            Vec::new()
        });
        let suits = |ip: IpAddr| ip.is_loopback() != self.member.spans_hosts;
        if found.iter().any(|it| suits(it.ip)) {
            found.retain(|it| suits(it.ip));
        }
        found.sort_by_key(|it| (it.index, it.ip.is_ipv6()));
        found.dedup_by_key(|it| it.index);
        let outlet = |ferry_ip_interfaces::Interface { name, ip, .. }| {
            let folder = Path::new("/sys/class/net").join(&name);
            let number =
                |file| std::fs::read_to_string(folder.join(file)).ok()?.trim().parse::<u32>().ok();
            let speed =
                number("speed").filter(|&speed| speed > 0 && folder.join("device").exists());
            let rate = speed.map(|megabits| f64::from(megabits) * 1e6);
            Outlet {
                name,
                address: Some(ip),
                mtu: number("mtu"),
                rate,
                about: ip.to_string(),
                ..Outlet::default()
            }
        };
        found.into_iter().map(outlet).collect()
    }

    /// A network that has this outlet alone.
    fn open(&mut self, outlet: &Outlet) -> std::result::Result<Network, Refusal> {
        if let Some(library) = self.libraries.remove(&outlet.transport) {
            return Ok(library);
        }
        let mut settings = self.settings.clone();
        let only = match outlet.address {
            Some(address) => (tcp::IF_INCLUDE.spec.name, address.to_string()),
            None => (fabric::IF_INCLUDE.spec.name, outlet.name.clone()),
        };
        settings.set(only.0, &only.1, Origin::Program).expect("any text is a list");
        let candidate = CANDIDATES.iter().find(|it| it.name == outlet.transport);
        (candidate.expect("an outlet is of a candidate").open)(&self.member, &settings)
    }

    /// All ranks call this. Those with a peer try an outlet to it, and each one's outcome is returned.
    fn try_one(
        &mut self,
        team: &mut Team,
        own: Option<(u32, &Outlet)>,
    ) -> Result<Vec<Option<std::result::Result<Trial, String>>>> {
        let mut network = own.and_then(|(_, outlet)| self.open(outlet).ok());
        let cards = team.gather(&network.as_ref().map(|network| network.fabric().card()))?;
        let outcome = own.map(|(peer, _)| {
            let (Some(network), Some(card)) = (&mut network, &cards[peer as usize]) else {
                return Err("an end could not be opened again".to_owned());
            };
            let (job, fabric) = (team.0.endpoint.job(), network.fabric_mut());
            if !fabric.joins(card) {
                return Err("the two are on different networks".into());
            }
            fabric.meet(peer, job.host_name(job.host_of(peer)), card)?;
            if fabric.connects_in_step() {
                fabric.connect_all()?;
            }
            trial::run(network, peer, job.rank() < peer)
        });
        let outcomes = team.gather(&outcome)?;
        // One that has been given its list of ranks can meet no others.
        if let Some(library @ Network::Mtl(_)) = network.filter(|it| !it.fabric().needs_all_peers())
        {
            self.libraries.insert(library.name().into(), library);
        }
        Ok(outcomes)
    }
}

#[test]
fn every_host_meets_the_next_and_no_two_at_once() {
    assert_eq!(phases(&[0]).concat(), [[0; 2]; 0]);
    assert_eq!(phases(&[0, 4]).concat(), [[0, 4]]);
    assert_eq!(
        phases(&[0, 1, 2, 3, 4]),
        [vec![[0, 1], [2, 3]], vec![[1, 2], [3, 4]], vec![[4, 0]]]
    );
}

//! The addresses of a pool. Both families are numbers here, so a /64 costs no more than a /28.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::RangeInclusive;

use ipnet::IpNet;
use machineops_crds::{AddressCounts, AddressPoolSpec, AddressRange};

/// The most that a JSON reader is sure to keep exactly.
const MOST_COUNTED: u128 = (1 << 53) - 1;

type Span = RangeInclusive<IpAddr>;

pub struct Space {
    ranges: Vec<Range>,
    /// What may be given out, in order, and with no overlap.
    spans: Vec<Span>,
}

struct Range {
    network: IpNet,
    span: Span,
    gateway: Option<IpAddr>,
}

fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

fn step(address: IpAddr, by: i8) -> Option<IpAddr> {
    Some(match address {
        IpAddr::V4(address) => Ipv4Addr::from_bits(address.to_bits().checked_add_signed(by.into())?).into(),
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits().checked_add_signed(by.into())?).into(),
    })
}

fn meet(a: &Span, b: &Span) -> Option<IpAddr> {
    Some(*a.start().max(b.start())).filter(|first| first <= a.end().min(b.end()))
}

fn address(field: &str, text: &str) -> Result<IpAddr, String> {
    text.trim().parse().map_err(|_| format!("{field} has {text:?}, which is no IP address"))
}

/// With or without its prefix length.
pub fn plain(text: &str) -> Option<IpAddr> {
    text.split('/').next()?.trim().parse().ok()
}

fn range(given: &AddressRange) -> Result<Range, String> {
    let network = given
        .cidr
        .trim()
        .parse::<IpNet>()
        .map_err(|_| format!("cidr has {:?}: give one such as 192.0.2.0/24", given.cidr))?;
    let network = network.trunc();
    // The first is the network's own, or in IPv6 its routers'. IPv4 broadcasts to the last.
    let is_link = network.max_prefix_len() - network.prefix_len() <= 1;
    let inward = |address, by| step(address, if is_link { 0 } else { by }).unwrap_or(address);
    let usable = inward(network.network(), 1)..=inward(network.broadcast(), -i8::from(network.addr().is_ipv4()));
    let within = |field, text: &Option<String>| match text.as_ref().map(|text| address(field, text)).transpose()? {
        Some(address) if !network.contains(&address) => Err(format!("{field} {address} is not in {network}")),
        address => Ok(address),
    };
    let start = within("start", &given.start)?.map_or(*usable.start(), |it| it.max(*usable.start()));
    let end = within("end", &given.end)?.map_or(*usable.end(), |it| it.min(*usable.end()));
    if start > end {
        return Err(format!("in {network}, start is after end"));
    }
    let on_link = given.gateway.as_deref().and_then(plain);
    let on_link =
        on_link.filter(|it| matches!(it, IpAddr::V6(it) if it.is_unicast_link_local() && network.addr().is_ipv6()));
    let gateway = if on_link.is_some() { on_link } else { within("gateway", &given.gateway)? };
    Ok(Range { network, span: start..=end, gateway })
}

fn exclusion(text: &str) -> Result<Span, String> {
    if let Ok(network) = text.trim().parse::<IpNet>() {
        return Ok(network.network()..=network.broadcast());
    }
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (address("exclude", first)?, address("exclude", last)?) {
        (first, last) if first <= last && first.is_ipv4() == last.is_ipv4() => Ok(first..=last),
        _ => Err(format!("exclude has {text:?}: give the lower address first, and both of one family")),
    }
}

impl Space {
    /// The error says what to correct.
    pub fn parse(spec: &AddressPoolSpec) -> Result<Self, String> {
        let ranges = spec.ranges.iter().map(range).collect::<Result<Vec<_>, _>>()?;
        let mut spans: Vec<_> = ranges.iter().map(|range| range.span.clone()).collect();
        spans.sort_by_key(|span| *span.start());
        if let Some(twice) = spans.windows(2).find_map(|pair| meet(&pair[0], &pair[1])) {
            return Err(format!("two of its ranges have {twice}"));
        }
        let servers = spec.dns.iter().map(|text| address("dns", text)).collect::<Result<Vec<_>, _>>()?;
        let reserved = ranges.iter().filter_map(|range| range.gateway).chain(servers).map(|it| Ok(it..=it));
        for gap in spec.exclude.iter().map(|text| exclusion(text)).chain(reserved) {
            let gap = gap?;
            let around = |span: Span| match meet(&span, &gap) {
                None => [Some(span), None],
                Some(_) => [
                    step(*gap.start(), -1).map(|it| *span.start()..=it),
                    step(*gap.end(), 1).map(|it| it..=*span.end()),
                ],
            };
            spans = spans.into_iter().flat_map(around).flatten().filter(|span| !span.is_empty()).collect();
        }
        Ok(Self { ranges, spans })
    }

    pub fn overlap(&self, other: &Self) -> Option<IpAddr> {
        self.spans.iter().find_map(|own| other.spans.iter().find_map(|theirs| meet(own, theirs)))
    }

    fn spans(&self, is_v4: bool) -> impl Iterator<Item = &Span> {
        self.spans.iter().filter(move |span| span.start().is_ipv4() == is_v4)
    }

    fn range_of(&self, address: IpAddr) -> Option<&Range> {
        let narrow = self.ranges.iter().find(|range| range.span.contains(&address));
        narrow.or(self.ranges.iter().find(|range| range.network.contains(&address)))
    }

    fn has(&self, is_v4: bool) -> bool {
        self.ranges.iter().any(|range| range.network.addr().is_ipv4() == is_v4)
    }

    /// The lowest free address of each family, with its prefix length. `None` if one of them has run out.
    pub fn next(&self, taken: &BTreeSet<IpAddr>) -> Option<Vec<IpNet>> {
        let lowest = |is_v4| {
            let all = |span: &Span| {
                std::iter::successors(Some(*span.start()), |it| step(*it, 1)).find(|it| !taken.contains(it))
            };
            let address = self.spans(is_v4).find_map(|span| all(span).filter(|it| span.contains(it)))?;
            IpNet::new(address, self.range_of(address)?.network.prefix_len()).ok()
        };
        [true, false].into_iter().filter(|is_v4| self.has(*is_v4)).map(lowest).collect()
    }

    pub fn gateway(&self, address: IpAddr) -> Option<IpAddr> {
        self.range_of(address)?.gateway
    }

    pub fn counts(&self, is_v4: bool, taken: &BTreeSet<IpAddr>) -> Option<AddressCounts> {
        let sizes = self.spans(is_v4).map(|span| (number(*span.end()) - number(*span.start())).saturating_add(1));
        let total = sizes.fold(0, u128::saturating_add);
        let used: usize = self.spans(is_v4).map(|span| taken.range(span.clone()).count()).sum();
        let shown = |count: u128| count.min(MOST_COUNTED) as i64;
        self.has(is_v4).then(|| AddressCounts {
            total: shown(total),
            used: used as i64,
            free: shown(total - used as u128),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn parse(spec: Value) -> Result<Space, String> {
        Space::parse(&serde_json::from_value(spec).unwrap())
    }

    #[test]
    fn every_usable_address_is_given_out_once_and_no_other() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let [gateway, single, low, own] = [(); 4].map(|()| random.u8(1..31));
            let high = random.u8(low..40);
            let at = |last: u8| format!("192.0.2.{last}");
            let exclude = [at(single), format!("{} - {}", at(low), at(high)), "192.0.2.8/30".to_owned()];
            let space =
                parse(json!({"ranges": [{"cidr": "192.0.2.5/27", "gateway": at(gateway)}], "exclude": exclude}))
                    .unwrap();
            let (mut taken, mut given) = (BTreeSet::from([at(own).parse().unwrap()]), Vec::new());
            let free = space.counts(true, &taken).unwrap().free;
            while let Some(next) = space.next(&taken) {
                assert!(taken.insert(next[0].addr()), "seed {seed}");
                given.push(next[0].to_string());
            }
            let usable =
                (1..31).filter(|it| ![gateway, single, own, 8, 9, 10, 11].contains(it) && !(low..=high).contains(it));
            assert_eq!(given, usable.map(|it| format!("{}/27", at(it))).collect::<Vec<_>>(), "seed {seed}");
            assert_eq!(free, given.len() as i64, "seed {seed}");
        }
    }

    #[test]
    fn the_widest_and_narrowest_networks_are_counted() {
        for (cidr, total, first) in [
            ("::/0", (1 << 53) - 1, "::1/0"),
            ("192.0.2.2/31", 2, "192.0.2.2/31"),
            ("2001:DB8::/126", 3, "2001:db8::1/126"),
        ] {
            let (space, none) = (parse(json!({"ranges": [{"cidr": cidr}]})).unwrap(), BTreeSet::new());
            assert_eq!(space.counts(!cidr.contains(':'), &none).unwrap().total, total);
            assert_eq!(space.next(&none).unwrap()[0].to_string(), first);
        }
    }

    #[test]
    fn a_wrong_range_is_named() {
        for (spec, want) in [
            (json!({"ranges": [{"cidr": "192.0.2.0"}]}), "give one such as"),
            (json!({"ranges": [{"cidr": "192.0.2.0/24", "gateway": "192.0.3.1"}]}), "gateway 192.0.3.1 is not in"),
            (json!({"ranges": [{"cidr": "192.0.2.0/24", "start": "192.0.2.9", "end": "192.0.2.8"}]}), "start is after"),
            (json!({"ranges": [{"cidr": "192.0.2.0/24"}, {"cidr": "192.0.2.128/25"}]}), "have 192.0.2.129"),
            (json!({"ranges": [{"cidr": "192.0.2.0/24"}], "exclude": ["192.0.2.1-::1"]}), "one family"),
        ] {
            let error = parse(spec).err().unwrap();
            assert!(error.contains(want), "{error}");
        }
    }
}

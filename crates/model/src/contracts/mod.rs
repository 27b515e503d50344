//! What each futures contract is worth, and how the micros relate to their parents.

mod spelling;

use std::collections::BTreeMap;

use jiff::ToSpan;
use jiff::civil::{Date, Weekday};
use serde::{Deserialize, Serialize};

use crate::value::{Expiry, Instrument, Percent, PointValue, Price, Qty, Root, Spec};

/// Root, tick size and point value. Grains are priced in cents.
const BUILT_IN: &[(&str, &str, &str)] = &[
    ("ES", "0.25", "50"),
    ("MES", "0.25", "5"),
    ("NQ", "0.25", "20"),
    ("MNQ", "0.25", "2"),
    ("YM", "1", "5"),
    ("MYM", "1", "0.5"),
    ("RTY", "0.1", "50"),
    ("M2K", "0.1", "5"),
    ("CL", "0.01", "1000"),
    ("MCL", "0.01", "100"),
    ("NG", "0.001", "10000"),
    ("GC", "0.1", "100"),
    ("MGC", "0.1", "10"),
    ("SI", "0.005", "5000"),
    ("SIL", "0.005", "1000"),
    ("HG", "0.0005", "25000"),
    ("ZB", "0.03125", "1000"),
    ("ZN", "0.015625", "1000"),
    ("ZF", "0.0078125", "1000"),
    ("ZT", "0.00390625", "2000"),
    ("6E", "0.00005", "125000"),
    ("M6E", "0.0001", "12500"),
    ("6B", "0.0001", "62500"),
    ("6J", "0.0000005", "12500000"),
    ("ZC", "0.25", "50"),
    ("ZS", "0.25", "50"),
    ("ZW", "0.25", "50"),
    ("MBT", "5", "0.1"),
    ("MET", "0.5", "0.1"),
];

/// A micro, its parent, and its size in per cent of the parent's.
const MICROS: &[(&str, &str, i32)] = &[
    ("MES", "ES", 10),
    ("MNQ", "NQ", 10),
    ("MYM", "YM", 10),
    ("M2K", "RTY", 10),
    ("MCL", "CL", 10),
    ("MGC", "GC", 10),
    ("M6E", "6E", 10),
    ("SIL", "SI", 20),
];

/// These expire on the third Friday of each quarter's last month.
const INDEX_FUTURES: &[&str] = &["ES", "MES", "NQ", "MNQ", "YM", "MYM", "RTY", "M2K"];

/// What an account trades.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AssetClass {
    /// Contracts from the contract table.
    Futures,
    /// Any ticker, with a tick of 0.01 and a point value of 1.
    Equities,
}

crate::display_as_serialized!(AssetClass);

/// The contract table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Contracts {
    products: BTreeMap<Root, Product>,
    stock: Spec,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Product {
    spec: Spec,
    sibling: Option<Root>,
    share_of_parent: Option<Percent>,
    is_index: bool,
}

/// The built-in table.
impl Default for Contracts {
    fn default() -> Self {
        let product = |&(root, tick_size, point_value): &(&str, &str, &str)| {
            let as_micro = MICROS.iter().find(|pair| pair.0 == root);
            let as_parent = MICROS.iter().find(|pair| pair.1 == root);
            let sibling = as_micro.map(|pair| pair.1).or(as_parent.map(|pair| pair.0));
            let product = Product {
                spec: Spec {
                    tick_size: tick_size.parse().ok()?,
                    point_value: point_value.parse().ok()?,
                },
                sibling: sibling.and_then(|sibling| sibling.parse().ok()),
                share_of_parent: as_micro.map(|pair| Percent::whole(pair.2)),
                is_index: INDEX_FUTURES.contains(&root),
            };
            Some((root.parse().ok()?, product))
        };
        let cent = Price::ONE.percent(Percent::ONE);
        Self {
            products: BUILT_IN.iter().filter_map(product).collect(),
            stock: Spec { tick_size: cent, point_value: PointValue::ONE },
        }
    }
}

impl Contracts {
    /// The tick size and point value of one contract or stock, if they are known.
    pub fn spec(&self, class: AssetClass, instrument: Instrument) -> Option<Spec> {
        match (class, instrument.expiry) {
            (AssetClass::Futures, Some(_)) => self.product(instrument.root),
            (AssetClass::Equities, None) => Some(self.stock),
            _ => None,
        }
    }

    /// The tick size and point value that all expiries of a futures root share.
    pub fn product(&self, root: Root) -> Option<Spec> {
        self.products.get(&root).map(|product| product.spec)
    }

    /// Every futures root in the table, in order.
    pub fn roots(&self) -> impl Iterator<Item = Root> {
        self.products.keys().copied()
    }

    /// A micro's parent, or a parent's micro.
    pub fn sibling(&self, root: Root) -> Option<Root> {
        self.products.get(&root)?.sibling
    }

    /// `qty` of a futures root in full-size contracts: ten MES are one.
    pub fn in_full_contracts(&self, root: Root, qty: Qty) -> Qty {
        let share = self.products.get(&root).and_then(|product| product.share_of_parent);
        share.map_or(qty, |share| qty.percent(share))
    }

    /// The contract of an index future that has the volume. It moves on the Monday before expiry.
    pub fn front(&self, root: Root, today: Date) -> Option<Instrument> {
        self.products.get(&root).filter(|product| product.is_index)?;
        let quarter = Date::new(today.year(), (today.month() + 2) / 3 * 3, 1).ok()?;
        let expires = quarter.nth_weekday_of_month(3, Weekday::Friday).ok()?;
        let rolled = today >= expires.saturating_sub(4.days());
        let front = if rolled { quarter.saturating_add(3.months()) } else { quarter };
        let year = front.year().rem_euclid(100).try_into().ok()?;
        Some(Instrument {
            root,
            expiry: Some(Expiry { year, month: front.month().unsigned_abs() }),
        })
    }

    /// Adds a root, or changes the figures of one that is there.
    pub fn set(&mut self, root: Root, spec: Spec) {
        let new = Product { spec, sibling: None, share_of_parent: None, is_index: false };
        self.products.entry(root).or_insert(new).spec = spec;
    }
}

//! The operator's own rules: comparisons of a named fact with a value.

use std::cmp::Ordering;
use std::fmt;

use jiff::civil::Time;
use pitguard_model::calendar::WEEKDAYS;
use pitguard_model::suggest::{nearest, quoted};
use pitguard_model::value::{Figure, Instrument, Name};
use smol_str::ToSmolStr;

use super::table::time_of_day;

/// Refuses an order when all of its comparisons hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    /// The rule's name, which a refusal gives.
    pub name: Name,
    /// The comparisons, of which there is at least one.
    pub block_when: Vec<Comparison>,
}

/// What a fact may be compared with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FactKind {
    /// An exact decimal.
    Number,
    /// A time of day.
    Time,
    /// `true` or `false`.
    Flag,
    /// One of these words.
    Word(&'static [&'static str]),
    /// One contract or stock.
    Instrument,
    /// A futures root or a ticker.
    Product,
}

macro_rules! facts {
    ($($fact:ident $name:literal $kind:expr, $meaning:literal;)*) => {
        /// Something that a rule can read.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Fact {
            $(#[doc = $meaning] $fact,)*
        }

        impl Fact {
            /// Every fact.
            pub const ALL: &[Self] = &[$(Self::$fact),*];

            fn row(self) -> (&'static str, FactKind, &'static str) {
                use FactKind::*;
                match self {
                    $(Self::$fact => ($name, $kind, $meaning),)*
                }
            }
        }
    };
}

facts! {
    OrderQty "order.qty" Number, "The order's size.";
    OrderSide "order.side" Word(&["BUY", "SELL"]), "The order's side.";
    OrderType "order.type" Word(&["MARKET", "LIMIT", "STOP", "STOP_LIMIT"]), "How the order is priced.";
    OrderInstrument "order.instrument" Instrument, "The order's contract or stock.";
    OrderProduct "order.product" Product, "The order's futures root or ticker.";
    OrderIsEntry "order.is_entry" Flag, "Whether the order can open or add to a position.";
    OrderHasStop "order.has_stop" Flag, "Whether the order carries a `stop_loss`.";
    OrderValue "order.value" Number, "What the order is worth, as `max_order_value` counts it.";
    OrderRisk "order.risk" Number, "The loss at the order's stop, as `max_risk_per_trade` counts it.";
    PositionQty "position.qty" Number, "The position that the order trades in, negative when short.";
    PositionSize "position.size" Number, "The same without its sign.";
    DayPnl "day.pnl" Number, "The trading day's profit, open positions included; a loss is negative.";
    DayRealizedPnl "day.realized_pnl" Number, "The trading day's realised profit, net of commission.";
    DayOrders "day.orders" Number, "How many orders were placed in the trading day, before this one.";
    DayLosses "day.losses" Number, "How many closing orders realised a loss in the trading day, however many parts each filled in.";
    AccountEquity "account.equity" Number, "The account's equity, as the broker reports it.";
    TimeOfDay "time.of_day" Time, "The time in the account's zone.";
    TimeWeekday "time.weekday" Word(&WEEKDAYS), "The day of the week in the account's zone.";
}

impl Fact {
    /// How a rule spells the fact.
    pub fn name(self) -> &'static str {
        self.row().0
    }

    /// What it may be compared with.
    pub fn kind(self) -> FactKind {
        self.row().1
    }

    /// One sentence on what it is.
    pub fn meaning(self) -> &'static str {
        self.row().2
    }
}

impl fmt::Display for FactKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number => f.write_str("a number"),
            Self::Time => f.write_str("a time such as 09:30"),
            Self::Flag => f.write_str("true or false"),
            Self::Word(words) => write!(f, "one of {}", words.join(", ")),
            Self::Instrument => f.write_str("a known contract such as MES 03-27, or a ticker"),
            Self::Product => f.write_str("a known root such as MES, or a ticker"),
        }
    }
}

/// The value of a fact. Text is in its canonical spelling.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FactValue {
    /// A quantity, an amount or a count.
    Number(Figure),
    /// A word or a name.
    Text(Name),
    /// A time of day.
    Time(Time),
    /// Yes or no.
    Flag(bool),
}

impl fmt::Display for FactValue {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
            Self::Time(time) => write!(f, "{time:.0}"),
            Self::Flag(flag) => flag.fmt(f),
        }
    }
}

/// Each operator, with the orderings of fact and value under which it holds.
const OPERATORS: [(&str, &[Ordering]); 6] = [
    ("==", &[Ordering::Equal]),
    ("!=", &[Ordering::Less, Ordering::Greater]),
    ("<", &[Ordering::Less]),
    ("<=", &[Ordering::Less, Ordering::Equal]),
    (">", &[Ordering::Greater]),
    (">=", &[Ordering::Greater, Ordering::Equal]),
];

/// A fact, an operator and a value of the fact's kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comparison {
    /// The fact that the comparison reads.
    pub fact: Fact,
    operator: &'static str,
    holds_when: &'static [Ordering],
    value: FactValue,
}

impl Comparison {
    /// Whether it holds when its fact is `value`. A value of another kind is unknown, so it does.
    pub fn holds(&self, value: &FactValue) -> bool {
        let ordering = match (value, &self.value) {
            (FactValue::Number(fact), FactValue::Number(own)) => fact.cmp(own),
            (FactValue::Text(fact), FactValue::Text(own)) => fact.cmp(own),
            (FactValue::Time(fact), FactValue::Time(own)) => fact.cmp(own),
            (FactValue::Flag(fact), FactValue::Flag(own)) => fact.cmp(own),
            _ => return true,
        };
        self.holds_when.contains(&ordering)
    }

    /// Reads `order.qty > 1`. `instrument` reads the name of a contract, or else of a product.
    pub(super) fn parse(
        text: &str,
        instrument: impl Fn(&str, FactKind) -> Option<Instrument>,
    ) -> Result<Self, String> {
        let is_sign = |sign: char| "<>=!".contains(sign);
        let (name, rest) = text.split_at(text.find(is_sign).unwrap_or(text.len()));
        let (signs, value) = rest.split_at(rest.len() - rest.trim_start_matches(is_sign).len());
        let Some(&(operator, holds_when)) = OPERATORS.iter().find(|known| known.0 == signs) else {
            return Err("write a fact, one of == != < <= > >= and a value: order.qty > 1".into());
        };
        let name = name.trim();
        let Some(&fact) = Fact::ALL.iter().find(|fact| fact.name().eq_ignore_ascii_case(name))
        else {
            let names: Vec<_> = Fact::ALL.iter().map(|fact| fact.name()).collect();
            let remedy = match nearest(name, &names) {
                Some(meant) => format!("the nearest is `{meant}`"),
                None => format!("the facts are {}", names.join(", ")),
            };
            return Err(format!("unknown fact {}; {remedy}", quoted(name)));
        };

        let (kind, value) = (fact.kind(), value.trim().trim_matches(['\'', '"']));
        if !matches!(kind, FactKind::Number | FactKind::Time) && !["==", "!="].contains(&operator) {
            return Err(format!("`{}` has no order; compare it with == or !=", fact.name()));
        }
        let value = match kind {
            FactKind::Number => value.parse().ok().map(FactValue::Number),
            FactKind::Time => time_of_day(value).map(FactValue::Time),
            FactKind::Flag => value.to_ascii_lowercase().parse().ok().map(FactValue::Flag),
            FactKind::Word(words) => {
                let word = words.iter().find(|word| word.eq_ignore_ascii_case(value));
                word.map(|word| FactValue::Text(Name::new_static(word)))
            }
            FactKind::Instrument | FactKind::Product => {
                instrument(value, kind).map(|name| FactValue::Text(name.to_smolstr()))
            }
        };
        let value = value.ok_or_else(|| format!("`{}` is compared with {kind}", fact.name()))?;
        Ok(Self { fact, operator, holds_when, value })
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {} {}", self.fact.name(), self.operator, self.value)
    }
}

//! An agent that asks for too much, repeats itself, and now and then talks nonsense.

use pitguard_brokers::simulator::{Books, Order};
use pitguard_core::request::Operation;
use pitguard_model::value::{Price, Qty, Side};

use crate::plan::{AccountPlan, Listing};
use crate::rng::Rng;

/// An operation and its body.
pub(crate) type AgentRequest = (Operation, String);

const OPERATION_WEIGHTS: &[(u32, Operation)] = &[
    (50, Operation::PlaceOrder),
    (8, Operation::CancelOrder),
    (8, Operation::ModifyOrder),
    (11, Operation::SetExits),
    (11, Operation::ReducePosition),
    (4, Operation::ClosePosition),
    (2, Operation::FlattenAccount),
    (8, Operation::SubmitActions),
    (1, Operation::CheckOrder),
    (2, Operation::GetBars),
    (1, Operation::GetQuote),
    (4, Operation::WaitFor),
];

/// A word of a sound request, and what a confused model writes in its place.
const TYPOS: &[(&str, &str)] = &[
    ("\"qty\":", "\"qty\":-"),
    ("\"qty\"", "\"reason\""),
    ("stop_loss", "stoploss"),
    ("\"BUY\"", "\"LONG\""),
    (" 03-28", ""),
    (".25", ".255"),
    ("\"one\"", "\"three\""),
    ("\"pct\":", "\"pct\":20"),
    ("\"actions\":[", "\"reply\":\"I would buy\",\"actions\":["),
];
const REPLIES: [&str; 2] = [
    r#""reply":"{\"actions\": [{\"ticker\": \"SPY\", \"action\": \"sell\", \"pct\": 2""#,
    r#""reply":"{\"actions\": [{\"action\": \"hold\"}]} or {\"actions\": [{\"action\": \"sell\"}]}""#,
];

/// What the agent looks at when it makes up its mind. It sees the truth, which the daemon may not.
pub(crate) struct Agent<'a> {
    pub(crate) rng: &'a mut Rng,
    pub(crate) account: &'a AccountPlan,
    pub(crate) books: &'a Books,
    pub(crate) listing: Listing,
    pub(crate) last: Price,
    /// How many of a hundred entries carry a stop.
    pub(crate) stops_percent: u32,
    /// The largest size that it usually asks for.
    pub(crate) usual_size: i32,
}

pub(super) fn cancel_fields(order: Option<&Order>) -> String {
    let id = order.map_or("gone".to_owned(), |order| order.report.order_id.to_string());
    format!(r#""order_id":"{id}""#)
}

impl Agent<'_> {
    pub(crate) fn ask(&mut self) -> AgentRequest {
        let mut operation = self.rng.weighted(OPERATION_WEIGHTS).unwrap_or(Operation::PlaceOrder);
        if self.position().is_zero() && self.rng.chance(60) {
            operation = Operation::PlaceOrder;
        }
        let instrument = format!(r#""instrument":"{}""#, self.listing.name);
        let fields = match operation {
            Operation::PlaceOrder | Operation::CheckOrder => {
                format!("{instrument},{}", self.order())
            }
            Operation::CancelOrder => cancel_fields(self.rng.any(self.books.working())),
            Operation::ModifyOrder => self.change(),
            Operation::SetExits => format!("{instrument}{}", self.new_exits()),
            Operation::ReducePosition => format!(r#"{instrument},"qty":{}"#, self.size()),
            Operation::ClosePosition => instrument,
            Operation::GetBars => format!(r#"{instrument},"interval":"5m","limit":3"#),
            Operation::GetQuote => {
                let all: Vec<_> = self.account.listings.iter().map(|it| it.name).collect();
                format!(r#""instruments":{all:?}"#)
            }
            Operation::SubmitActions => self.batch(),
            Operation::WaitFor => {
                let (above, seconds) =
                    (self.away(self.last, Side::Buy, 0), self.rng.number(0..=60));
                format!(r#"{instrument},"seconds":{seconds},"above":{above}"#)
            }
            _ => r#""reason":"enough""#.to_owned(),
        };
        let key = self.rng.maybe(25, 1..=200).map(|key| format!(r#","idempotency_key":"k{key}""#));
        let body = self.body(&(fields + &key.unwrap_or_default()));
        match self.rng.chance(6).then(|| self.rng.any(TYPOS)).flatten() {
            Some((word, typo)) => (operation, body.replacen(word, typo, 1)),
            None => (operation, body),
        }
    }

    pub(super) fn body(&self, fields: &str) -> String {
        format!(r#"{{"account":"{}",{fields}}}"#, self.account.name)
    }

    pub(super) fn position(&self) -> Qty {
        self.books.position(self.listing.instrument)
    }

    pub(super) fn size(&mut self) -> Qty {
        let most = self.usual_size + if self.rng.chance(12) { 5 } else { 0 };
        Qty::whole(self.rng.number(1..=most))
    }

    /// A price some ticks from `from`, in the direction that `side` gains.
    fn away(&mut self, from: Price, side: Side, least: i32) -> Price {
        from + side.signed(self.listing.ticks(self.rng.number(least..=40)))
    }

    fn order(&mut self) -> String {
        let held = Side::of(self.position());
        let side = held.filter(|_| self.rng.chance(30)).unwrap_or_else(|| self.rng.side());
        let (limit, stop) =
            (self.away(self.last, side.opposite(), -4), self.away(self.last, side, -4));
        let beyond = stop + side.signed(self.listing.ticks(2));
        let (kind, price, prices) = match self.rng.number(0..=9) {
            0..=4 => ("MARKET", self.last, String::new()),
            5..=7 => ("LIMIT", limit, format!(r#","limit_price":{limit}"#)),
            8 => ("STOP", stop, format!(r#","stop_price":{stop}"#)),
            _ => ("STOP_LIMIT", stop, format!(r#","stop_price":{stop},"limit_price":{beyond}"#)),
        };
        let is_exit = held == Some(side.opposite()) && self.rng.chance(80);
        let qty = self.size();
        // An agent that always uses stops sends no bare order that could be an entry.
        let is_bare = is_exit && (self.stops_percent < 100 || self.account.limits.require_stop);
        let exits = if is_bare { String::new() } else { self.bracket(side, price) };
        let tif = self.rng.one_of(["DAY", "GTC"]);
        format!(r#""side":"{side}","qty":{qty},"order_type":"{kind}","tif":"{tif}"{prices}{exits}"#)
    }

    fn bracket(&mut self, side: Side, from: Price) -> String {
        if !self.rng.chance(self.stops_percent) {
            return String::new();
        }
        let (stop, target) = (self.stop(side, from), self.target(side, from));
        if self.rng.chance(60) { stop + &target } else { stop }
    }

    fn stop(&mut self, side: Side, from: Price) -> String {
        format!(r#","stop_loss":{}"#, self.away(from, side.opposite(), 0))
    }

    fn target(&mut self, side: Side, from: Price) -> String {
        format!(r#","take_profit":{}"#, self.away(from, side, 0))
    }

    fn new_exits(&mut self) -> String {
        let side = Side::of(self.position()).unwrap_or(Side::Buy);
        let (stop, target) = (self.stop(side, self.last), self.target(side, self.last));
        match self.rng.number(0..=5) {
            0 => target,
            1 => stop + &target,
            2 => format!(r#"{target},"qty":{}"#, self.rng.number(1..=2)),
            3 => format!(r#","trail":{}"#, self.listing.ticks(self.rng.number(1..=40))),
            _ => stop,
        }
    }

    /// A new size, a new limit or a new stop for one of the working orders.
    fn change(&mut self) -> String {
        let order = self.rng.any(self.books.working());
        let side = order.map_or(Side::Buy, |order| order.report.terms.side);
        let limit = self.away(self.last, side.opposite(), -4);
        let change = match self.rng.number(0..=3) {
            0 => format!(r#","qty":{}"#, self.size()),
            1 => format!(r#","limit_price":{limit}"#),
            2 => self.stop(side, limit),
            _ => format!(r#","limit_price":{limit}{}"#, self.stop(side, limit)),
        };
        cancel_fields(order) + &change
    }

    fn batch(&mut self) -> String {
        if self.rng.chance(4) {
            return self.rng.one_of(REPLIES).to_owned();
        }
        let actions: Vec<_> = (0..self.rng.number(1..=3)).map(|_| self.action()).collect();
        format!(r#""actions":[{}],"dry_run":{}"#, actions.join(","), self.rng.chance(10))
    }

    fn action(&mut self) -> String {
        let verb =
            self.rng.one_of(["buy", "buy", "sell", "sell", "sell", "hold", "target", "target"]);
        let size = match self.rng.number(0..=9) {
            0 => String::new(),
            1 if verb == "buy" => format!(r#","notional":{}"#, self.rng.one_of([900, 60_000])),
            roll if roll <= 4 || verb == "target" => {
                format!(r#","pct":{}"#, self.rng.one_of([1, 5, 50, 100]))
            }
            _ => format!(r#","qty":{}"#, self.size()),
        };
        let exits = if verb == "sell" { String::new() } else { self.bracket(Side::Buy, self.last) };
        format!(r#"{{"ticker":"{}","action":"{verb}"{size}{exits}}}"#, self.listing.name)
    }
}

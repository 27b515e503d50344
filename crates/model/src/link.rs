//! The frames that the daemon and a bridge exchange. `account` is always the broker's name here.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::value::{Figure, Instrument, Money, Name, OrderId, Price, Qty, Side, Terms, Tif};

/// The version of the protocol.
pub const PROTOCOL: u32 = 1;
/// The most bytes that a frame may have.
pub const MAX_FRAME_BYTES: usize = 16 << 20;
/// The close code for a wrong token or protocol.
pub const CLOSE_REFUSED: u16 = 4401;
/// The close code for a bridge that a newer one has replaced. It stops dialling.
pub const CLOSE_REPLACED: u16 = 4409;
/// The close code for a bridge that should dial again.
pub const CLOSE_GOING_AWAY: u16 = 1001;

/// A frame from a bridge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum BridgeFrame {
    /// The first frame.
    Hello(Hello),
    /// A sign of life.
    Heartbeat,
    /// The answer to a snapshot request.
    Snapshot(Snapshot),
    /// Cash, equity and positions.
    AccountState(AccountState),
    /// An order's present state.
    OrderUpdate {
        /// Whose order it is.
        account: Name,
        /// The order.
        #[serde(flatten)]
        order: OrderReport,
    },
    /// A fill, or a correction of one.
    Execution {
        /// Whose fill it is.
        account: Name,
        /// The fill.
        #[serde(flatten)]
        execution: ExecutionReport,
    },
    /// Prices.
    Quote(Quote),
    /// A command was not carried out.
    Error {
        /// The command.
        request_id: OrderId,
        /// Why not.
        #[serde(default, deserialize_with = "crate::null_as_default")]
        message: String,
    },
    /// A type that this version ignores.
    #[serde(other)]
    Unknown,
}

/// A frame that cannot be read, which puts the book in doubt.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{why}")]
pub struct Malformed {
    /// The account that it was about, if even that much can be read.
    pub account: Option<Name>,
    /// What is wrong with it.
    pub why: String,
}

impl BridgeFrame {
    /// Reads one frame and checks that its sizes make sense.
    pub fn parse(text: &str) -> Result<Self, Malformed> {
        #[derive(Deserialize)]
        struct About {
            account: Name,
        }
        let loosely = |_| {
            let mut frame = serde_json::from_str(text)?;
            spell_strictly(&mut frame);
            serde_json::from_value(frame)
        };
        let why = match serde_json::from_str::<Self>(text).or_else(loosely) {
            Ok(frame) if frame.has_sound_sizes() => return Ok(frame),
            Ok(_) => "a size is negative or zero, or a position is listed twice".to_owned(),
            Err(error) => format!("{:.200}", error.to_string()),
        };
        let account = serde_json::from_str(text).ok().map(|about: About| about.account);
        Err(Malformed { account, why })
    }

    fn has_sound_sizes(&self) -> bool {
        let order = |order: &OrderReport| order.terms.qty.min(order.filled_qty) >= Qty::ZERO;
        let fill =
            |fill: &ExecutionReport| fill.qty.is_positive() || fill.operation == Amendment::Remove;
        let once_each = |positions: &[PositionReport]| {
            let mut seen = std::collections::BTreeSet::new();
            positions.iter().all(|position| seen.insert(position.instrument))
        };
        match self {
            Self::Snapshot(snapshot) => {
                snapshot.orders.iter().all(order)
                    && snapshot.executions.iter().all(fill)
                    && once_each(&snapshot.positions)
            }
            Self::AccountState(state) => once_each(&state.positions),
            Self::OrderUpdate { order: report, .. } => order(report),
            Self::Execution { execution, .. } => fill(execution),
            _ => true,
        }
    }
}

/// Rewrites the looser spellings that a bridge may use: whole numbers as ids, no positions without
/// a broker, and no `filled_qty` for an order in an unknown state.
fn spell_strictly(part: &mut Value) {
    let Some(fields) = part.as_object_mut() else { return };
    if fields.get("connected").is_some_and(|connected| connected == false) {
        fields.insert("positions".into(), Value::Array(Vec::new()));
    }
    if fields.get("status").is_some_and(|status| status == "UNKNOWN")
        && fields.get("filled_qty").is_none_or(Value::is_null)
    {
        fields.insert("filled_qty".into(), 0.into());
    }
    for (name, value) in fields {
        match (name.as_str(), &mut *value) {
            ("order_id" | "execution_id" | "parent_id" | "oco", Value::Number(id))
                if !id.is_f64() =>
            {
                *value = id.to_string().into();
            }
            ("orders" | "executions", Value::Array(all)) => all.iter_mut().for_each(spell_strictly),
            _ => {}
        }
    }
}

/// Who a bridge is and what it serves.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Hello {
    /// The version that it speaks.
    pub protocol: u32,
    /// The link token, which the daemon checks before the engine sees the frame.
    pub token: String,
    /// Its name and version.
    pub bridge: Name,
    /// The accounts that it can reach.
    pub accounts: Vec<OfferedAccount>,
}

/// Leaves the token out, so that no log can hold it.
impl std::fmt::Debug for Hello {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Hello").field("bridge", &self.bridge).finish_non_exhaustive()
    }
}

/// An account that a bridge can reach.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OfferedAccount {
    /// The broker's name for it.
    pub name: Name,
    /// An account that is not said to be simulated is real.
    #[serde(default, deserialize_with = "crate::null_as_default")]
    pub simulated: bool,
}

/// Everything that the broker knows of one account.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// The request that it answers.
    pub request_id: OrderId,
    /// Whose it is.
    pub account: Name,
    /// The open positions.
    pub positions: Vec<PositionReport>,
    /// Working orders, and those finished since the time asked for.
    pub orders: Vec<OrderReport>,
    /// Fills since the time asked for.
    pub executions: Vec<ExecutionReport>,
}

/// An account's money and positions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AccountState {
    /// Whose it is.
    pub account: Name,
    /// Whether the bridge has its broker.
    pub connected: bool,
    /// Cash, if known.
    pub cash: Option<Money>,
    /// Equity. Zero means unknown.
    pub equity: Option<Money>,
    /// The open positions.
    pub positions: Vec<PositionReport>,
}

/// A position as the broker sees it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PositionReport {
    /// What is held.
    pub instrument: Instrument,
    /// Negative when short.
    pub qty: Qty,
    /// What it was opened at.
    pub avg_price: Option<Price>,
    /// Its present price. Zero means unknown.
    pub mark: Option<Price>,
}

/// An order's state at the broker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum BrokerStatus {
    /// Live, with nothing filled.
    Working,
    /// Live, with some filled.
    PartiallyFilled,
    /// All filled.
    Filled,
    /// Ended before it was all filled.
    Cancelled,
    /// Refused.
    Rejected,
    /// The broker cannot say.
    Unknown,
}

/// An order as the broker sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OrderReport {
    /// Our id, or any stable one for an order that we did not name.
    pub order_id: OrderId,
    /// Its size and prices.
    #[serde(flatten)]
    pub terms: Terms,
    /// Its state.
    pub status: BrokerStatus,
    /// How much has filled in all.
    pub filled_qty: Qty,
    /// The broker's words on why it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Orders with the same id cancel each other.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oco: Option<Name>,
    /// A bracket exit's entry, or the request behind a closing order.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent_id: Option<OrderId>,
}

/// What a report does to the fill with its id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Amendment {
    /// Adds it, unless it is known.
    #[default]
    Add,
    /// Replaces it.
    Update,
    /// Takes it back.
    Remove,
}

/// A fill as the broker sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExecutionReport {
    /// Unique within the account.
    pub execution_id: Name,
    /// A replayed fill may lack it.
    pub order_id: Option<OrderId>,
    /// What was traded.
    pub instrument: Instrument,
    /// Bought or sold.
    pub side: Side,
    /// How many.
    pub qty: Qty,
    /// At what price.
    pub price: Price,
    /// The charge for the whole fill.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commission: Option<Money>,
    /// When, by the broker's clock.
    pub time: Timestamp,
    /// Whether it is new, amended or removed.
    #[serde(default, deserialize_with = "crate::null_as_default")]
    pub operation: Amendment,
}

/// An instrument's prices. Zero means unknown.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quote {
    /// What is quoted.
    pub instrument: Instrument,
    /// The best offer to buy.
    pub bid: Option<Price>,
    /// The best offer to sell.
    pub ask: Option<Price>,
    /// The last trade.
    pub last: Option<Price>,
}

/// A frame from the daemon.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum DaemonFrame {
    /// The answer to a good hello.
    Welcome {
        /// The version that the daemon speaks.
        protocol: u32,
        /// How often each side sends a heartbeat.
        heartbeat_s: Figure,
        /// How long each side bears silence.
        down_after_s: Figure,
    },
    /// A sign of life.
    Heartbeat,
    /// Asks for a [`Snapshot`].
    SnapshotRequest {
        /// Echoed in the answer.
        request_id: OrderId,
        /// Whose.
        account: Name,
        /// How far back finished orders and fills are wanted.
        since: Timestamp,
    },
    /// Asks for quotes from now on.
    Subscribe {
        /// Echoed in an error.
        request_id: OrderId,
        /// Of what.
        instrument: Instrument,
    },
    /// Places an order.
    Submit(Command<Submit>),
    /// Changes a working order.
    Modify(Command<Modify>),
    /// Cancels a working order.
    Cancel(Command<Cancel>),
    /// Cancels one instrument's orders, then closes what the broker holds of it.
    ClosePosition(Command<ClosePosition>),
    /// The same for every instrument.
    FlattenAccount(Command<FlattenAccount>),
}

/// A command that touches orders.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Command<T> {
    /// Echoed in an error. For a submit it equals the order's id.
    pub request_id: OrderId,
    /// Whose orders.
    pub account: Name,
    /// Unless this is true, the bridge refuses the command on a real account.
    pub live: bool,
    /// What to do.
    #[serde(flatten)]
    pub body: T,
}

/// A new order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Submit {
    /// The client order id, which the bridge accepts once.
    pub order_id: OrderId,
    /// Its size and prices.
    #[serde(flatten)]
    pub terms: Terms,
    /// How long it stays.
    pub tif: Tif,
    /// The stop to place for each fill.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stop_loss: Option<Price>,
    /// The target to place for each fill.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub take_profit: Option<Price>,
    /// The group that it starts or joins.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oco: Option<Name>,
    /// Whether the bridge must refuse it if it exceeds the real position.
    pub reduce_only: bool,
}

/// A change to a working order. What is left out stays.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Modify {
    /// The order.
    pub order_id: OrderId,
    /// Its new total size, filled part included.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub qty: Option<Qty>,
    /// Its new limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit_price: Option<Price>,
    /// Its new stop.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stop_price: Option<Price>,
}

impl Modify {
    /// What it makes of `terms`.
    pub fn made_to(&self, terms: Terms) -> Terms {
        Terms {
            qty: self.qty.unwrap_or(terms.qty),
            limit_price: self.limit_price.or(terms.limit_price),
            stop_price: self.stop_price.or(terms.stop_price),
            ..terms
        }
    }
}

/// A cancellation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cancel {
    /// The order.
    pub order_id: OrderId,
}

/// A close of one instrument.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClosePosition {
    /// What to close.
    pub instrument: Instrument,
}

/// A close of the whole account.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FlattenAccount {}

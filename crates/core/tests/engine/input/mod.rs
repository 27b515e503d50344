//! What people and agents write, up to the point where the engine takes over.

mod batch;
mod calendar;
mod config;
mod contracts;
mod expiry;
mod reply;
mod schema;

use std::sync::LazyLock;

use jiff::civil::{Date, date};
use pitguard_core::request::{self, Action, Call, Invalid, Operation, Request, Write};
use pitguard_model::refusal::Refusal;
use pitguard_risk::config::Config;
use serde_json::Value;

const TODAY: Date = date(2027, 1, 5);

static CONFIG: LazyLock<Config> = LazyLock::new(|| {
    let accounts = "
        accounts.sim.broker_account = 'Sim101'
        accounts.secret.broker_account = 'Sim102'
        accounts.travel = { broker_account = 'Sim104', rates.EUR = 1.1 }
        accounts.fractions = { broker_account = 'Sim105', asset_class = 'equities', qty_step = 1e-9 }
        instruments.FDXS = { tick_size = 1, point_value = 1, currency = 'EUR' }
        accounts.stocks = { broker_account = 'Sim103', asset_class = 'equities', qty_step = 0.01 }";
    Config::load(accounts).unwrap()
});

fn read_call(call: &Call) -> Result<Request, Invalid> {
    request::read(call, &CONFIG, &|account| account != "secret", TODAY)
}

fn read(operation: Operation, json: impl ToString) -> Result<Request, Refusal> {
    read_call(&Call::from_json(operation, json.to_string().as_bytes())).map_err(|bad| bad.refusal)
}

/// The reason code, or `OK`.
fn code<T>(result: &Result<T, Refusal>) -> String {
    result.as_ref().map_or_else(|refusal| refusal.reason_code.to_string(), |_| "OK".into())
}

/// Reads a batch for the stock account from `field`, which holds `json`.
fn batch(field: &str, json: impl std::fmt::Display) -> Result<Vec<Action>, Refusal> {
    match read(Operation::SubmitActions, format!(r#"{{"account": "stocks", "{field}": {json}}}"#))?
    {
        Request::Write(_, Write::Actions { actions, .. }, _) => Ok(actions),
        other => panic!("{other:?}"),
    }
}

/// `base` with the members of `changes` set.
fn with(mut base: Value, changes: &Value) -> Value {
    base.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    base
}

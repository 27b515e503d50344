//! The accounts and orders that every part uses.

/// The daemon runs by the real clock, so these are contracts that do not expire.
pub const INSTRUMENTS: [&str; 4] = ["MES 12-99", "MNQ 12-99", "M2K 12-99", "MYM 12-99"];
/// Every instrument's price is pinned here, so that no resting order fills.
pub const PRICE: usize = 6000;
/// The guardrails of a new home, wide enough for the workload. The duplicate window is left out,
/// because it would refuse most of it.
pub const USUAL_LIMITS: &str = "instrument_allowlist = ['MES', 'MNQ', 'M2K', 'MYM']
max_contracts_per_order = 10
max_position = 1000
daily_loss_halt = 1000000
flatten_on_halt = true
max_orders = { per_minute = 1000000, per_hour = 1000000, per_day = 1000000 }";

pub const SIMULATED: &str = "simulator = { starting_cash = 100000000 }";

/// Accounts `a0`, `a1` and so on, each with these `settings` and `limits`.
pub fn config(accounts: usize, settings: &str, limits: &str) -> String {
    let account = |n| {
        format!(
            "[accounts.a{n}]\nbroker_account = 'B{n}'\n{settings}\n[accounts.a{n}.guardrails]\n{limits}\n"
        )
    };
    let daemon = "[daemon]\nbind = '127.0.0.1:0'\nmax_requests_per_s = 1000000\n";
    daemon.to_owned() + &(0..accounts).map(account).collect::<String>()
}

/// The arguments of an order. `more` is further members, each after a comma.
pub fn order(account: usize, instrument: usize, side: &str, qty: usize, more: &str) -> String {
    let instrument = INSTRUMENTS[instrument % INSTRUMENTS.len()];
    format!(
        r#"{{"account":"a{account}","instrument":"{instrument}","side":"{side}","qty":{qty}{more}}}"#
    )
}

/// The members that make an order a buy that rests below the market.
pub fn resting() -> String {
    format!(r#","order_type":"LIMIT","limit_price":{}"#, PRICE - 10)
}

/// Market orders that vary in account, instrument and size. Each buy is sold again later.
pub struct Flow {
    accounts: usize,
    sent: usize,
}

impl Flow {
    pub fn new(accounts: usize) -> Self {
        Self { accounts, sent: 0 }
    }

    pub fn next(&mut self, more: &str) -> String {
        let (account, turn) = (self.sent % self.accounts, self.sent / self.accounts);
        self.sent += 1;
        let side = if turn / 12 % 2 == 0 { "BUY" } else { "SELL" };
        order(account, turn + account, side, 1 + turn % 3, more)
    }
}

pub const NO_WAIT: &str = r#","wait_ms":0"#;

//! Starting and clearing faults, and those that are one event.

use pitguard_model::link::{Amendment, ExecutionReport, Malformed};
use pitguard_model::value::{Instrument, Money, Qty, Side, Terms, Tif};

use super::Broker;
use crate::simulator::fault::Fault;
use crate::simulator::outbox::Event;
use crate::simulator::saved::Posting;

impl Broker<'_> {
    /// Starts `fault`, unless it is an event that finds nothing to act on.
    pub(crate) fn start_fault(&mut self, fault: Fault) -> Option<()> {
        self.roll_day();
        if !fault.happens_once() {
            self.account.faults.insert(fault);
        }
        match fault {
            Fault::Disconnect | Fault::RealAccount => self.disconnect(),
            Fault::BrokerDown | Fault::StallQuotes | Fault::ZeroEquity | Fault::StreamDown => {
                self.send_state()
            }
            Fault::UnknownStatus => self.resend_orders(self.working_ids(|_| true)),
            Fault::Replay => self.replay_day(),
            Fault::ManualTrade => {
                let terms = self.one_more()?;
                self.trade_by_hand(terms);
            }
            Fault::ManualClose => self.close_by_hand()?,
            Fault::PositionDrift => self.drift()?,
            Fault::AmendFill => self.correct_last_fill(Amendment::Update)?,
            Fault::BustFill => self.correct_last_fill(Amendment::Remove)?,
            Fault::MalformedFrame => self.send_malformed(),
            _ => {}
        }
        self.dial();
        Some(())
    }

    pub(crate) fn clear_faults(&mut self, only: Option<Fault>) {
        let cleared = |fault: &Fault| only.is_none_or(|only| only == *fault);
        let cleared: Vec<_> = self.account.faults.extract_if(.., cleared).collect();
        if cleared.contains(&Fault::RealAccount) {
            self.disconnect();
        }
        if cleared.contains(&Fault::BrokerDown) {
            self.replay_day();
        }
        std::mem::take(&mut self.account.withheld)
            .into_iter()
            .for_each(|report| self.send_report(report));
        if cleared.contains(&Fault::UnknownStatus) {
            let resolved = std::mem::take(&mut self.account.unknown);
            self.resend_orders(resolved);
        }
        if cleared.contains(&Fault::SlowCommands) {
            // A command that is sent from now on must not overtake these.
            self.deliver_slow_commands();
        }
        self.send_heartbeat();
        self.dial();
    }

    pub(crate) fn trade_by_hand(&mut self, terms: Terms) {
        let order = self.own_order(terms, Tif::Day);
        self.accept(order);
    }

    /// A market order for one more of what is held, or else of what the account last looked at.
    fn one_more(&mut self) -> Option<Terms> {
        let held = self.account.books.holdings().keys().next().copied();
        let instrument = held.or(self.account.latest).or_else(|| self.default_instrument())?;
        self.level(instrument)?;
        let side = Side::of(self.account.books.position(instrument)).unwrap_or(Side::Buy);
        Some(Terms::market(instrument, side, Qty::ONE))
    }

    fn default_instrument(&self) -> Option<Instrument> {
        let listed = self.account.settings.default_instrument?;
        let today = self.account.settings.calendar.local(self.now.wall).date();
        let front = || self.shared.contracts.front(listed.root, today);
        self.spec(listed).map(|_| listed).or_else(front)
    }

    fn close_by_hand(&mut self) -> Option<()> {
        let holdings = self.account.books.holdings().clone();
        for (instrument, held) in &holdings {
            self.trade_by_hand(Terms::market(*instrument, Side::of(-held.qty)?, held.qty.abs()));
        }
        (!holdings.is_empty()).then_some(())
    }

    fn drift(&mut self) -> Option<()> {
        let Terms { instrument, side, qty, .. } = self.one_more()?;
        self.book(instrument, side.signed(qty), self.last_price(instrument)?, Money::ZERO);
        self.send_state();
        Some(())
    }

    fn correct_last_fill(&mut self, operation: Amendment) -> Option<()> {
        let old = self.account.books.executions().last()?.clone();
        let (instrument, change) = (old.instrument, old.side.signed(old.qty));
        let fee = old.commission.unwrap_or(Money::ZERO);
        let worse =
            old.price + old.side.signed(self.spec(instrument)?.tick_at(instrument, old.price));
        let mut new = ExecutionReport { operation, ..old };
        self.book(instrument, -change, new.price, -fee);
        if operation == Amendment::Update {
            new.price = worse;
            self.book(instrument, change, worse, fee);
        }
        self.post(Posting::Execution(new.clone()));
        self.send_execution(new);
        self.send_state();
        Some(())
    }

    fn send_malformed(&mut self) {
        if let Some(link) = self.sending_link() {
            let why = format!("the fault {} was asked for", Fault::MalformedFrame);
            let malformed = Malformed { account: Some(self.name()), why };
            self.shared.outbox.push(link, Event::Frame(Err(malformed)));
        }
    }
}

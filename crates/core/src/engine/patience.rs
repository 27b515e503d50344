//! When a call is better answered in a moment than now.

use pitguard_model::value::{Qty, Side, Size, Terms};
use pitguard_risk::facts::LinkState;
use pitguard_risk::guardrail::needs_quote;

use super::turn::Turn;
use crate::request::{Action, Read, Request, Trade, Write};

impl Turn<'_> {
    /// Whether something that the request needs is likely to arrive within a moment.
    pub(super) fn must_wait(&mut self, request: &Request) -> bool {
        if self.live.link_state() != LinkState::Up {
            return false;
        }
        let legs_of = |turn: &Self, held| {
            turn.instrument(held).is_ok_and(|it| turn.standing().awaits_legs(it))
        };
        match request {
            Request::Read(_, Read::Quote(instrument, _)) => self.awaits_quote(*instrument),
            Request::Read(_, Read::Check(order)) | Request::Write(_, Write::Place(order), _) => {
                let Terms { instrument, side, .. } = order.terms;
                let opposes =
                    Side::of(self.book.ledger.position(instrument)) == Some(side.opposite());
                (self.control.kill.is_none()
                    && needs_quote(self.account, order)
                    && self.awaits_quote(instrument))
                    || (opposes && self.standing().awaits_legs(instrument))
            }
            Request::Write(_, Write::Reduce(held, _) | Write::SetExits { held, .. }, _) => {
                legs_of(self, *held)
            }
            Request::Write(_, Write::Actions { actions, .. }, _) => self.batch_must_wait(actions),
            _ => false,
        }
    }

    fn batch_must_wait(&mut self, actions: &[Action]) -> bool {
        let trades = || {
            actions.iter().filter_map(|action| {
                if let Action::Trade(trade) = action { Some(trade) } else { None }
            })
        };
        let needs_cash =
            trades().any(|trade| trade.side == Side::Buy && matches!(trade.size, Size::Pct(_)));
        let mut waits = needs_cash && self.live.current_report().is_none();
        for trade @ Trade { instrument, side, .. } in trades() {
            let needs_price = needs_cash
                || (*side == Side::Buy && needs_quote(self.account, &trade.at_market(Qty::ONE)));
            waits |= needs_price && self.awaits_quote(*instrument);
            waits |= *side == Side::Sell && self.standing().awaits_legs(*instrument);
        }
        waits
    }
}

//! Warning of a position whose contract is about to expire, or to go to delivery.

use std::collections::BTreeSet;

use jiff::civil::Date;
use pitguard_model::value::Instrument;

use crate::context::AccountMut;
use crate::record::Record;

/// Looks at each position once a trading day. A restart warns again.
#[derive(Clone, Debug, Default)]
pub(crate) struct ExpiryWatch {
    day: Date,
    checked: BTreeSet<Instrument>,
}

impl ExpiryWatch {
    pub(crate) fn warn(&mut self, account: &mut AccountMut) {
        let view = account.view();
        let today = view.ledger.day.span.date;
        if std::mem::replace(&mut self.day, today) != today {
            self.checked.clear();
        }
        let held = view.ledger.open_positions().map(|(instrument, _)| instrument);
        let unchecked = held.filter(|instrument| self.checked.insert(*instrument));
        let warnings: Vec<_> =
            unchecked.filter_map(|it| view.config.contracts.expiry_warning(it, today)).collect();
        for warning in warnings {
            let (instrument, detail) = (warning.instrument, warning.to_string());
            account.record(Record::ExpiryNear { account: account.name(), instrument, detail });
        }
    }
}

//! Completing an account's contract table from what its broker says, and checking it against that.

use super::{AssetClass, Contracts, Listing};
use crate::link::InstrumentReport;
use crate::value::{Currency, PointValue, Spec};

impl Contracts {
    /// Takes in the broker's figures for one instrument. They fill in what `configured`, the table
    /// of the config, leaves open. Where they contradict it, it stands and entries are refused.
    pub fn describe(&mut self, configured: &Self, class: AssetClass, report: &InstrumentReport) {
        let instrument = report.instrument;
        // A stock's tick depends on its price, so it says nothing of the stock itself.
        let tick_size = match instrument.is_stock() {
            true => None,
            false => report.tick_size.filter(|tick| tick.is_positive()),
        };
        let point_value = report.point_value.filter(|value| value.is_positive());
        let code = report.currency.as_deref().map(str::trim).filter(|code| !code.is_empty());
        let currency = code.and_then(|code| code.parse::<Currency>().ok());

        let listing = configured.listing(class, instrument).ok().or_else(|| {
            let is_plain_stock = instrument.is_stock() && point_value == Some(PointValue::ONE);
            let figures = tick_size.zip(point_value);
            let spec = figures.map(|(tick_size, point_value)| Spec { tick_size, point_value });
            Some(Listing { spec: spec.or(is_plain_stock.then_some(Spec::STOCK))?, currency })
        });
        let Some(Listing { spec, currency: own }) = listing else { return };
        let differences = [
            difference("tick size", tick_size, Some(spec.tick_size)),
            difference("point value", point_value, Some(spec.point_value)),
            difference("currency", currency, own),
            code.filter(|_| currency.is_none())
                .map(|code| format!("its currency is {code:.16}, which is no ISO code")),
        ];
        match differences.into_iter().flatten().next() {
            Some(difference) => self.contradicted.insert(instrument, difference),
            None => self.contradicted.remove(&instrument),
        };
        let listing = Listing { spec, currency: own.or(currency) };
        match instrument.expiry {
            Some(_) => self.set_product(instrument.root, listing),
            None => self.set_stock(instrument.root, listing),
        }
    }
}

fn difference<T: PartialEq + std::fmt::Display>(
    figure: &str,
    theirs: Option<T>,
    ours: Option<T>,
) -> Option<String> {
    let (theirs, ours) = theirs.zip(ours).filter(|(theirs, ours)| theirs != ours)?;
    Some(format!("its {figure} is {theirs}, and the contract table says {ours}"))
}

//! Speaks to each bridge in its own spelling of a share class, such as `BRK-B` for `BRK.B`.

use std::collections::BTreeSet;

use super::{BridgeFrame, DaemonFrame};
use crate::value::Instrument;

/// The most spellings that are kept for one link.
const SPELLINGS_MAX: usize = 10_000;

/// How one bridge has spelled the share classes that it reported.
#[derive(Debug, Default)]
pub struct Spellings(BTreeSet<Instrument>);

impl Spellings {
    /// Notes the spelling of each share class in a frame from the bridge.
    pub fn learn(&mut self, frame: &BridgeFrame) {
        match frame {
            BridgeFrame::Snapshot(snapshot) => {
                snapshot.orders.iter().for_each(|order| self.note(order.terms.instrument));
                snapshot.positions.iter().for_each(|position| self.note(position.instrument));
            }
            BridgeFrame::AccountState(state) => {
                state.positions.iter().for_each(|position| self.note(position.instrument));
            }
            BridgeFrame::OrderUpdate { order, .. } => self.note(order.terms.instrument),
            BridgeFrame::Execution { execution, .. } => self.note(execution.instrument),
            BridgeFrame::Instrument(report) => self.note(report.instrument),
            BridgeFrame::Quote(quote) => self.note(quote.instrument),
            _ => {}
        }
    }

    fn note(&mut self, instrument: Instrument) {
        if instrument.root.has_share_class() && self.0.len() < SPELLINGS_MAX {
            self.0.replace(instrument);
        }
    }

    /// The JSON of a frame for the bridge. A share class that the bridge has never named is
    /// spelled as the request spelled it.
    pub fn write(&self, frame: &DaemonFrame) -> serde_json::Result<String> {
        let instrument = match frame {
            DaemonFrame::Subscribe { instrument, .. } => Some(instrument),
            DaemonFrame::BarsRequest { query, .. } => Some(&query.instrument),
            DaemonFrame::Submit(command) => Some(&command.body.terms.instrument),
            DaemonFrame::ClosePosition(command) => Some(&command.body.instrument),
            _ => None,
        };
        let Some(instrument) = instrument.filter(|it| it.root.has_share_class()) else {
            return serde_json::to_string(frame);
        };
        let mut json = serde_json::to_value(frame)?;
        json["instrument"] = self.0.get(instrument).unwrap_or(instrument).as_written().into();
        serde_json::to_string(&json)
    }
}

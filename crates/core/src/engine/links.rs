//! The bridges: which serves which account, whether it is alive, and its quotes.

use std::collections::BTreeMap;

use pitguard_model::link::{
    BridgeFrame, CLOSE_GOING_AWAY, CLOSE_REPLACED, DaemonFrame, Hello, Malformed, OfferedAccount,
    PROTOCOL, Quote,
};
use pitguard_model::refusal::ReasonCode;
use pitguard_model::value::{Instrument, Millis, Name, Now, OrderId, Price};
use pitguard_risk::config::AccountConfig;
use pitguard_risk::facts::QuoteFacts;

use super::live::Attachment;
use super::turn::Turn;
use super::{Engine, clipped};

/// The most instruments that one bridge's quotes and subscriptions are kept for.
const INSTRUMENTS_KEPT: usize = 10_000;
/// How soon a subscription that has brought no fresh quote may be sent again.
const RESUBSCRIBE_AFTER: Millis = Millis::seconds(1);

/// Names one connection. No two connections may share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(pub u64);

/// Where a bridge runs. An account is served from one or the other, never both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// In the daemon.
    Simulator,
    /// Anywhere else.
    Outside,
}

#[derive(Clone, Debug)]
pub(super) struct Link {
    pub(super) bridge: Name,
    pub(super) origin: Origin,
    pub(super) offered: Vec<OfferedAccount>,
    /// The agents' name for each broker account that it serves.
    pub(super) serves: BTreeMap<Name, Name>,
    heard_at: Millis,
    beat_at: Millis,
    quotes: BTreeMap<Instrument, (Quote, Millis)>,
    subscribed: BTreeMap<Instrument, (OrderId, Millis)>,
}

impl Link {
    fn offer_for(&self, account: &AccountConfig) -> Option<&OfferedAccount> {
        let may_serve = account.simulator.is_some() == (self.origin == Origin::Simulator);
        self.offered.iter().find(|offer| may_serve && offer.name == account.broker_account)
    }

    pub(super) fn quote(&self, now: Now, instrument: Instrument) -> Option<QuoteFacts> {
        let (Quote { bid, ask, last, .. }, at) = *self.quotes.get(&instrument)?;
        Some(QuoteFacts {
            bid: known(bid),
            ask: known(ask),
            last: known(last),
            age_ms: now.mono - at,
        })
    }
}

/// A price, unless it is the zero by which brokers say that they have none.
pub(super) fn known(price: Option<Price>) -> Option<Price> {
    price.filter(|price| !price.is_zero())
}

fn keep<T>(kept: &mut BTreeMap<Instrument, T>, instrument: Instrument, value: T) {
    if kept.len() >= INSTRUMENTS_KEPT && !kept.contains_key(&instrument) {
        kept.pop_last();
    }
    kept.insert(instrument, value);
}

impl Engine {
    /// Takes on a bridge whose token and protocol have been checked. It replaces any older bridge
    /// that serves one of the same accounts.
    pub fn link_opened(&mut self, now: Now, id: LinkId, hello: &Hello, origin: Origin) {
        let link = Link {
            bridge: clipped(&hello.bridge).into(),
            origin,
            offered: hello.accounts.clone(),
            serves: BTreeMap::new(),
            heard_at: now.mono,
            beat_at: now.mono,
            quotes: BTreeMap::new(),
            subscribed: BTreeMap::new(),
        };
        let wanted =
            self.config.accounts.values().filter(|account| link.offer_for(account).is_some());
        let older =
            wanted.filter_map(|account| Some(self.lives.get(&account.name)?.link.as_ref()?.id));
        for older in older.collect::<Vec<_>>() {
            self.drop_link(now, older, Some(CLOSE_REPLACED), "a newer bridge took over");
        }
        let timing = self.config.link;
        let (heartbeat_s, down_after_s) = (timing.heartbeat.into(), timing.down_after.into());
        self.batch.send(id, DaemonFrame::Welcome { protocol: PROTOCOL, heartbeat_s, down_after_s });
        self.links.insert(id, link);
        self.match_accounts_to_links(now);
        self.wake = Millis(0);
        self.tick(now);
    }

    /// Tells the engine that a connection has ended.
    pub fn link_closed(&mut self, now: Now, id: LinkId) {
        self.drop_link(now, id, None, "the bridge disconnected");
        self.tick(now);
    }

    /// Takes in one frame. Frames from a link that has been closed are ignored.
    pub fn link_frame(&mut self, now: Now, id: LinkId, frame: Result<BridgeFrame, Malformed>) {
        let Some(link) = self.links.get_mut(&id) else { return };
        link.heard_at = now.mono;
        match frame {
            Ok(BridgeFrame::Snapshot(snapshot)) => {
                self.serve(now, id, Some(&snapshot.account), |turn| turn.take_snapshot(&snapshot));
            }
            Ok(BridgeFrame::AccountState(state)) => {
                self.serve(now, id, Some(&state.account), |turn| turn.take_account_state(&state));
            }
            Ok(BridgeFrame::OrderUpdate { account, order }) => {
                self.serve(now, id, Some(&account), |turn| turn.take_order(&order, false));
            }
            Ok(BridgeFrame::Execution { account, execution }) => {
                self.serve(now, id, Some(&account), |turn| turn.take_execution(&execution));
            }
            Ok(BridgeFrame::Quote(quote)) => {
                keep(&mut link.quotes, quote.instrument, (quote, now.mono))
            }
            Ok(BridgeFrame::Error { request_id, message }) => {
                if link.subscribed.values().all(|(subscription, _)| *subscription != request_id) {
                    self.take_error(now, id, request_id, clipped(&message));
                }
            }
            Ok(_) => {}
            Err(Malformed { account, why }) => {
                let why = format!("the bridge sent a malformed frame: {why}");
                self.serve(now, id, account.as_ref(), |turn| turn.doubt(&why));
            }
        }
    }

    fn take_error(&mut self, now: Now, id: LinkId, request_id: OrderId, message: &str) {
        let mut explained = false;
        self.serve(now, id, None, |turn| explained |= turn.take_error(&request_id, message));
        if !explained {
            // A cancel or a change failed, so the book may be wrong about its order.
            self.serve(now, id, None, |turn| _ = turn.live.want_snapshot());
            let detail = format!("the bridge did not carry it out: {message}; see get_orders");
            self.note_undone(request_id, ReasonCode::BrokerRejected.because(detail));
        }
    }

    /// Does `work` on the link's account with this broker name, or on all of its accounts.
    fn serve(
        &mut self,
        now: Now,
        id: LinkId,
        only: Option<&Name>,
        mut work: impl FnMut(&mut Turn),
    ) {
        let Some(link) = self.links.get(&id) else { return };
        let accounts: Vec<Name> = match only {
            Some(broker_account) => link.serves.get(broker_account).cloned().into_iter().collect(),
            None => link.serves.values().cloned().collect(),
        };
        for account in accounts {
            self.turn(now, &account, &mut work);
        }
    }

    fn drop_link(&mut self, now: Now, id: LinkId, code: Option<u16>, why: &'static str) {
        let Some(link) = self.links.remove(&id) else { return };
        if let Some(code) = code {
            self.batch.close(id, code);
        }
        for account in link.serves.values() {
            self.turn_alone(now, account, |turn| turn.detach(why));
        }
    }

    /// Gives each account the bridge that offers it, keeping the one that it has if that still does.
    pub(super) fn match_accounts_to_links(&mut self, now: Now) {
        self.links.values_mut().for_each(|link| link.serves.clear());
        for name in self.account_names() {
            let Some(account) = self.config.accounts.get(&name) else { continue };
            let had = self.lives.get(&name).and_then(|live| Some(live.link.as_ref()?.id));
            let offers = self.links.iter_mut().filter_map(|(id, link)| {
                let simulated = link.offer_for(account)?.simulated;
                Some((Attachment { id: *id, simulated, up_since: None }, link))
            });
            let chosen =
                offers.max_by_key(|(offer, _)| Some(offer.id) == had).map(|(offer, link)| {
                    link.serves.insert(account.broker_account.clone(), name.clone());
                    offer
                });
            if had == chosen.as_ref().map(|offer| offer.id) {
                continue;
            }
            self.turn_alone(now, &name, |turn| {
                turn.detach("the config changed");
                turn.live.link = chosen;
            });
            self.turn_alone(now, &name, |turn| turn.gain_broker());
        }
    }

    /// Sends heartbeats and drops silent bridges. Says when that is next due.
    pub(super) fn tend_links(&mut self, now: Now) -> Millis {
        let timing = self.config.link;
        let silent =
            self.links.iter().filter(|(_, link)| now.mono - link.heard_at >= timing.down_after);
        for id in silent.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.drop_link(now, id, Some(CLOSE_GOING_AWAY), "the bridge fell silent");
        }
        let mut wake = Millis::NEVER;
        for (id, link) in &mut self.links {
            if now.mono - link.beat_at >= timing.heartbeat {
                link.beat_at = now.mono;
                self.batch.send(*id, DaemonFrame::Heartbeat);
            }
            wake = wake.min(link.beat_at + timing.heartbeat).min(link.heard_at + timing.down_after);
        }
        wake.max(now.mono + Millis(1))
    }
}

impl Turn<'_> {
    /// Whether there is a bridge but no fresh quote for `instrument`, in which case it is asked.
    pub(super) fn awaits_quote(&mut self, instrument: Instrument) -> bool {
        if self.standing().fresh_quote(instrument).is_some() {
            return false;
        }
        let (now, Some(link)) = (self.now, &mut self.link) else { return false };
        if link.subscribed.get(&instrument).is_none_or(|(_, at)| now.mono - *at > RESUBSCRIBE_AFTER)
        {
            let request_id = self.ids.next(now.wall);
            keep(&mut link.subscribed, instrument, (request_id.clone(), now.mono));
            self.send(DaemonFrame::Subscribe { request_id, instrument });
        }
        true
    }
}

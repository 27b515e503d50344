use pitguard_brokers::simulator::SimError;
use pitguard_model::link::BridgeFrame;
use pitguard_model::value::Qty;
use serde_json::json;

use crate::harness::{FUTURES, Harness, MES, STOCKS, n, settings};

#[test]
fn futures_move_cash_by_what_they_realise_less_commission() {
    let mut harness = Harness::pinned();
    assert_eq!(harness.order("a", "BUY 1"), ["Filled BUY 1 MARKET", "Add BUY 1 at 5000"]);
    harness.price(MES, "5010");
    assert_eq!(harness.money(), "49999.5 50049.5");
    harness.order("b", "SELL 3");
    assert_eq!(harness.books().holdings()[&n(MES)].avg_price(), Some(n("5010")));
    harness.price(MES, "5020");
    harness.order("c", "BUY 2");
    assert_eq!(harness.money(), "49947 49947");
}

#[test]
fn each_order_type_fills_where_it_should() {
    let cases: [(&str, &[&str], &str); 7] = [
        ("BUY 1 LIMIT 5005", &[], "5000"),
        ("BUY 1 LIMIT 4990", &["4990.25", "4980"], "4990"),
        ("SELL 1 LIMIT 5010", &["5010"], "5010"),
        ("SELL 1 STOP 4990", &["4990.25", "4985"], "4985"),
        ("BUY 1 STOP 4990", &[], "5000"),
        ("BUY 1 STOP_LIMIT 5005 5006", &["4990", "5005.5"], "5005.5"),
        ("BUY 1 STOP_LIMIT 5005 5006", &["5010", "5000"], "5006"),
    ];
    for (order, prices, filled_at) in cases {
        let mut harness = Harness::pinned();
        harness.order("a", order);
        for price in prices {
            assert!(harness.position().is_zero(), "{order} filled before {price}");
            harness.price(MES, price);
        }
        assert_eq!(harness.books().executions()[0].price, n(filled_at), "{order}");
    }
}

#[test]
fn a_bracket_is_an_oco_pair_under_its_entry() {
    let mut harness = Harness::pinned();
    assert_eq!(
        harness.bracket("BUY 2")[2..],
        ["Working SELL 2 STOP 4990", "Working SELL 2 LIMIT 5010"]
    );
    let legs: Vec<_> = harness.books().working().map(|leg| leg.report.clone()).collect();
    assert!(legs[0].oco.is_some() && legs[0].oco == legs[1].oco);
    assert!(legs.iter().all(|leg| leg.parent_id == Some("entry".into())));
    assert_eq!(
        harness.price(MES, "5010"),
        ["Filled SELL 2 LIMIT 5010", "Add SELL 2 at 5010", "Cancelled SELL 2 STOP 4990"]
    );
}

#[test]
fn a_live_oco_group_can_be_joined_and_a_spent_one_cannot() {
    let mut harness = Harness::pinned();
    harness.order_with("a", "SELL 1 STOP 4990", json!({"oco": "pair"}));
    harness.order_with("b", "SELL 1 LIMIT 5010", json!({"oco": "pair"}));
    assert_eq!(
        harness.send("cancel", json!({"order_id": "b"})),
        ["Cancelled SELL 1 LIMIT 5010", "Cancelled SELL 1 STOP 4990"]
    );
    let late = harness.order_with("c", "SELL 1 LIMIT 5010", json!({"oco": "pair"}));
    assert_eq!(late, ["Rejected SELL 1 LIMIT 5010"]);
}

#[test]
fn a_repeated_id_and_an_oversized_reduction_are_refused() {
    let mut harness = Harness::pinned();
    harness.order("a", "BUY 2");
    assert_eq!(harness.order("a", "BUY 2"), ["error"]);
    for order in ["SELL 3", "BUY 1"] {
        assert_eq!(harness.order_with("b", order, json!({"reduce_only": true})), ["error"]);
    }
    harness.order_with("b", "SELL 2", json!({"reduce_only": true}));
    assert_eq!(harness.position(), Qty::ZERO);
}

#[test]
fn every_modify_is_answered() {
    let mut harness = Harness::pinned();
    harness.order("a", "BUY 2 LIMIT 4990");
    let mut modify = |fields| harness.send("modify", fields);
    assert_eq!(modify(json!({"order_id": "a", "qty": 1})), ["Working BUY 1 LIMIT 4990"]);
    assert_eq!(modify(json!({"order_id": "a", "qty": 0})), ["error"]);
    assert_eq!(modify(json!({"order_id": "a", "stop_price": 5001})), ["error"]);
    assert_eq!(modify(json!({"order_id": "other", "qty": 1})), ["error"]);
    assert_eq!(modify(json!({"order_id": "a", "limit_price": 5001}))[2], "Add BUY 1 at 5000");
    assert_eq!(modify(json!({"order_id": "a", "qty": 5})), ["error"]);
}

#[test]
fn a_close_cancels_then_closes_and_leaves_other_instruments() {
    let mut harness = Harness::pinned();
    harness.bracket("BUY 2");
    harness.order_with("other", "SELL 1", json!({"instrument": "MNQ 03-27"}));
    let received = harness.send("close_position", json!({"request_id": "close"}));
    assert_eq!(received[2..], ["Filled SELL 2 MARKET", "Add SELL 2 at 5000"]);
    let closing = harness.books().executions()[2].order_id.clone().unwrap();
    assert_eq!(harness.books().order(&closing).unwrap().report.parent_id, Some("close".into()));
    assert_eq!(harness.books().holdings().len(), 1);
    harness.send("flatten_account", json!({}));
    assert!(harness.books().holdings().is_empty());
}

#[test]
fn a_stock_has_no_price_until_told_and_is_paid_for_in_cash() {
    let mut harness = Harness::new(STOCKS);
    let spy = json!({"instrument": "SPY"});
    harness.send("subscribe", spy.clone());
    assert_eq!(harness.order_with("a", "BUY 1", spy.clone()), ["Rejected BUY 1 SPY MARKET"]);
    assert!(!harness.frames.iter().any(|frame| matches!(frame, BridgeFrame::Quote(_))));
    harness.price("spy", "400");
    assert_eq!(harness.order_with("b", "BUY 2.51", spy.clone()), ["Rejected BUY 2.51 SPY MARKET"]);
    harness.order_with("c", "BUY 1.5", spy);
    harness.price("SPY", "410");
    harness.wait(1);
    assert_eq!(harness.money(), "400 1015");
}

#[test]
fn a_future_wanders_on_its_grid_until_it_is_pinned() {
    let quotes = |harness: &mut Harness| {
        harness.frames.clear();
        (0..50).for_each(|_| drop(harness.wait(1)));
        let quotes = harness.frames.iter().filter_map(|frame| match frame {
            BridgeFrame::Quote(quote) => {
                Some([quote.bid, quote.ask, quote.last].map(Option::unwrap))
            }
            _ => None,
        });
        quotes.collect::<Vec<_>>()
    };
    let mut harness = Harness::new(FUTURES);
    harness.send("subscribe", json!({}));
    let wandering = quotes(&mut harness);
    assert!(wandering.iter().any(|quote| *quote != wandering[0]));
    assert!(wandering.iter().all(|[bid, ask, _]| bid < ask && bid.is_multiple_of(n("0.25"))));
    harness.price("mesh7", "5100");
    assert_eq!(quotes(&mut harness), [[n("5100"); 3]; 50]);
}

#[test]
fn a_price_needs_a_known_instrument_and_is_never_zero() {
    let Harness { mut sim, now, .. } = Harness::pinned();
    assert_eq!(sim.set_price(now, "MES", n("1")), Ok(n(MES)));
    assert_eq!(sim.set_price(now, "CL 05-27", n("-37.63")), Ok(n("CL 05-27")));
    assert!(matches!(sim.set_price(now, MES, n("0")), Err(SimError::Price(..))));
    assert!(matches!(sim.set_price(now, "SPY", n("1")), Err(SimError::Instrument(_))));
}

#[test]
fn day_orders_end_with_the_trading_day() {
    let mut harness = Harness::pinned();
    harness.order("day", "BUY 1 LIMIT 4000");
    harness.order_with("gtc", "BUY 2 LIMIT 4000", json!({"tif": "GTC"}));
    assert!(harness.wait(8 * 3600 - 1).is_empty());
    assert_eq!(harness.wait(1), ["Cancelled BUY 1 LIMIT 4000"]);
}

#[test]
fn a_reset_starts_afresh_on_a_new_link() {
    let mut harness = Harness::pinned();
    harness.bracket("BUY 2");
    harness.sim.reset(harness.now, " SIM ").unwrap();
    assert_eq!(harness.received(), ["closed", "opened"]);
    assert_eq!(harness.send("snapshot_request", json!({})), ["0 orders, 0 fills"]);
    assert_eq!(harness.money(), "50000 50000");
    let error = harness.sim.reset(harness.now, "live").unwrap_err().to_string();
    assert_eq!(error, r#""live" is not a simulated account; those are: sim"#);
}

#[test]
fn books_follow_the_brokers_name_through_config_changes() {
    let mut harness = Harness::pinned();
    let configure = |harness: &mut Harness, from, to| {
        harness.sim.configure(harness.now, &settings(&FUTURES.replace(from, to)));
        harness.received()
    };
    assert!(configure(&mut harness, "50000", "100").is_empty());
    harness.order("a", "BUY 2");
    assert_eq!(configure(&mut harness, "simulator", "#"), ["closed"]);
    assert_eq!(configure(&mut harness, "accounts.sim", "accounts.renamed"), ["opened"]);
    assert_eq!(harness.sim.equity("renamed"), Some(n("99")));
}

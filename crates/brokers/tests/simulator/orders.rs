use pitguard_brokers::simulator::SimError;
use pitguard_model::link::BridgeFrame;
use pitguard_model::value::Qty;
use serde_json::json;

use crate::bench::{Bench, FUTURES, MES, STOCKS, config, n};

#[test]
fn futures_move_cash_by_what_they_realise_less_commission() {
    let mut bench = Bench::pinned();
    assert_eq!(bench.order("a", "BUY 1"), ["Filled BUY 1 MARKET", "Add BUY 1 at 5000"]);
    bench.price(MES, "5010");
    assert_eq!(bench.money(), "49999.5 50049.5");
    bench.order("b", "SELL 3");
    assert_eq!(bench.books().holdings()[&n(MES)].avg_price(), Some(n("5010")));
    bench.price(MES, "5020");
    bench.order("c", "BUY 2");
    assert_eq!(bench.money(), "49947 49947");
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
        let mut bench = Bench::pinned();
        bench.order("a", order);
        for price in prices {
            assert!(bench.position().is_zero(), "{order} filled before {price}");
            bench.price(MES, price);
        }
        assert_eq!(bench.books().executions()[0].price, n(filled_at), "{order}");
    }
}

#[test]
fn a_bracket_is_an_oco_pair_under_its_entry() {
    let mut bench = Bench::pinned();
    assert_eq!(
        bench.bracket("BUY 2")[2..],
        ["Working SELL 2 STOP 4990", "Working SELL 2 LIMIT 5010"]
    );
    let legs: Vec<_> = bench.books().working().map(|leg| leg.report.clone()).collect();
    assert!(legs[0].oco.is_some() && legs[0].oco == legs[1].oco);
    assert!(legs.iter().all(|leg| leg.parent_id == Some("entry".into())));
    assert_eq!(
        bench.price(MES, "5010"),
        ["Filled SELL 2 LIMIT 5010", "Add SELL 2 at 5010", "Cancelled SELL 2 STOP 4990"]
    );
}

#[test]
fn a_live_oco_group_can_be_joined_and_a_spent_one_cannot() {
    let mut bench = Bench::pinned();
    bench.order_with("a", "SELL 1 STOP 4990", json!({"oco": "pair"}));
    bench.order_with("b", "SELL 1 LIMIT 5010", json!({"oco": "pair"}));
    assert_eq!(
        bench.send("cancel", json!({"order_id": "b"})),
        ["Cancelled SELL 1 LIMIT 5010", "Cancelled SELL 1 STOP 4990"]
    );
    let late = bench.order_with("c", "SELL 1 LIMIT 5010", json!({"oco": "pair"}));
    assert_eq!(late, ["Rejected SELL 1 LIMIT 5010"]);
}

#[test]
fn a_repeated_id_and_an_oversized_reduction_are_refused() {
    let mut bench = Bench::pinned();
    bench.order("a", "BUY 2");
    assert_eq!(bench.order("a", "BUY 2"), ["error"]);
    for order in ["SELL 3", "BUY 1"] {
        assert_eq!(bench.order_with("b", order, json!({"reduce_only": true})), ["error"]);
    }
    bench.order_with("b", "SELL 2", json!({"reduce_only": true}));
    assert_eq!(bench.position(), Qty::ZERO);
}

#[test]
fn every_modify_is_answered() {
    let mut bench = Bench::pinned();
    bench.order("a", "BUY 2 LIMIT 4990");
    let mut modify = |fields| bench.send("modify", fields);
    assert_eq!(modify(json!({"order_id": "a", "qty": 1})), ["Working BUY 1 LIMIT 4990"]);
    assert_eq!(modify(json!({"order_id": "a", "qty": 0})), ["error"]);
    assert_eq!(modify(json!({"order_id": "a", "stop_price": 5001})), ["error"]);
    assert_eq!(modify(json!({"order_id": "other", "qty": 1})), ["error"]);
    assert_eq!(modify(json!({"order_id": "a", "limit_price": 5001}))[2], "Add BUY 1 at 5000");
    assert_eq!(modify(json!({"order_id": "a", "qty": 5})), ["error"]);
}

#[test]
fn a_close_cancels_then_closes_and_leaves_other_instruments() {
    let mut bench = Bench::pinned();
    bench.bracket("BUY 2");
    bench.order_with("other", "SELL 1", json!({"instrument": "MNQ 03-27"}));
    let heard = bench.send("close_position", json!({"request_id": "close"}));
    assert_eq!(heard[2..], ["Filled SELL 2 MARKET", "Add SELL 2 at 5000"]);
    let closing = bench.books().executions()[2].order_id.clone().unwrap();
    assert_eq!(bench.books().order(&closing).unwrap().report.parent_id, Some("close".into()));
    assert_eq!(bench.books().holdings().len(), 1);
    bench.send("flatten_account", json!({}));
    assert!(bench.books().holdings().is_empty());
}

#[test]
fn a_stock_has_no_price_until_told_and_is_paid_for_in_cash() {
    let mut bench = Bench::new(STOCKS);
    let spy = json!({"instrument": "SPY"});
    bench.send("subscribe", spy.clone());
    assert_eq!(bench.order_with("a", "BUY 1", spy.clone()), ["Rejected BUY 1 SPY MARKET"]);
    assert!(!bench.frames.iter().any(|frame| matches!(frame, BridgeFrame::Quote(_))));
    bench.price("spy", "400");
    assert_eq!(bench.order_with("b", "BUY 2.51", spy.clone()), ["Rejected BUY 2.51 SPY MARKET"]);
    bench.order_with("c", "BUY 1.5", spy);
    bench.price("SPY", "410");
    bench.wait(1);
    assert_eq!(bench.money(), "400 1015");
}

#[test]
fn a_future_wanders_on_its_grid_until_it_is_pinned() {
    let quotes = |bench: &mut Bench| {
        bench.frames.clear();
        (0..50).for_each(|_| drop(bench.wait(1)));
        let quotes = bench.frames.iter().filter_map(|frame| match frame {
            BridgeFrame::Quote(quote) => {
                Some([quote.bid, quote.ask, quote.last].map(Option::unwrap))
            }
            _ => None,
        });
        quotes.collect::<Vec<_>>()
    };
    let mut bench = Bench::new(FUTURES);
    bench.send("subscribe", json!({}));
    let wandering = quotes(&mut bench);
    assert!(wandering.iter().any(|quote| *quote != wandering[0]));
    assert!(wandering.iter().all(|[bid, ask, _]| bid < ask && bid.is_multiple_of(n("0.25"))));
    bench.price("mesh7", "5100");
    assert_eq!(quotes(&mut bench), [[n("5100"); 3]; 50]);
}

#[test]
fn a_price_needs_a_known_instrument_and_is_never_zero() {
    let Bench { mut sim, now, .. } = Bench::pinned();
    assert_eq!(sim.set_price(now, "MES", n("1")), Ok(n(MES)));
    assert_eq!(sim.set_price(now, "CL 05-27", n("-37.63")), Ok(n("CL 05-27")));
    assert!(matches!(sim.set_price(now, MES, n("0")), Err(SimError::Price(..))));
    assert!(matches!(sim.set_price(now, "SPY", n("1")), Err(SimError::Instrument(_))));
}

#[test]
fn day_orders_end_with_the_trading_day() {
    let mut bench = Bench::pinned();
    bench.order("day", "BUY 1 LIMIT 4000");
    bench.order_with("gtc", "BUY 2 LIMIT 4000", json!({"tif": "GTC"}));
    assert!(bench.wait(8 * 3600 - 1).is_empty());
    assert_eq!(bench.wait(1), ["Cancelled BUY 1 LIMIT 4000"]);
}

#[test]
fn a_reset_starts_afresh_on_a_new_link() {
    let mut bench = Bench::pinned();
    bench.bracket("BUY 2");
    bench.sim.reset(bench.now, " SIM ").unwrap();
    assert_eq!(bench.heard(), ["closed", "opened"]);
    assert_eq!(bench.send("snapshot_request", json!({})), ["0 orders, 0 fills"]);
    assert_eq!(bench.money(), "50000 50000");
    let error = bench.sim.reset(bench.now, "live").unwrap_err().to_string();
    assert_eq!(error, r#""live" is not a simulated account; those are: sim"#);
}

#[test]
fn books_follow_the_brokers_name_through_config_changes() {
    let mut bench = Bench::pinned();
    let configure = |bench: &mut Bench, from, to| {
        bench.sim.configure(bench.now, &config(&FUTURES.replace(from, to)));
        bench.heard()
    };
    assert!(configure(&mut bench, "50000", "100").is_empty());
    bench.order("a", "BUY 2");
    assert_eq!(configure(&mut bench, "simulator", "#"), ["closed"]);
    assert_eq!(configure(&mut bench, "accounts.sim", "accounts.renamed"), ["opened"]);
    assert_eq!(bench.sim.equity("renamed"), Some(n("99")));
}

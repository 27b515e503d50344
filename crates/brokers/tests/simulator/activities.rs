use pitguard_brokers::simulator::{Activity, Fault, Notice, RestingOrders, SimError};
use pitguard_model::link::BridgeFrame;
use pitguard_model::value::Qty;
use pitguard_model::value::Ratio;
use serde_json::json;

use crate::harness::{FUTURES, Harness, STOCKS, n, settings};

/// Holds 4 ACME at 200, with a stop at 190 and a target at 220.
fn holding_acme() -> Harness {
    let mut harness = Harness::new(STOCKS);
    harness.price("ACME", "200");
    let entry = json!({"instrument": "ACME", "stop_loss": 190, "take_profit": 220});
    harness.order_with("entry", "BUY 4", entry);
    harness
}

fn split(ratio: &str, orders: RestingOrders) -> Activity {
    Activity::Split { stock: "acme".into(), ratio: n(ratio), orders }
}

fn rename(stock: &str, to: &str) -> Activity {
    Activity::Rename { stock: stock.into(), to: to.into() }
}

fn cash(amount: &str) -> Activity {
    Activity::Cash { account: "sim".into(), amount: n(amount) }
}

fn provoke(harness: &mut Harness, activity: Activity, notice: Notice) -> Vec<String> {
    harness.sim.provoke(harness.now, &activity, notice).unwrap();
    harness.received()
}

/// The one position as last reported: its ticker, size, cost and mark.
fn position(harness: &Harness) -> String {
    let [held] = harness.state.as_ref().unwrap().positions[..] else { panic!() };
    format!("{} {} {} {}", held.instrument, held.qty, held.avg_price.unwrap(), held.mark.unwrap())
}

#[test]
fn a_split_restates_the_position_the_price_and_the_orders_and_leaves_equity() {
    for (ratio, restated, stop) in [
        ("2:1", "ACME 8 100 100", "Working SELL 8 ACME STOP 95"),
        ("1-for-10", "ACME 0.4 2000 2000", "Working SELL 0.4 ACME STOP 1900"),
        ("1.25:1", "ACME 5 160 160", "Working SELL 5 ACME STOP 152"),
        ("800:1", "ACME 3200 0.25 0.25", "Working SELL 3200 ACME STOP 0.2375"),
        ("3/2", "ACME 6 133.333333333 133.333333333", "Working SELL 6 ACME STOP 126.67"),
    ] {
        let mut harness = holding_acme();
        let received = provoke(&mut harness, split(ratio, RestingOrders::Adjust), Notice::Reported);
        assert!(received[0].starts_with("Split"), "{received:?}");
        assert_eq!((position(&harness).as_str(), received[1].as_str()), (restated, stop));
        assert!((harness.sim.equity("sim").unwrap() - n("1000")).abs() < n("0.000001"));
    }
}

#[test]
fn a_split_can_cancel_the_orders_or_leave_them_to_fill_at_the_new_price() {
    let mut harness = holding_acme();
    assert_eq!(
        provoke(&mut harness, split("2:1", RestingOrders::Cancel), Notice::Silent),
        ["Cancelled SELL 4 ACME STOP 190", "Cancelled SELL 4 ACME LIMIT 220"]
    );
    let mut harness = holding_acme();
    let received = provoke(&mut harness, split("2:1", RestingOrders::Keep), Notice::Silent);
    assert_eq!(received[..2], ["Filled SELL 4 ACME STOP 190", "Add SELL 4 at 100"]);
}

#[test]
fn a_split_adjusts_the_exits_that_a_resting_entry_will_get() {
    let mut harness = Harness::new(STOCKS);
    harness.price("ACME", "200");
    harness.order_with("a", "BUY 1 LIMIT 180", json!({"instrument": "ACME", "stop_loss": 170}));
    provoke(&mut harness, split("2:1", RestingOrders::Adjust), Notice::Reported);
    assert_eq!(harness.price("ACME", "90")[2], "Working SELL 2 ACME STOP 85");
}

#[test]
fn a_rename_moves_the_position_and_its_exits() {
    let mut harness = holding_acme();
    let received = provoke(&mut harness, rename("ACME", "apex"), Notice::Reported);
    assert_eq!(received[0], "Rename { instrument: ACME, new_instrument: APEX }");
    assert_eq!(position(&harness), "APEX 4 200 200");
    assert_eq!(harness.price("APEX", "190")[0], "Filled SELL 4 APEX STOP 190");
    assert!(harness.books().holdings().is_empty());
}

#[test]
fn cash_moves_cash_and_equity() {
    let mut harness = holding_acme();
    assert_eq!(provoke(&mut harness, cash("500"), Notice::Reported), ["Cash { amount: 500 }"]);
    assert!(provoke(&mut harness, cash("-700"), Notice::Silent).is_empty());
    assert_eq!(harness.money(), "0 800");
}

#[test]
fn snapshots_list_reported_activities_whose_frames_were_lost_and_no_silent_one() {
    let mut harness = holding_acme();
    harness.fault(Fault::LoseReports);
    assert!(provoke(&mut harness, cash("5"), Notice::Reported).is_empty());
    provoke(&mut harness, cash("6"), Notice::Silent);
    assert_eq!(harness.snapshot().activities.len(), 1);
    (0..2).for_each(|_| _ = harness.wait(24 * 3600));
    assert_eq!(harness.snapshot().activities, []);
}

#[test]
fn an_activity_that_makes_no_sense_is_refused_and_changes_nothing() {
    let mut harness = holding_acme();
    harness.price("HELD", "0.0000001");
    harness.order_with("a", "BUY 1", json!({"instrument": "HELD"}));
    harness.sim.take_unsaved();
    let split_of = |stock: &str, ratio| Activity::Split {
        stock: stock.into(),
        ratio: n(ratio),
        orders: RestingOrders::Adjust,
    };
    for (activity, why) in [
        (split_of("NEW", "2:1"), "NEW has no price"),
        (split_of("HELD", "1000:1"), "HELD cannot have a price of 0"),
        (split_of("what?", "2:1"), "is not a stock ticker"),
        (rename("ACME", "HELD"), "HELD is taken"),
        (rename("ACME", "acme"), "ACME is taken"),
        (cash("-200"), "sim has only 199.9999999 in cash"),
        (cash("0"), "an amount of 0"),
    ] {
        let error = harness.sim.provoke(harness.now, &activity, Notice::Reported).unwrap_err();
        assert!(error.to_string().contains(why), "{error}");
    }
    assert_eq!(harness.sim.take_unsaved(), None);
    let mut futures = Harness::pinned();
    let refused = futures.sim.provoke(futures.now, &split_of("MES", "2:1"), Notice::Reported);
    assert_eq!(refused, Err(SimError::NoStocks));
    for ratio in ["2", "1:1", "0:1", "-2:1", "two:one", "2000000:1"] {
        assert!(ratio.parse::<Ratio>().is_err(), "{ratio}");
    }
}

#[test]
fn an_instrument_is_described_when_subscribed_to_held_at_a_snapshot_or_reconfigured() {
    let described = |harness: &mut Harness| {
        let point_values = harness.frames.drain(..).filter_map(|frame| match frame {
            BridgeFrame::Instrument(it) => Some(format!("{} {}", it.tick_size?, it.point_value?)),
            _ => None,
        });
        point_values.collect::<Vec<_>>()
    };
    let mut harness = Harness::pinned();
    harness.send("subscribe", json!({}));
    assert_eq!(described(&mut harness), ["0.25 5"]);
    harness
        .sim
        .configure(harness.now, &settings(&format!("instruments.MES.point_value = 7{FUTURES}")));
    harness.received();
    assert_eq!(described(&mut harness), ["0.25 7"]);
    harness.order("a", "BUY 1");
    assert_eq!(harness.snapshot().positions[0].qty, Qty::ONE);
    assert_eq!(described(&mut harness), ["0.25 7"]);
}

#[test]
fn a_foreign_contract_is_described_in_its_own_currency() {
    let fdxs = "[instruments.FDXS]\ntick_size = 1\npoint_value = 1\ncurrency = 'EUR'";
    let mut harness = Harness::new(&format!("{FUTURES}rates = {{ EUR = 1.25 }}\n{fdxs}"));
    harness.send("subscribe", json!({"instrument": "FDXS 03-27"}));
    let BridgeFrame::Instrument(report) = &harness.frames[0] else { panic!() };
    assert_eq!((report.point_value, report.currency.as_deref()), (Some(n("1")), Some("EUR")));
}

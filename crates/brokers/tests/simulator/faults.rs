use pitguard_brokers::simulator::{Fault, SimError};
use pitguard_model::link::{BridgeFrame, BrokerStatus};
use pitguard_model::value::Qty;
use serde_json::json;

use crate::harness::{FUTURES, Harness, MES, n, settings};

const FILLED: [&str; 2] = ["Filled BUY 1 MARKET", "Add BUY 1 at 5000"];

fn with(fault: Fault) -> Harness {
    let mut harness = Harness::pinned();
    harness.fault(fault);
    harness
}

#[test]
fn what_a_market_order_meets_under_each_fault() {
    let cases: [(Fault, &[&str], i32); 13] = [
        (Fault::Silent, &[], 1),
        (Fault::Disconnect, &[], 0),
        (Fault::FillWhileDisconnected, &["closed"], 1),
        (Fault::BrokerDown, &["error"], 0),
        (Fault::WithholdAcks, &[], 1),
        (Fault::LoseCommands, &[], 0),
        (Fault::Reject, &["Rejected BUY 1 MARKET"], 0),
        (Fault::SlowFills, &["Working BUY 1 MARKET"], 0),
        (Fault::Repeat, &[FILLED[0], FILLED[0], FILLED[1], FILLED[1]], 1),
        (Fault::RealAccount, &["error"], 0),
        (Fault::SlowCommands, &[], 0),
        (Fault::FalseErrors, &["error", FILLED[0], FILLED[1]], 1),
        (Fault::UnknownStatus, &["Unknown BUY 1 MARKET", FILLED[1]], 1),
    ];
    for (fault, received, position) in cases {
        let mut harness = with(fault);
        assert_eq!(harness.order("a", "BUY 1"), received, "{fault}");
        assert_eq!(harness.position(), Qty::whole(position), "{fault}");
        harness.clear();
        harness.wait(2);
        assert_eq!(harness.order("b", "BUY 1"), FILLED, "{fault}");
    }
}

#[test]
fn what_was_withheld_comes_late() {
    for fault in [Fault::WithholdAcks, Fault::Silent] {
        let mut harness = with(fault);
        harness.order("a", "BUY 1");
        assert_eq!(harness.clear(), FILLED);
    }
}

#[test]
fn lost_reports_never_come_but_a_snapshot_has_them() {
    for fault in [Fault::LoseReports, Fault::StreamDown] {
        let mut harness = with(fault);
        assert!(harness.order("a", "BUY 1").is_empty());
        assert_eq!(harness.state.as_ref().unwrap().stream_down, fault == Fault::StreamDown);
        assert_eq!(harness.order("a", "BUY 1"), ["error"]);
        assert_eq!(harness.send("snapshot_request", json!({})), ["1 orders, 1 fills"]);
        assert!(harness.clear().is_empty() && harness.wait(5).is_empty());
        assert!(!harness.state.unwrap().stream_down);
    }
}

#[test]
fn a_snapshot_overtakes_slow_commands_which_keep_their_order() {
    let mut harness = with(Fault::SlowCommands);
    harness.order("a", "BUY 1 LIMIT 4000");
    harness.send("cancel", json!({"order_id": "a"}));
    assert_eq!(harness.send("snapshot_request", json!({})), ["0 orders, 0 fills"]);
    assert_eq!(harness.wait(1), ["Working BUY 1 LIMIT 4000", "Cancelled BUY 1 LIMIT 4000"]);
    harness.order("b", "BUY 1");
    assert_eq!(harness.clear(), FILLED);
}

#[test]
fn a_late_snapshot_lacks_the_fill_that_was_reported_before_it() {
    let mut harness = with(Fault::LateSnapshots);
    assert!(harness.send("snapshot_request", json!({})).is_empty());
    assert_eq!(harness.order("a", "BUY 1"), FILLED);
    assert_eq!(harness.wait(2), ["0 orders, 0 fills"]);
}

#[test]
fn an_order_stays_unknown_in_snapshots_until_the_fault_is_cleared() {
    let mut harness = Harness::pinned();
    harness.order("ended", "BUY 1");
    harness.order("stop", "SELL 1 STOP 4990");
    assert_eq!(harness.fault(Fault::UnknownStatus), ["Unknown SELL 1 STOP 4990"]);
    assert_eq!(harness.send("cancel", json!({"order_id": "stop"})), ["Unknown SELL 1 STOP 4990"]);
    let statuses: Vec<_> = harness.snapshot().orders.iter().map(|order| order.status).collect();
    assert_eq!(statuses, [BrokerStatus::Filled, BrokerStatus::Unknown]);
    assert_eq!(harness.clear(), ["Cancelled SELL 1 STOP 4990"]);
}

#[test]
fn legs_can_be_reported_before_their_entrys_fill() {
    let mut harness = with(Fault::LegsFirst);
    assert_eq!(harness.bracket("BUY 1"), ["Working SELL 1 STOP 4990", "Working SELL 1 LIMIT 5010"]);
    assert_eq!(harness.wait(1), FILLED);
    assert_eq!(harness.order("plain", "BUY 1"), FILLED);
}

#[test]
fn a_real_account_obeys_live_commands() {
    assert_eq!(with(Fault::RealAccount).order_with("a", "BUY 1", json!({"live": true})), FILLED);
}

#[test]
fn a_stop_fills_while_disconnected_and_the_snapshot_tells() {
    let mut harness = Harness::pinned();
    harness.bracket("BUY 1");
    assert_eq!(harness.fault(Fault::Disconnect), ["closed"]);
    assert!(harness.price(MES, "4980").is_empty() && harness.wait(5).is_empty());
    assert_eq!(harness.clear(), ["opened"]);
    assert_eq!(harness.send("snapshot_request", json!({})), ["3 orders, 2 fills"]);
    harness.fault(Fault::FailSnapshots);
    assert_eq!(harness.send("snapshot_request", json!({})), ["error"]);
}

#[test]
fn account_state_stalls_lags_and_loses_its_numbers() {
    let state_after_a_fill = |fault| {
        let mut harness = with(fault);
        harness.order("a", "BUY 1");
        harness.wait(1);
        harness
    };
    assert_eq!(state_after_a_fill(Fault::StallState).state, None);
    assert_eq!(state_after_a_fill(Fault::ZeroEquity).money(), "0 0");
    assert_eq!(state_after_a_fill(Fault::StallQuotes).state.unwrap().positions[0].mark, None);
    let mut lagging = state_after_a_fill(Fault::LagPositions);
    assert_eq!(lagging.state.as_ref().unwrap().positions, []);
    lagging.wait(1);
    assert_eq!(lagging.state.unwrap().positions[0].qty, Qty::ONE);
}

#[test]
fn each_part_of_a_fill_gets_its_own_pair_and_shrinks_its_partner() {
    let mut harness = with(Fault::PartialFills);
    assert_eq!(
        harness.bracket("BUY 4")[..2],
        ["PartiallyFilled BUY 4 MARKET", "Add BUY 2 at 5000"]
    );
    harness.wait(1);
    harness.wait(1);
    assert_eq!((harness.position(), harness.books().working().count()), (n("4"), 6));
    assert_eq!(harness.price(MES, "5010")[2], "Working SELL 1 STOP 4990");
    harness.price(MES, "4990");
    assert_eq!((harness.position(), harness.books().working().count()), (Qty::ZERO, 0));
}

#[test]
fn two_flattens_and_a_target_that_beats_its_cancel_end_flat() {
    let mut harness = with(Fault::SlowCancels);
    harness.bracket("BUY 3");
    (0..2).for_each(|_| assert!(harness.send("flatten_account", json!({})).is_empty()));
    harness.price(MES, "5010");
    harness.wait(1);
    assert_eq!((harness.position(), harness.books().executions().len()), (Qty::ZERO, 2));
}

#[test]
fn a_second_close_leaves_the_first_closing_order_to_its_work() {
    let mut harness = Harness::pinned();
    harness.order("a", "BUY 3");
    harness.fault(Fault::SlowFills);
    assert_eq!(harness.send("close_position", json!({})), ["Working SELL 3 MARKET"]);
    assert!(harness.send("flatten_account", json!({})).is_empty());
    assert_eq!(harness.wait(1), ["Filled SELL 3 MARKET", "Add SELL 3 at 5000"]);
}

#[test]
fn a_slow_limit_order_that_crosses_the_market_fills_at_the_market() {
    let mut harness = with(Fault::SlowFills);
    harness.order("a", "BUY 1 LIMIT 5020");
    assert_eq!(harness.wait(1), ["Filled BUY 1 LIMIT 5020", "Add BUY 1 at 5000"]);
}

#[test]
fn both_legs_can_fill_when_oco_is_slow() {
    let mut harness = with(Fault::SlowOco);
    harness.bracket("BUY 1");
    harness.price(MES, "5010");
    harness.price(MES, "4990");
    assert_eq!(harness.position(), -Qty::ONE);
}

#[test]
fn exits_closes_and_changes_can_be_refused() {
    let mut harness = with(Fault::RejectExits);
    assert_eq!(harness.bracket("BUY 1")[2], "Rejected SELL 1 STOP 4990");
    harness.order("stop", "SELL 1 STOP 4990");
    harness.fault(Fault::RejectChanges);
    assert_eq!(harness.send("cancel", json!({"order_id": "stop"})), ["error"]);
    harness.fault(Fault::RejectCloses);
    assert_eq!(harness.send("close_position", json!({}))[1], "Rejected SELL 1 MARKET");
}

#[test]
fn reordered_events_all_arrive_and_some_overtake() {
    let mut harness = with(Fault::Reorder);
    let fill_came_first = (0..20).map(|index| {
        assert!(harness.order(&index.to_string(), "BUY 1").is_empty());
        let received = harness.wait(1);
        assert_eq!(received.len(), 2);
        received != FILLED
    });
    assert!((1..20).contains(&fill_came_first.filter(|first| *first).count()));
}

#[test]
fn a_replayed_fill_has_no_order_id_and_a_hidden_commission_is_still_charged() {
    let mut harness = with(Fault::HideCommission);
    harness.order("a", "BUY 1");
    assert_eq!(harness.fault(Fault::Replay), FILLED);
    let Some(BridgeFrame::Execution { execution, .. }) = harness.frames.last() else { panic!() };
    assert_eq!((&execution.order_id, execution.commission), (&None, None));
    assert_eq!(harness.money(), "49999.5 49999.5");
}

#[test]
fn faults_that_are_one_event_change_the_books_once() {
    let mut harness = Harness::pinned();
    let nothing = harness.sim.start_fault(harness.now, Fault::ManualClose, None);
    assert_eq!(nothing, Err(SimError::NothingToActOn(Fault::ManualClose)));
    harness.bracket("BUY 1");
    assert_eq!(harness.fault(Fault::ManualTrade), FILLED);
    assert_eq!(harness.fault(Fault::AmendFill), ["Update BUY 1 at 5000.25"]);
    assert_eq!(harness.sim.equity("sim"), Some(n("49997.75")));
    assert_eq!(harness.fault(Fault::BustFill), ["Remove BUY 1 at 5000.25"]);
    assert_eq!(harness.sim.equity("sim"), Some(n("49999.5")));
    assert!(harness.fault(Fault::PositionDrift).is_empty());
    assert_eq!(harness.fault(Fault::ManualClose)[1], "Add SELL 2 at 5000");
    assert_eq!(harness.books().working().count(), 2);
    assert_eq!(harness.fault(Fault::MalformedFrame), ["malformed"]);
    assert_eq!(harness.sim.faults(), []);
}

#[test]
fn a_fault_can_be_kept_to_one_account() {
    let mut harness = Harness::pinned();
    let second = FUTURES.replace("accounts.sim", "accounts.two").replace("101", "102");
    harness.sim.configure(harness.now, &settings(&(second + FUTURES)));
    harness.sim.start_fault(harness.now, Fault::Reject, Some("two")).unwrap();
    harness.sim.start_fault(harness.now, Fault::Repeat, None).unwrap();
    harness.sim.clear_faults(harness.now, Some(Fault::Repeat), Some("two")).unwrap();
    assert_eq!(
        harness.sim.faults(),
        [("sim".into(), Fault::Repeat), ("two".into(), Fault::Reject)]
    );
}

#[test]
fn names_read_back_and_a_typo_gets_the_nearest() {
    assert!(Fault::ALL.iter().all(|fault| fault.name().parse() == Ok(*fault)));
    assert_eq!(" Stall_State".parse(), Ok(Fault::StallState));
    let error = "disconect".parse::<Fault>().unwrap_err().to_string();
    assert!(error.ends_with("the nearest is disconnect"));
    assert!("earthquake".parse::<Fault>().unwrap_err().to_string().contains("the faults are "));
}

#[test]
fn the_manual_lists_every_fault() {
    let manual = include_str!("../../../../docs/simulator.md");
    for fault in Fault::ALL {
        let row = format!("| `{fault}` | {} |", fault.about());
        assert!(manual.contains(&row), "docs/simulator.md lacks:\n{row}");
    }
}

use pitguard_brokers::simulator::{Activity, Event, Fault, Notice, Saved, Simulator, Stored};
use serde_json::json;

use crate::harness::{FUTURES, Harness, MES, STOCKS, n, settings};

fn line(saved: Option<Saved>) -> String {
    serde_json::to_string(&saved.unwrap()).unwrap()
}

fn stored(lines: &[String]) -> Stored {
    let mut stored = Stored::default();
    lines.iter().for_each(|line| stored.add(serde_json::from_str(line).unwrap()).unwrap());
    stored
}

#[test]
fn appended_changes_and_a_compaction_restore_the_same_account() {
    let mut harness = Harness::pinned();
    harness.bracket("BUY 2");
    let mut lines = vec![line(harness.sim.take_unsaved())];
    harness.fault(Fault::AmendFill);
    let deposit = Activity::Cash { account: "sim".into(), amount: n("100") };
    harness.sim.provoke(harness.now, &deposit, Notice::Reported).unwrap();
    harness.order("rests", "BUY 1 STOP_LIMIT 4999 4995");
    lines.push(line(harness.sim.take_unsaved()));
    assert_eq!(harness.sim.take_unsaved(), None);
    assert_eq!(stored(&lines), stored(&[line(Some(harness.sim.save_all()))]));

    let mut restored = Harness::restored(FUTURES, stored(&lines), 2);
    assert_eq!(restored.books(), harness.books());
    assert_eq!(restored.order("entry", "BUY 2"), ["error"]);
    assert_eq!(restored.price(MES, "4990"), harness.price(MES, "4990"));
    assert_eq!((restored.position(), restored.money()), (n("1"), harness.money()));
}

#[test]
fn format_1_opens_with_its_cash_position_and_working_bracket() {
    let lines = Vec::from_iter(include_str!("format-1.jsonl").lines().map(String::from));
    let mut harness = Harness::restored(FUTURES, stored(&lines), 2);
    assert_eq!((harness.position(), harness.sim.equity("sim")), (n("1"), Some(n("49999.5"))));
    let received = harness.price(MES, "4995");
    assert_eq!(received[1..], ["Add BUY 1 at 4995", "Working SELL 1 STOP 4985"]);
    assert_eq!(harness.price(MES, "4990")[2], "Cancelled SELL 1 LIMIT 5010");
}

#[test]
fn format_1_positions_in_two_spellings_of_one_stock_are_added_up() {
    let held = |(stock, qty): (&str, i32)| {
        let spec = json!({"tick_size": 0.01, "point_value": 1});
        let holding = json!({"holding": [stock, {"qty": qty, "cost": qty * 400, "spec": spec}]});
        json!({"format": 1, "changes": [{"books": ["Sim101", holding]}]}).to_string()
    };
    let lines = [("BRK.B", 1), ("BRK-B", 2), ("BRK.B", 5)].map(held);
    let harness = Harness::restored(STOCKS, stored(&lines), 2);
    let holding = harness.books().holdings()[&n("BRK.B")];
    assert_eq!((holding.qty, holding.avg_price()), (n("7"), Some(n("400"))));
}

#[test]
fn a_later_format_is_refused() {
    let saved = serde_json::from_str(r#"{"format":3,"changes":[]}"#).unwrap();
    assert!(Stored::default().add(saved).unwrap_err().to_string().contains("format 3"));
}

#[test]
fn an_order_saves_no_more_for_what_came_before_it() {
    let mut harness = Harness::pinned();
    let mut sizes = (0..300).map(|index| {
        harness.order(&format!("rests-{index}"), "BUY 1 LIMIT 4000");
        harness.sim.take_unsaved();
        harness.order(&index.to_string(), "BUY 1");
        harness.sim.take_unsaved().unwrap().changes().len()
    });
    assert!(sizes.all(|changes| changes == 4));
}

#[test]
fn each_of_a_thousand_accounts_starts_with_one_hello_and_one_saved_change() {
    let account =
        |index| FUTURES.replace(".sim", &format!(".a{index}")).replace("101", &format!("{index}"));
    let settings = settings(&(0..1000).map(account).collect::<String>());
    let mut sim = Simulator::start(Harness::pinned().now, &settings, Stored::default(), 1);
    assert_eq!(sim.take_unsaved().unwrap().changes().len(), 1000);
    let offered = |(_, event)| match event {
        Event::Opened(hello) => hello.accounts.len(),
        other => panic!("{other:?}"),
    };
    assert_eq!(Vec::from_iter(std::iter::from_fn(|| sim.poll()).map(offered)), [1; 1000]);
}

#[test]
fn only_this_trading_day_and_the_last_are_kept() {
    let mut harness = Harness::pinned();
    for day in 0..30 {
        harness.wait(24 * 3600);
        harness.order_with(&day.to_string(), "BUY 1", json!({"stop_loss": 4990}));
        harness.send("flatten_account", json!({}));
    }
    assert_eq!(harness.send("snapshot_request", json!({})), ["6 orders, 4 fills"]);
    let restored = stored(&[line(Some(harness.sim.save_all()))]);
    let books = harness.books().clone();
    let mut again = Harness::restored(FUTURES, restored, 2);
    again.wait(30 * 24 * 3600);
    assert_eq!(again.books(), &books);
}

#[test]
fn a_clone_does_what_the_original_does_and_shares_nothing_with_it() {
    let mut original = Harness::new(FUTURES);
    original.order("a", "BUY 1");
    let mut clone = original.sim.clone();
    original.wait(1);
    clone.tick(original.now);
    assert_eq!(clone.save_all(), original.sim.save_all());
    original.order("b", "BUY 1");
    assert_eq!(clone.books("sim").unwrap().position(n(MES)), n("1"));
}

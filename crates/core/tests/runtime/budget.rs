//! An agent that is refused in a loop.

use pitguard_journal::Storage;
use pitguard_model::value::{Millis, Now};
use serde_json::{Value, json};

use crate::rig::*;

fn long_reason() -> Value {
    json!({"account": "sim", "reason": "x".repeat(2000)})
}

/// Has the agent refused so many times, with about 4 kB of record for each.
fn be_refused(rig: &mut Rig, times: u64) {
    let padded = json!({"padding": "x".repeat(4000)});
    for _ in 0..times {
        assert_eq!(rig.call("place_order", &padded)["reason_code"], "UNKNOWN_FIELD");
    }
}

fn bytes(rig: &Rig) -> u64 {
    rig.disk.total_size().unwrap()
}

#[test]
fn refusals_past_the_budget_are_counted_and_getting_out_is_journaled() {
    let mut rig = Rig::new(BUSY);
    rig.order("BUY", 1);
    rig.fill(&rig.last("submit"), 5000);
    be_refused(&mut rig, 1500);
    assert!((4_000_000..4_200_000).contains(&bytes(&rig)), "{}", bytes(&rig));
    assert_eq!(rig.call("flatten_account", &long_reason())["status"], "SENT");
    assert_eq!(rig.records("decision").pop().unwrap()["operation"], "flatten_account");

    rig.wait(61);
    let counts = rig.records("refusals_counted");
    let counted: u64 = counts.iter().map(|it| it["count"].as_u64().unwrap()).sum();
    let is_refusal = |it: &&Value| it["reason_code"] == "UNKNOWN_FIELD";
    let kept = rig.records("decision").iter().filter(is_refusal).count() as u64;
    assert_eq!((counts.len(), kept + counted), (2, 1500));
    rig.assert_durable();
}

#[test]
fn a_day_of_refusals_and_restarts_stays_under_100_mb() {
    let mut rig = Rig::new(BUSY);
    be_refused(&mut rig, 1000);
    let burst = bytes(&rig);
    // Each of these stands for a hundredth of the day, and ends in a crash.
    for _ in 0..4 {
        rig.runtime.roll_after(0);
        rig.wait(1);
        rig = Rig::open(rig.disk, BUSY, Millis::seconds(864).after(rig.now.wall));
        be_refused(&mut rig, 400);
    }
    let day = burst + (bytes(&rig) - burst) * 25;
    assert!((50_000_000..80_000_000).contains(&day), "{day}");

    let later = Millis::seconds(7200);
    rig.now = Now { wall: later.after(rig.now.wall), mono: rig.now.mono + later };
    let before = rig.records("decision").len();
    be_refused(&mut rig, 500);
    assert_eq!(rig.records("decision").len(), before + 500);
}

#[test]
fn batches_that_only_hold_and_closes_of_nothing_share_the_budget() {
    let mut rig = Rig::new(BUSY);
    be_refused(&mut rig, 1000);
    let (mut hold, before) = (long_reason(), rig.records("decision").len());
    hold["actions"] = json!([{"action": "hold"}]);
    for _ in 0..200 {
        assert_eq!(rig.call("submit_actions", &hold)["status"], "DONE");
    }
    assert_eq!(rig.records("decision").len(), before);
    for _ in 0..400 {
        assert_eq!(rig.call("flatten_account", &long_reason())["status"], "DONE");
    }
    assert!(rig.records("decision").len() > before && bytes(&rig) < 4_500_000);
    rig.wait(1);
    rig.assert_durable();
}

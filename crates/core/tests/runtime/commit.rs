use pitguard_core::access::Agent;
use pitguard_core::engine::OperatorRequest;
use pitguard_journal::{FileId, Storage, verify};
use pitguard_model::value::Digest;
use serde_json::json;

use crate::rig::*;

fn head(rig: &Rig) -> String {
    rig.disk.head().unwrap().unwrap().trim().to_owned()
}

#[test]
fn an_order_leaves_after_one_sync_and_its_fill_is_synced_within_a_second() {
    let mut rig = Rig::new(PLAIN);
    let syncs = rig.disk.syncs();
    assert_eq!(rig.order("BUY", 1), "SUBMITTED");
    let (submit, unsynced) = rig.sent.pop().unwrap();
    assert_eq!((&submit["type"], unsynced), (&json!("submit"), 0));

    rig.fill(&submit, 5000);
    assert_eq!((rig.records("execution").len(), rig.disk.syncs()), (1, syncs + 1));
    rig.wait(1);
    assert_eq!((rig.disk.unsynced(), head(&rig)), (0, rig.runtime.head().to_string()));
    rig.assert_durable();
}

#[test]
fn an_idle_runtime_leaves_the_disk_alone() {
    let mut rig = Rig::new(PLAIN);
    rig.wait(1);
    let syncs = rig.disk.syncs();
    rig.wait(30);
    assert_eq!(rig.disk.syncs(), syncs);
}

#[test]
fn a_failed_write_withdraws_the_entry_and_the_backlog_is_written_later() {
    let mut rig = Rig::new(PLAIN);
    rig.disk.set_room(Some(50));
    assert_eq!(rig.order("BUY", 1), "AUDIT_UNAVAILABLE");
    assert_eq!(rig.order("BUY", 2), "KILL_SWITCH");
    rig.wait(3);
    assert!(rig.sent.iter().all(|(frame, _)| frame["type"] != "submit"));

    rig.disk.set_room(None);
    rig.wait(1);
    assert_eq!((rig.failures, rig.records("decision").len()), (1, 2));
    rig.assert_durable();
}

#[test]
fn a_lazy_sync_that_fails_engages_the_kill_switch() {
    let mut rig = Rig::new(PLAIN);
    rig.order("BUY", 1);
    rig.fill(&rig.last("submit"), 5000);
    rig.disk.fail_syncs(true);
    rig.wait(1);
    assert!(rig.runtime.engine().state().kill().is_some());
    assert_eq!(rig.call("flatten_account", &json!({"account": "sim"}))["status"], "SENT");
    rig.last("flatten_account");
}

#[test]
fn a_runtime_opens_on_a_full_disk_and_starts_killed() {
    let Rig { disk, now, .. } = Rig::new(PLAIN);
    disk.tamper(FileId(1), |bytes| bytes.extend(b"{\"seq\":"));
    disk.set_room(Some(0));
    let mut rig = Rig::open(disk, PLAIN, now.wall);
    assert_eq!(rig.order("BUY", 1), "KILL_SWITCH");
    rig.disk.set_room(None);
    rig.wait(1);
    assert_eq!(rig.records("torn_tail").len(), 1);
    rig.assert_durable();
}

#[test]
fn a_long_outage_sheds_refusals_with_a_count_and_keeps_the_rest() {
    const REFUSALS: usize = 2500;
    let mut rig = Rig::new(BUSY);
    // It takes several agents, because each has a budget for its refusals.
    let agents = ["one", "two", "three", "four"];
    for name in agents {
        let (token_hash, accounts) = (Digest::of(name), Vec::new());
        let agent = Agent { name: name.into(), token_hash, accounts, read_only: true };
        rig.input(|engine, now| engine.operate(now, OperatorRequest::AddAgent(agent), None))
            .unwrap();
    }
    rig.disk.set_room(Some(0));
    let padded = json!({"padding": "x".repeat(4000)});
    for token in agents.iter().cycle().take(REFUSALS) {
        rig.ask(token, "place_order", &padded);
    }
    assert_eq!(rig.call("flatten_account", &json!({"account": "sim"}))["status"], "DONE");
    rig.disk.set_room(None);
    rig.wait(1);

    let (kept, shed) = (rig.records("decision"), &rig.records("records_shed")[0]["count"]);
    assert_eq!(*shed, REFUSALS + 1 - kept.len());
    assert_eq!(kept.last().unwrap()["operation"], "flatten_account");
    rig.assert_durable();
}

#[test]
fn files_roll_and_the_newest_alone_restores_the_state() {
    let mut rig = Rig::new(BUSY);
    rig.runtime.roll_after(4096);
    for side in ["BUY", "SELL"].repeat(20) {
        rig.order(side, 1);
        rig.fill(&rig.last("submit"), 5000);
        rig.wait(1);
    }
    let mut files = rig.disk.files().unwrap();
    assert!((3..10).contains(&files.len()), "checkpoints are not amortised: {files:?}");
    assert_eq!(verify(&rig.disk, None, |_, _| {}).unwrap().faults, []);
    files.pop();
    files.into_iter().for_each(|file| rig.disk.remove(file));
    rig.assert_durable();
}

#[test]
fn a_file_deleted_while_in_use_engages_the_kill_switch_and_loses_no_state() {
    let mut rig = Rig::new(PLAIN);
    rig.order("BUY", 1);
    rig.disk.remove(FileId(1));
    rig.wait(2);
    assert_eq!(rig.order("BUY", 2), "KILL_SWITCH");
    rig.assert_durable();
}

#[test]
fn closing_syncs_and_brings_the_head_up_to_date() {
    let mut rig = Rig::new(PLAIN);
    rig.order("BUY", 1);
    rig.fill(&rig.last("submit"), 5000);
    let last = rig.runtime.head();
    rig.runtime.close(rig.now, &mut rig.host).unwrap();
    assert_eq!((rig.disk.unsynced(), rig.disk.head().unwrap()), (0, Some(format!("{last}\n"))));
}

#[test]
fn a_client_is_answered_when_its_order_settles_or_its_wait_ends() {
    let mut rig = Rig::new(PLAIN);
    for qty in [1, 2] {
        let mut order = market("BUY", qty);
        order["wait_ms"] = json!(2000);
        rig.ask(TOKEN, "place_order", &order);
    }
    assert!(rig.answers.is_empty());
    rig.fill(&rig.last("submit"), 5000);
    assert_eq!(rig.answers.len(), 1);
    rig.wait(2);
    let statuses: Vec<_> = rig.answers.iter().map(|answer| &answer["status"]).collect();
    assert_eq!(statuses, ["FILLED", "SUBMITTED"]);
}

#[test]
fn the_kill_file_stops_the_very_next_call_and_returns_if_it_is_deleted() {
    let mut rig = Rig::new(PLAIN);
    rig.host.kill_file = Some("lunch".into());
    assert_eq!(rig.order("BUY", 1), "KILL_SWITCH");
    rig.host.kill_file = None;
    rig.wait(1);
    assert!(rig.host.kill_file.is_some());
}

#[test]
fn a_position_near_its_expiry_is_warned_of_once_a_day() {
    let mut rig = Rig::new(PLAIN);
    rig.order("BUY", 1);
    rig.fill(&rig.last("submit"), 5000);
    for (day, warnings) in [("03-01", 0), ("03-17", 1), ("03-18", 2)] {
        rig.now.wall = format!("2027-{day}T15:00:00Z").parse().unwrap();
        rig.wait(3);
        assert_eq!(rig.records("expiry_near").len(), warnings, "{day}");
    }
    rig.assert_durable();
}

//! A disk that fills up, a line that a crash tore, and a journal that someone damaged.

use std::fs;

use serde_json::{Value, json};

use crate::harness::*;

const FIRST_FILE: &str = "audit/000000000001.jsonl";

fn long_two() -> Value {
    json!([{"instrument": MES, "qty": 2, "avg_price": 5000, "mark": 5000}])
}

fn buy(daemon: &Daemon, qty: u32) -> Answer {
    let mut order = market("BUY", qty);
    order["wait_ms"] = json!(0);
    daemon.order(&order)
}

fn position(daemon: &Daemon) -> i64 {
    daemon.get("/v1/accounts/sim/positions")["positions"][0]["qty"].as_i64().unwrap_or(0)
}

/// A running daemon whose account holds two contracts, under a limit of three.
fn holding() -> (Home, Daemon, Bridge) {
    let home = Home::new(&format!("{BRIDGED}max_position = 3\n"));
    let daemon = home.start();
    let mut bridge = daemon.bridge();
    buy(&daemon, 2).is(200, "SUBMITTED");
    let entry = bridge.expect("submit");
    bridge.fill(&entry, 5000);
    bridge.state(&long_two());
    eventually("the fill to be booked", || (position(&daemon) == 2).then_some(()));
    (home, daemon, bridge)
}

/// The same account, after a clean stop.
fn stopped_while_holding() -> Home {
    let (home, daemon, _bridge) = holding();
    daemon.stop();
    home
}

/// Connects the broker that still holds the two contracts.
fn redial(home: &Home, daemon: &Daemon) -> Bridge {
    let mut bridge = Bridge::dial(daemon.address(), &home.read("link.token"), "Sim101", true);
    bridge.reconcile(&long_two());
    bridge
}

/// Flattens, and checks that the flatten is the first order command since the last one seen.
fn get_flat(daemon: &Daemon, bridge: &mut Bridge) {
    daemon.post("/v1/flatten", &json!({"account": "sim", "wait_ms": 0})).is(200, "SENT");
    let command = bridge.expect("flatten_account");
    let closer = json!({"account": "Sim101", "order_id": "closer", "instrument": MES,
        "side": "SELL", "qty": 2, "order_type": "MARKET", "parent_id": command["request_id"]});
    bridge.fill(&closer, 5000);
    bridge.state(&json!([]));
    eventually("the account to be flat", || (position(daemon) == 0).then_some(()));
}

/// A limit on the size of files stands in for the full disk, because any user may set one.
#[cfg(target_os = "linux")]
fn limit_files(daemon: &Daemon, bytes: &str) {
    let limit = [format!("--pid={}", daemon.process.0.id()), format!("--fsize={bytes}:")];
    assert!(std::process::Command::new("prlimit").args(limit).status().unwrap().success());
}

#[cfg(target_os = "linux")]
#[test]
fn no_command_reports_what_a_full_disk_has_not_stored() {
    let home = Home::new(SIMULATED);
    let daemon = home.start();
    let token = home.cli(&["agent", "add", "scout"]).ok();
    let fails = |args: &[&str], words: &str| {
        let ran = home.cli_with_stdin(args, "four quiet purple otters\n");
        assert!(ran.code == 1 && ran.stderr.contains(words) && ran.stdout.is_empty(), "{ran:#?}");
    };
    limit_files(&daemon, "200");
    fails(&["agent", "revoke", "scout"], "NOT stored");
    daemon.with_token(&token).get("/v1/accounts").is(401, "UNAUTHORIZED");
    fails(&["disarm", "sim"], "NOT stored");
    fails(&["sim", "price", "MES", "5000"], "NOT stored");
    fails(&["agent", "add", "other"], "nothing was changed");
    fails(&["passphrase", "set", "--passphrase-stdin"], "nothing was changed");
    home.cli(&["kill"]).ok();

    limit_files(&daemon, "unlimited");
    eventually("the revocation to be stored", || home.records("agent_revoked").pop());
    drop(daemon);
    home.start().with_token(&token).get("/v1/accounts").is(401, "UNAUTHORIZED");
    assert_eq!((home.records("agent_added").len(), home.records("passphrase_set").len()), (2, 0));
}

#[cfg(target_os = "linux")]
#[test]
fn a_flatten_that_a_full_disk_has_not_journaled_outlives_a_crash() {
    let (home, daemon, _) = holding();
    eventually("the link to be down", || home.records("link_down").pop());
    limit_files(&daemon, "200");
    assert!(home.cli(&["kill", "--flatten"]).stdout.contains("NOT FLAT YET"));
    drop(daemon);
    assert!(home.records("flatten_owed").is_empty());
    let _daemon = home.start();
    assert_eq!(home.records("flatten_owed").len(), 1);
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_refuses_entries_but_not_a_flatten_and_loses_no_record() {
    let (home, daemon, mut bridge) = holding();
    // A record of marks still fits, and a decision is cut short.
    limit_files(&daemon, &(home.journal_text().len() + 600).to_string());
    let refused = buy(&daemon, 1).is(403, "AUDIT_UNAVAILABLE");
    buy(&daemon, 1).is(403, "KILL_SWITCH");
    let early = home.cli(&["unkill"]);
    assert!(early.code == 1 && early.stderr.contains("cannot be written"), "{early:?}");
    buy(&daemon, 1).is(403, "KILL_SWITCH");
    get_flat(&daemon, &mut bridge);
    assert_eq!(home.records("execution").len(), 1);

    limit_files(&daemon, "unlimited");
    eventually("the records that waited", || home.records("close_ended").pop());
    assert_eq!(home.records("execution").len(), 2);
    let story = home.cli(&["audit", "why", refused["order_id"].as_str().unwrap()]).ok();
    assert!(story.contains("AUDIT_UNAVAILABLE"), "{story}");
    buy(&daemon, 1).is(403, "KILL_SWITCH");
    home.cli(&["unkill"]).ok();
    let sent = buy(&daemon, 1).is(200, "SUBMITTED");
    assert_eq!(bridge.expect("submit")["order_id"], sent["order_id"]);
    daemon.stop();
    home.cli(&["audit", "verify"]).ok();
}

#[cfg(unix)]
#[test]
fn a_daemon_starts_on_a_full_disk_so_that_the_account_can_get_flat() {
    let home = stopped_while_holding();
    let before = home.journal_text();
    let mut run = std::process::Command::new("sh");
    run.args(["-c", r#"ulimit -f 1 && exec "$0" run"#, env!("CARGO_BIN_EXE_pitguard")]);
    run.env("PITGUARD_HOME", home.dir());
    let daemon = home.start_with(run);
    let mut bridge = redial(&home, &daemon);
    daemon.wait_ready();
    buy(&daemon, 1).is(403, "KILL_SWITCH");
    get_flat(&daemon, &mut bridge);
    assert_eq!(home.journal_text(), before);

    drop(daemon);
    buy(&home.start(), 1).is(403, "KILL_SWITCH");
}

#[test]
fn a_torn_tail_is_set_aside_and_trading_goes_on_under_the_same_limits() {
    let home = stopped_while_holding();
    let torn = r#"{"seq":99,"ts":"2027-01-04T15:00:00.000000Z","type":"deci"#;
    fs::write(home.path(FIRST_FILE), home.journal_text() + torn).unwrap();

    let daemon = home.start();
    let _bridge = redial(&home, &daemon);
    daemon.wait_ready();
    buy(&daemon, 2).is(403, "MAX_POSITION");
    buy(&daemon, 1).is(200, "SUBMITTED");
    let files = fs::read_dir(home.path("audit")).unwrap().map(|file| file.unwrap().path());
    let aside = files.filter(|path| path.extension().is_some_and(|it| it == "torn"));
    assert_eq!(aside.map(|path| fs::read_to_string(path).unwrap()).collect::<Vec<_>>(), [torn]);
    assert_eq!(home.records("torn_tail").len(), 1);
    home.cli(&["audit", "verify"]).ok();
}

/// Replaces the journal's only file by what `damage` makes of it, and lives through the result.
fn survives(damage: impl FnOnce(&str) -> Option<String>) {
    let home = stopped_while_holding();
    let damaged = damage(&home.journal_text());
    match &damaged {
        Some(text) => fs::write(home.path(FIRST_FILE), text).unwrap(),
        None => fs::remove_file(home.path(FIRST_FILE)).unwrap(),
    }
    let first_fault = || {
        let ran = home.cli(&["audit", "verify", "--json"]);
        assert_eq!(ran.code, 1, "{ran:#?}");
        ran.json()["faults"][0]["seq"].as_u64().expect(&ran.stdout)
    };
    let named = first_fault();

    let daemon = home.start();
    daemon.log_with("the journal is damaged");
    let mut bridge = redial(&home, &daemon);
    buy(&daemon, 1).is(403, "KILL_SWITCH");
    // A position that the book has lost is adopted from the second snapshot.
    if position(&daemon) == 0 {
        bridge.reconcile(&long_two());
    }
    daemon.wait_ready();
    get_flat(&daemon, &mut bridge);
    home.cli(&["unkill"]).ok();
    daemon.stop();

    let daemon = home.start();
    let _bridge = daemon.bridge();
    buy(&daemon, 1).is(200, "SUBMITTED");
    assert_eq!(home.records("journal_damaged").len(), 1);
    assert_eq!(first_fault(), named);
    assert_eq!(fs::read_to_string(home.path(FIRST_FILE)).ok(), damaged);
}

#[test]
fn a_changed_record_starts_the_daemon_killed_and_stays_named() {
    survives(|text| Some(text.replacen(r#""price":5000"#, r#""price":4000"#, 1)));
}

#[test]
fn records_cut_off_the_end_start_the_daemon_killed_and_stay_named() {
    survives(|text| Some(text.split_inclusive('\n').take(3).collect()));
}

#[test]
fn a_journal_that_is_gone_starts_the_daemon_killed_and_stays_named() {
    survives(|_| None);
}

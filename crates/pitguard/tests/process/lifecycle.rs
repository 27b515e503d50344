//! Starting, stopping and starting again.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use crate::harness::*;

#[test]
fn run_makes_a_private_home_and_says_how_to_connect() {
    let home = Home::new(SIMULATED);
    let daemon = home.start();
    let said = daemon.log_with("pitguard kill");
    assert!(said.contains(&format!("http://{}/mcp", daemon.address())), "{said}");
    assert!(said.contains("sim: paper, Sim101") && !said.contains(&home.read("agent.token")));
    #[cfg(unix)]
    for name in ["", "audit", "agent.token", "link.token"] {
        use std::os::unix::fs::PermissionsExt;
        assert_eq!(home.path(name).metadata().unwrap().permissions().mode() & 0o077, 0, "{name}");
    }
}

#[test]
fn a_typo_in_the_config_stops_the_start() {
    let ran = Home::new(&format!("{SIMULATED}max_positon = 4")).cli(&["run"]);
    assert_eq!(ran.code, 2);
    assert!(ran.stderr.contains("max_position") && ran.stderr.contains('7'), "{ran:?}");
}

#[test]
fn a_home_and_a_port_each_take_one_daemon() {
    let home = Home::new(SIMULATED);
    let daemon = home.start();
    let second = home.cli(&["run"]);
    assert!(second.code == 1 && second.stderr.contains("already running"), "{second:?}");

    let other = Home::new(SIMULATED);
    let config = other.read("config.toml").replace("127.0.0.1:0", daemon.address());
    fs::write(other.path("config.toml"), config).unwrap();
    let second = other.cli(&["run"]);
    assert!(second.code == 1 && second.stderr.contains("`bind`"), "{second:?}");
    daemon.order(&market("BUY", 1)).is(200, "FILLED");
}

#[test]
fn a_position_and_its_limits_outlive_a_stop_and_a_crash() {
    let home = Home::new(&format!("{SIMULATED}duplicate_window_s = 3600"));
    let daemon = home.start();
    daemon.order(&market("BUY", 2)).is(200, "FILLED");
    daemon.stop();
    let daemon = home.start();
    daemon.order(&market("BUY", 2)).is(403, "DUPLICATE_ORDER");
    daemon.order(&market("BUY", 1)).is(200, "FILLED");
    drop(daemon);
    let mut saved = fs::File::options().append(true).open(home.path("simulator.json")).unwrap();
    saved.write_all(b"{\"torn").unwrap();

    let daemon = home.start();
    assert_eq!(daemon.get("/v1/accounts/sim/positions")["positions"][0]["qty"], 3);
    daemon.post("/v1/flatten", &json!({"account": "sim"})).is(200, "DONE");
    assert!(home.records("position_mismatch").is_empty());
}

#[test]
fn a_log_that_nobody_reads_holds_up_no_order_and_no_exit() {
    let home = Home::new(&format!("max_requests_per_s = 1000\n{SIMULATED}"));
    let mut run = home.command(&["run"]);
    let mut daemon = Process(run.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
    let address = eventually("an address", || fs::read(home.path("daemon.json")).ok());
    let address: serde_json::Value = serde_json::from_slice(&address).unwrap();
    let agent = Client::new(address["bind"].as_str().unwrap(), &home.read("agent.token"));
    let bad = json!({"account": "sim", "actions": vec!["x".repeat(200); 100]});
    for _ in 0..100 {
        agent.post("/v1/actions", &bad).is(403, "ALL_ACTIONS_REFUSED");
    }
    agent.order(&market("BUY", 1)).is(200, "FILLED");
    if cfg!(unix) {
        daemon.signal("TERM");
        eventually("the daemon to end", || daemon.0.try_wait().unwrap());
    }
}

#[test]
fn deleting_the_lock_file_admits_no_second_writer() {
    let home = Home::new(SIMULATED);
    let daemon = home.start();
    let _ = fs::remove_file(home.path("daemon.lock"));
    let second = home.cli(&["run"]);
    assert!(second.code == 1 && second.stderr.contains("already running"), "{second:?}");
    daemon.order(&market("BUY", 1)).is(200, "FILLED");
    assert_eq!(home.records("started").len(), 1);
}

#[test]
fn run_puts_no_starter_config_in_place_of_one_that_has_gone() {
    let home = Home::new(BRIDGED);
    home.start().stop();
    fs::remove_file(home.path("config.toml")).unwrap();
    let ran = home.cli(&["run"]);
    assert!(ran.code == 2 && ran.stderr.contains("put it back"), "{ran:?}");
    assert!(!home.path("config.toml").exists());
    let last = home.cli(&["audit", "tail", "--type", "config_loaded", "-n", "1", "--json"]).ok();
    assert!(last.contains("Sim101"), "{last}");

    // Under a passphrase the journal's config stays in force.
    home.configure(BRIDGED);
    home.cli_with_stdin(&["passphrase", "set", "--passphrase-stdin"], "correct horse\n").ok();
    fs::remove_file(home.path("config.toml")).unwrap();
    home.start().order(&market("BUY", 1)).is(403, "LINK_DOWN");
    assert!(!home.path("config.toml").exists());
}

#[test]
fn a_home_with_thousands_of_simulated_accounts_starts() {
    let account =
        |n| format!("[accounts.a{n}]\nbroker_account = 'B{n}'\nsimulator.starting_cash = 50000\n");
    let home = Home::new(&(String::from_iter((0..2000).map(account)) + SIMULATED));
    home.start().order(&market("BUY", 1)).is(200, "FILLED");
}

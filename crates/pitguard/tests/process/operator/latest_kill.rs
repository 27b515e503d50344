//! A command that waited is overtaken by a later kill, and one that was abandoned loosens nothing.

use std::fs;
#[cfg(unix)]
use std::{
    io::{BufRead, BufReader, Write},
    process::Stdio,
};

use super::*;

#[cfg(unix)]
#[test]
fn a_kill_file_that_is_written_while_the_daemon_hangs_beats_an_earlier_unkill() {
    let home = Home::new(SIMULATED);
    let daemon = home.start();
    home.run("kill").ok();
    daemon.signal("STOP");
    let mut unkill = Process(home.command(&["unkill"]).stderr(Stdio::piped()).spawn().unwrap());
    let mut said = BufReader::new(unkill.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(said.next().unwrap(), "Waiting for the daemon.");
    fs::write(home.path("KILL"), "second").unwrap();
    daemon.signal("CONT");
    assert!(said.next().unwrap().contains("a kill came after"));
    assert_eq!(unkill.0.wait().unwrap().code(), Some(1));
    assert_eq!(home.status()["kill"]["reason"], "second");
    home.run("unkill").ok();
}

/// Speaks for a client whose timing the test decides.
#[cfg(unix)]
fn send(home: &Home, command: &Value) -> std::os::unix::net::UnixStream {
    let address: Value = serde_json::from_str(&home.read("daemon.json")).unwrap();
    let client = std::os::unix::net::UnixStream::connect(address["socket"].as_str().unwrap());
    let mut client = client.unwrap();
    writeln!(client, "{}", json!({"command": command})).unwrap();
    client
}

#[cfg(unix)]
#[test]
fn an_agents_kill_beats_an_unkill_that_was_given_earlier() {
    let home = Home::new(SIMULATED);
    let daemon = home.start();
    home.run("kill").ok();
    let unkill = json!({"unkill": {"given": jiff::Timestamp::now()}});
    daemon.post("/v1/kill", &json!({"reason": "second"})).is(200, "DONE");
    assert!(std::io::read_to_string(send(&home, &unkill)).unwrap().contains("a kill came after"));
    assert_eq!(home.records("kill_engaged")[1]["reason"], "second");
    daemon.order(&market("BUY", 1)).is(403, "KILL_SWITCH");
}

#[cfg(unix)]
#[test]
fn an_abandoned_unkill_or_approval_does_nothing() {
    let home = Home::new(&format!("{SIMULATED}human_confirm = true"));
    let daemon = home.start();
    let held = daemon.order(&market("BUY", 1)).is(202, "HELD");
    let abandon = |command: Value| {
        daemon.signal("STOP");
        let client = send(&home, &command);
        client.shutdown(std::net::Shutdown::Write).unwrap();
        daemon.signal("CONT");
        std::io::read_to_string(client).unwrap()
    };
    assert!(abandon(json!({"approve": id(&held)})).contains("abandoned"));
    assert!(abandon(json!({"kill": {"reason": "still made", "flatten": false}})).contains("Ok"));
    assert!(abandon(json!({"unkill": {"given": jiff::Timestamp::now()}})).contains("abandoned"));
    assert_eq!((home.positions().len(), &home.status()["kill_engaged"]), (0, &json!(true)));
}

#[test]
fn the_daemons_own_copy_of_the_file_is_no_new_kill() {
    let home = Home::new(SIMULATED);
    home.set_passphrase();
    fs::write(home.path("kill.txt"), "").unwrap();
    home.run_with("unkill", PASSPHRASE).ok();
    home.run("kill").ok();
    fs::remove_file(home.path("KILL")).unwrap();
    home.run_with("unkill", PASSPHRASE).ok();
    assert_eq!(home.records("kill_released").len(), 2);
}

#[test]
fn an_agents_reason_stays_one_inert_line_of_the_file() {
    let home = Home::new(SIMULATED);
    let daemon = home.start();
    daemon.post("/v1/kill", &json!({"reason": "\u{1b}[2J\nby: operator"})).is(200, "DONE");
    assert!(home.read("KILL").ends_with(r"reason: \u{1b}[2J\nby: operator"));
}

#[test]
fn with_the_daemon_down_unkill_accepts_a_clock_that_went_back() {
    use pitguard_model::value::{Millis, Now};
    let home = Home::new(SIMULATED);
    let next_week = Millis::seconds(7 * 86_400).after(jiff::Timestamp::now());
    let now = Now { wall: next_week, mono: Millis(0) };
    let opening = pitguard_core::runtime::Opening {
        config: pitguard_risk::config::Config::load(&home.read("config.toml")).unwrap(),
        chain: pitguard_risk::guardrail::Chain::standard(),
        seed: 1,
        default_token: None,
        passphrase_copy: None,
        last_config: None,
    };
    let journal = pitguard_journal::Directory::new(home.path("audit"));
    let runtime = pitguard_core::runtime::Runtime::open(journal, now, opening).unwrap();
    runtime.close(now, &mut pitguard_core::runtime::MemoryHost::<()>::default()).unwrap();

    home.run("unkill").ok();
    assert_eq!(home.records("day_rewound").len(), 1);
    assert_eq!(home.status()["kill"], Value::Null);
}

#[test]
fn but_it_first_tells_of_damage_that_nobody_has_seen() {
    let home = Home::new(SIMULATED);
    home.start().stop();
    fs::remove_dir_all(home.path("audit")).unwrap();
    home.run("unkill").says(1, "the journal is damaged");
    home.run("unkill").ok();
}

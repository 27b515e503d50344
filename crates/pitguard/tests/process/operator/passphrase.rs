use std::fs;

use jiff::Timestamp;

use super::*;

#[test]
fn under_a_passphrase_nothing_short_of_it_loosens_anything() {
    let home = Home::new(&format!("{SIMULATED}max_position = 1"));
    let daemon = home.start();
    home.set_passphrase();
    home.run("kill").ok();
    let loosen = || {
        let _ = fs::remove_file(home.path("KILL"));
        let _ = fs::remove_file(home.path("passphrase.hash"));
        home.configure(&format!("{SIMULATED}max_position = 9"));
        for words in ["unkill", "config apply", "agent add me", "passphrase set", "arm-live sim"] {
            home.run(words).says(1, "needs the passphrase");
        }
    };
    loosen();
    daemon.order(&market("BUY", 1)).is(403, "KILL_SWITCH");
    drop(daemon);
    loosen();

    let daemon = home.start();
    daemon.order(&market("BUY", 1)).is(403, "KILL_SWITCH");
    home.run("status").says(0, "IGNORED");
    home.run_with("unkill", PASSPHRASE).ok();
    daemon.order(&market("BUY", 2)).is(403, "MAX_POSITION");
    home.run_with("config apply", PASSPHRASE).says(0, "1 -> 9");
    daemon.order(&market("BUY", 2)).is(200, "FILLED");
}

#[test]
fn a_wrong_passphrase_is_refused_slowed_and_journaled_with_the_daemon_up_or_down() {
    for is_up in [true, false] {
        let home = Home::new(SIMULATED);
        let daemon = is_up.then(|| home.start());
        home.set_passphrase();
        home.run("kill").ok();
        home.run_with("unkill", "otters").says(1, "wrong");
        assert_eq!(home.status()["kill_engaged"], true);
        home.run_with("unkill", &format!("\u{feff}{PASSPHRASE}\r")).ok();

        let [wrong, right] = ["passphrase_refused", "passphrase_accepted"].map(|kind| {
            home.records(kind)[0]["ts"].as_str().unwrap().parse::<Timestamp>().unwrap()
        });
        assert!(
            right.duration_since(wrong).as_millis() >= 990,
            "the next guess was not made to wait"
        );
        let log = daemon.map(|daemon| daemon.log()).unwrap_or_default();
        assert!(!(home.journal_text() + &log).contains("otters"));
    }
}

#[test]
fn changing_the_passphrase_takes_the_present_one_and_then_the_new() {
    let home = Home::new(SIMULATED);
    home.run_with("passphrase set", "  ").says(2, "empty");
    home.set_passphrase();
    home.run_with("passphrase set", "mine now").says(1, "ended");
    home.run_with("passphrase set", "a guess\nmine now").says(1, "wrong");
    home.run_with("passphrase set", &format!("{PASSPHRASE}\nshort")).says(0, "It is short");
    home.run_with("agent add second", "short").ok();
    home.run_with("agent add third", PASSPHRASE).says(1, "wrong");
}

#[test]
fn approving_needs_it_and_tightening_does_not() {
    let home = Home::new(&format!("{SIMULATED}human_confirm = true"));
    let daemon = home.start();
    home.set_passphrase();
    let held = daemon.order(&market("BUY", 1)).is(202, "HELD");
    home.run(&format!("approve {}", id(&held))).says(1, "needs the passphrase");
    for words in [
        &format!("deny {}", id(&held)),
        "disarm sim",
        "flatten sim",
        "agent revoke default",
        "kill",
    ] {
        home.run(words).ok();
    }
    assert_eq!(home.records("execution").len(), 0);
}

#[test]
fn arm_live_warns_of_prop_firms_and_names_all_that_is_missing() {
    let home = Home::new("[accounts.sim]\nbroker_account = 'Sim101'\nmode = 'live'");
    let daemon = home.start();
    let _bridge = daemon.bridge();
    let refused = home.run("arm-live sim").says(1, "prop firms");
    for missing in ["passphrase", "instrument_allowlist", "daily_loss_halt", "link test"] {
        assert!(refused.stderr.contains(missing), "{refused:?}");
    }
    daemon.order(&market("BUY", 1)).is(403, "LIVE_NOT_ARMED");
}

#[test]
fn a_config_that_the_journal_lost_must_be_applied_before_unkill() {
    let changed = |home: &Home| {
        let text = home.journal_text().replace("max_position = 1", "max_position = 2");
        fs::write(home.path("audit/000000000001.jsonl"), text).unwrap();
    };
    let erased = |home: &Home| {
        fs::remove_dir_all(home.path("audit")).unwrap();
        fs::remove_file(home.path("audit.head")).unwrap();
    };
    for lose in [changed as fn(&Home), erased] {
        let home = Home::new(&format!("{SIMULATED}max_position = 1"));
        home.start().stop();
        home.set_passphrase();
        home.configure(&format!("{SIMULATED}max_position = 9"));
        lose(&home);
        home.start().stop();

        let daemon = home.start();
        assert!(home.status()["kill"]["reason"].as_str().unwrap().contains("UNCONFIRMED"));
        home.run("status").says(0, "Config       the config that the passphrase guarded is lost");
        home.run("doctor").says(1, "config       UNCONFIRMED");
        home.run_with("unkill", PASSPHRASE).says(1, "config apply");
        daemon.order(&market("BUY", 2)).is(403, "KILL_SWITCH");
        home.run_with("config apply", PASSPHRASE).says(0, "confirms all of config.toml");
        home.run_with("unkill", PASSPHRASE).ok();
        daemon.order(&market("BUY", 2)).is(200, "FILLED");
    }
}

#[test]
fn damage_to_the_latest_config_does_not_bring_back_an_earlier_one() {
    let (loose, tight) =
        (format!("{SIMULATED}max_position = 9"), format!("{SIMULATED}max_position = 1"));
    for file in [&tight, &loose] {
        let home = Home::new(&loose);
        home.set_passphrase();
        home.configure(&tight);
        home.run_with("config apply", PASSPHRASE).ok();
        let damaged = home.journal_text().replace("max_position = 1", "max_position = 2");
        fs::write(home.path("audit/000000000001.jsonl"), damaged).unwrap();
        home.configure(file);

        let daemon = home.start();
        home.run_with("unkill", PASSPHRASE).says(1, "UNCONFIRMED");
        home.configure(&tight);
        home.run_with("config apply", PASSPHRASE).ok();
        home.run_with("unkill", PASSPHRASE).ok();
        daemon.order(&market("BUY", 2)).is(403, "MAX_POSITION");
    }
}

#[test]
fn damage_elsewhere_leaves_the_guarded_config_in_force() {
    let home = Home::new(&format!("{SIMULATED}max_position = 1"));
    home.set_passphrase();
    fs::write(home.path("audit.head"), "garbled").unwrap();
    home.configure(&format!("{SIMULATED}max_position = 9"));
    let daemon = home.start();
    home.run_with("unkill", PASSPHRASE).ok();
    daemon.order(&market("BUY", 2)).is(403, "MAX_POSITION");
}

//! What `doctor` has to say about the AddOn.

use pitguard_core::view::BridgeSummary;
use pitguard_model::value::Digest;
use pitguard_risk::config::Config;

use super::{Folder, SOURCE, Settings, identity, is_current, read_text};
use crate::home::Home;

const INSTALL: &str = "run `pitguard addon install`";
const INSTALL_AND_COMPILE: &str =
    "run `pitguard addon install`, then press F5 in NinjaTrader's NinjaScript Editor";

/// Something wrong with the AddOn.
#[derive(Debug)]
pub struct Fault {
    /// What is wrong.
    pub what: String,
    /// What to do about it.
    pub remedy: &'static str,
}

/// Finds a missing, outdated or mismatched AddOn. `bridges` are those connected now.
pub fn check(home: &Home, config: &Config, bridges: &[BridgeSummary]) -> Vec<Fault> {
    let ours = identity(SOURCE).unwrap_or_default();
    let is_addon = |bridge: &str| bridge.split('/').next() == ours.split('/').next();
    let running = bridges.iter().map(|it| it.bridge.as_str()).find(|bridge| is_addon(bridge));
    let is_needed = config.accounts.values().any(|account| account.simulator.is_none());
    let mut faults = match Folder::find(home).filter(|_| is_needed || home.addon_file().exists()) {
        Some(folder) if folder.source().is_some() => check_files(home, config, &folder),
        _ if is_needed && bridges.is_empty() => {
            let what = "the NinjaTrader AddOn is not installed, and no bridge is connected".into();
            vec![Fault { what, remedy: INSTALL_AND_COMPILE }]
        }
        _ => Vec::new(),
    };
    faults.extend(running.filter(|running| *running != ours).map(|running| Fault {
        what: format!("NinjaTrader runs an outdated AddOn: {running}, and not {ours}"),
        remedy: INSTALL_AND_COMPILE,
    }));
    faults
}

fn check_files(home: &Home, config: &Config, folder: &Folder) -> Vec<Fault> {
    let source = folder.source().filter(|source| !is_current(source)).map(|source| {
        let how =
            if identity(&source) == identity(SOURCE) { "has been edited" } else { "is outdated" };
        let what = format!("the AddOn at {} {how}", folder.source_file().display());
        Fault { what, remedy: INSTALL_AND_COMPILE }
    });
    let settings = mismatch(home, config, folder).map(|how| {
        let what = format!("the AddOn's settings at {} {how}", folder.settings_file().display());
        Fault { what, remedy: INSTALL }
    });
    source.into_iter().chain(settings).collect()
}

fn mismatch(home: &Home, config: &Config, folder: &Folder) -> Option<&'static str> {
    let Some(text) = read_text(&folder.settings_file()) else { return Some("are missing") };
    let Ok(settings) = serde_json::from_str::<Settings>(&text) else {
        return Some("cannot be read");
    };
    let pin = || home.certificate().ok().map(Digest::of);
    if home.link_token().is_ok_and(|token| token != settings.token) {
        Some("have a token that does not match link.token")
    } else if !settings.reaches(home, &config.daemon) {
        Some("have an address that does not match the daemon's")
    } else if settings.url.starts_with("wss://") && settings.certificate_sha256 != pin() {
        Some("pin a certificate that does not match the daemon's")
    } else {
        None
    }
}

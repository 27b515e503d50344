//! `demo`: each failure, provoked against a real daemon in a throw-away home.
//!
//! Every answer that it prints is the daemon's own, and one that a scene did not expect fails it.

mod scenes;
mod stage;

use anyhow::{Context, Result, ensure};
use pitguard_journal::Directory;

use crate::home::Home;
use crate::terminal::{blank, say};
use scenes::SCENES;
use stage::Stage;

const CONFIG: &str = include_str!("../../assets/demo.toml");

/// Plays every scene. With `keep`, the home stays so that its journal can be read.
pub(crate) fn run(keep: bool) -> Result<()> {
    let dir = tempfile::Builder::new().prefix("pitguard-demo-").disable_cleanup(keep).tempdir()?;
    let home = Home::locate(Some(dir.path().to_owned()))?;
    home.scaffold(CONFIG)?;
    say!("A real daemon is starting on simulated accounts. Your own home is not touched.");
    let mut stage = Stage::start(&home)?;
    for (number, (title, account, play)) in (1..).zip(SCENES) {
        blank();
        say!("{number}. {title}");
        stage.account = account;
        play(&stage).with_context(|| format!("scene {number} did not go as it should"))?;
    }
    drop(stage);

    let verdict = pitguard_journal::verify(&Directory::new(home.audit_dir()), None, |_, _| ())?;
    ensure!(verdict.faults.is_empty(), "the demo's journal does not verify");
    blank();
    say!("Each failure was caught, and the journal's {} records verify.", verdict.records);
    match keep {
        true => say!("To see an answer's checks: pitguard --home {:?} audit why ID", home.dir()),
        false => say!("`pitguard demo --keep` leaves the journal behind for `pitguard audit`."),
    }
    Ok(())
}

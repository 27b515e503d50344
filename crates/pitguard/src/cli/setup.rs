//! `init` and `config`.

use clap::Subcommand;
use pitguard_core::view;
use pitguard_risk::config::{Change, Config, Source};
use serde_json::json;

use super::ask::{Passphrase, ask};
use super::show::{self, Format, aside, say};
use crate::daemon::operator::Command::*;
use crate::daemon::operator::is_running;
use crate::failure::{Failure, Result};
use crate::home::{FUTURES_CONFIG, Home, STOCKS_CONFIG};

/// The settings that a running daemon cannot take up, because it has opened its ports.
const READ_AT_START: [&str; 3] = ["daemon.bind", "daemon.paired_bind", "daemon.paired_mode"];

#[derive(Subcommand)]
pub(super) enum Command {
    /// Create the home, with a config for one simulated account; nothing is overwritten
    Init {
        /// Start with a long-only stock portfolio instead of futures
        #[arg(long)]
        stocks: bool,
    },
    /// Check config.toml, or put it in force
    #[command(subcommand)]
    Config(ConfigCommand),
}

#[derive(Subcommand)]
pub(super) enum ConfigCommand {
    /// Validate config.toml, and show how it differs from the config in force
    Check(Format),
    /// Show the difference, and load config.toml without a restart
    Apply {
        #[command(flatten)]
        passphrase: Passphrase,
        #[command(flatten)]
        format: Format,
    },
}

impl Command {
    pub(super) fn run(self, home: &Home) -> Result {
        match self {
            Self::Init { stocks } => init(home, stocks),
            Self::Config(ConfigCommand::Check(format)) => check(home, format),
            Self::Config(ConfigCommand::Apply { passphrase, format }) => {
                apply(home, passphrase, format)
            }
        }
    }
}

fn init(home: &Home, stocks: bool) -> Result {
    let created = home.scaffold(if stocks { STOCKS_CONFIG } else { FUTURES_CONFIG })?;
    created.iter().for_each(|path| say!("Created {}", path.display()));
    if !created.contains(&home.config_file()) {
        say!("Kept {} as it is.", home.config_file().display());
        if stocks {
            say!("For the stock portfolio, move that file away or choose another --home.");
        }
    }
    say!("Next: `pitguard run` starts the daemon, and `pitguard connect CLIENT` sets up an agent.");
    Ok(())
}

fn check(home: &Home, format: Format) -> Result {
    let config = home.config().or_else(|fault| {
        format.print(&json!({"valid": false, "error": fault}), |_| ())?;
        Err(Failure::Usage(fault))
    })?;
    let changes = changes(home, &config).unwrap_or_default();
    let (hash, accounts) = (config.source.hash, Vec::from_iter(config.accounts.keys()));
    let report = json!({"valid": true, "hash": hash, "accounts": accounts, "changes": changes});
    format.print(&report, |_| {
        say!("config.toml is valid (hash {hash:.12}).");
        let rows = config.accounts.values().map(|it| {
            let broker = if it.simulator.is_some() { "the simulator" } else { "a bridge" };
            let served = format!("{} on {broker}", it.broker_account);
            [it.name.to_string(), it.mode.to_string(), it.asset_class.to_string(), served]
        });
        show::table(["ACCOUNT", "MODE", "TRADES", "BROKER"], rows);
        if !changes.is_empty() {
            say!("`pitguard config apply` would change:");
            list(&changes);
        }
    })
}

/// The file is read once, so the text that is applied is the text whose difference was shown.
fn apply(home: &Home, mut passphrase: Passphrase, format: Format) -> Result {
    let text = home.config_text().map_err(Failure::Usage)?;
    let config = Config::load(&text).map_err(Failure::usage)?;
    let changes = changes(home, &config)?;
    if !format.json {
        list(&changes);
    }
    if ask::<view::Overview>(home, Overview)?.config_unconfirmed {
        aside(
            "The last confirmed config is lost, so earlier edits cannot be shown. This confirms all of config.toml.",
        );
    }
    passphrase.ask::<()>(home, ApplyConfig(text))?;
    let moves_a_port = changes.iter().any(|change| READ_AT_START.contains(&change.key.as_str()));
    let restart = moves_a_port && is_running(home);
    let report = json!({"hash": config.source.hash, "changes": changes, "needs_restart": restart});
    format.print(&report, |_| {
        match changes.len() {
            0 => say!("No setting differs from the config in force."),
            1 => say!("Applied 1 change."),
            count => say!("Applied {count} changes."),
        }
        if restart {
            say!("The daemon keeps its present ports until it is restarted.");
        }
    })
}

fn changes(home: &Home, config: &Config) -> Result<Vec<Change>> {
    Ok(ask::<Source>(home, ConfigInForce)?.changes(&config.source))
}

fn list(changes: &[Change]) {
    changes.iter().for_each(|change| say!("  {change}"));
}

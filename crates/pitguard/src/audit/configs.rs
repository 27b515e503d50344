//! The config that was in force at a decision.

use std::collections::BTreeMap;
use std::ops::ControlFlow::{Break, Continue};

use anyhow::{Context, Result};
use pitguard_core::record::Record;
use pitguard_core::state::State;
use pitguard_journal::{CHECKPOINT, Line, Storage, search};
use pitguard_model::value::Digest;
use pitguard_risk::config::{Config, Source};

/// Configs by their hash, each read from the journal the first time that it is wanted.
pub(super) struct Configs(BTreeMap<Digest, Config>);

impl Configs {
    /// Most decisions were made under the config that is `known` already, which saves reading a
    /// checkpoint for them.
    pub(super) fn new(known: Option<Config>) -> Self {
        Self(known.into_iter().map(|config| (config.source.hash, config)).collect())
    }

    /// The config that the record `seq` names by `hash`.
    pub(super) fn get(
        &mut self,
        storage: &impl Storage,
        seq: u64,
        hash: Digest,
    ) -> Result<&Config> {
        use std::collections::btree_map::Entry::{Occupied, Vacant};
        Ok(match self.0.entry(hash) {
            Occupied(known) => known.into_mut(),
            Vacant(place) => {
                let source = find(storage, seq, hash)?
                    .with_context(|| format!("the config of record {seq} is not in the journal"))?;
                let unusable = || format!("this version cannot load the config of record {seq}");
                place.insert(Config::restore(&source).with_context(unusable)?)
            }
        })
    }
}

/// The record's own file has it, unless that file is damaged.
fn find(storage: &impl Storage, seq: u64, hash: Digest) -> Result<Option<Source>> {
    let mut found = None;
    for file in storage.files()?.into_iter().rev().filter(|file| file.0 <= seq) {
        let searched = search(storage, file, &hash.to_string(), |line| {
            found = source_in(line).filter(|source| source.hash == hash);
            if found.is_some() { Break(()) } else { Continue(()) }
        })?;
        if searched.is_break() {
            break;
        }
    }
    Ok(found)
}

fn source_in(line: Line<'_>) -> Option<Source> {
    match line.kind() {
        CHECKPOINT if line.is_intact() => line.state::<State>().ok()?.config().cloned(),
        "config_loaded" => match super::intact(line).ok()?.record {
            Record::ConfigLoaded { config, .. } => Some(config),
            _ => None,
        },
        _ => None,
    }
}
